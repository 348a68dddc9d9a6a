"""The frozen system, which other methods extend."""

from typing import Any

import torch
from torch import Tensor

from avreid._internal.tensors import State, join, part
from avreid.adaptation.parts import FusionPart
from avreid.adaptation.protocols import Observation, Prediction, PseudoLabel, Setup
from avreid.modality import Pair, each


class Base:
    """The trained classifiers, never adapted."""

    def __init__(
        self, setup: Setup, fusion: str | None = None, audio_weight: float | None = None
    ) -> None:
        """`fusion` names a fusion plugin, in place of `adapt.fusion`, and `audio_weight` is for
        `fixed` and `product`."""
        self.setup = setup
        self.fusion = FusionPart(setup, fusion, audio_weight)
        self.scalars: dict[str, float] = {}

    @property
    def adapts(self) -> bool:
        """If not, a conversation does not relearn enrolled people's voices either."""
        return (type(self).learn, type(self).update) != (Base.learn, Base.update)

    def log(self, name: str, value: Tensor | float) -> None:
        """Report a number for this step, in curves.csv and to loggers. A tensor is averaged."""
        self.scalars[name] = torch.as_tensor(value).detach().float().mean().item()

    def parts(self) -> dict[str, Any]:
        """Everything that has a `state_dict`, by name. Subclasses add theirs."""
        return {"fusion": self.fusion}

    def reset(self, streams: int) -> None:
        self.fusion.reset(streams)

    def predict(self, observation: Observation) -> Prediction:
        return self.fusion(observation, each(lambda modality: observation.of(modality).frozen))

    def learn(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        pseudo_labels = self.update(observation, prediction, may_learn)
        self.fusion.observe(observation, prediction, may_learn)
        return pseudo_labels

    def update(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        """The subclass's own learning."""
        return each(lambda modality: PseudoLabel.none(observation.of(modality)))

    def state_dict(self) -> State:
        return join({name: piece.state_dict() for name, piece in self.parts().items()})

    def load_state_dict(self, state: State) -> None:
        for name, piece in self.parts().items():
            piece.load_state_dict(part(state, name))

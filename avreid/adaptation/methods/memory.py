"""The method `memory`."""

import torch.nn.functional as F
from torch import Tensor

from avreid.adaptation.methods.prototype import Prototype
from avreid.adaptation.protocols import Lesson, Observation, Prediction, Setup
from avreid.modality import Modality, Pair, each
from avreid.models.tensors import State


class Memory(Prototype):
    """Remembers past segments under the other modality's labels."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)

    def reset(self, streams: int) -> None:
        super().reset(streams)
        self._sums = each(lambda m: self._prototypes.of(m).repeat(streams, 1, 1) * 3)

    def predict(self, observation: Observation) -> Prediction:
        def posterior(modality: Modality) -> Tensor:
            view = observation.of(modality)
            means = F.normalize(self._sums.of(modality), dim=2)
            cosines = (means @ self._unit(view.mean, modality)[..., None])[..., 0]
            return self.setup.models.of(modality).mask(10 * cosines).softmax(1) * view.present[:, None]

        return self.fusion(observation, each(posterior))

    def learn(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[Lesson]:
        def lesson(modality: Modality) -> Lesson:
            taught = prediction.posteriors.opposite(modality) * may_learn.of(modality)[:, None]
            unit = self._unit(observation.of(modality).mean, modality)
            self._sums.of(modality).add_(taught[..., None] * unit[:, None])
            strength, label = taught.max(1)
            return Lesson.where(strength > 0, label, strength, Pair("video", "audio").of(modality))

        return each(lesson)

    def state_dict(self) -> State:
        return {name: sums.clone() for name, sums in self._sums._asdict().items()}

    def load_state_dict(self, state: State) -> None:
        self._sums = Pair(state["audio"], state["video"])

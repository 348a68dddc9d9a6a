"""Running a method that was written for one stream on several."""

from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor

from avreid._internal.tensors import State, join, part
from avreid.adaptation.protocols import Method, Observation, Prediction, PseudoLabel
from avreid.modality import Pair, each


class PerStream:
    """An instance of the method for each stream, made anew by every `reset`."""

    def __init__(self, make: Callable[[], Method]) -> None:
        self._make = make
        self.scalars: dict[str, float] = {}

    @property
    def version(self) -> object:
        return self.methods[0].version  # type: ignore[attr-defined]

    def reset(self, streams: int) -> None:
        self.methods = [self._make() for _ in range(streams)]
        for method in self.methods:
            method.reset(1)

    def predict(self, observation: Observation) -> Prediction:
        alone = [
            each(lambda m, n=n: observation.of(m).take(slice(n, n + 1)))  # type: ignore[misc]
            for n in range(len(self.methods))
        ]
        predictions = [method.predict(o) for method, o in zip(self.methods, alone, strict=True)]
        audio, video, fused = map(
            torch.cat, zip(*((p.audio, p.video, p.fused) for p in predictions), strict=True)
        )
        return Prediction(audio, video, fused, list(zip(alone, predictions, strict=True)))

    def learn(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        learned, scalars = [], defaultdict(list)
        for n, method in enumerate(self.methods):
            own_observation, own_prediction = prediction.intermediates[n]
            allowed = Pair(*(where[n : n + 1] for where in may_learn))
            learned.append(method.learn(own_observation, own_prediction, allowed))
            for name, value in take_scalars(method).items():
                scalars[name].append(value)
        self.scalars = {name: sum(values) / len(values) for name, values in scalars.items()}
        return Pair(*map(_joined, zip(*learned, strict=True)))

    def state_dict(self) -> State:
        return join({str(n): method.state_dict() for n, method in enumerate(self.methods)})

    def load_state_dict(self, state: State) -> None:
        for n, method in enumerate(self.methods):
            method.load_state_dict(part(state, str(n)))


def take_scalars(method: object) -> dict[str, float]:
    """What the method has logged since it was last asked."""
    scalars = getattr(method, "scalars", {})
    return {name: scalars.pop(name) for name in list(scalars)}


def _joined(parts: tuple[PseudoLabel, ...]) -> PseudoLabel:
    labels, strengths = map(torch.cat, zip(*((p.label, p.strength) for p in parts), strict=True))
    return PseudoLabel(labels, strengths, parts[0].teacher)

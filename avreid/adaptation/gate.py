"""Deciding whether a segment shows an enrolled person at all, and whether to learn from it."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.adaptation.adapter import Adapter, Step
from avreid.adaptation.protocols import NOBODY, Observation, Prediction
from avreid.modality import Pair, each
from avreid.models.tensors import State, join, part


@dataclass(frozen=True)
class Verdict:
    """All (streams,). People are numbers, or NOBODY."""

    candidate: Tensor  # the best guess, however weak
    score: Tensor  # rises with the evidence that the candidate is no stranger
    person: Tensor  # the candidate, where the score passes the threshold
    confidence: Tensor  # 0 to 1
    heard: Tensor  # whom the voice names by itself
    seen: Tensor  # whom the picture names by itself
    conflict: Tensor  # the two confidently name different people
    may_learn: Pair[Tensor]


class GatedAdapter:
    """A method behind the stranger and conflict gates."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter

    def reset(self, streams: int) -> None:
        self.adapter.reset(streams)

    def predict(self, observation: Observation) -> tuple[Prediction, Verdict]:
        """Changes nothing."""
        prediction = self.adapter.predict(observation)
        confidence, best = prediction.fused.max(1)
        candidate = best.masked_fill(confidence == 0, NOBODY)
        own = each(lambda m: prediction.posteriors.of(m).argmax(1).masked_fill(~observation.of(m).present, NOBODY))
        named = candidate >= 0
        return prediction, Verdict(candidate, confidence, candidate, confidence, *own, named & False, Pair(named, named))

    def step(self, observation: Observation) -> tuple[Step, Verdict]:
        prediction, verdict = self.predict(observation)
        return Step(prediction, self.adapter.learn(observation, prediction, verdict.may_learn)), verdict

    def state_dict(self) -> State:
        return join({"method": self.adapter.state_dict()})

    def load_state_dict(self, state: State) -> None:
        self.adapter.load_state_dict(part(state, "method"))

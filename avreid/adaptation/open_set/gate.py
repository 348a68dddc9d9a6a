"""Deciding whether a segment shows an enrolled person at all, and whether to learn from it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from avreid._internal.tensors import State, join, part
from avreid.adaptation.adapter import Adapter, Step
from avreid.adaptation.open_set.normalisation import threshold
from avreid.adaptation.open_set.scorer import Scorer
from avreid.adaptation.protocols import NOBODY, Observation, Prediction
from avreid.modality import Pair, each

# Where everyone is to be named, a conflict still takes two matches that chance seldom gives.
_CONFLICT_FALSE_ALARM = 0.002
# Nine impostors in ten score below this.
_SUPPORT = 1.3


@dataclass(frozen=True)
class Decision:
    """All (streams,). People are numbers, or NOBODY."""

    candidate: Tensor  # the best guess, however weak
    score: Tensor  # the candidate's
    person: Tensor  # the candidate, where the score passes the threshold
    confidence: Tensor  # the probability that it is the candidate
    heard: Tensor  # whom the voice names by itself
    seen: Tensor  # whom the picture names by itself
    conflict: Tensor  # the two confidently name different people
    may_learn: Pair[Tensor]


class GatedAdapter:
    """A method that may name, and learn from, only those whom the scorer accepts."""

    def __init__(self, adapter: Adapter, scorer: Scorer) -> None:
        self.adapter, self.scorer = adapter, scorer
        self._closed_set = adapter.setup.settings.identify.false_alarm == 1
        self._confident, self._support = scorer.threshold, _SUPPORT
        if self._closed_set:
            self._confident = threshold(_CONFLICT_FALSE_ALARM, adapter.setup.people)
            self._support = -torch.inf

    def reset(self, streams: int) -> None:
        self.adapter.reset(streams)

    def predict(self, observation: Observation) -> tuple[Prediction, Decision]:
        """Changes nothing."""
        prediction = self.adapter.predict(observation)
        return prediction, self._decide(observation, prediction)

    def step(self, observation: Observation, person: int = NOBODY) -> tuple[Step, Decision]:
        """A `person` who has passed the scorer on more evidence than this need not pass again."""
        prediction, decision = self.predict(observation)
        if person != NOBODY:
            known = torch.full_like(decision.person, person)
            learns = each(lambda modality: observation.of(modality).present & ~decision.conflict)
            decision = replace(decision, candidate=known, person=known, may_learn=learns)
        pseudo_labels = self.adapter.learn(observation, prediction, decision.may_learn)
        return Step(prediction, pseudo_labels), decision

    def state_dict(self) -> State:
        return join({"method": self.adapter.state_dict()})

    def load_state_dict(self, state: State) -> None:
        self.adapter.load_state_dict(part(state, "method"))

    def _decide(self, observation: Observation, prediction: Prediction) -> Decision:
        scores = each(lambda m: self.scorer.scores(m, observation.of(m).mean))
        conflict = self._conflict(scores)
        # In a conflict, the segment goes to the person in view.
        joint = torch.where(conflict[:, None], scores.video, self.scorer.combine(*scores))
        posterior = torch.where(conflict[:, None], prediction.video, prediction.fused)
        person = self._name(joint, posterior)
        candidate = torch.where(person == NOBODY, joint.argmax(1), person)
        score = _of(joint, candidate)
        learns = (person != NOBODY) & ~conflict & self._supported(observation, scores, candidate)
        # With no stranger to allow for, the method knows best, and needs no calibration.
        probabilities = posterior if self._closed_set else self.scorer.probabilities(joint)
        return Decision(
            candidate=candidate.masked_fill(score == -torch.inf, NOBODY),
            score=score,
            person=person,
            confidence=_of(probabilities, candidate),
            heard=self._name(scores.audio, prediction.audio),
            seen=self._name(scores.video, prediction.video),
            conflict=conflict,
            may_learn=each(lambda modality: learns & observation.of(modality).present),
        )

    def _name(self, scores: Tensor, posterior: Tensor) -> Tensor:
        """The method's choice (streams,) among those whose scores (streams, people) pass."""
        passes = scores > self.scorer.threshold
        return posterior.masked_fill(~passes, -1).argmax(1).masked_fill(~passes.any(1), NOBODY)

    def _conflict(self, scores: Pair[Tensor]) -> Tensor:
        """Where (streams,) voice and face each surely match somebody, but nobody matches both."""
        heard, seen = scores.audio > self._confident, scores.video > self._confident
        return heard.any(1) & seen.any(1) & ~(heard & seen).any(1)

    def _supported(self, observation: Observation, scores: Pair[Tensor], person: Tensor) -> Tensor:
        """Where (streams,) neither modality is likely to be somebody other than `person`, as a
        stranger's voice over a known face is."""
        audio, video = each(
            lambda m: ~observation.of(m).present | (_of(scores.of(m), person) > self._support)
        )
        return audio & video


def _of(values: Tensor, person: Tensor) -> Tensor:
    """Each stream's value, of (streams, people), for its `person` (streams,)."""
    return values.gather(1, person[:, None])[:, 0]

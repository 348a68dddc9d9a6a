"""Deciding whether a segment shows an enrolled person at all, and whether to learn from it.

docs/strangers.md explains the rules.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from avreid._internal.tensors import State, join, part
from avreid.adaptation.adapter import Adapter, Step
from avreid.adaptation.open_set.impostors import Impostors, threshold
from avreid.adaptation.protocols import NOBODY, Observation, Prediction
from avreid.adaptation.reliability.estimator import Reliability, ReliabilityEstimate
from avreid.modality import Modality, Pair, each

_TRUSTED = 0.5
# However lax the user is about naming, a conflict takes two confident answers.
_CONFIDENT_FALSE_ALARM = 0.05
# A modality near its enrolment that scores a person below this may well be of somebody else.
_SUPPORT = 1.5
# Whoever looks like an enrolled person tends to sound like them too, if only by sex and age.
_CORRELATION = 0.3
# The share of the false alarms that a face may add by outvoting the voice.
_FACE_ALONE = 0.2
# Up to this mismatch, a segment is no farther from enrolment than strangers are.
_AS_NEAR_AS_STRANGERS = 1.5


@dataclass(frozen=True)
class Decision:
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
    """A method behind the stranger and conflict gates.

    The method proposes a person, and enrolment vouches for them or not. What the method has
    learned never vouches, or a stranger who slipped through once would do so ever after.
    """

    # Raise this when the state's tensors change meaning.
    version = 1

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, setup = adapter, adapter.setup
        self._reliability = Reliability(setup)
        self._impostors = each(lambda m: Impostors(setup, m, self._reliability.spaces.of(m)))
        false_alarm = setup.settings.identify.false_alarm
        self._to_name = threshold(false_alarm, setup.people)
        self._to_conflict = threshold(min(false_alarm, _CONFIDENT_FALSE_ALARM), setup.people)
        self._to_outvote = threshold(_FACE_ALONE * false_alarm, setup.people)
        self._reliability.reset(adapter.streams)

    def reset(self, streams: int) -> None:
        self.adapter.reset(streams)
        self._reliability.reset(streams)

    def predict(self, observation: Observation) -> tuple[Prediction, Decision]:
        """Changes nothing."""
        prediction = self.adapter.predict(observation)
        return prediction, self._judge(prediction, self._reliability.estimate(observation))

    def step(self, observation: Observation) -> tuple[Step, Decision]:
        prediction = self.adapter.predict(observation)
        estimates = self._reliability.estimate(observation)
        decision = self._judge(prediction, estimates)
        pseudo_labels = self.adapter.learn(observation, prediction, decision.may_learn)
        self._reliability.remember(estimates, decision.may_learn, decision.candidate)
        return Step(prediction, pseudo_labels), decision

    def state_dict(self) -> State:
        return join({"method": self.adapter.state_dict(), "gate": self._reliability.state_dict()})

    def load_state_dict(self, state: State) -> None:
        self.adapter.load_state_dict(part(state, "method"))
        device = self.adapter.setup.settings.device
        self._reliability.load_state_dict({k: v.to(device) for k, v in part(state, "gate").items()})

    def _judge(self, prediction: Prediction, estimates: Pair[ReliabilityEstimate]) -> Decision:
        def scores(people: Pair[Tensor]) -> Pair[Tensor]:
            return each(lambda m: self._score(m, estimates.of(m), people.of(m)))

        trusted = each(lambda modality: _may_object(estimates.of(modality)))
        favourites = each(lambda modality: prediction.posteriors.of(modality).argmax(1))
        alone = scores(favourites)
        sure = each(lambda m: trusted.of(m) & (alone.of(m) > self._to_conflict))
        conflict = sure.audio & sure.video & (favourites.audio != favourites.video)
        # A stranger's voice must not cost a clearly seen person their name.
        face_decides = conflict | (trusted.video & (alone.video > self._to_outvote))

        belief = torch.where(face_decides[:, None], prediction.video, prediction.fused)
        probability, candidate = belief.max(1)
        support = scores(Pair(candidate, candidate))
        speaks = each(
            lambda m: estimates.of(m).present & self._reliability.spaces.of(m).knows[candidate]
        )
        pooled = self._pool(support, speaks, estimates)
        score = torch.where(face_decides, pooled.maximum(alone.video), pooled)
        named = (probability > 0) & (score > self._to_name)

        near = each(lambda m: trusted.of(m) | (estimates.of(m).mismatch < _AS_NEAR_AS_STRANGERS))
        doubts = each(lambda m: near.of(m) & speaks.of(m) & (support.of(m) < _SUPPORT))
        learns = named & ~conflict & ~((doubts.audio | doubts.video) & (self._to_name > -torch.inf))

        def by_itself(modality: Modality) -> Tensor:
            credible = trusted.of(modality) | (named & (favourites.of(modality) == candidate))
            passes = estimates.of(modality).present & (alone.of(modality) > self._to_name)
            return favourites.of(modality).masked_fill(~(credible & passes), NOBODY)

        return Decision(
            candidate=candidate.masked_fill(probability == 0, NOBODY),
            score=score,
            person=candidate.masked_fill(~named, NOBODY),
            confidence=(probability * torch.special.ndtr(score) ** belief.shape[1]).clamp(0, 1),
            heard=by_itself("audio"),
            seen=by_itself("video"),
            conflict=conflict,
            may_learn=each(lambda modality: learns & speaks.of(modality)),
        )

    def _score(self, modality: Modality, own: ReliabilityEstimate, person: Tensor) -> Tensor:
        """One modality's score (streams,) for `person` (streams,)."""
        cosines = self._reliability.cosines_apart(modality, own, person)
        return self._impostors.of(modality).scores(cosines)

    def _pool(
        self, scores: Pair[Tensor], speaks: Pair[Tensor], estimates: Pair[ReliabilityEstimate]
    ) -> Tensor:
        """A weighted sum (streams,) that is standard normal for strangers, as its terms are."""
        audio, video = each(
            lambda m: speaks.of(m) * estimates.of(m).trust * self._impostors.of(m).separation
        )
        variance = audio.square() + video.square() + 2 * _CORRELATION * audio * video
        return (audio * scores.audio + video * scores.video) / variance.sqrt().clamp(min=1e-6)


def _may_object(estimate: ReliabilityEstimate) -> Tensor:
    """Where (streams,) a modality is reliable enough to contradict the other.

    Agreement alone must not earn that. Only segments that passed the gates are remembered, so a
    modality that could object would go on agreeing with all of them, however broken it was.
    """
    return estimate.present & (torch.minimum(estimate.prior, estimate.trust) > _TRUSTED)

"""A rho and a fusion for the paper's methods that go by each modality's estimated reliability."""

import torch
from torch import Tensor

from avreid._internal.tensors import State
from avreid.adaptation.protocols import Observation, RhoInput, Setup
from avreid.adaptation.reliability.estimator import Reliability
from avreid.modality import Pair

# A confident classifier's smallest scores mean little, and must not veto the other's choice.
_FLOOR = 0.1
# The classifiers see the features with their shift, which `trust` takes to be removed.
_DECAY = 2.0


class _TracksReliability:
    """Keeps a reliability estimate up to date, through the `Stateful` protocol."""

    def __init__(self, setup: Setup) -> None:
        self._reliability = Reliability(setup)

    def reset(self, streams: int) -> None:
        self._reliability.reset(streams)

    def observe(
        self, observation: Observation, posteriors: Pair[Tensor], may_learn: Pair[Tensor]
    ) -> None:
        estimates = self._reliability.estimate(observation)
        person = self._reliability.fuse(Pair(*(a.evidence for a in estimates))).argmax(1)
        self._reliability.remember(estimates, may_learn, person)

    def state_dict(self) -> State:
        return self._reliability.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._reliability.load_state_dict(state)


class AgreementRho(_TracksReliability):
    """Follows the teacher as far as its label is likely to be right, judged without labels."""

    def __call__(self, given: RhoInput) -> Tensor:
        if given.observation is None:
            return 1 - given.teacher.amax(1)
        estimates = self._reliability.estimate(given.observation)
        belief = self._reliability.fuse(Pair(*(a.evidence for a in estimates))).softmax(1)
        return 1 - belief.gather(1, given.teacher.argmax(1, keepdim=True))[:, 0]


class AgreementFusion(_TracksReliability):
    """Multiplies the two posteriors, each flattened as far as its modality is unreliable."""

    def __call__(
        self, audio: Tensor, video: Tensor, observation: Observation | None = None
    ) -> Tensor:
        logits = (torch.stack([audio, video]) + _FLOOR / audio.shape[1]).log()
        if observation is not None:
            trust = torch.stack(
                [
                    a.trust * (-_DECAY * a.mismatch).exp()
                    for a in self._reliability.estimate(observation)
                ]
            )
            logits = logits * trust[..., None]
        return logits.sum(0).softmax(1)

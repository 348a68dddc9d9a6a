"""Evidence from remembered segments: those that look alike share what their voices said, and
those that sound alike share what their pictures showed."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from avreid.adaptation.reliability.estimator import LOGITS_PER_COSINE
from avreid.adaptation.reliability.space import NormalisedSpace
from avreid.modality import Pair, each

_ROUNDS = 3
_RIDGE = 0.15
_LOGITS_PER_LABEL = 12.0
# A modality's errors repeat among look-alikes, so its own belief counts for less in its labels.
_STUDENT_SCALE, _TEACHER_SCALE = 0.37, 0.7
# Even odds that are mixed into the teacher's belief, since a voice may not be the face's.
_LABEL_SMOOTHING = 0.22
# Labels are regressed less this share of what enrolment said, which is not to count twice.
_RESIDUAL_SHARE = 0.6
# Without it, a newcomer would go to whoever has been seen, as everyone is a little alike.
_SEEN_CLASS_PENALTY, _SEEN_CLASS_COUNT = 0.65, 2.5


@dataclass(frozen=True)
class RidgeHead:
    """A kernel ridge regression from one modality's past segments to their labels."""

    labels: Tensor  # (streams, slots, people); zeros where a slot has no teacher
    coefficients: Tensor  # (streams, slots, people)

    def logits(self, similarity: Tensor) -> Tensor:
        """For segments with this similarity (streams, slots) to the bank: (streams, people)."""
        rows, slots = similarity[:, None], similarity.shape[1]
        return _logits(rows @ self.coefficients[:, :slots], rows @ self.labels[:, :slots])[:, 0]


@dataclass(frozen=True)
class _Regression:
    taught: Tensor  # (streams, slots, 1)
    others: Tensor  # (streams, slots, slots): similarity, with zeros on the diagonal
    inverse: Tensor  # (streams, slots, slots)
    baseline: Tensor  # (streams, slots, people)

    @classmethod
    def over(cls, similarity: Tensor, taught: Tensor, evidence: Tensor) -> Self:
        kernel = similarity * taught[:, None] * taught[:, :, None]
        identity = torch.eye(kernel.shape[1], dtype=kernel.dtype, device=kernel.device)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel + _RIDGE * identity))
        baseline = 1 / evidence.shape[2] + _RESIDUAL_SHARE / LOGITS_PER_COSINE * evidence
        return cls(taught[..., None], kernel * (1 - identity), inverse, baseline)

    def fit(self, labels: Tensor) -> RidgeHead:
        return RidgeHead(labels * self.taught, self.inverse @ self._targets(labels))

    def leave_one_out(self, labels: Tensor) -> Tensor:
        """Each slot's logits (streams, slots, people) from a head fitted without it."""
        targets = self._targets(labels)
        errors = self.inverse @ targets / self.inverse.diagonal(dim1=1, dim2=2)[..., None]
        return _logits(targets - errors, self.others @ labels)

    def _targets(self, labels: Tensor) -> Tensor:
        return (labels - self.baseline) * self.taught


def fit_heads(
    spaces: Pair[NormalisedSpace],
    similarity: Pair[Tensor],
    taught: Pair[Tensor],
    evidence: Pair[Tensor],
) -> Pair[RidgeHead]:
    """Label the whole memory afresh, and fit both heads to it.

    `similarity` is (streams, slots, slots), `taught` (streams, slots) is 1 where a slot is to be
    learned from, and `evidence` (streams, slots, people) is what enrolment said of it. Each call
    starts from that evidence, so an early mistake does not outlive the reasons for it.
    """
    regressions = each(lambda m: _Regression.over(similarity.of(m), taught.of(m), evidence.of(m)))
    labels = _labels(spaces, evidence)
    for _ in range(_ROUNDS - 1):
        recalled = map(_Regression.leave_one_out, regressions, labels)
        labels = _labels(spaces, Pair(*map(torch.add, evidence, recalled)))
    return Pair(*map(_Regression.fit, regressions, labels))


def _labels(spaces: Pair[NormalisedSpace], logits: Pair[Tensor]) -> Pair[Tensor]:
    """Soft labels (streams, slots, people) for each modality, from both ones' logits."""
    smoothing = _LABEL_SMOOTHING / logits.audio.shape[2]
    own = each(lambda m: spaces.of(m).log_posterior(_STUDENT_SCALE * logits.of(m)))
    taught = each(
        lambda m: spaces.of(m).log_posterior(_TEACHER_SCALE * logits.of(m)).exp() + smoothing
    )
    return each(lambda m: (own.of(m) + taught.opposite(m).log()).softmax(2))


def _logits(regressed: Tensor, soft_counts: Tensor) -> Tensor:
    """`soft_counts` counts each person's past segments, weighted by similarity."""
    return _LOGITS_PER_LABEL * (
        regressed + _SEEN_CLASS_PENALTY * torch.expm1(-soft_counts / _SEEN_CLASS_COUNT)
    )

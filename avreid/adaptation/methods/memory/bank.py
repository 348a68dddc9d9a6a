"""One modality of the remembered segments, clustered by the condition that they came from."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.adaptation.methods.memory.metric import Whitening
from avreid.adaptation.protocols import Setup

# Square distances, in units of enrolment's variance.
_NEW_CONDITION, _NEARER_TO_ENROLMENT = 3.0, 0.5
_MOST_CONDITIONS = 6


@dataclass(frozen=True)
class Bank:
    """All (streams, slots, ...)."""

    points: Tensor  # in the modality's `NormalisedSpace`
    present: Tensor  # 1 where the slot holds this modality, which may then teach the other
    learns: Tensor  # 1 where, besides, this modality may learn from it
    condition: Tensor

    @classmethod
    def empty(cls, setup: Setup, streams: int, slots: int, dim: int) -> Self:
        present, learns, condition = (setup.zeros(streams, slots) for _ in range(3))
        return cls(setup.zeros(streams, slots, dim), present, learns, condition.long())

    def write(self, streams: Tensor, slots: Tensor, entry: Bank) -> None:
        """Fill `slots` (n,) of `streams` (n,) from an `entry` that has no slots axis."""
        for name, values in vars(self).items():
            values[streams, slots] = getattr(entry, name)[streams].to(values.dtype)

    def first(self, slots: int) -> Bank:
        return Bank(*(values[:, :slots] for values in vars(self).values()))

    def membership(self) -> Tensor:
        """One-hot (streams, slots, conditions), with a spare condition while there is room."""
        count = min(int(self.condition.max()) + 2, _MOST_CONDITIONS)
        return F.one_hot(self.condition, count).to(self.points.dtype)


@dataclass(frozen=True)
class Conditions:
    """Online clustering by distance to the centroids, as in DP-means."""

    # So that a light which swings within segments does not split its condition.
    whitening: Whitening
    centroids: Tensor  # (streams, conditions, dim)
    sizes: Tensor  # (streams, conditions)

    @classmethod
    def of(cls, bank: Bank, whitening: Whitening) -> Self:
        members = bank.membership() * bank.learns[..., None]
        sizes = members.sum(1)
        [centroids] = whitening(members.mT @ bank.points / sizes.clamp(min=1)[..., None])
        return cls(whitening, centroids, sizes)

    def assign(self, points: Tensor) -> Tensor:
        """The condition (streams,) of points (streams, dim): an empty one if none is near."""
        [points] = self.whitening(points[:, None])
        distances = (points - self.centroids).square().sum(2)
        # A centroid of few segments is itself off centre.
        distances = distances * self.sizes / (self.sizes + 1)
        # A segment near enrolment, which is at the origin, leaves a shifted condition sooner.
        limit = (_NEARER_TO_ENROLMENT + points.square().sum(2)).clamp(max=_NEW_CONDITION)
        return torch.where(self.sizes > 0, distances, limit).argmin(1)

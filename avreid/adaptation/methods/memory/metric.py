"""A similarity between segments that discounts the ways in which one person varies.

A segment's rows are all of one person. So their scatter shows, without any label, how that
person's features move with pose and light in the condition at hand.
"""

from typing import Self

import torch
from torch import Tensor

from avreid._internal.tensors import State
from avreid.adaptation.protocols import View
from avreid.adaptation.reliability.space import NormalisedSpace

# Wider features are whitened along enrolment's leading axes only, which bounds a step's cost.
_MOST_AXES = 96
_RIDGE = 0.03
# In segments: what enrolment's scatter counts for, and how far back the running mean reaches.
_ENROLMENT_COUNT, _HORIZON = 3.0, 64.0
_BANDWIDTH = 4.0
# A mean square deviation below this is rounding: the rows are copies, as of a still picture.
_STILL = 1e-8


class WithinClassMetric:
    """One modality's, for each stream."""

    def __init__(self, space: NormalisedSpace, deviations: Tensor) -> None:
        """`deviations` (segments, rows, dim) are enrolment's."""
        self._space, dim = space, deviations.shape[2]
        self._axes = (
            torch.eye(dim).to(deviations)
            if dim <= _MOST_AXES
            else torch.linalg.svd(deviations.flatten(0, 1), full_matrices=False)[2][:_MOST_AXES]
        )
        self._enrolment_scatter = self._scatter_of(deviations).mean(0)

    @classmethod
    def of(cls, space: NormalisedSpace, enrolled: View) -> Self | None:
        """None where the rows of a segment do not vary, as when there is only one."""
        deviations = space.deviations(enrolled)
        varies = deviations.square().sum() > _STILL * len(deviations)
        return cls(space, deviations) if varies else None

    def reset(self, streams: int) -> None:
        self._scatter = self._enrolment_scatter.repeat(streams, 1, 1)
        self._count = self._scatter.new_full((streams,), _ENROLMENT_COUNT)

    def observe(self, view: View, may_learn: Tensor) -> None:
        """Take in each stream's segment, where `may_learn` (streams,)."""
        scatter = self._scatter_of(self._space.deviations(view))
        counts = may_learn & (scatter.diagonal(dim1=1, dim2=2).sum(1) > _STILL)
        self._count = (self._count + counts).clamp(max=_HORIZON)
        self._scatter = self._scatter.lerp(scatter, (counts / self._count)[:, None, None])

    def similarity(self, points: Tensor, streams: Tensor | slice) -> Tensor:
        """Among points (n, slots, dim) of the space, in `streams` (n,): (n, slots, slots)."""
        means = self._space.means[self._space.knows].expand(len(points), -1, -1)
        means, points = self._whiten(torch.cat([means, points], 1), streams).split(
            [means.shape[1], points.shape[1]], 1
        )
        # Measured against how far apart people are, so only the scatter's shape counts.
        spread = means.square().sum(2).mean(1).clamp(min=_STILL)[:, None, None]
        return (-torch.cdist(points, points).square() / (_BANDWIDTH * spread)).exp()

    def state_dict(self) -> State:
        return {"scatter": self._scatter, "count": self._count}

    def load_state_dict(self, state: State) -> None:
        self._scatter, self._count = state["scatter"], state["count"]

    def _whiten(self, points: Tensor, streams: Tensor | slice) -> Tensor:
        scatter = self._scatter[streams]
        ridge = _RIDGE * scatter.diagonal(dim1=1, dim2=2).mean(1)[:, None, None]
        factor = torch.linalg.cholesky(scatter / ridge + torch.eye(len(self._axes)).to(points))
        along = points @ self._axes.T
        whitened = torch.linalg.solve_triangular(factor.mT, along, upper=True, left=False)
        return points + (whitened - along) @ self._axes

    def _scatter_of(self, deviations: Tensor) -> Tensor:
        """(n, rows, dim) to (n, axes, axes)."""
        along = deviations @ self._axes.T
        return along.mT @ along

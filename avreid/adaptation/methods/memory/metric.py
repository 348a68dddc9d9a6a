"""Within-class covariance normalisation: discounting the ways in which one person varies.

Three things show them: enrolment's segments, the pseudo-labelled ones, and the rows of any one
segment. The last are all of one person, so they need no label.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from avreid._internal.tensors import State
from avreid.adaptation.methods.memory.prior import PRIOR_COUNT, TINY, EnrolmentPrior
from avreid.adaptation.protocols import View

# Wider features are whitened along enrolment's leading axes only, which bounds a step's cost.
_MOST_AXES = 256
# Neighbouring frames differ far less than segments do, though in the same ways.
_ROW_WEIGHT = 40.0
# In segments: how far back the running mean of their rows' scatter reaches.
_HORIZON = 64.0
# A mean square deviation below this is rounding: the rows are copies, as of a still picture.
_STILL = 1e-8
# The most variance that one segment adds, so that a wild one cannot flatten the rest.
_LARGEST_VARIANCE = 10.0
# Of the trace. It keeps a very uneven scatter positive definite in single precision.
_JITTER = 1e-5


@dataclass(frozen=True)
class Whitening:
    """A linear map for each stream. Without a `factor`, it is the identity."""

    factor: Tensor | None = None  # (streams, axes, axes): the covariance's Cholesky factor
    axes: Tensor | None = None  # (axes, dim), unless they are the features' own
    scale: Tensor | None = None  # (streams, 1, 1): a last divisor

    def __call__(self, *sets: Tensor) -> tuple[Tensor, ...]:
        """Sets of points (streams, n, dim), each to the same shape, in one solve."""
        if self.factor is None:
            return sets
        points = torch.cat(sets, 1)
        along = _along(points, self.axes)
        whitened = torch.linalg.solve_triangular(self.factor.mT, along, upper=True, left=False)
        if self.axes is not None:
            whitened = points + (whitened - along) @ self.axes
        if self.scale is not None:
            whitened = whitened / self.scale
        return whitened.split_with_sizes([part.shape[1] for part in sets], 1)


class WithinClassMetric:
    """One modality's, for each stream."""

    def __init__(self, prior: EnrolmentPrior, enrolled: View) -> None:
        self._space, self._enrolled = prior.space, prior.sample
        deviations = prior.space.deviations(enrolled)
        self.axes = None
        if deviations.shape[2] > _MOST_AXES:
            variation = torch.cat([prior.residuals, deviations[enrolled.weights > 0]])
            self.axes = torch.linalg.svd(variation, full_matrices=False)[2][:_MOST_AXES]
        self._enrolment_scatter = self._scatter_of(prior.residuals)
        self._enrolment_rows = self._scatter_of(deviations.flatten(0, 1)) / max(1, len(deviations))

    def reset(self, streams: int) -> None:
        self._row_scatter = self._enrolment_rows.repeat(streams, 1, 1)
        self._count = self._row_scatter.new_full((streams,), PRIOR_COUNT)

    def observe(self, view: View, may_learn: Tensor) -> None:
        """Take in the rows of each stream's segment, where `may_learn` (streams,)."""
        if view.rows.shape[1] > 1:
            scatter = self._scatter_of(_capped(self._space.deviations(view), (1, 2)))
            counts = may_learn & (_trace(scatter) > _STILL)
            self._count = (self._count + counts).clamp(max=_HORIZON)
            share = (counts / self._count)[:, None, None]
            self._row_scatter = self._row_scatter.lerp(scatter, share)

    def whitening(self, residuals: Tensor | None = None) -> Whitening:
        """`residuals` (streams, n, dim) are pseudo-labelled segments less their person's mean."""
        scatter = self._enrolment_scatter
        if residuals is not None:
            scatter = scatter + self._scatter_of(_capped(residuals, (2,)))
        return self._with_rows(scatter)

    def label_free_whitening(self) -> Whitening:
        """By the rows' scatter alone, and scaled so that enrolment keeps its variance."""
        if not self._row_scatter.any():
            return Whitening()
        whitening = self._with_rows(0.0)
        [enrolled] = whitening(self._enrolled.expand(len(self._count), -1, -1))
        variance = enrolled.square().sum((1, 2), keepdim=True) + TINY
        return replace(whitening, scale=(variance / (self._enrolled.square().sum() + TINY)).sqrt())

    def state_dict(self) -> State:
        return {"scatter": self._row_scatter, "count": self._count}

    def load_state_dict(self, state: State) -> None:
        self._row_scatter, self._count = state["scatter"], state["count"]

    def _with_rows(self, others: Tensor | float) -> Whitening:
        scatter = others + _ROW_WEIGHT * self._count[:, None, None] * self._row_scatter
        # The ridge is 1, so that the directions outside `axes` are left as they are.
        scatter.diagonal(dim1=1, dim2=2).add_(1 + _JITTER * _trace(scatter)[:, None])
        return Whitening(torch.linalg.cholesky(scatter), self.axes)

    def _scatter_of(self, deviations: Tensor) -> Tensor:
        """(..., n, dim) to (..., axes, axes)."""
        along = _along(deviations, self.axes)
        return along.mT @ along


def _along(points: Tensor, axes: Tensor | None) -> Tensor:
    return points if axes is None else points @ axes.T


def _capped(deviations: Tensor, dims: tuple[int, ...]) -> Tensor:
    variance = deviations.square().sum(dims, keepdim=True)
    return deviations / (variance / _LARGEST_VARIANCE).clamp(min=1).sqrt()


def _trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=1, dim2=2).sum(1)

"""What one modality's enrolment says before the stream starts."""

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.adaptation.protocols import Setup
from avreid.adaptation.reliability.space import NormalisedSpace
from avreid.modality import Modality

# Wherever an estimate starts from a guess, the guess counts as this many segments.
PRIOR_COUNT = 4.0
_GUESSED_WITHIN_SHARE, _LARGEST_WITHIN_SHARE = 0.5, 0.9
_GUESSED_DIMENSIONS = 50
_SCORE_SCALE = 4.5
_MOST_COMPARED = 256
TINY = 1e-6


class EnrolmentPrior:
    """In the units of `space`, where the variance of all enrolment segments is 1."""

    def __init__(self, setup: Setup, modality: Modality) -> None:
        self.space = space = NormalisedSpace(setup, modality)
        enrolled = setup.enrolled.of(modality)
        counts = torch.bincount(enrolled.labels, minlength=setup.people)
        points = space.embed(enrolled.view)
        self.sample = _some(points)
        # (segments, dim): each segment less its person's mean
        self.residuals = points - space.means[enrolled.labels]
        freedom = int((counts - 1).clamp(min=0).sum())
        scatter = float(self.residuals.square().sum()) + PRIOR_COUNT * _GUESSED_WITHIN_SHARE
        self._within = min(scatter / (freedom + PRIOR_COUNT), _LARGEST_WITHIN_SHARE)
        self._noise_ratio = self._within / (1 - self._within)
        # (people, dim). A mean of a few segments is partly noise, so it shrinks towards everyone's.
        self.means = space.means * (counts / (counts + self._noise_ratio))[:, None]
        repeated = counts[enrolled.labels] > 1
        dimensions = _effective_dimensions(self.residuals[repeated], enrolled.labels[repeated])
        self._scale: float = _SCORE_SCALE * dimensions**0.5

    def relevance(self, reliability: Tensor) -> Tensor:
        """MAP adaptation's relevance factor: how many new segments an enrolment mean is worth."""
        return self._noise_ratio + PRIOR_COUNT * (1 + reliability.square())

    def closeness(self, points: Tensor) -> Tensor:
        """For points (..., dim): 1 as near to somebody as enrolment expects, falling to 0 far from
        everybody, (..., 1). Confidence would not do, because a shifted classifier is confident."""
        distance = self.space.nearest(points)[0].clamp(min=TINY)
        closeness: Tensor = (self._within**0.5 / distance).clamp(max=1)
        return closeness[..., None]

    def log_likelihood(self, square_distances: Tensor) -> Tensor:
        """Heavy-tailed: only the distances' ratios count, so an outlier is about even."""
        return -self._scale * square_distances.clamp(min=TINY).log()


def _some(segments: Tensor) -> Tensor:
    """A few hundred at most, evenly spread, so that a large enrolment costs no more."""
    return segments[:: len(segments) // _MOST_COMPARED + 1]


def _effective_dimensions(residuals: Tensor, people: Tensor) -> float:
    """Random directions in n dimensions have a mean square cosine of 1 / n."""
    directions, people = F.normalize(_some(residuals)), _some(people)
    cosines = (directions @ directions.T)[people[:, None] != people]
    total = float(cosines.square().sum()) + PRIOR_COUNT / _GUESSED_DIMENSIONS
    return min((len(cosines) + PRIOR_COUNT) / total, residuals.shape[1])

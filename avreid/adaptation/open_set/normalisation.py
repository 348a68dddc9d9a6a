"""Score normalisation: from one modality's embeddings to scores that impostors rarely pass."""

import math
from statistics import NormalDist

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.features.calibration import Calibration

# Impostor scores vary less about their cohort's mean than about the calibration's, which is 1.
_COHORT_DEVIATION = 0.65
# The cohort's mean is mostly the test embedding's own (T-norm), which follows a change of light
# or noise. This share is the enrolled person's (Z-norm).
_Z_NORM_SHARE = 0.25
# People who share a microphone or a room are more alike than the calibration's. Its mean rises to
# the enrolled people's by at most this many deviations, and by all of them if one is enrolled.
_MOST_OFFSET = 1.2
# The rate at which enrolment is checked against itself: a few dozen segments show no rarer one.
_CHECKED_RATE = 0.1
# Twins, or one person under two names, must not make everyone else unknown.
_MOST_WIDENING = 1.4
_MOST_PROBES = 512


def threshold(false_alarm: float, people: int) -> float:
    """The level that the best of `people` standard normal scores passes at this rate."""
    if false_alarm >= 1:
        return -math.inf
    return -NormalDist().inv_cdf(-math.expm1(math.log1p(-false_alarm) / people))


class ScoreNormaliser:
    """Scores embeddings against the enrolled people, in impostor deviations.

    A score is the lower of two. One compares the cosine with the extractor's calibration. The
    other compares it with the cohort, the other enrolled people, and so rejects look-alikes.
    """

    def __init__(
        self, embeddings: Tensor, labels: Tensor, people: int, calibration: Calibration
    ) -> None:
        """From enrolment `embeddings` (segments, dim) and their people, `labels` (segments,)."""
        self._people, self._calibration = people, calibration
        self._enrolled, labels, counts = labels.unique(return_inverse=True, return_counts=True)
        # Not scaled to unit length, so that a product with one is a mean cosine, and an impostor's
        # does not rise with the amount of enrolment.
        sums = embeddings.new_zeros(len(counts), embeddings.shape[1])
        self._templates = sums.index_add_(0, labels, F.normalize(embeddings)) / counts[:, None]

        # Enrolment segments serve as impostors to everyone but their own person.
        probes = _spread_over_people(labels)
        scores = self._calibrated(embeddings[probes])
        others = labels[probes, None] != torch.arange(len(counts), device=labels.device)
        self._z_norm_means = (scores * others).sum(0) / others.sum(0).clamp(min=1)
        self._offset = self._z_norm_means.mean().clamp(0, _MOST_OFFSET)
        self._widening = self._measure_widening(scores, others)

    def __call__(self, embeddings: Tensor) -> Tensor:
        """(n, dim) to (n, people); -inf for a row of zeros, and for people with no enrolment."""
        scores = embeddings.new_full((len(embeddings), self._people), -torch.inf)
        if len(self._enrolled):
            calibrated = self._calibrated(embeddings)
            normalised = self._against_cohort(calibrated, calibrated.sum(1), len(self._enrolled))
            scores[:, self._enrolled] = normalised / self._widening
        return scores.masked_fill(~embeddings.any(1, keepdim=True), -torch.inf)

    def _calibrated(self, embeddings: Tensor) -> Tensor:
        """Standard scores (n, enrolled) by the calibration alone."""
        cosines = F.normalize(embeddings) @ self._templates.T
        mean = cosines.new_tensor(self._calibration.impostor_mean)
        slope = ((1 + mean) ** (-2 / 3) + (1 - mean) ** (-2 / 3)) / 3
        return (_stretch(cosines) - _stretch(mean)) / (slope * self._calibration.impostor_deviation)

    def _against_cohort(self, scores: Tensor, totals: Tensor, people: int) -> Tensor:
        """Lower `scores` (n, enrolled) to what the cohort supports. `totals` (n,) are their sums
        over the `people` who count as enrolled."""
        if not (cohort := people - 1):
            return scores - _MOST_OFFSET
        t_norm_means = (totals[:, None] - scores) / cohort
        means = t_norm_means.lerp(self._z_norm_means, _Z_NORM_SHARE)
        # A small cohort's mean is itself uncertain.
        deviation = _COHORT_DEVIATION * math.sqrt(1 + 1 / cohort)
        return torch.minimum(scores - self._offset, (scores - means) / deviation)

    def _measure_widening(self, scores: Tensor, others: Tensor) -> float:
        """How much wider than assumed the scores (probes, enrolled) of impostors spread, when each
        enrolled person in turn is a stranger to the `others` (probes, enrolled)."""
        rest = len(self._enrolled) - 1
        if rest < 2:
            return 1.0
        normalised = self._against_cohort(scores, (scores * others).sum(1), rest)
        best = normalised.masked_fill(~others, -torch.inf).amax(1)
        widening = float(best.quantile(1 - _CHECKED_RATE)) / threshold(_CHECKED_RATE, rest)
        return min(max(widening, 1.0), _MOST_WIDENING)


def estimate_calibration(embeddings: Tensor, labels: Tensor) -> Calibration | None:
    """From embeddings (n, dim) of the people `labels` (n,); None if they show no spread."""
    chosen = _spread_over_people(labels)
    directions, labels = F.normalize(embeddings[chosen].cpu().double()), labels[chosen].cpu()
    cosines = (directions @ directions.T)[labels[:, None] != labels]
    if not len(cosines) or not 0 < (deviation := float(cosines.std())) < 1:
        return None
    return Calibration(float(cosines.mean()), deviation)


def _stretch(cosines: Tensor) -> Tensor:
    """Cosines crowd together near 1 and -1. Their gaps to those are squared distances, whose cube
    roots are close to normal (Wilson and Hilferty, 1931)."""
    cosines = cosines.clamp(-1, 1)
    return (1 + cosines) ** (1 / 3) - (1 - cosines) ** (1 / 3)


def _spread_over_people(labels: Tensor) -> Tensor:
    """Indices of at most a few hundred segments: everyone's first, then their second, and so on."""
    ordered, order = labels.sort(stable=True)
    ranks = torch.arange(len(labels), device=labels.device) - torch.searchsorted(ordered, ordered)
    return order[ranks.argsort(stable=True)[:_MOST_PROBES]]

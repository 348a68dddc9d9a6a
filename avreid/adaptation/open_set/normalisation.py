"""Score normalisation: from one modality's embeddings to scores that impostors rarely pass."""

import math
from statistics import NormalDist

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.features.calibration import Calibration

# People who share a microphone or a room are more alike than the calibration's. Its mean rises to
# the enrolled people's by at most this many deviations, and by all of them if one is enrolled.
_MOST_OFFSET = 1.2
# Impostor scores vary less about their cohort's level than about the calibration's mean. A
# small cohort's level is itself uncertain, and adds this much variance, over the cohort's size.
_COHORT_VARIANCE, _LEVEL_VARIANCE = 0.13, 0.45
# The cohort's level is mostly the test embedding's own (T-norm), which follows a change of light
# or noise. This share is the enrolled person's (Z-norm).
_Z_NORM_SHARE = 0.25
# The company counts by its number, but for no more than this share, as in S-norm. A man among
# women is best judged against the enrolled men.
_MOST_COMPANY_SHARE = 0.5
# A stranger may be more like someone than their cohort is, as a second man is among women. Allow
# this share of the gap between the cohort's level and the right person's.
_LOOK_ALIKE_SHARE = 0.3
# That gap, where nobody has two segments to show it.
_USUAL_GAP = 4.0
# Time and memory stay linear in the number of people.
_MOST_COMPARED = 512
# For features of which enrolment shows nothing, as with one person. No two faces match under it.
_UNINFORMED = Calibration(0.0, 0.3)


def threshold(false_alarm: float, people: int) -> float:
    """The level that the best of `people` standard normal scores passes at this rate."""
    if false_alarm >= 1:
        return -math.inf
    return -NormalDist().inv_cdf(-math.expm1(math.log1p(-false_alarm) / people))


class ScoreNormaliser:
    """Scores embeddings against the enrolled people, in impostor deviations.

    A score is the lower of two. One compares the cosine with the extractor's calibration. The
    other compares it with a cohort, and so rejects look-alikes. The cohort is the other enrolled
    people and the company: anyone else in the recording, who shares its light and noise.
    """

    def __init__(
        self, embeddings: Tensor, labels: Tensor, people: int, calibration: Calibration
    ) -> None:
        """From enrolment `embeddings` (segments, dim) and their people, `labels` (segments,)."""
        self._people, self._calibration = people, calibration
        self._enrolled, labels, counts = labels.unique(return_inverse=True, return_counts=True)
        sums = embeddings.new_zeros(len(counts), embeddings.shape[1])
        sums.index_add_(0, labels, F.normalize(embeddings))
        # The mean cosine between two segments of one person follows from the length of their sum.
        own = ((sums.square().sum(1) - counts) / (counts * (counts - 1)))[counts > 1]
        genuine = float(own.mean().clamp(min=0)) if len(own) else None
        # At unit length, an impostor's cosine would rise with the amount of enrolment. So each
        # template gets the length that a mean of so many segments usually has.
        lengths = (1 / counts + (genuine or 0) * (1 - 1 / counts)).sqrt()
        self._templates = F.normalize(sums) * lengths[:, None]
        self._z_norm, likeness = self._measure_cohort()
        self._offset = min(likeness, _MOST_OFFSET)
        gaps = torch.full_like(self._z_norm, _USUAL_GAP)
        if genuine is not None:
            gaps = self._calibrated(gaps.new_tensor(genuine)) - self._z_norm
        # People who are no more alike than the calibration's need no allowance. With one, anyone
        # enrolled from a single sitting would go unnamed on other days.
        self._allowance = (_LOOK_ALIKE_SHARE * gaps).clamp(0, likeness)
        # Above this, a face or voice is the person's own rather than a look-alike's.
        self._own_level = self._z_norm + (1 - _LOOK_ALIKE_SHARE) * gaps

    def __call__(self, embeddings: Tensor, company: Tensor | None = None) -> Tensor:
        """(n, dim) to (n, people); -inf for a row of zeros, and for people with no enrolment.

        `company` (n, dim) is for embeddings of n different people in one recording: an embedding
        of each of them, in the same order, or zeros.
        """
        scores = embeddings.new_full((len(embeddings), self._people), -torch.inf)
        calibrated = self._calibrated(F.normalize(embeddings) @ self._templates.T)
        scores[:, self._enrolled] = torch.minimum(
            calibrated - self._offset, self._against_cohort(calibrated, company)
        )
        return scores.masked_fill(~embeddings.any(1, keepdim=True), -torch.inf)

    def _calibrated(self, cosines: Tensor) -> Tensor:
        """Standard scores by the calibration alone."""
        mean = cosines.new_tensor(self._calibration.impostor_mean)
        slope = ((1 + mean) ** (-2 / 3) + (1 - mean) ** (-2 / 3)) / 3
        return (_stretch(cosines) - _stretch(mean)) / (slope * self._calibration.impostor_deviation)

    def _against_cohort(self, scores: Tensor, company: Tensor | None) -> Tensor:
        """The second test, from calibrated `scores` (n, enrolled); inf where there is no cohort."""
        others = max(0, len(self._enrolled) - 1)
        levels, sizes = torch.zeros_like(scores), torch.full_like(scores, others)
        if others:
            levels = torch.lerp(_level_of_others(scores, sizes), self._z_norm, _Z_NORM_SHARE)
        if company is not None:
            theirs, counts = self._level_of_company(company)
            sizes = sizes + counts
            share = (counts / sizes).clamp(max=_MOST_COMPANY_SHARE if others else 1)
            levels = levels.lerp(theirs, share).where(counts > 0, levels)
        deviations = (_COHORT_VARIANCE + _LEVEL_VARIANCE / sizes).sqrt()
        return ((scores - levels - self._allowance) / deviations).where(sizes > 0, torch.inf)

    def _level_of_company(self, company: Tensor) -> tuple[Tensor, Tensor]:
        """For each of `company` (n, dim), how the rest score against each enrolled person, and how
        many they are. Both are (n, enrolled)."""
        scores = self._calibrated(F.normalize(company) @ self._templates.T)
        counted = company.any(1, keepdim=True).expand_as(scores)
        if len(self._enrolled) == 1:
            # With no other cohort, a picture of the person on the wall would hide them.
            counted = counted & (scores < self._own_level)
        counts = counted.sum(0) - counted.float()
        return _level_of_others(scores.masked_fill(~counted, -torch.inf).T, counts.T).T, counts

    def _measure_cohort(self) -> tuple[Tensor, float]:
        """The enrolled against each other: each one's level (enrolled,), and the mean score."""
        if len(self._templates) < 2:
            return self._templates.new_full((len(self._templates),), _MOST_OFFSET), _MOST_OFFSET
        impostors = self._calibrated(self._templates @ self._templates[:_MOST_COMPARED].T)
        others = torch.ones_like(impostors, dtype=torch.bool).fill_diagonal_(False)
        z_norm = impostors.masked_fill(~others, -torch.inf).logsumexp(1) - others.sum(1).log()
        return z_norm, max(0.0, float(impostors[others].mean()))


def estimate_calibration(embeddings: Tensor, labels: Tensor) -> Calibration:
    """From embeddings (n, dim) of the people `labels` (n,). A wide one if they show no spread."""
    chosen = _spread_over_people(labels)
    directions, labels = F.normalize(embeddings[chosen].cpu().double()), labels[chosen].cpu()
    cosines = (directions @ directions.T)[labels[:, None] != labels]
    if not len(cosines) or not 0 < (deviation := float(cosines.std())) < 1:
        return _UNINFORMED
    return Calibration(float(cosines.mean()), deviation)


def _stretch(cosines: Tensor) -> Tensor:
    """Cosines crowd together near 1 and -1. Their gaps to those are squared distances, whose cube
    roots are close to normal (Wilson and Hilferty, 1931)."""
    cosines = cosines.clamp(-1, 1)
    return (1 + cosines) ** (1 / 3) - (1 - cosines) ** (1 / 3)


def _level_of_others(scores: Tensor, counts: Tensor) -> Tensor:
    """For each of `scores` (n, m), the log mean exponential of the rest of its row, of which
    `counts` (n, m) are finite. It leans towards the nearest, as adaptive normalisation does."""
    best, total = scores.argmax(1, keepdim=True), scores.logsumexp(1, keepdim=True)
    rest = total + (-(scores - total).exp()).log1p()
    # Taking the best away from the total would lose all precision.
    without_best = scores.scatter(1, best, -torch.inf).logsumexp(1, keepdim=True)
    return rest.scatter(1, best, without_best) - counts.log()


def _spread_over_people(labels: Tensor) -> Tensor:
    """Indices of at most a few hundred segments: everyone's first, then their second, and so on."""
    ordered, order = labels.sort(stable=True)
    ranks = torch.arange(len(labels), device=labels.device) - torch.searchsorted(ordered, ordered)
    return order[ranks.argsort(stable=True)[:_MOST_COMPARED]]

"""One modality's nearest-mean classifier, MAP-adapted to each condition from soft labels.

In a condition, person k's mean is taken to be `shift + reliability * enrolment mean`, plus a
change of their own that the segments labelled k reveal.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from avreid.adaptation.methods.memory.bank import Bank, Conditions
from avreid.adaptation.methods.memory.metric import Whitening, WithinClassMetric
from avreid.adaptation.methods.memory.prior import PRIOR_COUNT, TINY, EnrolmentPrior

# In logits, for a person with no segments. Without it a newcomer would go to whoever has been
# seen, since only their means have moved to where the stream is.
_UNSEEN_BONUS = 3.0
# Pseudo-labels gather look-alikes, and so overstate how far people have changed.
_CHANGE_DISCOUNT = 0.4
# Never quite zero, or the order of the people would be lost with the confidence.
_LEAST_RELIABILITY = 0.02


@dataclass(frozen=True)
class Ablation:
    """Which parts are in use. `Memory` explains them."""

    unshift: bool
    weigh: bool
    recall: bool
    whiten: bool


@dataclass(frozen=True)
class Head:
    """The fitted classifier. Its vectors are whitened."""

    whitening: Whitening
    shifts: Tensor  # (streams, conditions, dim)
    means: Tensor  # (streams, conditions, people, dim), without the shift
    counts: Tensor  # (streams, conditions, people): the soft counts of their segments


class AdaptiveClassifier:
    def __init__(self, prior: EnrolmentPrior, metric: WithinClassMetric, uses: Ablation) -> None:
        self.prior, self.metric, self.uses = prior, metric, uses

    def logits(self, points: Tensor, condition: Tensor, size: Tensor, head: Head) -> Tensor:
        """(streams, people), for points (streams, dim) in conditions that hold `size` segments."""
        own = torch.arange(len(points), device=points.device), condition
        unshifted = head.whitening(points[:, None])[0] - head.shifts[own][:, None]
        distances = (unshifted - head.means[own]).square().sum(2)
        return self.score(distances, head.counts[own], self.closeness(points), size[:, None])

    def closeness(self, points: Tensor) -> Tensor:
        return self.prior.closeness(points) if self.uses.weigh else torch.ones_like(points[..., :1])

    def score(self, distances: Tensor, counts: Tensor, closeness: Tensor, size: Tensor) -> Tensor:
        """Logits. Far from enrolment they are flat until the condition has some segments."""
        confidence = (size + PRIOR_COUNT * closeness) / (size + PRIOR_COUNT)
        bonus = _UNSEEN_BONUS * PRIOR_COUNT / (counts + PRIOR_COUNT)
        return confidence * (self.prior.log_likelihood(distances) + bonus)


class Fit:
    """A classifier being fitted to a bank. Each `update` takes a better set of labels."""

    def __init__(self, classifier: AdaptiveClassifier, bank: Bank) -> None:
        self._classifier, self.bank = classifier, bank
        self.conditions = Conditions.of(bank, classifier.metric.label_free_whitening())
        self._membership, self._learns = bank.membership(), bank.learns[..., None]
        self._closeness = classifier.closeness(bank.points)
        self._residuals: Tensor | None = None
        self._whitening = classifier.metric.whitening() if classifier.uses.whiten else Whitening()
        self._enrolled = classifier.prior.means.expand(len(bank.points), -1, -1)

    def enrolment_logits(self) -> Tensor:
        """(streams, slots, people): what enrolment alone says of each slot."""
        distances = _square_distances(*self._whitening(self.bank.points, self._enrolled))
        return self._closeness * self._classifier.prior.log_likelihood(distances)

    def update(self, labels: Tensor, teacher: Tensor) -> None:
        """Fit `head` to soft `labels`. `teacher` is the other modality's posterior by itself.
        Both are (streams, slots, people)."""
        prior, uses = self._classifier.prior, self._classifier.uses
        if self._residuals is not None:
            self._whitening = self._classifier.metric.whitening(self._residuals)
        labels = labels * self._learns
        shifts, unshifted = self._remove_shift(labels)
        self._white, enrolled, shifts = self._whitening(unshifted, self._enrolled, shifts)
        reliability = self._reliability(teacher, enrolled)

        self._labels = labels * uses.recall
        # (streams, slots, conditions x people)
        by_class = (self._membership[..., None] * self._labels[:, :, None]).flatten(2)
        shape = self._membership.shape[2], -1
        counts = by_class.sum(1).unflatten(1, shape)
        expected = reliability[..., None] * enrolled[:, None]
        change = _CHANGE_DISCOUNT * _change(self._white, by_class, expected)
        self._relevance = 1 / (1 / prior.relevance(reliability) + change)

        def means(points: Tensor, enrolled: Tensor) -> Tensor:
            sums = (by_class.mT @ points).unflatten(1, shape)
            weights = (self._relevance * reliability)[..., None]
            return sums.addcmul_(weights, enrolled[:, None]) / (self._relevance + counts)[..., None]

        self.head = Head(self._whitening, shifts, means(self._white, enrolled), counts)
        if uses.whiten and uses.recall:
            explained = by_class @ means(unshifted, self._enrolled).flatten(1, 2)
            self._residuals = (unshifted - explained) * self._learns

    def leave_one_out(self) -> Tensor:
        """Each slot's logits (streams, slots, people), from means that it had no part in."""
        distances = _square_distances(self._white, self.head.means.flatten(1, 2))
        distances = distances.unflatten(2, self.head.counts.shape[1:])
        distances = (distances * self._membership[..., None]).sum(2)
        rest = (self._membership @ self.head.counts - self._labels).clamp(min=0)
        # Taking a point out of a mean moves the mean straight away from it.
        distances = (
            distances * (1 + self._labels / (rest + self._membership @ self._relevance)) ** 2
        )
        size = self._membership @ self.conditions.sizes[..., None] - self._learns
        return self._classifier.score(distances, rest, self._closeness, size)

    def _remove_shift(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Each condition's shift (streams, conditions, dim), and each point less the shift that
        the others show (streams, slots, dim).

        A person's segments share one vote, so that a burst of one person is not taken for a shift.
        """
        members, points = self._membership, self.bank.points
        votes = (labels / (members @ (members.mT @ labels) + 1)).sum(2, keepdim=True)
        votes = votes * self._classifier.uses.unshift
        offsets = votes * (points - labels @ self._classifier.prior.means)
        # One more vote is for no shift at all.
        total, count = members.mT @ offsets, members.mT @ votes + 1
        return total / count, points - (members @ total - offsets) / (members @ count - votes)

    def _reliability(self, teacher: Tensor, enrolled: Tensor) -> Tensor:
        """How much of the enrolment means recurs in each condition, (streams, conditions, 1).

        It is the slope of the segments on the means of the people whom the other modality names,
        and starts from their closeness to enrolment.
        """
        members = (self._membership * self._learns).mT
        guess = (members @ self._closeness + TINY) / (self.conditions.sizes[..., None] + TINY)
        if not self._classifier.uses.weigh:
            return guess
        known = self._classifier.prior.space.knows.sum().clamp(min=1)
        weight = PRIOR_COUNT * enrolled.square().sum((1, 2), keepdim=True) / known + TINY
        expected = teacher @ enrolled
        covariance = members @ (self._white * expected).sum(2, keepdim=True)
        variance = members @ expected.square().sum(2, keepdim=True)
        return ((covariance + weight * guess) / (variance + weight)).clamp(min=_LEAST_RELIABILITY)


def _change(points: Tensor, by_class: Tensor, expected: Tensor) -> Tensor:
    """The variance of people's own changes over that within a person, (streams, conditions, 1).

    It follows from the intraclass correlation of the `points` (streams, slots, dim), less their
    `expected` means (streams, conditions, people, dim). `by_class` is as in `Fit.update`.
    """
    shape, means = expected.shape[1:3], expected.flatten(1, 2)
    counts, distances = by_class.sum(1), _square_distances(points, means)

    def total(values: Tensor) -> Tensor:
        return values.unflatten(1, shape).sum(2, keepdim=True)

    # Sums over the pairs of different segments in a class. A large class does not count as n x n.
    sums = by_class.mT @ points - counts[..., None] * means
    products = total((sums.square().sum(2) - (by_class**2 * distances).sum(1)) / (counts + 1))
    pairs = total((counts**2 - by_class.square().sum(1)) / (counts + 1))
    variance = total((by_class * distances).sum(1)) / (total(counts) + TINY)
    correlation = (products / (pairs + PRIOR_COUNT) / (variance + TINY**2)).clamp(0, 0.99)
    return correlation / (1 - correlation)


def _square_distances(points: Tensor, means: Tensor) -> Tensor:
    """(streams, n, dim) and (streams, k, dim) to (streams, n, k)."""
    lengths = points.square().sum(2, keepdim=True) + means.square().sum(2)[:, None]
    return torch.baddbmm(lengths, points, means.mT, alpha=-2)

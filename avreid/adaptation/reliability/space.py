"""One modality's features, put on a scale that its enrolment defines.

Every constant in `memory` and the `agreement` plugins is in these units, which is why one set of
them serves every extractor.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.adaptation.protocols import Setup, View
from avreid.modality import Modality

# Stands in for the variance within a person, with the weight of one segment.
_ASSUMED_VARIANCE = 0.5
_RIDGE = 0.3


class NormalisedSpace:
    """Enrolment segments have mean 0 and mean square length 1 here."""

    def __init__(self, setup: Setup, modality: Modality) -> None:
        enrolled, self.knows = setup.enrolled.of(modality), setup.models.of(modality).knows
        view, labels = enrolled.view, enrolled.labels
        self._are_counts = enrolled.counts
        rows = self._stabilise_variance(view.rows)
        vectors = view.average(rows)
        counts = setup.zeros(setup.people).index_add_(0, labels, vectors.new_ones(len(labels)))
        sums = setup.zeros(setup.people, vectors.shape[1]).index_add_(0, labels, vectors)
        means = sums / counts.clamp(min=1)[:, None]
        known, self._knows_all = max(1, int(self.knows.sum())), bool(self.knows.all())
        self.centre = means.sum(0) / known
        scale = ((vectors - self.centre).square().sum() / max(1, len(labels))).sqrt()
        self.scale = torch.where(scale > 0, scale, 1.0)
        # (people, dim), zeros for those whom the modality never met
        self.means = (means - self.centre) / self.scale * self.knows[:, None]

        scatter = ((vectors - means[labels]) / self.scale).square().sum()
        variance = (scatter + _ASSUMED_VARIANCE) / (max(0, len(labels) - known) + 1)
        # The square distance to expect between a new segment and its person's estimated mean.
        self.within_variance = variance * (1 + known / max(1, len(labels)))
        deviations = (rows - means[labels, None]) / self.scale * view.weights[..., None].sqrt()
        self._axes, self._removed = _variation(deviations[view.weights > 0])
        self._discriminants = F.normalize(self._whiten(self._whiten(self.means)))

    def embed(self, view: View) -> Tensor:
        """The segments as points (streams, dim); zeros where absent."""
        vectors = view.average(self._stabilise_variance(view.rows))
        return (vectors - self.centre) / self.scale * view.present[:, None]

    def deviations(self, view: View) -> Tensor:
        """Rows (streams, rows, dim) less their segment's mean. Squares sum to its variance."""
        rows = self._stabilise_variance(view.rows)
        return (rows - view.average(rows)[:, None]) / self.scale * view.weights[..., None].sqrt()

    def cosines(self, points: Tensor) -> Tensor:
        """Points (streams, dim) against every person's linear discriminant, (streams, people)."""
        return F.normalize(points) @ self._discriminants.T

    def nearest(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The square distance to the closest person's mean, and that person, both (...,)."""
        distances = self.means.square().sum(1) - 2 * points @ self.means.T
        person = self.mask(-distances).argmax(-1)
        return (points - self.means[person]).square().sum(-1), person

    def mask(self, logits: Tensor) -> Tensor:
        """Rule out, in logits (..., people), those whom the modality never met."""
        return logits.masked_fill(~self.knows, torch.finfo(logits.dtype).min)

    def log_posterior(self, logits: Tensor) -> Tensor:
        """Of logits (..., people). Those whom the modality never met get an even share, so that
        it speaks neither for nor against them."""
        if self._knows_all:
            # The usual case, and with many people the masking below is a fifth of a step.
            return logits.log_softmax(-1)
        share = self.knows.to(logits.dtype).mean().clamp(min=1 / len(self.knows))
        known = self.mask(logits).log_softmax(-1) + share.log()
        return torch.where(self.knows, known, -math.log(len(self.knows)))

    def _whiten(self, points: Tensor) -> Tensor:
        return points - (points @ self._axes.T * self._removed) @ self._axes

    def _stabilise_variance(self, rows: Tensor) -> Tensor:
        """Counts, such as histograms, vary more where they are large; their roots do not."""
        return rows.sign() * rows.abs().sqrt() if self._are_counts else rows


def _variation(deviations: Tensor) -> tuple[Tensor, Tensor]:
    """The axes (n, dim) along which a person's rows (rows, dim) vary, and the share (n,) of each
    that whitening removes."""
    _, spreads, axes = torch.linalg.svd(deviations, full_matrices=False)
    # Many rows would otherwise make the weakest axes, which are mostly noise, dominate.
    ridge = _RIDGE + spreads.square().sum() / deviations.shape[1]
    return axes, 1 - (ridge / (spreads.square() + ridge)).sqrt()

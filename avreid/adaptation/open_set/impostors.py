"""What a stranger's cosine to an enrolled person looks like, judged from enrolment alone."""

import math
from statistics import NormalDist

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.adaptation.protocols import Setup
from avreid.adaptation.reliability.space import NormalisedSpace
from avreid.modality import Modality

_FOLDS = 8
_MOST_SEGMENTS = 256
# A few people show little of how strangers scatter, so a guess counts as this many pairs of them.
_GUESSED_PAIRS = 3
# People differ in fewer ways than segments do, and the fewer the ways, the wider cosines scatter.
_WIDER_THAN_NOISE, _WIDEST = 1.5, 0.35
# With one segment a person there is no noise to look at: that of 50 dimensions is assumed.
_UNKNOWN = 1 / 50


class Impostors:
    """Turns one modality's cosines into scores that are standard normal for strangers."""

    def __init__(self, setup: Setup, modality: Modality, space: NormalisedSpace) -> None:
        known = int(space.knows.sum())
        pairs = known * (known - 1) / 2 if known > 2 else 0
        measured = _held_out_variance(setup, modality, space) if pairs else 0.0
        guessed = min(_WIDER_THAN_NOISE**2 * _noise_variance(setup, modality, space), _WIDEST**2)
        variance = (pairs * measured + _GUESSED_PAIRS * guessed) / (pairs + _GUESSED_PAIRS)
        self._deviation = math.sqrt(variance)
        # The score to expect for the right person, and so the weight that this modality merits.
        self.separation = float(self.scores((1 - space.noise / 2).clamp(min=0.1)))

    def scores(self, cosines: Tensor) -> Tensor:
        return _fisher(cosines) / self._deviation


def threshold(false_alarm: float, people: int) -> float:
    """The score that the best of a stranger's `people` scores passes at this rate."""
    if false_alarm >= 1:
        return -math.inf
    return -NormalDist().inv_cdf(-math.expm1(math.log1p(-false_alarm) / people))


def _fisher(cosines: Tensor) -> Tensor:
    """Fisher's transform, which makes chance cosines close to normal."""
    return cosines.clamp(-0.999, 0.999).atanh()


def _held_out_variance(setup: Setup, modality: Modality, space: NormalisedSpace) -> float:
    """Each enrolled person plays the stranger to a space that was built without them."""
    enrolled, folds = setup.enrolled.of(modality), min(_FOLDS, int(space.knows.sum()))
    scores = []
    for fold in range(folds):
        left_out = space.knows & (space.knows.cumsum(0) % folds == fold)
        rest = NormalisedSpace(setup, modality, left_out)
        strangers = enrolled.view.take(_some(left_out[enrolled.labels]))
        scores.append(
            _fisher(rest.whitened_cosines(rest.place(strangers)))[:, rest.knows].flatten()
        )
    return float(torch.cat(scores).square().mean())


def _noise_variance(setup: Setup, modality: Modality, space: NormalisedSpace) -> float:
    """Of the cosines between the ways in which different people's segments leave their means."""
    enrolled = setup.enrolled.of(modality)
    chosen = _some(torch.bincount(enrolled.labels)[enrolled.labels] > 1)
    labels = enrolled.labels[chosen]
    ways = F.normalize(space.place(enrolled.view.take(chosen)) - space.means[labels])
    cosines = (ways @ ways.T)[labels[:, None] != labels]
    return max(float(cosines.square().mean()) if len(cosines) else _UNKNOWN, 1 / ways.shape[1])


def _some(wanted: Tensor) -> Tensor:
    """The indices of at most a few hundred of the `wanted` (segments,), evenly spread."""
    indices = wanted.nonzero()[:, 0]
    return indices[:: len(indices) // _MOST_SEGMENTS + 1]

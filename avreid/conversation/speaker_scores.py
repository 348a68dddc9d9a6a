"""What voices and timing say about who speaks each subsegment, as log likelihood ratios.

A score here is a cosine, in the impostor deviations of the extractor's calibration.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from avreid.conversation.evidence import Subsegment
from avreid.conversation.pooling import Vector, direction, directions
from avreid.conversation.protocols import Floats
from avreid.features.calibration import Calibration

# A subsegment of this many seconds has a weight of 1.
USUAL_SECONDS = 1.5
# What two subsegments of one voice score until the recording shows its own level, and how many
# pairs that guess counts for.
_SAME_VOICE, _GUESSED_PAIRS = 1.3, 7.0
# The odds are even this far below that level, or halfway to the impostors' if that is farther.
_MARGIN = 0.9
# Log odds for each deviation: against a speaker's other subsegments, and against a known voice.
_GAIN, _KNOWN_GAIN = 5.5, 4.0
_KNOWN_MARGIN = 1.2
# Another room and microphone leave at least this share of the cosine to one's own known voice.
_MISMATCH = 0.85
# A short or noisy subsegment scores low against everything. These shares of its mean score
# are removed, as in score normalisation.
_NORMALISED, _KNOWN_NORMALISED = 0.35, 0.8
# Log odds that neighbours share a speaker, if the segmenter takes them for one or for two. They
# fade over this many seconds between them.
_CONTINUITY, _PAUSE = 0.6, 1.2
# The share of linked turns in which a sound known voice agrees with the lips, how many turns that
# guess counts for, and the weight that voices keep however much they disagree.
_USUAL_AGREEMENT, _GUESSED_TURNS, _LEAST_TRUST = 0.75, 4.0, 0.25
# Nobody talks over themselves.
_OVERLAP, _OVERLAP_SECONDS = -8.0, 0.2


class SpeakerScores:
    """`similarity` and `coupling` are (n, n), and `seconds` (n,), as `Clustering` takes them."""

    def __init__(
        self, speech: Sequence[Subsegment], linked: NDArray[np.bool_], calibration: Calibration
    ) -> None:
        """`linked` (n, speakers) marks the one face, if any, that surely speaks each."""
        self._calibration = calibration
        self._voices = directions([subsegment.rows for subsegment in speech])
        self.seconds = np.array([subsegment.seconds for subsegment in speech])
        self.coupling = _coupling(speech)
        self._weights = np.sqrt(self.seconds / USUAL_SECONDS)
        weights = np.outer(self._weights, self._weights) * (1 - np.eye(len(speech)))

        pairs = self._scores(self._voices)
        means = (pairs * weights).sum(1) / weights.sum(1).clip(min=1e-9)
        self._offsets = (means - _mean(pairs, weights, 0, 1e-9))[:, None]
        pairs -= _NORMALISED * (self._offsets + self._offsets.T)
        # One face's turns, and the parts of one turn, show how alike one voice is here.
        alike = weights * ((linked @ linked.T) | (self.coupling > _CONTINUITY / 2))
        same = _mean(pairs, alike, _SAME_VOICE, _GUESSED_PAIRS)
        # Against a clean voice, a subsegment scores the root of its cosine to another one.
        cosine = max(0, calibration.impostor_mean + same * calibration.impostor_deviation)
        self._lowest_known = calibration.standard_score(_MISMATCH * math.sqrt(cosine))
        self._margin = max(_MARGIN, same / 2)
        # Features whose scores scatter more than their calibration says count for less.
        variance = max(1, _mean((pairs - same) ** 2, alike, 1, _GUESSED_PAIRS))
        self._trust = self._weights[:, None] / variance
        self.similarity = _GAIN * (pairs - same + self._margin) * self._trust * (weights > 0)

    def known_voices(self, voices: Sequence[Vector | None], posteriors: Floats) -> Floats:
        """Ratios (n, speakers) for each speaker's voice from elsewhere; zeros where there is none.

        Noise lowers every score, so their level is taken from the `posteriors` (n, speakers) so
        far or, while there are none, from the best matches.
        """
        known = np.array([voice is not None for voice in voices], bool)
        ratios = np.zeros(posteriors.shape)
        if known.any() and self._voices.any():
            scores = self._scores(np.stack([direction(v) for v in voices if v is not None]))
            scores -= _KNOWN_NORMALISED * self._offsets
            theirs = posteriors[:, known] + 0.05 * (scores == scores.max(1, keepdims=True))
            # Without the floor, the level would sink to the strangers' when only they are there.
            level = max(self._lowest_known, _mean(scores, theirs * self._weights[:, None], 0, 1e-9))
            margin = _KNOWN_MARGIN * self._margin
            ratios[:, known] = _KNOWN_GAIN * (scores - level + margin) * self._trust
        return ratios

    def _scores(self, voices: NDArray[np.float32]) -> Floats:
        """(n, voices)"""
        return np.asarray(self._calibration.standard_score(self._voices @ voices.T), float)


def agreement(ratios: Floats, linked: NDArray[np.bool_]) -> float:
    """How far, from 0 to 1, to trust known voices' `ratios` (n, speakers): less where they name
    other people than the lips do, as after a change of room."""
    theirs = linked & (ratios != 0)
    agrees = ratios == ratios.max(1, keepdims=True, initial=-np.inf)
    share = _mean(agrees * 1.0, theirs * 1.0, _USUAL_AGREEMENT, _GUESSED_TURNS)
    return float(np.clip(logit(share) / logit(_USUAL_AGREEMENT), _LEAST_TRUST, 1))


def _mean(values: Floats, weights: Floats, guess: float, count: float) -> float:
    """Weighted, together with `count` copies of `guess`."""
    return float(((values * weights).sum() + count * guess) / (weights.sum() + count))


def _coupling(speech: Sequence[Subsegment]) -> Floats:
    start, end, local = np.array([(s.start, s.end, s.speaker) for s in speech]).T
    pause = np.maximum(start[:, None] - end, start - end[:, None])
    odds = np.where(local[:, None] == local, _CONTINUITY, -_CONTINUITY)
    coupling = np.where(pause < -_OVERLAP_SECONDS, _OVERLAP, odds * np.exp(-pause.clip(0) / _PAUSE))
    np.fill_diagonal(coupling, 0)
    return coupling

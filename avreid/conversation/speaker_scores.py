"""What voices, lips and timing say about who speaks each subsegment, as log likelihood ratios."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from avreid.conversation.evidence import Subsegment
from avreid.conversation.pooling import Vector, direction, directions
from avreid.conversation.protocols import Floats
from avreid.features.calibration import Calibration

# Scores here are cosines in impostor deviations, for subsegments of this length. They rise by
# `_PER_DURATION` for each e-fold of it.
_USUAL_SECONDS, _PER_DURATION = 1.5, 1.2
# What one voice's subsegments, and two voices', score together until the recording shows its own
# levels; and how many pairs that guess counts for.
_SAME, _DIFFERENT, _GUESSED_PAIRS = 1.1, -0.1, 7.0
# Voices are never taken to be closer together than this.
_NARROWEST_GAP = 1.0
# Log odds for each deviation of likeness, within the recording and to a known voice.
_GAIN, _KNOWN_GAIN = 3.7, 3.5
# A known voice's even odds lie this share of the gap below its own subsegments' mean score.
_KNOWN_MARGIN = 0.85
# A link this strong either way is taken as fact when the levels are measured.
SURE_LINK = 1.0
# Log odds that neighbours share a speaker: if the segmenter gave them one local speaker, or two,
# or has none. They fade over `_PAUSE` seconds between them.
_ONE_LOCAL, _TWO_LOCAL, _NO_LOCAL, _PAUSE = 0.7, -0.8, 0.5, 1.0
# Stands for minus infinity, which would breed NaNs.
NEVER = -30.0
_GUESSED_TURNS, _MOST = 16.0, 8.0
_HUB, _KNOWN_HUB, _PAUSE2, _EVEN = 0.25, 0.6, 1.5, 0.5


class SpeakerScores:
    def __init__(
        self, speech: Sequence[Subsegment], links: Floats, calibration: Calibration
    ) -> None:
        """`links` (n, speakers) are the linker's ratios for each speaker's face."""
        self._calibration = calibration
        self._voices = directions([subsegment.rows for subsegment in speech])
        self.seconds = np.array([subsegment.seconds for subsegment in speech])
        self._offsets = _PER_DURATION * np.log(self.seconds.clip(0.3, 3) / _USUAL_SECONDS)
        self._weights = np.sqrt(self.seconds / _USUAL_SECONDS)
        self.coupling = _coupling(speech)

        pairs = self._scores(self._voices) - self._offsets
        weights = np.outer(self._weights, self._weights) * (1 - np.eye(len(speech)))
        hub = (
            (pairs * weights).sum(1) / weights.sum(1).clip(min=1e-9)
            - (pairs * weights).sum() / max(weights.sum(), 1e-9)
        ) * (self.seconds > 0)
        pairs -= _HUB * (hub[:, None] + hub)
        self._hub = hub
        linked, still = links > SURE_LINK, links < -SURE_LINK
        linked &= linked.sum(1, keepdims=True) == 1
        self._linked = linked
        # One face's turns show how alike one voice is here; those that it sat out, two voices.
        alike = weights * ((linked @ linked.T) | (self.coupling > _ONE_LOCAL / 2))
        unlike = weights * (linked @ still.T)
        same, different = _level(pairs, alike, _SAME), _level(pairs, unlike, _DIFFERENT)
        self._gap = max(same - different, _NARROWEST_GAP)
        # Features whose scores scatter more than their calibration says count for less.
        residuals = np.where(alike > 0, pairs - same, pairs - different) ** 2
        self._trust = self._weights[:, None] / max(1, _level(residuals, alike + unlike, 1))
        even = same - self._gap * _EVEN
        self.similarity = _GAIN * (pairs - even) * self._trust * (weights > 0)

    def known_voices(self, voices: Sequence[Vector | None], posteriors: Floats) -> Floats:
        """Ratios (n, speakers) for each speaker's voice from elsewhere; zeros where there is none.

        Noise lowers every score, so the level is taken from the `posteriors` (n, speakers) so far.
        """
        known = np.array([voice is not None for voice in voices], bool)
        ratios = np.zeros(posteriors.shape)
        if known.any() and self._voices.any():
            scores = self._scores(np.stack([direction(v) for v in voices if v is not None]))
            scores -= _KNOWN_HUB * self._hub[:, None]
            theirs = posteriors[:, known] + 0.05 * (scores == scores.max(1, keepdims=True))
            level = np.average(scores, weights=theirs * self._weights[:, None] + 1e-12)
            # Turns that are surely other faces' show how each voice scores for impostors here.
            others = self._linked.any(1, keepdims=True) & ~self._linked[:, known]
            weights = others * self._weights[:, None]
            guess = level - 2 * _KNOWN_MARGIN * self._gap
            impostors = ((scores * weights).sum(0) + _GUESSED_TURNS * guess) / (
                weights.sum(0) + _GUESSED_TURNS
            )
            margins = scores - (level + np.maximum(impostors, guess)) / 2
            ratios[:, known] = (_KNOWN_GAIN * margins * self._trust).clip(-_MOST)
        return ratios

    def _scores(self, voices: NDArray[np.float32]) -> Floats:
        """(n, voices)"""
        cosines = (self._voices @ voices.T).astype(float)
        return np.asarray(self._calibration.standard_score(cosines) - self._offsets[:, None])


def _level(scores: Floats, weights: Floats, guess: float) -> float:
    return float(
        ((scores * weights).sum() + _GUESSED_PAIRS * guess) / (weights.sum() + _GUESSED_PAIRS)
    )


def _coupling(speech: Sequence[Subsegment]) -> Floats:
    """(n, n)"""
    start, end, local = np.array([(s.start, s.end, s.speaker) for s in speech]).T
    pause = np.maximum(start[:, None] - end, start - end[:, None])
    odds = np.where(local[:, None] == local, np.where(local < 0, _NO_LOCAL, _ONE_LOCAL), _TWO_LOCAL)
    # Nobody talks over themselves.
    coupling = np.where(
        pause < -0.2,
        NEVER / 5,
        odds * (pause < 5) * np.exp(-pause.clip(min=0) / np.where(odds > 0, _PAUSE, _PAUSE2)),
    )
    np.fill_diagonal(coupling, 0)
    return coupling

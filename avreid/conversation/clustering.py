"""Sharing subsegments out between speakers, by mean-field inference.

A subsegment's score for a speaker adds up log likelihood ratios: from outside (lips and known
voices), from its similarity to that speaker's other subsegments, and from its neighbours in time.
Speakers who are not in view are added and removed while that raises the total.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from avreid.conversation.protocols import Floats

Mask = NDArray[np.bool_]

# A mean similarity to this many seconds of a speaker counts half as much as one to all of it.
_HALF_TRUSTED_SECONDS = 2.5
# People shout, laugh and whisper, so an unusual voice counts at most this much against a speaker.
_MOST_AGAINST = 4.0
# In log odds: what each speaker must explain, in a recording without faces.
_COST_OF_A_SPEAKER = 4.0
# Where there are faces, one unseen speaker is to be expected, and more are rare.
_COST_OF_THE_WEARER, _COST_BESIDE_FACES = 2.0, 10.0
# Everyone counts as having this many subsegments more, in the prior on who speaks.
_PRIOR_COUNT = 4.0
_ITERATIONS, _SEEDS, _MOST_MOVES = 10, 6, 12


class _Solution(NamedTuple):
    posteriors: Floats  # (n, speakers)
    present: Mask  # (speakers,)


@dataclass(frozen=True)
class Clustering:
    """A problem over n subsegments and k speakers."""

    similarity: Floats  # (n, n): log odds of being one voice; zero on the diagonal
    seconds: Floats  # (n,): the speech behind each one's features
    coupling: Floats  # (n, n): log odds of having one speaker, from timing
    outside: Floats  # (n, k)
    in_view: Mask  # (k,): those who are there whether they speak or not
    modelled: Mask  # (k,): those whose voice is learned from these subsegments
    settled: Mask  # (n,): those whose speaker is not to change

    def solve(self, start: Floats) -> Floats:
        """Posteriors (n, k + new speakers), from ones (n, k) whose rows may be all zeros."""
        best, total = _Solution(start, self.in_view | start.any(0)), -np.inf
        if best.present.any():
            best, total = self._best_of([best])
        for _ in range(_MOST_MOVES):
            solution, reached = self._best_of(list(self._moves(best)))
            if reached <= total + 0.1:
                break
            best, total = solution, reached
        return best.posteriors

    def _moves(self, solution: _Solution) -> Iterator[_Solution]:
        """Starting points near a solution, all with a column more than it has."""
        posteriors, present = (_widened(part, len(solution.present) + 1) for part in solution)
        columns, free = np.arange(len(present)), ~self.settled

        def given(rows: Mask, column: int) -> _Solution:
            theirs = np.where((rows & free)[:, None], columns == column, posteriors)
            return _Solution(theirs, present | (columns == column))

        unseen = present & ~_widened(self.in_view, len(present))
        for column in columns[unseen & ~posteriors[self.settled].any(0) & (present.sum() > 1)]:
            yield _Solution(posteriors * (columns != column), present & (columns != column))
        # Somebody whose face or voice is known starts from what goes with it.
        for column, ratios in enumerate(self.outside.T):
            if (ratios[free] > 0).any():
                yield given((ratios > 0) & (ratios == self.outside.max(1)), column)
        # Somebody new starts from what fits nobody.
        fit = (posteriors * self._scores(posteriors)[0]).sum(1)
        for seed in np.flatnonzero(free)[np.argsort((fit - self.seconds)[free])[:_SEEDS]]:
            drawn = self.similarity[seed] / 2 + self.coupling[seed] > fit
            yield given(drawn | (np.arange(len(fit)) == seed), len(present) - 1)

    def _best_of(self, starts: list[_Solution]) -> tuple[_Solution, float]:
        """Take each to its nearest fixed point, all at once. Returns the best, with its total."""
        posteriors, present = map(np.stack, zip(*starts, strict=True))
        absent, moving = np.where(present, 0, -np.inf)[:, None], ~self.settled[:, None]
        for _ in range(_ITERATIONS):
            scores, prior, _ = self._scores(posteriors)
            odds = np.exp((logits := scores + prior + absent) - logits.max(2, keepdims=True))
            # Damped, or two subsegments that are alike would swap speakers for ever.
            updated = posteriors + moving * odds / odds.sum(2, keepdims=True)
            posteriors = updated / updated.sum(2, keepdims=True)
        scores, prior, mutual = self._scores(posteriors)
        totals = (posteriors * (scores + prior - mutual / 2) + entr(posteriors)).sum((1, 2))
        unseen = (present & ~_widened(self.in_view, present.shape[1])).sum(1)
        if self.in_view.any():
            totals -= _COST_OF_THE_WEARER * (unseen > 0) + _COST_BESIDE_FACES * (unseen - 1).clip(0)
        else:
            totals -= _COST_OF_A_SPEAKER * unseen
        best = int(totals.argmax())
        return _Solution(posteriors[best], present[best]), float(totals[best])

    def _scores(self, posteriors: Floats) -> tuple[Floats, Floats, Floats]:
        """All (..., n, speakers): the scores, the log prior, and the part of the scores that is
        between subsegments. No subsegment counts towards its own."""
        speakers, speech = posteriors.shape[-1], posteriors * self.seconds[:, None]
        others = speech.sum(-2, keepdims=True) - speech
        voices = (self.similarity @ speech / (others + _HALF_TRUSTED_SECONDS)).clip(-_MOST_AGAINST)
        mutual = voices * ~_widened(~self.modelled, speakers) + self.coupling @ posteriors
        counts = posteriors.sum(-2, keepdims=True) - posteriors + _PRIOR_COUNT
        prior = np.log(counts / (len(self.seconds) + _PRIOR_COUNT))
        return _widened(self.outside, speakers) + mutual, prior, mutual


def _widened(values: NDArray[Any], width: int) -> NDArray[Any]:
    """With zeros added along the last axis."""
    wider = np.zeros((*values.shape[:-1], width), values.dtype)
    wider[..., : values.shape[-1]] = values
    return wider

"""Sharing subsegments out between speakers, by mean-field inference.

A subsegment's score for a speaker adds up log likelihood ratios: from outside (lips and known
voices), from its likeness to that speaker's other subsegments, and from its neighbours in time.
Speakers who are not in view are added and removed while that raises the total.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, softmax

from avreid.conversation.protocols import Floats

# The variance of a likeness that no amount of a speaker's speech averages away, and that of a
# likeness to one second of it.
_LASTING_VARIANCE, _VARIANCE = 0.4, 1.0
# In log odds: what a speaker who is not in view must explain.
_COST_OF_A_SPEAKER = 3.0
# Everyone counts as having this many subsegments more, in the prior on who speaks.
_PRIOR_COUNT = 2.0
_ITERATIONS, _SEEDS, _MOST_MOVES = 8, 2, 12


@dataclass(frozen=True)
class Clustering:
    """A problem over n subsegments and k speakers."""

    likeness: Floats  # (n, n): positive for one voice; zero on the diagonal
    seconds: Floats  # (n,): the speech behind each one's features
    coupling: Floats  # (n, n): log odds of having one speaker, from timing
    outside: Floats  # (n, k)
    in_view: NDArray[np.bool_]  # (k,): those who are there whether they speak or not
    modelled: NDArray[np.bool_]  # (k,): those whose voice is learned from these subsegments
    settled: NDArray[np.bool_]  # (n,): those whose speaker is not to change

    def solve(self, start: Floats) -> Floats:
        """Posteriors (n, k + new speakers), from ones (n, k) whose rows may be all zeros."""
        alive = self.in_view | start.any(0)
        best = self._climb(start, alive) if alive.any() else (-np.inf, start, alive)
        for _ in range(_MOST_MOVES):
            move = max(self._moves(*best[1:]), key=lambda move: move[0], default=best)
            if move[0] <= best[0] + 0.1:
                break
            best = move
        return best[1]

    def _moves(
        self, posteriors: Floats, alive: NDArray[np.bool_]
    ) -> list[tuple[float, Floats, NDArray[np.bool_]]]:
        known, columns = len(self.in_view), np.arange(len(alive))
        removable = alive & ~_padded(self.in_view, len(alive)) & ~posteriors[self.settled].any(0)
        moves = [
            self._climb(posteriors * (columns != column), alive & (columns != column))
            for column in columns[removable & (alive.sum() > 1)]
        ]
        # A speaker whose voice is known starts from what sounds like them.
        for column in columns[:known][~alive[:known]]:
            seeds = (self.outside[:, column] > 0) & ~self.settled
            if seeds.any():
                moves.append(
                    self._climb(_given(posteriors, seeds, column), alive | (columns == column))
                )
        # A new one starts from what fits nobody.
        fit = (posteriors * self._scores(posteriors)[0]).sum(1)
        wider, grown = np.pad(posteriors, ((0, 0), (0, 1))), np.append(alive, True)
        free = np.flatnonzero(~self.settled)
        for seed in free[np.argsort(fit[free] - self.seconds[free] / 10)[:_SEEDS]]:
            seeds = self.likeness[seed] * self._gain(self.seconds) + self.coupling[seed] > fit
            seeds[seed] = True
            moves.append(self._climb(_given(wider, seeds & ~self.settled, len(alive)), grown))
        return moves

    def _climb(
        self, posteriors: Floats, alive: NDArray[np.bool_]
    ) -> tuple[float, Floats, NDArray[np.bool_]]:
        """The objective at the nearest fixed point, and that point."""
        for _step in range(_ITERATIONS):
            scores, prior, _ = self._scores(posteriors)
            updated = softmax(np.where(alive, scores + prior, -np.inf), 1)
            # Damped, or two subsegments that are alike would swap speakers for ever.
            updated = (updated + posteriors) / (1 + posteriors.sum(1, keepdims=True))
            posteriors = np.where(self.settled[:, None], posteriors, updated)
        scores, prior, mutual = self._scores(posteriors)
        total = (posteriors * (scores + prior - mutual / 2)).sum() + entr(posteriors).sum()
        unseen = alive & ~_padded(self.in_view, len(alive))
        return float(total - _COST_OF_A_SPEAKER * unseen.sum()), posteriors, alive

    def _scores(self, posteriors: Floats) -> tuple[Floats, Floats, Floats]:
        """All (n, speakers): the scores, the log prior, and the part of the scores that is between
        subsegments. No subsegment counts towards its own."""
        speakers = posteriors.shape[1]
        speech = posteriors * self.seconds[:, None]
        others = (speech.sum(0) - speech).clip(min=1e-6)
        voices = self.likeness @ speech / others * self._gain(others)
        mutual = voices * _padded(self.modelled, speakers, True) + self.coupling @ posteriors
        counts = posteriors.sum(0) - posteriors + _PRIOR_COUNT
        prior = np.log(counts / (len(posteriors) + _PRIOR_COUNT))
        return _padded(self.outside, speakers) + mutual, prior, mutual

    @staticmethod
    def _gain(seconds: Floats) -> Floats:
        """The weight of a mean likeness to this much speech."""
        return seconds / (_LASTING_VARIANCE * seconds + _VARIANCE)


def _padded(values: NDArray[np.generic], width: int, fill: float = 0) -> NDArray[np.float64]:
    padded = np.full((*values.shape[:-1], width), fill, values.dtype)
    padded[..., : values.shape[-1]] = values
    return padded  # type: ignore[return-value]


def _given(posteriors: Floats, rows: NDArray[np.bool_], column: int) -> Floats:
    return np.where(rows[:, None], np.arange(posteriors.shape[1]) == column, posteriors)

"""Metrics of one method in one test condition. All rates are percentages."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.recorder import OUTPUTS, SCORE_BINS, Recorder
from avreid.modality import MODALITIES

Record = dict[str, Any]
Mask = NDArray[np.bool_]

RANKS = (2, 3, 5)
_CURVE_POINTS = 20


def accuracy(predicted: NDArray[np.integer], truth: NDArray[np.integer]) -> float:
    """An absent answer is a wrong one."""
    return 100 * float(np.mean(predicted == truth)) if len(truth) else math.nan


def equal_error_rate(counts: NDArray[np.int64]) -> float:
    """From counts (2, bins) of the wrong and the right people's scores."""
    if not counts.sum(1).all():
        return math.nan
    right, scores = np.repeat([0, 1], SCORE_BINS), np.tile(np.arange(SCORE_BINS), 2)
    false_alarms, hits, _ = roc_curve(right, scores, sample_weight=counts.ravel())
    return 100 * float(np.interp(0, false_alarms - (1 - hits), false_alarms))


class Scores:
    """The steps of a recorded test stream that belong to one test condition."""

    def __init__(self, test_stream: LabelledStream, recorder: Recorder, condition: str) -> None:
        self._test_stream, self._answers, self._truth = test_stream, recorder, test_stream.truth
        self._condition = next(
            n
            for n, s in zip(test_stream.conditions, test_stream.segments, strict=True)
            if s.condition == condition
        )
        self.scored: Mask = test_stream.conditions[test_stream.plan.shown] == self._condition

    def by_order(self) -> Iterator[Record]:
        answers, first = self._answers, self._test_stream.first_appearances
        late = np.arange(len(first)) >= len(first) // 2
        eers = [equal_error_rate(counts) for counts in answers.scores[:, self._condition]]
        for order, scored in enumerate(self.scored.T):
            predicted, truth, ranks = (
                a[:, :, order] for a in (answers.predicted, self._truth, answers.ranks)
            )
            record: Record = {"order": order}
            for suffix, steps in (
                ("", scored),
                ("_first", scored & first[:, order]),
                ("_late", scored & late),
            ):
                record |= {
                    name + suffix: accuracy(predicted[i, steps], truth[i, steps])
                    for i, name in enumerate(OUTPUTS)
                }
            for i, name in enumerate(OUTPUTS):
                rank = ranks[i, scored]
                record |= {
                    f"{name}_rank{k}": 100 * np.mean((rank > 0) & (rank <= k)) for k in RANKS
                }
                record[f"{name}_eer"] = eers[i]
            for i, name in enumerate(MODALITIES):
                labels = answers.pseudo_labels[i, :, order]
                steps = scored & (labels >= 0)
                record[f"{name}_coverage"] = 100 * np.mean(predicted[i, scored] >= 0)
                record[f"{name}_taught"] = accuracy(labels[steps], truth[i, steps])
            common = accuracy(answers.common[scored, order], truth[2, scored])
            yield record | {"segments": int(scored.sum()), "fused_common": common}

    def by_person(self) -> Iterator[Record]:
        """Over all orders: each person's steps and right answers, for each output."""
        people, truth = self._test_stream.people, self._truth[:, self.scored]
        right = self._answers.predicted[:, self.scored] == truth
        steps = [np.bincount(labels, minlength=len(people)) for labels in truth]
        hits = [
            np.bincount(labels[ok], minlength=len(people))
            for labels, ok in zip(truth, right, strict=True)
        ]
        for number in np.flatnonzero(np.sum(steps, axis=0)).tolist():
            record: Record = {"person": people[number]}
            for i, name in enumerate(OUTPUTS):
                record |= {
                    f"{name}_steps": int(steps[i][number]),
                    f"{name}_right": int(hits[i][number]),
                }
            yield record

    def over_time(self) -> Iterator[Record]:
        """Accuracy, rho and what the method logged, in up to 20 stretches. Rho is 1 where nothing
        was learned."""
        right = self._answers.predicted == self._truth
        for steps in np.array_split(
            np.arange(len(self.scored)), min(_CURVE_POINTS, len(self.scored))
        ):
            if (scored := self.scored[steps]).any():
                accuracies = 100 * right[:, steps][:, scored].mean(1)
                rhos = 1 - self._answers.strengths[:, steps][:, scored].mean(1, dtype=float)
                yield {
                    "stretch": int(steps[0] * _CURVE_POINTS // len(self.scored)),
                    "step": float(steps.mean() + 1),
                    **dict(zip(OUTPUTS, accuracies.tolist(), strict=True)),
                    **{
                        f"{name}_rho": rho
                        for name, rho in zip(MODALITIES, rhos.tolist(), strict=True)
                    },
                    **{
                        f"method/{name}": pd.Series(values[steps][scored]).mean()
                        for name, values in self._answers.scalars.items()
                    },
                }

    def confusions(self) -> Iterator[Record]:
        """How often each person was given each fused answer, where that is not zero."""
        names = [*self._test_stream.people, ""]
        pairs = np.stack([self._truth[2][self.scored], self._answers.predicted[2][self.scored]])
        for (truth, answer), count in zip(
            *(a.T for a in np.unique(pairs, axis=1, return_counts=True)), strict=True
        ):
            yield {"person": names[truth], "answer": names[answer], "count": int(count)}

"""Diarization and identification error: missed, false and confused time over true time."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

# Seconds left out on each side of a true boundary, as in NIST's evaluations.
COLLAR = 0.25


class Stretch(NamedTuple):
    start: float
    end: float
    label: str


class Errors(NamedTuple):
    """Seconds. `confusion` holds names to account, and `diarization_confusion` does not."""

    true: float
    missed: float
    false_alarm: float
    confusion: float
    diarization_confusion: float


def count_errors(
    truth: Sequence[Stretch], answer: Sequence[Stretch], enrolled: Collection[str]
) -> dict[str, Errors]:
    """One recording's errors, by person.

    The `enrolled` must match by name, and other labels are paired with other people at best.
    False time goes to whoever was wrongly named; the rest goes to whoever was there.
    """
    boundaries = np.array([time for stretch in truth for time in stretch[:2]])
    collars = [Stretch(time - COLLAR, time + COLLAR, "") for time in boundaries]
    edges = np.unique([time for stretch in (*truth, *answer, *collars) for time in stretch[:2]])
    seconds = np.diff(edges) * ~_activity(collars, edges)[1].any(0)
    (people, true), (labels, said) = _activity(truth, edges), _activity(answer, edges)
    shared = (true * seconds) @ said.T
    free = np.outer([p not in enrolled for p in people], [s not in enrolled for s in labels])
    named = np.array([[p == s and p in enrolled for s in labels] for p in people], bool)
    allowed = free.astype(bool) | named.reshape(shared.shape)
    parts = {name: np.zeros(len(Errors._fields)) for name in people}
    for column, weights in (("confusion", shared * allowed), ("diarization_confusion", shared)):
        rows, columns = linear_sum_assignment(weights, maximize=True)
        rows, columns = (side[weights[rows, columns] > 0] for side in (rows, columns))
        unmet, spare = true.copy(), said.copy()
        unmet[rows] &= ~said[columns]
        spare[columns] &= ~true[rows]
        confused = np.minimum(unmet.sum(0), spare.sum(0))
        share = confused / unmet.sum(0).clip(min=1)
        for person, row in zip(people, unmet, strict=True):
            parts[person][Errors._fields.index(column)] = row @ (share * seconds)
        if column == "confusion":
            for person, there, row in zip(people, true, unmet, strict=True):
                parts[person][:2] = there @ seconds, row @ ((1 - share) * seconds)
            paired = dict(zip(columns, rows, strict=True))
            false = spare @ ((1 - confused / spare.sum(0).clip(min=1)) * seconds)
            for index in np.flatnonzero(false):
                name = people[paired[index]] if index in paired else labels[index]
                parts.setdefault(name, np.zeros(len(Errors._fields)))[2] += false[index]
    return {person: Errors(*values.tolist()) for person, values in parts.items()}


def _activity(
    stretches: Sequence[Stretch], edges: NDArray[np.float64]
) -> tuple[list[str], NDArray[np.bool_]]:
    """The labels, and whether each is present between consecutive edges: (labels, intervals)."""
    rows = {label: row for row, label in enumerate(dict.fromkeys(s.label for s in stretches))}
    active = np.zeros((len(rows), max(0, len(edges) - 1)), bool)
    for start, end, label in stretches:
        active[rows[label], slice(*edges.searchsorted([start, end]))] = True
    return list(rows), active

"""How sure each turn and each appearance is, so that the least sure can be checked first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from avreid.media.sound import Span
from avreid.reports.exports import Lane


class Stretch(NamedTuple):
    sureness: float
    start: float
    end: float
    label: str
    kind: str


def stretches(lane: Lane, timeline: pd.DataFrame, speech: pd.DataFrame) -> Iterator[Stretch]:
    """From one person's rows of timeline.csv and speech.csv, in one recording.

    A row's confidence is that of the name, times that of the speaker while they speak. For a
    stranger the name is the likeliest enrolled one, so there a high figure is the doubt.
    """
    silent = timeline[timeline["speaking"] == 0]
    for kind, spans, rows, ceiling in (
        ("seen", lane.seen, silent, 1.0),
        ("heard", lane.heard, timeline, _means(speech, "probability", lane.heard)),
    ):
        confidence = _means(rows, "confidence", spans)
        sureness = ceiling - confidence if timeline["stranger"].iloc[0] else confidence
        for value, span in zip(sureness.clip(0, 1).tolist(), spans, strict=True):
            # Somebody who speaks for as long as they are in view is judged by that turn.
            if not np.isnan(value):
                yield Stretch(value, *span, lane.label, kind)


def _means(rows: pd.DataFrame, column: str, spans: list[Span]) -> NDArray[np.float64]:
    """The column's mean over time in each span, and NaN where no row lies."""
    if rows.empty or not spans:
        return np.full(len(spans), np.nan)
    edges = np.concatenate([rows["start"], rows["end"]])
    order = edges.argsort()

    def integral(values: NDArray[np.float64]) -> NDArray[np.float64]:
        slopes = np.concatenate([values, -values])[order].cumsum()
        sums = np.append(0, (slopes[:-1] * np.diff(edges[order])).cumsum())
        return np.diff(np.interp(spans, edges[order], sums))[:, 0]

    seconds = integral(np.ones(len(rows)))
    return integral(rows[column].to_numpy(float)) / np.where(seconds > 1e-6, seconds, np.nan)

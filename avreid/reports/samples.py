"""Choosing the picture and the stretch of speech by which a reader can tell who somebody is."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from avreid.conversation.tables import Tables
from avreid.reports.doubts import Stretch
from avreid.reports.exports import labels

# A portrait's side, in face boxes.
_PORTRAIT_SIDE = 1.5
_VOICE_SECONDS = 6.0


class Portrait(NamedTuple):
    """A square of a recording's upright frame that shows one person's face."""

    recording: int
    time: float
    x: int
    y: int
    side: int


def portraits(tables: Tables) -> Iterator[tuple[str, Portrait]]:
    """From the middle of the track that shows the most of each face, away from cuts."""
    indices = {str(source.path): index for index, source in enumerate(tables.sources)}
    for label, rows in tables.faces.groupby(labels(tables.faces)):
        tracks = rows.groupby(["path", "track"])
        track = tracks.get_group(tracks["width"].sum().idxmax())
        face = track.iloc[len(track) // 2]
        size = np.array(tables.sources[indices[face["path"]]].size)
        corner, extent = np.array([face[["x", "y"]], face[["width", "height"]]], float)
        side = int(min(_PORTRAIT_SIDE * extent.max(), *size))
        x, y = (corner + (extent - side) / 2).clip(0, size - side).astype(int).tolist()
        yield label, Portrait(indices[face["path"]], float(face["time"]), x, y, side)


def voice_samples(judged: Sequence[tuple[Stretch, int]]) -> dict[str, tuple[int, float, float]]:
    """For each speaker, (recording, start, end) of speech that is long, sure and theirs alone.

    `judged` pairs each stretch with its recording's index.
    """
    edges = sorted(
        (recording, time, turn)
        for turn, recording in judged
        if turn.kind == "heard"
        for time in (turn.start, turn.end)
    )
    speaking: set[Stretch] = set()
    pieces = []
    for (recording, start, edge), (_, end, _) in pairwise(edges):
        speaking ^= {edge}
        end = min(end, start + _VOICE_SECONDS)
        for turn in speaking:
            worth = (end - start) * (1 + turn.sureness) ** 2 / len(speaking) ** 4
            pieces.append((worth, turn.label, (recording, start, end)))
    return {label: sample for _, label, sample in sorted(pieces)}

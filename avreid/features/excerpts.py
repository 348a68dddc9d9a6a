"""Features for one person's part of footage that has others in it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from avreid.data.segments import Excerpt
from avreid.errors import DataError
from avreid.features.pipelines import AudioPipeline, Pipeline, VideoPipeline
from avreid.features.protocols import Box, Rows, absent
from avreid.media.damage import Damage
from avreid.media.pictures import read_frames
from avreid.media.sound import read_sound

# A face's time is its frame's, rounded to this. Rounded down, it would mean the frame before.
_TICK_SECONDS = 0.001


def read_excerpts(pipeline: Pipeline, path: Path, excerpts: Sequence[Excerpt]) -> Iterator[Rows]:
    """Rows (rows, dim) for each excerpt. Damage is passed over, as it was when they were found."""
    if isinstance(pipeline, AudioPipeline):
        turns = sorted({(start, end) for excerpt in excerpts for start, end in excerpt.turns})
        sounds = dict(zip(turns, read_sound(path, turns, Damage()), strict=True))
        for excerpt in excerpts:
            yield pipeline.rows(np.concatenate([sounds[a, b] for a, b in excerpt.turns]))
    elif isinstance(pipeline, VideoPipeline):
        yield from (_face_rows(pipeline, path, excerpt) for excerpt in excerpts)
    else:
        raise DataError(f"Precomputed features cannot be taken from one person's part of {path}.")


def _face_rows(pipeline: VideoPipeline, path: Path, excerpt: Excerpt) -> Rows:
    times = [time + _TICK_SECONDS for time, *_ in excerpt.faces]
    frames = read_frames(path, times, excerpt.rotation, Damage())
    parts = [
        rows
        for frame, (_, *box) in zip(frames, excerpt.faces, strict=True)
        if frame and len(rows := pipeline.rows_at(frame, Box(*box)))
    ]
    return np.concatenate(parts) if parts else absent()

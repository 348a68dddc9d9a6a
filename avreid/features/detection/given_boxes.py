"""Boxes that the user supplies, in place of a detector."""

from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import cast, get_args

from avreid.data.tables import Row, read_table
from avreid.errors import DataError
from avreid.features.protocols import Box, Detection, Part
from avreid.media.pictures import Frame

# A box counts for the frames this close to its time.
_NEAR_SECONDS = 0.5


class GivenBoxes:
    """A CSV file of `time,x,y,width,height` and optionally `part`, for one recording."""

    def __init__(self, path: Path) -> None:
        by_time: dict[float, list[Detection]] = {}
        for row in read_table(path, ("time", *Box._fields)):
            try:
                time, detection = _parse(row)
            except DataError as error:
                raise DataError(f"{path}, row {row.number}: {error}.") from error
            by_time.setdefault(time, []).append(detection)
        self._by_time, self._times = by_time, sorted(by_time)

    def detect(self, frames: Sequence[Frame]) -> list[list[Detection]]:
        return [self._at(frame.time) for frame in frames]

    def _at(self, time: float) -> list[Detection]:
        index = bisect_left(self._times, time)
        near = [
            t for t in self._times[max(0, index - 1) : index + 1] if abs(t - time) <= _NEAR_SECONDS
        ]
        return self._by_time[min(near, key=lambda t: abs(t - time))] if near else []


def _parse(row: Row) -> tuple[float, Detection]:
    time, part = row.seconds("time"), row.text("part").lower() or "body"
    box = Box(*map(row.decimal, Box._fields))
    if time is None:
        raise DataError("the time is empty")
    if min(box.width, box.height) <= 1:
        raise DataError("width and height must be in pixels, and above 1")
    if part not in get_args(Part):
        raise DataError(f"part must be face, upper_body or body, not {part!r}")
    return time, Detection(box, cast(Part, part))

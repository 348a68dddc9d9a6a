"""The parts of a file that could not be read."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from avreid.errors import MediaError

# Faults of one kind that lie this close are one span.
_NEAR_SECONDS = 0.25


class DamagedSpan(NamedTuple):
    start: float
    end: float
    cause: str


class Damage:
    """Collects one file's damaged spans. Iterating gives them in time order.

    `measure_duration`, `Cache.duration`, `read_frames` and `read_sound` raise MediaError for a
    damaged file, unless they are given one of these. They then use whatever decodes and add what
    they find, so give the same one to each, and iterate once they have finished.
    """

    def __init__(self) -> None:
        self._found: set[DamagedSpan] = set()

    def add(self, start: float, end: float, cause: str) -> None:
        self._found.add(DamagedSpan(max(start, 0.0), max(start, end, 0.0), cause))

    def __bool__(self) -> bool:
        return bool(self._found)

    def __iter__(self) -> Iterator[DamagedSpan]:
        merged: list[DamagedSpan] = []
        for span in sorted(self._found, key=lambda span: (span.cause, span.start)):
            last = merged[-1] if merged else None
            if last and last.cause == span.cause and span.start <= last.end + _NEAR_SECONDS:
                merged[-1] = last._replace(end=max(last.end, span.end))
            else:
                merged.append(span)
        return iter(sorted(merged))


def report(damage: Damage | None, path: Path, start: float, end: float, cause: str) -> None:
    """Add the span to `damage`, or without one refuse the file."""
    if damage is None:
        raise MediaError(f"{path}: {cause} at {max(start, 0):.1f} s")
    damage.add(start, end, cause)

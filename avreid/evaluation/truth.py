"""Reading who is really seen and heard when: an RTTM file, or a CSV file."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from avreid._internal.storage import read_text
from avreid.data.recording import clean_name
from avreid.data.tables import MAX_BYTES, Row, read_table
from avreid.errors import DataError
from avreid.evaluation.diarization_error import Stretch

KINDS = ("heard", "seen")


class TrueStretch(NamedTuple):
    # A path as the CSV file gives it, or RTTM's file field.
    recording: str
    kind: str
    stretch: Stretch


def read_truth(path: Path) -> list[TrueStretch]:
    try:
        lines = read_text(path, MAX_BYTES).splitlines()
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {path}: {error}.") from error
    is_rttm = any(line.split()[:1] == ["SPEAKER"] for line in lines)
    truth = list(_rttm(path, lines) if is_rttm else _csv(path))
    if not truth:
        raise DataError(f"{path} lists nobody.")
    return truth


def _rttm(path: Path, lines: list[str]) -> Iterator[TrueStretch]:
    for number, fields in enumerate(map(str.split, lines), 1):
        if fields[:1] == ["SPEAKER"]:
            try:
                start, seconds = float(fields[3]), float(fields[4])
                if not (0 <= start < math.inf and 0 <= seconds < math.inf):
                    raise ValueError
                stretch = Stretch(start, start + seconds, clean_name(unquote(fields[7])))
            except (IndexError, ValueError, DataError) as error:
                raise DataError(
                    f"{path}, line {number}: expected SPEAKER FILE 1 START DURATION <NA> <NA> NAME."
                ) from error
            yield TrueStretch(unquote(fields[1]), "heard", stretch)


def _csv(path: Path) -> Iterator[TrueStretch]:
    for row in read_table(path, ("path", "start", "end", "person")):
        try:
            yield _row(row)
        except DataError as error:
            raise DataError(f"{path}, row {row.number}: {error}.") from error


def _row(row: Row) -> TrueStretch:
    start, end = row.seconds("start"), row.seconds("end")
    kind = row.text("kind").lower() if "kind" in row.cells else "heard"
    if start is None or end is None or end < start:
        raise DataError("start and end must both be given, in that order")
    if kind not in KINDS:
        raise DataError(f"kind must be seen or heard, not {row.text('kind')!r}")
    stretch = Stretch(start, end, clean_name(row.text("person")))
    return TrueStretch(row.text("path").replace("\\", "/"), kind, stretch)

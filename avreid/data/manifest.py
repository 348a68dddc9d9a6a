"""CSV manifests: `path,person`, and optional columns."""

import os
import re
import unicodedata
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from avreid._internal.storage import user_path
from avreid.data.recording import FILE_COLUMNS, NO_CONDITION, Recording, clean_name
from avreid.data.tables import Row, read_table
from avreid.errors import DataError

COLUMNS = (*FILE_COLUMNS, "person", "condition", "start", "end", "split")
_SPLITS = {"enrol": "enrol", "enroll": "enrol", "train": "enrol", "test": "test"}
_OTHER_NAMES = dict.fromkeys(("begin", "from", "onset", "in"), "start")
_OTHER_NAMES |= dict.fromkeys(("stop", "to", "until", "finish", "out"), "end")
_UNITS = re.compile(
    r"[(\[].*|time(code|stamp)?|(?<![a-z])(m?s|secs?|seconds|frame|t|at|clip|segment)(?![a-z])"
)


def read_manifest(manifest: Path) -> list[Recording]:
    recordings: list[Recording] = []
    misspelt: dict[str, str] = {}
    for row in read_table(manifest, ("path", "person")):
        try:
            if not recordings:
                misspelt = _misspelt_columns(row)
            for column, meant in misspelt.items():
                if _could_be(meant, row.text(column)):
                    raise DataError(
                        f"is the column {column} meant to be {meant}? Rename it either way"
                    )
            recordings.append(_recording(row, manifest.parent))
        except DataError as error:
            raise DataError(f"{manifest}, row {row.number}: {error}.") from error
    for column, blank in (("split", None), ("condition", NO_CONDITION)):
        empty = [r for r in recordings if getattr(r, column) == blank]
        if 0 < len(empty) < len(recordings):
            raise DataError(
                f"{manifest}, row {empty[0].row}: no {column} is named, though other rows have one."
            )
    return recordings


def _misspelt_columns(row: Row) -> dict[str, str]:
    """The missing column that each unknown one may stand for.

    Other columns are ignored, but a lost `start` or `split` would change the results.
    """
    missing = [column for column in COLUMNS if column not in row.cells]
    # A clip's length is only a note, unless a span starts somewhere and has no end.
    other_names = _OTHER_NAMES | (
        {"duration": "end", "length": "end"} if "start" in row.cells else {}
    )
    misspelt = {}
    for column in sorted(row.cells.keys() - set(COLUMNS)):
        stem = _UNITS.sub("", column).strip("_")
        stem = other_names.get(stem, stem)
        # Letters are swapped, or one is missing or extra. `state` is further from `start`.
        swapped = [name for name in missing if sorted(name) == sorted(stem)]
        if close := swapped or get_close_matches(stem, missing, n=1, cutoff=0.85):
            misspelt[column] = close[0]
    return misspelt


def _could_be(column: str, text: str) -> bool:
    """A column `from` that holds towns is no `start`."""
    if column in ("start", "end"):
        return bool(re.fullmatch(r"\d[\d\s:;.,']*[a-z]*", text))
    return text.lower() in _SPLITS if column == "split" else bool(text)


def _recording(row: Row, folder: Path) -> Recording:
    if not row.text("path"):
        raise DataError("the path is empty")
    start, end = row.seconds("start"), row.seconds("end")
    if end is not None and end <= (start or 0):
        raise DataError(f"end ({end:g} s) is not after start ({start or 0:g} s)")
    split = row.text("split").lower()
    if split and split not in _SPLITS:
        raise DataError(f"split must be enrol or test, not {row.text('split')!r}")
    files: dict[str, Any] = {c: _file(row.text(c), folder) for c in FILE_COLUMNS if row.text(c)}
    return Recording(
        person=clean_name(row.text("person")),
        condition=clean_name(row.text("condition") or NO_CONDITION, "condition"),
        start=start,
        end=end,
        split=_SPLITS.get(split),
        row=row.number,
        **files,
    )


def _file(text: str, folder: Path) -> Path:
    if re.match(r"[A-Za-z][\w+.-]+://", text):
        raise DataError(f"{text} is a network address; only local files are read")
    if "\0" in text:
        raise DataError(f"the path {text!r} holds a control character")
    slashed = text.replace("\\", "/")
    # macOS stores accents decomposed, while people type them composed.
    spellings = (slashed, text, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD")))
    paths = [os.path.abspath(folder / user_path(s)) for s in dict.fromkeys(spellings)]  # noqa: PTH100
    return Path(paths[0] if len(paths) == 1 else next(filter(os.path.exists, paths), paths[0]))

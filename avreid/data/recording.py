"""A recording as a manifest row describes it: metadata only."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from avreid.errors import DataError

MAX_NAME = 200
# The condition of data that names none.
NO_CONDITION = "all"
FILE_COLUMNS = ("path", "audio", "boxes", "audio_features", "video_features")
# What reports call people who are not enrolled.
_RESERVED = re.compile(r"\( ?(unknown|nobody) ?\)|stranger[-_ ]\d+", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Recording:
    """Part or all of a file that shows one person. `person` is empty for unlabelled footage."""

    path: Path
    person: str = ""
    condition: str = NO_CONDITION
    start: float | None = None
    end: float | None = None
    split: str | None = None
    audio: Path | None = None
    boxes: Path | None = None
    audio_features: Path | None = None
    video_features: Path | None = None
    # The manifest's row number, for messages.
    row: int | None = None
    # True if it came from a live session. There is then no file, and `path` is only a label.
    live: bool | None = None

    def __str__(self) -> str:
        return f"{self.path} (row {self.row})" if self.row else str(self.path)

    @property
    def files(self) -> list[Path]:
        return [path for c in FILE_COLUMNS if (path := getattr(self, c)) and not self.live]

    def to_json(self) -> dict[str, Any]:
        given = {key: value for key, value in asdict(self).items() if value is not None}
        return {key: str(value) if key in FILE_COLUMNS else value for key, value in given.items()}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        files: dict[str, Any] = {key: Path(values[key]) for key in FILE_COLUMNS if key in values}
        return cls(**values | files)


def clean_name(text: str, what: str = "person") -> str:
    """One spelling for names that look the same: composed accents and single spaces."""
    name = " ".join(unicodedata.normalize("NFC", text.replace("\u200b", "")).split())
    if not name:
        raise DataError(f"the {what} is empty")
    if len(name) > MAX_NAME:
        raise DataError(f"the {what} {name[:30]!r}... is over {MAX_NAME} characters long")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise DataError(f"the {what} {name!r} holds a control character")
    return name


def plain_spelling(name: str) -> str:
    """The same for names that a reader would take for one."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def refuse_reserved_names(names: Iterable[str]) -> None:
    """For people who are about to be enrolled. A run that already holds such a name keeps it."""
    if name := next(filter(_RESERVED.fullmatch, names), None):
        raise DataError(
            f"Nobody can be enrolled as {name}: reports use such labels for people who are not"
            " enrolled. Choose another name."
        )

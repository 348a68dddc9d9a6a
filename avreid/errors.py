"""Errors whose message is meant for the user. The CLI prints them without a traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_KEYWORDS = {
    "-o": "output=",
    "--overwrite": "overwrite=True",
    "--enrol": "enrol=",
    "--test": "test=",
}
_OPTION = re.compile(rf"(?<!\S)({'|'.join(_KEYWORDS)})(?=[.,:;]?(\s|$))")


class AvreidError(Exception):
    """Base of every error that the user can mend."""

    @property
    def for_command_line(self) -> str:
        """Messages are written with the command line's options."""
        return super().__str__()

    def __str__(self) -> str:
        """With Python's keywords in place of those options."""
        return _OPTION.sub(lambda option: f"`{_KEYWORDS[option[1]]}`", self.for_command_line)


class SettingsError(AvreidError):
    """A setting or an argument is wrong."""


class DataError(AvreidError):
    """A manifest, a folder or a split cannot be used as it stands."""


class MediaError(DataError):
    """A recording cannot be read."""


class ModelError(AvreidError):
    """A model file is missing, damaged or not the expected one."""


class PluginError(AvreidError):
    """A plugin is unknown, fails, or breaks its protocol."""


class RunError(AvreidError):
    """A run or an output folder cannot be read or written."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join items for a message, cutting a long list short."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, one: str, many: str = "") -> str:
    """A number with its noun, as in "1 file" and "2 files"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def choices(given: str, known: Iterable[str]) -> str:
    """A sentence that helps with a mistyped name."""
    names = sorted(known)
    close = get_close_matches(given, names, n=1)
    guess = f"Did you mean {close[0]}? " if close else ""
    return f"{guess}Choose from: {listing(names, 24) or '(none)'}."

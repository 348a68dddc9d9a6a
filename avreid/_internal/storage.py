"""Small files in and out. A kill or a full disk leaves the old content or the new, never a part.

What avreid writes describes people, so only its owner may read it, whatever the umask.
"""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

PARTIAL = ".partial"
PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700


def user_path(given: str | os.PathLike[str]) -> Path:
    """With `~` expanded. Unlike pathlib's own, this leaves a name such as `~clip.mp4` alone."""
    return Path(os.path.expanduser(given))  # noqa: PTH111


def partial_path(path: Path) -> Path:
    """A hidden, unused sibling of `path`, in which to build it."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}")


def make_folder(path: Path) -> None:
    """Make `path` and its parents private. Folders that exist already are left as they are."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(PRIVATE_FOLDER, exist_ok=True)


def set_mode(path: Path, mode: int) -> None:
    # Memory cards and some network drives have no permissions to set.
    with suppress(OSError):
        path.chmod(mode)


@contextmanager
def replacing(path: Path, *, durable: bool = True, mode: int = PRIVATE_FILE) -> Iterator[Path]:
    """A file to write, which then replaces `path`. Only a cache may skip `durable`."""
    make_folder(path.parent)
    partial = partial_path(path)
    try:
        partial.touch(PRIVATE_FILE)
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        set_mode(partial, mode)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, error.filename or str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(
    path: Path, content: bytes, *, durable: bool = True, mode: int = PRIVATE_FILE
) -> None:
    with replacing(path, durable=durable, mode=mode) as partial:
        partial.write_bytes(content)


def open_text(path: Path) -> TextIO:
    """For writing UTF-8. File names that are not valid Unicode are written as escapes."""
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def value_digest(value: Any) -> str:
    """A short digest of plain data, which does not depend on key order."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def read_text(path: Path, max_bytes: int) -> str:
    """A text file as editors and Excel save it. Raises ValueError if it is too large or no text."""
    if not path.is_file():
        raise ValueError("there is no such file")
    if path.stat().st_size > max_bytes:
        raise ValueError(f"it is over the limit of {max_bytes / 1e6:g} MB")
    from bs4 import UnicodeDammit  # `--help` need not wait for it.

    # A byte order mark decides; without one, these are tried strictly and in turn.
    content = path.read_bytes() or b"\n"  # It takes an empty result for a failure.
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None:
        raise ValueError("it is not text; save it as UTF-8")
    return text

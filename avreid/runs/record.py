"""`run.json`, which says what a run is, and the lock on changing it.

Replacing `run.json` is what commits a change: until then the revision before stays whole.
"""

import json
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from avreid._internal.storage import PARTIAL, PRIVATE_FILE, user_path
from avreid.errors import RunError
from avreid.runs.migrations import FORMAT, migrate
from avreid.runtime.outputs import REVISION_FILES, StrPath

_LOCK_SECONDS = 120
_DAMAGE = (OSError, LookupError, TypeError, ValueError, AttributeError, RuntimeError)


@contextmanager
def reporting_damage(what: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, SafetensorError) as error:
        raise RunError(f"{what} is damaged: {type(error).__name__}: {error}.{advice}") from error


def require_known_format(record: dict[str, Any], path: Path, kind: str) -> None:
    if record["format"] not in range(1, FORMAT + 1):
        raise RunError(
            f"{path} has {kind} format {record['format']}; this avreid reads up to {FORMAT}."
            " Upgrade avreid."
        )


def stored_record(root: Path) -> dict[str, Any]:
    """As it is on disk, in whichever format."""
    if not (root / "run.json").is_file():
        raise RunError(f"{root} is not a run: it has no run.json. `avreid enrol` makes one.")
    content = (root / "run.json").read_bytes()
    with reporting_damage(str(root / "run.json")):
        record: dict[str, Any] = json.loads(content)
        require_known_format(record, root, "run")
        # Both become parts of file names.
        if not all(re.fullmatch("[0-9a-f]{16}", record[key]) for key in ("id", "revision")):
            raise ValueError("its id or revision is malformed")
    return record


def read_record(root: Path) -> tuple[dict[str, Any], bytes]:
    """The record in today's format, and the content of its features file."""
    stored = stored_record(root)
    try:
        with reporting_damage(f"The run in {root}"):
            record = migrate(stored, root)
            return record, (root / Path(record["features"]).name).read_bytes()
    except RunError:
        if stored_record(root) == stored:
            raise
    # Another process has just committed.
    return read_record(root)


def file_mode(root: Path) -> int:
    """For a run's new files: whatever its owner has allowed on all of the present ones."""
    if not (root / "run.json").exists():
        return PRIVATE_FILE
    mode = 0o666
    for path in (root / "run.json", *root.glob("*.safetensors")):
        with suppress(FileNotFoundError):  # Another process may be committing.
            mode &= path.stat().st_mode
    # Format 1 was written open to every account, which nobody chose.
    return PRIVATE_FILE if mode & stat.S_IROTH and stored_record(root)["format"] == 1 else mode


def tidy(root: Path) -> None:
    """Remove what other revisions, or a killed process, left behind. Needs the lock."""
    revision = stored_record(root)["revision"]
    for pattern in (*REVISION_FILES, f".*{PARTIAL}"):
        for path in root.glob(pattern):
            if not path.stem.endswith(f"-{revision}"):
                path.unlink()


@contextmanager
def locked(folder: StrPath) -> Iterator[None]:
    """Held while a run is changed. Readers need no lock."""
    root = user_path(folder).resolve()
    stored_record(root)
    try:
        with FileLock(root / ".lock", _LOCK_SECONDS, mode=file_mode(root) | PRIVATE_FILE):
            tidy(root)
            yield
    except Timeout as error:
        raise RunError(f"Another process is changing {root}. Try again when it ends.") from error

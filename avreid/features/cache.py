"""Features and file facts on disk, found by content.

    media/<file digest>/<extractor key>/<start>-<end>.npz    one segment's rows
    media/<file digest>/<name>.npz                           other arrays, such as its duration
    files/<path key>/<file digest>-<stamp>                   every content that a path has had
    runs/<run id>/<path key>                                 what a run was shown, for `forget`
    runs/<run id>/classifiers/, caches/                      see avreid/runs

Whatever comes from a file belongs under its media/ folder, which is what `forget` erases.
An .npz entry is a zip file, whose checksum exposes damage. A damaged entry counts as missing.
"""

import io
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from platformdirs import user_cache_path

from avreid._internal.storage import (
    PRIVATE_FOLDER,
    file_digest,
    make_folder,
    set_mode,
    value_digest,
    write_atomically,
)
from avreid.config import Settings
from avreid.errors import MediaError
from avreid.media.container import measure_duration
from avreid.media.damage import Damage
from avreid.media.sound import Span

# A file changed this recently could change again within the file system's clock tick.
_SETTLED_NANOSECONDS = 2_000_000_000
_DIGEST, _PATH_KEY = re.compile("[0-9a-f]{64}"), re.compile("[0-9a-f]{24}")


class Cache:
    def __init__(self, place: Settings | Path) -> None:
        folder = place if isinstance(place, Path) else place.cache.dir
        self.root = Path(folder) if folder else user_cache_path("avreid")
        self._private: set[str] = set()

    def digest(self, path: Path) -> str:
        """The SHA-256 of a file's content."""
        history = self.root / "files" / path_key(path)
        try:
            if not path.is_file():
                raise MediaError(f"{path}: there is no such file")
            stamp = file_stamp(path)
            if known := next((name for name in _names(history) if name.endswith(stamp)), None):
                return known.partition("-")[0]
            settled = time.time_ns() - path.stat().st_ctime_ns > _SETTLED_NANOSECONDS
            digest = file_digest(path)
        except OSError as error:
            raise MediaError(f"{path}: {error.strerror}") from error
        self.write(history / f"{digest}-{stamp if settled else 'unsettled'}")
        return digest

    def duration(self, path: Path, digest: str, damage: Damage | None = None) -> float:
        """As `measure_duration`. Only an intact file's is kept, so no damage goes unreported."""
        if known := self.get_arrays(digest, "intact-duration"):
            return float(known["value"])
        duration = measure_duration(path, found := Damage())
        if found:
            return measure_duration(path, damage)
        self.put_arrays(digest, "intact-duration", {"value": duration})
        return duration

    def guard(self, path: Path, digest: str) -> Callable[[], None]:
        """A check to call before storing what was read from `path`: that it still has `digest`."""
        stamp = file_stamp(path) if self.digest(path) == digest else None

        def check() -> None:
            if file_stamp(path) != stamp:
                raise MediaError(f"{path}: it changed while being read; run the command again")

        check()
        return check

    def has(self, digest: str, key: str, span: Span) -> bool:
        return self._entry(digest, span_name(key, span)).exists()

    def get(self, digest: str, key: str, span: Span) -> NDArray[np.float32] | None:
        return (self.get_arrays(digest, span_name(key, span)) or {}).get("value")

    def put(self, digest: str, key: str, span: Span, rows: NDArray[np.float32]) -> None:
        self.put_arrays(digest, span_name(key, span), {"value": rows})

    def get_arrays(self, digest: str, name: str) -> dict[str, NDArray[Any]] | None:
        """What `put_arrays` stored for a file, or None if it is missing or damaged."""
        try:
            with self._entry(digest, name).open("rb") as file, np.load(file) as archive:
                return dict(archive) if archive.zip.testzip() is None else None
        except Exception:  # Damage can surface from zipfile, zlib or NumPy's header parser.
            return None

    def put_arrays(self, digest: str, name: str, arrays: Mapping[str, ArrayLike]) -> None:
        """Store arrays that came from a file. `name` may hold `/`, and must change with them."""
        content = io.BytesIO()
        np.savez(content, **cast(dict[str, Any], arrays))
        self.write(self._entry(digest, name), content.getvalue())

    def note_shown(self, run_id: str, keys: Iterable[str]) -> None:
        """Record that a run was shown files. Each key is a `path_key` or a file's digest."""
        for key in set(keys) - self.shown(run_id):
            self.write(self.root / "runs" / run_id / key)

    def shown(self, run_id: str) -> set[str]:
        names = _names(self.root / "runs" / run_id)
        return {name for name in names if re.fullmatch("[0-9a-f]+", name)}

    def contents(self, keys: Set[str]) -> set[str]:
        """The digest of every file that this cache has read under these `path_key`s."""
        return {name[:64] for folder in self._held("files", keys) for name in _names(folder)}

    def erase(self, digests: Set[str]) -> set[str]:
        """Remove all that came from these files; returns those that had anything here."""
        held = self._held("media", set(filter(_DIGEST.fullmatch, digests)))
        for folder in held:
            shutil.rmtree(folder)
        return {folder.name for folder in held}

    def erase_history(self, keys: Set[str]) -> None:
        for folder in self._held("files", set(filter(_PATH_KEY.fullmatch, keys))):
            shutil.rmtree(folder)

    def exists(self) -> bool:
        return os.path.isdir(self.root / "media")  # noqa: PTH112 (False if it is out of bounds)

    def holds_features(self) -> bool:
        """Stricter than `exists`: any folder might have a media/ in it."""
        with suppress(OSError), os.scandir(self.root / "media") as entries:
            return any(_DIGEST.fullmatch(entry.name) for entry in entries)
        return False

    def write(self, entry: Path, content: bytes = b"") -> None:
        """Write a file somewhere under `root`."""
        if (section := entry.relative_to(self.root).parts[0]) not in self._private:
            # `root` may be a folder with other uses, so it is the sections that are closed.
            make_folder(self.root / section)
            set_mode(self.root / section, PRIVATE_FOLDER)
            self._private.add(section)
        write_atomically(entry, content, durable=False)

    def _held(self, section: str, names: Set[str]) -> list[Path]:
        return [self.root / section / name for name in _names(self.root / section) if name in names]

    def _entry(self, digest: str, name: str) -> Path:
        return self.root.joinpath("media", digest, f"{name}.npz")


def path_key(path: Path) -> str:
    """Stands for a file's place without naming it."""
    return value_digest(os.path.realpath(path))


def file_stamp(path: Path) -> str:
    """Changes whenever the file is written or replaced. Unlike mtime, ctime cannot be set back."""
    status = path.stat()
    return value_digest(
        [str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    )


def span_name(key: str, span: Span) -> str:
    return f"{key}/{span[0]:.6f}-{span[1]:.6f}"


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (a Path for each would double the time)
    except FileNotFoundError:
        return []

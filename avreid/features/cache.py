"""Features and file facts on disk, found by content.

    media/<file digest>/<extractor key>/<start>-<end>.npz    one segment's rows
    media/<file digest>/duration.npz
    files/<digest of a file's path, size and times>.npz      spares hashing it again
    runs/<run id>/<file digest>                              what a run was shown, for `forget`

Every entry is a zip file, whose checksum exposes damage. A damaged entry counts as missing.
"""

import io
import re
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from platformdirs import user_cache_path

from avreid._internal.storage import file_digest, value_digest, write_atomically
from avreid.config import Settings
from avreid.errors import MediaError
from avreid.media.container import measure_duration
from avreid.media.sound import Span

# A file changed this recently could change again within the file system's clock tick.
_SETTLED_NANOSECONDS = 2_000_000_000


class Cache:
    def __init__(self, settings: Settings) -> None:
        self.root = Path(settings.cache.dir) if settings.cache.dir else user_cache_path("avreid")

    def digest(self, path: Path) -> str:
        """The SHA-256 of a file's content."""
        try:
            if not path.is_file():
                raise MediaError(f"{path}: there is no such file")
            entry = self.root / "files" / f"{file_stamp(path)}.npz"
            if (known := _read(entry)) is not None:
                return str(known)
            settled = time.time_ns() - path.stat().st_ctime_ns > _SETTLED_NANOSECONDS
            digest = file_digest(path)
        except OSError as error:
            raise MediaError(f"{path}: {error.strerror}") from error
        if settled:
            self._write(entry, digest)
        return digest

    def duration(self, path: Path, digest: str) -> float:
        entry = self._media(digest) / "duration.npz"
        if (known := _read(entry)) is not None:
            return float(known)
        duration = measure_duration(path)
        self._write(entry, duration)
        return duration

    def has(self, digest: str, key: str, span: Span) -> bool:
        return self._entry(digest, key, span).exists()

    def get(self, digest: str, key: str, span: Span) -> NDArray[np.float32] | None:
        return _read(self._entry(digest, key, span))

    def put(self, digest: str, key: str, span: Span, rows: NDArray[np.float32]) -> None:
        self._write(self._entry(digest, key, span), rows)

    def note_use(self, run_id: str, digests: Iterable[str]) -> None:
        for digest in set(digests) - {""}:
            self._write(self.root / "runs" / run_id / digest, True)

    def used_by(self, run_id: str) -> set[str]:
        return {path.name for path in (self.root / "runs" / run_id).glob("[!.]*")}

    def erase(self, digests: Iterable[str]) -> int:
        """Remove all that came from these files; returns how many of them had anything here."""
        folders = [
            self._media(digest) for digest in set(digests) if re.fullmatch("[0-9a-f]{64}", digest)
        ]
        held = [folder for folder in folders if folder.exists()]
        for folder in held:
            shutil.rmtree(folder)
        return len(held)

    def exists(self) -> bool:
        return (self.root / "media").is_dir()

    def _media(self, digest: str) -> Path:
        return self.root / "media" / digest

    def _entry(self, digest: str, key: str, span: Span) -> Path:
        return self.root.joinpath("media", digest, key, f"{span[0]:.6f}-{span[1]:.6f}.npz")

    def _write(self, entry: Path, value: ArrayLike) -> None:
        # Features are biometric data: other accounts have no business here.
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        content = io.BytesIO()
        np.savez(content, value=value)
        write_atomically(entry, content.getvalue(), durable=False)


def file_stamp(path: Path) -> str:
    """Changes whenever the file is written or replaced. Unlike mtime, ctime cannot be set back."""
    status = path.stat()
    return value_digest(
        [str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    )


def _read(entry: Path) -> NDArray[np.float32] | None:
    try:
        with entry.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            if archive.zip.testzip() is None:
                return np.asarray(archive["value"])
    except Exception:  # Damage can surface from zipfile, zlib or NumPy's header parser.
        pass
    return None

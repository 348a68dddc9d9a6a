"""Features that the user brings, in files that the manifest names."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from avreid.errors import MediaError
from avreid.features.checks import MAX_DIMENSIONS
from avreid.features.protocols import Rows
from avreid.media.sound import Span


class PrecomputedPipeline:
    def __init__(self) -> None:
        # Runs and cache keys hold this, in the form of an extractor's.
        self.description = {
            "extractor": {"name": "precomputed", "version": "1", "options": {}, "models": []}
        }

    def read(self, path: Path, spans: Sequence[Span], boxes: Path | None = None) -> Iterator[Rows]:
        rows, times = load_features(path)
        for start, end in spans:
            yield rows if times is None else rows[(start <= times) & (times < end)]


def load_features(path: Path) -> tuple[Rows, NDArray[np.float64] | None]:
    """Rows (rows, dim) and, if the file has them, their times (rows,) in seconds."""
    times = None
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if not isinstance(loaded, np.ndarray):
                arrays = dict(loaded)
                times = arrays.pop("times").astype(np.float64) if "times" in arrays else None
                if "features" not in arrays and len(arrays) != 1:
                    raise ValueError("it needs one array, or one called features")
                loaded = arrays.get("features", next(iter(arrays.values())))
        rows = np.atleast_2d(loaded.astype(np.float32, casting="same_kind"))
    except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
        raise MediaError(f"{path}: not a usable .npy or .npz file ({error})") from error
    if rows.ndim != 2 or not np.isfinite(rows).all():
        raise MediaError(f"{path}: features must be finite, of shape (rows, dim); got {rows.shape}")
    if rows.shape[1] > MAX_DIMENSIONS:
        raise MediaError(f"{path}: {rows.shape[1]} dimensions, over the limit of {MAX_DIMENSIONS}")
    rows = rows if rows.size else rows[:0]
    if times is not None and (times.shape != rows.shape[:1] or not np.isfinite(times).all()):
        raise MediaError(f"{path}: times must hold one finite number for each of {len(rows)} rows")
    return rows, times

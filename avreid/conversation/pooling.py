"""Pooling embeddings. A pool is a weighted sum of unit rows, or None while there is nothing."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from avreid.features.protocols import Rows

Vector = NDArray[np.float32]


def direction(vector: Vector) -> Vector:
    """At unit length, along the last axis."""
    return vector / np.linalg.norm(vector, axis=-1, keepdims=True).clip(min=1e-12)


def directions(many: Sequence[Rows | Vector | None]) -> Rows:
    """(n, dim): each one's mean direction, or zeros where it is empty."""
    means = {i: np.atleast_2d(v).mean(0) for i, v in enumerate(many) if v is not None and v.size}
    stacked = np.zeros((len(many), max(map(len, means.values()), default=1)), np.float32)
    for index, mean in means.items():
        stacked[index] = mean
    return direction(stacked)


def pooled(parts: Iterable[Vector | None]) -> Vector | None:
    present = [part for part in parts if part is not None]
    return np.sum(present, axis=0, dtype=np.float32) if present else None

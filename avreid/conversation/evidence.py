"""What a stretch of a recording shows, before anyone is named. It does not depend on the run."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from avreid.conversation.pooling import Vector, direction
from avreid.conversation.protocols import Floats
from avreid.features.protocols import Rows


@dataclass(frozen=True, eq=False)
class Subsegment:
    """A few seconds at most of one speech turn. Times are seconds in the recording."""

    start: float
    end: float
    # The segmenter's local speaker, or -1 if it tells none apart.
    speaker: int
    # How much of it the `rows` (rows, dim) were taken from: speech with no other over it.
    seconds: float
    rows: Rows
    # The linker's log likelihood ratios, by track.
    links: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Tracklet:
    """The part of one face track that lies in a stretch."""

    track: int
    times: Floats  # (frames,)
    boxes: Floats  # (frames, 4): x, y, width, height
    detected: NDArray[np.bool_]  # (frames,): found by the detector, not just followed
    rows: Rows  # (rows, dim), from a few of those frames
    quality: Floats  # (rows,): 1 for a whole face from the front, 0 for a profile

    @property
    def face(self) -> Vector | None:
        """The pool (dim,) of its rows, weighted by their quality."""
        return (self.quality + 0.01).astype("f") @ direction(self.rows) if len(self.rows) else None


@dataclass(frozen=True)
class Evidence:
    start: float
    end: float
    speech: list[Subsegment]
    faces: list[Tracklet]
    # Live speech that is still going on. The next evidence takes it back, unless it repeats it.
    tentative: list[Subsegment] = field(default_factory=list)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {"span": np.array([self.start, self.end, len(self.speech), len(self.faces)])}
        for kind, items in (("speech", self.speech), ("faces", self.faces)):
            for index, item in enumerate(items):
                for name, value in vars(item).items():
                    plain = list(value.items()) if isinstance(value, dict) else value
                    arrays[f"{kind}.{index}.{name}"] = np.asarray(plain)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        def fields(kind: Any, prefix: str) -> dict[str, Any]:
            values = {name: arrays[f"{prefix}.{name}"] for name in kind.__dataclass_fields__}
            if "links" in values:
                values["links"] = {int(t): r for t, r in values["links"].tolist()}  # type: ignore[assignment]
            return {k: v.item() if getattr(v, "ndim", 1) == 0 else v for k, v in values.items()}

        start, end, speech, faces = arrays["span"].tolist()
        return cls(
            start,
            end,
            [Subsegment(**fields(Subsegment, f"speech.{i}")) for i in range(int(speech))],
            [Tracklet(**fields(Tracklet, f"faces.{i}")) for i in range(int(faces))],
        )

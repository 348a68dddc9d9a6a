"""What segmenters, trackers and linkers receive and return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from avreid.features.protocols import Detection
from avreid.media.pictures import Frame, Image
from avreid.media.sound import Samples

Floats = NDArray[np.float64]


class Turn(NamedTuple):
    """Seconds from the waveform's start. Turns with one `speaker` seem to be of one voice.

    A segmenter that cannot tell voices apart leaves `speaker` as None.
    """

    start: float
    end: float
    speaker: int | None = None


@dataclass(frozen=True, eq=False)
class FaceClip:
    """One tracked face: what the linker's `crop` gave at each of the sorted `times` (frames,).

    Times are seconds from the waveform's start.
    """

    times: Floats
    crops: Sequence[NDArray[Any]]


class Segmenter(Protocol):
    def segment(self, waveform: Samples) -> Sequence[Turn]:
        """The speech in (samples,) at 16 kHz. Turns may overlap. Keep nothing from call to call."""


class Tracker(Protocol):
    def reset(self) -> None:
        """Forget every face. The next frame does not follow the last."""

    def update(
        self, frame: Frame, detect: Callable[[], Sequence[Detection]]
    ) -> Mapping[int, Detection]:
        """The faces in the next frame, by track number. A number is never used for another face.

        `detect` runs the detector on this frame, and is slow. Return its own Detection objects
        for the faces that it found: only those are sure enough to be recognised from.
        """


class Linker(Protocol):
    # How many frames a second it needs.
    fps: float

    def crop(self, image: Image, face: Detection) -> NDArray[Any]:
        """What `link` needs of one face in one frame. It is kept in memory, so make it small."""

    def link(self, waveform: Samples, turns: Sequence[Turn], faces: Sequence[FaceClip]) -> Floats:
        """Log likelihood ratios (turns, faces) that the face speaks the turn.

        0 says nothing, as for a face that was out of view, and minus infinity rules the face out.
        """

"""What extractors and detectors receive and return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from avreid.media.pictures import Frame, Image
from avreid.media.sound import Samples

# (rows, dim). Zero rows means that the modality is absent.
Rows = NDArray[np.float32]
Part = Literal["face", "upper_body", "body", "frame"]


def absent() -> Rows:
    return np.zeros((0, 0), np.float32)


class Box(NamedTuple):
    """Pixels, from the top left corner. A box may reach past the picture's edge."""

    x: float
    y: float
    width: float
    height: float

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    def scaled(self, factor: float) -> Box:
        """The same box in a picture resized by `factor`."""
        return Box(*(factor * value for value in self))

    def enlarged(self, factor: float) -> Box:
        """A box `factor` times the size, about the same centre."""
        (x, y), width, height = self.centre, factor * self.width, factor * self.height
        return Box(x - width / 2, y - height / 2, width, height)

    def crop(self, image: Image) -> Image:
        """The part of `image` inside the box; empty if none is."""
        left, top, right, bottom = (
            max(0, round(edge))
            for edge in (self.x, self.y, self.x + self.width, self.y + self.height)
        )
        return image[top:bottom, left:right]


@dataclass(frozen=True, eq=False)
class Detection:
    """`landmarks` is (5, 2): eyes, nose tip, mouth corners; of a pair, the picture's left first."""

    box: Box
    part: Part
    score: float = 1.0
    landmarks: NDArray[np.float32] | None = None


@dataclass(frozen=True, eq=False)
class Sighting:
    """The followed person in one frame. A `carried` box was detected in a nearby frame instead."""

    image: Image
    detection: Detection
    carried: bool = False


class AudioExtractor(Protocol):
    def extract(self, waveform: Samples) -> Rows:
        """One segment, (samples,) at 16 kHz with a peak of 0.5, that holds speech."""


class VideoExtractor(Protocol):
    def extract(self, sightings: Sequence[Sighting]) -> Rows:
        """One person through one segment, in time order. Never empty."""


class Detector(Protocol):
    def detect(self, frames: Sequence[Frame]) -> Sequence[Sequence[Detection]]:
        """Everyone in each of one segment's frames. Keep nothing from call to call."""

"""No detection: the whole picture."""

from collections.abc import Sequence

from avreid.features.protocols import Box, Detection
from avreid.media.pictures import Frame


class WholeFrame:
    """The whole frame, for clips that are already cropped to one person."""

    version = 1

    def detect(self, frames: Sequence[Frame]) -> list[list[Detection]]:
        sizes = (frame.image.shape for frame in frames)
        return [[Detection(Box(0, 0, width, height), "frame")] for height, width, _ in sizes]

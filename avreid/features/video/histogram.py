"""The 2017 paper's appearance feature: colour histograms of the upper body."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from avreid.features.detection.geometry import body_box
from avreid.features.protocols import Box, Rows, Sighting

# The paper's crop, as shares of 1080 pixels: 180x420, starting 30 below the person's top.
_WIDTH, _HEIGHT, _DROP = 180 / 1080, 420 / 1080, 30 / 1080


class Histogram:
    """Three 21-bin RGB histograms of the upper body, a row a frame, as in the 2017 paper."""

    version = 1
    feature_space = 1
    counts = True

    def __init__(self, bins: int = 21, crop: Literal["scaled", "fixed"] = "scaled") -> None:
        self._bins, self._crop = bins, crop

    def extract(self, sightings: Sequence[Sighting]) -> Rows:
        rows = []
        for sighting in sightings:
            pixels = self.upper_body(sighting).crop(sighting.image)
            if pixels.size:
                counts = [
                    cv2.calcHist([pixels], [c], None, [self._bins], [0, 256]) for c in range(3)
                ]
                rows.append(np.concatenate(counts).ravel() / (pixels.size / 3))
        return np.array(rows, np.float32).reshape(len(rows), 3 * self._bins)

    def upper_body(self, sighting: Sighting) -> Box:
        if sighting.detection.part == "frame":
            return sighting.detection.box
        body = body_box(sighting.detection)
        unit = body.height if self._crop == "scaled" else min(sighting.image.shape[:2])
        return Box(
            body.centre[0] - unit * _WIDTH / 2, body.y + unit * _DROP, unit * _WIDTH, unit * _HEIGHT
        )

"""Three small avreid plugins."""

from collections.abc import Sequence

import cv2
import numpy as np
from torch import Tensor

from avreid.plugin import RhoInput, Rows, Samples, Sighting


class Spectrum:
    """The shape of the long-term spectrum."""

    version = 1  # Raise it when the output changes, and cached features are made again.

    def __init__(self, window: int = 128) -> None:
        self.window = window

    def extract(self, waveform: Samples) -> Rows:
        frames = waveform[: len(waveform) // self.window * self.window].reshape(-1, self.window)
        power = np.abs(np.fft.rfft(frames * np.hanning(self.window))) ** 2
        spectrum = np.log(power.mean(0, keepdims=True) + 1e-10)
        return np.asarray(spectrum - spectrum.mean(), np.float32)


class Stripes:
    """The mean colours of horizontal stripes of the detected box, a row a frame."""

    version = 1

    def __init__(self, stripes: int = 6) -> None:
        self.stripes = stripes

    def extract(self, sightings: Sequence[Sighting]) -> Rows:
        crops = [sighting.detection.box.crop(sighting.image) for sighting in sightings]
        size = (1, self.stripes)
        rows = [cv2.resize(crop, size, interpolation=cv2.INTER_AREA) for crop in crops if crop.size]
        return np.array(rows, np.float32).reshape(-1, 3 * self.stripes) / np.float32(255)


class MarginRho:
    """Trusts the teacher by the gap between its two best guesses."""

    def __call__(self, given: RhoInput) -> Tensor:
        best, second = given.teacher.topk(2).values.T
        return 1 - (best - second)

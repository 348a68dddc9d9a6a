"""From HDR video (HLG and PQ) to the ordinary colours that detectors and networks expect."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

# FFmpeg's numbers for the transfer characteristics.
PQ, HLG = 16, 18

# In cd/m2: the display that HLG is rendered for, and the level of white paper (ITU-R BT.2408).
_PEAK, _WHITE = 1000, 203
# Light above this share of white is compressed, so that a sunlit face keeps some detail.
_KNEE = 0.8
_FULL = 65_535
_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]])
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def to_standard_range(image: NDArray[np.uint8], transfer: int) -> NDArray[np.uint8]:
    """BT.2100 RGB (height, width, 3) to BT.709. Light is held in 16 bits, for speed."""
    to_light, hlg_gain, to_signal = _tables(transfer)
    light = cv2.LUT(image, to_light)
    if transfer == HLG:
        gain = cv2.LUT(cv2.transform(light, _LUMINANCE), hlg_gain)
        light = cv2.multiply(light, cv2.merge([gain] * 3), scale=1 / _FULL)
    return np.asarray(cv2.LUT(cv2.transform(light, _BT2020_TO_BT709), to_signal))


@cache
def _tables(transfer: int) -> tuple[NDArray[np.uint16], NDArray[np.uint16], NDArray[np.uint8]]:
    signal, light = np.linspace(0, 1, 256), np.linspace(0, 1, _FULL + 1)
    if transfer == HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        linear = np.where(signal <= 0.5, signal**2 / 3, bright)
    else:
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        linear = ratio ** (1 / 0.1593017578125) * 10_000 / _PEAK
    level = light * _PEAK / _WHITE
    highlight = _KNEE + (1 - _KNEE) * np.tanh((level - _KNEE) / (1 - _KNEE))
    return (
        np.rint(_FULL * linear.clip(max=1)).astype(np.uint16),
        np.rint(_FULL * light**0.2).astype(np.uint16),
        np.rint(255 * np.where(level < _KNEE, level, highlight) ** (1 / 2.4)).astype(np.uint8),
    )

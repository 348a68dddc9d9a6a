"""Making up for dark footage, in which face networks find and recognise less."""

import cv2
import numpy as np

from avreid.media.pictures import Image

_HIGHLIGHT_PERCENTILE, _WELL_LIT = 98, 200
_MOST_GAIN = 4.0
_SAMPLES_ACROSS = 48


def brightened(picture: Image, frame: Image) -> Image:
    """`picture`, a part or a copy of `frame`, with the gain that would light `frame` well.

    The whole frame sets the gain, so that dark skin in good light is left as it is.
    """
    stride = max(1, len(frame) // _SAMPLES_ACROSS)
    highlights = np.percentile(frame[::stride, ::stride].max(2), _HIGHLIGHT_PERCENTILE)
    if highlights >= _WELL_LIT:
        return picture
    return cv2.convertScaleAbs(picture, alpha=min(_MOST_GAIN, _WELL_LIT / max(highlights, 1)))

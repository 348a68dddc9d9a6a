"""Small grey patches of a frame, cheap enough to cut for every face in every frame."""

import cv2
import numpy as np

from avreid.media.pictures import Image


def grey_patch(image: Image, centre: tuple[float, float], side: float, size: int) -> Image:
    """The square of `side` pixels about `centre`, as (size, size). Its cost is the same at any
    resolution."""
    # Warping does not average, so a large square is sampled twice as finely and then halved.
    fine = size * (2 if side > 1.5 * size else 1)
    step = side / fine
    x, y = np.subtract(centre, (side - step) / 2)
    sampled = cv2.warpAffine(
        image,
        np.array([[step, 0, x], [0, step, y]]),
        (fine, fine),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    grey: Image = cv2.cvtColor(sampled, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (size, size), interpolation=cv2.INTER_AREA) if fine > size else grey

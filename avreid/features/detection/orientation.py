"""Finding which way up footage is from its faces, for cameras that were mounted otherwise."""

from collections.abc import Callable, Iterable

import numpy as np

from avreid.media.pictures import Image, rotated

ROTATIONS = (0, 90, 180, 270)

# Detectors also find faces that lie on their side or head, but with a little less confidence.
# This power makes 0.93 count three times as much as 0.87.
_SHARPNESS = 16
# YuNet gave no turned face this much, in 150 turned photos.
_SURELY_UPRIGHT = 0.92
# Less may be a texture, which must not turn anything.
_FACE = 0.8
_MARGIN = 1.5
_ENOUGH_FRAMES = 3
_SECONDS_PER_SAMPLE, _USUAL_SAMPLES, _MOST_SAMPLES = 10, 8, 32


def probe_times(duration: float) -> list[float]:
    """When to look. The first two are near the start, where little has to be decoded."""
    # Frames under a second apart tell little more than one of them does.
    fewest = np.clip(duration, _ENOUGH_FRAMES, _USUAL_SAMPLES)
    count = int(np.clip(duration / _SECONDS_PER_SAMPLE, fewest, _MOST_SAMPLES))
    step = duration / count
    return [min(0.1, step / 4), min(0.4, step), *(step * np.arange(1.5, count)).tolist()]


def find_rotation(images: Iterable[Image], confidence: Callable[[Image], float]) -> int:
    """The clockwise degrees that make the faces in `images` upright; 0 without clear evidence.

    `confidence` scores an image's best face from 0 to 1. Images are taken only until it is clear.
    """
    weights, faces, seen = np.zeros(4), np.zeros(4, int), 0
    for image in images:
        upright = confidence(image)
        if upright >= _SURELY_UPRIGHT and not faces.any():
            return 0
        scores = np.array([upright, *(confidence(rotated(image, d)) for d in ROTATIONS[1:])])
        weights, faces, seen = weights + scores**_SHARPNESS, faces + (scores >= _FACE), seen + 1
        best = int(weights.argmax())
        clear = weights[best] > _MARGIN * np.sort(weights)[-2]
        if clear and faces[best] >= (_ENOUGH_FRAMES if best else 2):
            return ROTATIONS[best]
    best = int(weights.argmax())
    convincing = faces[best] >= min(2, seen) and weights[best] > _MARGIN * weights[0]
    return ROTATIONS[best] if convincing else 0

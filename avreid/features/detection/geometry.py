"""Body proportions, which relate boxes round a face, an upper body and a whole body."""

import math

import cv2

from avreid.features.protocols import Box, Detection
from avreid.media.pictures import Image

# A standing person is about nine face boxes tall.
_FACES_PER_BODY = 9.0
# Per part: the body's height in box heights, and the crown's place below the box's top edge.
_PROPORTIONS = {
    "face": (_FACES_PER_BODY, -0.3),
    "upper_body": (3.3, 0.2),
    "body": (1.0, 0.0),
    "frame": (1.0, 0.0),
}


def body_box(detection: Detection) -> Box:
    """The box that the whole standing person would fill."""
    box = detection.box
    heights, crown = _PROPORTIONS[detection.part]
    height = heights * box.height
    return Box(box.centre[0] - height / 6, box.y + crown * box.height, height / 3, height)


def head_box(detection: Detection) -> Box:
    """Where the face is, or should be."""
    if detection.part == "face":
        return detection.box
    body = body_box(detection)
    size = body.height / _FACES_PER_BODY
    return Box(body.centre[0] - size / 2, body.y + 0.3 * size, size, size)


def head_distance(first: Detection, second: Detection) -> float:
    """How far apart two heads are, in head sizes, plus how much they differ in size."""
    a, b = head_box(first), head_box(second)
    return math.dist(a.centre, b.centre) / max(a.height, b.height) + abs(
        math.log(a.height / b.height)
    )


def shrink(image: Image, longest: int) -> tuple[Image, float]:
    """`image` with no side over `longest`, and the factor that takes its pixels back."""
    height, width = image.shape[:2]
    factor = max(height, width) / longest
    if factor <= 1:
        return image, 1.0
    size = (max(1, round(width / factor)), max(1, round(height / factor)))
    # Averaging keeps grain from aliasing, but OpenCV averages quickly only when halving.
    for _ in range(int(math.log2(min(factor, height, width)))):
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image[: 2 * half[1], : 2 * half[0]], half, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR), factor

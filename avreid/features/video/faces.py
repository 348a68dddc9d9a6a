"""Cutting faces out of full-size frames."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from avreid.features.detection.geometry import head_box, shrink
from avreid.features.protocols import Box, Detection, Sighting
from avreid.media.pictures import Image

Points = NDArray[np.floating]

# Where landmarks usually lie in a face box, for detectors that give none.
_USUAL_LANDMARKS = np.array([[0.31, 0.39], [0.69, 0.39], [0.5, 0.58], [0.35, 0.77], [0.65, 0.77]])


def seen_faces(sightings: Sequence[Sighting]) -> list[Sighting]:
    """A carried box is good enough for clothes, but would cut a face in the wrong place."""
    return [sighting for sighting in sightings if not sighting.carried]


def face_box(detection: Detection) -> Box:
    """A whole frame is taken to be a face that is already cropped."""
    return detection.box if detection.part == "frame" else head_box(detection)


def landmarks_of(detection: Detection) -> Points:
    """(5, 2): the detector's, or else where they usually lie."""
    if detection.landmarks is not None:
        return detection.landmarks
    box = face_box(detection)
    return np.asarray(_USUAL_LANDMARKS * (box.width, box.height) + (box.x, box.y))


def aligned_face(sighting: Sighting, template: Points, size: int) -> Image:
    """(size, size, 3), with the five landmarks as near to `template` (5, 2) as they will go."""
    return warp(sighting.image, landmarks_of(sighting.detection), template, size)


def warp(image: Image, source: Points, target: Points, size: int) -> Image:
    """Apply the least-squares similarity transform from `source` to `target`, both (points, 2)."""
    # As complex numbers, a similarity transform is a straight line.
    old, new = source @ (1, 1j), target @ (1, 1j)
    gain, offset = np.linalg.lstsq(np.stack([old, np.ones_like(old)], 1), new)[0]
    if abs(gain) < 0.5:
        # Warping samples without averaging, so shrink a large face's surroundings first.
        centre, reach = ((size + size * 1j) / 2 - offset) / gain, size / abs(gain)
        corner = complex(max(0, round(centre.real - reach)), max(0, round(centre.imag - reach)))
        region = Box(corner.real, corner.imag, 2 * reach, 2 * reach).crop(image)
        if region.size:
            image, factor = shrink(region, max(1, round(max(region.shape[:2]) * abs(gain))))
            gain, offset = gain * factor, offset + gain * (corner + (factor - 1) * (0.5 + 0.5j))
    matrix = np.array([[gain.real, -gain.imag, offset.real], [gain.imag, gain.real, offset.imag]])
    return cv2.warpAffine(image, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)

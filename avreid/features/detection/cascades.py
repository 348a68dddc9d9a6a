"""Finding people with the detectors that come inside OpenCV."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from avreid.errors import ModelError
from avreid.features.detection.geometry import head_box, shrink
from avreid.features.protocols import Box, Detection, Part
from avreid.media.pictures import Frame, Image

# A full search costs tens of milliseconds and following a face about one, so search sparingly.
_SEARCH_EVERY_SECONDS = 1.0
_FOLLOWED_FACE_PIXELS = 40
_FOLLOWED_REGION = 2.6
_HOG_WINDOW = (64, 128)


class OpenCvDetector:
    """OpenCV's bundled face, upper-body and whole-body detectors, tried in that order."""

    version = 1

    def __init__(self, size: int = 480) -> None:
        if not hasattr(cv2, "CascadeClassifier"):
            raise ModelError(
                "This cv2 has no cascades: another OpenCV wheel has replaced the contrib one. "
                "Uninstall every opencv-* package, then install opencv-contrib-python-headless."
            )
        self._size = size

    def detect(self, frames: Sequence[Frame]) -> list[list[Detection]]:
        found: list[list[Detection]] = [[] for _ in frames]
        searched: dict[int, tuple[Image, float]] = {}
        last_search = -np.inf
        for index, frame in enumerate(frames):
            if not found[index] and frame.time - last_search >= _SEARCH_EVERY_SECONDS:
                last_search = frame.time
                small, factor = shrink(frame.image, self._size)
                searched[index] = grey, _ = full_contrast(small), factor
                for box in self._search(self._face, grey, 1, 20):
                    self._follow(frames, found, index, box.scaled(factor))
        if not any(found):
            self._find_bodies(frames, found, searched)
        return found

    def face_confidence(self, image: Image) -> float:
        """From 0 to 1, by how many windows agree on the best face. `detect` scores all alike."""
        grey = full_contrast(shrink(image, self._size)[0])
        _, windows = self._face.detectMultiScale2(grey, 1.15, 1, minSize=(20, 20))
        return float((most := max(windows, default=0)) / (most + 1.5))

    def _find_bodies(
        self,
        frames: Sequence[Frame],
        found: list[list[Detection]],
        searched: dict[int, tuple[Image, float]],
    ) -> None:
        part: Part
        for part in ("upper_body", "body"):
            for index, (grey, factor) in searched.items():
                boxes = self._bodies(grey, part)
                found[index] = [Detection(box.scaled(factor), part, 0.5) for box in boxes]
            # A face too small or too dark for the full search often shows in a closer look.
            faces: list[list[Detection]] = [[] for _ in frames]
            for index in searched:
                for detection in found[index]:
                    if not any(faces):
                        self._follow(frames, faces, index, head_box(detection))
            if any(faces):
                found[:] = faces
            # One hit among several frames is more often a texture than a person.
            if any(faces) or sum(map(bool, found)) >= min(2, len(searched)):
                return
        found[:] = [[] for _ in frames]

    def _follow(
        self, frames: Sequence[Frame], found: list[list[Detection]], start: int, box: Box
    ) -> None:
        """Look for one face near its last place, forwards and backwards from frame `start`."""
        track: dict[int, Box] = {}
        for indices in (range(start, len(frames)), range(start - 1, -1, -1)):
            near = track.get(start, box)
            for index in indices:
                if face := self._face_near(frames[index].image, near):
                    track[index] = near = face
        if len(track) >= min(len(frames), max(2, len(frames) // 6)):
            for index, face in track.items():
                if not any(_overlap(face, known.box) for known in found[index]):
                    found[index].append(Detection(face, "face"))

    def _face_near(self, image: Image, near: Box) -> Box | None:
        region = near.enlarged(_FOLLOWED_REGION)
        crop, zoom = region.crop(image), _FOLLOWED_FACE_PIXELS / near.height
        if min(crop.shape[:2]) * zoom < 24:
            return None
        # Averaging first keeps grain from aliasing into the small picture.
        small, _ = shrink(crop, round(max(crop.shape[:2]) * zoom))
        size = (round(crop.shape[1] * zoom), round(crop.shape[0] * zoom))
        boxes = self._search(
            self._face, full_contrast(cv2.resize(small, size)), 2, 28, 58, step=1.1
        )
        left, top = max(0, round(region.x)), max(0, round(region.y))
        placed = [
            Box(left + b.x / zoom, top + b.y / zoom, b.width / zoom, b.height / zoom) for b in boxes
        ]
        return min(
            placed, key=lambda b: np.hypot(*np.subtract(b.centre, near.centre)), default=None
        )

    @staticmethod
    def _search(
        cascade: Any,
        grey: Image,
        neighbours: int,
        smallest: int,
        largest: int = 0,
        step: float = 1.15,
    ) -> list[Box]:
        boxes = cascade.detectMultiScale(
            grey, step, neighbours, minSize=(smallest,) * 2, maxSize=(largest,) * 2
        )
        return sorted(Box(*map(float, box)) for box in boxes)

    def _bodies(self, grey: Image, part: Part) -> list[Box]:
        # Both windows hold background round the person, which the frame's edge may cut off.
        border = len(grey) // 6
        padded = cv2.copyMakeBorder(grey, border, border, 0, 0, cv2.BORDER_REPLICATE)
        if part == "upper_body":
            boxes = self._search(self._upper_body, padded, 3, 48, step=1.1)
        # OpenCV can crash on a picture smaller than the window.
        elif padded.shape[1] >= _HOG_WINDOW[0] and padded.shape[0] >= _HOG_WINDOW[1]:
            hits = zip(
                *self._hog.detectMultiScale(padded, winStride=(8, 8), scale=1.1), strict=True
            )
            boxes = sorted(
                Box(*map(float, box)).enlarged(0.75) for box, margin in hits if margin > 0.8
            )
        else:
            boxes = []
        return [box._replace(y=box.y - border) for box in boxes]

    @cached_property
    def _face(self) -> Any:
        return cv2.CascadeClassifier(f"{cv2.data.haarcascades}haarcascade_frontalface_alt2.xml")

    @cached_property
    def _upper_body(self) -> Any:
        return cv2.CascadeClassifier(f"{cv2.data.haarcascades}haarcascade_upperbody.xml")

    @cached_property
    def _hog(self) -> Any:
        hog = cv2.HOGDescriptor()
        hog.setSVMDetector(cv2.HOGDescriptor.getDefaultPeopleDetector())
        return hog


def full_contrast(image: Image) -> Image:
    """Grey at full contrast: cascades skip any window whose deviation is under 10 levels."""
    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (3, 3), 0.6)
    return cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX)


def _overlap(first: Box, second: Box) -> bool:
    return bool(
        np.hypot(*np.subtract(first.centre, second.centre)) < max(first.width, second.width) / 2
    )

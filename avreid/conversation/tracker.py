"""Following every face: detect now and then, and use optical flow in between."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from avreid.conversation.patches import grey_patch
from avreid.features.detection.geometry import head_distance
from avreid.features.protocols import Box, Detection
from avreid.features.video.faces import face_box
from avreid.media.pictures import Frame, Image

# A face is followed in a patch of this many pixels, of which it fills the middle third.
_PATCH, _FACE = 72, 24
_GRID = np.stack(np.meshgrid(*[np.linspace(28, 44, 3)] * 2), -1).reshape(-1, 1, 2).astype("f")
# A face that correlates less with its last frame is gone, as at a cut or behind someone.
_SAME_PICTURE = 0.6
# In face sizes: how far a detection may lie from where its track was followed to.
_REACH = 0.7
# In grey levels: a mean change of the whole picture that is taken for a cut.
_CUT = 25
# A new face is looked at again this soon, since it takes two looks to believe in it.
_SECOND_LOOK = 0.23


@dataclass
class _Track:
    face: Detection
    patch: Image
    detected: float


class FlowTracker:
    """Searches every `interval` seconds, at cuts and when a face is lost; follows in between."""

    version = 2

    def __init__(self, interval: float = 0.7, patience: float = 2.0) -> None:
        """A face that the detector misses, as when it turns away, lasts `patience` seconds."""
        self._interval, self._patience = interval, patience
        self._numbers = count()
        self.reset()

    def reset(self) -> None:
        self._tracks: dict[int, _Track] = {}
        self._due = -math.inf
        self._thumbnail = np.zeros((16, 16, 3), np.uint8)

    def update(
        self, frame: Frame, detect: Callable[[], Sequence[Detection]]
    ) -> dict[int, Detection]:
        image, before = frame.image, len(self._tracks)
        self._tracks = {
            number: replace(track, face=face)
            for number, track in self._tracks.items()
            if frame.time - track.detected <= self._patience and (face := _follow(track, image))
        }
        previous, self._thumbnail = self._thumbnail, cv2.resize(image, (16, 16))
        cut = cv2.absdiff(previous, self._thumbnail).mean() > _CUT
        if cut:
            # The next shot may have another face in the same place.
            self._tracks = {}
        if cut or len(self._tracks) < before or frame.time >= self._due:
            self._due = frame.time + self._interval
            self._match(frame, [face for face in detect() if _in_view(face, image)])
        for track in self._tracks.values():
            track.patch = _patch(image, face_box(track.face))
        return {number: track.face for number, track in self._tracks.items()}

    def _match(self, frame: Frame, found: list[Detection]) -> None:
        numbers = list(self._tracks)
        distances = np.array(
            [[head_distance(self._tracks[n].face, face) for n in numbers] for face in found]
        ).reshape(len(found), len(numbers))
        pairs = zip(*linear_sum_assignment(distances.clip(max=2 * _REACH)), strict=True)
        matched = {index: numbers[n] for index, n in pairs if distances[index, n] <= _REACH}
        for n, number in enumerate(numbers):
            # Flow can slide onto another face.
            if number not in matched.values() and (distances[:, n] <= _REACH).any():
                del self._tracks[number]
        for index, face in enumerate(found):
            if index not in matched:
                self._due = min(self._due, frame.time + _SECOND_LOOK)
            number = matched[index] if index in matched else next(self._numbers)
            self._tracks[number] = _Track(face, frame.image, frame.time)


def _patch(image: Image, box: Box) -> Image:
    side = max(box.width, box.height) * _PATCH / _FACE
    return cv2.GaussianBlur(grey_patch(image, box.centre, side, _PATCH), (3, 3), 0)


def _follow(track: _Track, image: Image) -> Detection | None:
    """Where the face has moved to, or None if it is gone."""
    box = face_box(track.face)
    old, new = track.patch, _patch(image, box)
    # A search of the whole patch copes with fast pans, and flow then finds the fraction of a pixel.
    low = (_PATCH - _FACE) // 2
    fits = cv2.matchTemplate(new, old[low:-low, low:-low], cv2.TM_CCOEFF_NORMED)
    _, best, _, place = cv2.minMaxLoc(fits)
    if best < _SAME_PICTURE:
        return None
    guess = _GRID + np.array(place, np.float32) - low
    moved, _, _ = cv2.calcOpticalFlowPyrLK(
        old, new, _GRID, guess, winSize=(9, 9), maxLevel=0, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    # `np.median` would take as long as the search does.
    median = np.sort((moved - _GRID)[:, 0], 0)[len(_GRID) // 2]
    shift = median * max(box.width, box.height) / _FACE
    face = _shifted(track.face, shift)
    return face if _in_view(face, image) else None


def _shifted(face: Detection, shift: NDArray[np.float32]) -> Detection:
    box = face.box._replace(x=face.box.x + float(shift[0]), y=face.box.y + float(shift[1]))
    landmarks = None if face.landmarks is None else face.landmarks + shift
    return replace(face, box=box, landmarks=landmarks)


def _in_view(face: Detection, image: Image) -> bool:
    x, y = face.box.centre
    return 0 <= x <= image.shape[1] and 0 <= y <= image.shape[0]

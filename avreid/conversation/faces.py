"""From frames to face tracks, with features from a few of each track's frames."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from avreid.conversation.evidence import Tracklet
from avreid.conversation.protocols import FaceClip
from avreid.conversation.stages import Stages
from avreid.features.protocols import Detection, Rows, absent
from avreid.media.pictures import Frame, Image

# A track's features are taken at every detection until it has this much of `_quality`, and from
# then on only this many seconds apart.
_ENOUGH, _EVERY_SECONDS = 3.0, 3.0
# The distance between the eyes over that from them to the mouth: in profile, and from the front.
_PROFILE, _FRONTAL = 0.3, 0.75
_SURE_SCORE = 0.92


@dataclass
class _Track:
    number: int
    quality: float = 0.0
    described: float = -math.inf
    # (time, box, detected) and (row, quality) since the last `take`.
    boxes: list[tuple[Any, ...]] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    crops: dict[float, NDArray[Any]] = field(default_factory=dict)


class FaceObserver:
    def __init__(self, stages: Stages, numbers: Iterator[int]) -> None:
        self._stages, self._numbers = stages, numbers
        self._tracks: dict[int, _Track] = {}
        stages.tracker.reset()

    def push(self, frame: Frame) -> None:
        """The next frame. Tracks continue from the last one."""
        found: list[Detection] = []

        def detect() -> list[Detection]:
            found[:] = self._stages.detect(frame)
            return found

        for key, face in self._stages.tracker.update(frame, detect).items():
            if key not in self._tracks:
                self._tracks[key] = _Track(next(self._numbers))
            track, detected = self._tracks[key], face in found
            track.boxes.append((frame.time, face.box, detected))
            track.crops[frame.time] = self._stages.linker.crop(frame.image, face)
            due = track.quality < _ENOUGH or frame.time - track.described >= _EVERY_SECONDS
            if detected and due:
                quality = _quality(face, frame.image)
                rows: Rows = self._stages.face_rows(frame.image, face)
                track.rows += [(row, quality) for row in rows]
                # Even a face that never turns to the camera is soon described often enough.
                track.quality, track.described = track.quality + max(quality, 0.3), frame.time

    def take(self) -> list[Tracklet]:
        """What each track has gained since the last call."""
        tracklets = []
        for track in self._tracks.values():
            if track.boxes:
                times, boxes, detected = map(np.array, zip(*track.boxes, strict=True))
                rows, quality = (np.array([row[i] for row in track.rows]) for i in range(2))
                rows = rows if len(rows) else absent()
                tracklets.append(Tracklet(track.number, times, boxes, detected, rows, quality))
                track.boxes, track.rows = [], []
        return tracklets

    def drop_before(self, origin: float) -> None:
        for track in self._tracks.values():
            track.crops = {time: crop for time, crop in track.crops.items() if time >= origin}
        self._tracks = {key: t for key, t in self._tracks.items() if t.crops or t.boxes}

    def clips(self, origin: float) -> dict[int, FaceClip]:
        """Each track's crops, timed from `origin`. Earlier ones are dropped for good."""
        self.drop_before(origin)
        return {
            track.number: FaceClip(np.array([*track.crops]) - origin, [*track.crops.values()])
            for track in self._tracks.values()
            if track.crops
        }


def _quality(face: Detection, image: Image) -> float:
    """0 to 1. Face networks know little of a profile, or of half a face."""
    if face.landmarks is None:
        return 1.0
    eyes, mouth = face.landmarks[:2], face.landmarks[3:]
    width = math.dist(*eyes) / max(math.dist(eyes.mean(0), mouth.mean(0)), 1e-6)
    inside = face.box.crop(image)[..., 0].size / (face.box.width * face.box.height)
    # A detector's doubtful finds are mostly scenery and backs of heads.
    sure = min(1, face.score / _SURE_SCORE) ** 8
    return float(np.interp(width, (_PROFILE, _FRONTAL), (0, 1)) * min(1, inside) ** 2 * sure)

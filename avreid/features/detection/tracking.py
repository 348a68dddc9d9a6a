"""Following one person through a segment."""

import math
from collections.abc import Sequence

from avreid.features.detection.geometry import head_box
from avreid.features.protocols import Detection, Sighting
from avreid.media.pictures import Frame

# Detections by frame index.
Track = dict[int, Detection]

# How far a head may move between sampled frames: head sizes, plus more for each second.
_REACH, _REACH_PER_SECOND = 0.75, 2.0


def follow(
    frames: Sequence[Frame], detections: Sequence[Sequence[Detection]], carry: float
) -> list[Sighting]:
    """The steadiest, nearest track, its box carried over misses of up to `carry` seconds."""
    tracks = _link(frames, detections)
    if not tracks:
        return []
    track = max(
        tracks, key=lambda t: sum(d.score * math.sqrt(head_box(d).height) for d in t.values())
    )
    sightings = []
    for index, frame in enumerate(frames):
        nearest = (
            index if index in track else min(track, key=lambda i: abs(frames[i].time - frame.time))
        )
        if abs(frames[nearest].time - frame.time) <= carry:
            sightings.append(Sighting(frame.image, track[nearest], carried=nearest != index))
    return sightings


def _link(frames: Sequence[Frame], detections: Sequence[Sequence[Detection]]) -> list[Track]:
    tracks: list[Track] = []
    for index, found in enumerate(detections):
        candidates = []
        for number, track in enumerate(tracks):
            last, previous = next(reversed(track.items()))
            reach = _REACH + _REACH_PER_SECOND * min(frames[index].time - frames[last].time, 1.0)
            distances = (_distance(previous, detection) for detection in found)
            candidates += [(d, number, which) for which, d in enumerate(distances) if d <= reach]
        taken = set()
        for _, number, which in sorted(candidates):
            if which not in taken and index not in tracks[number]:
                tracks[number][index] = found[which]
                taken.add(which)
        tracks += [
            {index: detection} for which, detection in enumerate(found) if which not in taken
        ]
    return tracks


def _distance(first: Detection, second: Detection) -> float:
    a, b = head_box(first), head_box(second)
    return math.dist(a.centre, b.centre) / max(a.height, b.height) + abs(
        math.log(a.height / b.height)
    )

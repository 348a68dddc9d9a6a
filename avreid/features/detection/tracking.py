"""Following one person through a segment."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from avreid.features.detection.geometry import head_box
from avreid.features.protocols import Detection

# Detections by frame index.
Track = dict[int, Detection]

# How far a head may move between sampled frames: head sizes, plus more for each second.
_REACH, _REACH_PER_SECOND = 0.75, 2.0


def follow(
    times: Sequence[float], detections: Sequence[Sequence[Detection]], carry: float
) -> list[tuple[Detection, bool] | None]:
    """The steadiest, nearest track's detection in each frame, and whether it was carried there.

    A box is carried over misses of up to `carry` seconds.
    """
    if not (tracks := _link(times, detections)):
        return [None] * len(times)
    track = max(
        tracks, key=lambda t: sum(d.score * math.sqrt(head_box(d).height) for d in t.values())
    )
    seen = list(track)

    def place(index: int, time: float) -> tuple[Detection, bool] | None:
        after = bisect_left(seen, index)
        nearest = min(seen[max(0, after - 1) : after + 1], key=lambda i: abs(times[i] - time))
        return (track[nearest], nearest != index) if abs(times[nearest] - time) <= carry else None

    return [place(index, time) for index, time in enumerate(times)]


def _link(times: Sequence[float], detections: Sequence[Sequence[Detection]]) -> list[Track]:
    tracks: list[Track] = []
    for index, found in enumerate(detections):
        candidates = []
        for number, track in enumerate(tracks):
            last, previous = next(reversed(track.items()))
            reach = _REACH + _REACH_PER_SECOND * min(times[index] - times[last], 1.0)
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

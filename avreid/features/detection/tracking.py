"""Following one person through a segment."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from avreid.features.detection.geometry import head_box, head_distance
from avreid.features.protocols import Detection

# Detections by frame index.
Track = dict[int, Detection]

# How far a head may move between sampled frames: head sizes, plus more for each second.
_REACH, _REACH_PER_SECOND = 0.75, 2.0
_NEAR = 0.1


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
    # Slow to import, and a command whose features are cached never tracks.
    from scipy.optimize import linear_sum_assignment

    tracks: list[Track] = []
    for index, found in enumerate(detections):
        costs = np.zeros((len(tracks), len(found)))
        for number, track in enumerate(tracks):
            last, previous = next(reversed(track.items()))
            reach = _REACH + _REACH_PER_SECOND * min(times[index] - times[last], 1.0)
            distances = np.array([head_distance(previous, detection) for detection in found])
            # A link is worth more the shorter it is, and one out of reach is worth nothing.
            costs[number] = np.where(distances <= reach, -1 / (distances + _NEAR), 0)
        links = {j: i for i, j in zip(*linear_sum_assignment(costs), strict=True) if costs[i, j]}
        for which, detection in enumerate(found):
            if which in links:
                tracks[links[which]][index] = detection
            else:
                tracks.append({index: detection})
    return tracks

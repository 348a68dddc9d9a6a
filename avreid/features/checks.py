"""Checks on what extractors and detectors return, made where it enters avreid."""

import math
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from avreid.features.protocols import Box, Detection, Part, Rows
from avreid.runtime.registry import Plugin

MAX_DIMENSIONS = 65_536


def checked_rows(plugin: Plugin, rows: Any) -> Rows:
    with plugin.blamed():
        array = np.asarray(rows, dtype=np.float32)
    plugin.require(array.ndim == 2, f"returned shape {array.shape}, not (rows, dim)")
    plugin.require(
        not len(array) or 0 < array.shape[1] <= MAX_DIMENSIONS,
        f"returned {array.shape[1]} dimensions, not 1 to {MAX_DIMENSIONS}",
    )
    plugin.require(np.isfinite(array).all(), "returned NaN or infinity")
    return array


def checked_detections(plugin: Plugin, found: Any, frames: int) -> Sequence[Sequence[Detection]]:
    with plugin.blamed():
        lists = [list(detections) for detections in found]
        plugin.require(len(lists) == frames, f"returned {len(lists)} lists for {frames} frames")
        for detection in (detection for detections in lists for detection in detections):
            plugin.require(
                isinstance(detection, Detection) and isinstance(detection.box, Box),
                "returned something other than a Detection with a Box",
            )
            box, landmarks = detection.box, detection.landmarks
            plugin.require(
                all(map(math.isfinite, box)) and min(box.width, box.height) > 0,
                f"returned an empty or infinite box, {box}",
            )
            plugin.require(
                0 <= detection.score <= 1, f"returned a score of {detection.score}, not 0 to 1"
            )
            plugin.require(
                detection.part in get_args(Part), f"returned an unknown part, {detection.part}"
            )
            plugin.require(
                landmarks is None
                or (np.shape(landmarks) == (5, 2) and np.isfinite(landmarks).all()),
                "returned landmarks that are not five finite points",
            )
    return lists

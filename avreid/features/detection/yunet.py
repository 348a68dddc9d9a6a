"""Faces and their landmarks from YuNet."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2

from avreid.errors import ModelError
from avreid.features.detection.exposure import brightened
from avreid.features.detection.geometry import shrink
from avreid.features.protocols import Box, Detection
from avreid.features.resources import HubFile, Resources
from avreid.media.pictures import Frame, Image

YUNET = HubFile(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)


class YuNet:
    """YuNet faces with five landmarks, found in a copy at most `size` pixels wide."""

    version = 2

    def __init__(
        self, resources: Resources, file: str | None = None, size: int = 640, threshold: float = 0.7
    ) -> None:
        self._path = resources.model_file(file, YUNET)
        self._size, self._threshold = size, threshold

    def detect(self, frames: Sequence[Frame]) -> list[list[Detection]]:
        return [self._faces(frame.image) for frame in frames]

    def _faces(self, image: Image) -> list[Detection]:
        small, factor = shrink(image, self._size)
        self._network.setInputSize(small.shape[1::-1])
        _, faces = self._network.detect(cv2.cvtColor(brightened(small, image), cv2.COLOR_RGB2BGR))
        return [
            Detection(
                Box(*face[:4].tolist()).scaled(factor),
                "face",
                float(face[14]),
                factor * face[4:14].reshape(5, 2),
            )
            for face in ([] if faces is None else faces)
            if min(face[2:4]) >= 1
        ]

    @cached_property
    def _network(self) -> Any:
        # OpenCV 5 logs a notice about its graph engine for each network it loads.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        try:
            return cv2.FaceDetectorYN.create(str(self._path), "", (320, 320), self._threshold)
        except cv2.error as error:
            raise ModelError(f"{self._path} is not a YuNet model that OpenCV can load.") from error

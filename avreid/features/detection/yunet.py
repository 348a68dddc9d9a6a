"""Faces and their landmarks from YuNet."""

from collections.abc import Sequence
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
    revision="3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
)


# YuNet needs a face of about 17 pixels. One of 48 keeps that when shrunk this much, but not more.
_FINE_SHRINKING = 2.5
# 1080p and 2K, at the default size, are spared the second search.
_MOST_SHRINKING = 3.2
# OpenCV's own limit on the overlap of two faces.
_SAME_FACE = 0.3


class YuNet:
    """YuNet faces with five landmarks, found in a copy at most `size` pixels wide.

    A frame well over three times that, such as 4K, is also searched at 40% of its size, for small
    faces. Each frame is searched by itself, so `detect` may be given just one.
    """

    version = 3

    def __init__(
        self, resources: Resources, file: str | None = None, size: int = 640, threshold: float = 0.7
    ) -> None:
        self._path = resources.model_file(file, YUNET)
        self._size, self._threshold = size, threshold
        # One for each of the two searches, as changing a network's input size is slow.
        self._networks: dict[bool, Any] = {}

    def detect(self, frames: Sequence[Frame]) -> list[list[Detection]]:
        return [self._faces(frame.image) for frame in frames]

    def _faces(self, image: Image) -> list[Detection]:
        if (longest := max(image.shape[:2])) <= _MOST_SHRINKING * self._size:
            return self._search(*shrink(image, self._size), image, fine=False)
        larger, factor = shrink(image, round(longest / _FINE_SHRINKING))
        small, further = shrink(larger, self._size)
        faces = self._search(small, factor * further, image, fine=False)
        faces += self._search(larger, factor, image, fine=True)
        kept = cv2.dnn.NMSBoxes([f.box for f in faces], [f.score for f in faces], 0, _SAME_FACE)
        return [faces[index] for index in kept]

    def _search(self, small: Image, factor: float, frame: Image, *, fine: bool) -> list[Detection]:
        if fine not in self._networks:
            self._networks[fine] = self._load()
        network = self._networks[fine]
        network.setInputSize(small.shape[1::-1])
        _, faces = network.detect(cv2.cvtColor(brightened(small, frame), cv2.COLOR_RGB2BGR))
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

    def _load(self) -> Any:
        # OpenCV 5 logs a notice about its graph engine for each network it loads.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        try:
            return cv2.FaceDetectorYN.create(str(self._path), "", (320, 320), self._threshold)
        except cv2.error as error:
            raise ModelError(f"{self._path} is not a YuNet model that OpenCV can load.") from error

"""Faces and their landmarks from YuNet."""

from collections.abc import Sequence

import cv2

from avreid.features.detection.exposure import brightened
from avreid.features.detection.geometry import shrink
from avreid.features.detection.yunet_network import SAME_FACE, YuNetNetwork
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


class YuNet:
    """YuNet faces with five landmarks, found in a copy at most `size` pixels wide.

    A frame well over three times that, such as 4K, is also searched at 40% of its size, for small
    faces. Each frame is searched by itself, so `detect` may be given just one.
    """

    version = 3

    def __init__(
        self, resources: Resources, file: str | None = None, size: int = 640, threshold: float = 0.7
    ) -> None:
        self._network = YuNetNetwork(resources.model_file(file, YUNET), threshold)
        self._size = size

    def detect(self, frames: Sequence[Frame]) -> list[list[Detection]]:
        return [self._faces(frame.image) for frame in frames]

    def _faces(self, image: Image) -> list[Detection]:
        if (longest := max(image.shape[:2])) <= _MOST_SHRINKING * self._size:
            return self._search(*shrink(image, self._size), image)
        larger, factor = shrink(image, round(longest / _FINE_SHRINKING))
        small, further = shrink(larger, self._size)
        faces = self._search(small, factor * further, image)
        faces += self._search(larger, factor, image)
        kept = cv2.dnn.NMSBoxes([f.box for f in faces], [f.score for f in faces], 0, SAME_FACE)
        return [faces[index] for index in kept]

    def _search(self, small: Image, factor: float, frame: Image) -> list[Detection]:
        return [
            Detection(
                Box(*face[:4].tolist()).scaled(factor),
                "face",
                float(face[14]),
                factor * face[4:14].reshape(5, 2),
            )
            for face in self._network(brightened(small, frame))
            if min(face[2:4]) >= 1
        ]

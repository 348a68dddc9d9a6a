"""Face embeddings from an ONNX network that reads aligned faces."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from avreid.errors import SettingsError
from avreid.features.calibration import known_calibration
from avreid.features.detection.exposure import brightened
from avreid.features.onnx_network import OnnxNetwork
from avreid.features.protocols import Rows, Sighting, absent
from avreid.features.resources import HubFile, Resources
from avreid.features.video.faces import aligned_face, seen_faces

SFACE = HubFile(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec.onnx",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
    revision="3d7082438a6e4551e840c9b2bb60b71e8da4b524",
)
_TEMPLATE_112 = ((38.29, 51.70), (73.53, 51.50), (56.03, 71.74), (41.55, 92.37), (70.73, 92.20))


class FaceOnnx:
    """Any ONNX face network on landmark-aligned faces; by default SFace."""

    version = 2
    feature_space = 2

    def __init__(
        self,
        resources: Resources,
        file: str | None = None,
        size: int = 112,
        template: list[tuple[float, float]] | None = None,
        channels: Literal["rgb", "bgr"] = "rgb",
        layout: Literal["nchw", "nhwc"] = "nchw",
        mean: float | tuple[float, float, float] = 0.0,
        std: float | tuple[float, float, float] = 1.0,
    ) -> None:
        """The network gets (pixels in 0..255, in `channels` order, less `mean`) / `std`."""
        if template is not None and len(template) != 5:
            raise SettingsError("face-onnx: template must list five [x, y] points.")
        self._network = OnnxNetwork(resources.model_file(file, SFACE), resources.device)
        self.calibration = known_calibration(resources.hashes.values())
        self._template = np.array(template or np.multiply(_TEMPLATE_112, size / 112))
        self._size, self._channels, self._layout = size, channels, layout
        self._mean, self._std = np.array(mean, np.float32), np.array(std, np.float32)

    def extract(self, sightings: Sequence[Sighting]) -> Rows:
        crops = [
            brightened(aligned_face(s, self._template, self._size), s.image)
            for s in seen_faces(sightings)
        ]
        if not crops:
            return absent()
        faces = np.stack(crops)[..., :: 1 if self._channels == "rgb" else -1]
        scaled = (faces - self._mean) / self._std
        rows = self._network(scaled.transpose(0, 3, 1, 2) if self._layout == "nchw" else scaled)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)

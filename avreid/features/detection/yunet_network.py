"""YuNet on ONNX Runtime. It gives what `cv2.FaceDetectorYN` gives, in less than half the time."""

from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from avreid.errors import ModelError
from avreid.features.onnx_network import open_session
from avreid.media.pictures import Image

# Each of three grids has a cell every so many pixels, and each cell proposes one face.
_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{name}_{stride}" for stride in _STRIDES for name in ("cls", "obj", "bbox", "kps")]
# OpenCV's limit on the overlap of two faces.
SAME_FACE = 0.3


class YuNetNetwork:
    """Loaded on first use."""

    def __init__(self, path: Path, threshold: float) -> None:
        self._path, self._threshold = path, threshold

    def __call__(self, image: Image) -> NDArray[np.float32]:
        """An RGB image (height, width, 3) to faces (faces, 15), the surest first.

        A row holds a box (x, y, width, height), five landmarks (x, y) and a score.
        """
        height, width = (side + -side % _STRIDES[-1] for side in image.shape[:2])
        pixels = np.zeros((1, 3, height, width), np.float32)
        pixels[0, ::-1, : image.shape[0], : image.shape[1]] = image.transpose(2, 0, 1)
        outputs = self._session.run(_OUTPUTS, {self._session.get_inputs()[0].name: pixels})
        faces = np.vstack(
            [
                self._proposals(stride, width // stride, *(o[0] for o in outputs[4 * n :][:4]))
                for n, stride in enumerate(_STRIDES)
            ]
        )
        boxes, scores = faces[:, :4].astype(int).tolist(), faces[:, 14].tolist()
        return faces[list(cv2.dnn.NMSBoxes(boxes, scores, 0, SAME_FACE))]

    def _proposals(self, stride: int, columns: int, *outputs: NDArray[Any]) -> NDArray[np.float32]:
        """(faces, 15) from one grid. Each output has a row for each cell, and is in cells."""
        is_face, is_object, boxes, landmarks = outputs
        scores = np.sqrt(is_face.clip(0, 1) * is_object.clip(0, 1))
        cells = np.flatnonzero(scores >= self._threshold)
        places = np.column_stack([cells % columns, cells // columns])
        sizes = np.exp(boxes[cells, 2:])
        corners = places + boxes[cells, :2] - sizes / 2
        geometry = np.hstack([corners, sizes, np.tile(places, 5) + landmarks[cells]])
        return np.hstack([stride * geometry, scores[cells]], dtype=np.float32)

    @cached_property
    def _session(self) -> Any:
        import onnx

        try:
            model = onnx.load(self._path, "protobuf", load_external_data=False)
            # The files declare a size of 640x640, though their layers take any.
            for side in model.graph.input[0].type.tensor_type.shape.dim[2:]:
                side.Clear()
        except Exception as error:  # Protobuf's errors derive from Exception directly.
            raise ModelError(f"{self._path} is not a YuNet model: {error}") from error
        if missing := set(_OUTPUTS) - {output.name for output in model.graph.output}:
            raise ModelError(f"{self._path} is not a YuNet model: it has no {min(missing)}.")
        model.graph.ClearField("value_info")
        for output in model.graph.output:
            output.type.tensor_type.ClearField("shape")
        return open_session(self._path, "cpu", model.SerializeToString())

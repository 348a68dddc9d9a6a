"""An ONNX network with one input, on ONNX Runtime."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from avreid._internal.progress import log
from avreid.errors import ModelError

_BATCH = 16


class OnnxNetwork:
    """Loaded on first use, so that a run served from the cache never pays for it."""

    def __init__(self, path: Path, device: str) -> None:
        self.path = path
        self.device = device

    def __call__(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """(items, ...) to the last output, flattened to (items, dim)."""
        declared = self._session.get_inputs()[0]
        sizes = zip(declared.shape[1:], inputs.shape[1:], strict=False)
        if len(declared.shape) != inputs.ndim or any(
            isinstance(a, int) and a != b for a, b in sizes
        ):
            raise ModelError(
                f"{self.path} takes input of shape {declared.shape}, but the settings give "
                f"{list(inputs.shape)}. Set the extractor's options to suit this model."
            )
        fixed = isinstance(declared.shape[0], int)
        size = declared.shape[0] if fixed else _BATCH
        outputs = []
        for start in range(0, len(inputs), size):
            batch = inputs[start : start + size]
            fed = (
                np.resize(batch, (size, *batch.shape[1:])) if fixed else np.ascontiguousarray(batch)
            )
            output = self._session.run(None, {declared.name: fed})[-1]
            outputs.append(output.reshape(len(fed), -1)[: len(batch)])
        return np.concatenate(outputs, dtype=np.float32)

    @cached_property
    def _session(self) -> Any:
        return open_session(self.path, self.device)


def open_session(path: Path, device: str, edited: bytes | None = None) -> Any:
    """On one thread. An `edited` model takes the place of the file's."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    providers: list[Any] = ["CPUExecutionProvider"]
    kind, _, index = device.partition(":")
    # Only the onnxruntime-gpu build has this provider.
    if kind == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": int(index or 0)}))
    try:
        session = onnxruntime.InferenceSession(edited or path, options, providers)
    except Exception as error:  # Its errors derive from Exception directly.
        raise ModelError(f"{path} is not a usable ONNX model: {error}") from error
    # It also falls back to the CPU when CUDA's libraries do not load.
    if kind != "cpu" and "CUDAExecutionProvider" not in session.get_providers():
        _warn_once_of_cpu(device)
    return session


@cache
def _warn_once_of_cpu(device: str) -> None:
    log.warning(
        "device=%s, but the ONNX networks run on the CPU. They can use only CUDA, and need"
        " onnxruntime-gpu in place of onnxruntime, with the CUDA libraries that it asks for.",
        device,
    )

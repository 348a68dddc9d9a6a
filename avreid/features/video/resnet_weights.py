"""Reading ResNet-50 weights in the forms that VGGFace2's circulate in, without running code."""

import pickle
import re
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors.torch import load_file
from torch import Tensor

from avreid.errors import ModelError

Origin = Literal["caffe", "oxford", "torchvision"]

_VGGFACE2_IDENTITIES = 8631
_OXFORD_LAYERS = {
    "1x1_reduce": ("conv1", "bn1"),
    "3x3": ("conv2", "bn2"),
    "1x1_increase": ("conv3", "bn3"),
    "1x1_proj": ("downsample.0", "downsample.1"),
}


class _ArrayUnpickler(pickle.Unpickler):
    """Builds dictionaries of NumPy arrays, and nothing else."""

    _ALLOWED = frozenset(
        {
            ("collections", "OrderedDict"),
            ("_codecs", "encode"),
            ("numpy", "dtype"),
            ("numpy", "ndarray"),
            ("numpy._core.multiarray", "_reconstruct"),
            ("numpy._core.numeric", "_frombuffer"),
        }
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in self._ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not an array")
        return super().find_class(module, name)


def read_resnet_weights(path: Path) -> tuple[dict[str, Tensor], Origin | None]:
    """Weights under torchvision's names, less the classifier; and their origin, if it shows."""
    try:
        if path.suffix == ".safetensors":
            stored = load_file(path)
        elif path.suffix == ".pkl":
            with path.open("rb") as file:
                stored = _ArrayUnpickler(file, encoding="latin1").load()
        else:
            stored = torch.load(path, map_location="cpu", weights_only=True)
        weights = {name: torch.as_tensor(value) for name, value in stored.items()}
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise ModelError(
            f"{path} cannot be loaded safely as weights: {str(error)[:300]}"
        ) from error
    origin: Origin | None = None
    if "conv1_7x7_s2.weight" in weights:
        origin = "oxford"
    elif len(weights.get("fc.weight", ())) == _VGGFACE2_IDENTITIES:
        origin = "caffe"
    elif len(weights.get("fc.weight", ())) == 1000:
        origin = "torchvision"
    body = {name: w for name, w in weights.items() if not name.startswith(("fc.", "classifier."))}
    return {_torchvision_name(name): weight for name, weight in body.items()}, origin


def _torchvision_name(name: str) -> str:
    if match := re.fullmatch(r"conv(\d)_(\d)_(\w+?)(_bn)?\.(\w+)", name):
        stage, block, layer, norm, tensor = match.groups()
        if layer in _OXFORD_LAYERS:
            module = _OXFORD_LAYERS[layer][bool(norm)]
            return f"layer{int(stage) - 1}.{int(block) - 1}.{module}.{tensor}"
    return name.replace("conv1_7x7_s2_bn", "bn1").replace("conv1_7x7_s2", "conv1")

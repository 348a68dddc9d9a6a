"""The files that `avreid train-extractor` writes."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from avreid._internal.storage import write_atomically
from avreid.errors import ModelError

PACKAGED = Path(__file__).parent / "weights"


def write_weights(path: Path, extractor: str, weights: dict[str, Tensor]) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    write_atomically(path, save(tensors, {"extractor": extractor}))


def read_weights(path: Path, extractor: str) -> dict[str, Tensor]:
    try:
        with safe_open(path, "pt") as file:
            if (file.metadata() or {}).get("extractor") != extractor:
                raise ModelError(f"{path} was not written by `avreid train-extractor {extractor}`.")
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ModelError(f"{path} is damaged or is not a safetensors file: {error}") from error

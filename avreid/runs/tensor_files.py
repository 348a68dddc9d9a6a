"""Safetensors files that carry their own checksum, and lists of segments' rows in them."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from safetensors.torch import load

from avreid._internal.tensors import State, to_bytes
from avreid.features.protocols import Rows


def seal(tensors: State) -> bytes:
    return to_bytes(tensors | {"checksum": _checksum(tensors)})


def unseal(content: bytes) -> State:
    tensors = load(content)
    if not torch.equal(tensors.pop("checksum"), _checksum(tensors)):
        raise ValueError("it does not match its checksum")
    return tensors


def stack_rows(features: Sequence[Rows]) -> State:
    """All `rows` (rows, dim), and each segment's `counts` (segments,) of them."""
    present = [rows for rows in features if len(rows)] or [np.zeros((0, 1), np.float32)]
    counts = torch.tensor([len(rows) for rows in features], dtype=torch.long)
    return {"rows": torch.from_numpy(np.concatenate(present)), "counts": counts}


def split_rows(stacked: State) -> list[Rows]:
    return np.split(stacked["rows"].numpy(), stacked["counts"].cumsum(0).numpy())[:-1]


def _checksum(tensors: State) -> torch.Tensor:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        flat = tensors[name].detach().cpu().contiguous().flatten()
        digest.update(name.encode())
        if len(flat):
            digest.update(flat.view(torch.uint8).numpy().data)
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)

"""Safetensors files that carry their own checksum."""

import hashlib

import torch
from safetensors.torch import load

from avreid._internal.tensors import State, to_bytes


def seal(tensors: State) -> bytes:
    return to_bytes(tensors | {"checksum": _checksum(tensors)})


def unseal(content: bytes) -> State:
    tensors = load(content)
    if not torch.equal(tensors.pop("checksum"), _checksum(tensors)):
        raise ValueError("it does not match its checksum")
    return tensors


def _checksum(tensors: State) -> torch.Tensor:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        flat = tensors[name].detach().cpu().contiguous().flatten()
        digest.update(
            name.encode() + (flat.view(torch.uint8).numpy().tobytes() if len(flat) else b"")
        )
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)

"""Flat dictionaries of tensors: how models and adapted states are stored."""

from collections.abc import Mapping

from safetensors.torch import save
from torch import Tensor

State = dict[str, Tensor]


def join(parts: Mapping[str, State]) -> State:
    """One dictionary, in which each part's names start with its own."""
    return {
        f"{part}.{name}": value for part, state in parts.items() for name, value in state.items()
    }


def part(state: State, name: str) -> State:
    """Undo `join` for one part."""
    prefix = f"{name}."
    return {
        key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)
    }


def to_bytes(state: State, metadata: dict[str, str] | None = None) -> bytes:
    # Copies, because safetensors refuses views and tensors that share memory.
    return save(
        {name: value.detach().cpu().contiguous().clone() for name, value in state.items()}, metadata
    )

"""A fixed number of slots for past segments, shared out evenly between groups of them."""

import torch
from torch import Tensor

from avreid._internal.tensors import State

CAPACITY = 128


class ClassBalancedBuffer:
    """Decides where each stream's next segment goes. Others keep the contents, by slot."""

    def __init__(self, streams: int, capacity: int, device: torch.device) -> None:
        # When each slot was written, from 1; 0 while it is empty.
        self._written = torch.zeros(streams, capacity, dtype=torch.long, device=device)
        self._groups = torch.zeros_like(self._written)
        # Slots fill from the front, so the rest can be left out of every sum.
        self.used = 1

    def claim(self, streams: Tensor, groups: Tensor) -> Tensor:
        """A slot (n,) in each of `streams` (n,), for a segment of `groups` (n,), such as people.

        When none is empty, the oldest of the largest group gives way. So an hour of one person
        does not wipe out the others.
        """
        written, held = self._written[streams], self._groups[streams]
        ordered = torch.cat([held, groups[:, None]], 1).sort(1).values
        sizes = torch.searchsorted(ordered, held, right=True) - torch.searchsorted(ordered, held)
        now = written.amax(1) + 1
        may_go = (sizes == sizes.amax(1, keepdim=True)) | (written == 0)
        slots = torch.where(may_go, written, now[:, None]).argmin(1)
        self._written[streams, slots], self._groups[streams, slots] = now, groups
        self._count()
        return slots

    def state_dict(self) -> State:
        return {"written": self._written.clone(), "groups": self._groups.clone()}

    def load_state_dict(self, state: State) -> None:
        self._written, self._groups = state["written"].clone(), state["groups"].clone()
        self._count()

    def _count(self) -> None:
        self.used = max(1, int((self._written > 0).sum(1).max()))

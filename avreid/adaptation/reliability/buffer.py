"""A fixed number of places for past segments, shared out evenly between people."""

import torch
from torch import Tensor

from avreid._internal.tensors import State
from avreid.adaptation.protocols import NOBODY


class ClassBalancedBuffer:
    """Decides where each stream's next segment goes. Others keep the contents, by slot."""

    def __init__(self, streams: int, capacity: int, device: torch.device) -> None:
        # When each slot was written, from 1; 0 while it is empty.
        self._written = torch.zeros(streams, capacity, dtype=torch.long, device=device)
        self.people = torch.zeros_like(self._written)
        self._groups = torch.zeros_like(self._written)
        # ClassBalancedBuffer fill from the front, so the rest can be left out of every sum.
        self.used = 1

    def claim(self, streams: Tensor, people: Tensor, paired: Tensor) -> Tensor:
        """A slot (n,) in each of `streams` (n,), for a segment of `people` (n,).

        When none is empty, the oldest of the largest group gives way. So an hour of one person
        does not wipe out the others. Segments that are not `paired` (n,), and so have no teacher,
        all share one group.
        """
        groups = people.masked_fill(~paired, NOBODY)
        written, held = self._written[streams], self._groups[streams]
        sizes = (held[:, :, None] == held[:, None]).sum(2) + (held == groups[:, None])
        now = written.amax(1) + 1
        may_go = (sizes == sizes.amax(1, keepdim=True)) | (written == 0)
        slots = torch.where(may_go, written, now[:, None]).argmin(1)
        self._written[streams, slots] = now
        self._groups[streams, slots], self.people[streams, slots] = groups, people
        self._count()
        return slots

    def state_dict(self) -> State:
        state = {"written": self._written, "groups": self._groups, "people": self.people}
        return {name: values.clone() for name, values in state.items()}

    def load_state_dict(self, state: State) -> None:
        self._written, self._groups = state["written"].clone(), state["groups"].clone()
        self.people = state["people"].clone()
        self._count()

    def _count(self) -> None:
        self.used = max(1, int((self._written > 0).sum(1).max()))

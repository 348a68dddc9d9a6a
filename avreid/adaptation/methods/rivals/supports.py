"""The store that T3A and TDA share: each person's test segments with the lowest entropy."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid._internal.tensors import State
from avreid.adaptation.methods.rivals.affine import entropy
from avreid.adaptation.protocols import View
from avreid.errors import SettingsError


@dataclass(frozen=True)
class Candidate:
    """Each stream's segment, as a frozen classifier labels it."""

    vector: Tensor  # (streams, width)
    label: Tensor  # (streams,)
    entropy: Tensor  # (streams,); infinite where the segment must not be stored

    @classmethod
    def of(cls, vector: Tensor, view: View, teacher: View, knows: Tensor) -> Self:
        label = teacher.frozen.argmax(1)
        usable = view.present & teacher.present & knows[label]
        return cls(vector, label, entropy(teacher.frozen)).where(usable)

    def where(self, allowed: Tensor) -> Self:
        return type(self)(self.vector, self.label, self.entropy.masked_fill(~allowed, torch.inf))


class Supports:
    """`vectors` (streams, people, slots, width) and their `entropies` (streams, people, slots).

    An empty slot has a zero vector and infinite entropy.
    """

    def __init__(self, vectors: Tensor, entropies: Tensor, keep: int) -> None:
        if keep < 1:
            raise SettingsError(f"keep must be at least 1; got {keep}.")
        self._keep = keep
        self.load_state_dict({"vectors": vectors, "entropies": entropies})

    def place(self, candidate: Candidate) -> tuple[Tensor, Tensor, Tensor]:
        """The indices (stream, person, slot) of the supports that the candidates would replace."""
        streams = torch.arange(len(candidate.label), device=candidate.label.device)
        worst, slot = self.entropies[streams, candidate.label].max(1)
        kept = candidate.entropy < worst
        return streams[kept], candidate.label[kept], slot[kept]

    def add(self, candidate: Candidate) -> Tensor:
        """Store the candidates that beat their person's worst support. Returns where (streams,)."""
        streams, *_ = place = self.place(candidate)
        self.vectors[place] = candidate.vector[streams]
        self.entropies[place] = candidate.entropy[streams]
        self._make_room()
        return torch.zeros_like(candidate.label, dtype=torch.bool).index_fill_(0, streams, True)

    def state_dict(self) -> State:
        return {"vectors": self.vectors, "entropies": self.entropies}

    def load_state_dict(self, state: State) -> None:
        self.vectors, self.entropies = state["vectors"], state["entropies"]
        self._make_room()

    def _make_room(self) -> None:
        """Slots are added as needed, since most people never fill theirs."""
        slots = self.entropies.shape[2]
        if slots < self._keep and self.entropies.isfinite().all(2).any():
            added = min(slots, self._keep - slots)
            self.vectors = F.pad(self.vectors, (0, 0, 0, added))
            self.entropies = F.pad(self.entropies, (0, added), value=torch.inf)

"""The latest segments that were learned from, by person.

A method's own state is tied to one set of people. When that set changes, replaying these
segments through a fresh method restores what was learned, for any method. A person's segments
with a voice only, a face only, and both are capped apart, so that a long phone call cannot push
out the segments in which one modality taught the other.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from avreid._internal.tensors import State, join, part
from avreid.features.protocols import Rows
from avreid.modality import MODALITIES, Modality, Pair, each
from avreid.runs.tensor_files import split_rows, stack_rows

SEGMENTS_PER_KIND = 32


@dataclass(frozen=True)
class Entry:
    step: int
    # Whom the segment was put down to first, then anyone whom either modality ranked top.
    people: tuple[str, ...]
    features: Pair[Rows]
    # A conversation's turn, whose speaker passed the gate on more evidence than these features.
    linked: bool = False


class Journal:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._by_kind: dict[tuple[object, ...], deque[Entry]] = {}
        for entry in entries:
            self.add(entry)

    def __iter__(self) -> Iterator[Entry]:
        """Oldest first."""
        return iter(
            sorted((e for entries in self._by_kind.values() for e in entries), key=lambda e: e.step)
        )

    def add(self, entry: Entry) -> None:
        kind = entry.people[0], *(len(rows) > 0 for rows in entry.features)
        self._by_kind.setdefault(kind, deque(maxlen=SEGMENTS_PER_KIND)).append(entry)

    def among(self, people: Iterable[str]) -> Journal:
        """The entries that involve nobody else."""
        known = set(people)
        return Journal(entry for entry in self if known.issuperset(entry.people))

    def pack(self) -> tuple[list[Any], State]:
        """Plain data and tensors, for a file."""
        entries = list(self)
        tensors = join({m: stack_rows([e.features.of(m) for e in entries]) for m in MODALITIES})
        return [[entry.step, entry.people, entry.linked] for entry in entries], tensors

    @classmethod
    def unpack(cls, index: list[Any], tensors: State) -> Self:
        def rows(modality: Modality) -> list[Rows]:
            if stacked := part(tensors, modality):
                return split_rows(stacked)
            # Format 1 had a tensor for each entry.
            return [tensors[f"{number}.{modality}"].numpy() for number in range(len(index))]

        return cls(
            Entry(step, tuple(people), Pair(audio, video), *linked)
            for (step, people, *linked), audio, video in zip(index, *each(rows), strict=True)
        )

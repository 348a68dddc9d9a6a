"""The labelled segments that a run is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from avreid.data.discovery import natural_order
from avreid.data.recording import NO_CONDITION
from avreid.data.segments import Segment
from avreid.errors import DataError, listing
from avreid.features.protocols import Rows
from avreid.modality import ABSENCE, Modality, Pair, each


@dataclass(frozen=True)
class Enrolment:
    """Segments, and for each its rows (rows, dim) in both modalities."""

    segments: list[Segment]
    features: Pair[list[Rows]]

    def __repr__(self) -> str:
        return f"<Enrolment of {len(self.people)} people in {len(self.segments)} segments>"

    @classmethod
    def empty(cls) -> Enrolment:
        return cls([], Pair([], []))

    @cached_property
    def people(self) -> list[str]:
        """A person's place in this list is their class."""
        return sorted({segment.person for segment in self.segments}, key=natural_order)

    @cached_property
    def labels(self) -> Tensor:
        """(segments,)"""
        numbers = {person: number for number, person in enumerate(self.people)}
        return torch.tensor(
            [numbers[segment.person] for segment in self.segments], dtype=torch.long
        )

    def counts(self, modality: Modality) -> Tensor:
        """Rows per segment, (segments,)."""
        return torch.tensor([len(rows) for rows in self.features.of(modality)], dtype=torch.long)

    def rows(self, modality: Modality) -> Tensor:
        """All segments' rows, (rows, dim). A modality that nobody has counts as one-dimensional."""
        present = [rows for rows in self.features.of(modality) if len(rows)]
        return torch.from_numpy(np.concatenate(present)) if present else torch.zeros(0, 1)

    def embeddings(self, modality: Modality) -> tuple[Tensor, Tensor]:
        """The mean row (n, dim) and the label (n,) of each segment that has the modality."""
        means = [rows.mean(0) for rows in self.features.of(modality) if len(rows)]
        stacked = torch.from_numpy(np.stack(means)) if means else torch.zeros(0, 1)
        return stacked, self.labels[self.counts(modality) > 0]

    def people_with(self, modality: Modality) -> set[str]:
        pairs = zip(self.segments, self.features.of(modality), strict=True)
        return {segment.person for segment, rows in pairs if len(rows)}

    def select(self, indices: Sequence[int]) -> Enrolment:
        features = each(lambda modality: [self.features.of(modality)[i] for i in indices])
        return Enrolment([self.segments[i] for i in indices], features)

    def without(self, people: set[str]) -> Enrolment:
        return self.select([i for i, s in enumerate(self.segments) if s.person not in people])

    def __add__(self, other: Enrolment) -> Enrolment:
        features = each(lambda modality: self.features.of(modality) + other.features.of(modality))
        return Enrolment(self.segments + other.segments, features)

    def require_usable(self, only: Modality | None = None) -> None:
        usable = self.people_with("audio") | self.people_with("video")
        if unusable := [person for person in self.people if person not in usable]:
            files = dict.fromkeys(s.recording.path for s in self.segments if s.person in unusable)
            lack = ABSENCE.of(only) if only else " and ".join(ABSENCE)
            raise DataError(
                f"No usable enrolment for {listing(unusable)}: there is {lack}"
                f" in the enrolment segments of {listing(files, 3)}."
            )


def require_two_people(people: Sequence[str], condition: str = NO_CONDITION) -> None:
    if len(people) < 2:
        where = "" if condition == NO_CONDITION else f" in condition {condition}"
        raise DataError(
            f"Telling people apart needs at least two; found only {listing(people) or 'none'}"
            f"{where}."
        )

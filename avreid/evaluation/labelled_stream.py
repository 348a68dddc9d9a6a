"""Test segments with their ground truth. Methods get the observations, and nothing else."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch

from avreid.adaptation.protocols import Observation, Setup, View
from avreid.adaptation.views import make_views
from avreid.config.schema import Stream
from avreid.data.segments import Segment
from avreid.evaluation.streams import Indices, Plan, first_appearances, numbered, plan_streams
from avreid.features.protocols import Rows, absent
from avreid.modality import Pair, each

STRANGER = -1


@dataclass(frozen=True)
class LabelledStream:
    segments: Sequence[Segment]
    people: Sequence[str]
    views: Pair[View]  # along the segments, then one that is absent
    labels: Indices  # (segments,): places in `people`, or STRANGER
    conditions: Indices  # (segments,)
    plan: Plan

    @classmethod
    def build(
        cls,
        setup: Setup,
        people: Sequence[str],
        segments: Sequence[Segment],
        features: Pair[list[Rows]],
        stream: Stream,
    ) -> Self:
        numbers = {person: number for number, person in enumerate(people)}
        conditions = numbered([segment.condition for segment in segments])
        plan = plan_streams(
            numbered([s.person for s in segments]), conditions, stream, setup.settings.seed
        )
        views = make_views(setup, each(lambda modality: [*features.of(modality), absent()]))
        labels = np.array([numbers.get(segment.person, STRANGER) for segment in segments])
        return cls(segments, people, views, labels, conditions, plan)

    def __repr__(self) -> str:
        return "<LabelledStream of {} steps in {} orders>".format(*self.plan.shown.shape)

    @property
    def truth(self) -> Indices:
        """The right answer for audio, video and fused: (3, steps, orders)."""
        return self.labels[np.stack([self.plan.speaking, self.plan.shown, self.plan.shown])]

    @cached_property
    def first_appearances(self) -> np.ndarray:
        """(steps, orders). Conditions may be copies of one take, so the same person, file name
        and time in another condition counts as seen."""
        # Within a condition, files of one name are different takes, as in a folder for each day.
        takes, namesakes = [], Counter[object]()
        for segment in self.segments:
            take = segment.person, segment.recording.path.stem, segment.start
            namesakes[take, segment.condition] += 1
            takes.append((take, namesakes[take, segment.condition]))
        return first_appearances(numbered(takes)[self.plan.shown])

    def observations(self, orders: slice) -> Iterator[Observation]:
        device = self.views.audio.rows.device
        audio, video = (
            torch.as_tensor(indices[:, orders], device=device) for indices in self.plan.received
        )
        for step in range(len(audio)):
            yield Pair(self.views.audio.take(audio[step]), self.views.video.take(video[step]))

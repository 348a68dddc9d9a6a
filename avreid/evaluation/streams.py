"""The orders in which test segments arrive, and the faults laid over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from avreid.config.schema import Stream
from avreid.errors import DataError
from avreid.modality import Pair

Indices = NDArray[np.int64]
# As an index this is the last of the views, which `LabelledStream` keeps empty.
MISSING = -1


@dataclass(frozen=True)
class Plan:
    """Indices into the test segments, all (steps, orders)."""

    shown: Indices  # the segment that the step is about
    speaking: Indices  # the segment that its voice is taken from
    received: Pair[Indices]  # the same, but MISSING where a fault removed the modality


def plan_streams(people: Indices, conditions: Indices, settings: Stream, seed: int) -> Plan:
    """Plan for segments with these people and conditions (segments,), in recorded order.

    Each order has its own generator, so it is the same however many others there are.
    """
    columns = []
    for order in range(settings.orders):
        rng = np.random.default_rng([seed, order])
        shown = _arrange(people, conditions, settings, rng)
        columns.append((shown, *_add_faults(shown, people, conditions, settings, rng)))
    shown, speaking, audio, video = (
        np.stack(column, axis=1) for column in zip(*columns, strict=True)
    )
    return Plan(shown, speaking, Pair(audio, video))


def first_appearances(takes: Indices) -> NDArray[np.bool_]:
    """Where each order of `takes` (steps, orders) meets a take for the first time."""
    first = np.zeros(takes.shape, bool)
    for order, column in enumerate(takes.T):
        first[np.unique(column, return_index=True)[1], order] = True
    return first


def numbered(values: Sequence[Any]) -> Indices:
    """Equal values get equal numbers, in order of first appearance."""
    return np.asarray(pd.Series(values).factorize()[0], np.int64)


def _arrange(
    people: Indices, conditions: Indices, settings: Stream, rng: np.random.Generator
) -> Indices:
    everything = np.arange(len(people))
    match settings.kind:
        case "recorded":
            return everything
        case "bursty" | "continual":
            groups = people if settings.kind == "bursty" else conditions
            shuffled, turn = rng.permutation(everything), rng.permutation(groups.max() + 1)
            return shuffled[np.argsort(turn[groups[shuffled]], kind="stable")]
        case "long":
            return _cycle(everything, settings.length, rng)
        case "skewed" if len(np.unique(people)) > 1:
            dominant = people == rng.choice(np.unique(people))
            share = round(settings.dominance * len(people))
            parts = (
                _cycle(everything[dominant], share, rng),
                _cycle(everything[~dominant], len(people) - share, rng),
            )
            return rng.permutation(np.concatenate(parts))
    return rng.permutation(everything)


def _cycle(indices: Indices, length: int, rng: np.random.Generator) -> Indices:
    """`length` draws that repeat an index only after all have been used."""
    return np.concatenate([rng.permutation(indices) for _ in range(length // len(indices) + 1)])[
        :length
    ]


def _add_faults(
    shown: Indices, people: Indices, conditions: Indices, settings: Stream, rng: np.random.Generator
) -> tuple[Indices, Indices, Indices]:
    swapped, no_audio, no_video = rng.random((3, len(shown))) < np.array(
        [[settings.wrong_voice], [settings.missing_audio], [settings.missing_video]]
    )
    speaking = shown.copy()
    for step in np.flatnonzero(swapped):
        others = np.flatnonzero(
            (people != people[shown[step]]) & (conditions == conditions[shown[step]])
        )
        if not len(others):
            raise DataError("stream.wrong_voice needs test segments of at least two people.")
        speaking[step] = rng.choice(others)
    if settings.lose:
        (no_audio if settings.lose == "audio" else no_video)[len(shown) // 2 :] = True
    return speaking, np.where(no_audio, MISSING, speaking), np.where(no_video, MISSING, shown)

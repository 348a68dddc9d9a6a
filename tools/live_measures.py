"""Scoring what a live session announced against the truth."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from avreid.conversation.draft import Taught
from avreid.conversation.live_updates import Update
from avreid.conversation.tables import merged
from avreid.evaluation.diarization_error import COLLAR, Stretch, count_errors

# A true turn goes on through a pause of this many seconds.
_PAUSE = 0.5


def shown(updates: Sequence[Update]) -> list[Stretch]:
    """Each face under the label that it had from one update to the next."""
    return [
        Stretch(now.time, then.time, face.label)
        for now, then in pairwise(updates)
        for face in now.faces
        if face.label
    ]


def first_said(updates: Sequence[Update]) -> list[Stretch]:
    """Each moment of speech under the first label that it was given. Speech that is announced
    without one counts as wrong, once it is finished."""
    said, done = [], 0.0
    for update in updates:
        turns = [*update.turns, *(turn for turn in update.speaking if turn.label)]
        said += [Stretch(max(t.start, done), t.end, t.label or "?") for t in turns if t.end > done]
        done = max([done, *(turn.end for turn in turns)])
    return said


def finished(updates: Sequence[Update]) -> list[Stretch]:
    return [Stretch(t.start, t.end, t.label or "?") for update in updates for t in update.turns]


def errors(
    truth: Sequence[Stretch], answer: Iterable[Stretch], enrolled: Collection[str]
) -> np.ndarray:
    """Wrong and true seconds, as `avreid score` counts them in a timeline."""
    parts = np.sum([*count_errors(truth, _joined(answer), {*enrolled, "?"}).values()], 0)
    return np.array([parts[1:4].sum(), parts[0]])


def delays(
    updates: Sequence[Update], truth: Sequence[Stretch], enrolled: Collection[str], kind: str
) -> Iterator[float]:
    """From the start of each enrolled person's appearance or turn to the first update that names
    them for it. Infinite if none does."""
    for start, end, person in _joined(truth):
        if person in enrolled:
            times = (u.time for u in updates if _names(u, Stretch(start, end, person), kind))
            yield next(times, np.inf) - start


def named_share(answer: Iterable[Stretch], enrolled: Collection[str]) -> np.ndarray:
    """The seconds under an enrolled name, and under any label."""
    lengths = [(s.end - s.start, s.label in enrolled) for s in _joined(answer)]
    return np.array([sum(s for s, named in lengths if named), sum(s for s, _ in lengths)])


def wrongly_named(
    answer: Iterable[Stretch], truth: Sequence[Stretch], enrolled: Collection[str]
) -> np.ndarray:
    """The seconds under the name of somebody who was not there then, and under any label."""
    true = _joined(Stretch(start - COLLAR, end + COLLAR, who) for start, end, who in truth)
    named, total = named_share(said := _joined(answer), enrolled)
    pairs = ((a, b) for a in said for b in true if a.label == b.label and a.label in enrolled)
    right = sum(max(0, min(a.end, b.end) - max(a.start, b.start)) for a, b in pairs)
    return np.array([named - right, total])


def wrongly_taught(taught: Sequence[Taught], truth: Sequence[Stretch]) -> np.ndarray:
    """The turns that taught the method a name that was not their speaker's, and all of them."""
    wrong = 0
    for _, start, end, answer in taught:
        theirs = (min(end, s.end) - max(start, s.start) for s in truth if s.label == answer.person)
        wrong += sum(max(0, overlap) for overlap in theirs) < (end - start) / 4
    return np.array([wrong, len(taught)])


def _names(update: Update, true: Stretch, kind: str) -> bool:
    if update.time < true.start:
        return False
    if kind == "seen":
        return update.time <= true.end and any(face.person == true.label for face in update.faces)
    return any(
        turn.person == true.label and turn.start < true.end and turn.end > true.start
        for turn in (*update.turns, *update.speaking)
    )


def _joined(stretches: Iterable[Stretch]) -> list[Stretch]:
    spans = defaultdict(list)
    for start, end, label in stretches:
        spans[label].append((start, end))
    return [Stretch(*span, label) for label, own in spans.items() for span in merged(own, _PAUSE)]

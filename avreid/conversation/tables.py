"""The answer as tables: who is seen and heard when, under their final names and labels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any

import numpy as np
import pandas as pd

from avreid.conversation.draft import Draft, Sighted, Taught
from avreid.conversation.extraction import Source
from avreid.conversation.participants import Identity, Participant, Track
from avreid.media.sound import Span

# Somebody who is unseen or silent for less than this many seconds has not stopped.
_BRIDGED = 0.5
_HALF_A_FRAME = 0.04
# A track that is never detected again is believed for this many seconds more.
_UNCONFIRMED = 1.0

_WHO = ["person", "stranger"]
_COLUMNS = {
    "timeline": [
        *("path", "start", "end", "person", "confidence", "status", "seen", "heard"),
        *("stranger", "visible", "speaking"),
    ],
    "faces": ["path", "time", "track", *_WHO, "x", "y", "width", "height", "speaking"],
    "speech": ["path", "start", "end", *_WHO, "track", "probability"],
    "people": ["path", *_WHO, "seconds_seen", "seconds_heard", "turns"],
}


@dataclass(frozen=True, repr=False)
class Tables:
    """docs/identify.md describes the columns. A missing name or label is an empty string."""

    timeline: pd.DataFrame
    faces: pd.DataFrame
    speech: pd.DataFrame
    people: pd.DataFrame
    sources: list[Source]
    enrolled: list[str]
    # For each source, the linked turns that the method was offered.
    taught: list[list[Taught]]


def tabulate(
    recordings: Sequence[tuple[Source, Draft]],
    enrolled: Sequence[Identity],
    numbers: Mapping[Identity, int],
) -> Tables:
    """`numbers` are those that strangers have been given already."""
    labels = {identity: ("", f"stranger-{number}") for identity, number in numbers.items()}
    labels |= {identity: (identity.name or "", "") for identity in enrolled}
    unused = count(max(numbers.values(), default=0) + 1)
    rows: dict[str, list[Any]] = {name: [] for name in _COLUMNS}
    for source, draft in recordings:
        presence = _Presence(draft)
        for identity in presence.identities:
            labels[identity] = labels.get(identity) or ("", f"stranger-{next(unused)}")
        path = str(source.path)
        rows["timeline"] += [(path, *row) for row in presence.timeline(labels)]
        rows["speech"] += [(path, *row) for row in presence.speech(labels)]
        rows["people"] += [(path, *labels[i], *presence.totals(i)) for i in presence.identities]
        rows["faces"] += [frame.assign(path=path) for frame in presence.faces(labels)]
    faces = rows.pop("faces") or [pd.DataFrame(columns=_COLUMNS["faces"])]
    return Tables(
        **{name: pd.DataFrame(own, columns=_COLUMNS[name]).round(4) for name, own in rows.items()},
        faces=pd.concat(faces, ignore_index=True)[_COLUMNS["faces"]],
        sources=[source for source, _ in recordings],
        enrolled=[identity.name or "" for identity in enrolled],
        taught=[draft.taught for _, draft in recordings],
    )


def merged(spans: Iterable[Span], gap: float = 0.0) -> list[Span]:
    """Sorted, with those that overlap or lie within `gap` of each other joined."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + gap:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((round(float(start), 3), round(float(end), 3)))
    return joined


def _identity(participant: Participant | None) -> Identity | None:
    return participant.current().identity if participant else None


def _confidence(participant: Participant | None) -> float:
    return participant.current().confidence if participant else 0.0


class _Presence:
    """One recording's stretches, by identity."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._end = draft, round(draft.end, 3)
        seen, heard = defaultdict(list), defaultdict(list)
        # (start, end, value): how sure each name is, and how sure that it is their speech.
        self._names: defaultdict[Identity, list[tuple[float, ...]]] = defaultdict(list)
        self._turns: defaultdict[Identity, list[tuple[float, ...]]] = defaultdict(list)
        self._sighted = [
            (Sighted(track, times[kept], boxes[kept]), identity)
            for track, times, boxes in draft.sighted
            if (identity := _identity(track.owner))
            and (kept := times <= track.last_detected + _UNCONFIRMED).any()
        ]
        self._tracks: dict[Track, int] = {}
        photo = all(len(sighted.times) == 1 and not sighted.times[0] for sighted in draft.sighted)
        for (track, times, _), identity in self._sighted:
            self._tracks.setdefault(track, track.number or len(self._tracks) + 1)
            start, end = max(0, times[0] - _HALF_A_FRAME), times[-1] + _HALF_A_FRAME
            end = self._end if self._end - end < (1 if photo else _BRIDGED / 2) else end
            seen[identity].append((start, end))
            self._names[identity].append((start, end, _confidence(track.owner)))
        for start, end, speaker, probability, _ in draft.spoken:
            if who := _identity(speaker):
                heard[who].append((start, end))
                self._names[who].append((start, end, _confidence(speaker)))
                self._turns[who].append((start, end, probability))
        self.identities = sorted(self._names, key=lambda identity: min(self._names[identity]))
        self._seen, self._heard = (
            {i: np.reshape(merged(spans[i], _BRIDGED), (-1, 2)) for i in self.identities}
            for spans in (seen, heard)
        )

    def totals(self, identity: Identity) -> tuple[float, float, int]:
        seen, heard = self._seen[identity], self._heard[identity]
        return float(np.diff(seen).sum()), float(np.diff(heard).sum()), len(heard)

    def timeline(self, labels: dict[Identity, tuple[str, str]]) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = []
        for identity in self.identities:
            seen, heard = self._seen[identity], self._heard[identity]
            person, stranger = labels[identity]
            edges = np.unique(np.concatenate([seen, heard]))
            middles = (edges[1:] + edges[:-1]) / 2
            confidences = _means(self._names[identity], edges)
            speakers = _means(self._turns[identity], edges)
            states = zip(_within(seen, middles), _within(heard, middles), strict=True)
            for index, (visible, speaking) in enumerate(states):
                if visible or speaking:
                    confidence = confidences[index] * (speakers[index] if speaking else 1)
                    status = "named" if person else "unknown"
                    rows.append(
                        (
                            *(*edges[index : index + 2], person, confidence, status),
                            *(person * visible, person * speaking, stranger, visible, speaking),
                        )
                    )
        busy = [(0.0, 0.0), *merged(row[:2] for row in rows), (self._end, self._end)]
        gaps = ((before[1], after[0]) for before, after in pairwise(busy))
        rows += [
            (a, b, "", 0.0, "nobody", "", "", "", 0, 0)
            for a, b in gaps
            if b - a > 2 * _HALF_A_FRAME
        ]
        return sorted(rows, key=lambda row: row[:2])

    def speech(self, labels: dict[Identity, tuple[str, str]]) -> Iterator[tuple[Any, ...]]:
        for start, end, speaker, probability, track in self._draft.spoken:
            if identity := _identity(speaker):
                number = self._tracks.get(track, "") if track else ""
                yield round(start, 3), round(end, 3), *labels[identity], number, probability

    def faces(self, labels: dict[Identity, tuple[str, str]]) -> Iterator[pd.DataFrame]:
        """At most one table."""
        parts: list[tuple[Any, tuple[str, str]]] = []
        for (track, times, boxes), identity in self._sighted:
            speaking = _within(self._heard[identity], times)
            columns: list[Any] = [
                times.round(3),
                np.full(len(times), self._tracks[track]),
                speaking,
            ]
            parts.append((np.column_stack([*columns, boxes.round()]), labels[identity]))
        if parts:
            names = ["time", "track", "speaking", "x", "y", "width", "height"]
            table = pd.DataFrame(np.concatenate([values for values, _ in parts]), columns=names)
            counts = [len(values) for values, _ in parts]
            table[_WHO] = np.array([who for _, who in parts], "O").repeat(counts, axis=0)
            yield table.astype(dict.fromkeys(names[1:], int)).sort_values(["time", "track"])


def _within(spans: np.ndarray, times: np.ndarray) -> list[int]:
    """1 for each time that lies in one of the sorted, separate spans (n, 2), else 0."""
    return list(map(int, spans.ravel().searchsorted(times, "right") % 2))


def _means(values: Sequence[tuple[float, ...]], edges: np.ndarray) -> list[float]:
    """Between consecutive edges, the mean over time of (start, end, value)s; 1 where none is."""
    sums, seconds = np.zeros(len(edges)), np.zeros(len(edges))
    for start, end, value in values:
        first, last = edges.searchsorted([start, end]).tolist()
        for index in range(max(0, first - 1), min(last, len(edges) - 1)):
            overlap = min(end, edges[index + 1]) - max(start, edges[index])
            sums[index] += overlap * value
            seconds[index] += overlap
    # A bridged gap has no values of its own.
    usual = sums.sum() / seconds.sum() if seconds.any() else 1.0
    return list(((sums + 1e-9 * usual) / (seconds + 1e-9)).clip(0, 1))

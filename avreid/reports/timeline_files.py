"""The files that `identify` writes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from avreid._internal.storage import open_text
from avreid.data.segments import Segment
from avreid.features.probing import Faults
from avreid.modality import MODALITIES
from avreid.reports.page import write_page
from avreid.reports.table import Table
from avreid.reports.turns import Timeline, Turn, clock
from avreid.runs.answer import Answer
from avreid.runtime.outputs import csv_rows

TIMELINE_COLUMNS = ("path", "start", "end", "person", "confidence", "status", "seen", "heard")
_AUDITED = (
    "top1",
    "top1_posterior",
    "top2",
    "top2_posterior",
    "taught",
    "teacher",
    "strength",
    "why_not",
)
AUDIT_COLUMNS = (
    "step",
    "path",
    "start",
    "end",
    "status",
    "person",
    *(f"{m}_{c}" for m in MODALITIES for c in _AUDITED),
)


def timeline_row(segment: Segment, answer: Answer) -> list[Any]:
    place = str(segment.recording.path), segment.start, segment.end
    return [
        *place,
        answer.person,
        round(answer.confidence, 4),
        answer.status,
        answer.seen,
        answer.heard,
    ]


def audit_row(step: int, segment: Segment, answer: Answer) -> Iterator[Any]:
    yield from (
        step,
        str(segment.recording.path),
        segment.start,
        segment.end,
        answer.status,
        answer.person,
    )
    for top, learning in zip(answer.top, answer.learning, strict=True):
        entries = [
            cell for person, posterior in top.items() for cell in (person, round(posterior, 4))
        ]
        yield from [*entries, None, None, None, None][:4]
        yield from (learning.person, learning.teacher, round(learning.strength, 4), learning.reason)


def totals_table(timelines: Sequence[Timeline]) -> Table:
    seconds: defaultdict[str, float] = defaultdict(float)
    turns: Counter[str] = Counter()
    for timeline in timelines:
        ends = {(turn.person, turn.end) for turn in timeline.turns}
        for turn in timeline.turns:
            seconds[_label(turn)] += turn.end - turn.start
            turns[_label(turn)] += (turn.person, turn.start) not in ends
    rows = [
        [label, clock(seconds[label]), str(turns[label])]
        for label in sorted(seconds, key=lambda p: -seconds[p])
    ]
    note = f"Out of {clock(sum(timeline.end for timeline in timelines))} of footage."
    return Table("totals", "Time present", note, ["person", "time", "appearances"], rows)


def write_timelines(folder: Path, timelines: Sequence[Timeline], faults: Faults) -> None:
    """RTTM, subtitles, the report, and the list of files that could not be read."""
    with open_text(folder / "timeline.rttm") as rttm:
        for timeline in timelines:
            rttm.writelines(timeline.rttm())
            path = folder / "subtitles" / f"{timeline.key}.vtt"
            path.parent.mkdir(parents=True, exist_ok=True)
            with open_text(path) as subtitles:
                subtitles.writelines(timeline.webvtt())
    if faults:
        with csv_rows(folder / "unreadable.csv", ("path", "cause")) as write_row:
            for path, cause in faults.items():
                write_row((str(path), cause))
    files = [
        {"title": Path(t.key).with_name(t.path.name), "end": t.end, "lanes": _lanes(t)}
        for t in timelines
    ]
    write_page(
        folder / "report.html",
        "timeline.html",
        totals=totals_table(timelines),
        files=files,
        faults=faults.values(),
        clock=clock,
    )


def _lanes(timeline: Timeline) -> list[tuple[str, list[Turn]]]:
    lanes = defaultdict(list)
    for turn in sorted(timeline.turns, key=lambda turn: turn.person is None):
        lanes[_label(turn)].append(turn)
    return list(lanes.items())


def _label(turn: Turn) -> str:
    return turn.person or "(unknown)"

"""The conversation report: a page on which to check the answer and name the strangers."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from avreid._internal.progress import progress
from avreid.conversation.extraction import Source
from avreid.conversation.tables import Tables
from avreid.data.recording import MAX_NAME
from avreid.features.file_jobs import Faults
from avreid.reports.doubts import Stretch, stretches
from avreid.reports.exports import Lane, labels, lanes
from avreid.reports.page import inlined, write_page
from avreid.reports.samples import portraits, voice_samples
from avreid.reports.timeline_media import copy_links, links, media_kind, thumbnails

# The page moves a box in a straight line between samples that are this many seconds apart.
_BOX_STEP = 0.2
# Stretches are listed for checking if they are less sure than this, up to this many.
_SURE, _MOST_DOUBTS = 0.99, 200
_NEW_RUN = "people"
_SCRIPTS = ("timeline_player.js", "timeline_lanes.js", "timeline_people.js")


@dataclass(frozen=True)
class ReportOptions:
    """`folder` is where the output will finally lie, and `run` is None if nobody was enrolled."""

    folder: Path
    run: Path | None = None
    # Whether to store thumbnails and playable copies.
    pictures: bool = False
    notices: Sequence[str] = ()


def totals(people: pd.DataFrame) -> pd.DataFrame:
    """Seconds seen, seconds heard and turns by name or label. Whoever speaks most comes first."""
    sums = people.groupby(labels(people), sort=False)[["seconds_seen", "seconds_heard", "turns"]]
    return sums.sum().sort_values("seconds_heard", ascending=False, kind="stable")


def write_report(
    stage: Path, tables: Tables, faults: Faults, keys: dict[Path, str], options: ReportOptions
) -> None:
    people = totals(tables.people)
    numbers = {label: number for number, label in enumerate(people.index)}
    timelines, speech, faces = (
        dict(list(table.groupby("path")))
        for table in (tables.timeline, tables.speech, tables.faces)
    )
    recordings, rated = [], []
    with progress("Writing the report", len(tables.sources)) as advance:
        for index, source in enumerate(tables.sources):
            path, key = str(source.path), keys[source.path]
            timeline = timelines.get(path, tables.timeline[:0])
            own = sorted(lanes(timeline), key=lambda lane: numbers[lane.label])
            rated += [
                (s, index) for s in _stretches_of(own, timeline, speech.get(path, timeline[:0]))
            ]
            copies = copy_links(source, key, stage) if options.pictures else []
            recordings.append(
                _describe(source, key)
                | {
                    "links": copies + links(source, options.folder),
                    "lanes": [(numbers[lane.label], lane.seen, lane.heard) for lane in own],
                    "tracks": list(_tracks(faces[path], numbers)) if path in faces else [],
                }
            )
            advance(1)

    squares, voices = dict(portraits(tables)), voice_samples(rated)
    stored = dict(thumbnails(squares, tables.sources)) if options.pictures else {}
    strangers = set(tables.people["stranger"])
    cards = [
        {"number": numbers[label], "label": label, "stranger": label in strangers}
        | {"seen": seen, "heard": heard, "turns": turns, "voice": voices.get(label)}
        | {"portrait": squares.get(label), "thumbnail": stored.get(label)}
        for label, seen, heard, turns in people.itertuples()
    ]
    doubts = sorted(pair for pair in rated if pair[0].sureness < _SURE)
    run = options.run.absolute() if options.run else _NEW_RUN
    write_page(
        stage / "report.html",
        "timeline.html",
        style=inlined("timeline.css"),
        script=inlined(*_SCRIPTS),
        labels=list(numbers),
        numbers=numbers,
        recordings=recordings,
        recorded=any(recording["links"] for recording in recordings),
        cards=cards,
        doubts=doubts[:_MOST_DOUBTS],
        unlisted=len(doubts[_MOST_DOUBTS:]),
        enrolled=tables.enrolled,
        max_name=MAX_NAME,
        command=shlex.join(["avreid", "enrol", str(run), "--from", str(options.folder), "--names"]),
        options=options,
        faults=list(faults.values()),
        clock=_clock,
    )


def _clock(seconds: float) -> str:
    """As players show it: 2:03, or 1:02:03."""
    hours, rest = divmod(int(seconds), 3600)
    minutes = f"{hours}:{rest // 60:02}" if hours else rest // 60
    return f"{minutes}:{rest % 60:02}"


def _describe(source: Source, key: str) -> dict[str, Any]:
    return {
        "title": str(Path(key).parent / source.path.name),
        "kind": media_kind(source),
        "seconds": source.seconds,
        "size": source.size,
        "rotation": source.rotation,
        "damage": list(source.damage),
    }


def _stretches_of(
    people: list[Lane], timeline: pd.DataFrame, speech: pd.DataFrame
) -> Iterator[Stretch]:
    rows, turns = (dict(list(table.groupby(labels(table)))) for table in (timeline, speech))
    for lane in people:
        yield from stretches(lane, rows[lane.label], turns.get(lane.label, speech[:0]))


def _tracks(faces: pd.DataFrame, numbers: dict[str, int]) -> Iterator[tuple[int, list[Any]]]:
    """The person's number, and rows of (time, x, y, width, height)."""
    for (_, label), rows in faces.groupby([faces["track"], labels(faces)]):
        kept = np.diff(rows["time"] // _BOX_STEP, prepend=-1) > 0
        kept[-1] = True
        boxes = rows.loc[kept, ["time", "x", "y", "width", "height"]]
        yield numbers[label], list(boxes.itertuples(index=False, name=None))

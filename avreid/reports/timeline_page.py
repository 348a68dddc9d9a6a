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
from avreid.features.probing import Faults
from avreid.reports.doubts import Stretch, stretches
from avreid.reports.exports import Lane, lanes
from avreid.reports.page import inlined, write_page
from avreid.reports.timeline_media import Portrait, copy_links, links, media_kind, thumbnails

# The page moves a box in a straight line between samples that are this many seconds apart.
_BOX_STEP = 0.2
# A portrait's side, in face boxes.
_PORTRAIT_SIDE = 1.5
_VOICE_SECONDS = 6.0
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
    sums = people.groupby(_labels(people), sort=False)[["seconds_seen", "seconds_heard", "turns"]]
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
    recordings, judged = [], []
    with progress("Writing the report", len(tables.sources)) as advance:
        for index, source in enumerate(tables.sources):
            path, key = str(source.path), keys[source.path]
            timeline = timelines.get(path, tables.timeline[:0])
            own = sorted(lanes(timeline), key=lambda lane: numbers[lane.label])
            judged += [(s, index) for s in _judge(own, timeline, speech.get(path, timeline[:0]))]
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

    portraits, voices = dict(_portraits(tables)), _voices(judged)
    stored = dict(thumbnails(portraits, tables.sources)) if options.pictures else {}
    strangers = set(tables.people["stranger"])
    cards = [
        {"number": numbers[label], "label": label, "stranger": label in strangers}
        | {"seen": seen, "heard": heard, "turns": turns, "voice": voices.get(label)}
        | {"portrait": portraits.get(label), "thumbnail": stored.get(label)}
        for label, seen, heard, turns in people.itertuples()
    ]
    doubts = sorted(pair for pair in judged if pair[0].sureness < _SURE)
    run = options.run.absolute() if options.run else _NEW_RUN
    write_page(
        stage / "report.html",
        "timeline.html",
        style=inlined("timeline.css"),
        script=inlined(*_SCRIPTS),
        labels=list(numbers),
        numbers=numbers,
        recordings=recordings,
        cards=cards,
        doubts=doubts[:_MOST_DOUBTS],
        doubt_count=len(doubts),
        sure=_SURE,
        enrolled=tables.enrolled,
        max_name=MAX_NAME,
        command=shlex.join(["avreid", "enrol", str(run), "--from", str(options.folder), "--names"]),
        options=options,
        faults=list(faults.values()),
        clock=_clock,
    )


def _labels(table: pd.DataFrame) -> pd.Series:
    return table["person"] + table["stranger"]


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


def _judge(people: list[Lane], timeline: pd.DataFrame, speech: pd.DataFrame) -> Iterator[Stretch]:
    rows, turns = (dict(list(table.groupby(_labels(table)))) for table in (timeline, speech))
    for lane in people:
        yield from stretches(lane, rows[lane.label], turns.get(lane.label, speech[:0]))


def _tracks(faces: pd.DataFrame, numbers: dict[str, int]) -> Iterator[tuple[int, list[Any]]]:
    """The person's number, and rows of (time, x, y, width, height)."""
    for (_, label), rows in faces.groupby([faces["track"], _labels(faces)]):
        kept = np.diff(rows["time"] // _BOX_STEP, prepend=-1) > 0
        kept[-1] = True
        boxes = rows.loc[kept, ["time", "x", "y", "width", "height"]]
        yield numbers[label], list(boxes.itertuples(index=False, name=None))


def _portraits(tables: Tables) -> Iterator[tuple[str, Portrait]]:
    """From the middle of the track that shows the most of each face, away from cuts."""
    indices = {str(source.path): index for index, source in enumerate(tables.sources)}
    for label, rows in tables.faces.groupby(_labels(tables.faces)):
        tracks = rows.groupby(["path", "track"])
        track = tracks.get_group(tracks["width"].sum().idxmax())
        face = track.iloc[len(track) // 2]
        size = np.array(tables.sources[indices[face["path"]]].size)
        corner, extent = np.array([face[["x", "y"]], face[["width", "height"]]], float)
        side = int(min(_PORTRAIT_SIDE * extent.max(), *size))
        x, y = (corner + (extent - side) / 2).clip(0, size - side).astype(int).tolist()
        yield label, Portrait(indices[face["path"]], float(face["time"]), x, y, side)


def _voices(judged: list[tuple[Stretch, int]]) -> dict[str, tuple[int, float, float]]:
    """Each speaker's best sample, long and sure: (recording, start, end)."""
    samples = sorted(
        (turn.sureness**2 * (end - turn.start), turn.label, (recording, turn.start, end))
        for turn, recording in judged
        if turn.kind == "heard" and (end := min(turn.end, turn.start + _VOICE_SECONDS))
    )
    return {label: sample for _, label, sample in samples}

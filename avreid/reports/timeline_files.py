"""The files that `identify` and `diarize` write."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from avreid._internal.storage import make_folder, open_text, write_atomically
from avreid.conversation.draft import Taught
from avreid.conversation.tables import Tables
from avreid.features.file_jobs import Faults
from avreid.modality import MODALITIES
from avreid.reports.exports import clock, elan, lanes, rttm, unique_keys, webvtt
from avreid.reports.table import Table
from avreid.reports.timeline_media import media_kind
from avreid.reports.timeline_page import ReportOptions, totals, write_report
from avreid.runtime.outputs import csv_rows

_AUDITED = (
    *("top1", "top1_posterior", "top2", "top2_posterior"),
    *("taught", "teacher", "strength", "why_not"),
)
_AUDIT_COLUMNS = (
    *("step", "path", "start", "end", "status", "person"),
    *(f"{modality}_{column}" for modality in MODALITIES for column in _AUDITED),
)


@dataclass(frozen=True, repr=False)
class Identified(Tables):
    """The tables, and the `folder` that holds them as CSV files."""

    folder: Path

    def __repr__(self) -> str:
        named, strangers = (len({*self.people[c]} - {""}) for c in ("person", "stranger"))
        return (
            f"Identified({len(self.sources)} recordings, {named} named, {strangers} strangers,"
            f" {self.people['turns'].sum()} turns, in {str(self.folder)!r})"
        )


def totals_table(tables: Tables) -> Table:
    rows = [
        [label, clock(seen), clock(heard), str(turns)]
        for label, seen, heard, turns in totals(tables.people).itertuples()
    ]
    note = f"Out of {clock(sum(source.seconds for source in tables.sources))} of footage."
    return Table("totals", "Who was there", note, ["person", "seen", "heard", "turns"], rows)


def write_timelines(folder: Path, tables: Tables, faults: Faults, options: ReportOptions) -> None:
    """Into `folder`, which is to become `options.folder`."""
    for name in ("timeline", "faces", "speech", "people"):
        table = getattr(tables, name)
        _write_csv(folder / f"{name}.csv", table.columns, table.itertuples(index=False))
    audits = (
        _audit_row(source.path, taught)
        for source, steps in zip(tables.sources, tables.taught, strict=True)
        for taught in steps
    )
    _write_csv(folder / "audit.csv", _AUDIT_COLUMNS, audits)
    if damaged := [(str(s.path), *span) for s in tables.sources for span in s.damage]:
        _write_csv(folder / "damaged.csv", ("path", "start", "end", "cause"), damaged)
    if faults:
        causes = ((str(path), cause) for path, cause in faults.items())
        _write_csv(folder / "unreadable.csv", ("path", "cause"), causes)

    keys = unique_keys([source.path for source in tables.sources])
    by_path: dict[str, pd.DataFrame] = dict(list(tables.timeline.groupby("path")))
    with open_text(folder / "timeline.rttm") as turns:
        for source in tables.sources:
            key, timeline = keys[source.path], by_path.get(str(source.path), tables.timeline[:0])
            people = lanes(timeline)
            turns.writelines(rttm(key, people))
            path = folder / "subtitles" / f"{key}.vtt"
            make_folder(path.parent)
            with open_text(path) as subtitles:
                subtitles.writelines(webvtt(timeline))
            if (kind := media_kind(source)) != "photo":
                eaf = Path("elan", f"{key}.eaf")
                make_folder(folder / eaf.parent)
                elan(people, source.path, kind, options.folder / eaf.parent).to_file(folder / eaf)
    recordings = [
        {"path": str(s.path), "key": keys[s.path], "sha256": s.digest, "seconds": s.seconds}
        | {"size": s.size, "rotation": s.rotation}
        for s in tables.sources
    ]
    record = {"enrolled": tables.enrolled, "recordings": recordings}
    write_atomically(folder / "sources.json", json.dumps(record, indent=1).encode())
    write_report(folder, tables, faults, keys, options)


def _write_csv(path: Path, columns: Any, rows: Any) -> None:
    with csv_rows(path, list(columns)) as write_row:
        for row in rows:
            write_row(row)


def _audit_row(path: Path, taught: Taught) -> Iterator[Any]:
    answer = taught.answer
    yield from (taught.step, str(path), round(taught.start, 3), round(taught.end, 3))
    yield from (answer.status, answer.person)
    for top, learning in zip(answer.top, answer.learning, strict=True):
        entries = [
            cell for person, posterior in top.items() for cell in (person, round(posterior, 4))
        ]
        yield from [*entries, None, None, None, None][:4]
        yield from (learning.person, learning.teacher, round(learning.strength, 4), learning.reason)

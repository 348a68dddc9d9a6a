"""A conversation's turns in the formats that other tools read."""

import html
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

import pandas as pd

from avreid.conversation.tables import merged


class Lane(NamedTuple):
    """When one person, under their name or label, is seen and heard in one recording."""

    label: str
    seen: list[tuple[float, float]]
    heard: list[tuple[float, float]]


def lanes(timeline: pd.DataFrame) -> list[Lane]:
    """From one recording's rows of timeline.csv, in order of appearance."""
    present = timeline[timeline["status"] != "nobody"]
    return [
        Lane(
            label,
            *(
                merged(rows.loc[rows[column] == 1, ["start", "end"]].itertuples(index=False))
                for column in ("visible", "speaking")
            ),
        )
        for label, rows in present.groupby(present["person"] + present["stranger"], sort=False)
    ]


def rttm(key: str, people: Sequence[Lane]) -> Iterator[str]:
    """A line for each speech turn."""
    for start, end, label in sorted((*span, lane.label) for lane in people for span in lane.heard):
        times = f"{start:.3f} {end - start:.3f}"
        yield f"SPEAKER {_one_word(key)} 1 {times} <NA> <NA> {_one_word(label)} <NA> <NA>\n"


def webvtt(timeline: pd.DataFrame) -> Iterator[str]:
    """A cue for each row that has somebody. WebVTT, since SRT has no way to escape a name."""
    yield "WEBVTT\n"
    for row in timeline[timeline["status"] != "nobody"].itertuples():
        doing = " (heard)" if not row.visible else " (speaking)" * row.speaking
        text = html.escape(f"{row.person}{row.stranger}{doing}", quote=False)
        yield f"\n{clock(row.start, 3)} --> {clock(row.end, 3)}\n{text}\n"


def clock(seconds: float, decimals: int = 0) -> str:
    """As 01:02:03, or 01:02:03.450."""
    minutes, rest = divmod(round(seconds, decimals), 60)
    width = 2 + decimals + bool(decimals)
    return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:0{width}.{decimals}f}"


def unique_keys(paths: Sequence[Path]) -> dict[Path, str]:
    """The files' stems, by which players match subtitles.

    If those clash, the folders that tell them apart are added, and then the extensions.
    """
    parts = [Path(os.path.normpath(path)).relative_to(path.anchor).parts for path in paths]
    shared = len(os.path.commonprefix([own[:-1] for own in parts]))  # noqa: RUF071
    names = [PurePosixPath(*own[shared:]) for own in parts]
    for keys in ([n.stem for n in names], [str(n.with_suffix("")) for n in names], map(str, names)):
        named = dict(zip(paths, keys, strict=True))
        if len({key.casefold() for key in named.values()}) == len(paths):
            break
    return named


def _one_word(text: str) -> str:
    """RTTM splits on spaces. Percent-encoding keeps different names different."""
    return re.sub(r"[\s%<;]", lambda match: quote(match[0]), text)

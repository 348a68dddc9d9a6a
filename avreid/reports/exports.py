"""A conversation's turns in the formats that other tools read."""

import html
import mimetypes
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote, unquote

import pandas as pd
from pympi import Eaf

from avreid.conversation.tables import merged

_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class Lane(NamedTuple):
    """When one person, under their name or label, is seen and heard in one recording."""

    label: str
    seen: list[tuple[float, float]]
    heard: list[tuple[float, float]]


def labels(table: pd.DataFrame) -> pd.Series:
    """Each row's name, or else its stranger's label."""
    return table["person"] + table["stranger"]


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
        for label, rows in present.groupby(labels(present), sort=False)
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


def elan(people: Sequence[Lane], media: Path, kind: str, folder: Path) -> Eaf:
    """Two tiers for each person. The file will lie in `folder`; `kind` is video or sound."""
    document = Eaf(author="avreid")
    document.remove_tier("default")
    # ELAN takes what follows `file://` as a path, with no percent-decoding.
    url = unquote(media.absolute().as_uri(), errors="surrogateescape")
    if media.is_file() and not _NOT_XML.search(url):
        mime = mimetypes.guess_type(media)[0] or f"{'audio' if kind == 'sound' else kind}/*"
        document.add_linked_file(url, relative_path(media, folder), mime)
    for lane in people:
        name = _NOT_XML.sub("\ufffd", lane.label)
        for doing, spans in (("heard", lane.heard), ("seen", lane.seen)):
            document.add_tier(tier := f"{name} ({doing})", part=name, ann="avreid")
            for start, end in ((round(1000 * a), round(1000 * b)) for a, b in spans):
                if start < end:
                    document.add_annotation(tier, start, end, name)
    return document


def relative_path(path: Path, folder: Path) -> str | None:
    """The way from `folder` to `path`. There is none to another drive."""
    if path.absolute().drive != folder.absolute().drive:
        return None
    relative = Path(os.path.relpath(path.parent.resolve() / path.name, folder)).as_posix()
    return relative if relative.startswith("../") else f"./{relative}"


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

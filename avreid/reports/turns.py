"""Stretches in which one person is present, and the formats that other tools read them in."""

import html
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import quote

from avreid.runs.answer import Answer


@dataclass
class Turn:
    person: str | None
    # `heard` is a voice that is not known to be that of the face in view.
    kind: Literal["named", "heard", "unknown"]
    start: float
    end: float


@dataclass
class Timeline:
    """One file's turns. `key` names the file in RTTM and among the subtitles."""

    path: Path
    key: str
    turns: list[Turn] = field(default_factory=list)
    end: float = 0.0
    _latest: dict[tuple[str | None, str], Turn] = field(default_factory=dict, repr=False)

    def add(self, start: float, end: float, answer: Answer) -> None:
        present = [Turn(answer.person, "named" if answer.person else "unknown", start, end)]
        if answer.heard and answer.heard != answer.person:
            present.append(Turn(answer.heard, "heard", start, end))
        elif answer.heard and answer.top.video and answer.heard != answer.seen:
            present[0].kind = "heard"
        for turn in present if answer.status != "nobody" else []:
            earlier = self._latest.get((turn.person, turn.kind))
            if earlier and earlier.end == start:
                earlier.end = end
            else:
                self.turns.append(turn)
                self._latest[turn.person, turn.kind] = turn
        self.end = end

    def rttm(self) -> Iterator[str]:
        for turn in self.turns:
            if turn.person:
                times = f"{turn.start:.3f} {turn.end - turn.start:.3f}"
                yield (
                    f"SPEAKER {_one_word(self.key)} 1 {times} <NA> <NA> {_one_word(turn.person)}"
                    " <NA> <NA>\n"
                )

    def webvtt(self) -> Iterator[str]:
        """WebVTT rather than SRT, which has no way to escape a name."""
        yield "WEBVTT\n"
        for turn in self.turns:
            text = {
                "named": turn.person,
                "heard": f"{turn.person} (heard)",
                "unknown": "(unknown)",
            }[turn.kind]
            yield (
                f"\n{clock(turn.start, 3)} -->"
                f" {clock(turn.end, 3)}\n{html.escape(str(text), quote=False)}\n"
            )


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

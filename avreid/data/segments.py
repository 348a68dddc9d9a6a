"""Cutting recordings into segments, and refusing those that repeat enrolled footage."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Self

from avreid.config.schema import Segments
from avreid.data.recording import Recording
from avreid.errors import DataError, choices, listing
from avreid.modality import MODALITIES, Modality, Pair, each

# Codecs pad or trim a recording by a few hundredths of a second.
SLACK_SECONDS = 0.1
# A manifest's end may be rounded up past the file's.
END_SLACK_SECONDS = 1.0
SHORTEST_TAIL_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Excerpt:
    """One person's part of a segment that has others in it. All times are sorted."""

    # The (start, end) of each piece of their speech. The pieces are joined.
    turns: tuple[tuple[float, ...], ...] = ()
    # The (time, x, y, width, height) of their face, once the frames are turned by `rotation`.
    faces: tuple[tuple[float, ...], ...] = ()
    rotation: int = 0

    @classmethod
    def of(
        cls,
        turns: Iterable[Iterable[float]] = (),
        faces: Iterable[Iterable[float]] = (),
        rotation: int = 0,
    ) -> Self:
        """From rows of any kind of number, so that equal excerpts are stored and cached alike."""

        def plain(rows: Iterable[Iterable[float]]) -> tuple[tuple[float, ...], ...]:
            return tuple(sorted(tuple(map(float, row)) for row in rows))

        return cls(plain(turns), plain(faces), int(rotation))


@dataclass(frozen=True, slots=True)
class Segment:
    recording: Recording
    start: float
    end: float
    # The digest of the file that each modality is read from.
    contents: Pair[str]
    split: str = "test"
    excerpt: Excerpt | None = None

    @property
    def person(self) -> str:
        return self.recording.person

    @property
    def condition(self) -> str:
        return self.recording.condition

    def __str__(self) -> str:
        return f"{self.recording} at {self.start:g} to {self.end:g} s"


def restricted(segment: Segment, only: Modality | None) -> Segment:
    """With `only`, the other modality is not read."""
    contents = each(lambda m: segment.contents.of(m) if only in (None, m) else "")
    return replace(segment, contents=contents)


def usable_span(recording: Recording, duration: float, settings: Segments) -> tuple[float, float]:
    """The row's own times, where it gives them; otherwise the file less the skipped ends."""
    start = settings.skip_start if recording.start is None else recording.start
    end = duration - settings.skip_end if recording.end is None else min(recording.end, duration)
    if recording.end is not None and recording.end > duration + END_SLACK_SECONDS:
        raise DataError(f"{recording} lasts {duration:.1f} s, but its end is {recording.end:g} s.")
    if recording.start is not None and start >= duration:
        raise DataError(f"{recording} lasts {duration:.1f} s, but its start is {start:g} s.")
    if end <= start:
        raise DataError(
            f"{recording} lasts {duration:.1f} s, and segments.skip_start={settings.skip_start:g} "
            f"and segments.skip_end={settings.skip_end:g} leave nothing of it."
        )
    return start, end


def cut(
    start: float, end: float, seconds: float, *, keep_tail: bool = False
) -> list[tuple[float, float]]:
    """Whole segments from `start`. A span shorter than a segment is one segment.

    With `keep_tail` they cover the span: the rest is a short segment, or joins the last one.
    """
    slack = min(SLACK_SECONDS, seconds / 10)
    count = max(1, int((end - start + slack) / seconds))
    edges = [min(start + index * seconds, end) for index in range(count + 1)]
    if keep_tail and end - edges[-1] >= min(SHORTEST_TAIL_SECONDS, seconds / 2):
        edges.append(end)
    elif keep_tail and end - edges[-1] > slack:
        edges[-1] = end
    rounded = [round(edge, 6) for edge in edges]
    return list(pairwise(rounded))


def conditions_of(items: Iterable[Recording | Segment]) -> list[str]:
    return list(dict.fromkeys(item.condition for item in items))


def check_conditions(wanted: Iterable[str], known: Sequence[str], option: str) -> None:
    for condition in wanted:
        if condition not in known:
            raise DataError(
                f"{option}: the data has no condition {condition}. {choices(condition, known)}"
            )


def enrolment_condition(recordings: Sequence[Recording], wanted: str | None) -> str:
    known = conditions_of(recording for recording in recordings if recording.split != "test")
    if not known:
        raise DataError("No row has split=enrol, so there is nobody to enrol.")
    if wanted is None and len(known) > 1:
        raise DataError(
            f"The data has several conditions ({listing(known)}). Choose one with --enrol."
        )
    check_conditions([wanted or known[0]], known, "--enrol")
    return wanted or known[0]


def refuse_leaks(enrolment: Iterable[Segment], tests: Iterable[Segment]) -> None:
    """Refuse test segments whose sound or picture was enrolled, under whatever file name."""
    exists = cache(Path.is_file)

    def sources(segment: Segment) -> set[str | Path]:
        # The path finds a file that was tagged since, and features that were cut from one. Where
        # it is a mere label, with no times, it says nothing.
        path, timed = segment.recording.path, segment.recording.start is not None
        return {*filter(None, segment.contents), *([path] if timed or exists(path) else [])}

    enrolled: defaultdict[str | Path, list[Segment]] = defaultdict(list)
    for segment in enrolment:
        for source in sources(segment):
            enrolled[source].append(segment)
    for test in tests:
        for segment in (s for source in sources(test) for s in enrolled.get(source, ())):
            if min(test.end, segment.end) - max(test.start, segment.start) > 1e-6:
                same = test.recording.path == segment.recording.path
                raise DataError(
                    f"The test segment {test} {'overlaps' if same else 'has the same content as'}"
                    f" the enrolment segment {segment}. A score on enrolled footage would mean"
                    " nothing."
                )


def refuse_copies(segments: Sequence[Segment]) -> None:
    """Refuse one file that enrols under one name and is tested under another."""
    enrolled = {segment.contents: segment for segment in segments if segment.split == "enrol"}
    for test in (segment for segment in segments if segment.split == "test"):
        twin = enrolled.get(test.contents)
        if twin and any(test.contents) and twin.recording.path != test.recording.path:
            raise DataError(
                f"{test.recording} has the same content as {twin.recording}, which enrols. "
                "A score on a copy of enrolled footage would mean nothing."
            )


def not_yet_enrolled(segments: Sequence[Segment], existing: Iterable[Segment] = ()) -> list[int]:
    """The indices of the segments that add something. Refuses footage that enrols two people."""

    def keys(segment: Segment) -> set[object]:
        # A person's own boxes, excerpt or second file tell them from others in shared footage.
        files = frozenset(filter(None, segment.contents))
        place = files, segment.start, segment.end, segment.recording.boxes, segment.excerpt
        return {(modality, *place) for modality in MODALITIES if segment.contents.of(modality)}

    owners = {key: segment for segment in existing for key in keys(segment)}
    fresh = []
    for index, segment in enumerate(segments):
        if any(key not in owners for key in keys(segment)):
            fresh.append(index)
        for key in keys(segment):
            if (twin := owners.setdefault(key, segment)).person != segment.person:
                raise DataError(
                    f"The same footage enrols {twin.person} and {segment.person}: {segment} is"
                    f" already enrolled as {twin.person}, from {twin.recording}. Keep it for one."
                )
    return fresh

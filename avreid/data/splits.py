"""Which segments enrol, which are held back, and which are tested.

A split column decides. Without one, each person's first segments in every condition get the split
`enrol`, as in the paper. Outside the enrolled condition, these are held back from the test.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from avreid._internal.progress import log
from avreid.data.recording import NO_CONDITION
from avreid.data.segments import Segment
from avreid.errors import listing


def assign_splits(
    segments: Iterable[Segment], enrol: int | str, seen: Counter[tuple[str, str]] | None = None
) -> list[Segment]:
    """To assign a few at a time, give each call the same `seen`."""
    seen = Counter() if seen is None else seen
    assigned = []
    for segment in segments:
        seen[segment.person, segment.condition] += 1
        early = enrol == "all" or seen[segment.person, segment.condition] <= int(enrol)
        assigned.append(
            replace(segment, split=segment.recording.split or ("enrol" if early else "test"))
        )
    return assigned


def release_held_back(
    segments: Sequence[Segment], enrolled: Sequence[Segment], enrol: int | str
) -> list[Segment]:
    """Hold nothing back in a plain set of new clips, or if the run enrolled all that it had."""
    contents = {segment.contents for segment in enrolled if any(segment.contents)}
    paths = {segment.recording.path for segment in enrolled}
    used = {s.condition for s in segments if s.recording.path in paths or s.contents in contents}
    return [
        replace(s, split="test") if s.condition not in used and may_be_tested(s, enrol) else s
        for s in segments
    ]


def may_be_tested(segment: Segment, enrol: int | str) -> bool:
    """Whether it is a test segment, or one that `release_held_back` could make so."""
    releasable = enrol == "all" or segment.condition == NO_CONDITION
    return segment.split == "test" or (releasable and not segment.recording.split)


def warn_of_untested(segments: Sequence[Segment], tests: Sequence[str]) -> None:
    for condition in tests:
        own = [s for s in segments if s.condition == condition and not s.recording.split]
        tested = {segment.person for segment in own if segment.split == "test"}
        if tested and (untested := sorted({segment.person for segment in own} - tested)):
            log.warning(
                "Not tested in condition %s, for want of more than segments.enrol segments: %s.",
                *(condition, listing(untested)),
            )

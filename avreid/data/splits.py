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


def assign_splits(segments: Iterable[Segment], enrol: int | str) -> list[Segment]:
    seen: Counter[tuple[str, str]] = Counter()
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
    freed = {s.condition for s in segments if enrol == "all" or s.condition == NO_CONDITION} - used
    return [
        replace(s, split="test") if s.condition in freed and not s.recording.split else s
        for s in segments
    ]


def warn_of_untested(segments: Sequence[Segment], tests: Sequence[str]) -> None:
    for condition in tests:
        own = [s for s in segments if s.condition == condition and not s.recording.split]
        tested = {segment.person for segment in own if segment.split == "test"}
        if tested and (untested := sorted({segment.person for segment in own} - tested)):
            log.warning(
                "Not tested in condition %s, for want of more than segments.enrol segments: %s.",
                *(condition, listing(untested)),
            )

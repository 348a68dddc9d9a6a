"""How much of the data each modality covers."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from avreid.data.segments import Segment


@dataclass
class Coverage:
    """One condition's counts: segments by split, and those with speech or with someone in view."""

    condition: str
    people: set[str] = field(default_factory=set)
    enrol: int = 0
    test: int = 0
    with_audio: int = 0
    with_video: int = 0

    @property
    def audio(self) -> float:
        """Percent of segments."""
        return 100 * self.with_audio / (self.enrol + self.test)

    @property
    def video(self) -> float:
        return 100 * self.with_video / (self.enrol + self.test)


def count_coverage(segments: Iterable[tuple[Segment, int, int]]) -> list[Coverage]:
    """From each segment with its numbers of audio and video rows."""
    counts: dict[str, Coverage] = {}
    for segment, audio_rows, video_rows in segments:
        count = counts.setdefault(segment.condition, Coverage(segment.condition))
        count.people.add(segment.person)
        count.enrol += segment.split == "enrol"
        count.test += segment.split == "test"
        count.with_audio += audio_rows > 0
        count.with_video += video_rows > 0
    return list(counts.values())

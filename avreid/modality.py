"""The two modalities, and a value for each."""

from collections.abc import Callable
from typing import Literal, NamedTuple

Modality = Literal["audio", "video"]
MODALITIES: tuple[Modality, Modality] = ("audio", "video")


class Pair[T](NamedTuple):
    """One value for audio and one for video."""

    audio: T
    video: T

    def of(self, modality: Modality) -> T:
        return self.audio if modality == "audio" else self.video

    def opposite(self, modality: Modality) -> T:
        return self.video if modality == "audio" else self.audio


def each[T](make: Callable[[Modality], T]) -> Pair[T]:
    """Call `make` for audio, then for video."""
    return Pair(make("audio"), make("video"))


# What it means for each modality to be absent, in messages.
ABSENCE = Pair("no speech", "nobody in view")

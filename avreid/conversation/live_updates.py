"""What a live session announces."""

from dataclasses import dataclass

from avreid.features.protocols import Box


@dataclass(frozen=True)
class Somebody:
    """An enrolled `person`, or a `stranger` such as stranger-1, or neither if it is too soon."""

    person: str | None
    stranger: str | None

    @property
    def label(self) -> str | None:
        return self.person or self.stranger


@dataclass(frozen=True)
class LiveFace(Somebody):
    track: int
    box: Box  # in pixels of the latest frame
    speaking: bool


@dataclass(frozen=True)
class LiveTurn(Somebody):
    """A few seconds at most of one person's speech. `track` is their face, if it is in view."""

    start: float
    end: float
    track: int | None
    probability: float


@dataclass(frozen=True)
class Update:
    """At `time` seconds: the `faces` in view, the `turns` that are finished since the last update,
    and a first guess at the speech after those, as `speaking`."""

    time: float
    faces: list[LiveFace]
    turns: list[LiveTurn]
    speaking: list[LiveTurn]

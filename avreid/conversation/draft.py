"""One recording's answer while it is being worked out: faces and speech, by participant."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from avreid.conversation.participants import Participant, Track
from avreid.runs.answer import Answer


class Sighted(NamedTuple):
    track: Track
    times: NDArray[np.float64]  # (frames,)
    boxes: NDArray[np.float32]  # (frames, 4)


class Spoken(NamedTuple):
    start: float
    end: float
    speaker: Participant
    probability: float
    track: Track | None


class Taught(NamedTuple):
    """A linked turn that the method was offered."""

    step: int
    start: float
    end: float
    answer: Answer


@dataclass
class Draft:
    """Names are not in it: a participant's may change until they have left."""

    end: float = 0.0
    sighted: list[Sighted] = field(default_factory=list)
    spoken: list[Spoken] = field(default_factory=list)
    taught: list[Taught] = field(default_factory=list)

    def clear(self) -> None:
        self.sighted, self.spoken, self.taught = [], [], []

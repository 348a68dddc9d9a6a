"""Live input on its way from the threads that read it to the one that uses it."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from heapq import merge
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import numpy as np

from avreid.media.damage import Damage
from avreid.media.pictures import Image, distinct_frames, read_frames
from avreid.media.sound import SAMPLE_RATE, Samples, sound_blocks

# A frame is dropped once input this many seconds newer is waiting.
LATE = 0.5
_POLL = 0.1


class Sound(NamedTuple):
    time: float  # at its end
    channels: Samples  # (channels, samples)
    rate: int


class Picture(NamedTuple):
    time: float
    # Converted only when asked for, so that a dropped frame costs little.
    image: Callable[[], Image]


Reader = Generator[Sound | Picture]


class Feed:
    """Runs each reader in a thread. A user who falls behind loses frames, and never sound."""

    def __init__(self, readers: Sequence[Reader], stop: threading.Event) -> None:
        """It ends when `stop` is set, or when any reader ends."""
        self._stop, self._changed = stop, threading.Condition()
        self._sound: deque[Sound] = deque()
        self._pictures: deque[Picture] = deque()
        self._threads = [
            threading.Thread(target=self._read, args=[r], daemon=True) for r in readers
        ]
        self._error: Exception | None = None
        self._newest, self.frames, self.dropped = 0.0, 0, 0

    def __iter__(self) -> Iterator[tuple[Sound | Picture, float]]:
        """Each piece, with the seconds by which it is behind. A reader's error comes last."""
        for thread in self._threads:
            thread.start()
        try:
            while not self._stop.is_set():
                yield from self._take(_POLL)
        finally:
            self._stop.set()
            for thread in self._threads:
                thread.join(1)
        while self._sound or self._pictures:
            yield from self._take(0)
        if self._error:
            raise self._error

    def _take(self, timeout: float) -> list[tuple[Sound | Picture, float]]:
        """The oldest piece, if one comes in time."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._sound or self._pictures, timeout):
                return []
            pictures_first = self._pictures and (
                not self._sound or self._pictures[0].time < self._sound[0].time
            )
            piece = self._pictures.popleft() if pictures_first else self._sound.popleft()
            return [(piece, self._newest - piece.time)]

    def _read(self, reader: Reader) -> None:
        try:
            with closing(reader):
                for piece in reader:
                    self._put(piece)
                    if self._stop.is_set():
                        break
        except Exception as error:
            self._error = error
        finally:
            self._stop.set()

    def _put(self, piece: Sound | Picture) -> None:
        with self._changed:
            if isinstance(piece, Sound):
                self._sound.append(piece)
            else:
                self._pictures.append(piece)
                self.frames += 1
            self._newest = max(self._newest, piece.time)
            while self._pictures and self._pictures[0].time < self._newest - LATE:
                self._pictures.popleft()
                self.dropped += 1
            self._changed.notify()


def replay(path: Path, seconds: float, fps: float, rotation: int, damage: Damage) -> Reader:
    """A file's sound, and `fps` of its frames a second, in order of time."""
    times = [(index + 0.25) / fps for index in range(int(seconds * fps + 0.75))]
    frames = distinct_frames(read_frames(path, times, rotation, damage), times, 0.0)
    pictures: Reader = (Picture(frame.time, frame.image.view) for frame in frames)
    yield from merge(_unbroken_sound(path, damage), pictures, key=lambda piece: piece.time)


def paced(reader: Reader, stop: threading.Event) -> Reader:
    """Each piece at its own time, as a device would give it."""
    start = monotonic()
    with closing(reader):
        for piece in reader:
            if stop.wait(max(0, start + piece.time - monotonic())):
                return
            yield piece


def _unbroken_sound(path: Path, damage: Damage) -> Reader:
    """With silence in the gaps, so that counting samples tells the time."""
    done = 0
    for position, channels in sound_blocks(path, None, damage):
        while (gap := min(position - done, SAMPLE_RATE // 10)) > 0:
            done += gap
            yield Sound(done / SAMPLE_RATE, np.zeros((len(channels), gap), "f"), SAMPLE_RATE)
        if (new := channels[:, done - position :]).size:
            done += new.shape[1]
            yield Sound(done / SAMPLE_RATE, np.nan_to_num(new, posinf=0, neginf=0), SAMPLE_RATE)

"""From sound to subsegments of speech turns, each with its features."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from avreid.conversation.evidence import Subsegment
from avreid.conversation.protocols import Turn
from avreid.conversation.stages import Stages
from avreid.media.sound import SAMPLE_RATE, Samples

# Segmenters often miss a change between similar voices, so turns are cut into subsegments of
# between these many seconds, and each is judged by itself.
SHORTEST, LONGEST = 0.7, 2.4
# Anything shorter is the segmenter changing its mind.
_FLICKER = 0.1
# A segmenter wavers about the end of its sound, so live speech stays tentative for at least the
# first, and at most the second, of these seconds.
_SOONEST, _LATEST = 1.5, 6.0
# A tentative subsegment whose ends have moved by less than this keeps its features.
_UNMOVED = 0.06


class SpeechObserver:
    """Holds the latest sound: `waveform` (samples,), which starts at `origin` seconds."""

    def __init__(self, stages: Stages, numbers: Iterator[int], origin: float, start: float) -> None:
        """Sound before `start` is only context."""
        self._stages, self._numbers = stages, numbers
        self.waveform: Samples = np.zeros(0, np.float32)
        self.origin, self.done = origin, start
        self._previous: list[Turn] = []
        self._taken: list[Subsegment] = []

    @property
    def end(self) -> float:
        return self.origin + len(self.waveform) / SAMPLE_RATE

    def push(self, samples: Samples) -> None:
        self.waveform = np.concatenate([self.waveform, samples])

    def drop_before(self, time: float) -> None:
        if (count := int((min(time, self.done) - self.origin) * SAMPLE_RATE)) > 0:
            self.waveform, self.origin = self.waveform[count:], self.origin + count / SAMPLE_RATE

    def take(self, until: float, *, wait: bool) -> list[Subsegment]:
        """The speech from `done` to `until`. With `wait`, more sound is to come, so `done` stops
        before the subsegments that may yet grow, and the next call takes those again."""
        turns = self._turns() if until > self.done and self.waveform.any() else []
        spans = [(turn, max(turn.start, self.done), min(turn.end, until)) for turn in turns]
        pieces = [(turn, *piece) for turn, start, end in spans for piece in self._cut(start, end)]
        edge = until - _SOONEST * wait
        for _, start, end in sorted(pieces, key=lambda piece: -piece[1]):
            if start < edge < end and start > until - _LATEST:
                edge = start
        self.done = max(self.done, edge)
        found = [
            self._describe(Turn(a, b, turn.speaker), [t for t in turns if t is not turn])
            for turn, start, end in pieces
            for a, b in ((start, min(end, self.done)), (max(start, self.done), end))
            if b - a >= _FLICKER
        ]
        self._taken = sorted(found, key=lambda subsegment: subsegment.start)
        return self._taken

    def _turns(self) -> list[Turn]:
        """In the recording's time, with local speakers numbered as in the last call."""
        turns = [
            Turn(self.origin + turn.start, self.origin + turn.end, turn.speaker)
            for turn in self._stages.segmenter.segment(self.waveform)
        ]
        numbers: dict[int | None, int | None] = {None: None}
        pairs = [(_overlap(new, old), new, old) for new in turns for old in self._previous]
        for overlap, new, old in sorted(pairs, key=lambda pair: -pair[0]):
            if overlap > 0 and old.speaker not in numbers.values():
                numbers.setdefault(new.speaker, old.speaker)
        self._previous = [
            turn._replace(speaker=numbers.setdefault(turn.speaker, next(self._numbers)))
            for turn in turns
        ]
        return self._previous

    def _cut(self, start: float, end: float) -> list[tuple[float, float]]:
        """Cuts at the quietest moments, where a speaker is likeliest to change."""
        if end - start <= LONGEST:
            return [(start, end)] if end - start >= _FLICKER else []
        inner = self.waveform[self._span(start + SHORTEST, end - SHORTEST)]
        energy = uniform_filter1d(np.square(np.diff(inner, prepend=inner[:1])), SAMPLE_RATE // 10)
        middle = start + SHORTEST + (int(energy.argmin()) if len(energy) else 0) / SAMPLE_RATE
        return self._cut(start, middle) + self._cut(middle, end)

    def _describe(self, turn: Turn, others: Sequence[Turn]) -> Subsegment:
        speaker = -1 if turn.speaker is None else turn.speaker
        for old in self._taken:
            moved = max(abs(old.start - turn.start), abs(old.end - turn.end))
            if old.speaker == speaker and moved < _UNMOVED:
                return Subsegment(turn.start, turn.end, speaker, old.seconds, old.rows)
        alone = np.zeros(len(self.waveform), bool)
        alone[self._span(turn.start, turn.end)] = True
        for other in others:
            alone[self._span(other.start, other.end)] = False
        samples = self.waveform[alone]
        seconds = len(samples) / SAMPLE_RATE
        if seconds < min(SHORTEST, turn.end - turn.start) / 2:
            # A mixture still says something of who is in it.
            samples, seconds = self.waveform[self._span(turn.start, turn.end)], _FLICKER
        rows = self._stages.audio.rows(samples)
        return Subsegment(turn.start, turn.end, speaker, seconds * bool(len(rows)), rows)

    def _span(self, start: float, end: float) -> slice:
        return slice(*(max(0, round((t - self.origin) * SAMPLE_RATE)) for t in (start, end)))


def _overlap(first: Turn, second: Turn) -> float:
    return min(first.end, second.end) - max(first.start, second.start)

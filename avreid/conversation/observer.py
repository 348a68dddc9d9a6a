"""From sound and frames to evidence: who is in view, what is said, and whose lips go with it."""

from dataclasses import replace
from itertools import count

from avreid.conversation.evidence import Evidence, Subsegment
from avreid.conversation.faces import FaceObserver
from avreid.conversation.protocols import Turn
from avreid.conversation.speech import SpeechObserver
from avreid.conversation.stages import Stages


class Observer:
    """Push into `speech` and `faces`, then `collect`."""

    def __init__(self, stages: Stages, start: float = 0.0, context: float = 0.0) -> None:
        """It observes from `start` seconds. The sound begins `context` seconds earlier."""
        # One recording's observers run apart, yet must not number tracks and speakers alike.
        numbers = count(round(start * 1000) * 10**6)
        self._stages, self._collected = stages, start
        self._tentative: list[Subsegment] = []
        self.speech = SpeechObserver(stages, numbers, start - context, start)
        self.faces = FaceObserver(stages, numbers)

    def collect(self, until: float, *, wait: bool = False) -> Evidence:
        """All that is new, up to `until` seconds. With `wait`, the latest speech is tentative."""
        speech, origin = self.speech.take(until, wait=wait), self.speech.origin
        clips = self.faces.clips(origin)
        turns = [Turn(s.start - origin, s.end - origin) for s in speech]
        ratios = self._stages.linker.link(self.speech.waveform, turns, [*clips.values()])
        for subsegment, row in zip(speech, ratios.tolist(), strict=True):
            subsegment.links.update(
                {t: ratio for t, ratio in zip(clips, row, strict=True) if ratio}
            )
        self._tentative = [s for s in speech if s.end > self.speech.done]
        final = [s for s in speech if s.end <= self.speech.done]
        return replace(self.collect_faces(until), speech=final)

    def collect_faces(self, until: float) -> Evidence:
        """The new faces alone, which costs next to nothing."""
        start, self._collected = self._collected, max(until, self._collected)
        return Evidence(start, self._collected, [], self.faces.take(), self._tentative)

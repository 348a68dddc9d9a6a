"""Following people as sound and frames arrive."""

import math
from itertools import count
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from avreid._internal.progress import log
from avreid.config import Settings, override
from avreid.conversation.attribution import reported
from avreid.conversation.evidence import Evidence
from avreid.conversation.extraction import Source
from avreid.conversation.live_labels import Labels
from avreid.conversation.live_updates import LiveFace, LiveTurn, Somebody, Update
from avreid.conversation.observer import Observer
from avreid.conversation.participants import Participant, Speech, Track
from avreid.conversation.session import Session
from avreid.conversation.stages import Stages
from avreid.conversation.tables import Tables
from avreid.errors import DataError, listing
from avreid.features.protocols import Box
from avreid.features.store import FeatureStore
from avreid.media.container import MAX_SECONDS
from avreid.media.pictures import Frame
from avreid.media.sound import SAMPLE_RATE, Samples
from avreid.runs.live_input import SoundInput, checked_image
from avreid.runs.recogniser import Recogniser
from avreid.runtime.parallel import without_spinning

# All in seconds. Faces are searched for and named this often, and speech is judged this often.
_FACE_STEP, _SPEECH_STEP, _HURRIED_STEP = 0.24, 0.48, 2.4
# The sound that the segmenter is given.
_HEARD = 10.0
# Sound waits this long for its frames, unless none has come for that long.
_FRAMES_LATE, _NO_FRAMES = 0.5, 2.0
# Mouths wait this long for their sound.
_SOUND_LATE = 60.0
# A face that no frame has shown for this long is no longer in view.
_STALE = 1.0
# Speech that is going on is put down to somebody once it is this long, and they are this likely.
_GUESS_SECONDS, _GUESS_PROBABILITY = 0.7, 0.8
_MOST_STRANGERS = 500


def live_settings(settings: Settings) -> Settings:
    """With the tracker's default changed to find a new face sooner than files need."""
    if "interval" in settings.options_of("trackers", "flow"):
        return settings
    return override(settings, {"options.trackers.flow.interval": _FACE_STEP - 0.02})


class LiveStream:
    """Push sound and frames as they come, then `flush`. Not thread-safe.

    Times are seconds from the first sample of sound. Unless it is to `record`, it holds nothing
    about what has been settled.
    """

    def __init__(
        self, store: FeatureStore, recogniser: Recogniser | None, *, record: bool = False
    ) -> None:
        self.stages = Stages(live_settings(store.settings))
        self.session = Session(store, recogniser, live=True)
        self.labels, self._record = Labels(), record
        self._observer, self._input = Observer(self.stages), SoundInput()
        self._waiting: Samples = np.zeros(0, np.float32)
        self._track_numbers = count(1)
        self._boxes: dict[Track, Box] = {}
        # When the latest frame came, the last that was used, and the last that faces were named at.
        self._shown = self._used = self._named = -math.inf
        self._size, self._ended, self._warned = (0, 0), False, False

    @property
    def time(self) -> float:
        """How far the sound or the frames have come."""
        return max(self._sound_time, self._shown)

    @without_spinning()
    def push_sound(
        self, waveform: ArrayLike, sample_rate: int, *, hurry: bool = False
    ) -> list[Update]:
        """The next piece, (samples,) or (samples, channels), of any length and number type.

        With `hurry`, speech is judged less often, which helps a caller that is behind to catch up.
        """
        self._require_open()
        start = self._sound_time
        self._waiting = np.concatenate([self._waiting, self._input.push(waveform, sample_rate)])
        # The frames that go with this piece may follow it.
        filmed = start < max(self._shown, 0) + _NO_FRAMES
        until = max(self._shown, start - _FRAMES_LATE) if filmed else math.inf
        return self._listen(until, _HURRIED_STEP if hurry else _SPEECH_STEP)

    @without_spinning()
    def push_frame(self, image: ArrayLike, time: float) -> list[Update]:
        """An upright RGB uint8 image (height, width, 3). Frames may come at any rate."""
        self._require_open()
        frame = Frame(checked_image(image), self._checked_time(time))
        self._shown, fps = frame.time, self.stages.linker.fps
        if np.floor(frame.time * fps + 0.01) > np.floor(self._used * fps + 0.01):
            self._used, self._size = frame.time, frame.image.shape[1::-1]
            self._observer.faces.push(frame)
        if updates := self._listen(frame.time, _SPEECH_STEP):
            return updates
        if self._used - self._named < _FACE_STEP - 0.02:
            return []
        self._observer.faces.drop_before(frame.time - _SOUND_LATE)
        return [self._decide(self._observer.collect_faces(frame.time))]

    @without_spinning()
    def flush(self) -> list[Update]:
        """End the input, and get the last updates."""
        if self._ended:
            return []
        self._ended = True
        self._waiting = np.concatenate([self._waiting, self._input.flush()])
        updates, end = self._listen(math.inf, _SPEECH_STEP), max(0, self.time)
        self._observer.speech.push(self._waiting)
        self._waiting = self._waiting[:0]
        return [*updates, self._decide(self._observer.collect(end))]

    def warm_up(self) -> None:
        """Load the networks now, so that the first moments of input do not wait for them."""
        seconds = np.arange(SAMPLE_RATE) / SAMPLE_RATE
        syllables = (np.sin(2000 * seconds) * np.sin(12 * seconds) ** 4).astype(np.float32)
        self.stages.segmenter.segment(syllables)
        self.stages.audio.rows(syllables)
        self.stages.detect(Frame(np.zeros((90, 160, 3), np.uint8), 0.0))

    def find(self, who: int | str) -> Participant:
        """By a track's number, or by the name or label that they now have."""
        present = self.session.scene.participants
        labels = {p: Somebody(*self.labels.of(p)).label for p in present}
        if isinstance(who, str):
            found = [p for p in present if (labels[p] or "").casefold() == who.strip().casefold()]
        else:
            # A track that was only put down to somebody may be another person's.
            found = [p for p in present for t in p.tracks if t.confirmed and t.number == who]
        if not (found and who):
            raise DataError(
                f"{who!r} is not the track or the label of anyone who has lately been seen or heard"
                f" clearly. Those are: {listing(filter(None, labels.values())) or 'nobody'}."
            )
        return found[0]

    def tables(self, source: Source) -> Tables:
        """Settle everything, under the labels that were announced. Call it once, after `flush`."""
        source.size = self._size
        self.session.flush(source)
        self.labels.follow(self.session.scene)
        return self.session.tables(self.labels.identities)

    @property
    def _sound_time(self) -> float:
        return self._observer.speech.end + len(self._waiting) / SAMPLE_RATE

    def _require_open(self) -> None:
        if self._ended:
            raise DataError("This live session has been flushed. Start another for more input.")

    def _checked_time(self, time: float) -> float:
        if not (isinstance(time, Real) and 0 <= time <= MAX_SECONDS):
            raise DataError(
                "A frame's time is in seconds from the session's first sample of sound, up to 14"
                f" days; got {time}. Subtract the start from a clock's time."
            )
        if time < self._shown:
            raise DataError(f"Frames must be in order, but {time:g} s follows {self._shown:g} s.")
        if 0 < self._sound_time < time - _SOUND_LATE and not self._warned:
            self._warned = True
            log.warning(
                "A frame at %.0f s is far ahead of the sound, at %.0f s, so lips cannot be matched"
                " to speech. Frames are timed from the first sample of sound.",
                *(time, self._sound_time),
            )
        return float(time)

    def _listen(self, until: float, step: float) -> list[Update]:
        """Judge the waiting sound a `step` at a time, as far as `until`."""
        speech, size, updates = self._observer.speech, round(step * SAMPLE_RATE), []
        while len(self._waiting) >= size and speech.end + step <= until + 1e-6:
            speech.push(self._waiting[:size])
            self._waiting = self._waiting[size:]
            speech.drop_before(speech.end - _HEARD)
            updates.append(self._decide(self._observer.collect(speech.end, wait=True)))
        return updates

    def _decide(self, evidence: Evidence) -> Update:
        scene = self.session.scene
        before = set(scene.pending)
        self.session.add(evidence)
        self.labels.follow(scene)
        for stranger in self.session.gallery.limit_strangers(_MOST_STRANGERS):
            stranger.voices.clear()
            stranger.faces.clear()
            if not self._record:
                self.labels.identities.pop(stranger, None)
        if not self._record:
            scene.draft.clear()
        if self._named < self._used or evidence.end - self._used > _STALE:
            self._named, self._boxes = self._used, {}
        for tracklet in evidence.faces:
            track = scene.tracks[tracklet.track]
            track.number = track.number or next(self._track_numbers)
            if tracklet.times[-1] == self._used:
                self._boxes[track] = Box(*tracklet.boxes[-1].tolist())

        lately = max(self._observer.speech.end - _SPEECH_STEP, evidence.end - _HEARD)
        turns = [self._turn(s) for s in scene.pending if s not in before and not s.tentative]
        going_on = (s for s in scene.pending if s.tentative and s.subsegment.end > lately)
        speaking = [self._turn(speech) for speech in going_on]
        talking = {turn.track for turn in speaking if turn.label}
        faces = [
            LiveFace(*self.labels.of(track.owner), track.number or 0, box, track.number in talking)
            for track, box in self._boxes.items()
        ]
        return Update(evidence.end, faces, turns, speaking)

    def _turn(self, speech: Speech) -> LiveTurn:
        assert speech.speaker
        start, end, speaker, probability, track = reported(
            speech, speech.speaker.current(), self.session.gallery
        )
        sure = end - start >= _GUESS_SECONDS and probability >= _GUESS_PROBABILITY
        who = self.labels.of(speaker if sure or not speech.tentative else None)
        return LiveTurn(*who, start, end, track.number if track else None, probability)

"""Where one person is seen and heard in a recording, and which parts of that are fit to enrol."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from avreid.config import Settings
from avreid.conversation.extraction import Source
from avreid.conversation.pooling import directions
from avreid.conversation.protocols import Floats
from avreid.data.recording import Recording
from avreid.data.segments import Excerpt, Segment
from avreid.features.calibration import Calibration
from avreid.modality import Pair
from avreid.models.enrolment import Enrolment

# Of each modality. More adds little, and leaving out the less certain rest keeps others out.
_MOST_SEGMENTS = 8
# A turn enrols if it is this likely theirs. Off screen there are no lips to go by.
_SURE_IN_VIEW, _SURE_OFF_SCREEN = 0.6, 0.8
# Speech off screen is now and then another's, so it only makes a voice up to this many segments.
_FEWEST_SEGMENTS = 2
# In seconds: less of a turn or a track says little, and less overlap than this is rounding.
_SHORTEST, _OVERLAP = 0.5, 0.1
# In impostor deviations: a face that scores this with a person's is likely to be theirs.
LIKELY_THEIRS = 2.3


class Utterance(NamedTuple):
    start: float
    end: float
    probability: float
    # Whether it is linked with their face.
    linked: bool


@dataclass(eq=False)
class Appearance:
    # For each track, its frames (frames, 5): time, x, y, width, height.
    tracks: list[Floats] = field(default_factory=list)
    speech: list[Utterance] = field(default_factory=list)


def excerpt_segments(
    recording: Recording,
    source: Source,
    own: Appearance,
    all_speech: Sequence[Utterance],
    settings: Settings,
) -> list[Segment]:
    """Segments that hold only the person's voice, and others that hold only their face."""

    def segment(start: float, end: float, contents: Pair[str], excerpt: Excerpt) -> Segment:
        span = round(max(start, source.start), 6), round(min(end, source.seconds), 6)
        return Segment(recording, *span, contents, "enrol", excerpt)

    seconds, fps = settings.segments.seconds, settings.video.fps
    voices = (Excerpt.of(turns=turns) for turns in _joined_turns(own, all_speech, seconds))
    faces = (Excerpt.of((), looks, source.rotation) for looks in _windows(own, seconds, fps))
    heard, seen = Pair(source.digest, ""), Pair("", source.digest)
    return [
        *(segment(e.turns[0][0], e.turns[-1][1], heard, e) for e in voices),
        *(segment(e.faces[0][0], e.faces[-1][0] + 1 / fps, seen, e) for e in faces),
    ]


def without_strays(excerpts: Enrolment, calibration: Calibration | None) -> Enrolment:
    """One appearance's excerpts, less the empty ones and any face that is unlike the rest.

    A glimpse is put down to whomever it resembles most, and may be a passer-by's.
    """
    looks = excerpts.counts("video").numpy()
    kept = looks > 0
    if calibration and kept.any():
        faces = directions(excerpts.features.video)
        alike = calibration.standard_score(faces @ faces.T) > LIKELY_THEIRS
        kept &= alike[(alike @ looks).argmax()]
    return excerpts.select(np.flatnonzero(kept | (excerpts.counts("audio").numpy() > 0)).tolist())


def sure_speech(own: Appearance) -> list[Utterance]:
    """Of somebody who is ever seen, only what they say in view."""
    if own.tracks:
        return [u for u in own.speech if u.linked and u.probability >= _SURE_IN_VIEW]
    return _off_screen(own)


def _off_screen(own: Appearance) -> list[Utterance]:
    """What they surely say while their face is out of view."""
    spans = [(track[0, 0], track[-1, 0]) for track in own.tracks]
    sure = (u for u in own.speech if u.probability >= _SURE_OFF_SCREEN and not u.linked)
    return [u for u in sure if all(min(u.end, b) - max(u.start, a) < _SHORTEST for a, b in spans)]


def _joined_turns(
    own: Appearance, all_speech: Sequence[Utterance], seconds: float
) -> Iterator[list[tuple[float, float]]]:
    """The surest turns, in groups of about `seconds`. Embeddings of single turns are far worse."""
    starts, ends = np.reshape([u[:2] for u in all_speech], (-1, 2)).T
    chosen = list[tuple[float, float]]()

    def take(speech: Sequence[Utterance], segments: int) -> None:
        for start, end, *_ in sorted(speech, key=lambda u: -u.probability):
            if _length(chosen) >= segments * seconds:
                break
            alone = (np.minimum(ends, end) - np.maximum(starts, start) > _OVERLAP).sum() <= 1
            if alone and end - start >= _SHORTEST:
                chosen.append((round(start, 3), round(end, 3)))

    take(sure_speech(own), _MOST_SEGMENTS)
    # Unless they were seen to speak, nothing shows that the voice off screen is theirs.
    if chosen and own.tracks:
        take(_off_screen(own), _FEWEST_SEGMENTS)
    if chosen:
        count = min(len(chosen), max(1, round(_length(chosen) / seconds)))
        yield from (group.tolist() for group in np.array_split(np.array(sorted(chosen)), count))


def _length(turns: Sequence[tuple[float, float]]) -> float:
    return sum(end - start for start, end in turns)


def _windows(own: Appearance, seconds: float, fps: float) -> list[Floats]:
    """Up to `seconds` of one track each, sampled at `fps`, from all over the recording."""
    lasting = [track for track in own.tracks if np.ptp(track[:, 0]) >= 2 * _SHORTEST]
    windows = []
    for track in sorted(lasting or own.tracks, key=lambda track: track[0, 0]):
        times = track[:, 0]
        # Evenly between its ends, where the face is cut off by the frame or lost at a cut.
        wanted = np.linspace(times[0], times[-1], int(np.ptp(times) * fps) + 3)[1:-1]
        looks = track[np.unique(times.searchsorted(wanted).clip(max=len(times) - 1))].round(3)
        windows += np.array_split(looks, min(len(looks), max(1, round(np.ptp(times) / seconds))))
    spread = np.linspace(0, len(windows) - 1, min(len(windows), _MOST_SEGMENTS))
    return [windows[index] for index in spread.round().astype(int)]

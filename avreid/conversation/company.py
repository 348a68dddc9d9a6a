"""Who is in a recording that is meant to enrol one person.

Diarization may split one person in two, which must not change their enrolment. So anyone counts
as somebody else only on firm evidence.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from avreid.conversation.appearance import Appearance, Utterance
from avreid.conversation.draft import Draft, Sighted
from avreid.conversation.evidence import Evidence, Subsegment, Tracklet
from avreid.conversation.extraction import Source
from avreid.conversation.participants import Track
from avreid.conversation.pooling import Vector, direction, pooled
from avreid.conversation.session import Session
from avreid.conversation.speech import SHORTEST
from avreid.features.calibration import Calibration
from avreid.features.store import FeatureStore

# In impostor deviations: within one recording, a person's face and voice score more than this.
ONE_PERSON = 3.2
# A voice takes this many seconds to judge.
_ENOUGH_SPEECH = 1.5
# Log odds that a mouth is speaking: when it seems not to be, and when it surely is not. Some
# people speak with hardly a movement, and score between the two.
_SEEMS_SILENT, _SILENT = -1.0, -3.5
# A speaker's mouth does not seem silent for this many times as long as it moves.
_MOSTLY = 4.0
# In impostor deviations: each of two people's turns are this much more like their own than like
# the other's, even if they sound alike. Two sets of one person's turns differ by less.
_VOICE_GAP = 1.1
# A face that moves by less than this share of its height is a still picture's.
_FROZEN = 0.02


class _Heard(NamedTuple):
    seconds: float
    # The log odds that the likeliest mouth in view speaks it; 0 if none is in view.
    lips: float
    # At unit length; None if the turn is too short to tell.
    voice: Vector | None


@dataclass(eq=False)
class Candidate(Appearance):
    """Somebody who might be the person to enrol."""

    face: Vector | None = None
    heard: list[_Heard] = field(default_factory=list)
    # When the detector found them. A face that is only followed may be left behind at a cut.
    detected: set[float] = field(default_factory=set)

    @property
    def voice(self) -> Vector | None:
        return pooled(turn.voice for turn in self.heard)

    def absorb(self, other: Candidate) -> None:
        self.face = pooled([self.face, other.face])
        self.tracks += other.tracks
        self.speech += other.speech
        self.heard += other.heard
        self.detected |= other.detected


@dataclass(frozen=True)
class Company:
    source: Source
    candidates: list[Candidate]
    # All of the recording's speech, whoever's it is.
    speech: list[Utterance]


def find_company(source: Source, evidence: Iterable[Evidence], store: FeatureStore) -> Company:
    # The session lets go of features as it settles things, so they are gathered beside it.
    turns, faces = dict[tuple[float, float], _Heard](), dict[bytes, Candidate]()
    session = Session(store)
    draft = session.scene.draft
    for block in evidence:
        session.add(block)
        turns |= {(own.start, own.end): _heard(own) for own in block.speech}
        faces |= {_place(own.times, own.boxes): _seen(own) for own in block.faces}
    session.flush(source)
    found = _candidates(draft, turns, faces, source)
    speech = [utterance for candidate in found for utterance in candidate.speech]
    calibrations, people = session.gallery.calibrations, list[Candidate]()
    for candidate in (candidate for candidate in found if candidate.tracks):
        if same := next((p for p in people if _one_face(candidate, p, calibrations.video)), None):
            same.absorb(candidate)
        else:
            people.append(candidate)
    unseen = [c for c in found if not c.tracks and _seconds(c.heard) >= _ENOUGH_SPEECH]
    silent = [turn for turn in turns.values() if turn.lips < _SEEMS_SILENT]
    moving = [turn for turn in turns.values() if turn.lips > 0]
    if not _is_portrait(people) and _another_voice(silent, moving, calibrations.audio):
        return Company(source, people + (unseen or [Candidate(heard=silent)]), speech)
    # With no mouth to go by, only voices that are far apart are two people's.
    for voice in unseen:
        blind = _seconds([turn for turn in voice.heard if not turn.lips]) >= _ENOUGH_SPEECH
        scores = [likeness(voice.voice, p.voice, calibrations.audio) for p in people]
        if blind and max(scores, default=-np.inf) < ONE_PERSON:
            people.append(voice)
    return Company(source, people, speech)


def likeness(first: Vector | None, second: Vector | None, calibration: Calibration) -> float:
    """In impostor deviations; -inf if either is missing."""
    if first is None or second is None:
        return -np.inf
    return calibration.standard_score(float(direction(first) @ direction(second)))


def _heard(own: Subsegment) -> _Heard:
    voice = direction(own.rows.mean(0)) if own.seconds >= SHORTEST else None
    return _Heard(own.end - own.start, max(own.links.values(), default=0.0), voice)


def _seen(own: Tracklet) -> Candidate:
    return Candidate(face=own.face, detected={*own.times[own.detected].tolist()})


def _place(times: ArrayLike, boxes: ArrayLike) -> bytes:
    """Where a tracklet begins, which no other does."""
    return np.column_stack([times, boxes])[0].astype("f").tobytes()


def _seconds(turns: Iterable[_Heard]) -> float:
    return sum(turn.seconds for turn in turns)


def _candidates(
    draft: Draft,
    turns: Mapping[tuple[float, float], _Heard],
    faces: Mapping[bytes, Candidate],
    source: Source,
) -> list[Candidate]:
    """Everyone whom the session tells apart, those who are most seen or heard first."""
    sightings = defaultdict[Track, list[Sighted]](list)
    for sighted in draft.sighted:
        sightings[sighted.track].append(sighted)
    found = defaultdict[object, Candidate](Candidate)
    # A face that is too poor to be recognised is somebody all the same, if it stays in view.
    lasting = (source.seconds - source.start - 1) / 2
    for track, parts in sightings.items():
        if track.owner or track.end - track.start >= lasting:
            candidate = found[track.owner.current().identity if track.owner else track]
            candidate.tracks += [np.vstack([np.column_stack([p.times, p.boxes]) for p in parts])]
            for part in parts:
                candidate.absorb(faces[_place(part.times, part.boxes)])
    for spoken in draft.spoken:
        turn, candidate = turns[spoken.start, spoken.end], found[spoken.speaker.current().identity]
        linked = spoken.track is not None and turn.lips > 0
        candidate.speech.append(Utterance(spoken.start, spoken.end, spoken.probability, linked))
        candidate.heard.append(turn)
    return sorted(found.values(), key=lambda c: (-len(c.detected), -_seconds(c.heard)))


def _one_face(first: Candidate, second: Candidate, calibration: Calibration) -> bool:
    # Once is no proof, unless it is all that there is, as in a photo.
    if len(first.detected & second.detected) >= min(2, max(1, len(first.detected))):
        return False
    return likeness(first.face, second.face, calibration) >= ONE_PERSON


def _is_portrait(people: Sequence[Candidate]) -> bool:
    """One still picture with a sound track, whose mouth says nothing of whose voice it is."""
    tracks = [track for person in people for track in person.tracks]
    return len(tracks) == 1 and np.ptp(tracks[0][:, 1:3], axis=0).max() < _FROZEN * tracks[0][0, 4]


def _another_voice(
    silent: Sequence[_Heard], moving: Sequence[_Heard], calibration: Calibration
) -> bool:
    """Whether the turns in which no mouth seems to speak are those of somebody off screen."""
    if _seconds(silent) < _ENOUGH_SPEECH:
        return False
    surely = _seconds(turn for turn in silent if turn.lips < _SILENT)
    if surely >= _ENOUGH_SPEECH or _seconds(silent) > _MOSTLY * _seconds(moving):
        return True
    first, second = ([t.voice for t in own if t.voice is not None] for own in (silent, moving))
    m, n = len(first), len(second)
    if not (m and n and (pairs := m * (m - 1) + n * (n - 1))):
        return False
    # The cosines within a set of unit rows add up to the squared length of its sum.
    a, b = np.sum(first, 0), np.sum(second, 0)
    gap = (a @ a - m + b @ b - n) / pairs - a @ b / (m * n)
    return bool(gap > _VOICE_GAP * calibration.impostor_deviation)

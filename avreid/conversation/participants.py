"""The people in a recording before they have names: face tracks, joined by likeness."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from avreid.conversation.evidence import Subsegment, Tracklet
from avreid.conversation.pooling import Vector, direction, directions, pooled
from avreid.features.calibration import Calibration
from avreid.features.protocols import Rows

# In impostor deviations: tracks that score this together are one person's, unless people who were
# in view together score nearly as much. Then they must beat those by the margin.
_SAME_FACE, _ABOVE_NEIGHBOURS = 3.4, 0.25
# Somebody who came and went within these seconds was seen from one angle only, and needs less.
_BRIEF_SECONDS, _BRIEF_ALLOWANCE = 2.0, 0.6
# An unconfirmed track makes no participant, but is put down to a participant who scores this.
_LIKELY_FACE = 2.0
# A track is confirmed, and makes a participant, with this much `Tracklet.quality`: two good looks.
CONFIRMED_QUALITY = 1.5
# The share of its lips' evidence that even the poorest track keeps.
_LEAST_SHARE = 0.25
# How many face rows and subsegments a participant keeps.
_KEPT = 24


@dataclass(eq=False)
class Identity:
    """An enrolled person, or a stranger, who has no name."""

    name: str | None = None
    # What earlier appearances showed: rows (dim,), each about as telling as one of enrolment.
    voices: deque[Vector] = field(default_factory=lambda: deque(maxlen=_KEPT))
    faces: deque[Vector] = field(default_factory=lambda: deque(maxlen=_KEPT))


@dataclass(eq=False)
class Track:
    """One face, for as long as it was followed without a break."""

    start: float
    end: float
    face: Vector | None = None
    quality: float = 0.0
    last_detected: float = -np.inf
    # What a live session has announced it as.
    number: int | None = None
    rows: deque[Vector] = field(default_factory=lambda: deque(maxlen=_KEPT))
    # The tracks that were in view with it.
    beside: set[Track] = field(default_factory=set, repr=False)
    owner: Participant | None = field(default=None, repr=False)
    # Whether it counts towards its owner's face, or was only put down to them.
    confirmed: bool = False
    # Seconds of speech for which its mouth was watched, and those in which it moved at all.
    watched: float = 0.0
    moved: float = 0.0
    beside_speaker: bool = False

    def extend(self, tracklet: Tracklet) -> None:
        self.end = float(tracklet.times[-1])
        self.last_detected = tracklet.times[tracklet.detected].max(initial=self.last_detected)
        if len(tracklet.rows):
            self.face = pooled([self.face, tracklet.face])
            self.quality += float(tracklet.quality.sum())
            self.rows.extend(tracklet.rows[tracklet.quality >= tracklet.quality.max() / 2])

    def may_be(self, tracklet: Tracklet, calibration: Calibration) -> bool:
        """False if both have been described, and look like different people."""
        if self.face is None or not len(tracklet.rows):
            return True
        first, second = directions([self.face, tracklet.rows])
        return calibration.standard_score(float(first @ second)) > _SAME_FACE

    def release(self) -> None:
        """Drop all that the output does not need, once nothing more is to be decided."""
        for other in self.beside:
            other.beside.discard(self)
        self.beside, self.rows, self.face = set(), deque(maxlen=0), None


@dataclass(eq=False)
class Speech:
    """A subsegment, and what has been made of it so far."""

    subsegment: Subsegment
    links: dict[Track, float]
    speaker: Participant | None = None
    probability: float = 0.0
    # Every speaker's probability.
    posterior: dict[Participant, float] = field(default_factory=dict, repr=False)
    offered: bool = False  # to the method, to learn from
    tentative: bool = False

    def track_of(self, participant: Participant | None) -> Track | None:
        """The participant's face that goes best with it."""
        own = [track for track in self.links if participant and track.owner is participant]
        return max(own, key=self.links.__getitem__, default=None)

    def link_to(self, participant: Participant) -> float:
        return self.links_by_owner().get(participant, 0.0)

    def links_by_owner(self) -> dict[Participant, float]:
        """Log odds from each participant's face. Several tracks of it prove no more than one."""
        odds: dict[Participant, float] = {}
        for track, ratio in self.links.items():
            if track.owner:
                # In a profile or a blur, the head's own motion passes for the mouth's.
                share = 1 if ratio < 0 else min(1, _LEAST_SHARE + track.quality / CONFIRMED_QUALITY)
                odds[track.owner] = max(ratio * share, odds.get(track.owner, -np.inf))
        return odds

    @property
    def voice(self) -> Vector | None:
        rows: Rows = self.subsegment.rows
        return self.subsegment.seconds * direction(rows.mean(0)) if len(rows) else None


@dataclass(eq=False)
class Participant:
    """Somebody who is seen or heard in one stretch of a recording."""

    tracks: list[Track] = field(default_factory=list, repr=False)
    # The latest of their speech that is settled, and the pool of all that came before.
    history: deque[Speech] = field(default_factory=deque, repr=False)
    earlier_voice: Vector | None = None
    # Whom they most resemble, and whether that is enough to name them so.
    candidate: Identity | None = None
    accepted: bool = False
    # Whom the user has said that they are.
    given: Identity | None = None
    confidence: float = 0.0
    merged_into: Participant | None = field(default=None, repr=False)

    @property
    def identity(self) -> Identity | None:
        return self.candidate if self.accepted else None

    @property
    def face(self) -> Vector | None:
        return pooled(track.face for track in self.tracks if track.confirmed)

    def current(self) -> Participant:
        """Whom they have been merged into. Hours of merges make a chain, which this shortens."""
        latest = self
        while latest.merged_into:
            latest.merged_into = latest.merged_into.merged_into or latest.merged_into
            latest = latest.merged_into
        return latest

    def neighbours(self) -> set[Participant]:
        """Those who were in view at the same time, and so are other people."""
        return {
            t.owner
            for own in self.tracks
            for t in own.beside
            if t.owner and t.confirmed and own.confirmed
        }

    def settle(self, speech: Speech) -> None:
        self.history.append(speech)
        if len(self.history) > _KEPT:
            self.earlier_voice = pooled([self.earlier_voice, self.history.popleft().voice])

    def shed_tracks(self, horizon: float) -> None:
        """Of the tracks that ended before `horizon`, go on with only the best."""
        old = sorted((t for t in self.tracks if t.end < horizon), key=lambda t: -t.quality)
        for track in old[_KEPT:]:
            self.tracks.remove(track)
            track.release()

    def absorb(self, other: Participant) -> None:
        for track in other.tracks:
            track.owner = self
        self.tracks += other.tracks
        self.given = self.given or other.given
        self.earlier_voice = pooled([self.earlier_voice, other.earlier_voice])
        for speech in other.history:
            speech.speaker = self
            self.settle(speech)
        other.merged_into, other.tracks, other.history = self, [], deque()


def join_faces(participants: Sequence[Participant], calibration: Calibration, now: float) -> None:
    """Merge participants whose faces match, the most alike first."""
    while len(faced := [p for p in participants if p.tracks]) > 1:
        faces = directions([participant.face for participant in faced])
        scores = calibration.standard_score(faces @ faces.T)
        apart = np.array(
            [[other in own for other in faced] for own in map(Participant.neighbours, faced)]
        )
        # Faces in view together are impostor pairs from these very conditions. The median, since
        # a mirror or a screen may show somebody twice.
        nearest = np.where(apart, scores, -np.inf).max(1)[apart.any(1)]
        brief = np.array([_came_and_went(participant, now) for participant in faced])
        level = max(_SAME_FACE, np.median(nearest) + _ABOVE_NEIGHBOURS if len(nearest) else 0)
        levels = level - _BRIEF_ALLOWANCE * (brief | brief[:, None])
        matches = np.triu((scores >= levels) & ~apart, 1)
        if not matches.any():
            return
        first, second = divmod(int(np.where(matches, scores, -np.inf).argmax()), len(faced))
        faced[first].absorb(faced[second])


def _came_and_went(participant: Participant, now: float) -> bool:
    tracks = [track for track in participant.tracks if track.confirmed]
    gone = all(track.end < now - _BRIEF_SECONDS for track in tracks)
    return gone and sum(track.end - track.start for track in tracks) < _BRIEF_SECONDS


def place_unconfirmed(
    tracks: Sequence[Track], participants: Sequence[Participant], calibration: Calibration
) -> None:
    """Put each track that is too poor to be confirmed down to a likely one, or to nobody."""
    faced = [participant for participant in participants if participant.face is not None]
    faces = directions([participant.face for participant in faced])
    for track in tracks:
        if track.owner:
            track.owner.tracks.remove(track)
            track.owner = None
    for track in sorted(tracks, key=lambda track: -track.quality):
        if faced and track.face is not None:
            taken = {other.owner for other in track.beside}
            scores = calibration.standard_score(faces @ direction(track.face))
            scores[[participant in taken for participant in faced]] = -np.inf
            if scores.max() > _LIKELY_FACE:
                track.owner = faced[int(scores.argmax())]
                track.owner.tracks.append(track)

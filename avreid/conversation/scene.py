"""Following the people of one recording through its evidence, in bounded memory."""

from itertools import combinations

import numpy as np

from avreid.conversation.attribution import attribute, reported
from avreid.conversation.draft import Draft, Sighted, Taught
from avreid.conversation.evidence import Evidence, Tracklet
from avreid.conversation.gallery import Gallery
from avreid.conversation.naming import name_participants
from avreid.conversation.participants import (
    CONFIRMED_QUALITY,
    Identity,
    Participant,
    Speech,
    Track,
    join_faces,
    place_unconfirmed,
)
from avreid.modality import Pair

# Naming and attribution inform each other, and settle within this many rounds.
_ROUNDS = 2
# Whoever has been away for this many seconds is named for good. If they come back, they are
# recognised from the gallery.
_AWAY_SECONDS = 120.0
# A turn teaches only if the lips went with it by these log odds, and its speaker is this likely.
_TEACHING_LINK, _TEACHING_PROBABILITY = 0.5, 0.9
# A stranger whose mouth stays still through this many seconds of speech, beside a face that
# speaks, is a picture. Compression and passers-by make one seem to move for this share of them.
_PICTURE_SECONDS, _PICTURE_NOISE = 10.0, 0.15
# A recording this short, such as a photo, has no time for a second look.
_ONE_LOOK_SECONDS = 1.5


class Scene:
    def __init__(self, gallery: Gallery, look_ahead: float, *, live: bool = False) -> None:
        """A decision stays open until `look_ahead` more seconds have been seen. `live` evidence
        comes from one observer, a moment at a time."""
        self._live = live
        self.draft, self._gallery, self._look_ahead = Draft(), gallery, look_ahead
        self.participants: list[Participant] = []
        self.pending: list[Speech] = []
        self.tracks: dict[int, Track] = {}
        self._latest: list[tuple[Track, Tracklet]] = []

    def add(self, evidence: Evidence) -> None:
        """The next stretch. Nothing is decided until `decide`."""
        latest = [(self._track_of(tracklet), tracklet) for tracklet in evidence.faces]
        for track, tracklet in latest:
            track.extend(tracklet)
            self.draft.sighted.append(Sighted(track, tracklet.times, tracklet.boxes.astype("f")))
        for (first, a), (second, b) in combinations(latest, 2):
            # Only a detection counts: a track that is merely followed may have slid off its face.
            if np.isin(a.times[a.detected], b.times[b.detected]).any():
                first.beside.add(second)
                second.beside.add(first)
        self.pending = [
            s for s in self.pending if not s.tentative or s.subsegment in evidence.tentative
        ]
        held = {speech.subsegment for speech in self.pending}
        for subsegment in (s for s in (*evidence.speech, *evidence.tentative) if s not in held):
            links: dict[Track, float] = {}
            for number, ratio in subsegment.links.items():
                track = self.tracks[number]
                links[track] = links.get(track, 0) + ratio
                if subsegment in evidence.tentative:
                    continue
                track.watched += subsegment.end - subsegment.start
                track.beside_speaker |= max(subsegment.links.values()) > _TEACHING_LINK
                track.moved += (subsegment.end - subsegment.start) * (ratio > -np.inf)
            self.pending.append(
                Speech(subsegment, links, tentative=subsegment in evidence.tentative)
            )
        self._latest, self.draft.end = [] if self._live else latest, evidence.end

    def decide(self, *, final: bool = False) -> None:
        """Work out who is who, settle what is old enough, and with `final` all of it."""
        self._place_tracks(final)
        self._name()
        if any(speech.speaker is None for speech in self.pending) or (final and self.pending):
            # Faces choose their turns first, or a voice would be taken for somebody unseen.
            if self._may_show_a_known_voice():
                self._attribute(guess=False)
            for _ in range(_ROUNDS):
                self._attribute(guess=True)
            # A guess that was not borne out must not keep the turns that it drew.
            self._attribute(guess=False)
        horizon = np.inf if final else self.draft.end - self._look_ahead
        # A first guess may be wrong, and what is learned cannot be taken back.
        if self._teach(horizon if self._live else np.inf):
            self._attribute(guess=False)
        self._settle(horizon)
        self._retire(np.inf if final else min(horizon, self.draft.end - _AWAY_SECONDS))

    def _track_of(self, tracklet: Tracklet) -> Track:
        if tracklet.track not in self.tracks:
            # A file's stretches are observed apart, so a track that crosses an edge is in two.
            begins, calibration = float(tracklet.times[0]), self._gallery.calibrations.video
            continued = (
                t
                for t, last in self._latest
                if t.end < begins and _continues(last, tracklet) and t.may_be(tracklet, calibration)
            )
            track = next(continued, None)
            self._latest = [pair for pair in self._latest if pair[0] is not track]
            self.tracks[tracklet.track] = track or Track(begins, begins)
        return self.tracks[tracklet.track]

    def _place_tracks(self, final: bool) -> None:
        needed = 0 if final and self.draft.end < _ONE_LOOK_SECONDS else CONFIRMED_QUALITY
        unconfirmed = [t for t in dict.fromkeys(self.tracks.values()) if not t.confirmed]
        for track in unconfirmed:
            if track.quality > needed:
                if track.owner:
                    track.owner.tracks.remove(track)
                track.owner, track.confirmed = Participant([track]), True
                self.participants.append(track.owner)
        calibration = self._gallery.calibrations.video
        join_faces(self.participants, calibration, np.inf if final else self.draft.end)
        place_unconfirmed(
            [t for t in unconfirmed if not t.confirmed], self.participants, calibration
        )

    def _may_show_a_known_voice(self) -> bool:
        """Whether a nameless face may be that of somebody who is enrolled by voice alone."""
        enrolled = self._gallery.identities[: self._gallery.enrolled]
        nameless = any(p.tracks and not p.accepted for p in self.participants)
        return nameless and not all(map(self._gallery.has_face, enrolled))

    def _speech_by_speaker(self) -> dict[Participant, list[Speech]]:
        """Also drops the participants who have been merged, or are left with nothing."""
        speech = {p: list(p.history) for p in self.participants if not p.merged_into}
        for own in self.pending:
            if own.speaker:
                own.speaker = own.speaker.current()
                speech[own.speaker].append(own)
        self.participants = [p for p, own in speech.items() if own or p.tracks]
        return speech

    def _name(self) -> None:
        merged = True
        while merged:
            speech = self._speech_by_speaker()
            merged = name_participants(self.participants, speech, self._gallery)

    def _attribute(self, *, guess: bool) -> None:
        self.participants += attribute(self.pending, self.participants, self._gallery, guess=guess)
        self._name()

    def _teach(self, horizon: float) -> bool:
        """Offer the method each turn that is surely a named face's. True if there was one."""
        recogniser, before = self._gallery.recogniser, len(self.draft.taught)
        for speech in (s for s in self.pending if _is_over(s, horizon)):
            identity, track = (
                speech.speaker and speech.speaker.identity,
                speech.track_of(speech.speaker),
            )
            if recogniser and identity and identity.name and track and _teaches(speech, track):
                speech.offered, subsegment = True, speech.subsegment
                features = Pair(subsegment.rows, np.stack(track.rows)[-4:])
                answer = recogniser.learn(features, identity.name)
                step = recogniser.steps - 1
                self.draft.taught.append(Taught(step, subsegment.start, subsegment.end, answer))
        return len(self.draft.taught) > before

    def _settle(self, horizon: float) -> None:
        for speech in self.pending:
            if speech.speaker and _is_over(speech, horizon):
                speech.speaker.settle(speech)
                self.draft.spoken.append(reported(speech, speech.speaker, self._gallery))
                speech.posterior = {}
        self.pending = [speech for speech in self.pending if not _is_over(speech, horizon)]

    def _retire(self, horizon: float) -> None:
        for participant, speech in self._speech_by_speaker().items():
            ends = [*(t.end for t in participant.tracks), *(s.subsegment.end for s in speech)]
            if ends and max(ends) < horizon and not any(s.tentative for s in speech):
                self._name_for_good(participant, speech)
                self.participants.remove(participant)
                participant.history.clear()
                for track in participant.tracks:
                    track.release()
            else:
                participant.shed_tracks(horizon)
        for track in self.tracks.values():
            if track.end < horizon and not track.owner:
                track.release()
        self.tracks = {n: track for n, track in self.tracks.items() if track.end >= horizon}

    def _name_for_good(self, participant: Participant, speech: list[Speech]) -> None:
        if not participant.accepted and not _is_picture(participant):
            participant.candidate, participant.accepted = Identity(), True
        if identity := participant.identity:
            faces = [row for track in participant.tracks if track.confirmed for row in track.rows]
            if identity.name:
                # An enrolled person gains a voice or a face only by being seen to speak.
                speech = [own for own in speech if own.offered]
                faces = faces if speech else []
            voices = [voice for own in speech if (voice := own.voice) is not None]
            self._gallery.remember(identity, voices, faces)


def _is_over(speech: Speech, horizon: float) -> bool:
    return speech.subsegment.end <= horizon and not speech.tentative


def _teaches(speech: Speech, track: Track) -> bool:
    sure = speech.probability > _TEACHING_PROBABILITY and speech.links[track] > _TEACHING_LINK
    return sure and not speech.offered and track.confirmed and speech.subsegment.seconds >= 0.5


def _is_picture(participant: Participant) -> bool:
    tracks = participant.tracks
    watched, moved = sum(t.watched for t in tracks), sum(t.moved for t in tracks)
    still = watched > _PICTURE_SECONDS and moved < _PICTURE_NOISE * watched
    return still and not participant.history and any(t.beside_speaker for t in tracks)


def _continues(before: Tracklet, after: Tracklet) -> bool:
    """Whether the second starts when and where the first ends."""
    a, b = before.boxes[-1], after.boxes[0]
    near = after.times[0] - before.times[-1] < 0.25 and np.abs(a - b).max() < 0.25 * a[3]
    return bool(near)

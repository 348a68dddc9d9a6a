"""Naming participants one to one, each from all that has been seen and heard of them."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import torch

from avreid.conversation.gallery import Gallery
from avreid.conversation.participants import Participant, Speech
from avreid.conversation.pooling import Vector, directions, pooled
from avreid.conversation.protocols import Floats
from avreid.features.protocols import absent
from avreid.modality import Pair

# A best match that scores above this, as few look-alikes do, is a candidate: their known voice
# then helps to find the participant's turns.
_CANDIDATE = 0.0
# A voice names a face whose best match is the same person, unless the lips' log odds are below
# this for each turn.
_STILL_LIPS = -0.5
# The lips' log odds in all that it takes to join a face to a voice that was heard apart from it,
# and to name a face by a voice if that person's face is not known or cannot be made out.
_THEIR_VOICE, _SURELY_THEIR_VOICE = 1.0, 4.0
# In poor light a face says little either way. One that scores below this is somebody else.
_NOT_UNLIKE = -2.0
# The turns of somebody unseen were chosen by their voice alone, which flatters its score by this.
_CHOSEN_TURNS = 0.4
# Two faces are one if their squared distance is under this share of impostors' usual one.
_DOUBLE = 0.15
# The method is shown this many rows of each modality.
_ROWS = 8
# The score of a name that the user gave: above any that evidence gives.
_GIVEN = 50.0

SpeechBySpeaker = Mapping[Participant, Sequence[Speech]]


def name_participants(
    participants: Sequence[Participant], speech: SpeechBySpeaker, gallery: Gallery
) -> bool:
    """Set each one's candidate. Returns whether any were merged, for being one person."""
    if not (participants and gallery.identities):
        return False
    if _give_voice_a_face(participants, speech, gallery):
        return True
    levels = gallery.thresholds()
    closed_set = gallery.enrolled and np.isneginf(levels[0])
    scores = (_closed_set_scores if closed_set else _scores)(participants, speech, gallery)
    candidates = _is_best(scores, gallery) & (scores > np.minimum(levels, _CANDIDATE))
    for own, participant in zip(scores, participants, strict=True):
        if participant.given:
            own[gallery.identities.index(participant.given)] = _GIVEN
    in_view = np.array([bool(participant.tracks) for participant in participants])
    # A stranger's face has fewer chances of a name once other faces have taken theirs.
    taken = (scores > levels)[in_view].any(0)
    lowered = gallery.thresholds(int(taken[: gallery.enrolled].sum()))
    passes = scores > np.where(in_view[:, None] & ~taken, lowered, levels)
    # Faces choose before voices alone, and an enrolled name goes before a stranger's label.
    named = passes & (np.arange(len(levels)) < gallery.enrolled)
    order = scores + 1e2 * passes + 1e3 * named + 1e4 * (named & in_view[:, None])
    for participant in participants:
        participant.candidate, participant.accepted = None, False
    holders: dict[int, Participant] = {}
    for row, column in sorted(np.argwhere(passes | candidates).tolist(), key=lambda p: -order[*p]):
        participant, holder = participants[row], holders.get(column)
        if participant.candidate or participant.merged_into:
            continue
        if holder is None:
            holders[column], participant.candidate = participant, gallery.identities[column]
            participant.accepted = bool(passes[row, column])
        elif candidates[row, column] and _are_one(holder, participant, passes[row, column], speech):
            holder.absorb(participant)
    _set_confidences(participants, scores, gallery)
    return any(participant.merged_into for participant in participants)


def _give_voice_a_face(
    participants: Sequence[Participant], speech: SpeechBySpeaker, gallery: Gallery
) -> bool:
    """Join a voice whose face is not known to a nameless face whose lips go with it throughout."""
    voices = [
        p
        for p in participants
        if not p.tracks and p.candidate and not gallery.has_face(p.candidate)
    ]
    for voice, face in product(voices, (p for p in participants if p.tracks and not p.accepted)):
        watched = [own for own in speech[voice] if own.track_of(face)]
        sure = _lips(watched, face) > max(_SURELY_THEIR_VOICE, -_STILL_LIPS * len(watched))
        if sure and len(speech[face]) < len(watched):
            face.absorb(voice)
            return True
    return False


def _scores(
    participants: Sequence[Participant], speech: SpeechBySpeaker, gallery: Gallery
) -> Floats:
    """(participants, identities), in impostor deviations."""
    heard = [pooled([p.earlier_voice, _voice(speech[p])]) for p in participants]
    seen = [participant.face for participant in participants]
    voices = gallery.scores("audio", heard, heard)
    faces = gallery.scores("video", seen, _without_doubles(seen, gallery))
    in_view = np.array([[bool(participant.tracks)] for participant in participants])
    lips = np.array([[_lips(speech[participant], participant)] for participant in participants])
    turns = np.array([[len(speech[participant])] for participant in participants])
    # A stranger's face must not take the name of whoever speaks while it is in view.
    looks_so = _is_best(faces, gallery) & (faces > _CANDIDATE)
    linked = [_voice([s for s in speech[p] if s.link_to(p) > 0]) for p in participants]
    on_lips = gallery.scores("audio", linked, heard)
    # Once the turns on their lips have picked a person, the rest of their speech may add to it.
    sounds_so = _is_best(on_lips, gallery) & (on_lips > _CANDIDATE)
    return np.maximum.reduce(
        [
            faces,
            np.where(looks_so, gallery.combine(voices, faces), -np.inf),
            np.where(~in_view, voices - _CHOSEN_TURNS, -np.inf),
            # The face has picked one person, so the voice has only that one to confirm.
            np.where(
                looks_so & (lips > _STILL_LIPS * turns), voices + gallery.search_cost(), -np.inf
            ),
            np.where(
                (np.isneginf(faces) | (faces > _NOT_UNLIKE)) & (lips > _SURELY_THEIR_VOICE),
                np.where(sounds_so, np.maximum(on_lips, voices), on_lips),
                -np.inf,
            ),
        ]
    )


def _without_doubles(faces: Sequence[Vector | None], gallery: Gallery) -> list[Vector | None]:
    """A face that is shown twice, as by a mirror or a screen, is no impostor of itself."""
    rows = directions(faces)
    nearest = (rows @ rows.T - np.eye(len(rows))).max(1)
    doubled = 1 - nearest < _DOUBLE * (1 - gallery.calibrations.video.impostor_mean)
    return [None if double else face for face, double in zip(faces, doubled, strict=True)]


def _closed_set_scores(
    participants: Sequence[Participant], speech: SpeechBySpeaker, gallery: Gallery
) -> Floats:
    """Log posteriors (participants, identities). With no stranger to allow for, the method knows
    best, and needs no calibration."""
    scores = np.full((len(participants), len(gallery.identities)), -np.inf)
    for participant, row in zip(participants, scores, strict=True):
        longest = sorted(speech[participant], key=lambda own: own.subsegment.seconds)
        voices = [row for own in longest for row in own.subsegment.rows]
        faces = [row for track in participant.tracks if track.confirmed for row in track.rows]
        features = Pair(*(np.stack(own[-_ROWS:]) if own else absent() for own in (voices, faces)))
        if gallery.recogniser and (posterior := gallery.recogniser.posterior(features)).any():
            row[: gallery.enrolled] = np.log(posterior.clip(min=1e-30))
    return scores


def _is_best(scores: Floats, gallery: Gallery) -> np.ndarray:
    """Where each row's best enrolled person is, and its best stranger."""
    groups = np.split(scores, [gallery.enrolled], axis=1)
    return np.hstack([own == own.max(1, keepdims=True, initial=-np.inf) for own in groups])


def _voice(speech: Sequence[Speech]) -> Vector | None:
    return pooled(s.probability * voice for s in speech if (voice := s.voice) is not None)


def _lips(speech: Sequence[Speech], participant: Participant) -> float:
    # One turn that was wrongly put down to them must not outweigh the rest.
    return sum(max(own.link_to(participant), -2) for own in speech)


def _are_one(
    holder: Participant, other: Participant, passes: bool, speech: SpeechBySpeaker
) -> bool:
    """Whether two participants who resemble the same person most are that one person."""
    if bool(holder.tracks) == bool(other.tracks):
        return passes and holder not in other.neighbours()
    face, voice = (holder, other) if holder.tracks else (other, holder)
    # Unless each is surely that person, it takes the lips to join a voice to a face.
    lips = _lips([*speech[face], *speech[voice]], face)
    return holder.accepted and (lips > _THEIR_VOICE or (passes and _lips(speech[voice], face) >= 0))


def _set_confidences(participants: Sequence[Participant], scores: Floats, gallery: Gallery) -> None:
    """The probability of the name given, or else of the likeliest one."""
    if gallery.recogniser:
        enrolled = torch.from_numpy(scores[:, : gallery.enrolled])
        scorer = gallery.recogniser.scorer
        closed_set = scorer.threshold == -np.inf
        rows = (enrolled.exp() if closed_set else scorer.probabilities(enrolled)).tolist()
        for participant, row in zip(participants, rows, strict=True):
            who = participant.identity
            participant.confidence = (
                row[gallery.identities.index(who)] if who and who.name else max(row)
            )

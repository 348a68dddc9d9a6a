"""Enrolment material from somebody whom a live session has seen or heard."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np

from avreid.conversation.participants import Participant, Speech
from avreid.data.recording import Recording
from avreid.data.segments import Segment
from avreid.features.protocols import Rows, absent
from avreid.modality import Pair, each
from avreid.models.enrolment import Enrolment
from avreid.runs.run import new_token

# A turn is enrolled only if its speaker is this likely and, if they have a face, their lips went
# with it by these log odds. It needs this many seconds with nobody else speaking.
_SURE, _LINKED, _SHORTEST = 0.9, 0.5, 0.7
# A segment gets about this many seconds of speech and this many faces, as one from a file does.
_SECONDS, _FACES = 4.0, 6
_MOST_FACES = 36


def live_enrolment(
    participant: Participant, pending: Sequence[Speech], person: str, condition: str
) -> Enrolment:
    """Their face and voice, and nobody else's. It is empty if neither is sure yet."""
    own = [s for s in pending if s.speaker and s.speaker.current() is participant]
    turns = [s.subsegment for s in (*participant.history, *own) if _is_theirs(s, participant)]
    faces = [row[None] for track in participant.tracks if track.confirmed for row in track.rows]
    faces = faces[:: len(faces) // _MOST_FACES + 1]
    voices = _grouped([t.rows for t in turns], sum(t.seconds for t in turns) / _SECONDS)
    pairs = list(zip_longest(voices, _grouped(faces, len(faces) / _FACES), fillvalue=absent()))
    recording = Recording(Path("live"), person, condition, split="enrol", live=True)
    segments = [
        Segment(recording, 0, _SECONDS, Pair(*(new_token() * bool(len(r)) for r in pair)), "enrol")
        for pair in pairs
    ]
    return Enrolment(segments, each(lambda modality: [Pair(*pair).of(modality) for pair in pairs]))


def _is_theirs(speech: Speech, participant: Participant) -> bool:
    linked = speech.link_to(participant) > _LINKED or not participant.tracks
    sure = speech.probability > _SURE and not speech.tentative
    return linked and sure and speech.subsegment.seconds >= _SHORTEST


def _grouped(parts: Sequence[Rows], groups: float) -> list[Rows]:
    count = min(len(parts), math.ceil(groups))
    return [np.concatenate(parts[start::count]) for start in range(count)]

"""Which of the people in a photo or a recording is the one to enrol."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from avreid.adaptation.open_set.normalisation import ScoreNormaliser, threshold
from avreid.conversation.appearance import (
    LIKELY_THEIRS,
    sure_speech,
)
from avreid.conversation.company import ONE_PERSON, Candidate, Company, likeness
from avreid.conversation.extraction import Source
from avreid.conversation.pooling import Vector, direction, directions, pooled
from avreid.data.recording import Recording
from avreid.features.calibration import Calibration
from avreid.modality import Modality, Pair
from avreid.models.enrolment import Enrolment

# In impostor deviations: how far a match must lead the next, and a score that nine impostors in
# ten stay below.
_LEAD, _UNLIKE = 0.25, 1.3
# The subject speaks, or fills the picture, this many times as much as anyone else.
_CLEARLY = 3.0
# A face this far from the middle, as a share of the picture, counts for 1/e of one in it.
_OFF_CENTRE = 0.35
# The rate at which a newcomer is ruled out as somebody who is enrolled already.
_MISTAKEN = 0.01


class SubjectChooser:
    """Finds each crowded recording's subject. docs/enrol.md lists the rules."""

    def __init__(
        self,
        known: Enrolment,
        crowded: Mapping[Recording, Company],
        calibrations: Pair[Calibration],
    ) -> None:
        self._crowded, self._calibrations, self._people = crowded, calibrations, known.people
        self._faces, self._voices = _pools(known, "video"), _pools(known, "audio")
        self._theirs = defaultdict[str, list[Recording]](list)
        for recording in crowded:
            self._theirs[recording.person].append(recording)
        embeddings, labels = known.embeddings("video")
        self._enrolled = None
        if len(labels):
            self._enrolled = ScoreNormaliser(
                embeddings, labels, len(known.people), calibrations.video
            )

    def subjects(self) -> dict[Recording, Candidate]:
        found: dict[Recording, Candidate] = {}
        # What one recording shows of a person may settle an earlier one, so there are two rounds.
        for recording in [*self._crowded, *self._crowded]:
            if recording not in found and (subject := self._subject(recording)):
                found[recording] = subject
                if subject.face is not None:
                    self._faces.setdefault(recording.person, subject.face)
        return {recording: found[recording] for recording in self._crowded if recording in found}

    def _subject(self, recording: Recording) -> Candidate | None:
        company, person = self._crowded[recording], recording.person
        seen = [candidate for candidate in company.candidates if candidate.tracks]
        face, voice = self._faces.get(person), self._voices.get(person)
        by_face = {c: likeness(c.face, face, self._calibrations.video) for c in seen}
        if match := _best_match(by_face, LIKELY_THEIRS) or self._in_common(recording, seen):
            return match
        heard = [c for c in company.candidates if c.voice is not None]
        by_voice = {c: likeness(c.voice, voice, self._calibrations.audio) for c in heard}
        if (face is None or not seen) and (match := _best_match(by_voice, ONE_PERSON)):
            # Beside a silent face, the only voice may be theirs or the wearer's: voices mislead.
            return match if match.tracks or len(heard) > 1 else None
        free = [c for c in seen if not self._somebody_else(c, person)] if seen else heard
        speaking = {c: sum(u.end - u.start for u in sure_speech(c)) for c in free}
        prominence = {c: _prominence(c, company.source) for c in free}
        subject = _clear_leader(speaking, least=1.0) or _clear_leader(prominence)
        unlike = subject and -np.inf < (by_face if seen else by_voice)[subject] < _UNLIKE
        return None if unlike else subject

    def _in_common(self, recording: Recording, seen: Sequence[Candidate]) -> Candidate | None:
        """The one face that the person's other crowded recordings show too."""
        others = [
            candidate.face
            for other in self._theirs[recording.person]
            for candidate in self._crowded[other].candidates
            if other != recording and candidate.face is not None
        ]
        if recording.person in self._faces or not (others and seen):
            return None
        calibration = self._calibrations.video
        scores = {c: max(likeness(c.face, face, calibration) for face in others) for c in seen}
        recurring = sum(score > ONE_PERSON for score in scores.values())
        return _best_match(scores, LIKELY_THEIRS) if recurring < 2 else None

    def _somebody_else(self, candidate: Candidate, person: str) -> bool:
        if self._enrolled is None or candidate.face is None:
            return False
        [scores] = self._enrolled(torch.from_numpy(directions([candidate.face])))
        passes = scores.max() > threshold(_MISTAKEN, len(self._people))
        return bool(passes) and self._people[int(scores.argmax())] != person


def _pools(enrolment: Enrolment, modality: Modality) -> dict[str, Vector | None]:
    pools: dict[str, Vector | None] = {}
    for segment, rows in zip(enrolment.segments, enrolment.features.of(modality), strict=True):
        if len(rows):
            pools[segment.person] = pooled([pools.get(segment.person), direction(rows.mean(0))])
    return pools


def _best_match(scores: Mapping[Candidate, float], level: float) -> Candidate | None:
    best, second, *_ = sorted([*scores.values(), -np.inf, -np.inf], reverse=True)
    return max(scores, key=scores.__getitem__) if best > max(level, second + _LEAD) else None


def _clear_leader(amounts: Mapping[Candidate, float], least: float = 0.0) -> Candidate | None:
    best, second, *_ = sorted([*amounts.values(), 0.0, 0.0], reverse=True)
    return max(amounts, key=amounts.__getitem__) if best > max(least, _CLEARLY * second) else None


def _prominence(candidate: Candidate, source: Source) -> float:
    """The face's area over all frames. It counts for less off centre, or cut off by the edge."""
    if not candidate.tracks:
        return 0.0
    boxes = np.concatenate(candidate.tracks)[:, 1:] / np.tile(source.size, 2)
    corners, sizes = boxes[:, :2], boxes[:, 2:]
    inside = ((corners + sizes).clip(0, 1) - corners.clip(0, 1)).prod(1)
    off_centre = np.square((corners + sizes / 2 - 0.5) / _OFF_CENTRE).sum(1)
    return float((inside**2 / sizes.prod(1)) @ np.exp(-off_centre))

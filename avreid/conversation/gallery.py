"""Everyone whom a participant might be: the enrolled, and the strangers met so far."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy.special import ndtri

from avreid.adaptation.open_set.normalisation import ScoreNormaliser, threshold
from avreid.adaptation.open_set.scorer import Scorer
from avreid.conversation.evidence import Subsegment
from avreid.conversation.participants import Identity
from avreid.conversation.pooling import Vector, direction, directions
from avreid.conversation.protocols import Floats
from avreid.conversation.speaker_scores import USUAL_SECONDS
from avreid.features.calibration import Calibration
from avreid.features.protocols import Rows, absent
from avreid.modality import Modality, Pair
from avreid.runs.journal import Entry
from avreid.runs.recogniser import Recogniser

# The rate at which a new stranger is taken for an earlier one.
_CONFUSED_STRANGERS = 0.03
# What has been learned of an enrolled person adds at most this much to their score. Or a stranger
# who slipped through once would do so ever after.
_MOST_LIFT = 2.0
# Speech is pooled into rows of about this many seconds, as enrolment's are. One appearance adds at
# most so many rows of a face.
_SECONDS_A_ROW, _FACE_ROWS = 4.0, 8


class Gallery:
    """`identities` lists the enrolled in the run's order, then strangers as they last left."""

    def __init__(self, recogniser: Recogniser | None, calibrations: Pair[Calibration]) -> None:
        self.calibrations = calibrations
        self.identities: list[Identity] = []
        self.use(recogniser)

    def use(self, recogniser: Recogniser | None) -> None:
        """Take the enrolled from `recogniser`. Whoever is known by name keeps their Identity."""
        self.recogniser, people = recogniser, recogniser.people if recogniser else []
        named = {name: Identity(name) for name in people}
        for identity in self.identities:
            if identity.name in named:
                named[identity.name] = identity
            else:
                identity.name = None
        self.identities = [*named.values(), *(i for i in self.identities if not i.name)]
        self.enrolled = len(people)
        self._enrolment: Pair[dict[Identity, list[Vector]]] = Pair({}, {})
        self._learned: dict[Modality, ScoreNormaliser] = {}
        self._posteriors = WeakKeyDictionary[Subsegment, Vector]()
        self._steps = 0
        if recogniser:
            enrolment = recogniser.run.enrolment
            for own, features in zip(self._enrolment, enrolment.features, strict=True):
                for segment, rows in zip(enrolment.segments, features, strict=True):
                    if len(rows):
                        own.setdefault(named[segment.person], []).append(rows.mean(0))
            self._recall(named, recogniser.journal)

    def remember(
        self, identity: Identity, voices: Sequence[Vector], faces: Sequence[Vector]
    ) -> None:
        """Add to what is known of somebody, who may be a new stranger. All are (dim,), and a
        voice's length is its seconds."""
        if not identity.name:
            self.identities = [*(i for i in self.identities if i is not identity), identity]
            self._learned.clear()
        if self.recogniser and identity.name and not self.recogniser.adapts:
            return
        if voices:
            seconds = float(np.linalg.norm(voices, axis=1).sum())
            count = min(len(voices), max(1, round(seconds / _SECONDS_A_ROW)))
            identity.voices.extend(direction(np.sum(voices[n::count], 0)) for n in range(count))
            self._learned.pop("audio", None)
        if faces:
            identity.faces.extend(faces[:: len(faces) // _FACE_ROWS + 1])
            self._learned.pop("video", None)

    def may_learn(self, identity: Identity | None, modality: Modality) -> bool:
        """Whether the footage may add to somebody's model. A frozen method keeps enrolment's."""
        frozen = self.recogniser and not self.recogniser.adapts
        return not (frozen and identity and self.is_enrolled(identity, modality))

    def limit_strangers(self, most: int) -> list[Identity]:
        """Forget all but the last `most` to have left. Returns the others."""
        forgotten = self.identities[self.enrolled : -most]
        if forgotten:
            del self.identities[self.enrolled : -most]
            self._learned.clear()
        return forgotten

    def is_enrolled(self, identity: Identity, modality: Modality) -> bool:
        return identity in self._enrolment.of(modality)

    def has_face(self, identity: Identity) -> bool:
        return bool(self._rows(identity, "video"))

    def voice(self, identity: Identity | None) -> Vector | None:
        """An enrolled person's, (dim,). A stranger's may hold other people's turns, so it serves
        to recognise them again, but not to find their turns."""
        rows = self._rows(identity, "audio") if identity and identity.name else []
        return direction(np.stack(rows)).mean(0) if rows else None

    def scores(
        self,
        modality: Modality,
        embeddings: Sequence[Vector | None],
        company: Sequence[Vector | None] = (),
    ) -> Floats:
        """(n, identities), in impostor deviations; -inf where there is nothing to compare.

        If the embeddings are of n people in one recording, `company` has an embedding of each.
        """
        scores = np.full((len(embeddings), len(self.identities)), -np.inf)
        # Stacked together, so that both have the same width even if one is all None.
        given = torch.from_numpy(directions([*embeddings, *company])).split(max(1, len(embeddings)))
        if not given[0].any():
            return scores
        enrolled = np.array([self.is_enrolled(i, modality) for i in self.identities], bool)
        learned = np.array([bool(_learned_rows(i, modality)) for i in self.identities], bool)
        if learned.any():
            scores[:] = self._normaliser(modality)(*given).numpy()
        if self.recogniser and enrolled.any():
            device = self.recogniser.run.settings.device
            own = self.recogniser.scorer.scores(modality, *(rows.to(device) for rows in given))
            frozen = own.cpu().numpy()[:, enrolled[: self.enrolled]]
            lifted = frozen + _MOST_LIFT * learned[enrolled]
            scores[:, enrolled] = scores[:, enrolled].clip(frozen, lifted)
        return scores

    def voice_posterior(self, subsegment: Subsegment) -> Vector:
        """The method's, (enrolled,). It is worked out again only once the method has learned."""
        assert self.recogniser
        if self._steps != self.recogniser.steps:
            self._steps = self.recogniser.steps
            self._posteriors.clear()
        if subsegment not in self._posteriors:
            voice = Pair(subsegment.rows, absent())
            self._posteriors[subsegment] = self.recogniser.posterior(voice)
        return self._posteriors[subsegment]

    def thresholds(self, taken: int = 0) -> Floats:
        """(identities,): the score that each must pass, if so many enrolled names are `taken`."""
        strangers = len(self.identities) - self.enrolled
        levels = np.full(len(self.identities), threshold(_CONFUSED_STRANGERS, max(1, strangers)))
        if self.recogniser:
            rate = self.recogniser.run.settings.identify.false_alarm
            levels[: self.enrolled] = threshold(rate, max(1, self.enrolled - taken))
        return levels

    def search_cost(self) -> Floats:
        """(identities,): how much of each threshold is due to there being others to choose from."""
        rates = np.full(len(self.identities), _CONFUSED_STRANGERS)
        if self.recogniser:
            rates[: self.enrolled] = self.recogniser.run.settings.identify.false_alarm
        return np.asarray(self.thresholds() + ndtri(rates))

    @staticmethod
    def combine(voice: Floats, face: Floats) -> Floats:
        return Scorer.combine(torch.from_numpy(voice), torch.from_numpy(face)).numpy()

    def _recall(self, named: Mapping[str, Identity], journal: Iterable[Entry]) -> None:
        """The voices and faces that enrolled people have gained are in the saved journal."""
        linked = defaultdict(list)
        for entry in journal:
            if all(map(len, entry.features)):
                linked[named[entry.people[0]]].append(entry.features)
        for identity, turns in linked.items():
            if not (identity.voices or identity.faces):
                voices = [USUAL_SECONDS * direction(turn.audio.mean(0)) for turn in turns]
                self.remember(identity, voices, [turn.video.mean(0) for turn in turns])

    def _rows(self, identity: Identity, modality: Modality) -> list[Vector]:
        return [*self._enrolment.of(modality).get(identity, ()), *_learned_rows(identity, modality)]

    def _normaliser(self, modality: Modality) -> ScoreNormaliser:
        """Over everyone, so that the enrolled serve as the strangers' cohort."""
        if modality not in self._learned:
            rows = [self._rows(identity, modality) for identity in self.identities]
            embeddings: Rows = np.stack([row for own in rows for row in own])
            labels = torch.arange(len(rows)).repeat_interleave(torch.tensor(list(map(len, rows))))
            self._learned[modality] = ScoreNormaliser(
                torch.from_numpy(embeddings), labels, len(rows), self.calibrations.of(modality)
            )
        return self._learned[modality]


def _learned_rows(identity: Identity, modality: Modality) -> Sequence[Vector]:
    return identity.voices if modality == "audio" else identity.faces

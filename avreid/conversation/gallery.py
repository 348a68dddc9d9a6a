"""Everyone whom a participant might be: the enrolled, and the strangers met so far."""

from collections.abc import Sequence

import numpy as np
import torch

from avreid.adaptation.open_set.normalisation import ScoreNormaliser, threshold
from avreid.adaptation.open_set.scorer import Scorer
from avreid.conversation.participants import Identity
from avreid.conversation.pooling import Vector, direction, directions
from avreid.conversation.protocols import Floats
from avreid.features.calibration import Calibration
from avreid.features.protocols import Rows
from avreid.modality import Modality, Pair
from avreid.runs.recogniser import Recogniser

# The rate at which a new stranger is taken for an earlier one.
_CONFUSED_STRANGERS = 0.03


class Gallery:
    """`identities` lists the enrolled first, in the run's order."""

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
        if recogniser:
            enrolment = recogniser.run.enrolment
            for own, features in zip(self._enrolment, enrolment.features, strict=True):
                for segment, rows in zip(enrolment.segments, features, strict=True):
                    if len(rows):
                        own.setdefault(named[segment.person], []).append(rows.mean(0))

    def remember(
        self, identity: Identity, voices: Sequence[Vector], faces: Sequence[Vector]
    ) -> None:
        """Add rows (dim,) to what is known of somebody, who may be a new stranger."""
        if identity not in self.identities:
            self.identities.append(identity)
        identity.voices.extend(voices)
        identity.faces.extend(faces)
        self._learned.clear()

    def limit_strangers(self, most: int) -> list[Identity]:
        """Forget all but the latest `most` to have been met. Returns the others."""
        forgotten = self.identities[self.enrolled : -most]
        if forgotten:
            del self.identities[self.enrolled : -most]
            self._learned.clear()
        return forgotten

    def is_enrolled(self, identity: Identity, modality: Modality) -> bool:
        return identity in self._enrolment.of(modality)

    def voice(self, identity: Identity | None) -> Vector | None:
        """(dim,), from enrolment if it has one."""
        rows = self._rows(identity, "audio") if identity else []
        return direction(np.stack(rows)).mean(0) if rows else None

    def scores(self, modality: Modality, embeddings: Sequence[Vector | None]) -> Floats:
        """(n, identities), in impostor deviations; -inf where there is nothing to compare."""
        scores = np.full((len(embeddings), len(self.identities)), -np.inf)
        probes = torch.from_numpy(directions(embeddings))
        if not probes.any():
            return scores
        enrolled = np.array([self.is_enrolled(i, modality) for i in self.identities], bool)
        if any(
            self._rows(i, modality) for i in self.identities if not self.is_enrolled(i, modality)
        ):
            scores[:] = self._normaliser(modality)(probes).numpy()
        if self.recogniser and enrolled.any():
            # What has been learned never vouches for a name where enrolment can.
            own = self.recogniser.scorer.scores(
                modality, probes.to(self.recogniser.run.settings.device)
            )
            scores[:, enrolled] = own.cpu().numpy()[:, enrolled[: self.enrolled]]
        return scores

    def thresholds(self) -> Floats:
        """(identities,): the score that each must pass."""
        strangers = len(self.identities) - self.enrolled
        levels = np.full(len(self.identities), threshold(_CONFUSED_STRANGERS, max(1, strangers)))
        if self.recogniser:
            levels[: self.enrolled] = self.recogniser.scorer.threshold
        return levels

    @staticmethod
    def combine(voice: Floats, face: Floats) -> Floats:
        return Scorer.combine(torch.from_numpy(voice), torch.from_numpy(face)).numpy()

    def _rows(self, identity: Identity, modality: Modality) -> list[Vector]:
        learned = identity.voices if modality == "audio" else identity.faces
        return self._enrolment.of(modality).get(identity) or list(learned)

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

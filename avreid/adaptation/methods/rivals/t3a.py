"""Ports of T3A to a batch of one on frozen features."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from avreid.adaptation.methods.base import Base
from avreid.adaptation.methods.rivals.affine import entropy
from avreid.adaptation.methods.rivals.supports import Candidate, Supports
from avreid.adaptation.protocols import Observation, Prediction, PseudoLabel, Setup
from avreid.modality import Modality, Pair, each


class T3A(Base):
    """Port of T3A (Iwasawa and Matsuo 2021): prototypes from the surest hidden features."""

    teachers: Pair[Modality] = Pair("audio", "video")

    def __init__(
        self, setup: Setup, keep: int = 20, fusion: str | None = "fixed", audio_weight: float = 0.5
    ) -> None:
        super().__init__(setup, fusion, audio_weight)
        self._keep = keep

    def parts(self) -> dict[str, Any]:
        return super().parts() | self.supports._asdict()

    def reset(self, streams: int) -> None:
        super().reset(streams)

        def seeded(modality: Modality) -> Supports:
            model = self.setup.models.of(modality)
            seeds = model.linears[-1].weight[:, None]
            vectors = F.normalize(seeds, dim=2).repeat(streams, 1, 1, 1)
            entropies = entropy(model.logits(seeds).softmax(2)).repeat(streams, 1, 1)
            return Supports(vectors, entropies, self._keep)

        self.supports = each(seeded)

    def predict(self, observation: Observation) -> Prediction:
        """As in the authors' code, the segment counts among the supports that score it."""

        def candidate(modality: Modality) -> Candidate:
            view, teacher = observation.of(modality), observation.of(self.teachers.of(modality))
            knows = self.setup.models.of(modality).knows
            return Candidate.of(F.normalize(view.hidden), view, teacher, knows)

        def posterior(modality: Modality) -> Tensor:
            supports, new = self.supports.of(modality), candidates.of(modality)
            streams, people, _ = place = supports.place(new)
            sums = supports.vectors.sum(2)
            sums[streams, people] += new.vector[streams] - supports.vectors[place]
            logits = F.normalize(sums, dim=2) @ observation.of(modality).hidden[..., None]
            return self.setup.models.of(modality).mask(logits[..., 0]).softmax(1)

        candidates = each(candidate)
        return self.fusion(observation, each(posterior), candidates)

    def update(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        def store(modality: Modality) -> PseudoLabel:
            candidate = prediction.intermediates.of(modality).where(may_learn.of(modality))
            kept = self.supports.of(modality).add(candidate)
            return PseudoLabel.where(kept, candidate.label, 1.0, self.teachers.of(modality))

        return each(store)


class CrossT3A(T3A):
    """Port of T3A in which the other modality picks the person."""

    teachers = Pair("video", "audio")

    def __init__(
        self, setup: Setup, keep: int = 20, fusion: str | None = "fixed", audio_weight: float = 0.1
    ) -> None:
        super().__init__(setup, keep, fusion, audio_weight)

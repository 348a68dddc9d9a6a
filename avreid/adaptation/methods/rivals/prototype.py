"""The baseline that a user of a speaker or face toolkit would write."""

import torch.nn.functional as F
from torch import Tensor

from avreid.adaptation.methods.base import Base
from avreid.adaptation.protocols import Observation, Prediction, Setup
from avreid.modality import Modality, each


class Prototype(Base):
    """Frozen: the nearest mean enrolment vector by cosine."""

    def __init__(
        self,
        setup: Setup,
        centre: bool = True,
        temperature: float = 0.3,
        fusion: str | None = "fixed",
        audio_weight: float = 0.8,
    ) -> None:
        """`centre` subtracts the enrolment mean first."""
        super().__init__(setup, fusion, audio_weight)
        self._centre, self._temperature = centre, temperature
        self._prototypes = each(self._mean_vectors)

    def predict(self, observation: Observation) -> Prediction:
        def posterior(modality: Modality) -> Tensor:
            view = observation.of(modality)
            cosines = self._unit(view.mean, modality) @ self._prototypes.of(modality).T
            logits = self.setup.models.of(modality).mask(cosines / self._temperature)
            return logits.softmax(1)

        return self.fusion(observation, each(posterior))

    def _mean_vectors(self, modality: Modality) -> Tensor:
        """(people, dim)"""
        enrolled = self.setup.enrolled.of(modality)
        vectors = self._unit(enrolled.view.mean, modality)
        sums = self.setup.zeros(self.setup.people, vectors.shape[1]).index_add_(
            0, enrolled.labels, vectors
        )
        return F.normalize(sums)

    def _unit(self, vectors: Tensor, modality: Modality) -> Tensor:
        return F.normalize(
            vectors - self.setup.models.of(modality).centre if self._centre else vectors
        )

"""A port of TDA to frozen classifiers."""

import math
from dataclasses import replace
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.adaptation.methods.base import Base
from avreid.adaptation.methods.rivals.affine import log
from avreid.adaptation.methods.rivals.supports import Candidate, Supports
from avreid.adaptation.protocols import Observation, Prediction, PseudoLabel, Setup
from avreid.modality import MODALITIES, Modality, Pair, each

# The authors' ImageNet settings for the negative cache. Its weight follows the positive cache's.
_NEGATIVE_KEEP, _NEGATIVE_SHARE, _NEGATIVE_BETA = 2, 0.117 / 2, 1.0
_UNSURE, _PLAUSIBLE = (0.2, 0.5), 0.03

Features = Literal["hidden", "input"]


class Tda(Base):
    """Port of TDA (Karmanov et al. 2024): caches of sure and unsure segments adjust the logits."""

    def __init__(
        self,
        setup: Setup,
        cross: bool = False,
        features: Features = "hidden",
        keep: int = 3,
        alpha: float = 0.5,
        beta: float = 1.0,
        fusion: str | None = "product",
        audio_weight: float = 0.8,
    ) -> None:
        """A cached segment adds `alpha` exp(-`beta` (1 - cosine)) to its person's logit. With
        `cross`, the other modality labels it. The keys are the classifier's last `hidden` layer,
        or its centred `input`."""
        super().__init__(setup, fusion, audio_weight)
        self._teachers: Pair[Modality] = Pair(*MODALITIES[:: -1 if cross else 1])
        self._features, self._keep, self._alpha, self._beta = features, keep, alpha, beta

    def parts(self) -> dict[str, Any]:
        negative = {f"{m}_negative": self._negative.of(m) for m in MODALITIES}
        return super().parts() | self._positive._asdict() | negative

    def reset(self, streams: int) -> None:
        super().reset(streams)

        def empty(modality: Modality, values: int, keep: int) -> Supports:
            layer = self.setup.models.of(modality).linears[-1 if self._features == "hidden" else 0]
            vectors = self.setup.zeros(streams, self.setup.people, 1, layer.in_features + values)
            return Supports(vectors, torch.full_like(vectors[..., 0], torch.inf), keep)

        self._positive = each(lambda m: empty(m, 0, self._keep))
        # Each of its keys is followed by the people whom it counts against.
        self._negative = each(lambda m: empty(m, self.setup.people, _NEGATIVE_KEEP))

    def predict(self, observation: Observation) -> Prediction:
        """As in the authors' code, the segment is in the caches that score it."""

        def posterior(modality: Modality) -> Tensor:
            sure, unsure = candidates.of(modality)
            positive, negative = self._positive.of(modality), self._negative.of(modality)
            support = _affinities(positive, sure.vector, self._beta)
            support[positive.place(sure)] = 1
            width = sure.vector.shape[1]
            against = _affinities(negative, sure.vector, _NEGATIVE_BETA)
            streams, *_ = place = negative.place(unsure)
            against[place] = 0
            penalty = torch.einsum("spk,spkq->sq", against, negative.vectors[..., width:])
            penalty[streams] += unsure.vector[streams, width:]
            change = self._alpha * (support.sum(2) - _NEGATIVE_SHARE * penalty)
            logits = log(observation.of(modality).frozen) + change
            return self.setup.models.of(modality).mask(logits).softmax(1)

        candidates = each(lambda modality: self._candidates(modality, observation))
        return self.fusion(observation, each(posterior), candidates)

    def update(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        def store(modality: Modality) -> PseudoLabel:
            sure, unsure = prediction.intermediates.of(modality)
            self._negative.of(modality).add(unsure.where(may_learn.of(modality)))
            kept = self._positive.of(modality).add(sure.where(may_learn.of(modality)))
            return PseudoLabel.where(kept, sure.label, 1.0, self._teachers.of(modality))

        return each(store)

    def _candidates(self, modality: Modality, observation: Observation) -> tuple[Candidate, ...]:
        """For the positive cache, and for the negative one."""
        model, view = self.setup.models.of(modality), observation.of(modality)
        teacher = observation.of(self._teachers.of(modality))
        key = F.normalize(view.hidden if self._features == "hidden" else view.mean - model.centre)
        sure = Candidate.of(key, view, teacher, model.knows)
        # Nats over bits, as the authors' code has it.
        low, high = (share * math.log2(self.setup.people) for share in _UNSURE)
        unsure = replace(sure, vector=torch.cat([key, teacher.frozen > _PLAUSIBLE], 1))
        return sure, unsure.where((low < sure.entropy) & (sure.entropy < high))


class CrossTda(Tda):
    """Port of TDA in which the other modality labels the cached segments."""

    def __init__(
        self,
        setup: Setup,
        features: Features = "hidden",
        keep: int = 8,
        alpha: float = 8.0,
        beta: float = 15.0,
        fusion: str | None = "product",
        audio_weight: float = 0.4,
    ) -> None:
        super().__init__(setup, True, features, keep, alpha, beta, fusion, audio_weight)


def _affinities(cache: Supports, key: Tensor, beta: float) -> Tensor:
    """Of each stream's unit `key` (streams, width) to its cache: (streams, people, slots)."""
    cosines = torch.einsum("spkw,sw->spk", cache.vectors[..., : key.shape[1]], key)
    return (beta * (cosines - 1)).exp() * cache.entropies.isfinite()

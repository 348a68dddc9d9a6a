"""The paper's methods: one SGD step a segment on Eq. 10."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.adaptation.methods.base import Base
from avreid.adaptation.methods.paper.low_rank import AdaptedClassifier, Trace
from avreid.adaptation.parts import RhoPart
from avreid.adaptation.protocols import Observation, Prediction, PseudoLabel, Setup, View
from avreid.config.schema import Share
from avreid.modality import MODALITIES, Modality, Pair, each

_OTHER = Pair("video", "audio")


class GradientMethod(Base, ABC):
    """Subclasses say who teaches, and how firmly."""

    bound_by_products = True

    def __init__(
        self,
        setup: Setup,
        fusion: str | None = None,
        audio_weight: float | None = None,
        rate: Share | None = None,
    ) -> None:
        """`rate` takes the place of `adapt.rate`."""
        super().__init__(setup, fusion, audio_weight)
        self._rate = setup.settings.adapt.rate if rate is None else rate

    @abstractmethod
    def pseudo_label(
        self, modality: Modality, observation: Observation, prediction: Prediction
    ) -> PseudoLabel:
        """The label that `modality` should learn, with a strength of 1 - rho."""

    def parts(self) -> dict[str, Any]:
        return super().parts() | self.models._asdict()

    def reset(self, streams: int) -> None:
        super().reset(streams)
        self.models = each(
            lambda modality: AdaptedClassifier(self.setup.models.of(modality), streams)
        )

    def predict(self, observation: Observation) -> Prediction:
        traces = each(lambda m: self.models.of(m).forward(observation.of(m).rows))
        posteriors = each(lambda m: observation.of(m).average(traces.of(m).posteriors))
        return self.fusion(observation, posteriors, traces)

    def predict_all(self, observations: Sequence[Observation]) -> list[Prediction]:
        """In one pass, which reads each stream's weights once. They cannot be learned from."""

        def posteriors(modality: Modality) -> list[Tensor]:
            views = [observation.of(modality) for observation in observations]
            trace = self.models.of(modality).forward(torch.cat([v.rows for v in views], 1))
            parts = trace.posteriors.split([view.rows.shape[1] for view in views], 1)
            return list(map(View.average, views, parts, strict=True))

        steps = zip(observations, *each(posteriors), strict=True)
        return [self.fusion(observation, Pair(audio, video)) for observation, audio, video in steps]

    def update(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        def allowed_pseudo_label(modality: Modality) -> PseudoLabel:
            pseudo_label = self.pseudo_label(modality, observation, prediction)
            known = self.setup.models.of(modality).knows[pseudo_label.label]
            learned = may_learn.of(modality) & (pseudo_label.label >= 0) & known
            return PseudoLabel.where(
                learned, pseudo_label.label, pseudo_label.strength, pseudo_label.teacher
            )

        pseudo_labels = each(allowed_pseudo_label)
        for modality in MODALITIES:
            self._descend(
                modality,
                observation.of(modality),
                prediction.intermediates.of(modality),
                pseudo_labels.of(modality),
            )
        return pseudo_labels

    def _descend(
        self, modality: Modality, view: View, trace: Trace, pseudo_label: PseudoLabel
    ) -> None:
        learned = pseudo_label.label >= 0
        if not learned.any():
            return
        trust = pseudo_label.strength.to(view.rows.dtype)
        one_hot = F.one_hot(pseudo_label.label.clamp(min=0), self.setup.people).to(trust.dtype)
        # Both terms of Eq. 10 are cross-entropies, so together they are one, with a mixed target.
        target = torch.lerp(view.frozen_rows, one_hot[:, None], trust[:, None, None])
        gradient = (trace.posteriors - target) * (view.weights * learned[:, None])[..., None]
        self.models.of(modality).descend(
            trace, gradient, self._rate, 2 * self.setup.settings.train.l2 * trust
        )


class Intra(GradientMethod):
    """Each classifier learns its own label."""

    def pseudo_label(
        self, modality: Modality, observation: Observation, prediction: Prediction
    ) -> PseudoLabel:
        label = prediction.posteriors.of(modality).argmax(1)
        return PseudoLabel.where(observation.of(modality).present, label, 1.0, modality)


class Cross(GradientMethod):
    """Each classifier learns the other's label (Eq. 9)."""

    def pseudo_label(
        self, modality: Modality, observation: Observation, prediction: Prediction
    ) -> PseudoLabel:
        label = prediction.posteriors.opposite(modality).argmax(1)
        trust = self.trust(modality, observation, prediction)
        return PseudoLabel.where(
            observation.opposite(modality).present, label, trust, _OTHER.of(modality)
        )

    def trust(
        self, modality: Modality, observation: Observation, prediction: Prediction
    ) -> Tensor | float:
        return 1.0


class Kld(Cross):
    """Each learns the other's label, held back by its frozen original (Eq. 10)."""

    def __init__(
        self,
        setup: Setup,
        fusion: str | None = None,
        audio_weight: float | None = None,
        rate: Share | None = None,
        rho: str | float | None = None,
    ) -> None:
        """`rho` takes the place of `adapt.rho`: a rho plugin's name, or a constant."""
        super().__init__(setup, fusion, audio_weight, rate)
        self.rho = RhoPart(setup, rho)

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"rho": self.rho}

    def reset(self, streams: int) -> None:
        super().reset(streams)
        self.rho.reset(streams)

    def trust(self, modality: Modality, observation: Observation, prediction: Prediction) -> Tensor:
        return 1 - self.rho(modality, observation, prediction)

    def update(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        pseudo_labels = super().update(observation, prediction, may_learn)
        self.rho.observe(observation, prediction, may_learn)
        return pseudo_labels

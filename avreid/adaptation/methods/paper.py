"""The paper's methods: one SGD step a segment on Eq. 10."""

from abc import ABC, abstractmethod
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.adaptation.low_rank import AdaptedClassifier, Trace
from avreid.adaptation.methods.base import Base
from avreid.adaptation.parts import RhoPart
from avreid.adaptation.protocols import Lesson, Observation, Prediction, Setup, View
from avreid.modality import MODALITIES, Modality, Pair, each

_OTHER = Pair("video", "audio")


class GradientMethod(Base, ABC):
    """Subclasses say who teaches, and how firmly."""

    @abstractmethod
    def lesson(
        self, modality: Modality, observation: Observation, prediction: Prediction
    ) -> Lesson:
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

    def update(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[Lesson]:
        def allowed_lesson(modality: Modality) -> Lesson:
            lesson = self.lesson(modality, observation, prediction)
            known = self.setup.models.of(modality).knows[lesson.label]
            learned = may_learn.of(modality) & (lesson.label >= 0) & known
            return Lesson.where(learned, lesson.label, lesson.strength, lesson.teacher)

        lessons = each(allowed_lesson)
        for modality in MODALITIES:
            self._descend(
                modality,
                observation.of(modality),
                prediction.workings.of(modality),
                lessons.of(modality),
            )
        return lessons

    def _descend(self, modality: Modality, view: View, trace: Trace, lesson: Lesson) -> None:
        learned = lesson.label >= 0
        if not learned.any():
            return
        trust = lesson.strength.to(view.rows.dtype)
        taught = F.one_hot(lesson.label.clamp(min=0), self.setup.people).to(trust.dtype)
        # Both terms of Eq. 10 are cross-entropies, so together they are one, with a mixed target.
        target = torch.lerp(view.frozen_rows, taught[:, None], trust[:, None, None])
        gradient = (trace.posteriors - target) * (view.weights * learned[:, None])[..., None]
        settings = self.setup.settings
        self.models.of(modality).descend(
            trace, gradient, settings.adapt.rate, 2 * settings.train.l2 * trust
        )


class Intra(GradientMethod):
    """Each classifier learns its own label."""

    def lesson(
        self, modality: Modality, observation: Observation, prediction: Prediction
    ) -> Lesson:
        label = prediction.posteriors.of(modality).argmax(1)
        return Lesson.where(observation.of(modality).present, label, 1.0, modality)


class Cross(GradientMethod):
    """Each classifier learns the other's label (Eq. 9)."""

    def lesson(
        self, modality: Modality, observation: Observation, prediction: Prediction
    ) -> Lesson:
        label = prediction.posteriors.opposite(modality).argmax(1)
        trust = self.trust(modality, observation, prediction)
        return Lesson.where(
            observation.opposite(modality).present, label, trust, _OTHER.of(modality)
        )

    def trust(
        self, modality: Modality, observation: Observation, prediction: Prediction
    ) -> Tensor | float:
        return 1.0


class Kld(Cross):
    """Each learns the other's label, held back by its frozen original (Eq. 10)."""

    def __init__(
        self, setup: Setup, fusion: str | None = None, audio_weight: float | None = None
    ) -> None:
        super().__init__(setup, fusion, audio_weight)
        self.rho = RhoPart(setup)

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"rho": self.rho}

    def reset(self, streams: int) -> None:
        super().reset(streams)
        self.rho.reset(streams)

    def trust(self, modality: Modality, observation: Observation, prediction: Prediction) -> Tensor:
        return 1 - self.rho(modality, observation, prediction)

    def update(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[Lesson]:
        lessons = super().update(observation, prediction, may_learn)
        self.rho.observe(observation, prediction, may_learn)
        return lessons

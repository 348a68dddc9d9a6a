"""Ports of TENT and EATA to a batch of one on frozen features."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.adaptation.methods.base import Base
from avreid.adaptation.methods.rivals.affine import (
    InputAffine,
    Pass,
    affine_posteriors,
    entropy,
    log,
)
from avreid.adaptation.protocols import Observation, Prediction, PseudoLabel, Setup, View
from avreid.modality import Modality, Pair, each

_RUNNING_MEAN_RATE = 0.1


class Tent(Base):
    """Port of TENT (Wang et al. 2021): one step down each modality's own entropy."""

    bound_by_products = True

    def __init__(
        self,
        setup: Setup,
        rate: float = 1e-5,
        fusion: str | None = "fixed",
        audio_weight: float = 0.7,
    ) -> None:
        super().__init__(setup, fusion, audio_weight)
        self._rate = rate

    def parts(self) -> dict[str, Any]:
        return super().parts() | self.affines._asdict()

    def reset(self, streams: int) -> None:
        super().reset(streams)
        self.affines = each(lambda m: InputAffine(self.setup.models.of(m), streams, self._rate))

    def predict(self, observation: Observation) -> Prediction:
        passes = each(lambda m: self.affines.of(m).forward(observation.of(m)))
        posteriors = each(lambda m: observation.of(m).average(passes.of(m).posteriors.detach()))
        return self.fusion(observation, posteriors, passes)

    def update(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        def adapt(modality: Modality) -> PseudoLabel:
            view, forward = observation.of(modality), prediction.intermediates.of(modality)
            with torch.enable_grad():
                losses, learned = self.loss(modality, view, forward, may_learn.of(modality))
            self.affines.of(modality).descend(forward, losses, learned)
            return PseudoLabel.where(
                learned, prediction.posteriors.of(modality).argmax(1), 1.0, modality
            )

        return each(adapt)

    def loss(
        self, modality: Modality, view: View, forward: Pass, allowed: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each stream's loss, and whether it takes the step; both (streams,)."""
        return (view.weights * entropy(forward.posteriors)).sum(1), allowed


class Eata(Tent):
    """Port of EATA (Niu et al. 2022): TENT on sure, unusual segments, pulled to the original."""

    def __init__(
        self,
        setup: Setup,
        rate: float = 1e-4,
        similarity: float = 0.05,
        pull: float = 1.0,
        fusion: str | None = "fixed",
        audio_weight: float = 0.7,
    ) -> None:
        """It skips a posterior whose cosine to the running mean reaches `similarity`."""
        super().__init__(setup, rate, fusion, audio_weight)
        self._similarity, self._pull = similarity, pull
        self._fisher = each(self._fisher_information)

    def reset(self, streams: int) -> None:
        super().reset(streams)
        for affine in self.affines:
            affine.state["running"] = self.setup.zeros(streams, self.setup.people)

    def loss(
        self, modality: Modality, view: View, forward: Pass, allowed: Tensor
    ) -> tuple[Tensor, Tensor]:
        affine = self.affines.of(modality)
        entropies, _ = super().loss(modality, view, forward, allowed)
        margin = 0.4 * affine.model.knows.sum().clamp(min=1).to(entropies.dtype).log()
        posterior, running = view.average(forward.posteriors.detach()), affine.state["running"]
        learned = (
            allowed
            & (entropies < margin)
            & (F.cosine_similarity(posterior, running) < self._similarity)
        )
        begun = running.sum(1, keepdim=True) > 0
        updated = torch.where(begun, running.lerp(posterior, _RUNNING_MEAN_RATE), posterior)
        affine.state["running"] = torch.where(learned[:, None], updated, running)
        pull = self._pull * (self._fisher.of(modality) * forward.change.square()).sum((1, 2))
        return (margin - entropies.detach()).exp() * entropies + pull, learned

    @torch.enable_grad()
    def _fisher_information(self, modality: Modality) -> Tensor:
        """Mean squared gradient (2, dim) of the enrolment segments' own predicted labels."""
        model, view = self.setup.models.of(modality), self.setup.enrolled.of(modality).view
        change = self.setup.zeros(len(view.rows), 2, len(model.centre)).requires_grad_()
        logs = view.average(log(affine_posteriors(model, view.rows, change)))
        [gradient] = torch.autograd.grad(
            logs.gather(1, view.frozen.argmax(1, keepdim=True)).sum(), change
        )
        return gradient.square().sum(0) / max(1, len(gradient))

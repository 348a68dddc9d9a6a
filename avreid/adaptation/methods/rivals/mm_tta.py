"""A port of MM-TTA to a batch of one on frozen features."""

import torch
from torch import Tensor

from avreid.adaptation.methods.rivals.affine import affine_posteriors, log
from avreid.adaptation.methods.rivals.entropy import Tent
from avreid.adaptation.protocols import Observation, Prediction, PseudoLabel, Setup
from avreid.modality import Modality, Pair, each


class MmTta(Tent):
    """Port of MM-TTA (Shin et al. 2022): the modality whose fast and slow models agree teaches."""

    def __init__(
        self,
        setup: Setup,
        rate: float = 1e-4,
        momentum: float = 0.99,
        fusion: str | None = "fixed",
        audio_weight: float = 0.7,
    ) -> None:
        super().__init__(setup, rate, fusion, audio_weight)
        self._momentum = momentum

    def reset(self, streams: int) -> None:
        super().reset(streams)
        for affine in self.affines:
            affine.state["slow"] = affine.state["change"]

    def predict(self, observation: Observation) -> Prediction:
        def slow_posterior(modality: Modality) -> Tensor:
            view, affine = observation.of(modality), self.affines.of(modality)
            return view.average(affine_posteriors(affine.model, view.rows, affine.state["slow"]))

        passes = each(lambda m: self.affines.of(m).forward(observation.of(m)))
        fast, slow = (
            each(lambda m: observation.of(m).average(passes.of(m).posteriors.detach())),
            each(slow_posterior),
        )
        gaps = each(
            lambda m: ((fast.of(m) - slow.of(m)) * (log(fast.of(m)) - log(slow.of(m)))).sum(1)
        )
        return self.fusion(
            observation, each(lambda m: (fast.of(m) + slow.of(m)) / 2), (passes, gaps)
        )

    def update(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        passes, gaps = prediction.intermediates
        # The models start out equal, so the first steps tie: the surer modality takes those.
        surer = prediction.audio.amax(1) >= prediction.video.amax(1)
        steadier = torch.where(gaps.audio == gaps.video, surer, gaps.audio < gaps.video)
        audio_teaches = observation.audio.present & (steadier | ~observation.video.present)
        label = torch.where(audio_teaches, prediction.audio.argmax(1), prediction.video.argmax(1))

        def adapt(modality: Modality) -> PseudoLabel:
            affine, forward = self.affines.of(modality), passes.of(modality)
            learned = may_learn.of(modality) & affine.model.knows[label]
            with torch.enable_grad():
                logs = observation.of(modality).average(log(forward.posteriors))
                losses = -logs.gather(1, label[:, None])[:, 0]
            affine.descend(forward, losses, learned)
            slow = affine.state["slow"]
            followed = slow.lerp(affine.state["change"], 1 - self._momentum)
            affine.state["slow"] = torch.where(learned[:, None, None], followed, slow)
            return PseudoLabel.where(learned, label, 1.0, "the steadier modality")

        return each(adapt)

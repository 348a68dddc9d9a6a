"""Rho functions and fusions as methods use them: built from settings, and checked."""

from typing import Any

import torch
from torch import Tensor

from avreid._internal.tensors import State
from avreid.adaptation.protocols import Observation, Prediction, RhoInput, Setup
from avreid.errors import PluginError
from avreid.modality import MODALITIES, Modality, Pair, each
from avreid.runtime.registry import Plugin, find, parameters_of

_TOLERANCE = 1e-3


def check_posterior(
    plugin: Plugin, posterior: Any, shape: torch.Size, present: Tensor | None = None
) -> None:
    """Rows must sum to 1, or be all zeros where not `present`."""
    plugin.require(
        isinstance(posterior, Tensor) and posterior.shape == shape,
        f"must return posteriors of shape {tuple(shape)}, (streams, people)",
    )
    plugin.require(
        _is_posterior(posterior, present),
        "returned a posterior that is not finite, is negative or does not sum to 1 (0 when absent)",
    )


def _is_posterior(posterior: Tensor, present: Tensor | None) -> bool:
    error = posterior.sum(1) - (1.0 if present is None else present.to(posterior.dtype))
    return bool(error.abs().max() < _TOLERANCE and posterior.min() >= 0)


def neutral_fill(posterior: Tensor, knows: Tensor) -> Tensor:
    """A posterior (streams, people) that says nothing about those whom its modality never met:
    each gets an even share, as everyone does where the modality is absent."""
    people = len(knows)
    filled = torch.where(knows, posterior * (knows.sum() / people), 1 / people)
    return torch.where(posterior.sum(1, keepdim=True) > 0, filled, 1 / people)


class _Part:
    """Passes on the calls of the `Stateful` protocol, if the plugin has them."""

    def __init__(self, kind: str, name: str, setup: Setup, **options: Any) -> None:
        self._plugin = find(kind, name)
        self._instance = self._plugin.build(
            setup.settings.options_of(kind, name) | options, setup=setup
        )
        self._knows = each(lambda modality: setup.models.of(modality).knows)

    def reset(self, streams: int) -> None:
        self._call("reset", streams)

    def observe(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> None:
        self._call("observe", observation, prediction.posteriors, may_learn)

    def state_dict(self) -> State:
        return self._call("state_dict") or {}

    def load_state_dict(self, state: State) -> None:
        self._call("load_state_dict", state)

    def _call(self, name: str, *arguments: Any) -> Any:
        if not hasattr(self._instance, name):
            return None
        with self._plugin.blamed():
            return getattr(self._instance, name)(*arguments)


class RhoPart(_Part):
    def __init__(self, setup: Setup, rule: str | float | None = None) -> None:
        """`rule` is a plugin's name, or a number for a constant rho."""
        name = setup.settings.adapt.rho if rule is None else str(rule)
        try:
            name, options = "constant", {"value": float(name)}
        except ValueError:
            options = {}
        super().__init__("rho", name, setup, **options)

    def __call__(
        self, modality: Modality, observation: Observation, prediction: Prediction
    ) -> Tensor:
        """Rho (streams,) for the learner `modality`."""
        posteriors = prediction.posteriors
        given = (
            posteriors.opposite(modality),
            posteriors.of(modality),
            observation.of(modality).frozen,
        )
        teacher, learner, frozen = (
            torch.where(p.sum(1, keepdim=True) > 0, p, 1 / p.shape[1]) for p in given
        )
        with self._plugin.blamed():
            rho: Tensor = self._instance(RhoInput(modality, teacher, learner, frozen, observation))
        self._plugin.require(
            isinstance(rho, Tensor) and rho.shape == teacher.shape[:1],
            "must return a tensor with one value per stream",
        )
        self._plugin.require(
            (rho - 0.5).abs().max() <= 0.5 + 1e-5, "returned a rho that is not from 0 to 1"
        )
        return rho.clamp(0, 1).to(teacher.dtype)


class FusionPart(_Part):
    def __init__(
        self, setup: Setup, name: str | None = None, audio_weight: float | None = None
    ) -> None:
        """`audio_weight` is for the fusions that have a fixed one. The others find their own."""
        name = name or setup.settings.adapt.fusion
        weighted = audio_weight is not None and "audio_weight" in find("fusion", name).parameters
        options = {"audio_weight": audio_weight} if weighted else {}
        super().__init__("fusion", name, setup, **options)
        with self._plugin.blamed():
            self._sees_features = "observation" in parameters_of(self._instance)

    def __call__(
        self, observation: Observation, posteriors: Pair[Tensor], intermediates: Any = None
    ) -> Prediction:
        """The whole prediction. An absent modality's posterior is zeroed, and does not vote."""
        audio, video = posteriors = each(
            lambda m: posteriors.of(m).where(observation.of(m).present[:, None], 0)
        )
        extras = {"observation": observation} if self._sees_features else {}
        try:
            with self._plugin.blamed():
                fused = self._instance(
                    *map(neutral_fill, posteriors, self._knows, strict=True), **extras
                )
            check_posterior(self._plugin, fused, audio.shape)
        except PluginError:
            self._check_inputs(observation, posteriors)
            raise
        both = observation.audio.present & observation.video.present
        return Prediction(
            audio, video, torch.where(both[:, None], fused, audio + video), intermediates
        )

    def _check_inputs(self, observation: Observation, posteriors: Pair[Tensor]) -> None:
        """A ValueError is put down to the calling method, and not to the fusion."""
        for modality in MODALITIES:
            view, posterior = observation.of(modality), posteriors.of(modality)
            if posterior.shape != view.frozen.shape or not _is_posterior(
                posterior * self._knows.of(modality), view.present
            ):
                raise ValueError(
                    f"its {modality} posteriors must be (streams, people), and sum to 1 over those"
                    " enrolled in that modality. Use `model.mask(logits).softmax(-1)`."
                )

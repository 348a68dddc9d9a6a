"""One step of any method: predict, then learn. Evaluation and live use both come through here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from avreid._internal.tensors import State
from avreid.adaptation.parts import check_posterior
from avreid.adaptation.protocols import Method, Observation, Prediction, PseudoLabel, Setup
from avreid.modality import Pair, each
from avreid.runtime.registry import Plugin, find


@dataclass(frozen=True)
class Step:
    prediction: Prediction
    pseudo_labels: Pair[PseudoLabel]


class Adapter:
    """A method, with its outputs checked and its errors put down to it."""

    def __init__(self, plugin: Plugin, method: Method, setup: Setup, streams: int) -> None:
        self.plugin, self.method, self.setup = plugin, method, setup
        self.reset(streams)

    @classmethod
    def build(
        cls, name: str, setup: Setup, streams: int, options: Mapping[str, Any] | None = None
    ) -> Self:
        plugin = find("methods", name)
        method = plugin.build(
            setup.settings.options_of("methods", name) | dict(options or {}), setup=setup
        )
        return cls(plugin, method, setup, streams)

    @torch.no_grad()
    def reset(self, streams: int) -> None:
        self.streams = streams
        with self.plugin.blamed():
            self.method.reset(streams)

    @torch.no_grad()
    def predict(self, observation: Observation) -> Prediction:
        with self.plugin.blamed():
            prediction = self.method.predict(observation)
        self.plugin.require(isinstance(prediction, Prediction), "must return a Prediction")
        audio, video = observation.audio.present, observation.video.present
        shape = torch.Size([len(audio), self.setup.people])
        check_posterior(self.plugin, prediction.audio, shape, audio)
        check_posterior(self.plugin, prediction.video, shape, video)
        check_posterior(self.plugin, prediction.fused, shape, audio | video)
        return prediction

    @torch.no_grad()
    def learn(
        self,
        observation: Observation,
        prediction: Prediction,
        may_learn: Pair[Tensor] | None = None,
    ) -> Pair[PseudoLabel]:
        """`may_learn` is (streams,) for each modality. An absent modality never may."""
        present = each(lambda modality: observation.of(modality).present)
        allowed = present if may_learn is None else each(lambda m: present.of(m) & may_learn.of(m))
        with self.plugin.blamed():
            pseudo_labels = Pair(*self.method.learn(observation, prediction, allowed))
            for pseudo_label in pseudo_labels:
                self.plugin.require(
                    pseudo_label.label.shape == pseudo_label.strength.shape == present.audio.shape,
                    "must return PseudoLabels with one label and one strength per stream",
                )
        return pseudo_labels

    def step(self, observation: Observation, may_learn: Pair[Tensor] | None = None) -> Step:
        prediction = self.predict(observation)
        return Step(prediction, self.learn(observation, prediction, may_learn))

    def state_dict(self) -> State:
        with self.plugin.blamed():
            return self.method.state_dict()

    def load_state_dict(self, state: State) -> None:
        device = self.setup.settings.device
        with self.plugin.blamed():
            self.method.load_state_dict(
                {name: t.to(device, copy=True) for name, t in state.items()}
            )

"""One step of any method: predict, then learn. Evaluation and live use both come through here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from avreid._internal.tensors import State
from avreid.adaptation.parts import check_posterior
from avreid.adaptation.per_stream import PerStream, take_scalars
from avreid.adaptation.protocols import Method, Observation, Prediction, PseudoLabel, Setup
from avreid.modality import Pair, each
from avreid.runtime.variants import MethodSpec, Variant, variant_of


@dataclass(frozen=True)
class Step:
    prediction: Prediction
    pseudo_labels: Pair[PseudoLabel]
    # What the method logged, each the mean over the streams.
    scalars: Mapping[str, float] = field(default_factory=dict)


class Adapter:
    """A method, with its outputs checked and its errors put down to it. Gradients are on."""

    def __init__(self, variant: Variant, method: Method, setup: Setup, streams: int) -> None:
        self.label, self.plugin = variant.label, variant.plugin
        self.method, self.setup = method, setup
        self.reset(streams)

    @classmethod
    def build(
        cls,
        method: MethodSpec,
        setup: Setup,
        streams: int,
        options: Mapping[str, Any] | None = None,
    ) -> Self:
        """`method` is a label, such as `kld:rho=slides`, or a class."""
        variant = variant_of(method)
        given = variant.all_options(setup.settings) | dict(options or {})
        make = partial(variant.plugin.build, given, setup=setup)
        single = getattr(variant.plugin.factory, "single_stream", False)
        return cls(variant, PerStream(make) if single else make(), setup, streams)

    @torch.no_grad()
    def reset(self, streams: int) -> None:
        self.streams = streams
        with self.plugin.blamed():
            self.method.reset(streams)

    @torch.enable_grad()
    def predict(self, observation: Observation) -> Prediction:
        with self.plugin.blamed():
            prediction = self.method.predict(observation)
        return self._checked(observation, prediction)

    def predict_all(self, observations: Sequence[Observation]) -> Iterator[Prediction]:
        """For segments that will not be learned from, which some methods score faster together."""
        if not hasattr(self.method, "predict_all"):
            return map(self.predict, observations)
        with self.plugin.blamed():
            predictions = self.method.predict_all(observations)
        return map(self._checked, observations, predictions, strict=True)

    def _checked(self, observation: Observation, prediction: Prediction) -> Prediction:
        self.plugin.require(isinstance(prediction, Prediction), "must return a Prediction")
        audio, video = observation.audio.present, observation.video.present
        shape = torch.Size([len(audio), self.setup.people])
        check_posterior(self.plugin, prediction.audio, shape, audio)
        check_posterior(self.plugin, prediction.video, shape, video)
        check_posterior(self.plugin, prediction.fused, shape, audio | video)
        if any(p.requires_grad for p in (*prediction.posteriors, prediction.fused)):
            audio, video, fused = (p.detach() for p in (*prediction.posteriors, prediction.fused))
            return Prediction(audio, video, fused, prediction.intermediates)
        return prediction

    @torch.enable_grad()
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
        pseudo_labels = self.learn(observation, prediction, may_learn)
        return Step(prediction, pseudo_labels, take_scalars(self.method))

    def state_dict(self) -> State:
        with self.plugin.blamed():
            return self.method.state_dict()

    @torch.no_grad()
    def load_state_dict(self, state: State) -> None:
        device = self.setup.settings.device
        with self.plugin.blamed():
            self.method.load_state_dict(
                {name: t.to(device, copy=True) for name, t in state.items()}
            )

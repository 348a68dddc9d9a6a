"""Checks for methods, rho functions and fusions, on synthetic features."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor

from avreid._internal.tensors import to_bytes
from avreid.adaptation.adapter import Adapter
from avreid.adaptation.protocols import Observation, Setup
from avreid.adaptation.views import make_setup, make_views
from avreid.config import load_settings, override
from avreid.data.recording import Recording
from avreid.data.segments import Segment
from avreid.features.protocols import Rows, absent
from avreid.modality import Pair, each
from avreid.models.enrolment import Enrolment
from avreid.models.training import train_classifiers
from avreid.runtime.variants import MethodSpec, variant_of
from avreid.testing.rules import require

_STEPS, _STREAMS = 16, 3


def check_method(name: MethodSpec, **options: Any) -> None:
    """Valid posteriors with absent modalities and with two people; `predict` changes nothing;
    streams are independent; `may_learn`, `reset`, saving and resuming all hold.

    `name` may be a label or a class.
    """
    variant = variant_of(name)
    _check(variant.label, replace(variant, options={**variant.options, **options}), {})


def check_rho(name: str, **options: Any) -> None:
    """The checks of `check_method`, on kld with this rho."""
    _check(name, "kld", {"adapt.rho": name, "options": {"rho": {name: options}}})


def check_fusion(name: str, **options: Any) -> None:
    """The checks of `check_method`, on kld with this fusion."""
    _check(name, "kld", {"adapt.fusion": name, "options": {"fusion": {name: options}}})


def _check(name: str, method: MethodSpec, changes: dict[str, Any]) -> None:
    for people in (2, 5):
        setup = _setup(people)
        _check_with(name, method, replace(setup, settings=override(setup.settings, changes)))


def _check_with(name: str, method: MethodSpec, setup: Setup) -> None:
    stream = _stream(setup)

    def same(first: Tensor, second: Tensor, rule: str, tolerance: float = 1e-6) -> None:
        require(torch.allclose(first, second, atol=tolerance), name, rule)

    adapter = Adapter.build(method, setup, _STREAMS)
    expected = _run(adapter, stream)
    adapter.reset(_STREAMS)
    same(_run(adapter, stream), expected, "after reset, the same stream gave other predictions")

    adapter.reset(_STREAMS)
    _run(adapter, stream[: _STEPS // 2])
    saved = load(to_bytes(adapter.state_dict()))
    resumed = Adapter.build(method, setup, _STREAMS)
    resumed.load_state_dict(saved)
    same(
        _run(resumed, stream[_STEPS // 2 :]),
        expected[_STEPS // 2 :],
        "state_dict does not hold all that was learned",
    )

    adapter.reset(_STREAMS)
    for observation in stream:
        adapter.predict(observation)
    same(_run(adapter, stream), expected, "predict changed something")

    adapter.reset(_STREAMS)
    first_only = torch.arange(_STREAMS) == 0
    for observation in stream:
        adapter.step(observation, Pair(first_only, first_only))
    same(
        _run(adapter, stream)[:, :, 1:],
        expected[:, :, 1:],
        "it learned where may_learn was false",
        1e-4,
    )

    last = torch.tensor([_STREAMS - 1])
    alone = _run(
        Adapter.build(method, setup, 1),
        [Pair(o.audio.take(last), o.video.take(last)) for o in stream],
    )
    same(alone, expected[:, :, -1:], "a stream's predictions depend on the other streams", 1e-3)


def _run(adapter: Adapter, stream: Sequence[Observation]) -> Tensor:
    """(steps, 3, streams, people)"""
    predictions = [adapter.step(observation).prediction for observation in stream]
    return torch.stack([torch.stack([p.audio, p.video, p.fused]) for p in predictions])


def _segment(person: int, rng: np.random.Generator, shift: float) -> Pair[Rows]:
    means = np.random.default_rng(person)
    shapes = Pair((1, 12), (int(rng.integers(1, 4)), 9))
    return each(
        lambda m: (means.normal(size=shapes.of(m)[1]) + rng.normal(shift, 1, shapes.of(m))).astype(
            np.float32
        )
    )


@cache
def _setup(people: int) -> Setup:
    rng = np.random.default_rng(0)
    labels = [person for person in range(people) for _ in range(3)]
    rows = [_segment(person, rng, 0.0) for person in labels]
    # Of several people, the last is known by voice alone.
    video = [
        absent() if person == 4 else pair.video for person, pair in zip(labels, rows, strict=True)
    ]
    segments = [Segment(Recording(Path(), str(person)), 0, 5, Pair("", "")) for person in labels]
    enrolment = Enrolment(segments, Pair([pair.audio for pair in rows], video))
    layers = ["train.audio_layers=[16]", "train.video_layers=[16,8]"]
    settings = load_settings(None, [*layers, "adapt.rate=0.05", "video.counts=false"])
    return make_setup(train_classifiers(enrolment, settings), enrolment, settings)


def _stream(setup: Setup) -> list[Observation]:
    rng = np.random.default_rng(1)

    def observation() -> Observation:
        segments = [_segment(int(rng.integers(setup.people)), rng, 0.5) for _ in range(_STREAMS)]
        return make_views(
            setup, each(lambda m: [s.of(m) if rng.random() > 0.25 else absent() for s in segments])
        )

    return [observation() for _ in range(_STEPS)]

"""What methods, rho functions and fusions receive and return.

Every tensor has a leading `streams` axis. Streams are independent: they share nothing but the
trained models, and each is a batch of one segment.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, Self

import torch
from torch import Tensor

from avreid._internal.tensors import State
from avreid.config import Settings
from avreid.modality import Modality, Pair
from avreid.models.classifier import Classifier

NOBODY = -1


@dataclass(frozen=True)
class View:
    """One modality of each stream's current segment. It holds no label."""

    rows: Tensor  # (streams, rows, dim), padded with zeros
    weights: Tensor  # (streams, rows): 1/n for a segment's n rows, 0 for padding
    frozen_rows: Tensor  # (streams, rows, people): the trained classifier's posteriors
    hidden: Tensor  # (streams, width): the mean of its last hidden layer

    @cached_property
    def present(self) -> Tensor:
        """(streams,) bool"""
        return self.weights[:, 0] > 0

    @cached_property
    def mean(self) -> Tensor:
        """The mean row, (streams, dim); zeros where absent."""
        return self.average(self.rows)

    @cached_property
    def frozen(self) -> Tensor:
        """The trained classifier's posterior, (streams, people); zeros where absent."""
        return self.average(self.frozen_rows)

    def average(self, per_row: Tensor) -> Tensor:
        """(streams, rows, n) to its mean over the real rows, (streams, n)."""
        return (self.weights[..., None] * per_row).sum(1)

    def take(self, indices: Tensor | slice) -> View:
        return View(
            self.rows[indices],
            self.weights[indices],
            self.frozen_rows[indices],
            self.hidden[indices],
        )

    def to(self, device: torch.device, **options: Any) -> View:
        tensors = self.rows, self.weights, self.frozen_rows, self.hidden
        return View(*(tensor.to(device, **options) for tensor in tensors))


Observation = Pair[View]


@dataclass(frozen=True)
class Prediction:
    """Posteriors (streams, people). A row is all zeros where there is nothing to go on."""

    audio: Tensor
    video: Tensor
    fused: Tensor
    # For the method's own `learn`, such as activations that it need not compute again.
    intermediates: Any = None

    @property
    def posteriors(self) -> Pair[Tensor]:
        return Pair(self.audio, self.video)


@dataclass(frozen=True)
class PseudoLabel:
    """What one modality learned in a step: whose label (streams,), and how strongly, 0 to 1."""

    label: Tensor  # NOBODY where nothing was learned
    strength: Tensor  # 1 - rho, for the paper's methods
    teacher: str = ""

    @classmethod
    def where(cls, learned: Tensor, label: Tensor, strength: Tensor | float, teacher: str) -> Self:
        return cls(label.masked_fill(~learned, NOBODY), learned * strength * 1.0, teacher)

    @classmethod
    def none(cls, view: View) -> Self:
        return cls(
            torch.full_like(view.present, NOBODY, dtype=torch.long),
            torch.zeros_like(view.weights[:, 0]),
        )


@dataclass(frozen=True)
class Enrolled:
    """One modality's enrolment segments, along the view's first axis, and their people."""

    view: View
    labels: Tensor  # (segments,)
    counts: bool = False  # whether the features are counts, as a histogram's are


@dataclass(frozen=True)
class Setup:
    """All that is known before the stream starts. Treat it as read-only: methods share it."""

    models: Pair[Classifier]
    enrolled: Pair[Enrolled]
    settings: Settings = field(default_factory=Settings)

    def __repr__(self) -> str:
        return f"<Setup of {self.people} people>"

    @property
    def people(self) -> int:
        return len(self.models.audio.knows)

    def zeros(self, *shape: int) -> Tensor:
        """A tensor on the right device and of the right type."""
        return self.models.audio.centre.new_zeros(shape)


class Method(Protocol):
    def reset(self, streams: int) -> None:
        """Return to the enrolled state, with this many streams."""

    def predict(self, observation: Observation) -> Prediction:
        """Changes nothing."""

    def learn(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        """Learn from what was just predicted, where `may_learn` (streams,) allows."""

    def state_dict(self) -> State:
        """All that `learn` has changed."""

    def load_state_dict(self, state: State) -> None: ...


@dataclass(frozen=True)
class RhoInput:
    """Posteriors (streams, people) from before the step. Absent ones are uniform."""

    modality: Modality  # the one that learns
    teacher: Tensor
    learner: Tensor
    frozen: Tensor
    observation: Observation | None = None  # for a rho that judges the features too


class Rho(Protocol):
    def __call__(self, given: RhoInput) -> Tensor:
        """The weight on the frozen model, (streams,): 1 ignores the teacher, 0 trusts it fully."""


class Fusion(Protocol):
    def __call__(self, audio: Tensor, video: Tensor) -> Tensor:
        """Two posteriors (streams, people) to one. Changes nothing.

        A fusion that names a further parameter `observation` is handed the current one.
        """


class Stateful(Protocol):
    """What a rho function or a fusion adds if it keeps state."""

    def reset(self, streams: int) -> None: ...

    def observe(
        self, observation: Observation, posteriors: Pair[Tensor], may_learn: Pair[Tensor]
    ) -> None:
        """Called once a step, after the rho function and the fusion have been used."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...

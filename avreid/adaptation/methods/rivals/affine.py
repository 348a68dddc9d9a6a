"""A scale and a shift on a frozen classifier's input, moved by Adam.

TENT, EATA and MM-TTA move only normalisation layers' scales and shifts. These classifiers have
none, so the ports move this instead.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from avreid._internal.tensors import State
from avreid.adaptation.protocols import View
from avreid.models.classifier import Classifier

_BETAS, _EPSILON = (0.9, 0.999), 1e-8


def entropy(posterior: Tensor) -> Tensor:
    """Over the last axis, in nats."""
    return -(posterior * log(posterior)).sum(-1)


def log(posterior: Tensor) -> Tensor:
    return posterior.clamp(min=1e-30).log()


def affine_posteriors(model: Classifier, rows: Tensor, change: Tensor) -> Tensor:
    """Posteriors (streams, rows, people); `change` (streams, 2, dim) moves scale and shift."""
    inputs = model.standardise(rows) * (1 + change[:, :1]) + change[:, 1:]
    return model.logits(model.hidden(inputs)).softmax(2)


@dataclass(frozen=True)
class Pass:
    """A forward pass that can still be differentiated with respect to `change`."""

    change: Tensor
    posteriors: Tensor


class InputAffine:
    def __init__(self, model: Classifier, streams: int, rate: float) -> None:
        self.model, self._rate = model, rate
        zeros = model.centre.new_zeros(streams, 2, len(model.centre))
        self.state = {"change": zeros, "mean": zeros, "square": zeros, "steps": zeros[:, :1, :1]}

    @torch.enable_grad()
    def forward(self, view: View) -> Pass:
        change = self.state["change"].detach().requires_grad_()
        return Pass(change, affine_posteriors(self.model, view.rows, change))

    def descend(self, forward: Pass, losses: Tensor, learned: Tensor) -> None:
        """An Adam step on each stream's own loss (streams,), where `learned` (streams,).

        torch's Adam cannot leave some streams' moments and step counts untouched.
        """
        if not learned.any():
            return
        [gradient] = torch.autograd.grad(losses, forward.change, torch.ones_like(losses))
        old = self.state
        steps = old["steps"] + 1
        mean = old["mean"].lerp(gradient, 1 - _BETAS[0])
        square = old["square"].lerp(gradient.square(), 1 - _BETAS[1])
        direction = (
            mean
            / (1 - _BETAS[0] ** steps)
            / ((square / (1 - _BETAS[1] ** steps)).sqrt() + _EPSILON)
        )
        new = {
            "change": old["change"] - self._rate * direction,
            "mean": mean,
            "square": square,
            "steps": steps,
        }
        self.state = old | {
            name: torch.where(learned[:, None, None], new[name], old[name]) for name in new
        }

    def state_dict(self) -> State:
        return self.state

    def load_state_dict(self, state: State) -> None:
        self.state = state

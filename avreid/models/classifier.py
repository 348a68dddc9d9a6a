"""The paper's multi-layer perceptron, in plain torch."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self, cast

import torch
from torch import Tensor, nn

from avreid.models.products import project

# Gives a probability of zero without the NaNs that minus infinity breeds.
_NEVER = -1e4


class _Unset(nn.Linear):
    def reset_parameters(self) -> None:
        """Torch's own would draw from the global generator, and warn once nobody is enrolled."""


class Classifier(nn.Module):
    """Tanh layers under a softmax, for one modality.

    `knows` (people,) marks who was enrolled in this modality. The others get no probability.
    """

    centre: Tensor
    scale: Tensor
    knows: Tensor

    def __init__(self, sizes: Sequence[int]) -> None:
        """`sizes` runs from the feature dimension to the number of people. Weights start unset."""
        super().__init__()
        self.layers = nn.ModuleList(_Unset(a, b) for a, b in pairwise(sizes))
        self.register_buffer("centre", torch.zeros(sizes[0]))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("knows", torch.zeros(sizes[-1], dtype=torch.bool))

    @classmethod
    def untrained(
        cls,
        rows: Tensor,
        labels: Tensor,
        hidden: Sequence[int],
        people: int,
        generator: torch.Generator,
    ) -> Self:
        """Xavier weights, and input scaling from the enrolment rows (rows, dim)."""
        model = cls([rows.shape[1], *hidden, people])
        for layer in model.linears:
            nn.init.xavier_uniform_(layer.weight, generator=generator)
            nn.init.zeros_(layer.bias)
        if len(rows):
            model.centre = rows.mean(0)
            # One deviation for all features: one each would blow up empty histogram bins.
            deviation = (rows - model.centre).square().mean().sqrt()
            model.scale = torch.where(deviation > 0, deviation, 1.0)
            model.knows[labels] = True
        return model

    @classmethod
    def from_weights(cls, weights: dict[str, Tensor]) -> Self:
        depth = sum(name.endswith(".bias") for name in weights)
        model = cls(
            [len(weights["centre"]), *(len(weights[f"layers.{i}.bias"]) for i in range(depth))]
        )
        model.load_state_dict(weights)
        return model.requires_grad_(False)

    @property
    def linears(self) -> list[nn.Linear]:
        return cast(list[nn.Linear], list(self.layers))

    def forward(self, rows: Tensor) -> Tensor:
        """Features (..., dim) to logits (..., people)."""
        return self.logits(self.hidden(self.standardise(rows)))

    def standardise(self, rows: Tensor) -> Tensor:
        return (rows - self.centre) / self.scale

    def hidden(self, inputs: Tensor) -> Tensor:
        """Standardised features (..., dim) to the last hidden layer (..., width)."""
        for layer in self.linears[:-1]:
            inputs = (project(inputs, layer.weight) + layer.bias).tanh()
        return inputs

    def logits(self, hidden: Tensor) -> Tensor:
        return self.mask(self.linears[-1](hidden))

    def mask(self, logits: Tensor) -> Tensor:
        """Rule out, in logits (..., people), those whom this modality never met."""
        return logits.masked_fill(~self.knows, _NEVER)

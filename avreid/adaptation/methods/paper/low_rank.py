"""Exact SGD on many copies of one classifier, without copying it.

A step on one row changes a weight matrix by an outer product, and weight decay scales it. So

    weights = scale * (trained + sum over past rows of error x input)

and all streams share the trained matrix in one product. Once the list of pairs costs more than
the matrix that it stands for, it is folded into a matrix per stream.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from avreid._internal.tensors import State, join, part
from avreid.models.classifier import Classifier
from avreid.models.products import add_product, multiply

# Once each stream has its own matrix, the list only serves to make folds rare.
_PAIRS_BETWEEN_FOLDS = 64


class _Layer:
    def __init__(self, trained: nn.Linear, streams: int) -> None:
        self._trained = trained.weight
        outputs, inputs = self._trained.shape
        self._break_even = inputs * outputs // (inputs + outputs)
        self.bias = trained.bias.repeat(streams, 1)
        self._own: Tensor | None = None  # (streams, outputs, inputs)
        self._inputs = self._trained.new_empty(streams, 0, inputs)
        self._errors = self._trained.new_empty(streams, 0, outputs)
        self._used = 0

    def forward(self, inputs: Tensor) -> Tensor:
        """(streams, rows, inputs) to (streams, rows, outputs), before scale and bias."""
        product = multiply(inputs, self._matrix.mT)
        return self._with_pairs(product, inputs, self._inputs, self._errors)

    def backward(self, errors: Tensor) -> Tensor:
        """(streams, rows, outputs) to (streams, rows, inputs), before scale."""
        product = multiply(errors, self._matrix)
        return self._with_pairs(product, errors, self._errors, self._inputs)

    def add(self, inputs: Tensor, errors: Tensor) -> None:
        """Add the outer products of these rows."""
        # With several rows a step, sharing the trained matrix saves only half of its cost.
        limit = self._break_even // min(inputs.shape[1], 2)
        if self._own is not None:
            limit = min(limit, _PAIRS_BETWEEN_FOLDS)
        start, self._used = self._used, self._used + inputs.shape[1]
        if self._used > self._inputs.shape[1]:
            size = max(limit, start) + inputs.shape[1]
            self._inputs, self._errors = (
                _widened(t, start, size) for t in (self._inputs, self._errors)
            )
        self._inputs[:, start : self._used] = inputs
        self._errors[:, start : self._used] = errors
        if self._used >= limit:
            self._fold()

    def state_dict(self) -> State:
        pairs = {"inputs": self._inputs[:, : self._used], "errors": self._errors[:, : self._used]}
        return {"bias": self.bias, **pairs, **({} if self._own is None else {"own": self._own})}

    def load_state_dict(self, state: State) -> None:
        self.bias, self._own = state["bias"], state.get("own")
        self._inputs, self._errors = state["inputs"], state["errors"]
        self._used = self._inputs.shape[1]

    @property
    def _matrix(self) -> Tensor:
        return self._trained if self._own is None else self._own

    def _with_pairs(self, product: Tensor, rows: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        if self._used:
            likeness = multiply(rows, keys[:, : self._used].mT)
            product += multiply(likeness, values[:, : self._used])
        return product

    def _fold(self) -> None:
        errors, inputs = self._errors[:, : self._used].mT, self._inputs[:, : self._used]
        self._used = 0
        if self._own is None:
            self._own = multiply(errors, inputs).add_(self._trained)
            self._inputs, self._errors = (_widened(t, 0, 0) for t in (self._inputs, self._errors))
        else:
            add_product(self._own, errors, inputs)


def _widened(pairs: Tensor, used: int, size: int) -> Tensor:
    wider = pairs.new_empty(len(pairs), size, pairs.shape[2])
    wider[:, :used] = pairs[:, :used]
    return wider


@dataclass(frozen=True)
class Trace:
    """A forward pass: each layer's input (streams, rows, width), and the rows' posteriors."""

    inputs: list[Tensor]
    posteriors: Tensor


class AdaptedClassifier:
    def __init__(self, trained: Classifier, streams: int) -> None:
        self._trained = trained
        self._layers = [_Layer(layer, streams) for layer in trained.linears]
        # A step scales by 1 - 2e-7, which float32 cannot hold, though it can hold the logarithm.
        self._log_scale = trained.centre.new_zeros(streams, 1, 1)

    def forward(self, rows: Tensor) -> Trace:
        """Each stream's rows (streams, rows, dim) through that stream's weights."""
        scale = self._log_scale.exp()
        inputs = [self._trained.standardise(rows)]
        for layer in self._layers:
            outputs = torch.addcmul(layer.bias[:, None], scale, layer.forward(inputs[-1]))
            inputs.append(outputs if layer is self._layers[-1] else outputs.tanh_())
        return Trace(inputs[:-1], self._trained.mask(inputs[-1]).softmax(2))

    def descend(self, trace: Trace, gradient: Tensor, rate: float, weight_decay: Tensor) -> None:
        """One SGD step, given the loss's `gradient` (streams, rows, people) at the logits of
        `trace`. `weight_decay` (streams,) applies to the weights and not to the biases."""
        scale = self._log_scale.exp()
        self._log_scale = self._log_scale + torch.log1p(-rate * weight_decay)[:, None, None]
        step = -rate / self._log_scale.exp()
        for layer, inputs in zip(reversed(self._layers), reversed(trace.inputs), strict=True):
            errors = gradient
            if layer is not self._layers[0]:
                gradient = layer.backward(errors).mul_(
                    torch.addcmul(scale, -scale * inputs, inputs)
                )
            layer.bias = layer.bias.sub(errors.sum(1), alpha=rate)
            layer.add(inputs, errors * step)

    def state_dict(self) -> State:
        layers = {str(index): layer.state_dict() for index, layer in enumerate(self._layers)}
        return {"log_scale": self._log_scale} | join(layers)

    def load_state_dict(self, state: State) -> None:
        self._log_scale = state["log_scale"]
        for index, layer in enumerate(self._layers):
            layer.load_state_dict(part(state, str(index)))

"""A base class for methods that are a loss, written for one stream with ordinary autograd."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from avreid._internal.tensors import State, join, part
from avreid.adaptation.methods.base import Base
from avreid.adaptation.protocols import Observation, Prediction, PseudoLabel, Setup
from avreid.modality import MODALITIES, Modality, Pair, each
from avreid.models.classifier import Classifier


@dataclass(frozen=True)
class Branch:
    """One modality's classifier on the current segment, before the step."""

    modality: Modality
    model: Classifier  # the copy that adapts
    optimizer: torch.optim.Optimizer
    rows: Tensor  # (rows, dim): the features
    logits: Tensor  # (rows, people), with gradients
    posterior: Tensor  # (people,): the mean over the rows, without gradients
    frozen: Tensor  # (rows, people): the posteriors of the classifier as it was trained


class LossMethod(Base):
    """One optimizer step a segment on a copy of each classifier.

    Each stream gets an instance of its own. Attributes that are tensors or `nn.Module`s are
    saved with its state.
    """

    single_stream = True

    def __init__(
        self,
        setup: Setup,
        rate: float | None = None,
        fusion: str | None = None,
        audio_weight: float | None = None,
    ) -> None:
        """`rate` takes the place of `adapt.rate`."""
        super().__init__(setup, fusion, audio_weight)
        self.rate = setup.settings.adapt.rate if rate is None else rate
        self.models = each(lambda modality: deepcopy(setup.models.of(modality)).requires_grad_())
        self.optimizers: Pair[torch.optim.Optimizer]

    def loss(self, own: Branch, other: Branch | None) -> Tensor | None:
        """The scalar that `own` descends, or None to skip the segment. `other` is None where the
        other modality is absent."""
        raise NotImplementedError("a LossMethod must define loss(self, own, other)")

    def optimizer(self, model: Classifier) -> torch.optim.Optimizer:
        """SGD, with the weights in its first parameter group and the biases in its second."""
        weights, biases = zip(*((layer.weight, layer.bias) for layer in model.linears), strict=True)
        return torch.optim.SGD([{"params": weights}, {"params": biases}], self.rate)

    def parts(self) -> dict[str, Any]:
        modules = {name: m for name, m in vars(self).items() if isinstance(m, nn.Module)}
        return super().parts() | self.models._asdict() | modules

    def reset(self, streams: int) -> None:
        """Called once, on a new instance."""
        super().reset(streams)
        self.optimizers = Pair(*map(self.optimizer, self.models))

    def predict(self, observation: Observation) -> Prediction:
        def branch(modality: Modality) -> Branch:
            view, model = observation.of(modality), self.models.of(modality)
            real = view.weights[0] > 0
            logits = model(rows := view.rows[0, real])
            posterior = view.weights[0, real] @ logits.detach().softmax(1)
            optimizer, frozen = self.optimizers.of(modality), view.frozen_rows[0, real]
            return Branch(modality, model, optimizer, rows, logits, posterior, frozen)

        branches = each(branch)
        return self.fusion(observation, each(lambda m: branches.of(m).posterior[None]), branches)

    def update(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        branches: Pair[Branch] = prediction.intermediates
        learning = []
        for own, other, allowed in zip(branches, branches[::-1], may_learn, strict=True):
            if allowed:
                if own.logits.requires_grad:
                    own.logits.retain_grad()
                loss = self.loss(own, other if len(other.rows) else None)
                if loss is not None:
                    # The other loss may go through the same forward pass.
                    loss.backward(retain_graph=True)
                    self.log(f"{own.modality}_loss", loss)
                    learning.append(own.modality)

        def descend(modality: Modality) -> PseudoLabel:
            own, pseudo_label = branches.of(modality), PseudoLabel.none(observation.of(modality))
            if modality in learning:
                own.optimizer.step()
                if own.logits.retains_grad and own.logits.grad is not None:
                    favoured = own.logits.grad.sum(0).argmin()[None]
                    pseudo_label = PseudoLabel.where(may_learn.of(modality), favoured, 1.0, "loss")
            own.model.zero_grad()
            own.optimizer.zero_grad()
            return pseudo_label

        return each(descend)

    def state_dict(self) -> State:
        moments = {
            f"{modality}.{index}.{name}": value
            for modality, optimizer in zip(MODALITIES, self.optimizers, strict=True)
            for index, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
            if isinstance(value, Tensor)
        }
        tensors = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        return super().state_dict() | join({"optimizers": moments, "tensors": tensors})

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        for name, value in part(state, "tensors").items():
            if isinstance(held := getattr(self, name, None), Tensor) and held.requires_grad:
                held.data = value  # An optimizer may hold it.
            else:
                setattr(self, name, value)
        for modality, optimizer in zip(MODALITIES, self.optimizers, strict=True):
            moments: dict[int, State] = {}
            for key, value in part(state, f"optimizers.{modality}").items():
                index, name = key.split(".", 1)
                moments.setdefault(int(index), {})[name] = value
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})

"""The states that release 0.1.0 saved, in today's form."""

from copy import copy

import torch
from torch import Tensor

from avreid._internal.tensors import State, join, part
from avreid.adaptation.methods.memory.bank import Bank, Conditions
from avreid.adaptation.methods.memory.classifier import AdaptiveClassifier
from avreid.adaptation.methods.memory.metric import Whitening
from avreid.adaptation.protocols import NOBODY, Setup, View
from avreid.modality import MODALITIES, Pair

_OLD_AXES = 96


def from_first_version(state: State, setup: Setup, classifiers: Pair[AdaptiveClassifier]) -> State:
    """Keeps every remembered segment, and the scatter of their rows. The rest is fitted again."""
    old = part(state, "reliability.slots")
    groups = torch.where(old["groups"] == NOBODY, old["people"] + setup.people, old["groups"])
    parts = {"buffer": old | {"groups": groups}, "fusion": part(state, "fusion")}
    for modality in MODALITIES:
        classifier = classifiers.of(modality)
        metric = copy(classifier.metric)
        if saved := part(state, f"metric.{modality}"):
            axes = _old_axes(classifier, setup.enrolled.of(modality).view)
            metric.load_state_dict(saved | {"scatter": axes.T @ saved["scatter"] @ axes})
        points, kept = (state[f"reliability.{modality}.{name}"] for name in ("point", "kept"))
        bank = _clustered(points, kept, old["written"], metric.label_free_whitening())
        parts |= {f"bank.{modality}": vars(bank), f"metric.{modality}": metric.state_dict()}
    return join(parts)


def _clustered(points: Tensor, kept: Tensor, written: Tensor, whitening: Whitening) -> Bank:
    """Give the segments their conditions, in the order in which they came."""
    bank = Bank(points, kept, torch.zeros_like(kept), torch.zeros_like(written))
    streams = torch.arange(len(points))
    for slots in written.argsort(dim=1).T:
        if kept[streams, slots].any():
            conditions = Conditions.of(bank, whitening)
            bank.condition[streams, slots] = conditions.assign(points[streams, slots])
            bank.learns[streams, slots] = kept[streams, slots]
    return bank


def _old_axes(classifier: AdaptiveClassifier, enrolled: View) -> Tensor:
    """The axes along which the scatter was kept, in today's: (old axes, new axes)."""
    deviations = classifier.prior.space.deviations(enrolled).flatten(0, 1)
    axes: Tensor = (
        torch.eye(deviations.shape[1]).to(deviations)
        if deviations.shape[1] <= _OLD_AXES
        else torch.linalg.svd(deviations, full_matrices=False)[2][:_OLD_AXES]
    )
    return axes if classifier.metric.axes is None else axes @ classifier.metric.axes.T

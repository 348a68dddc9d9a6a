"""From rows of features to what methods see. The frozen posteriors are computed once, here."""

from collections.abc import Sequence
from copy import deepcopy

import torch

from avreid.adaptation.protocols import Enrolled, Setup, View
from avreid.config import Settings
from avreid.errors import DataError
from avreid.features.protocols import Rows
from avreid.modality import Modality, Pair, each
from avreid.models.classifier import Classifier
from avreid.models.enrolment import Enrolment
from avreid.runtime.devices import check_device
from avreid.runtime.registry import find

_ROWS_AT_ONCE = 4096


def make_setup(models: Pair[Classifier], enrolment: Enrolment, settings: Settings) -> Setup:
    check_device(settings.device)
    if settings.device != "cpu":
        models = each(lambda modality: deepcopy(models.of(modality)).to(settings.device))

    def enrolled(modality: Modality) -> Enrolled:
        present = enrolment.counts(modality) > 0
        features = [rows for rows in enrolment.features.of(modality) if len(rows)]
        view = _view(models.of(modality), features, modality, settings)
        labels = enrolment.labels[present].to(settings.device)
        return Enrolled(view, labels, _are_counts(settings, modality))

    return Setup(models, each(enrolled), settings)


def make_views(setup: Setup, features: Pair[Sequence[Rows]]) -> Pair[View]:
    """Views whose first axis runs over the given segments."""
    return each(lambda m: _view(setup.models.of(m), features.of(m), m, setup.settings))


def _are_counts(settings: Settings, modality: Modality) -> bool:
    """What the setting says or, where it is unset, what the extractor declares."""
    section = getattr(settings, modality)
    if section.counts is not None or section.precomputed:
        return bool(section.counts)
    return bool(getattr(find(f"{modality}_features", section.features).factory, "counts", False))


@torch.no_grad()
def _view(
    model: Classifier, features: Sequence[Rows], modality: Modality, settings: Settings
) -> View:
    if modality == "video" and settings.video.average:
        features = [rows.mean(0, keepdims=True) if len(rows) else rows for rows in features]
    # A modality in which nobody is enrolled has nothing to say.
    useful = bool(model.knows.any())
    width = max([1, *(len(rows) for rows in features if useful)])
    padded = torch.zeros(len(features), width, len(model.centre), dtype=model.centre.dtype)
    weights = padded.new_zeros(len(features), width)
    for index, rows in enumerate(features):
        if useful and len(rows):
            if rows.shape[1] != len(model.centre):
                raise DataError(
                    f"The {modality} features have {rows.shape[1]} dimensions, but the run was "
                    f"fitted on {len(model.centre)}."
                )
            padded[index, : len(rows)] = torch.from_numpy(rows)
            weights[index, : len(rows)] = 1 / len(rows)
    padded, weights = padded.to(model.centre.device), weights.to(model.centre.device)
    posteriors = padded.new_empty(len(features), width, len(model.knows))
    hidden = padded.new_empty(len(features), model.linears[-1].in_features)
    for start in range(0, len(features), size := max(1, _ROWS_AT_ONCE // width)):
        block = slice(start, start + size)
        activations = model.hidden(model.standardise(padded[block]))
        posteriors[block] = model.logits(activations).softmax(2)
        hidden[block] = (weights[block, :, None] * activations).sum(1)
    return View(padded, weights, posteriors, hidden)

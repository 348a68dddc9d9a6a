"""The upper bound: the paper's SGD step on true labels. It is the evaluator's, not a plugin."""

import torch

from avreid.adaptation.adapter import Adapter
from avreid.adaptation.methods.paper.gradient import GradientMethod
from avreid.adaptation.protocols import Observation, Prediction, PseudoLabel, Setup
from avreid.evaluation.streams import Indices
from avreid.modality import Modality, each
from avreid.runtime.registry import ORACLE, Plugin


class TrueLabels(GradientMethod):
    def __init__(self, setup: Setup, truth: Indices) -> None:
        """`truth` is (outputs, steps, streams); each step's is used after its prediction."""
        super().__init__(setup)
        labels = torch.as_tensor(truth, device=setup.settings.device)
        self._labels = each(lambda modality: iter(labels[int(modality == "video")]))

    def pseudo_label(
        self, modality: Modality, observation: Observation, prediction: Prediction
    ) -> PseudoLabel:
        return PseudoLabel.where(
            observation.of(modality).present, next(self._labels.of(modality)), 1.0, "truth"
        )


def oracle_adapter(setup: Setup, truth: Indices) -> Adapter:
    plugin = Plugin("methods", ORACLE, "avreid", "", TrueLabels)
    return Adapter(plugin, TrueLabels(setup, truth), setup, truth.shape[2])

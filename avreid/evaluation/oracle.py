"""The upper bound of the paper's SGD step: the same step on true labels."""

import torch

from avreid.adaptation.methods.paper.gradient import GradientMethod
from avreid.adaptation.protocols import Observation, Prediction, PseudoLabel
from avreid.errors import SettingsError
from avreid.evaluation.streams import Indices
from avreid.modality import Modality, Pair


class Oracle(GradientMethod):
    """The paper's step on the true labels: a bound for that step, and not a usable method."""

    _labels = None

    def reveal(self, truth: Indices) -> None:
        """`truth` is (outputs, steps, streams); each step's is used after its prediction."""
        self._labels = Pair(*map(iter, torch.tensor(truth[:2], device=self.setup.settings.device)))

    def pseudo_label(
        self, modality: Modality, observation: Observation, prediction: Prediction
    ) -> PseudoLabel:
        if self._labels is None:
            raise SettingsError("oracle needs true labels: use it in adapt-test or benchmark.")
        label = next(self._labels.of(modality))
        return PseudoLabel.where(observation.of(modality).present, label, 1.0, "truth")

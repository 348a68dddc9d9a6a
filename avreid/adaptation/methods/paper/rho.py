"""The published ways to set rho, the weight on the frozen model in Eq. 10."""

import torch
from torch import Tensor

from avreid.adaptation.protocols import RhoInput
from avreid.errors import SettingsError


def _paper_trust(given: RhoInput) -> Tensor:
    """Eq. 11 for the video learner, Eq. 12 for the audio learner."""
    confidence = given.teacher.amax(1)
    return torch.sigmoid(30 * (confidence - 0.3)) if given.modality == "video" else confidence


class PaperRho:
    """The 2017 paper's: one minus Eqs. 11 and 12, so a sure teacher is followed."""

    def __call__(self, given: RhoInput) -> Tensor:
        return 1 - _paper_trust(given)


class PaperLiteralRho:
    """Eqs. 11 and 12 as printed, which learn least from the surest labels."""

    def __call__(self, given: RhoInput) -> Tensor:
        return _paper_trust(given)


class SlidesRho:
    """The 2018 slides': one minus the teacher's top posterior."""

    def __call__(self, given: RhoInput) -> Tensor:
        return 1 - given.teacher.amax(1)


class SlidesLiteralRho:
    """The slides' as printed: the teacher's top posterior."""

    def __call__(self, given: RhoInput) -> Tensor:
        return given.teacher.amax(1)


class ConstantRho:
    """The same `value` at every step, as in the paper's Fig. 7."""

    def __init__(self, value: float = 0.5) -> None:
        if not 0 <= value <= 1:
            raise SettingsError(f"A constant rho's value must be from 0 to 1; got {value}.")
        self._value = value

    def __call__(self, given: RhoInput) -> Tensor:
        return torch.full_like(given.teacher[:, 0], self._value)

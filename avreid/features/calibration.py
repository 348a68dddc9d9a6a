"""What an extractor's cosines are worth: how alike it finds different people."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from avreid.errors import SettingsError


@dataclass(frozen=True)
class Calibration:
    """The mean and standard deviation of impostor cosines: those between single rows of
    different people, such as two photos, or two clips of about three seconds."""

    impostor_mean: float
    impostor_deviation: float

    def __post_init__(self) -> None:
        if not (-1 < self.impostor_mean < 1 and 0 < self.impostor_deviation < 1):
            raise SettingsError(
                "A calibration needs a mean cosine between -1 and 1 and a deviation between 0 and"
                f" 1; got {self.impostor_mean} and {self.impostor_deviation}."
            )

    def standard_score[Cosines: (float, np.ndarray, Tensor)](self, cosines: Cosines) -> Cosines:
        """How many deviations each cosine lies above the impostors' mean."""
        return (cosines - self.impostor_mean) / self.impostor_deviation


# By the model file's SHA-256. docs/models.md says where each figure comes from.
_KNOWN_MODELS = {
    # CAM++
    "28af10471584d99e352bf380e74efa7dd9700e2997a8a418c5ffd4cba206ca8f": Calibration(0.42, 0.076),
    # dlib's face ResNet
    "76ed2c0621a11e9c302158a114649e31807dba2c060b06000e2aa0b5ad07870f": Calibration(0.84, 0.035),
    # SFace
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79": Calibration(0.1, 0.1),
    # WeSpeaker ResNet34-LM
    "7bb2f06e9df17cdf1ef14ee8a15ab08ed28e8d0ef5054ee135741560df2ec068": Calibration(0.1, 0.125),
}


def known_calibration(digests: Iterable[str]) -> Calibration | None:
    """The calibration of the model file that has one of these SHA-256 digests, if it is known."""
    return next((_KNOWN_MODELS[digest] for digest in digests if digest in _KNOWN_MODELS), None)

"""Whether the `device` setting can be met on this machine."""

import torch

from avreid.errors import SettingsError


def check_device(name: str) -> None:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SettingsError(
            f"device={name}, but torch sees {torch.cuda.device_count()} CUDA devices."
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise SettingsError("device=mps, but torch sees no Apple GPU.")

"""The speaker DNN's input and layers. The slides give only the input and the 1024-d output."""

import torch
from torch import Tensor, nn

from avreid.features.audio.activity import HOP, speech_frames
from avreid.media.sound import Samples

EMBEDDING = 1024
_WINDOW = 512
_WIDTH = 192
# (kernel, dilation): together they see 17 frames.
_CONTEXTS = ((5, 1), (3, 2), (3, 4))


def log_power_spectrum(waveform: Samples) -> tuple[Tensor, Tensor]:
    """(257, frames), less each bin's mean over the speech; and the speech mask (frames,)."""
    samples = torch.from_numpy(waveform)
    spectrum = torch.stft(
        samples, _WINDOW, HOP, window=torch.hann_window(_WINDOW), center=False, return_complex=True
    )
    power = (spectrum.abs().square() + 1e-6).log()
    speech = speech_frames(samples, power.shape[1])
    return power - power[:, speech].mean(1, keepdim=True), speech


def frame_network() -> nn.Sequential:
    """(batch, 257, frames) to (batch, 1024, frames)."""
    layers: list[nn.Module] = []
    inputs = _WINDOW // 2 + 1
    for kernel, dilation, outputs in (*((k, d, _WIDTH) for k, d in _CONTEXTS), (1, 1, EMBEDDING)):
        convolution = nn.Conv1d(inputs, outputs, kernel, dilation=dilation, padding="same")
        layers += [convolution, nn.ReLU(), nn.BatchNorm1d(outputs)]
        inputs = outputs
    return nn.Sequential(*layers)

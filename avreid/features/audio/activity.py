"""Telling speech from silence and steady noise, at any recording level."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.media.sound import SAMPLE_RATE, Samples

HOP = SAMPLE_RATE // 100
SHORTEST_SECONDS = 0.3
PEAK = 0.5

_WINDOW = 512
_SPEECH_BINS = slice(6, 118)  # 190 to 3700 Hz
_BANDS = 14
_SMOOTHING_FRAMES = 9
# Steady noise of any colour swings by under 2 dB on this measure, and speech by more.
_SWING_DB = 2.5
_DIGITAL_SILENCE = 1e-7


def prepare_speech(waveform: Samples) -> Samples | None:
    """`waveform` (samples,) at a standard level, or None if nobody speaks in it."""
    if len(waveform) < SHORTEST_SECONDS * SAMPLE_RATE:
        return None
    centred = waveform - waveform.mean()
    peak = np.abs(centred).max()
    if peak < _DIGITAL_SILENCE:
        return None
    levelled = centred * np.float32(PEAK / peak)
    level, sounding = _level(torch.from_numpy(levelled))
    if sounding.sum() < SHORTEST_SECONDS * 100 / 2:
        return None
    low, high = level[sounding].quantile(torch.tensor([0.1, 0.95]))
    return levelled if high - low > _SWING_DB else None


def speech_frames(waveform: Tensor, frames: int) -> Tensor:
    """A mask (frames,) of the 10 ms frames that stand out from the background."""
    level, sounding = _level(waveform)
    low, high = level[sounding if sounding.any() else slice(None)].quantile(
        torch.tensor([0.1, 0.95])
    )
    # Kaldi's frames start one hop before these centred ones.
    return (level >= low + 0.25 * (high - low))[1 : frames + 1]


def _level(waveform: Tensor) -> tuple[Tensor, Tensor]:
    """Per frame: decibels above each band's own floor, and whether the frame holds any sound."""
    spectrum = torch.stft(
        waveform, _WINDOW, HOP, window=torch.hann_window(_WINDOW), return_complex=True
    )
    power = torch.view_as_real(spectrum[_SPEECH_BINS]).square().sum(-1)
    bands = power.reshape(_BANDS, -1, power.shape[1]).mean(1)
    # Muted stretches are left out with their edges, or hiss beside one would seem to swing.
    total = bands.sum(0, keepdim=True)
    muted = (total <= 1e-9 * total.max()).float()
    sounding = F.max_pool1d(muted, _SMOOTHING_FRAMES + 6, 1, _SMOOTHING_FRAMES // 2 + 3)[0] == 0
    smooth = F.avg_pool1d(
        bands, _SMOOTHING_FRAMES, 1, _SMOOTHING_FRAMES // 2, count_include_pad=False
    )
    floor = smooth[:, sounding if sounding.any() else slice(None)].quantile(
        0.2, dim=1, keepdim=True
    )
    floor = floor + 1e-5 * floor.max() + 1e-20
    level = 10 * torch.log10((smooth / floor).mean(0) + 1e-6)
    sounding[:5] = sounding[-5:] = False
    return level, sounding

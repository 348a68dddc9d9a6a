"""The 2018 slides' speaker embedding: a frame-level classifier's last hidden layer, averaged."""

from collections.abc import Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.config import Settings
from avreid.features.audio.speaker_network import frame_network, log_power_spectrum
from avreid.features.protocols import Rows
from avreid.features.resources import Resources
from avreid.features.weight_files import PACKAGED, read_weights
from avreid.media.sound import Samples


class SpeakerDnn:
    """The slides' speaker DNN on the log power spectrum: 1024-d, averaged over the segment."""

    version = 1
    feature_space = 1

    def __init__(self, resources: Resources, file: str | None = None) -> None:
        self._path = resources.model_file(file or PACKAGED / "speaker-dnn.safetensors")
        self._device = resources.device

    @torch.no_grad()
    def extract(self, waveform: Samples) -> Rows:
        spectrum, speech = log_power_spectrum(waveform)
        frames = self._network(spectrum[None].to(self._device)).cpu()
        return F.normalize(frames[:, :, speech].mean(2)).numpy()

    @cached_property
    def _network(self) -> torch.nn.Module:
        network = frame_network()
        network.load_state_dict(read_weights(self._path, "speaker-dnn"))
        return network.eval().to(self._device)

    @staticmethod
    def train(
        clips: Sequence[Samples], speakers: Sequence[int], settings: Settings
    ) -> dict[str, Tensor] | None:
        from avreid.features.audio.speaker_training import (
            train_network,
        )  # Lightning is slow to import.

        return train_network(clips, speakers, settings)

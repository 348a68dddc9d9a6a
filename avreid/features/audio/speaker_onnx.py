"""Speaker embeddings from an ONNX network that reads Kaldi filter banks."""

from typing import Literal

import torch
from torchaudio.compliance import kaldi

from avreid.features.calibration import known_calibration
from avreid.features.onnx_network import OnnxNetwork
from avreid.features.protocols import Rows
from avreid.features.resources import HubFile, Resources
from avreid.media.sound import Samples

WESPEAKER = HubFile(
    "Wespeaker/wespeaker-voxceleb-resnet34-LM",
    "voxceleb_resnet34_LM.onnx",
    "7bb2f06e9df17cdf1ef14ee8a15ab08ed28e8d0ef5054ee135741560df2ec068",
    revision="f0c48c298fd835726c27956a5d617bad7115627e",
)


class SpeakerOnnx:
    """Any ONNX speaker network on Kaldi fbank; by default WeSpeaker ResNet34-LM."""

    version = 1
    feature_space = 1

    def __init__(
        self,
        resources: Resources,
        file: str | None = None,
        window: Literal["hamming", "povey", "hanning", "rectangular", "blackman"] = "hamming",
        bins: int = 80,
        scale: float = 32768.0,
    ) -> None:
        self._network = OnnxNetwork(resources.model_file(file, WESPEAKER), resources.device)
        self.calibration = known_calibration(resources.hashes.values())
        self._window, self._bins, self._scale = window, bins, scale

    def extract(self, waveform: Samples) -> Rows:
        samples = torch.from_numpy(waveform)[None] * self._scale
        banks = kaldi.fbank(samples, num_mel_bins=self._bins, window_type=self._window, dither=0.0)
        embedding = self._network((banks - banks.mean(0))[None].numpy())
        return torch.nn.functional.normalize(torch.from_numpy(embedding)).numpy()

"""I-vectors: a Gaussian mixture (the UBM) and a total-variability subspace over MFCCs."""

from collections.abc import Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor
from torchaudio.compliance import kaldi
from torchaudio.functional import compute_deltas

from avreid.config import Settings
from avreid.features.audio.activity import speech_frames
from avreid.features.audio.ivector_model import Mixture, Subspace, train_mixture, train_subspace
from avreid.features.protocols import Rows
from avreid.features.resources import Resources
from avreid.features.weight_files import PACKAGED, read_weights
from avreid.media.sound import Samples


def mfcc(waveform: Samples) -> Tensor:
    """(speech frames, 30): 15 MFCCs without energy and their deltas, less their mean."""
    samples = torch.from_numpy(waveform)
    cepstra = kaldi.mfcc(samples[None] * 32768, num_ceps=16, frame_length=20, frame_shift=10)[:, 1:]
    frames = torch.cat([cepstra, compute_deltas(cepstra.T).T], dim=1)
    frames = frames[speech_frames(samples, len(frames))]
    return frames - frames.mean(0)


class IVector:
    """One length-normalised i-vector a segment, as in the 2017 paper."""

    version = 1
    feature_space = 1

    def __init__(self, resources: Resources, file: str | None = None) -> None:
        self._path = resources.model_file(file or PACKAGED / "ivector.safetensors")

    def extract(self, waveform: Samples) -> Rows:
        mixture, subspace = self._model
        counts, sums = mixture.statistics(mfcc(waveform))
        return F.normalize(subspace.infer(counts[None], sums[None])[0]).numpy()

    @cached_property
    def _model(self) -> tuple[Mixture, Subspace]:
        weights = read_weights(self._path, "ivector")
        mixture = Mixture(weights["weights"], weights["means"], weights["variances"])
        return mixture, Subspace(weights["subspace"].float())

    @staticmethod
    def train(
        clips: Sequence[Samples], speakers: Sequence[int], settings: Settings
    ) -> dict[str, Tensor]:
        """EM needs no speaker labels."""
        generator = torch.Generator().manual_seed(settings.seed)
        options = settings.extractor
        utterances = [mfcc(clip) for clip in clips]
        mixture, _ = train_mixture(
            torch.cat(utterances), options.gaussians, options.epochs, generator
        )
        counts, sums = map(torch.stack, zip(*map(mixture.statistics, utterances), strict=True))
        subspace, _ = train_subspace(counts, sums, options.dimensions, options.epochs, generator)
        return vars(mixture) | {"subspace": subspace.matrix.half()}

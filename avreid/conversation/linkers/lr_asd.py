"""Linking with LR-ASD, an active speaker detector, wherever mouth movement leaves a doubt."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from scipy.fft import dct

from avreid.conversation.linkers.lr_asd_network import LrAsdNetwork, load_network
from avreid.conversation.linkers.mouth import MouthLinker
from avreid.conversation.patches import grey_patch
from avreid.conversation.protocols import FaceClip, Floats, Turn
from avreid.features.protocols import Detection
from avreid.features.resources import Resources
from avreid.features.video.faces import face_box
from avreid.media.pictures import Image
from avreid.media.sound import SAMPLE_RATE, Samples

_SIDE, _FPS = 112, 25
_WINDOW, _HOP, _FFT, _FILTERS, _CEPSTRA, _LIFTER = 400, 160, 512, 26, 13, 22
# The network costs a tenth of a second for each second of a face, so it is not asked about
# mouths that hardly move.
_HARDLY_MOVES = -1.5
_FEWEST_FRAMES = 10
# Its score, about -1 for a listener and 2 to 4 for a speaker, adds at most this either way.
_MOST = 2.0


class LrAsdLinker:
    """Mouth movement, plus LR-ASD (Liao et al. 2025). You bring its weights file."""

    version = 2
    fps = float(_FPS)

    def __init__(self, resources: Resources, file: str = "finetuning_TalkSet.model") -> None:
        self._path, self._device = resources.model_file(file), resources.device
        self._mouth = MouthLinker()

    def crop(self, image: Image, face: Detection) -> Image:
        """The network's grey (112, 112) crop and the mouth linker's, flattened and joined."""
        box = face_box(face)
        (x, y), size = box.centre, max(box.width, box.height)
        crops = (
            grey_patch(image, (x, y + 0.2 * size), 0.7 * size, _SIDE),
            self._mouth.crop(image, face),
        )
        return np.concatenate([crop.ravel() for crop in crops])

    def link(self, waveform: Samples, turns: Sequence[Turn], faces: Sequence[FaceClip]) -> Floats:
        ratios = self._mouth.link(waveform, turns, [_mouth_clip(face) for face in faces])
        for row, column in zip(*np.nonzero(ratios > _HARDLY_MOVES), strict=True):
            turn, face = turns[row], faces[column]
            times = np.arange(max(turn.start, face.times[0]), min(turn.end, face.times[-1]), 0.04)
            if len(times) >= _FEWEST_FRAMES:
                score = self.score(waveform, face, times)
                ratios[row, column] += np.clip(score, -_MOST, _MOST) * min(1, len(times) / _FPS)
        return ratios

    @torch.no_grad()
    def score(self, waveform: Samples, face: FaceClip, times: Floats) -> float:
        """The network's mean score for the frames at `times` (frames,), 25 a second."""
        nearest = np.interp(times, face.times, np.arange(len(face.times))).round().astype(int)
        crops = np.stack([face.crops[i][: _SIDE**2].reshape(_SIDE, _SIDE) for i in nearest])
        length = (4 * len(times) - 1) * _HOP + _WINDOW
        sound = waveform[max(0, round(times[0] * SAMPLE_RATE)) :][:length]
        inputs = mfcc(32768 * np.pad(sound, (0, length - len(sound)))), crops
        tensors = (torch.tensor(x, dtype=torch.float32, device=self._device) for x in inputs)
        return float(self._network(*tensors).mean())

    @cached_property
    def _network(self) -> LrAsdNetwork:
        return load_network(self._path).to(self._device)


def _mouth_clip(face: FaceClip) -> FaceClip:
    """At the mouth linker's own rate."""
    kept = np.unique((face.times * MouthLinker.fps + 0.25).astype(int), return_index=True)[1]
    crops = [face.crops[index][_SIDE**2 :] for index in kept.tolist()]
    return FaceClip(face.times[kept], [c.reshape(round(len(c) ** 0.5), -1) for c in crops])


def mfcc(samples: Samples) -> Floats:
    """(frames, 13) as python_speech_features makes them, which is what the network learned from."""
    emphasised = np.append(samples[0], samples[1:] - 0.97 * samples[:-1])
    frames = np.lib.stride_tricks.sliding_window_view(emphasised, _WINDOW)[::_HOP]
    power = np.abs(np.fft.rfft(frames, _FFT)) ** 2 / _FFT
    hertz = 700 * (np.geomspace(1, 1 + SAMPLE_RATE / 2 / 700, _FILTERS + 2) - 1)
    edges, bins = np.floor((_FFT + 1) * hertz / SAMPLE_RATE), np.arange(power.shape[1])
    filters = np.stack([np.interp(bins, edges[i : i + 3], [0, 1, 0]) for i in range(_FILTERS)])
    tiny = np.finfo(float).eps
    cepstra = dct(np.log((power @ filters.T).clip(tiny)), norm="ortho")[:, :_CEPSTRA]
    cepstra *= 1 + _LIFTER / 2 * np.sin(np.pi * np.arange(_CEPSTRA) / _LIFTER)
    cepstra[:, 0] = np.log(power.sum(1).clip(tiny))
    return np.asarray(cepstra)

"""Speech turns, with overlap, from pyannote's segmentation network."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from avreid.conversation.protocols import Turn
from avreid.features.onnx_network import OnnxNetwork
from avreid.features.resources import HubFile, Resources
from avreid.media.sound import SAMPLE_RATE, Samples

SEGMENTATION = HubFile(
    "onnx-community/pyannote-segmentation-3.0",
    "onnx/model.onnx",
    "057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
    "733a93b6473d019a773298e08cefa686894b1854",
)
LOCAL_NAME = "pyannote-segmentation-3.0.onnx"

# In samples: the window that it was trained on, its frames' spacing, and what each frame sees.
WINDOW, HOP, _RECEPTIVE_FIELD = 10 * SAMPLE_RATE, 270, 991
# Its seven classes: nobody, each of three speakers, and each pair of them.
POWERSET = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]])
_SPEAKERS = POWERSET.shape[1]
# A local speaker who has been silent for this long is no longer in a window with their past.
_FORGOTTEN_SECONDS = 5.0

Activity = NDArray[np.floating]


class PyannoteSegmenter:
    """pyannote's segmentation 3.0: up to three speakers in ten seconds, two of them at once."""

    version = 1

    def __init__(self, resources: Resources, file: str | None = None, step: float = 5.0) -> None:
        """Ten-second windows start every `step` seconds, and their answers are averaged."""
        if file is None and resources.models_dir and (resources.models_dir / LOCAL_NAME).is_file():
            file = LOCAL_NAME
        self._network = OnnxNetwork(resources.model_file(file, SEGMENTATION), resources.device)
        self._step = min(max(HOP, round(step * SAMPLE_RATE)), WINDOW // 2)

    def segment(self, waveform: Samples) -> list[Turn]:
        activity = stitch(*self.windows(waveform))
        # The summed activity counts the speakers better than a threshold on each does.
        ranks = (-activity).argsort(1).argsort(1)
        active = ranks < activity.sum(1, keepdims=True).round()
        turns: list[Turn] = []
        for channel in range(_SPEAKERS):
            edges = np.flatnonzero(np.diff(active[:, channel], prepend=False, append=False))
            times = frame_times(edges).clip(max=len(waveform) / SAMPLE_RATE).reshape(-1, 2)
            silent = times[:, 0] - np.concatenate([times[:1, 0], times[:-1, 1]])
            speakers = channel + _SPEAKERS * np.cumsum(silent > _FORGOTTEN_SECONDS)
            turns += map(Turn, *times.T.tolist(), speakers.tolist(), strict=True)
        return sorted(turn for turn in turns if turn.end > turn.start)

    def windows(self, waveform: Samples) -> tuple[list[int], Activity]:
        """Each window's first frame, and its local speakers' activity (windows, frames, 3)."""
        rest = max(0, len(waveform) - WINDOW - HOP)
        starts = np.linspace(0, math.ceil(rest / HOP), math.ceil(rest / self._step) + 1).round()
        padded = np.pad(waveform, (0, max(HOP, WINDOW - len(waveform))))
        # The network's own normalisation would make speech of the rounding noise in silence.
        padded = padded / max(float(np.abs(padded).max()), 1e-4)
        windows = np.stack([padded[int(s) * HOP :][:WINDOW] for s in starts])
        logits = self._network(windows[:, None]).reshape(len(starts), -1, len(POWERSET))
        return starts.astype(int).tolist(), softmax(logits, 2) @ POWERSET


def frame_times(edges: NDArray[np.integer]) -> NDArray[np.float64]:
    """The times at which these frames begin."""
    return np.where(edges > 0, edges * HOP + (_RECEPTIVE_FIELD - HOP) / 2, 0) / SAMPLE_RATE


def stitch(starts: list[int], windows: Activity) -> Activity:
    """Overlap-add (frames, 3). Local numbers mean nothing across windows, so each window's
    speakers are first matched to those that it overlaps."""
    length = windows.shape[1]
    total, weight = np.zeros((starts[-1] + length, _SPEAKERS)), np.zeros((starts[-1] + length, 1))
    taper = np.hamming(length)[:, None]
    for start, window in zip(starts, windows, strict=True):
        span = slice(start, start + length)
        _, order = linear_sum_assignment(total[span].T @ window, maximize=True)
        total[span] += taper * window[:, order]
        weight[span] += taper
    return total / weight

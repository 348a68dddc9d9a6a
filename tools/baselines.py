"""What a competent user would write without avreid. The speed benchmark compares against these."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import av
import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from avreid.config import Settings, override
from avreid.features.detection.cascades import OpenCvDetector, full_contrast
from avreid.features.pipelines import AudioPipeline, VideoPipeline
from avreid.features.protocols import Detection, Part, Rows
from avreid.media.pictures import Frame, Image, sample_times
from avreid.media.sound import Span, read_sound
from avreid.modality import Pair
from avreid.models.classifier import Classifier


def autograd_kld(
    models: Pair[Classifier], stream: list[Pair[Tensor]], rate: float = 1e-3, l2: float = 1e-4
) -> Tensor:
    """A: Eq. 10 with autograd and SGD, for one order. Returns posteriors (steps, 2, people)."""
    adapted = [deepcopy(model).requires_grad_() for model in models]
    optimizers = [
        torch.optim.SGD(
            [
                {"params": [layer.weight for layer in model.linears]},
                {"params": [layer.bias for layer in model.linears]},
            ],
            rate,
        )
        for model in adapted
    ]
    history = []
    for segment in stream:
        logs = [
            _plain_forward(model, rows).log_softmax(1)
            for model, rows in zip(adapted, segment, strict=True)
        ]
        posteriors = [log.detach().exp().mean(0) for log in logs]
        history.append(torch.stack(posteriors))
        trusts = posteriors[1].max(), torch.sigmoid(30 * (posteriors[0].max() - 0.3))
        for own, other in ((0, 1), (1, 0)):
            with torch.no_grad():
                frozen = _plain_forward(models[own], segment[own]).softmax(1)
            labels = posteriors[other].argmax().expand(len(frozen))
            trust = trusts[own]
            loss = (
                trust * F.nll_loss(logs[own], labels)
                - (1 - trust) * (frozen * logs[own]).sum(1).mean()
            )
            # Weight decay is the quick way to the L2 term's gradient.
            optimizers[own].param_groups[0]["weight_decay"] = 2 * l2 * trust.item()
            optimizers[own].zero_grad()
            loss.backward()
            optimizers[own].step()
    return torch.stack(history)


def _plain_forward(model: Classifier, rows: Tensor) -> Tensor:
    rows = (rows - model.centre) / model.scale
    for layer in model.linears[:-1]:
        rows = layer(rows).tanh()
    logits: Tensor = model.linears[-1](rows)
    return logits


class _EveryFrame(OpenCvDetector):
    """The same cascades, searching the whole of every frame instead of following a face."""

    def detect(self, frames: Sequence[Frame]) -> list[list[Detection]]:
        return [self._people(full_contrast(frame.image)) for frame in frames]

    def _people(self, grey: Image) -> list[Detection]:
        if faces := self._search(self._face, grey, 4, 30):
            return [Detection(box, "face") for box in faces]
        parts: tuple[Part, ...] = ("upper_body", "body")
        found = ([Detection(box, part) for box in self._bodies(grey, part)] for part in parts)
        return next(filter(None, found), [])


def opencv_extraction(path: Path, spans: list[Span], settings: Settings) -> Pair[list[Rows]]:
    """B: OpenCV reads the file, and the same models see the same frames at full size."""
    settings = override(settings, {"options.detectors.yunet.size": 8192})
    audio, video = AudioPipeline(settings), VideoPipeline(settings)
    if settings.video.detector == "opencv":
        video.detector.instance = _EveryFrame()
    capture = cv2.VideoCapture(str(path))
    fps, position, rows = capture.get(cv2.CAP_PROP_FPS), 0, []
    for span in spans:
        frames = []
        for time in sample_times(*span, settings.video.fps):
            # Frames that are not wanted are grabbed but not converted.
            while position <= int((time + 0.002) * fps):
                capture.grab()
                position += 1
            frames.append(
                Frame(np.asarray(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)), time)
            )
        rows.append(video.rows(frames))
    capture.release()
    return Pair([audio.rows(waveform) for waveform in read_sound(path, spans)], rows)


def bare_decoding(path: Path) -> None:
    """C: PyAV decodes sound and pictures with threads, and does nothing else."""
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        for _ in container.decode(video=0, audio=0):
            pass

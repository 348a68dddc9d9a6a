"""The plugins that a conversation uses, with their outputs checked as they arrive."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from avreid.config import Settings
from avreid.conversation.protocols import FaceClip, Floats, Turn
from avreid.errors import DataError
from avreid.features.checks import checked_detections, checked_rows
from avreid.features.pipelines import AudioPipeline, Stage, VideoPipeline, build_pipeline
from avreid.features.protocols import Detection, Rows, Sighting
from avreid.media.pictures import Frame, Image
from avreid.media.sound import SAMPLE_RATE, Samples

# Raise this when the observers change what they make of the same plugins' outputs.
_VERSION = 2


class Segmenting(Stage):
    def __init__(self, settings: Settings) -> None:
        super().__init__("segmenters", settings.conversation.segmenter, settings)

    def segment(self, waveform: Samples) -> list[Turn]:
        with self.plugin.blamed():
            turns = sorted((Turn(*t) for t in self.instance.segment(waveform)), key=lambda t: t[:2])
        seconds = len(waveform) / SAMPLE_RATE
        for turn in turns:
            self.plugin.require(
                0 <= turn.start < turn.end <= seconds + 0.1,
                f"returned a turn from {turn.start} to {turn.end} s for {seconds:g} s of sound",
            )
        return turns


class Tracking(Stage):
    def __init__(self, settings: Settings) -> None:
        super().__init__("trackers", settings.conversation.tracker, settings)

    def reset(self) -> None:
        with self.plugin.blamed():
            self.instance.reset()

    def update(
        self, frame: Frame, detect: Callable[[], Sequence[Detection]]
    ) -> Mapping[int, Detection]:
        with self.plugin.blamed():
            faces = dict(self.instance.update(frame, detect))
        checked_detections(self.plugin, [faces.values()], 1)
        return faces


class Linking(Stage):
    def __init__(self, settings: Settings) -> None:
        super().__init__("linkers", settings.conversation.linker, settings)
        with self.plugin.blamed():
            self.fps = float(self.instance.fps)
        self.plugin.require(0 < self.fps <= 240, f"asks for {self.fps} frames a second")

    def crop(self, image: Image, face: Detection) -> NDArray[Any]:
        with self.plugin.blamed():
            return np.asarray(self.instance.crop(image, face))

    def link(self, waveform: Samples, turns: Sequence[Turn], faces: Sequence[FaceClip]) -> Floats:
        if not (turns and faces):
            return np.zeros((len(turns), len(faces)))
        with self.plugin.blamed():
            ratios = np.asarray(self.instance.link(waveform, turns, faces), float)
        self.plugin.require(
            ratios.shape == (len(turns), len(faces)),
            f"returned shape {ratios.shape}, not (turns, faces)",
        )
        self.plugin.require((ratios < np.inf).all(), "returned NaN or plus infinity")
        return ratios


class Stages:
    """Not thread-safe: each worker builds its own."""

    def __init__(self, settings: Settings) -> None:
        audio, video = build_pipeline(settings, "audio"), build_pipeline(settings, "video")
        if not (isinstance(audio, AudioPipeline) and isinstance(video, VideoPipeline)):
            raise DataError(
                "Precomputed features cannot be taken from new footage. Pass rows to"
                " avreid.load's step_features, or choose extractors."
            )
        self.audio, self.video = audio, video
        self.segmenter, self.tracker = Segmenting(settings), Tracking(settings)
        self.linker = Linking(settings)
        self.description: dict[str, Any] = {
            "audio": audio.description,
            "video": video.description,
            "conversation": {"version": _VERSION}
            | {s.plugin.kind: s.description for s in (self.segmenter, self.tracker, self.linker)},
        }

    def detect(self, frame: Frame) -> Sequence[Detection]:
        detector = self.video.detector
        with detector.plugin.blamed():
            return checked_detections(detector.plugin, detector.instance.detect([frame]), 1)[0]

    def face_rows(self, image: Image, face: Detection) -> Rows:
        """(rows, dim)"""
        extractor = self.video.extractor
        with extractor.plugin.blamed():
            rows = extractor.instance.extract([Sighting(image, face)])
        return checked_rows(extractor.plugin, rows)

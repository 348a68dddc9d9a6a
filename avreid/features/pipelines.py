"""One modality's way from decoded sound or frames to rows, as the settings assemble it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from avreid.config import Settings
from avreid.features import precomputed
from avreid.features.audio.activity import prepare_speech
from avreid.features.checks import checked_detections, checked_rows
from avreid.features.detection.given_boxes import GivenBoxes
from avreid.features.detection.tracking import follow
from avreid.features.protocols import Rows, absent
from avreid.features.resources import Resources
from avreid.media.pictures import Frame, read_frames, sample_times
from avreid.media.sound import Samples, Span, read_sound
from avreid.modality import Modality
from avreid.runtime.devices import check_device
from avreid.runtime.registry import find

# Raise this when decoding, speech detection or tracking changes what an extractor is given.
PIPELINE_VERSION = 1
# Frames held at once; a longer or larger segment is handled in parts.
_MAX_FRAME_BYTES = 256_000_000
_BLACK_LEVEL = 8


class Stage:
    """A built extractor or detector, and everything that decides its output."""

    def __init__(self, kind: str, name: str, settings: Settings) -> None:
        check_device(settings.device)
        self.plugin = find(kind, name)
        options = settings.options_of(kind, name)
        folder = Path(settings.models.dir) if settings.models.dir else None
        resources = Resources(folder, settings.device)
        self.instance = self.plugin.build(options, resources=resources)
        checked = self.plugin.checked_options(options)
        self.description: dict[str, Any] = {
            "name": name,
            "version": str(getattr(self.instance, "version", self.plugin.package_version)),
            # A model file counts by its content, wherever it lies.
            "options": {
                k: repr(v) for k, v in checked.items() if k != "file" or not resources.hashes
            },
            "models": list(resources.hashes.values()),
        }
        space = str(getattr(self.instance, "feature_space", self.description["version"]))
        if space != self.description["version"]:
            self.description["feature_space"] = space


class Pipeline(ABC):
    extractor: Stage
    description: dict[str, Any]

    @abstractmethod
    def read(self, path: Path, spans: Sequence[Span], boxes: Path | None = None) -> Iterator[Rows]:
        """Rows (rows, dim) for each span of a file. Spans are sorted, and do not overlap."""


class AudioPipeline(Pipeline):
    def __init__(self, settings: Settings) -> None:
        self.extractor = Stage("audio_features", settings.audio.features, settings)
        self.description = {"pipeline": PIPELINE_VERSION, "extractor": self.extractor.description}

    def read(self, path: Path, spans: Sequence[Span], boxes: Path | None = None) -> Iterator[Rows]:
        return map(self.rows, read_sound(path, spans))

    def rows(self, waveform: Samples) -> Rows:
        """From one segment's sound, (samples,) at 16 kHz."""
        if (speech := prepare_speech(waveform)) is None:
            return absent()
        with self.extractor.plugin.blamed():
            return checked_rows(self.extractor.plugin, self.extractor.instance.extract(speech))


class VideoPipeline(Pipeline):
    def __init__(self, settings: Settings) -> None:
        self._video = settings.video
        self.detector = Stage("detectors", settings.video.detector, settings)
        self.extractor = Stage("video_features", settings.video.features, settings)
        self.description = {
            "pipeline": PIPELINE_VERSION,
            "detector": self.detector.description,
            "extractor": self.extractor.description,
            "fps": settings.video.fps,
            "carry": settings.video.carry,
        }

    def read(self, path: Path, spans: Sequence[Span], boxes: Path | None = None) -> Iterator[Rows]:
        given = GivenBoxes(boxes) if boxes else None
        wanted = [
            (n, time)
            for n, span in enumerate(spans)
            for time in sample_times(*span, self._video.fps)
        ]
        frames = zip(wanted, read_frames(path, [time for _, time in wanted]), strict=True)
        for _, segment in groupby(frames, key=lambda item: item[0][0]):
            yield self.rows((frame for _, frame in segment if frame), given)

    def rows(self, frames: Iterable[Frame], given: GivenBoxes | None = None) -> Rows:
        """From one segment's frames, in time order."""
        parts = []
        for batch in _batches(frames):
            with self.detector.plugin.blamed():
                found = (given or self.detector.instance).detect(batch)
            detections = checked_detections(self.detector.plugin, found, len(batch))
            if sightings := follow(batch, detections, self._video.carry):
                with self.extractor.plugin.blamed():
                    parts.append(
                        checked_rows(
                            self.extractor.plugin, self.extractor.instance.extract(sightings)
                        )
                    )
        present = [part for part in parts if len(part)]
        with self.extractor.plugin.blamed():
            return np.concatenate(present) if present else absent()


class PrecomputedPipeline(Pipeline):
    def __init__(self, settings: Settings, modality: Modality) -> None:
        self.extractor = Stage(f"{modality}_features", precomputed.NAME, settings)
        self.description = {"extractor": self.extractor.description}

    def read(self, path: Path, spans: Sequence[Span], boxes: Path | None = None) -> Iterator[Rows]:
        return (
            checked_rows(self.extractor.plugin, rows)
            for rows in self.extractor.instance.read(path, spans)
        )


def is_precomputed(settings: Settings, modality: Modality) -> bool:
    return bool(getattr(settings, modality).features == precomputed.NAME)


def build_pipeline(settings: Settings, modality: Modality) -> Pipeline:
    if is_precomputed(settings, modality):
        return PrecomputedPipeline(settings, modality)
    return AudioPipeline(settings) if modality == "audio" else VideoPipeline(settings)


def _batches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """The frames that are neither repeats nor black."""
    batch: list[Frame] = []
    for frame, _ in groupby(frames):
        if frame.image[::8, ::8].max() > _BLACK_LEVEL:
            batch.append(frame)
            if len(batch) * frame.image.nbytes >= _MAX_FRAME_BYTES:
                yield batch
                batch = []
    if batch:
        yield batch

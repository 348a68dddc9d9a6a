"""One modality's way from decoded sound or frames to rows, as the settings assemble it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from avreid._internal.storage import value_digest
from avreid.config import Settings
from avreid.features.audio.activity import prepare_speech
from avreid.features.cache import Cache
from avreid.features.checks import checked_detections, checked_rows
from avreid.features.detection.geometry import head_distance
from avreid.features.detection.given_boxes import GivenBoxes
from avreid.features.detection.orientation import find_rotation, probe_times
from avreid.features.detection.tracking import follow
from avreid.features.precomputed import PrecomputedPipeline
from avreid.features.protocols import Box, Detection, Rows, Sighting, absent
from avreid.features.resources import Resources
from avreid.media.damage import Damage
from avreid.media.pictures import Frame, Image, read_frames, sample_times
from avreid.media.sound import Samples, Span, read_sound
from avreid.modality import Modality
from avreid.runtime.devices import check_device
from avreid.runtime.registry import find

# Raise this when decoding, speech detection or tracking changes what an extractor is given.
PIPELINE_VERSION = 2
# Frames held at once: a default segment in 4K. A larger one is decoded twice, in parts.
_MAX_FRAME_BYTES = 350_000_000
_BLACK_LEVEL = 8
# In head sizes. Two people's heads are never this close.
_SAME_PLACE = 0.6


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


class AudioPipeline:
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


class VideoPipeline:
    def __init__(self, settings: Settings) -> None:
        self._video, self._cache = settings.video, Cache(settings)
        self.detector = Stage("detectors", settings.video.detector, settings)
        self.extractor = Stage("video_features", settings.video.features, settings)
        self.description = {
            "pipeline": PIPELINE_VERSION,
            "detector": self.detector.description,
            "extractor": self.extractor.description,
            "fps": settings.video.fps,
            "carry": settings.video.carry,
        } | ({} if settings.video.rotate == "auto" else {"rotate": settings.video.rotate})

    def rotation(self, path: Path) -> int:
        """The clockwise degrees that make a file upright, to be given to `read_frames`.

        It is `video.rotate`, or else found once from the faces in a few frames, and cached. An
        upright file mostly costs a frame or two. A file without faces is never turned.
        """
        if self._video.rotate != "auto":
            return int(self._video.rotate)
        digest = self._cache.digest(path)
        name = f"rotation-{value_digest([PIPELINE_VERSION, self.detector.description])}"
        if known := self._cache.get_arrays(digest, name):
            return int(known["degrees"])
        times = probe_times(self._cache.duration(path, digest, Damage()))
        frames = _usable(read_frames(path, times, damage=Damage()))
        degrees = find_rotation((frame.image for frame in frames), self._face_confidence)
        self._cache.put_arrays(digest, name, {"degrees": degrees})
        return degrees

    def read(self, path: Path, spans: Sequence[Span], boxes: Path | None = None) -> Iterator[Rows]:
        given = GivenBoxes(boxes) if boxes else None
        # Given boxes are in pixels of the frame that their author saw.
        rotation = 0 if given and self._video.rotate == "auto" else self.rotation(path)
        times = [sample_times(*span, self._video.fps) for span in spans]
        frames, again = (read_frames(path, list(chain(*times)), rotation) for _ in range(2))
        # `again` decodes nothing unless a segment is too large to hold. It then catches up.
        behind = 0
        for count in map(len, times):
            first = _usable(islice(frames, count))
            second = _usable(islice(again, behind, behind + count))
            rows, reread = self._rows(first, second, given)
            behind = 0 if reread else behind + count
            yield rows

    def rows(self, frames: Iterable[Frame]) -> Rows:
        """From one segment's frames, in time order."""
        usable = list(_usable(frames))
        return self._rows(usable, usable, None)[0]

    def rows_at(self, frame: Frame, box: Box) -> Rows:
        """From whoever is detected at `box`, which lacks the landmarks that extractors need."""

        def distance(found: Detection) -> float:
            # The box may be round a face, or round whatever this detector finds.
            return min(head_distance(found, Detection(box, part)) for part in ("face", found.part))

        nearest = min(self._detect([frame])[0], key=distance, default=None)
        if nearest is None or distance(nearest) > _SAME_PLACE:
            return absent()
        with self.extractor.plugin.blamed():
            rows = self.extractor.instance.extract([Sighting(frame.image, nearest)])
        return checked_rows(self.extractor.plugin, rows)

    def _rows(
        self, frames: Iterable[Frame], again: Iterable[Frame], given: GivenBoxes | None
    ) -> tuple[Rows, bool]:
        """One person is chosen over the whole segment. Also says whether `again` was read."""
        times: list[float] = []
        detections: list[Sequence[Detection]] = []
        batch: list[Frame] = []
        for batch in _batches(frames):
            times += [frame.time for frame in batch]
            detections += self._detect(batch, given)
        followed, parts = follow(times, detections, self._video.carry), []
        reread = len(batch) < len(times) and any(followed)
        places = iter(followed)
        for part in _batches(again) if reread else [batch]:
            pairs = zip(part, places, strict=False)
            if sightings := [Sighting(frame.image, *place) for frame, place in pairs if place]:
                with self.extractor.plugin.blamed():
                    rows = self.extractor.instance.extract(sightings)
                parts.append(checked_rows(self.extractor.plugin, rows))
        present = [rows for rows in parts if len(rows)]
        with self.extractor.plugin.blamed():
            return np.concatenate(present) if present else absent(), reread

    def _detect(
        self, frames: Sequence[Frame], given: GivenBoxes | None = None
    ) -> Sequence[Sequence[Detection]]:
        with self.detector.plugin.blamed():
            found = (given or self.detector.instance).detect(frames)
        return checked_detections(self.detector.plugin, found, len(frames))

    def _face_confidence(self, image: Image) -> float:
        if own := getattr(self.detector.instance, "face_confidence", None):
            return float(own(image))
        [found] = self._detect([Frame(image, 0.0)])
        return max((face.score for face in found if face.part == "face"), default=0.0)


# Each has a `description`, and `read` gives rows (rows, dim) for sorted spans that do not overlap.
Pipeline = AudioPipeline | VideoPipeline | PrecomputedPipeline


def build_pipeline(settings: Settings, modality: Modality) -> Pipeline:
    if getattr(settings, modality).precomputed:
        return PrecomputedPipeline()
    return AudioPipeline(settings) if modality == "audio" else VideoPipeline(settings)


def _usable(frames: Iterable[Frame | None]) -> Iterator[Frame]:
    """The frames that are neither missing, repeats nor black."""
    return (f for f, _ in groupby(frames) if f and f.image[::8, ::8].max() > _BLACK_LEVEL)


def _batches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    batch: list[Frame] = []
    for frame in frames:
        batch.append(frame)
        if len(batch) * frame.image.nbytes >= _MAX_FRAME_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch

"""What a competent user would write without avreid. The speed benchmark compares against these."""

from collections.abc import Sequence
from pathlib import Path

import av
import cv2
import numpy as np

from avreid.config import Settings, override
from avreid.features.detection.cascades import OpenCvDetector, full_contrast
from avreid.features.detection.yunet import YUNET, YuNet
from avreid.features.pipelines import AudioPipeline, VideoPipeline
from avreid.features.protocols import Detection, Part, Rows
from avreid.features.resources import Resources
from avreid.media.pictures import Frame, Image, sample_times
from avreid.media.sound import Span, read_sound
from avreid.modality import Pair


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


class OpenCvYuNet(YuNet):
    """Through `cv2.FaceDetectorYN`, as YuNet's makers run it."""

    def __init__(self, settings: Settings) -> None:
        options = settings.options_of("detectors", "yunet")
        resources = Resources(Path(settings.models.dir))
        super().__init__(resources, **options)
        file = resources.model_file(options.get("file"), YUNET)
        network = cv2.FaceDetectorYN.create(str(file), "", (320, 320), 0.7)

        def search(image: Image) -> np.ndarray:
            network.setInputSize(image.shape[1::-1])
            _, faces = network.detect(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
            return np.zeros((0, 15)) if faces is None else faces

        self._network = search


def opencv_extraction(path: Path, spans: list[Span], settings: Settings) -> Pair[list[Rows]]:
    """B: OpenCV reads the file, and the same models see the same frames at full size."""
    settings = override(settings, {"options.detectors.yunet.size": 8192})
    audio, video = AudioPipeline(settings), VideoPipeline(settings)
    cascades = settings.video.detector == "opencv"
    video.detector.instance = _EveryFrame() if cascades else OpenCvYuNet(settings)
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
        container.streams.video[0].cctx.thread_type = "AUTO"
        for _ in container.decode(video=0, audio=0):
            pass

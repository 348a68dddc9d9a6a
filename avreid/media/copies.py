"""Small, upright copies of recordings and photos, in formats that browsers play."""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from avreid.media.damage import Damage
from avreid.media.pictures import Image, read_frames
from avreid.media.sound import SAMPLE_RATE, read_sound

_LONGEST_SIDE, _FPS = 854, 25
# Sound and pictures are written in turn, this many seconds at a time.
_BLOCK = 5


def copy_size(size: tuple[int, int]) -> tuple[int, int]:
    """The width and height of a copy. H.264 needs them even."""
    scale = min(1, _LONGEST_SIDE / max(size))
    width, height = (max(2, 2 * round(side * scale / 2)) for side in size)
    return width, height


def jpeg(image: Image, size: tuple[int, int]) -> bytes:
    """Of an RGB image (height, width, 3), resized to (width, height)."""
    resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return bytes(cv2.imencode(".jpg", resized[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1])


def write_copy(
    path: Path, target: Path, seconds: float, size: tuple[int, int], rotation: int
) -> None:
    """An MP4 file of what the models saw and heard, on the same clock.

    `size` is the upright frame's, and (0, 0) for sound alone. What is damaged is black or silent.
    """
    spans = [
        (start, min(start + _BLOCK, seconds)) for start in range(0, math.ceil(seconds), _BLOCK)
    ]
    with av.open(f"file:{target.absolute()}", "w", options={"movflags": "faststart"}) as container:
        frames: Iterator[av.VideoFrame] = iter(())
        if all(size):
            options = {"preset": "veryfast", "crf": "26", "g": str(2 * _FPS)}
            video = container.add_stream("libx264", rate=_FPS, options=options)
            video.cctx.width, video.cctx.height = copy_size(size)
            frames = _frames(path, seconds, copy_size(size), rotation)
        audio = container.add_stream(
            "aac", rate=SAMPLE_RATE, layout="mono", options={"aac_coder": "fast"}
        )
        for (start, _), waveform in zip(spans, read_sound(path, spans, Damage()), strict=True):
            for frame in islice(frames, _BLOCK * _FPS):
                container.mux(video.encode(frame))
            if waveform.size:
                sound = av.AudioFrame.from_ndarray(waveform[None].clip(-1, 1), "fltp", "mono")
                sound.sample_rate, sound.pts = SAMPLE_RATE, start * SAMPLE_RATE
                container.mux(audio.encode(sound))
        container.mux([*(video.encode() if all(size) else ()), *audio.encode()])


def _frames(
    path: Path, seconds: float, size: tuple[int, int], rotation: int
) -> Iterator[av.VideoFrame]:
    times = [index / _FPS for index in range(math.ceil(seconds * _FPS))]
    black = np.zeros((*size[::-1], 3), np.uint8)
    reformatter = VideoReformatter()
    for frame in read_frames(path, times, rotation, Damage()):
        picture = av.VideoFrame.from_ndarray(frame.image if frame else black, "rgb24")
        yield reformatter.reformat(picture, *size, "yuv420p", interpolation="AREA", threads=1)

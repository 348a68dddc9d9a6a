"""Test footage at a camera's size, made by enlarging small recordings."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from avreid._internal.storage import replacing
from avreid.media.pictures import Image
from avreid.media.sound import SAMPLE_RATE, read_sound

FPS = 25


class Encoding(NamedTuple):
    codec: str
    options: dict[str, str]
    height: int = 1080
    megabits: int = 15


def enlarge(sources: Sequence[Path], target: Path, seconds: int, encoding: Encoding) -> Path:
    """With noise, and the first source's sound as stereo AAC at 48 kHz. Several sources make a
    mosaic, of up to 30. An existing `target` is kept."""
    if target.exists():
        return target
    codec, options, height, megabits = encoding
    width = height * 16 // 9
    with replacing(target) as partial, av.open(str(partial), "w", "mp4") as container:
        video = container.add_stream(codec, FPS, options)
        assert isinstance(video, av.VideoStream)
        video.cctx.width, video.cctx.height, video.cctx.bit_rate = width, height, megabits * 10**6
        # PyAV's default would cut each frame into a slice for each core.
        video.cctx.thread_type = "FRAME"
        audio = container.add_stream("aac", 48_000)
        [waveform] = read_sound(sources[0], [(0, seconds)])
        sound = av.AudioFrame.from_ndarray(waveform[None], "fltp", "mono")
        sound.sample_rate, sound.pts = SAMPLE_RATE, 0
        container.mux(audio.encode(sound) + audio.encode())
        frames = _mosaic(sources) if len(sources) > 1 else _frames(sources[0])
        for planes in islice(_with_noise(frames, width, height), seconds * FPS):
            container.mux(video.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(video.encode())
    return target


def scale(source: Path, target: Path, height: int) -> Path:
    """The same pictures at another height, and the same sound. An existing `target` is kept."""
    if target.exists():
        return target
    options = {"preset": "ultrafast", "crf": "16"}
    with (
        replacing(target) as partial,
        av.open(str(partial), "w", "mp4") as output,
        av.open(str(source)) as original,
    ):
        small = original.streams.video[0]
        width = 2 * round(small.cctx.width * height / small.cctx.height / 2)
        video = output.add_stream("libx264", FPS, options, width=width, height=height)
        audio = output.add_stream_from_template(original.streams.audio[0])
        for packet in original.demux():
            if packet.stream is small:
                for frame in small.decode(packet):
                    output.mux(video.encode(frame.reformat(width, height, interpolation="BICUBIC")))
            elif packet.dts is not None:
                packet.stream = audio
                output.mux(packet)
        output.mux(video.encode())
    return target


def repeat(source: Path, target: Path, times: int) -> Path:
    """`source` joined to itself, without encoding it again. Its path is written into it as a
    title, so that no two results are copies of each other."""
    with av.open(str(target), "w") as output, av.open(str(source)) as first:
        output.metadata["title"] = str(target)
        streams = [output.add_stream_from_template(stream) for stream in first.streams]
        seconds = (first.duration or 0) / av.time_base + 0.1
        for turn in range(times):
            with av.open(str(source)) as part:
                for packet in part.demux():
                    if packet.pts is not None and packet.dts is not None:
                        shift = round(turn * seconds / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = streams[packet.stream_index]
                        output.mux(packet)
    return target


def _frames(source: Path) -> Iterator[av.VideoFrame]:
    with av.open(str(source)) as container:
        yield from container.decode(video=0)


def _mosaic(sources: Sequence[Path]) -> Iterator[av.VideoFrame]:
    """Five rows of six tiles. Each is from the middle of the top of a 480x270 source, or grey."""
    for frames in zip(*map(_frames, sources), strict=False):
        tiles = np.full((30, 162, 240, 3), 128, np.uint8)
        tiles[: len(frames)] = [frame.to_ndarray(format="rgb24")[:162, 120:360] for frame in frames]
        image = tiles.reshape(5, 6, 162, 240, 3).swapaxes(1, 2).reshape(5 * 162, 6 * 240, 3)
        yield av.VideoFrame.from_ndarray(image, "rgb24")


def _with_noise(frames: Iterable[av.VideoFrame], width: int, height: int) -> Iterator[Image]:
    rng, rows = np.random.default_rng(0), height * 3 // 2
    noise = rng.normal(0, 3, (rows + 500, width)).round().astype(np.int8)
    for frame in frames:
        planes = frame.reformat(width, height, "yuv420p").to_ndarray()
        yield cv2.add(planes, noise[(top := rng.integers(500)) : top + rows], dtype=cv2.CV_8U)

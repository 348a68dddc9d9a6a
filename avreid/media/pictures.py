"""The upright frames of a video or a photo, at given times."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from avreid.media.container import check_frame_size, open_media, origin, video_stream
from avreid.media.damage import Damage, report
from avreid.media.hdr import HLG, PQ, to_standard_range
from avreid.media.photos import is_photo, read_photo
from avreid.media.video_decoder import ROUNDING, CannotJumpError, VideoDecoder

Image = NDArray[np.uint8]

# A picture that stays on screen is looked at again after this many seconds.
_HELD = 0.4
_ROTATIONS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


@dataclass(frozen=True, eq=False)
class Frame:
    """An upright RGB `image` (height, width, 3) with square pixels, at `time` seconds."""

    image: Image
    time: float


def sample_times(start: float, end: float, fps: float) -> list[float]:
    """Evenly spread times in a span; at least one."""
    count = max(1, int((end - start) * fps + 1e-6))
    margin = (end - start - (count - 1) / fps) / 2
    return [start + margin + index / fps for index in range(count)]


def read_frames(
    path: Path, times: Sequence[float], rotation: int = 0, damage: Damage | None = None
) -> Iterator[Frame | None]:
    """The frame on screen at each of the sorted `times`, or None where there is none.

    A frame that stays on screen is yielded again as the same object. A photo is always on screen.
    Frames follow the file's rotation tag, and are then turned clockwise by `rotation` degrees,
    which `VideoPipeline.rotation` finds.

    A damaged picture at one of `times` raises MediaError. With `damage`, it is yielded as FFmpeg
    patched it up, or as None if it is lost, and its span is added there.
    """
    if is_photo(path):
        yield from [Frame(rotated(read_photo(path), rotation), 0.0)] * len(times)
        return
    served = 0
    try:
        for frame in _video_frames(path, times, rotation, damage, jump=True):
            served += 1
            yield frame
    except CannotJumpError:
        yield from _video_frames(path, times[served:], rotation, damage, jump=False)


def distinct_frames(
    frames: Iterator[Frame | None], times: Iterable[float], start: float
) -> Iterator[Frame]:
    """A repeated frame would pass for a still mouth, so it is left out unless it is held long."""
    previous, shown = None, -math.inf
    for frame, time in zip(frames, times, strict=True):
        if frame and (frame is not previous or time - shown >= _HELD):
            shown = time if frame is previous else max(frame.time, start, shown + 0.001)
            previous = frame
            yield frame if shown == frame.time else Frame(frame.image, shown)


def rotated(image: Image, degrees: int) -> Image:
    """Turned clockwise by 0, 90, 180 or 270 degrees."""
    return cv2.rotate(image, _ROTATIONS[degrees]) if degrees else image


def _video_frames(
    path: Path, times: Sequence[float], rotation: int, damage: Damage | None, *, jump: bool
) -> Iterator[Frame | None]:
    with open_media(path) as container:
        if not (len(times) and (stream := video_stream(container))):
            yield from [None] * len(times)
            return
        zero, reformatter = origin(container), VideoReformatter()
        stamps = [time + zero + ROUNDING for time in times]
        decoder = VideoDecoder(container, stream, stamps, jump)
        frames = decoder.on_screen()
        frame, start, end, picture = None, -np.inf, -np.inf, None
        for stamp in stamps:
            while end <= stamp:
                (frame, start, end), picture = next(frames, (None, np.inf, np.inf)), None
            if span := decoder.damage_at(stamp):
                report(damage, path, span[0] - zero, span[1] - zero, "the picture is damaged")
            if picture is None and frame is not None and start <= stamp:
                image = _upright(path, frame, stream, reformatter)
                picture = Frame(rotated(image, rotation), start - zero)
            yield picture


def _upright(
    path: Path, frame: av.VideoFrame, stream: av.VideoStream, reformatter: VideoReformatter
) -> Image:
    width = max(1, round(frame.width * (stream.sample_aspect_ratio or 1)))
    check_frame_size(path, width, frame.height)
    rgb = reformatter.reformat(frame, width, frame.height, "rgb24", threads=1)
    image = np.asarray(rgb.to_ndarray(), np.uint8)
    if frame.color_trc in (HLG, PQ):
        image = to_standard_range(image, frame.color_trc)
    if frame.interlaced_frame:
        # The two fields show different moments: keep one.
        image = image[::2].repeat(2, axis=0)[: frame.height]
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        # It shows (x, y) at (ax + cy, bx + dy). `frame.rotation` would miss a mirroring.
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            image, a, d = cv2.transpose(image), c, b
        if min(a, d) < 0:
            image = cv2.flip(image, -1 if max(a, d) < 0 else int(a < 0))
    return np.ascontiguousarray(image)

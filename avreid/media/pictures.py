"""Decoding the frames on screen at given times, and as few others as possible."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from avreid.errors import MediaError
from avreid.media.container import check_frame_size, open_media, origin, video_stream
from avreid.media.photos import is_photo, read_photo

Image = NDArray[np.uint8]

# Matroska and FLV round timestamps to milliseconds.
_ROUNDING = 0.002
# H.264 and HEVC show a frame at most 16 packets away from where it is stored.
_REORDER = 17
_MAX_WAITING_PACKETS = 600
_SKIPPABLE_CODECS = ("h264", "hevc")
# Only these have an index that makes a seek land on the key frame before the time asked for.
_SEEKABLE = ("mov", "matroska")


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


def read_frames(path: Path, times: Sequence[float]) -> Iterator[Frame | None]:
    """The frame on screen at each of the sorted `times`; None before the first and after the last.

    A frame that stays on screen is yielded again as the same object. A photo is always on screen.
    """
    if is_photo(path):
        yield from [Frame(read_photo(path), 0.0)] * len(times)
        return
    with open_media(path) as container:
        stream = video_stream(container)
        served = 0
        if stream and times:
            zero = origin(container)
            stamps = [time + zero + _ROUNDING for time in times]
            reformatter = VideoReformatter()
            for frame, start, end in _Decoder(container, stream, stamps).on_screen():
                # FFmpeg hides damage by smearing earlier pictures over it.
                if frame.is_corrupt:
                    raise MediaError(f"{path}: the picture is damaged at {start - zero:.1f} s")
                picture = None
                while served < len(stamps) and stamps[served] < end:
                    if picture is None and stamps[served] >= start:
                        picture = Frame(_upright(path, frame, stream, reformatter), start - zero)
                    served += 1
                    yield picture
                if served == len(stamps):
                    return
        yield from [None] * (len(times) - served)


class _Decoder:
    """Decodes the frames on screen at `stamps`, and those that they are predicted from."""

    def __init__(
        self, container: InputContainer, stream: av.VideoStream, stamps: list[float]
    ) -> None:
        self.container, self.stream, self.stamps = container, stream, stamps
        self.tick = float(stream.time_base or 0)
        self.period = 1 / float(stream.guessed_rate or 25)
        # How far the packets read so far reach, decoded or not.
        self.reach = -np.inf
        stream.codec_context.thread_count = 1

    def on_screen(self) -> Iterator[tuple[av.VideoFrame, float, float]]:
        """Each frame, with the times at which it appears and gives way."""
        shown, since = None, -self.period
        for frame in self._frames():
            stamp = frame.best_effort_timestamp
            time = since + self.period if stamp is None else stamp * self.tick
            if shown is not None:
                yield shown, since, time
            shown, since = frame, time
        if shown is not None:
            yield shown, since, max(self.reach, since + self.period) + _ROUNDING

    def _frames(self) -> Iterator[av.VideoFrame]:
        container, stream, stamps = self.container, self.stream, self.stamps
        codec = stream.codec_context
        if container.format.name.startswith(_SEEKABLE) and stamps[0] - origin(container) > 2:
            container.seek(int((stamps[0] - 1) / self.tick), stream=stream)
        # AVI stores no display times, so which packet shows when is a guess there.
        exact = container.format.name != "avi"
        can_skip = exact and codec.name in _SKIPPABLE_CODECS
        waiting: list[tuple[av.Packet, bool]] = []
        packets = _timed_packets(container, stream)
        # What comes before the first key frame, as in a cut broadcast, cannot be decoded.
        for packet, start, end in dropwhile(lambda timed: not timed[0].is_keyframe, packets):
            self.reach = max(self.reach, start + (packet.duration or 0) * self.tick)
            upcoming = bisect_left(stamps, start)
            wanted = not exact or (upcoming < len(stamps) and stamps[upcoming] < end)
            # Frames stored after a key frame may show before it, and need the group before.
            restart = packet.is_keyframe and len(waiting) > _REORDER
            if restart and bisect_left(stamps, start - _REORDER * (end - start)) == upcoming:
                waiting.clear()
                yield from stream.decode(None)
                codec.flush_buffers()
            waiting.append((packet, wanted))
            if wanted or len(waiting) > _MAX_WAITING_PACKETS:
                for queued, needed in waiting:
                    if can_skip:
                        codec.skip_frame = "DEFAULT" if needed else "NONREF"
                    yield from stream.decode(queued)
                waiting.clear()
            if packet.dts is not None and packet.dts * self.tick > stamps[-1] + 1:
                break
        yield from stream.decode(None)


def _timed_packets(
    container: InputContainer, stream: av.VideoStream
) -> Iterator[tuple[av.Packet, float, float]]:
    """Each packet, with when its frame appears and when the next does. Unknown is unbounded."""
    tick = float(stream.time_base or 0)
    packets = (packet for packet in container.demux(stream) if packet.size)
    ahead = deque(islice(packets, _REORDER))
    near = deque((packet.pts for packet in ahead), maxlen=2 * _REORDER + 1)
    for later in chain(packets, [None] * len(ahead)):
        if later is not None:
            ahead.append(later)
            near.append(later.pts)
        packet = ahead.popleft()
        if (pts := packet.pts) is None:
            yield packet, -np.inf, np.inf
        else:
            following = min((p for p in near if p is not None and p > pts), default=np.inf)
            yield packet, pts * tick, following * tick


def _upright(
    path: Path, frame: av.VideoFrame, stream: av.VideoStream, reformatter: VideoReformatter
) -> Image:
    width = max(1, round(frame.width * (stream.sample_aspect_ratio or 1)))
    check_frame_size(path, width, frame.height)
    rgb = reformatter.reformat(frame, width, frame.height, "rgb24", threads=1)
    image = np.asarray(rgb.to_ndarray(), np.uint8)
    if frame.interlaced_frame:
        # The two fields show different moments: keep one.
        image = image[::2].repeat(2, axis=0)[: frame.height]
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        # It shows (x, y) at (ax + cy, bx + dy). `frame.rotation` would miss a mirroring.
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            image, a, d = image.swapaxes(0, 1), c, b
        image = image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(image)

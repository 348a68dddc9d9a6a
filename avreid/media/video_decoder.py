"""Decoding the frames on screen at given times, and as few others as possible."""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from math import inf

import av
from av.container import InputContainer

from avreid.media.container import media_streams, origin
from avreid.media.packets import Packets

# Matroska and FLV round timestamps to milliseconds.
ROUNDING = 0.002
# H.264 and HEVC show a frame at most 16 packets away from where it is stored.
_REORDER = 17
_MAX_WAITING_PACKETS = 600
_SKIPPABLE_CODECS = ("h264", "hevc")
# Only these have an index that makes a seek land on the key frame before the time asked for.
_SEEKABLE = ("mov", "matroska")


class CannotJumpError(Exception):
    """A key frame gave no picture by itself. With intra refresh, none but the first does."""


class VideoDecoder:
    """Decodes the frames on screen at `stamps`, and those that they are predicted from.

    With `jump`, it starts afresh at key frames. Times are the container's own, in seconds.
    """

    def __init__(
        self, container: InputContainer, stream: av.VideoStream, stamps: list[float], jump: bool
    ) -> None:
        self._container, self._stream, self._stamps, self._jump = container, stream, stamps, jump
        self._packets = Packets(container, media_streams(container))
        self._tick = float(stream.time_base or 0)
        self._period = 1 / float(stream.guessed_rate or 25)
        # How far the packets read so far reach, decoded or not.
        self._reach = -inf
        self._keys: list[float] = []
        # For each group of pictures that is damaged, by its number: from when.
        self._damaged_from: dict[int, float] = {}
        # The key frame that decoding last started from, until its picture has come out.
        self._awaited: int | None = None
        stream.cctx.thread_count = 1

    def on_screen(self) -> Iterator[tuple[av.VideoFrame, float, float]]:
        """Each frame, with the times at which it appears and gives way."""
        shown, since = None, -self._period
        for frame in self._frames():
            stamp = frame.best_effort_timestamp
            time = since + self._period if stamp is None else stamp * self._tick
            if frame.is_corrupt:
                self._note_damage(time, time)
            if shown is not None:
                yield shown, since, self._held_until(since, time)
            shown, since = frame, time
        if shown is not None:
            end = max(self._reach, since + self._period) + ROUNDING
            yield shown, since, self._held_until(since, end)

    def damage_at(self, time: float) -> tuple[float, float] | None:
        """The damaged span round `time`. FFmpeg smears damage on until the next key frame."""
        group = bisect_right(self._keys, time)
        if (start := self._damaged_from.get(group, inf)) > time:
            return None
        end = self._keys[group] if group < len(self._keys) else self._reach
        return (start, end) if time <= end + ROUNDING else None

    def _held_until(self, since: float, following: float) -> float:
        """A frame does not stand in for lost ones: whoever it shows may have left."""
        holes = self._packets.holes
        if (index := bisect_left(holes, (since, since))) < len(holes):
            following = min(following, holes[index][0])
        brief = since + 2 * self._period
        return brief if brief < following and self.damage_at(following - ROUNDING) else following

    def _note_damage(self, shown: float, stored: float) -> None:
        group = bisect_right(self._keys, shown)
        self._damaged_from[group] = min(stored, self._damaged_from.get(group, inf))

    def _frames(self) -> Iterator[av.VideoFrame]:
        stamps, codec = self._stamps, self._stream.cctx
        sought = self._seek()
        # AVI stores no display times, so which packet shows when is a guess there.
        exact = self._container.format.name != "avi"
        can_skip = exact and codec.name in _SKIPPABLE_CODECS
        waiting: list[tuple[av.Packet, bool]] = []
        # What comes before the first key frame, as in a cut broadcast, cannot be decoded.
        packets = dropwhile(lambda timed: not timed[0].is_keyframe, self._timed())
        for packet, start, end, closed in packets:
            self._reach = max(self._reach, start + (packet.duration or 0) * self._tick)
            upcoming = bisect_left(stamps, start)
            wanted = not exact or (upcoming < len(stamps) and stamps[upcoming] < end)
            # Frames stored after a key frame may show before it, and need the group before.
            far = len(waiting) > _REORDER and (
                bisect_left(stamps, start - _REORDER * (end - start)) == upcoming
            )
            if self._jump and packet.is_keyframe and waiting and (closed or far):
                waiting.clear()
                yield from self._drain()
                codec.flush_buffers()
                sought = True
            waiting.append((packet, wanted))
            if wanted or len(waiting) > _MAX_WAITING_PACKETS:
                if sought and not waiting[0][0].is_discard:
                    self._awaited = waiting[0][0].pts
                for queued, needed in waiting:
                    if can_skip:
                        codec.skip_frame = "DEFAULT" if needed else "NONREF"
                    yield from self._decode(queued)
                waiting, sought = [], False
            if packet.dts is not None and packet.dts * self._tick > stamps[-1] + 1:
                break
        yield from self._drain()

    def _seek(self) -> bool:
        container, first = self._container, self._stamps[0]
        indexed = container.format.name.startswith(_SEEKABLE)
        if not (self._jump and indexed and first - origin(container) > 2):
            return False
        try:
            container.seek(int((first - 1) / self._tick), stream=self._stream)
        except av.FFmpegError as error:
            raise CannotJumpError from error
        return True

    def _decode(self, packet: av.Packet | None) -> Iterator[av.VideoFrame]:
        try:
            frames, failed = self._stream.decode(packet), False
        except av.FFmpegError:
            frames, failed = [], True
        if packet is not None and (failed or packet.is_corrupt):
            stamps = [stamp * self._tick for stamp in (packet.pts, packet.dts) if stamp is not None]
            self._note_damage(max(stamps, default=self._reach), min(stamps, default=self._reach))
        for frame in frames:
            if self._awaited is not None and frame.pts is not None and frame.pts >= self._awaited:
                if frame.pts > self._awaited or frame.is_corrupt:
                    raise CannotJumpError
                self._awaited = None
            yield frame

    def _drain(self) -> Iterator[av.VideoFrame]:
        yield from self._decode(None)
        if self._awaited is not None:
            raise CannotJumpError

    def _timed(self) -> Iterator[tuple[av.Packet, float, float, bool]]:
        """Each packet, with when its frame appears and when the next does, and whether it is a key
        frame that shows before all that is stored after it. An unknown time is unbounded."""
        packets = (packet for packet in self._packets if packet.stream_index == self._stream.index)
        ahead = deque(islice(packets, _REORDER))
        near = deque((packet.pts for packet in ahead), maxlen=2 * _REORDER + 1)
        for later in chain(packets, [None] * len(ahead)):
            if later is not None:
                ahead.append(later)
                near.append(later.pts)
            packet = ahead.popleft()
            if (pts := packet.pts) is None:
                yield packet, -inf, inf, False
                continue
            if packet.is_keyframe:
                insort(self._keys, pts * self._tick)
            following = min((p for p in near if p is not None and p > pts), default=inf)
            closed = packet.is_keyframe and all(p.pts is not None and p.pts > pts for p in ahead)
            yield packet, pts * self._tick, following * self._tick, closed

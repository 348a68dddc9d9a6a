"""A file's packets on one steady clock, past whatever cannot be read."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

import av
from av.container import InputContainer
from av.stream import Stream

# A clock that steps back by more than this has restarted, as in files joined end to end.
_RESTART_SECONDS = 0.5
# MPEG clocks also jump ahead at a join. A shorter jump is taken for lost data.
_LEAP_SECONDS = 600.0
_MPEG = ("mpegts", "mpeg")
_HOLE_SECONDS = 0.75
_MOST_FAILURES_IN_A_ROW = 100
_ADTS_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)


@dataclass
class _Clock:
    """One stream's place, in seconds."""

    tick: float
    part: int = 0
    stored: float | None = None
    end: float = -inf


class Packets:
    """Iterates over the packets of `streams`. Times are the container's own, in seconds.

    As far as it has read, `end` is where the last packet ends, `holes` are the spans in which
    every stream is missing, and `unreadable` are the times at which FFmpeg made no sense of it.
    """

    def __init__(self, container: InputContainer, streams: list[Stream]) -> None:
        self._container, self._streams = container, streams
        self._clocks = {stream.index: _Clock(float(stream.time_base or 0)) for stream in streams}
        self._sound = [self._clocks[stream.index] for stream in streams if stream.type == "audio"]
        self._mpeg = container.format.name in _MPEG
        # What to add to the timestamps of each joined part.
        self._shifts = [0.0]
        self.end = -inf
        self.holes: list[tuple[float, float]] = []
        self.unreadable: list[float] = []

    def __iter__(self) -> Iterator[av.Packet]:
        packets = self._readable()
        for packet in (
            _timed_by_header(packets) if self._container.format.name == "aac" else packets
        ):
            self._place(packet)
            yield packet

    def _readable(self) -> Iterator[av.Packet]:
        failures = 0
        while failures < _MOST_FAILURES_IN_A_ROW:
            try:
                for packet in self._container.demux(*self._streams):
                    # An empty packet would tell a decoder that the stream has ended.
                    if packet.size:
                        failures = 0
                        yield packet
                return
            except av.FFmpegError as error:
                # A failing disk is not a damaged file.
                if isinstance(error, OSError):
                    raise
                self.unreadable.append(self.end)
                failures += 1

    def _place(self, packet: av.Packet) -> None:
        clock, pts, dts = self._clocks[packet.stream_index], packet.pts, packet.dts
        if (shown := dts if pts is None else pts) is None:
            return
        if dts is not None:
            step = 0.0 if clock.stored is None else dts * clock.tick - clock.stored
            clock.stored = dts * clock.tick
            if step < -_RESTART_SECONDS or (self._mpeg and step > _LEAP_SECONDS):
                clock.part += 1
                if clock.part == len(self._shifts):
                    self._shifts.append(self.end - shown * clock.tick)
        if clock.part:
            shift = round(self._shifts[clock.part] / clock.tick)
            packet.pts, packet.dts = (None if t is None else t + shift for t in (pts, dts))
            shown += shift
        start = shown * clock.tick
        if start > self.end + _HOLE_SECONDS and clock.end > -inf and self._sound_was_running():
            self.holes.append((self.end, start))
        clock.end = max(clock.end, (shown + (packet.duration or 0)) * clock.tick)
        self.end = max(self.end, clock.end)

    def _sound_was_running(self) -> bool:
        """Sound never pauses, but a picture may stay on screen, as in a screen recording."""
        return any(clock.end > self.end - _HOLE_SECONDS for clock in self._sound)


def _timed_by_header(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """Raw AAC has no timestamps, and FFmpeg's own assume that its sample rate never changes."""
    ticks = 0
    for packet in packets:
        header = bytes(memoryview(packet)[:7])
        if len(header) == 7 and header[0] == 0xFF and header[2] >> 2 & 15 < len(_ADTS_RATES):
            samples, rate = 1024 * (1 + (header[6] & 3)), _ADTS_RATES[header[2] >> 2 & 15]
            packet.duration = round(samples / rate / packet.time_base)
        packet.pts = packet.dts = ticks
        ticks += packet.duration or 0
        yield packet

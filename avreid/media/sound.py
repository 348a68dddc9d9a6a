"""Decoding sound to 16 kHz mono, a span at a time."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, groupby, islice
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from avreid._internal.progress import log
from avreid.media.container import audio_streams, media_streams, open_media, origin
from avreid.media.damage import Damage, report
from avreid.media.packets import Packets
from avreid.media.photos import is_photo

SAMPLE_RATE = 16_000
Samples = NDArray[np.float32]
Span = tuple[float, float]

# Timestamps this close to the running sample count are rounding, not a gap.
_JITTER_SECONDS = 0.05
# In a segment of a few seconds, each is about a syllable long.
_BLOCKS = 32
# Silence in place of this much damaged sound changes no result, so it refuses no file.
_HARMLESS_SECONDS = 0.25
# Speech swings by more than this in power within a second, and hiss or hum by less.
_LIVELY_SWING = 4.0
_ENOUGH_LIVELY_SECONDS = 20


def read_sound(
    path: Path, spans: Sequence[Span], damage: Damage | None = None
) -> Iterator[Samples]:
    """A waveform (samples,) for each span. Spans are sorted by start and may overlap.

    Where the track has not begun or has ended, the waveform is silent. So is a photo's.
    More than a moment of damaged sound raises MediaError. With `damage`, it is silent too, and
    its span is added there.
    """
    if is_photo(path):
        yield from (
            np.zeros(round((end - start) * SAMPLE_RATE), np.float32) for start, end in spans
        )
        return
    with closing(sound_blocks(path, None, damage)) as blocks:
        held: deque[tuple[int, Samples]] = deque()
        for start, end in spans:
            first, last = round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)
            while True:
                while held and held[0][0] + held[0][1].shape[1] <= first:
                    held.popleft()
                if (held and held[-1][0] >= last) or (block := next(blocks, None)) is None:
                    break
                held.append(block)
            channels = np.zeros(
                (max((len(b) for _, b in held), default=1), last - first), np.float32
            )
            for position, samples in held:
                low, high = max(position, first), min(position + samples.shape[1], last)
                if low < high:
                    part = samples[:, low - position : high - position]
                    channels[: len(part), low - first : high - first] = part
            yield mix_down(channels)


def mix_down(channels: Samples) -> Samples:
    """(channels, samples) to (samples,)."""
    channels = np.nan_to_num(channels, nan=0.0, posinf=0.0, neginf=0.0)
    if len(channels) == 1:
        return channels[0]
    return np.einsum("c,cs->s", channel_weights(channels), channels)


def channel_weights(channels: Samples) -> NDArray[np.float32]:
    """A weight (channels,) for each of (channels, samples), by its likeness to the liveliest.

    A plain mean would cancel an inverted channel and dilute the voice with dead ones.
    """
    # Differences ignore DC and rumble, and hiss does not swing, so neither is ever the liveliest.
    changes = np.diff(channels).astype(np.float64)
    blocks = np.array_split(changes, _BLOCKS, axis=1)
    swings = np.std([np.einsum("cs,cs->c", block, block) for block in blocks], axis=0)
    weights = np.einsum("cs,s->c", changes, changes[swings.argmax()])
    weights /= np.abs(weights).sum() or 1.0
    return weights.astype(np.float32)


def resample(waveform: Samples, rate: int) -> Samples:
    """(samples,) at `rate` to 16 kHz, with the filter that files go through."""
    if rate == SAMPLE_RATE or not waveform.size:
        return waveform
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(waveform[None]), "fltp", "mono")
    frame.sample_rate = rate
    resampler = av.AudioResampler("fltp", rate=SAMPLE_RATE)
    parts = resampler.resample(frame) + resampler.resample(None)
    return np.concatenate(
        [waveform[:0], *(part.to_ndarray()[0] for part in parts)], dtype=np.float32
    )


def _spoken_track(path: Path, tracks: int) -> int:
    """The default track's place in `audio_streams`, unless it is dead and another is not."""
    if tracks < 2 or (default := _lively_seconds(path, 0)) >= _ENOUGH_LIVELY_SECONDS / 2:
        return 0
    return int(np.argmax([2 * default, *(_lively_seconds(path, n) for n in range(1, tracks))]))


def _lively_seconds(path: Path, track: int) -> int:
    def is_lively(blocks: Iterator[tuple[int, Samples]]) -> bool:
        changes = np.diff(np.concatenate([mix_down(samples) for _, samples in blocks]))
        if len(changes) < SAMPLE_RATE / 4:
            return False
        power = [np.mean(part**2) for part in np.array_split(changes, 20)]
        low, high = np.percentile(power, [20, 80])
        return bool(high > _LIVELY_SWING * low)

    with closing(sound_blocks(path, track, Damage())) as blocks:
        seconds = groupby(blocks, key=lambda block: block[0] // SAMPLE_RATE)
        lively = filter(None, (is_lively(second) for _, second in seconds))
        return sum(islice(lively, _ENOUGH_LIVELY_SECONDS))


def _decoded(
    path: Path, track: int | None, damage: Damage | None
) -> Iterator[tuple[float | None, av.AudioFrame]]:
    """Each frame of a track that decodes, with its time if it has one."""
    with open_media(path, pictures=False) as container:
        if not (streams := audio_streams(container)):
            return
        stream = streams[_spoken_track(path, len(streams)) if track is None else track]
        zero, lost = origin(container), 0.0
        packets = Packets(container, media_streams(container))
        for packet in chain((p for p in packets if p.stream_index == stream.index), [None]):
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                if packet is None:
                    return
                start = packets.end if packet.pts is None else float(packet.pts * packet.time_base)
                start, seconds = start - zero, float((packet.duration or 0) * packet.time_base)
                first, lost = not lost, lost + (seconds or _JITTER_SECONDS)
                if damage is not None or lost > _HARMLESS_SECONDS:
                    report(damage, path, start, start + seconds, "the sound is damaged")
                elif first:
                    log.warning("%s: a moment of sound is damaged at %.1f s.", path, start)
                continue
            yield from ((None if f.time is None else f.time - zero, f) for f in frames)


def sound_blocks(
    path: Path, track: int | None, damage: Damage | None
) -> Generator[tuple[int, Samples]]:
    """(first sample's index, samples (channels, n)) through a track; by default, the spoken one."""
    resampler: av.AudioResampler | None = None
    shape = None
    position, expected = 0, 0.0

    def convert(frame: av.AudioFrame | None) -> Iterator[tuple[int, Samples]]:
        nonlocal position
        for part in resampler.resample(frame) if resampler else []:
            # Packed, because PyAV's planar frames hold at most eight channels.
            samples = np.asarray(part.to_ndarray(), np.float32).reshape(part.samples, -1).T
            yield position, samples
            position += part.samples

    for stamp, frame in _decoded(path, track, damage):
        time = expected if stamp is None else stamp
        frame_shape = (frame.sample_rate, frame.layout.name, frame.format.name)
        if frame_shape != shape or abs(time - expected) > _JITTER_SECONDS:
            yield from convert(None)
            resampler, shape = av.AudioResampler("flt", rate=SAMPLE_RATE), frame_shape
            position, expected = round(time * SAMPLE_RATE), time
        expected += frame.samples / frame.sample_rate
        frame.pts = None
        yield from convert(frame)
    yield from convert(None)

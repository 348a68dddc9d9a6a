"""Decoding sound to 16 kHz mono, a span at a time."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from avreid.media.container import audio_stream, open_media, origin
from avreid.media.photos import is_photo

SAMPLE_RATE = 16_000
Samples = NDArray[np.float32]
Span = tuple[float, float]

# Timestamps this close to the running sample count are rounding, not a gap.
_JITTER_SECONDS = 0.05
# In a segment of a few seconds, each is about a syllable long.
_BLOCKS = 32


def read_sound(path: Path, spans: Sequence[Span]) -> Iterator[Samples]:
    """A waveform (samples,) for each span. Spans are sorted by start and may overlap.

    Where the track has not begun or has ended, the waveform is silent. So is a photo's.
    """
    if is_photo(path):
        yield from (
            np.zeros(round((end - start) * SAMPLE_RATE), np.float32) for start, end in spans
        )
        return
    with open_media(path) as container:
        blocks = _blocks(container)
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
    """(channels, samples) to (samples,), weighting each channel by its likeness to the liveliest.

    A plain mean would cancel an inverted channel and dilute the voice with dead ones.
    """
    channels = np.nan_to_num(channels, nan=0.0, posinf=0.0, neginf=0.0)
    if len(channels) == 1:
        return channels[0]
    # Differences ignore DC and rumble, and hiss does not swing, so neither is ever the liveliest.
    changes = np.diff(channels).astype(np.float64)
    blocks = np.array_split(changes, _BLOCKS, axis=1)
    swings = np.std([np.einsum("cs,cs->c", block, block) for block in blocks], axis=0)
    weights = np.einsum("cs,s->c", changes, changes[swings.argmax()])
    weights /= np.abs(weights).sum() or 1.0
    return np.einsum("c,cs->s", weights.astype(np.float32), channels)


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


def _blocks(container: InputContainer) -> Iterator[tuple[int, Samples]]:
    """(first sample's index, samples (channels, n)) through the whole track."""
    if not (stream := audio_stream(container)):
        return
    zero = origin(container)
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

    for frame in container.decode(stream):
        time = expected if frame.time is None else frame.time - zero
        frame_shape = (frame.sample_rate, frame.layout.name, frame.format.name)
        if frame_shape != shape or abs(time - expected) > _JITTER_SECONDS:
            yield from convert(None)
            resampler, shape = av.AudioResampler("flt", rate=SAMPLE_RATE), frame_shape
            position, expected = round(time * SAMPLE_RATE), time
        expected += frame.samples / frame.sample_rate
        frame.pts = None
        yield from convert(frame)
    yield from convert(None)

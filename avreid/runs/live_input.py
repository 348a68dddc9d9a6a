"""From arrays in memory to what a file would have been decoded to."""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from avreid.config import Settings
from avreid.errors import DataError
from avreid.features.protocols import Rows, absent
from avreid.media.container import warn_once_if_narrowband
from avreid.media.pictures import Frame, Image, sample_times
from avreid.media.sound import SAMPLE_RATE, Samples, mix_down, resample
from avreid.media.sound_stream import SoundStream
from avreid.modality import MODALITIES, Modality, Pair

_MOST_CHANNELS = 32


def live_sound(waveform: ArrayLike, sample_rate: int | None) -> Samples:
    """(samples,), (samples, channels) or (channels, samples), to 16 kHz mono."""
    samples, rate = checked_sound(waveform, sample_rate)
    if not samples.size:
        return np.zeros(0, np.float32)
    channels = samples.T if len(samples) > samples.shape[1] else samples
    return resample(mix_down(channels.astype(np.float32)), rate)


def checked_sound(waveform: ArrayLike, sample_rate: int | None) -> tuple[NDArray[Any], int]:
    """The samples in two dimensions, either way round, and their rate."""
    if isinstance(waveform, bytes | bytearray | memoryview):
        raise DataError("waveform is raw bytes. Give their type, as np.frombuffer(data, np.int16).")
    if isinstance(waveform, list | tuple) and np.size(waveform[:1]) > _MOST_CHANNELS:
        raise DataError(
            "waveform is a list of arrays. Use np.concatenate on chunks, or np.stack on channels."
        )
    samples = np.atleast_2d(_array(waveform, "waveform"))
    if samples.ndim > 2 or min(samples.shape) > _MOST_CHANNELS or samples.dtype.kind not in "fiu":
        raise DataError(
            f"waveform must be numbers, (samples,) or (samples, channels); got {samples.dtype}"
            f" {samples.shape}."
        )
    if not np.isfinite(samples).all():
        raise DataError("waveform holds NaN or infinity.")
    if not samples.size:
        return samples, SAMPLE_RATE
    if not (isinstance(sample_rate, Real) and 1000 <= sample_rate <= 768_000):
        raise DataError(
            "A waveform needs its rate in hertz, from 1,000 to 768,000, as in sample_rate=16000;"
            f" got {sample_rate}."
        )
    warn_once_if_narrowband("The waveform", int(sample_rate))
    return samples, int(sample_rate)


class SoundInput:
    """Pieces of one stream of sound, each as `live_sound` takes it, to 16 kHz mono."""

    def __init__(self) -> None:
        self._stream, self._channels = SoundStream(), 0

    def push(self, waveform: ArrayLike, sample_rate: int) -> Samples:
        samples, rate = checked_sound(waveform, sample_rate)
        if not samples.size:
            return np.zeros(0, np.float32)
        rows, columns = samples.shape
        # A very short piece could lie either way round. It is most likely like the last one.
        if (
            np.ndim(waveform) == 2
            and columns <= _MOST_CHANNELS
            and (rows != self._channels or rows == columns)
        ):
            samples = samples.T
        self._channels, floats = len(samples), samples.astype(np.float32)
        if samples.dtype.kind != "f" and samples.itemsize <= 2:
            full = 2 ** (8 * samples.itemsize - 1)
            floats = floats / full - (samples.dtype.kind == "u")
        return self._stream.push(floats, rate)

    def flush(self) -> Samples:
        return self._stream.flush()


def live_frames(
    frames: Iterable[ArrayLike], fps: float | None, settings: Settings
) -> Iterator[Frame]:
    """As many of `frames` as `video.fps` asks for. Without `fps`, they span one segment."""
    if not isinstance(frames, Iterable):
        raise DataError(
            f"frames must be a list of images; got {type(frames).__name__}. A sample rate is given"
            " as sample_rate=RATE."
        )
    frames = list(frames)
    if fps is not None and not fps > 0:
        raise DataError(f"fps must be above 0; got {fps}.")
    rate = fps or len(frames) / settings.segments.seconds
    times = sample_times(0, len(frames) / rate, settings.video.fps) if len(frames) else []
    for index in dict.fromkeys(min(int((time + 0.002) * rate), len(frames) - 1) for time in times):
        yield Frame(checked_image(frames[index]), index / rate)


def checked_image(given: ArrayLike) -> Image:
    image = np.ascontiguousarray(_array(given, "A frame"))
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise DataError(
            f"Each frame must be RGB uint8, (height, width, 3); got {image.dtype} {image.shape}."
        )
    return image


def live_features(features: Sequence[ArrayLike | None]) -> Pair[Rows]:
    """Copies of (audio, video), each (rows, dim), (dim,) or None."""
    if len(features) != len(MODALITIES):
        raise DataError("features must be a pair, (audio, video). Give None for an absent one.")
    return Pair(*map(_rows, features, MODALITIES, strict=True))


def _rows(given: ArrayLike | None, modality: Modality) -> Rows:
    if given is None:
        return absent()
    rows = np.atleast_2d(_array(given, f"The {modality} features"))
    if rows.ndim > 2 or rows.dtype.kind not in "fiu" or not np.isfinite(rows).all():
        raise DataError(
            f"The {modality} features must be finite numbers, (rows, dim) or (dim,); got"
            f" {rows.dtype} {rows.shape}."
        )
    return rows.astype(np.float32) if rows.size else absent()


def _array(given: Any, name: str) -> NDArray[Any]:
    try:
        return np.asarray(given.detach().cpu() if isinstance(given, Tensor) else given)
    except ValueError as error:
        raise DataError(f"{name} cannot be read as an array: {error}") from error

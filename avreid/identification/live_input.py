"""From arrays in memory to what a file would have been decoded to."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from avreid.config import Settings
from avreid.data.pictures import Frame, sample_times
from avreid.data.sound import Samples, mix_down, resample
from avreid.errors import DataError

_MOST_CHANNELS = 32


def live_sound(waveform: ArrayLike, sample_rate: int) -> Samples:
    """(samples,), (samples, channels) or (channels, samples), to 16 kHz mono."""
    samples = np.atleast_2d(np.asarray(waveform))
    if samples.ndim > 2 or min(samples.shape) > _MOST_CHANNELS or samples.dtype.kind not in "fiu":
        raise DataError(
            f"waveform must be numbers, (samples,) or (samples, channels); got {samples.dtype}"
            f" {samples.shape}."
        )
    if not np.isfinite(samples).all():
        raise DataError("waveform holds NaN or infinity.")
    if not 1000 <= sample_rate <= 768_000:
        raise DataError(f"sample_rate must be in hertz, from 1,000 to 768,000; got {sample_rate}.")
    if not samples.size:
        return np.zeros(0, np.float32)
    channels = samples.T if len(samples) > samples.shape[1] else samples
    return resample(mix_down(channels.astype(np.float32)), int(sample_rate))


def live_frames(
    frames: Sequence[ArrayLike], fps: float | None, settings: Settings
) -> Iterator[Frame]:
    """As many of `frames` as `video.fps` asks for. Without `fps`, they span one segment."""
    if fps is not None and not fps > 0:
        raise DataError(f"fps must be above 0; got {fps}.")
    rate = fps or len(frames) / settings.segments.seconds
    times = sample_times(0, len(frames) / rate, settings.video.fps) if len(frames) else []
    for index in dict.fromkeys(min(int((time + 0.002) * rate), len(frames) - 1) for time in times):
        image = np.ascontiguousarray(frames[index])
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise DataError(
                f"Each frame must be RGB uint8, (height, width, 3); got {image.dtype}"
                f" {image.shape}."
            )
        yield Frame(image, index / rate)

"""Sound that comes in pieces, to 16 kHz mono without seams."""

import av
import numpy as np

from avreid.media.sound import SAMPLE_RATE, Samples, channel_weights

# Channels are mixed in blocks of this many seconds, by weights from the last so many.
_BLOCK, _WEIGHED = 0.05, 2.0


class SoundStream:
    """The result is the same wherever the pieces were cut."""

    _waiting: Samples

    def __init__(self) -> None:
        self._start(SAMPLE_RATE, 1)

    def push(self, channels: Samples, rate: int) -> Samples:
        """(channels, samples) to (samples,). Up to 0.05 s is held back for the next call."""
        parts = []
        if (rate, len(channels)) != (self._rate, len(self._waiting)):
            parts.append(self.flush())
            self._start(rate, len(channels))
        waiting, size = np.concatenate([self._waiting, channels], 1), round(_BLOCK * rate)
        whole = waiting.shape[1] - waiting.shape[1] % size
        parts += [self._convert(waiting[:, at : at + size]) for at in range(0, whole, size)]
        self._waiting = waiting[:, whole:].copy()
        return _joined(parts)

    def flush(self) -> Samples:
        """What was held back."""
        parts = [self._convert(self._waiting)] if self._waiting.size else []
        parts += [part.to_ndarray()[0] for part in self._resampler.resample(None)]
        self._start(self._rate, len(self._waiting))
        return _joined(parts)

    def _start(self, rate: int, channels: int) -> None:
        self._rate, self._resampler = rate, av.AudioResampler("fltp", rate=SAMPLE_RATE)
        self._waiting = self._recent = np.zeros((channels, 0), np.float32)
        self._weights = np.zeros(channels, np.float32)

    def _convert(self, block: Samples) -> Samples:
        mono = block if len(block) == 1 else self._mix(block)[None]
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(mono), "fltp", "mono")
        frame.sample_rate = self._rate
        return _joined([part.to_ndarray()[0] for part in self._resampler.resample(frame)])

    def _mix(self, block: Samples) -> Samples:
        kept = round(_WEIGHED * self._rate)
        self._recent = np.concatenate([self._recent, block], 1)[:, -kept:]
        new = channel_weights(self._recent)
        old = self._weights if self._weights.any() else new
        # Of two channels in opposite phase, either may be the liveliest.
        self._weights = new = -new if new @ old < 0 else new
        weights = np.linspace(old, new, block.shape[1], axis=1, dtype=np.float32)
        return (weights * block).sum(0)


def _joined(parts: list[Samples]) -> Samples:
    return np.concatenate([np.zeros(0, np.float32), *parts], dtype=np.float32)

"""Simulated rooms, microphones and noise, so that extractors meet more than clean speech."""

import numpy as np

from avreid.media.sound import SAMPLE_RATE, Samples


def degrade(
    waveform: Samples,
    rng: np.random.Generator,
    snr_db: float,
    reverb_seconds: float,
    cutoff_hz: float,
) -> Samples:
    """Reverberate `waveform` (samples,), add coloured noise and low-pass it."""
    time = np.arange(max(1, int(reverb_seconds * SAMPLE_RATE))) / SAMPLE_RATE
    response = 0.04 * rng.standard_normal(len(time)) * 10 ** (-3 * time / max(reverb_seconds, 1e-3))
    response[0] = 1.0
    size = 1 << (len(waveform) + len(response)).bit_length()
    hertz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    low_pass = 1 / np.sqrt(1 + (hertz / cutoff_hz) ** 6)
    colour = np.maximum(hertz, 100) ** -rng.uniform(0, 1)
    speech = np.fft.irfft(np.fft.rfft(waveform, size) * np.fft.rfft(response, size) * low_pass)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(size)) * colour * low_pass)
    speech, noise = speech[: len(waveform)], noise[: len(waveform)]
    return (speech + noise * speech.std() / noise.std() * 10 ** (-snr_db / 20)).astype(np.float32)


def degrade_at_random(waveform: Samples, rng: np.random.Generator) -> Samples:
    return degrade(waveform, rng, rng.uniform(0, 25), rng.uniform(0, 0.8), rng.uniform(2500, 9000))

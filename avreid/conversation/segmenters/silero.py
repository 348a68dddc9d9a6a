"""Speech turns from Silero VAD, whose weights come inside its package."""

from functools import cached_property
from typing import Any

import numpy as np
import torch

from avreid.conversation.protocols import Turn
from avreid.media.sound import SAMPLE_RATE, Samples


class SileroSegmenter:
    """Silero's voice activity detector. It needs no download, and finds no overlap."""

    version = 1

    def __init__(self, threshold: float = 0.5) -> None:
        self._threshold = threshold

    def segment(self, waveform: Samples) -> list[Turn]:
        network, timestamps = self._library
        level = 0.5 / max(float(np.abs(waveform).max(initial=0)), 1e-4)
        found = timestamps(
            network.audio_forward(waveform * level).tolist(),
            threshold=self._threshold,
            audio_length_samples=len(waveform),
        )
        return [Turn(span["start"] / SAMPLE_RATE, span["end"] / SAMPLE_RATE) for span in found]

    @cached_property
    def _library(self) -> tuple[Any, Any]:
        # Importing the package limits torch to one thread, for the whole program.
        threads = torch.get_num_threads()
        import silero_vad

        torch.set_num_threads(threads)
        return (
            silero_vad.load_silero_vad(sequence=True),
            silero_vad.get_speech_timestamps_from_probs,
        )

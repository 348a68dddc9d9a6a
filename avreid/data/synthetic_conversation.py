"""A synthetic conversation: drawn figures in view, and a wearer who is only heard."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import uniform_filter1d

from avreid.data.synthetic import TITLE, Condition, Figure
from avreid.media.pictures import Image
from avreid.media.sound import SAMPLE_RATE, Samples
from avreid.media.writing import write_recording

ROOM = Condition(light=(1.0, 1.0, 1.0), size=1.0, snr_db=20, reverb_seconds=0.4, cutoff_hz=4000)
FPS, _HEIGHT, _WIDTH_EACH = 25, 240, 160

# (start, end, the speaker's place among the figures)
Script = Sequence[tuple[float, float, int]]


def take_turns(people: int, seconds: float, rng: np.random.Generator) -> Script:
    """Turns of 1.5 to 3 seconds. Everyone speaks once before anyone speaks again."""
    script: list[tuple[float, float, int]] = []
    start = 0.5
    while True:
        for speaker in rng.permutation(people).tolist():
            if (end := round(start + rng.uniform(1.5, 3), 2)) > seconds:
                return script
            script.append((start, end, speaker))
            start = round(end + rng.uniform(0.6, 1), 2)


def write_conversation(
    path: Path,
    figures: Sequence[Figure],
    in_view: int,
    script: Script,
    seconds: float,
    seed: int = 0,
) -> None:
    """An MP4 file in which all follow `script`, and the first `in_view` sit side by side."""
    voices = conversation_voices(figures, script, seconds, seed)
    hiss = 0.002 * np.random.default_rng(seed).standard_normal(len(voices[0]), np.float32)
    images = conversation_pictures(figures[:in_view], voices)
    write_recording(path, images, FPS, voices.sum(0) + hiss, TITLE)


def conversation_voices(
    figures: Sequence[Figure], script: Script, seconds: float, seed: int = 0
) -> Samples:
    """(figures, samples)"""
    rng = np.random.default_rng(seed)
    voices = np.zeros((len(figures), round(seconds * SAMPLE_RATE)), np.float32)
    for start, end, speaker in script:
        turn = figures[speaker].voice(end - start, ROOM, rng)
        voices[speaker, round(start * SAMPLE_RATE) :][: len(turn)] = turn
    return voices


def conversation_pictures(
    figures: Sequence[Figure], voices: Samples, sway: float = 20
) -> Iterator[Image]:
    """Each mouth opens with its own voice, (figures, samples). The camera sways by some pixels."""
    hop = SAMPLE_RATE // FPS
    levels = uniform_filter1d(np.abs(voices), hop)[:, ::hop]
    mouths = (levels / (0.7 * levels.max(1, keepdims=True) + 1e-9)).clip(max=1)
    for index, openings in enumerate(mouths.T):
        image = np.full((_HEIGHT, _WIDTH_EACH * max(2, len(figures)), 3), 170, np.uint8)
        for place, (figure, mouth) in enumerate(zip(figures, openings, strict=False)):
            x = (place + 0.5) * image.shape[1] / len(figures) + round(sway * np.sin(index / 40))
            figure.paint(image, x, 80, 26, mouth)
        image = cv2.GaussianBlur(image, (0, 0), 1.2)
        cv2.putText(image, "SYNTHETIC", (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))
        yield image

"""Synthetic people: drawn figures with synthesised voices. No real person is in this data."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from avreid.data.augmentation import degrade
from avreid.media.pictures import Image
from avreid.media.sound import SAMPLE_RATE, Samples
from avreid.media.writing import write_recording
from avreid.runtime.outputs import csv_rows

FPS = 5
TITLE = "Synthetic data: no real person"
_WIDTH, _HEIGHT = 320, 240
# Typical first three formants, in hertz, of five vowels.
_VOWELS = np.array(
    [[730, 1090, 2440], [530, 1840, 2480], [270, 2290, 3010], [570, 840, 2410], [300, 870, 2240]]
)


@dataclass(frozen=True)
class Condition:
    light: tuple[float, float, float]
    size: float
    snr_db: float
    reverb_seconds: float
    cutoff_hz: float


CONDITIONS = {
    "studio": Condition(
        light=(1.0, 1.0, 1.0), size=1.0, snr_db=30, reverb_seconds=0.1, cutoff_hz=8000
    ),
    "street": Condition(
        light=(0.85, 0.7, 0.55), size=0.8, snr_db=10, reverb_seconds=0.4, cutoff_hz=4000
    ),
}


@dataclass(frozen=True)
class Figure:
    """One synthetic person, drawn at random from a seed."""

    pitch: float
    formants: NDArray[np.float64]  # (vowels, 3)
    skin: NDArray[np.float64]
    hair: NDArray[np.float64]
    shirt: NDArray[np.float64]

    @classmethod
    def draw(cls, seed: int) -> Figure:
        rng = np.random.default_rng(seed)
        formants = _VOWELS * rng.uniform(0.9, 1.2) * rng.normal(1, 0.05, _VOWELS.shape)
        skin = np.array([235, 190, 160]) * rng.uniform(0.65, 1)
        return cls(
            rng.uniform(90, 240), formants, skin, rng.uniform(20, 80, 3), rng.uniform(30, 220, 3)
        )

    def voice(self, seconds: float, condition: Condition, rng: np.random.Generator) -> Samples:
        """Random syllables, (samples,)."""
        waveform, position = np.zeros(round(seconds * SAMPLE_RATE)), 0
        while position < len(waveform):
            length = int(rng.uniform(0.12, 0.3) * SAMPLE_RATE)
            pitch = self.pitch * np.linspace(rng.normal(1, 0.08), rng.normal(1, 0.08), length)
            sound = lfilter(
                [1], [1, -0.9], np.diff(np.floor(np.cumsum(pitch) / SAMPLE_RATE), prepend=0)
            )
            for hertz in self.formants[rng.integers(len(self.formants))] * rng.normal(1, 0.04, 3):
                sound = lfilter(
                    [1], [1, -2 * 0.98 * np.cos(2 * np.pi * hertz / SAMPLE_RATE), 0.98**2], sound
                )
            syllable = np.diff(sound, prepend=0) * np.hanning(length)
            waveform[position : position + length] = (syllable / syllable.std())[
                : len(waveform) - position
            ]
            position += length + int(rng.exponential(0.06) * SAMPLE_RATE)
        heard = degrade(
            waveform.astype(np.float32),
            rng,
            condition.snr_db,
            condition.reverb_seconds,
            condition.cutoff_hz,
        )
        return heard * np.float32(0.5 / np.abs(heard).max())

    def pictures(
        self, seconds: float, condition: Condition, rng: np.random.Generator
    ) -> Iterator[Image]:
        """The figure swaying under drifting light."""
        phases = rng.uniform(0, 2 * np.pi, 3)
        for index in range(round(seconds * FPS)):
            sway, near, drift = np.sin(index / FPS * np.array([0.7, 0.23, 0.31]) + phases)
            image = np.full((_HEIGHT, _WIDTH, 3), 170, np.uint8)
            self.paint(image, _WIDTH / 2 + 50 * sway, 80, 26 * condition.size * (1 + 0.12 * near))
            light = np.multiply(condition.light, 1 + 0.08 * drift)
            image = cv2.transform(cv2.GaussianBlur(image, (0, 0), 1.2), np.diag(light))
            cv2.putText(image, "SYNTHETIC", (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))
            yield image

    def paint(self, image: Image, x: float, y: float, unit: float, mouth: float = 0) -> None:
        """With the face's centre at (x, y), `unit` pixels to half its width. `mouth` opens to 1."""

        def oval(
            across: float, down: float, width: float, height: float, colour: NDArray[np.float64]
        ) -> None:
            centre = round(x + across * unit), round(y + down * unit)
            cv2.ellipse(
                image,
                centre,
                (round(width * unit), round(height * unit)),
                0,
                0,
                360,
                colour.tolist(),
                -1,
            )

        oval(0, 5.2, 2.4, 3.9, self.shirt)
        oval(0, -0.3, 1.12, 1.25, self.hair)
        oval(0, 0.1, 0.95, 1.2, self.skin)
        for side in (-0.42, 0.42):
            oval(side, -0.18, 0.3, 0.2, self.skin * 0.65)
            oval(side, -0.16, 0.14, 0.09, self.hair * 0.5)
            oval(side, -0.42, 0.28, 0.05, self.hair)
        oval(0, 0.36, 0.2, 0.07, self.skin * 0.65)
        oval(0, 0.72 + 0.07 * mouth, 0.36, 0.09 + 0.1 * mouth, self.skin * (0.6, 0.35, 0.35))


def write_synthetic_data(folder: Path, people: int, seconds: float, seed: int = 0) -> None:
    """An MP4 file for each person in each condition, and manifest.csv."""
    with csv_rows(folder / "manifest.csv", ("path", "person", "condition")) as write_row:
        for index, (name, condition) in enumerate(CONDITIONS.items()):
            (folder / name).mkdir()
            for person in range(people):
                figure, rng = (
                    Figure.draw(1000 * seed + person),
                    np.random.default_rng([seed, person, index]),
                )
                path = f"{name}/synthetic-{person + 1}.mp4"
                sound, images = (
                    figure.voice(seconds, condition, rng),
                    figure.pictures(seconds, condition, rng),
                )
                write_recording(folder / path, images, FPS, sound, TITLE)
                write_row((path, f"synthetic-{person + 1}", name))

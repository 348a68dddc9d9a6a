"""Further simulated conditions, drawn at random, for recordings named PERSON.mp4.

python -m tools.conditions SOURCE TARGET SEED... writes TARGET/S<seed>/PERSON.mp4 for each seed.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from avreid.data.augmentation import degrade
from avreid.media.container import measure_duration
from avreid.media.pictures import Frame, Image, read_frames, sample_times
from avreid.media.sound import Samples, read_sound
from avreid.media.writing import write_recording

FPS = 5


@dataclass(frozen=True)
class Condition:
    gains: list[float]  # red, green and blue
    gamma: float
    size: float  # of the person, against the source
    grain: float
    drift: float  # how far the light swings
    snr_db: float
    reverb_seconds: float
    cutoff_hz: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        gains = rng.uniform(0.55, 1.25) * rng.uniform(0.8, 1.2, 3)
        ranges = (0.7, 1.4), (0.5, 1), (0, 8), (0, 0.2), (0, 20), (0, 0.8), (2500, 8000)
        return cls(gains.round(2).tolist(), *(round(rng.uniform(*ends), 2) for ends in ranges))

    def record(self, source: Path, target: Path, rng: np.random.Generator) -> None:
        seconds, phase = measure_duration(source), rng.uniform(0, 2 * np.pi)
        frames = filter(None, read_frames(source, sample_times(0, seconds, FPS)))
        [waveform] = read_sound(source, [(0, seconds)])
        sound = self.sound(waveform, rng)
        images = (self.picture(frame, phase, rng) for frame in frames)
        write_recording(target, images, FPS, 0.5 * sound / np.abs(sound).max(), "Simulated")

    def sound(self, waveform: Samples, rng: np.random.Generator) -> Samples:
        return degrade(waveform, rng, self.snr_db, self.reverb_seconds, self.cutoff_hz)

    def picture(self, frame: Frame, phase: float, rng: np.random.Generator) -> Image:
        height, width = frame.image.shape[:2]
        zoom = cv2.getRotationMatrix2D((width / 2, height), 0, self.size)
        farther = cv2.warpAffine(frame.image, zoom, (width, height), None, 1, cv2.BORDER_REPLICATE)
        light = np.array(self.gains) * (1 + self.drift * np.sin(phase + frame.time / 6))
        levels = 255 * light * np.linspace(0, 1, 256)[:, None, None] ** self.gamma
        lit = cv2.LUT(farther, levels.astype(np.float32))
        noisy = lit + self.grain * rng.standard_normal(lit.shape, np.float32)
        return noisy.clip(0, 255).astype(np.uint8)


def main(source: str, target: str, *seeds: str) -> None:
    for seed in seeds:
        rng = np.random.default_rng(int(seed))
        condition, folder = Condition.draw(rng), Path(target, f"S{seed}")
        print(folder.name, condition, flush=True)
        folder.mkdir(parents=True)
        for path in sorted(Path(source).glob("*.mp4")):
            condition.record(path, folder / path.name, rng)


if __name__ == "__main__":
    main(*sys.argv[1:])

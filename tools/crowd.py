"""A crowd, composed from photos and unrelated speech, as precomputed features.

python -m tools.crowd PHOTOS SPEECH MODELS TARGET writes TARGET/manifest.csv and the features.

PHOTOS and SPEECH have a folder for each person, and are paired in the order of their names. A
segment is one photo and a second and a half of speech. A person's first two enrol, unchanged. The
rest are tested unchanged and in two simulated conditions.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from avreid.config import load_settings
from avreid.features.pipelines import AudioPipeline, VideoPipeline
from avreid.media.container import measure_duration
from avreid.media.pictures import Frame
from avreid.media.sound import Samples, read_sound
from tools.conditions import Condition

SEGMENTS, ENROLLED, SECONDS = 8, 2, 1.5
# The middle of a 250-pixel news photo, which leaves bystanders out.
MIDDLE = np.s_[45:205, 45:205]
# After the corpus's two hard conditions, C3 and C4.
CONDITIONS = {
    "clean": None,
    "bright": Condition([1.3, 1.45, 1.7], 0.7, 0.35, 4, 0.2, 7, 0.3, 3500),
    "dark": Condition([0.45, 0.4, 0.35], 1.1, 0.4, 8, 0.2, 0, 0.5, 3000),
}


def voices(speech: Path) -> Iterator[list[Samples]]:
    """The clips of each speaker whose first file is long enough."""
    spans = [(n * SECONDS, (n + 1) * SECONDS) for n in range(SEGMENTS)]
    for speaker in sorted(speech.iterdir()):
        if measure_duration(path := min(speaker.iterdir())) >= spans[-1][1]:
            yield list(read_sound(path, spans))


def main(photos: str, speech: str, models: str, target: str) -> None:
    settings = load_settings("configs/local-onnx.yaml", [f"models.dir={models}"])
    audio, video = AudioPipeline(settings), VideoPipeline(settings)
    rng, rows = np.random.default_rng(0), []
    Path(target).mkdir(parents=True)
    for person, clips in zip(sorted(Path(photos).iterdir()), voices(Path(speech)), strict=False):
        for number, (photo, clip) in enumerate(zip(sorted(person.iterdir()), clips, strict=True)):
            image = cv2.cvtColor(cv2.imread(str(photo))[MIDDLE], cv2.COLOR_BGR2RGB)
            split = "enrol" if number < ENROLLED else "test"
            for name, condition in CONDITIONS.items():
                sound, frame = clip, Frame(image, 0.0)
                if condition:
                    if split == "enrol":
                        continue
                    sound = condition.sound(clip, rng)
                    frame = Frame(condition.picture(frame, rng.uniform(0, 2 * np.pi), rng), 0.0)
                label = f"{name}-{person.name}-{number}"
                row = {"path": label, "person": person.name, "condition": name, "split": split}
                for kind, features in ("audio", audio.rows(sound)), ("video", video.rows([frame])):
                    row[f"{kind}_features"] = file = f"{label}-{kind}.npy"
                    np.save(Path(target, file), features)
                rows.append(row)
    pd.DataFrame(rows).to_csv(Path(target, "manifest.csv"), index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])

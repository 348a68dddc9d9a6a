"""Checks for segmenters, trackers and linkers, on a synthetic conversation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from avreid.config import Settings, load_settings
from avreid.conversation.protocols import FaceClip, Floats, Turn
from avreid.conversation.stages import Linking, Segmenting, Tracking
from avreid.data.synthetic import Figure
from avreid.data.synthetic_conversation import FPS, conversation_pictures, conversation_voices
from avreid.features.protocols import Box, Detection
from avreid.media.pictures import Frame
from avreid.media.sound import SAMPLE_RATE
from avreid.testing.rules import require

_FIGURES = [Figure.draw(0), Figure.draw(1)]
_SCRIPT = [(0.5, 2.5, 0), (3.5, 5.5, 1)]


def check_segmenter(name: str, **options: Any) -> None:
    """Valid turns for sound of any length; none in silence; nothing kept between calls."""
    stage = Segmenting(_settings("segmenter", name, options))
    sound = conversation_voices(_FIGURES, _SCRIPT, 6).sum(0)
    given = sound.copy()
    turns = stage.segment(given)
    require(np.array_equal(given, sound), name, "it changed its input")
    for waveform in (sound[8000:8100], sound[8000:16000], np.tile(sound, 4)):
        stage.segment(waveform)
    silence = np.zeros(3 * SAMPLE_RATE, np.float32)
    require(not stage.segment(silence), name, "it found speech in silence")
    require(
        stage.segment(sound) == turns, name, "the same sound gave other turns after other calls"
    )


def check_tracker(name: str, **options: Any) -> None:
    """Two faces keep a number each, and lose them on leaving; `reset` forgets them."""
    stage, frames = Tracking(_settings("tracker", name, options)), _frames()

    def follow() -> list[dict[int, Detection]]:
        stage.reset()
        return [dict(stage.update(f, lambda f=f: _faces(f))) for f in frames[::2]]  # type: ignore[misc]

    tracked = follow()
    sides = {(n, face.box.centre[0] < 160) for faces in tracked for n, face in faces.items()}
    require(
        len(sides) == len(dict(sides)) == 2, name, "two steady faces did not keep a number each"
    )
    for step in range(60):
        empty = Frame(np.full_like(frames[0].image, 170), frames[-1].time + 0.1 * (step + 1))
        left = stage.update(empty, list)
    require(not left, name, "it still follows faces six seconds after they left")
    boxes = [
        [sorted(f.box for f in faces.values()) for faces in run] for run in (tracked, follow())
    ]
    require(boxes[0] == boxes[1], name, "after reset, the same frames gave other boxes")
    stage.reset()
    stage.update(Frame(np.zeros((9, 7, 3), np.uint8), 0.0), lambda: _faces(frames[0]))


def check_linker(name: str, **options: Any) -> None:
    """A ratio for each turn and face; a photo never speaks; a face out of view says nothing."""
    stage, frames = Linking(_settings("linker", name, options)), _frames()
    sound = conversation_voices(_FIGURES, _SCRIPT, 6).sum(0)
    turns = [Turn(start, end) for start, end, _ in _SCRIPT]
    times = np.arange(0, frames[-1].time, 1 / stage.fps)
    shown = [frames[int(time * FPS + 1e-6)] for time in times]
    clips = [FaceClip(times, [stage.crop(f.image, _faces(f)[n]) for f in shown]) for n in (0, 1)]
    photo = FaceClip(times, [clips[0].crops[0]] * len(times))
    glimpse = FaceClip(times[-1:], clips[0].crops[-1:])

    def link(faces: Sequence[FaceClip]) -> Floats:
        return stage.link(sound, turns, faces)

    ratios = link([*clips, photo, glimpse])
    require((ratios[:, 2] <= 0).all(), name, "it gave a turn to a still photo")
    require(not ratios[:, 3].any(), name, "it judged a face that was out of view")
    again = link([*clips, photo, glimpse])
    require(np.allclose(ratios, again), name, "the same turns and faces gave other ratios")
    stage.crop(frames[0].image, Detection(Box(-20, -15, 56, 60), "face"))
    stage.crop(frames[0].image, Detection(Box(100, 40, 120, 400), "body"))


def _settings(kind: str, name: str, options: dict[str, Any]) -> Settings:
    changes = {"conversation": {kind: name}, "options": {f"{kind}s": {name: options}}}
    return load_settings(None, changes)


def _frames() -> list[Frame]:
    images = conversation_pictures(_FIGURES, conversation_voices(_FIGURES, _SCRIPT, 6), sway=0)
    return [Frame(image, index / FPS) for index, image in enumerate(images)]


def _faces(frame: Frame) -> list[Detection]:
    return [Detection(Box(x - 28, 52, 56, 60), "face", 0.95) for x in (80, 240)]

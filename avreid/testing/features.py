"""Checks for extractors and detectors, on synthetic sound and pictures."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from avreid.config import load_settings
from avreid.data.synthetic import CONDITIONS, FPS, Figure
from avreid.features.audio.activity import SHORTEST_SECONDS
from avreid.features.checks import checked_detections, checked_rows
from avreid.features.pipelines import Stage
from avreid.features.protocols import Box, Detection, Rows, Sighting
from avreid.media.pictures import Frame
from avreid.media.sound import SAMPLE_RATE
from avreid.testing.rules import require

_STUDIO = CONDITIONS["studio"]


def check_audio_extractor(name: str, **options: Any) -> None:
    """Finite rows of one width, for the shortest and for long speech, that depend on it alone."""
    rng = np.random.default_rng(0)
    voices = [
        Figure.draw(seed).voice(seconds, _STUDIO, rng)
        for seed, seconds in ((0, 5), (1, 5), (2, 11))
    ]
    shortest = voices[0][: int(SHORTEST_SECONDS * SAMPLE_RATE)]
    _check_extractor(
        _stage("audio_features", name, options), [*voices, shortest], lambda waveform: waveform
    )


def check_video_extractor(name: str, **options: Any) -> None:
    """As for audio, with every kind of box, boxes past the edge, and a tiny picture."""
    first, second = _frames(0), _frames(1)
    landmarks = np.array([[149, 76], [171, 76], [160, 89], [151, 99], [169, 99]], np.float32)
    face = Detection(Box(132, 52, 56, 60), "face", 0.9, landmarks)
    inputs = [[Sighting(frame.image, face) for frame in frames] for frames in (first, second)]
    inputs += [
        [Sighting(first[0].image, detection, carried)]
        for detection, carried in (
            (Detection(Box(-20, -15, 56, 60), "face"), False),
            (Detection(Box(100, 40, 120, 110), "upper_body"), False),
            (Detection(Box(100, 40, 120, 400), "body"), False),
            (Detection(Box(900, 900, 50, 50), "body"), True),
        )
    ]
    inputs.append([Sighting(first[0].image[:3, :5].copy(), Detection(Box(0, 0, 5, 3), "frame"))])
    _check_extractor(
        _stage("video_features", name, options), inputs, lambda sightings: sightings[0].image
    )


def check_detector(name: str, **options: Any) -> None:
    """A list of valid detections a frame, at any picture size; nothing kept between calls."""
    stage = _stage("detectors", name, options)

    def boxes(frames: Sequence[Frame]) -> list[float]:
        before = [frame.image.copy() for frame in frames]
        with stage.plugin.blamed():
            found = checked_detections(stage.plugin, stage.instance.detect(frames), len(frames))
        require(
            all(map(np.array_equal, before, (f.image for f in frames), strict=True)),
            name,
            "it changed its input",
        )
        return [
            value for detections in found for detection in detections for value in detection.box
        ]

    first = boxes(_frames(0))
    boxes(_frames(1))
    for height, width in ((9, 7), (1081, 33), (121, 161)):
        boxes([Frame(np.full((height, width, 3), 128, np.uint8), 0.0)])
    require(
        _same(first, boxes(_frames(0))),
        name,
        "the same frames gave other boxes after another segment",
    )


def _check_extractor(
    stage: Stage, inputs: Sequence[Any], pixels_or_samples: Callable[[Any], np.ndarray]
) -> None:
    name = stage.plugin.name

    def extract(given: Any) -> Rows:
        before = pixels_or_samples(given).copy()
        with stage.plugin.blamed():
            rows = checked_rows(stage.plugin, stage.instance.extract(given)).copy()
        require(np.array_equal(before, pixels_or_samples(given)), name, "it changed its input")
        return rows

    outputs = [extract(given) for given in inputs]
    require(len(outputs[0]) and len(outputs[1]), name, "it found nothing in an ordinary segment")
    require(
        len({rows.shape[1] for rows in outputs if len(rows)}) == 1, name, "its rows differ in width"
    )
    require(not _same(outputs[0], outputs[1]), name, "two different people gave the same rows")
    require(
        _same(outputs[0], extract(inputs[0])),
        name,
        "the same segment gave other rows after other segments",
    )


def _stage(kind: str, name: str, options: dict[str, Any]) -> Stage:
    return Stage(kind, name, load_settings(None, {"options": {kind: {name: options}}}))


def _frames(seed: int) -> list[Frame]:
    images = Figure.draw(seed).pictures(3 / FPS, _STUDIO, np.random.default_rng(seed))
    return [Frame(image, index / FPS) for index, image in enumerate(images)]


def _same(first: Any, second: Any) -> bool:
    return np.shape(first) == np.shape(second) and np.allclose(first, second, atol=1e-5)

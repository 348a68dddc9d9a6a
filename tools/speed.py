"""Speed beside the baselines, in one run: python -m tools.speed CORPUS MODELS WORK [PART]...

PART is adaptation, extraction or startup; the default is all. WORK keeps the 1080p footage.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import TypeVar

import torch

import avreid
from avreid.adaptation.adapter import Adapter
from avreid.adaptation.protocols import Setup
from avreid.adaptation.views import make_setup
from avreid.config import Settings, load_settings
from avreid.config.schema import Stream
from avreid.data.discovery import find_recordings
from avreid.data.segments import Segment
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.trial import run_trial
from avreid.features.probing import probe_segments
from avreid.features.protocols import Rows
from avreid.features.store import FeatureStore
from avreid.modality import Pair, each
from avreid.models.enrolment import Enrolment
from avreid.models.training import train_classifiers
from avreid.runtime.parallel import without_spinning
from tools import baselines, footage
from tools.eq10 import Eq10

T = TypeVar("T")

PRESETS = {"paper": "paper", "stand-ins": "configs/local-onnx.yaml"}
CLIP_SECONDS = 35


def timed(work: Callable[[], T], clock: Callable[[], float] = time.perf_counter) -> tuple[float, T]:
    start = clock()
    result = work()
    return clock() - start, result


@without_spinning()
def adaptation(corpus: Path, models: Path, work: Path) -> None:
    """In CPU seconds, which a busy machine hardly changes."""
    for name, preset in PRESETS.items():
        settings = load_settings(
            [preset, "configs/qm-gopro.yaml"], {"models.dir": models, "report.posteriors": True}
        )
        segments, _ = probe_segments(find_recordings(corpus, settings.data), settings)
        store = FeatureStore(settings)
        first = [s for s in segments if (s.condition, s.split) == ("C1", "enrol")]
        tests = [s for s in segments if (s.condition, s.split) == ("C2", "test")]
        enrolment, features = Enrolment(first, store.load(first)), store.load(tests)
        setup = make_setup(train_classifiers(enrolment, settings), enrolment, settings)
        build = partial(LabelledStream.build, setup, enrolment.people, tests, features)
        alone = build(Stream(orders=1))
        # A takes its orders one after another, so one order's time serves for any number.
        runs = [
            timed(partial(_plain_posteriors, setup, alone), time.process_time) for _ in range(3)
        ]
        per_order, expected = median(seconds for seconds, _ in runs), runs[0][1]
        for orders in (20, 1):
            fast, got = timed(partial(_our_posteriors, setup, build, orders), time.process_time)
            slow = orders * per_order
            print(
                f"kld, {name}, {orders} orders, {alone.views.video.rows.shape[1]} rows: A"
                f" {slow:.2f} s, avreid {fast:.2f} s, {slow / fast:.1f}x;"
                f" posteriors within {(got - expected).abs().max():.1e}"
            )


def _our_posteriors(
    setup: Setup, build: Callable[[Stream], LabelledStream], orders: int
) -> torch.Tensor:
    """The first order's, (2, steps, people). Frozen posteriors and recording are included."""
    recorder = run_trial("kld", setup, build(Stream(orders=orders))).stream
    return torch.from_numpy(recorder.posteriors[:2, :, 0])


def _plain_posteriors(setup: Setup, test_stream: LabelledStream) -> torch.Tensor:
    """A, without Lightning: (2, steps, people)."""
    steps = map(Adapter.build(Eq10, setup, 1).step, test_stream.observations(slice(None)))
    return torch.stack([torch.cat(step.prediction.posteriors) for step in steps], 1)


def extraction(corpus: Path, models: Path, work: Path) -> None:
    data = work / "footage"
    clips = [
        footage.enlarge(p, data / p.stem / "clip.mp4", CLIP_SECONDS)
        for p in sorted(corpus.glob("C1/*.mp4"))
    ]
    bare, _ = timed(lambda: [baselines.bare_decoding(clip) for clip in clips])
    print(f"C: {bare:.1f} s for {len(clips) * CLIP_SECONDS} s of footage")
    for name, preset in PRESETS.items():
        with tempfile.TemporaryDirectory() as cache:
            changes = {"models.dir": models, "video.fps": 5, "cache.dir": cache}
            extract = partial(avreid.extract, data, config=preset, overrides=changes)
            (ours, _), (again, _) = timed(extract), timed(extract)
            settings = load_settings(preset, changes)
            segments, _ = probe_segments(find_recordings(data, settings.data), settings)
            plain, plain_features = timed(partial(_plain_features, clips, segments, settings))
            print(
                f"{name}: avreid {ours:.1f} s, {ours / bare:.2f}x C; B {plain:.1f} s,"
                f" {plain / ours:.1f}x avreid; cached {again:.2f} s"
            )
            for label, features in (
                ("avreid", FeatureStore(settings).load(segments)),
                ("B", plain_features),
            ):
                print(
                    f"  accuracy of base with {label}'s features:"
                    f" {_accuracy(segments, features, settings)}"
                )


def _plain_features(
    clips: list[Path], segments: list[Segment], settings: Settings
) -> Pair[list[Rows]]:
    parts = [
        baselines.opencv_extraction(
            clip, [(s.start, s.end) for s in segments if s.recording.path == clip], settings
        )
        for clip in clips
    ]
    return each(lambda modality: [rows for part in parts for rows in part.of(modality)])


def _accuracy(segments: list[Segment], features: Pair[list[Rows]], settings: Settings) -> str:
    everything = Enrolment(segments, features)
    enrolment, tests = (
        everything.select([i for i, s in enumerate(segments) if s.split == split])
        for split in ("enrol", "test")
    )
    setup = make_setup(train_classifiers(enrolment, settings), enrolment, settings)
    test_stream = LabelledStream.build(
        setup, enrolment.people, tests.segments, tests.features, Stream(orders=1)
    )
    audio, video, fused = 100 * (
        run_trial("base", setup, test_stream).stream.predicted == test_stream.truth
    ).mean((1, 2))
    return (
        f"audio {audio:.1f}, video {video:.1f}, fused {fused:.1f}, over {len(tests.segments)}"
        " segments"
    )


def startup(corpus: Path, models: Path, work: Path) -> None:
    def seconds(*words: str) -> float:
        run = partial(subprocess.run, [sys.executable, *words], capture_output=True)
        return median(timed(run)[0] for _ in range(5))

    reference = seconds("-c", "import torch")
    print(f"import torch: {reference:.2f} s")
    for words in (
        ["--help"],
        ["fit", "--nope"],
        ["fit", ".", "video.fps=-1"],
        ["adapt-test", ".", "--method", "x"],
    ):
        own = seconds("-m", "avreid", *words)
        print(f"avreid {' '.join(words)}: {own:.2f} s, {own / reference:.2f} of that")


def main(corpus: str, models: str, work: str, *parts: str) -> None:
    for part in (adaptation, extraction, startup):
        if not parts or part.__name__ in parts:
            part(Path(corpus).resolve(), Path(models).resolve(), Path(work).resolve())


if __name__ == "__main__":
    main(*sys.argv[1:])

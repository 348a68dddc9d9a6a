"""Speed beside the baselines, in one run: python -m tools.speed CORPUS MODELS"""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import torch

from avreid.adaptation.adapter import Adapter
from avreid.adaptation.protocols import Setup
from avreid.adaptation.views import make_setup
from avreid.config import load_settings
from avreid.config.schema import Stream
from avreid.data.discovery import find_recordings
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.trial import run_trial
from avreid.features.probing import probe_segments
from avreid.features.store import FeatureStore
from avreid.models.enrolment import Enrolment
from avreid.models.products import multiply
from avreid.models.training import train_classifiers
from avreid.runtime.parallel import one_blas_thread, without_spinning
from tools.eq10 import Eq10

PRESETS = {"a row a segment": "configs/local-onnx.yaml", "a row a frame": "paper"}


def timed[T](
    work: Callable[[], T], clock: Callable[[], float] = time.perf_counter
) -> tuple[float, T]:
    start = clock()
    result = work()
    return clock() - start, result


@without_spinning()
def adaptation(corpus: Path, models: Path) -> None:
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
        # Autograd takes its orders in turn, so one order's time serves for any number.
        runs = [
            timed(partial(_plain_posteriors, setup, alone), time.process_time) for _ in range(3)
        ]
        per_order, expected = median(seconds for seconds, _ in runs), runs[0][1]
        for orders in (20, 1):
            fast, got = timed(partial(_our_posteriors, setup, build, orders), time.process_time)
            slow = orders * per_order
            print(
                f"| `kld`, {orders} order{'s' * (orders > 1)}, {name} | {fast:.1f} s |"
                f" Autograd: {slow:.1f} s | {slow / fast:.1f}x |"
                f" {(got - expected).abs().max():.0e} |",
                flush=True,
            )


def _our_posteriors(
    setup: Setup, build: Callable[[Stream], LabelledStream], orders: int
) -> torch.Tensor:
    """The first order's, (2, steps, people). Frozen posteriors and recording are included."""
    recorder = run_trial("kld", setup, build(Stream(orders=orders))).stream
    return torch.from_numpy(recorder.posteriors[:2, :, 0])


def _plain_posteriors(setup: Setup, test_stream: LabelledStream) -> torch.Tensor:
    """Autograd, without Lightning: (2, steps, people)."""
    steps = map(Adapter.build(Eq10, setup, 1).step, test_stream.observations(slice(None)))
    return torch.stack([torch.cat(step.prediction.posteriors) for step in steps], 1)


def startup() -> None:
    def seconds(*words: str) -> float:
        run = partial(subprocess.run, [sys.executable, *words], capture_output=True)
        return median(timed(run)[0] for _ in range(3))

    reference = seconds("-c", "import torch")
    errors = (
        ["fit", "--nope"],
        ["fit", ".", "video.fps=-1"],
        ["adapt-test", ".", "--method", "x"],
    )
    slowest = max(seconds("-m", "avreid", *words) for words in (["--help"], *errors))
    print(
        f"| `--help`, or an error in arguments or settings | {slowest:.2f} s |"
        f" `import torch`: {reference:.2f} s | {reference / slowest:.1f}x | |"
    )


def peak_rate() -> float:
    """Floating-point operations a second in one large product, on one thread."""
    square = torch.ones(2048, 2048)
    with one_blas_thread():
        times = [timed(partial(multiply, square, square), time.process_time)[0] for _ in range(3)]
    return 2 * len(square) ** 3 / min(times)


def main(corpus: str, models: str) -> None:
    print("| Work | avreid | Baseline | Speed-up | Largest difference |\n|---|--:|--:|--:|--:|")
    adaptation(Path(corpus).resolve(), Path(models).resolve())
    startup()
    print(f"\nOne core does at most {peak_rate() / 1e9:.0f} billion operations a second.")


if __name__ == "__main__":
    main(*sys.argv[1:])

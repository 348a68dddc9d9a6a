"""Time and peak memory at ten times the size: python -m tools.scaling [PART]...

PART is stream or people; the default is both. The data is synthetic. Each figure
comes from a new process, and leaves out the time that its imports take.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import avreid
from avreid.runtime.outputs import csv_rows

Work = Callable[[], object]
# A label, the two sizes, the work at the usual size, and at ten times that.
Case = tuple[str, str, Work, Work]

PRECOMPUTED = ["audio.features=precomputed", "video.features=precomputed"]


def stream(folder: Path) -> Iterator[Case]:
    run = avreid.fit(
        feature_data(folder, 10),
        folder / "run",
        overrides=[*PRECOMPUTED, f"cache.dir={folder}/cache"],
    ).folder

    def adaptation(method: str, steps: int) -> Work:
        return partial(
            avreid.adapt_test,
            run,
            None,
            folder / f"{method}-{steps}",
            methods=method,
            overrides=_long_stream(steps),
        )

    for method in ("memory", "kld"):
        yield (
            f"`adapt-test`, `{method}`",
            "1,000 and 10,000 steps",
            adaptation(method, 1000),
            adaptation(method, 10_000),
        )


def people(folder: Path) -> Iterator[Case]:
    words = [*PRECOMPUTED, f"cache.dir={folder}/cache"]
    runs = {count: folder / f"run-{count}" for count in (100, 1000)}
    yield (
        "`fit`",
        "100 and 1,000 people",
        *(
            partial(avreid.fit, feature_data(folder, n), run, overrides=words)
            for n, run in runs.items()
        ),
    )
    for method in ("memory", "kld"):
        test = partial(avreid.adapt_test, methods=method, overrides=_long_stream(500))
        yield (
            f"`adapt-test`, `{method}`, 500 steps",
            "100 and 1,000 people",
            *(partial(test, run, None, folder / f"{method}-{n}") for n, run in runs.items()),
        )


def _long_stream(steps: int) -> list[str]:
    return ["stream.kind=long", f"stream.length={steps}", "stream.orders=2"]


def feature_data(folder: Path, count: int, frames: int = 1) -> Path:
    """Five segments a person, of which three enrol. Each has `frames` video rows."""
    rng, manifest = np.random.default_rng(count), folder / f"{count}.csv"
    with csv_rows(manifest, ("path", "person", "audio_features", "video_features")) as write_row:
        for person in range(count):
            names = [f"{count}-{person}-{size}.npz" for size in (192, 128)]
            for name, size, rows in zip(names, (192, 128), (5, 5 * frames), strict=True):
                np.savez(
                    folder / name,
                    features=rng.normal(size=size) + rng.normal(size=(rows, size)),
                    times=np.linspace(0, 25, rows, endpoint=False),
                )
            write_row((f"{person}.mp4", person, *names))
    return manifest


def measure(work: Work, clock: Callable[[], float] = time.perf_counter) -> tuple[float, float]:
    """Seconds, and peak resident megabytes on Linux."""
    start = clock()
    work()
    return clock() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(*parts: str) -> None:
    # A fork server starts small, where a plain child would inherit this process's peak memory.
    context = multiprocessing.get_context("forkserver")
    print("| Work | Sizes | CPU time | Ratio | Peak memory |\n|---|---|--:|--:|--:|")
    for part in (stream, people):
        if parts and part.__name__ not in parts:
            continue
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
        ):
            for label, sizes, *works in part(Path(folder)):
                measured = pool.map(partial(measure, clock=time.process_time), works)
                (short, small), (long, large) = measured
                print(
                    f"| {label} | {sizes} | {short:.0f} and {long:.0f} s | {long / short:.1f}x |"
                    f" {small:,.0f} and {large:,.0f} MB |",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])

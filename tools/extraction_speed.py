"""Extraction beside its baselines: python -m tools.extraction_speed CORPUS SCENES MODELS WORK

Name parts after WORK to run only those: encoders, opencv, conversations or faces. `thousand` runs
only when it is named. WORK keeps the footage.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import avreid
from avreid.config import load_settings
from avreid.conversation.extraction import EvidenceStore
from avreid.data.segments import cut
from avreid.reports.table import Table
from tools import baselines
from tools.footage import FPS, Encoding, enlarge, repeat

EMBEDDINGS = "configs/local-onnx.yaml"
PRESETS = {"paper": "paper", "embeddings": EMBEDDINGS}
# Left to itself, x264 takes the noise for changes of scene, and adds key frames that flatter us.
_CAMERA = {"preset": "veryfast", "bf": "0", "g": str(FPS), "sc_threshold": "0"}
_HEVC = {"preset": "ultrafast", "x265-params": f"bframes=0:keyint={FPS}:log-level=error"}
ENCODINGS = {
    "veryfast": Encoding("libx264", {"preset": "veryfast"}),
    "camera": Encoding("libx264", _CAMERA | {"maxrate": "15M", "bufsize": "5M"}),
    "ultrafast": Encoding("libx264", {"preset": "ultrafast"}),
    "hevc": Encoding("libx265", _HEVC, 2160, 50),
    "small": Encoding("libx264", _CAMERA, 360, 1),
}
_COLUMNS = ["CPU (s)", "baseline", "ratio", "wall (s)", "baseline", "ratio"]


class Spent(NamedTuple):
    cpu: float
    wall: float

    def beside(self, baseline: Spent) -> list[str]:
        pairs = zip(self, baseline, strict=True)
        return [cell for a, b in pairs for cell in (f"{a:.1f}", f"{b:.1f}", f"{a / b:.2f}")]


def timed(work: Callable[[], object]) -> Spent:
    """CPU seconds are the user's and the system's, with child processes'."""
    cpu, wall = sum(os.times()[:4]), time.perf_counter()
    work()
    return Spent(sum(os.times()[:4]) - cpu, time.perf_counter() - wall)


@dataclass
class Bench:
    corpus: Path
    scenes: Path
    models: Path
    work: Path

    def footage(
        self, encoding: str, seconds: int, times: int = 1, files: int = 1, *, scene: bool = False
    ) -> list[Path]:
        """`files` distinct files in one person's folder, each `seconds` repeated `times`."""
        source = min(self.scenes.glob("*.mp4")) if scene else self.corpus / "C1/p01.mp4"
        name = f"{source.stem}-{encoding}-{seconds}"
        master = enlarge([source], self.work / f"masters/{name}.mp4", seconds, ENCODINGS[encoding])
        folder = self.work / f"{name}-{times}-{files}/person"
        paths = [folder / f"{number}.mp4" for number in range(files)]
        if not all(path.exists() for path in paths):
            folder.mkdir(parents=True, exist_ok=True)
            for path in paths:
                repeat(master, path, times)
            # The cache hashes a file at each use until it is two seconds old.
            time.sleep(2)
        return paths

    def run(
        self, verb: str, files: Sequence[Path], config: str, *words: str, cli: bool = False
    ) -> Spent:
        """With an empty cache, unless `words` name one."""
        data = str(files[0].parents[1])
        with TemporaryDirectory() as fresh:
            words = (f"models.dir={self.models}", f"cache.dir={fresh}/cache", *words)
            output = [f"{fresh}/out"] if verb == "diarize" else []
            if not cli:
                command = getattr(avreid, verb)
                return timed(partial(command, data, *output, config=config, overrides=words))
            line = [verb, data, *(f"--output={path}" for path in output), "-c", config, *words]
            line = [sys.executable, "-m", "avreid", *line]
            return timed(partial(subprocess.run, line, check=True, capture_output=True))


def bare(files: Sequence[Path]) -> Spent:
    return timed(lambda: [baselines.bare_decoding(path) for path in files])


def encoders(bench: Bench) -> Iterator[list[str]]:
    yield ["extract, against C", *_COLUMNS]
    for config in PRESETS.values():
        bench.run("extract", bench.footage("small", 3), config)  # So that no row pays for imports.
    for title, files in {
        "veryfast, 1 minute": bench.footage("veryfast", 10, 3, 2),
        "Camera, 1 minute": bench.footage("camera", 10, 3, 2),
        "ultrafast, 2 minutes": bench.footage("ultrafast", 10, 6, 2),
        "4K HEVC, 10 seconds": bench.footage("hevc", 5, 1, 2),
        "Camera, 20 clips of 3 seconds": bench.footage("camera", 3, 1, 20),
    }.items():
        baseline, run = bare(files), partial(bench.run, "extract", files)
        for name, config in PRESETS.items():
            yield [f"{title}: {name}", *run(config).beside(baseline)]
        if "ultrafast" in title:
            sparse = run(EMBEDDINGS, "video.fps=1")
            yield [f"{title}: embeddings, video.fps=1", *sparse.beside(baseline)]
    with TemporaryDirectory() as cache:
        first = run(EMBEDDINGS, f"cache.dir={cache}", cli=True)
        yield ["Those clips: embeddings, from the command line", *first.beside(baseline)]
        again = run(EMBEDDINGS, f"cache.dir={cache}")
        yield ["Those clips: embeddings, again", *again.beside(baseline)]


def opencv(bench: Bench) -> Iterator[list[str]]:
    yield ["extract, against B", *_COLUMNS]
    files = bench.footage("camera", 10, 1, 2)
    for name, config in PRESETS.items():
        settings = load_settings(config, {"models.dir": bench.models})
        spans = cut(0, 10, settings.segments.seconds)
        plain = [timed(partial(baselines.opencv_extraction, f, spans, settings)) for f in files]
        baseline = Spent(*map(sum, zip(*plain, strict=True)))
        ours = bench.run("extract", files, config)
        yield [f"Camera, 20 seconds: {name}", *ours.beside(baseline)]


def conversations(bench: Bench) -> Iterator[list[str]]:
    yield ["diarize, against C", *_COLUMNS]
    bench.run("diarize", bench.footage("small", 3), EMBEDDINGS)
    for title, files in {
        "ultrafast, 2 minutes": bench.footage("ultrafast", 30, 4, scene=True),
        "Camera, 1 minute": bench.footage("camera", 30, 2, scene=True),
    }.items():
        baseline = bare(files)
        yield [title, *bench.run("diarize", files, EMBEDDINGS).beside(baseline)]
    whole = bench.run("diarize", files, EMBEDDINGS, cli=True)
    yield ["That minute, from the command line", *whole.beside(baseline)]


def faces(bench: Bench) -> Iterator[list[str]]:
    yield ["Faces in view", "followed, on average", "CPU (s)", "wall (s)", "peak memory (MB)"]
    people = sorted(bench.corpus.glob("C1/*.mp4"))
    for count in (3, 30):
        target = bench.work / f"masters/mosaic-{count}.mp4"
        path = enlarge((people * 3)[:count], target, 20, ENCODINGS["ultrafast"])
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            yield [str(count), *pool.submit(_observe, path, bench.models).result()]


def _observe(path: Path, models: Path) -> list[str]:
    with TemporaryDirectory() as fresh:
        words = [f"models.dir={models}", f"cache.dir={fresh}"]
        store = EvidenceStore(load_settings(EMBEDDINGS, words))
        spent = timed(partial(store.extract, [path]))
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        [source], _ = store.extract([path])
        boxes = sum(len(face.times) for block in store.read(source) for face in block.faces)
    followed = boxes / (source.seconds * store.stages.linker.fps)
    return [f"{followed:.1f}", f"{spent.cpu:.1f}", f"{spent.wall:.1f}", f"{megabytes:.0f}"]


def thousand(bench: Bench) -> Iterator[list[str]]:
    yield ["extract from the command line, against C", *_COLUMNS]
    for count in (100, 1000):
        files = bench.footage("small", 3, 1, count)
        spent = bench.run("extract", files, "paper", cli=True)
        yield [f"360p, {count:,} clips of 3 seconds: paper", *spent.beside(bare(files))]


def main(corpus: str, scenes: str, models: str, work: str, *names: str) -> None:
    bench = Bench(*(Path(folder).resolve() for folder in (corpus, scenes, models, work)))
    for make in (encoders, opencv, conversations, faces, thousand):
        if make.__name__ in names or not (names or make is thousand):
            columns, *rows = make(bench)
            print(Table(make.__name__, make.__name__, "", columns, rows).markdown(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Each main command's time, alone and beside one busy process. Run it on a quiet machine.

    python -m tools.busy CORPUS CONVERSATION MODELS [ROW]...

CONVERSATION is a recording of about a minute. ROW picks the rows whose label contains it.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

PROTOCOL = ("-c", "configs/qm-gopro.yaml")


def seconds(words: Sequence[object]) -> float:
    """With as many threads as avreid itself chooses."""
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    start = time.perf_counter()
    command = [sys.executable, "-m", "avreid", *map(str, words)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


@contextmanager
def busy_neighbour() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def commands(
    corpus: Path, conversation: Path, models: Path, run: Path, work: Path
) -> dict[str, list[object]]:
    """Those that read footage start with an empty cache. `identify` needs `enrol`'s run."""
    clips = sorted(corpus.glob("C1/*.mp4"))

    def uncached(name: str) -> list[str]:
        return ["-c", "configs/local-onnx.yaml", f"models.dir={models}", f"cache.dir={work / name}"]

    one_person = f"data.people=[{clips[0].stem}]"
    return {
        "`fit`": ["fit", corpus, "--enrol", "C1", "-o", work / "fit", *PROTOCOL],
        **{
            f"`adapt-test`, `{name}`": ["adapt-test", run, "--method", name, "-o", work / name]
            for name in ("memory", "kld")
        },
        "`extract`": ["extract", corpus, *uncached("extracted"), one_person],
        "`enrol`": ["enrol", work / "people", "someone", clips[0], *uncached("enrolled")],
        "`identify`": ["identify", work / "people", conversation, "-o", work / "identify"],
        "`diarize`": ["diarize", conversation, "-o", work / "diarize", *uncached("diarized")],
    }


def main(corpus: str, conversation: str, models: str, *wanted: str) -> None:
    paths = [Path(path).resolve() for path in (corpus, conversation, models)]
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        # Untimed, these leave the corpus's features in the cache and the imports compiled.
        seconds(["fit", corpus, "--enrol", "C1", "-o", run, *PROTOCOL])
        seconds(["adapt-test", run, "--method", "base", "-o", Path(folder, "base")])
        first, second = (commands(*paths, run, Path(folder, side)) for side in ("alone", "busy"))
        print("| Command | Alone | Beside a busy process | Ratio |\n|---|--:|--:|--:|")
        for label in first:
            if wanted and not any(word in label for word in wanted):
                continue
            alone = seconds(first[label])
            with busy_neighbour():
                beside = seconds(second[label])
            print(
                f"| {label} | {alone:.1f} s | {beside:.1f} s | {beside / alone:.2f} |", flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

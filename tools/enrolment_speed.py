"""CPU time of `enrol` and `forget` beside `import torch`, with features cached.

    python -m tools.enrolment_speed CORPUS MODELS

The thousand people are the corpus's ten, repeated under other names.
"""

import resource
import subprocess
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median

import avreid
from avreid.config import load_settings, worth_remembering
from avreid.data.discovery import find_recordings
from avreid.features.probing import probe_segments
from avreid.features.store import FeatureStore
from avreid.models.enrolment import Enrolment
from avreid.runs.fitting import gather_enrolment
from avreid.runs.run import Run

PRESETS = {"paper": "paper", "stand-ins": "configs/local-onnx.yaml"}
REPEATS = 3


def cpu_seconds(*words: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def write_run(folder: Path, ten: Enrolment, store: FeatureStore, copies: int) -> None:
    renamed = [
        replace(s, recording=replace(s.recording, person=f"{s.person}-{n}"))
        for n in range(copies)
        for s in ten.segments
    ]
    enrolment = Enrolment(renamed, ten.select(list(range(len(ten.segments))) * copies).features)
    remembered = worth_remembering(asdict(store.settings))
    Run(folder, store.settings, remembered, "C1", enrolment, store.descriptions).commit()


def times(runs: list[Path], clip: Path) -> list[float]:
    """Medians over copies of one run. Every `enrol` comes before a `forget` erases the features."""
    commands = (
        [("-c", "import torch")] * len(runs),
        [("-m", "avreid", "enrol", run, "new", clip) for run in runs],
        [("-m", "avreid", "forget", run, "new") for run in runs],
    )
    return [median(cpu_seconds(*words) for words in same) for same in commands]


def main(corpus: str, models: str) -> None:
    clip = min(Path(corpus).glob("C2/*.mp4"))
    print("| Features | People | `import torch` | `enrol` | `forget` |\n|---|--:|--:|--:|--:|")
    for name, preset in PRESETS.items():
        settings = load_settings([preset, "configs/qm-gopro.yaml"], {"models.dir": models})
        store = FeatureStore(settings)
        recordings = [r for r in find_recordings(corpus, settings.data) if r.condition == "C1"]
        segments, faults = probe_segments(recordings, settings)
        ten = gather_enrolment(segments, "C1", store, faults)
        for copies in (1, 100):
            with tempfile.TemporaryDirectory() as work:
                # `forget` erases the clip's features, so it is a copy with content of its own.
                copy = Path(work, clip.name)
                copy.write_bytes(clip.read_bytes() + b"\0\0\0\x08free")
                warm, *runs = (Path(work, f"run-{n}") for n in range(1 + REPEATS))
                for run in (warm, *runs):
                    write_run(run, ten, store, copies)
                avreid.enrol(warm, "new", copy)
                base, *commands = times(runs, copy)
            cells = " | ".join(f"{seconds:.1f} s, {seconds / base:.2f}x" for seconds in commands)
            print(f"| {name} | {len(ten.people) * copies:,} | {base:.1f} s | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The tables of docs/conversations.md.

python -m tools.conversations CONVERSATIONS MODELS WORK [TABLE]...

CONVERSATIONS holds scenes/, enrol/, photos/, meetings/, television/ and their truth. WORK keeps
runs and the baseline's features between calls. The tables are errors, ablation, strangers,
television, speed and length.
"""

import multiprocessing
import pickle
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import avreid
from avreid.config import load_settings
from avreid.conversation.extraction import EvidenceStore
from avreid.conversation.gallery import Gallery
from avreid.conversation.pooling import direction
from avreid.evaluation.diarization_error import COLLAR, Stretch, count_errors
from avreid.evaluation.truth import read_truth
from avreid.reports.exports import lanes
from avreid.reports.table import Table
from avreid.runs.run import Run, open_run
from tools import pyannote_recipe as recipe
from tools.footage import repeat
from tools.scaling import measure

CONFIG, LR_ASD = "configs/local-onnx.yaml", "configs/lr-asd.yaml"
HALVES = "p01,p03,p06,p08", "p02,p04,p07,p09"
# By file and kind.
Answers = dict[tuple[str, str], list[Stretch]]


class Bench:
    """The first half of the scenes, and of the meetings, is for tuning."""

    def __init__(self, data: Path, models: Path, work: Path) -> None:
        self.data, self.work, self.words = data, work, [f"models.dir={models}"]
        work.mkdir(exist_ok=True)
        self.scenes = sorted(data.glob("scenes/*.mp4"))
        self.meetings = sorted(data.glob("meetings/*.flac"))
        self.truth: Answers = defaultdict(list)
        for name in ("truth.csv", "meetings/truth.rttm", "television/truth.csv"):
            for recording, kind, stretch in read_truth(data / name):
                self.truth[Path(recording).stem, kind].append(stretch)

    def run(self, source: str, people: str = "") -> Run:
        folder, words = self.work / f"{source}{people}", [*self.words, "segments.enrol=all"]
        if not folder.exists():
            words.append(f"data.people=[{people}]")
            avreid.fit(self.data / source, folder, config=CONFIG, overrides=words)
        return open_run(folder)

    def answer(self, run: Run | None, files: list[Path], *config: str, **options: str) -> Answers:
        """One command over all `files`."""
        verb = partial(avreid.identify, run) if run else avreid.diarize
        given = {"config": [CONFIG, *config], "overrides": self.words, "overwrite": True}
        timeline = verb(files, self.work / "out", **given, **options).timeline
        return {
            (Path(path).stem, kind): [
                Stretch(*span, lane.label) for lane in lanes(rows) for span in getattr(lane, kind)
            ]
            for path, rows in timeline.groupby("path")
            for kind in ("heard", "seen")
        }

    def error(self, answers: Answers, files: list[Path], kind: str, enrolled: Callable) -> float:
        """`enrolled` gives, for a file, those who must be matched by name."""
        keys = [(path.stem, kind) for path in files]
        counts = (count_errors(self.truth[k], answers[k], enrolled(k[0])).values() for k in keys)
        true, *wrong, _ = np.sum([parts for own in counts for parts in own], 0)
        return 100 * sum(wrong) / true

    def errors(
        self, answers: Answers, files: list[Path], kind: str, enrolled: Callable
    ) -> list[str]:
        parts = files[: len(files) // 2], files[len(files) // 2 :], files
        return [f"{self.error(answers, part, kind, enrolled):.1f}" for part in parts]

    def baseline(self, files: list[Path], kind: str, run: Run | None) -> Answers:
        """With the thresholds that do best on the tuning half."""
        modality, people = "audio" if kind == "heard" else "video", run.people if run else []
        rows = defaultdict(list)
        for segment, own in (
            zip(run.enrolment.segments, run.enrolment.features.of(modality), strict=True)
            if run
            else ()
        ):
            rows[segment.person] += list(own)
        means = {person: direction(np.mean(own, 0)) for person, own in rows.items()}
        decide = recipe.who_speaks if kind == "heard" else recipe.who_is_seen
        grid = np.arange(0.4, 0.9, 0.01) if kind == "heard" else np.arange(0.92, 1, 0.0025)
        seen = {path.stem: self._observed(path) for path in files}

        def answers(chosen: list[Path], levels: tuple[float, float]) -> Answers:
            return {(p.stem, kind): decide(seen[p.stem], means, *levels) for p in chosen}

        tuning = files[: len(files) // 2]
        best = min(
            product(grid if run else [1.0], grid[:: 2 if run else 1]),
            key=lambda levels: self.error(answers(tuning, levels), tuning, kind, lambda _: people),
        )
        print(f"Baseline, {kind}: names above {best[0]:.3f}, joins above {best[1]:.3f}\n")
        return answers(files, best)

    def _observed(self, path: Path) -> recipe.Observed:
        kept = self.work / f"{path.stem}.pickle"
        if not kept.exists():
            kept.write_bytes(pickle.dumps(recipe.observe(path, load_settings(CONFIG, self.words))))
        return pickle.loads(kept.read_bytes())


def errors(bench: Bench) -> Iterator[list[str]]:
    yield ["Error (%)", "system", "tuning half", "other half", "all"]
    run, scenes = bench.run("enrol"), bench.scenes
    for title, own, files, kind in (
        ("Who speaks, enrolled from clips", run, scenes, "heard"),
        ("Who speaks, nobody enrolled", None, scenes, "heard"),
        ("Who is seen, enrolled from clips", run, scenes, "seen"),
        ("Who speaks in real meetings, nobody enrolled", None, bench.meetings, "heard"),
    ):
        score = partial(
            bench.errors, files=files, kind=kind, enrolled=lambda _, r=own: r.people if r else []
        )
        yield [title, "baseline", *score(bench.baseline(files, kind, own))]
        yield ["", "avreid", *score(bench.answer(own, files))]
        apart = {key: value for path in files for key, value in bench.answer(own, [path]).items()}
        yield ["", "avreid, each file alone", *score(apart)]
    photos = bench.run("photos")
    answers = bench.answer(photos, scenes)

    def seen_in(file: str) -> Collection[str]:
        return {stretch.label for stretch in bench.truth[file, "seen"]} & set(photos.people)

    for kind, title in (("heard", "Who speaks"), ("seen", "Who is seen")):
        yield [
            f"{title}, enrolled from photos",
            "avreid",
            *bench.errors(answers, scenes, kind, seen_in),
        ]
    given = {"config": CONFIG, "overrides": bench.words, "only": "audio"}
    voices = avreid.enrol(bench.work / "voices", people=bench.data / "enrol", **given)
    answers = bench.answer(voices, scenes)
    for kind, title in (("heard", "Who speaks"), ("seen", "Who is seen")):
        cells = bench.errors(answers, scenes, kind, lambda _: voices.people)
        yield [f"{title}, enrolled by voice only", "avreid", *cells]


def ablation(bench: Bench) -> Iterator[list[str]]:
    yield [
        "Who speaks, error (%)",
        "enrolled: scenes 1 to 3",
        "4 to 6",
        "all",
        "nobody enrolled: 1 to 3",
        "4 to 6",
        "all",
    ]
    run, read = bench.run("enrol"), EvidenceStore.read

    def row(title: str, *config: str, **options: str) -> list[str]:
        cells = []
        for own in (run,) if options else (run, None):
            answers = bench.answer(own, bench.scenes, *config, **options)
            cells += bench.errors(
                answers, bench.scenes, "heard", lambda _, r=own: r.people if r else []
            )
        return [title, *cells, "", "", ""][:7]

    def without_lips(store: EvidenceStore, source: object) -> Iterator[object]:
        for block in read(store, source):
            yield replace(block, speech=[replace(own, links={}) for own in block.speech])

    yield row("Default: mouth movement, and memory")
    with patch.object(EvidenceStore, "read", without_lips):
        yield row("No lips")
    yield row("With LR-ASD", LR_ASD)
    for method in ("kld", "base"):
        yield row(f"--method {method}", method=method)
    with patch.object(Gallery, "may_learn", return_value=True):
        yield row("--method base, but with voices relearned in each recording", method="base")


def strangers(bench: Bench) -> Iterator[list[str]]:
    yield [
        "Strangers' time given a name (%)",
        "heard: scenes 1 to 3",
        "4 to 6",
        "seen: 1 to 3",
        "4 to 6",
    ]
    for title, runs in (
        ("Eight enrolled", [bench.run("enrol")]),
        ("Four enrolled, two draws", [bench.run("enrol", half) for half in HALVES]),
        ("One enrolled, eight draws", [bench.run("enrol", p) for p in bench.run("enrol").people]),
    ):
        found = [(run.people, bench.answer(run, bench.scenes)) for run in runs]
        cells = []
        for kind, files in product(("heard", "seen"), (bench.scenes[:3], bench.scenes[3:])):
            keys = [(path.stem, kind) for path in files]
            counts = [_named(bench.truth[k], own[k], people) for people, own in found for k in keys]
            named, total = np.sum(counts, 0)
            cells.append(f"{100 * named / total:.1f}")
        yield [title, *cells]


def _named(truth: list[Stretch], answer: list[Stretch], enrolled: list[str]) -> tuple[int, int]:
    """Moments at which a stranger is there while a name is wrongly given, and all of theirs."""
    times = np.arange(0, max(stretch.end for stretch in truth), 0.02)
    times = times[np.abs(times[:, None] - [t for s in truth for t in s[:2]]).min(1) > COLLAR]
    named = total = 0
    for moment in times:
        there, said = (
            {s.label for s in own if s.start <= moment < s.end} for own in (truth, answer)
        )
        unknown = len(there - set(enrolled))
        named, total = named + min(unknown, len((said - there) & set(enrolled))), total + unknown
    return named, total


def television(bench: Bench) -> Iterator[list[str]]:
    yield [
        "Clip",
        "linker",
        "people seen",
        "people heard",
        "missed (%)",
        "false (%)",
        "confused (%)",
    ]
    for path, config in product(sorted(bench.data.glob("television/*.mp4")), ((), (LR_ASD,))):
        answers, cells = bench.answer(None, [path], *config), ["", "", ""]
        if truth := bench.truth[path.stem, "heard"]:
            true, *wrong, _ = np.sum(
                [*count_errors(truth, answers[path.stem, "heard"], []).values()], 0
            )
            cells = [f"{100 * part / true:.1f}" for part in wrong]
        counts = (len({s.label for s in answers[path.stem, kind]}) for kind in ("seen", "heard"))
        yield [path.stem, "lr-asd" if config else "mouth", *map(str, counts), *cells]


def speed(bench: Bench) -> Iterator[list[str]]:
    yield ["A minute of the scenes", "CPU seconds", "seconds"]
    run, files = bench.run("enrol"), bench.scenes[3:]
    settings = load_settings(CONFIG, bench.words)

    def identify(*config: str) -> None:
        with TemporaryDirectory() as fresh:
            words = [f"cache.dir={fresh}/cache"]
            avreid.identify(run, files, f"{fresh}/out", config=config, overrides=words)

    for title, work in (
        ("Baseline", lambda: [recipe.observe(path, settings) for path in files]),
        ("avreid", identify),
        (
            "Baseline, LR-ASD on every face",
            lambda: [recipe.observe(p, settings, lips=True) for p in files],
        ),
        ("avreid with LR-ASD", lambda: identify(LR_ASD)),
    ):
        start = np.array([time.process_time(), time.perf_counter()])
        work()
        spent = [time.process_time(), time.perf_counter()] - start
        yield [title, *(f"{seconds / len(files):.1f}" for seconds in spent)]


def length(bench: Bench) -> Iterator[list[str]]:
    yield ["One scene, repeated", "seconds", "peak memory (MB)", "people found"]
    run, context = bench.run("enrol"), multiprocessing.get_context("forkserver")
    for minutes in (6, 60):
        with TemporaryDirectory() as fresh, ProcessPoolExecutor(1, context) as pool:
            clip = repeat(bench.scenes[0], Path(fresh, "long.mp4"), minutes)
            words = [f"cache.dir={fresh}/cache"]
            work = partial(avreid.identify, run.folder, clip, f"{fresh}/out", overrides=words)
            seconds, megabytes = pool.submit(measure, work).result()
            people = len(Path(fresh, "out/people.csv").read_text().splitlines()) - 1
        yield [f"{minutes} minutes", f"{seconds:.0f}", f"{megabytes:.0f}", str(people)]


def main(data: str, models: str, work: str, *names: str) -> None:
    bench = Bench(Path(data), Path(models), Path(work))
    for make in (errors, ablation, strangers, television, speed, length):
        if make.__name__ in names or not names:
            columns, *rows = make(bench)
            print(Table(make.__name__, make.__name__, "", columns, rows).markdown(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The `benchmark` verb."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from filelock import FileLock, Timeout

from avreid._internal.progress import log, progress
from avreid._internal.storage import PRIVATE_FILE, make_folder, value_digest
from avreid.config import Config, Overrides, Settings, load_settings, override
from avreid.data.discovery import find_recordings
from avreid.data.recording import clean_name
from avreid.data.segments import (
    Segment,
    check_conditions,
    conditions_of,
    refuse_copies,
    refuse_leaks,
)
from avreid.data.splits import warn_of_untested
from avreid.errors import DataError, RunError, SettingsError
from avreid.evaluation.benchmark_jobs import CellJob, FitJob, fit_models, run_cell
from avreid.evaluation.cell import (
    Cell,
    check_tuned_on,
    make_cells,
    require_enrolled,
)
from avreid.evaluation.open_set import stranger_draws
from avreid.evaluation.step_files import open_step_files
from avreid.features.probing import raise_faults
from avreid.features.store import FeatureStore
from avreid.models.enrolment import Enrolment, require_two_people
from avreid.reports.results import Results, write_results
from avreid.runs.fitting import gather_enrolment
from avreid.runtime.handles import Callbacks, Handles, Loggers, TrainerOptions
from avreid.runtime.loggers import open_loggers
from avreid.runtime.outputs import BENCHMARK_FOLDER, UNFINISHED, StrPath, versions, write_provenance
from avreid.runtime.parallel import open_pool
from avreid.runtime.registry import check_names, find, locate
from avreid.runtime.scratch import output_folder
from avreid.runtime.variants import MethodSpec, Variant, checked_variants

# These decide where work is done or reported, and not what comes of it.
_NO_EFFECT = ("wandb", "logger", "cluster", "workers", "cache", "models")


def benchmark(
    data: StrPath,
    output: StrPath | None = None,
    *,
    methods: MethodSpec | Sequence[MethodSpec] | None = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: bool = False,
    callbacks: Callbacks = None,
    logger: Loggers = None,
    trainer: TrainerOptions = None,
) -> Results:
    """Every matched cell, and each of `benchmark.sources` against the other conditions.

    If interrupted, the same call resumes from the cells that were finished. `callbacks`,
    `logger` and the arguments in `trainer` go to every Trainer; the first two mean one worker.
    """
    settings = load_settings(config, overrides)
    variants = checked_variants(methods or settings.benchmark.methods, settings)
    settings = override(settings, {"benchmark.methods": [v.label for v in variants]})
    check_names(settings)
    for name in settings.benchmark.adaptive_rhos:
        locate("rho", name)
    handles = Handles.of(callbacks, logger, trainer)
    if settings.cluster and handles.serial:
        raise SettingsError("callbacks= and logger= cannot follow the work onto a cluster.")
    folder = output_folder(BENCHMARK_FOLDER, output, overwrite, settings)
    recordings = find_recordings(data, settings.data)
    check_tuned_on(settings, {recording.person for recording in recordings})
    store = FeatureStore(settings)
    segments, faults = store.probe(recordings)
    raise_faults(faults | store.extract(segments))
    enrolments, cells = _plan(segments, store)
    fingerprint = _fingerprint(segments, store, variants, handles)
    # The workspace closes first: Windows cannot rename a folder that holds an open lock.
    with ExitStack() as last, _workspace(folder, fingerprint, store, overwrite) as work:
        jobs = _run_cells(cells, enrolments, store, work, variants, handles)
        stage = last.enter_context(BENCHMARK_FOLDER.staged(folder, overwrite=True))
        with open_loggers(settings, "benchmark", stage, handles) as handles:
            with open_step_files(stage, settings.report.posteriors) as files:
                for job in jobs:
                    files.append(job.folder)
            records = (json.loads(job.tables.read_bytes()) for job in jobs)
            results = Results.gather(folder, settings, variants, records)
            write_results(stage, results, store.descriptions, handles.loggers, export=True)
    return results


def _plan(
    segments: Sequence[Segment], store: FeatureStore
) -> tuple[dict[str, Enrolment], list[Cell]]:
    settings = store.settings
    refuse_copies(segments)
    testable = [segment for segment in segments if segment.split == "test"]
    enrolling, tested = (
        conditions_of(s for s in segments if s.split == "enrol"),
        conditions_of(testable),
    )
    if not enrolling:
        raise DataError("No row has split=enrol, so there is nobody to enrol.")
    sources = [clean_name(name, "condition") for name in settings.benchmark.sources] or enrolling[
        :1
    ]
    if len(conditions_of(segments)) > 1:
        check_conditions(sources, enrolling, "benchmark.sources")
    # Without a split column, a condition that leaves nothing to test is a fault, not a choice.
    wanted = tested if segments[0].recording.split else conditions_of(segments)
    warn_of_untested(segments, wanted)
    enrolments, cells = {}, []
    for enrol in enrolling:
        if tests := [test for test in wanted or enrolling if test == enrol or enrol in sources]:
            enrolments[enrol] = gather_enrolment(segments, enrol, store, {})
            require_two_people(enrolments[enrol].people, enrol)
            for cell in make_cells(enrol, tests, testable, settings.stream):
                require_enrolled(cell, enrolments[enrol].people)
                refuse_leaks(enrolments[enrol].segments, cell.segments)
                cells.append(cell)
    return enrolments, cells


def _fingerprint(
    segments: Sequence[Segment], store: FeatureStore, methods: Sequence[Variant], handles: Handles
) -> str:
    settings = store.settings
    used = [("rho", name) for name in (settings.adapt.rho, *settings.benchmark.adaptive_rhos)]
    return value_digest(
        [
            {key: value for key, value in asdict(settings).items() if key not in _NO_EFFECT},
            [(str(s.recording.path), s.person, s.condition, s.split) for s in segments],
            store.fingerprint(segments),
            versions(),
            handles.options,
            # A class that is not installed has no version, and may be edited between calls.
            [m.plugin.package_version or (os.getpid(), id(m.plugin.factory)) for m in methods],
            [
                find(kind, name).package_version
                for kind, name in (*used, ("fusion", settings.adapt.fusion))
            ],
        ]
    )


@contextmanager
def _workspace(
    folder: Path, fingerprint: str, store: FeatureStore, overwrite: bool
) -> Iterator[Path]:
    """The folder for finished cells. It goes when the results take `folder`'s place."""
    work = folder / UNFINISHED / fingerprint
    make_folder(folder)
    if not (folder / "versions.json").exists():
        write_provenance(folder, store.settings, store.descriptions)
    make_folder(work.parent)
    lock = FileLock(work.parent / ".lock", mode=PRIVATE_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise RunError(f"Another benchmark is running in {folder}.") from error
    try:
        others = [path for path in work.parent.iterdir() if path.is_dir() and path != work]
        if not overwrite and any(any(path.glob("*.json")) for path in others):
            raise RunError(
                f"{folder} holds an unfinished benchmark with other settings or data. "
                "Finish that one, choose another -o, or add --overwrite."
            )
        for path in others:
            shutil.rmtree(path)
        make_folder(work)
        yield work
    finally:
        lock.release()


def _run_cells(
    cells: Sequence[Cell],
    enrolments: dict[str, Enrolment],
    store: FeatureStore,
    work: Path,
    methods: Sequence[Variant],
    handles: Handles,
) -> list[CellJob]:
    """Run the cells that have no result in `work` yet; return a job for every cell."""
    settings: Settings = store.settings
    fits, jobs = {}, []
    for index, (enrol, enrolment) in enumerate(enrolments.items()):
        share = settings.benchmark.strangers * (
            settings.identify.method in settings.benchmark.methods
        )
        draws = [set(), *stranger_draws(enrolment.people, share, settings.seed)]
        fits[enrol] = [
            FitJob(work / f"models-{index}-{n}", enrolment.without(draw), settings, handles)
            for n, draw in enumerate(draws)
        ]
    for index, cell in enumerate(cells):
        full, *reduced = (fit.folder for fit in fits[cell.enrol])
        jobs.append(
            CellJob(cell, full, reduced, settings, methods, handles, work / f"cell-{index}")
        )
    waiting = [job for job in jobs if not job.tables.exists()]
    if len(waiting) < len(jobs):
        log.info("Resuming: %d of %d cells are finished.", len(jobs) - len(waiting), len(jobs))
    needed = [
        fit for enrol in dict.fromkeys(job.cell.enrol for job in waiting) for fit in fits[enrol]
    ]
    with open_pool(replace(settings, workers=1) if handles.serial else settings) as pool:
        with progress("Training", len(needed)) as advance:
            for _ in pool.map(fit_models, needed):
                advance(1)
        with progress("Cells", len(waiting)) as advance:
            for _ in pool.map(run_cell, waiting):
                advance(1)
    return jobs

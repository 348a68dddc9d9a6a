"""The benchmark's units of work. They run on any worker, and share results through files."""

import gc
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from avreid._internal.storage import make_folder, write_atomically
from avreid.adaptation.views import make_setup
from avreid.config import Settings
from avreid.evaluation.cell import Cell, CellRunner
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.open_set import open_set_records
from avreid.evaluation.step_files import open_step_files
from avreid.features.store import FeatureStore
from avreid.models.enrolment import Enrolment
from avreid.runs.fitting import train_run
from avreid.runs.run import open_run
from avreid.runtime.handles import Handles
from avreid.runtime.outputs import RUN_FOLDER, write_provenance
from avreid.runtime.variants import Variant


@dataclass(frozen=True)
class FitJob:
    folder: Path
    enrolment: Enrolment
    settings: Settings
    handles: Handles


@dataclass(frozen=True)
class CellJob:
    cell: Cell
    run: Path
    # Runs from which some people were left out, to be met as strangers.
    reduced_runs: Sequence[Path]
    settings: Settings
    methods: Sequence[Variant]
    handles: Handles
    # Where the steps go.
    folder: Path

    @property
    def tables(self) -> Path:
        """Written last, so it marks the cell as finished."""
        return self.folder.with_suffix(".json")


def fit_models(job: FitJob) -> None:
    if not (job.folder / "run.json").exists():
        store = FeatureStore(job.settings)
        run = train_run(job.folder, job.settings, job.enrolment, store, handles=job.handles)
        with RUN_FOLDER.staged(job.folder, overwrite=True) as stage:
            write_provenance(stage, job.settings, store.descriptions)
            run.commit(stage)
        # Finished Trainers hold their weights in reference cycles, and a benchmark makes dozens.
        gc.collect()


def run_cell(job: CellJob) -> None:
    cell, settings = job.cell, job.settings
    store, run = FeatureStore(settings), open_run(job.run)
    setup = make_setup(run.models, run.enrolment, settings)
    make_folder(job.folder)
    with open_step_files(job.folder, settings.report.posteriors) as files:
        runner = CellRunner(cell, setup, run.people, store, files, job.handles)
        for method in job.methods:
            runner.run(method)
    if "kld" in settings.benchmark.methods:
        constants = (f"{value:g}" for value in settings.benchmark.constant_rhos)
        for rho in dict.fromkeys([*constants, *settings.benchmark.adaptive_rhos]):
            runner.sweep(rho)
    for draw, reduced in enumerate(map(open_run, job.reduced_runs)):
        setup = make_setup(reduced.models, reduced.enrolment, settings)
        test_stream = LabelledStream.build(
            setup, reduced.people, cell.segments, store.load(cell.segments), settings.stream
        )
        records = open_set_records(setup, store.calibrations, test_stream, cell.tests)
        runner.tables["open_set"] += [
            {"enrol": cell.enrol} | record | {"draw": draw} for record in records
        ]
    write_atomically(job.tables, json.dumps(runner.tables, default=float).encode())

"""The `adapt-test` verb."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

from avreid._internal.progress import log, progress
from avreid.adaptation.protocols import Setup
from avreid.adaptation.views import make_setup
from avreid.config import Config, Overrides, override
from avreid.config.schema import Data
from avreid.data.discovery import find_recordings, select_people
from avreid.data.recording import Recording, clean_name
from avreid.data.segments import (
    check_conditions,
    conditions_of,
    refuse_copies,
    refuse_leaks,
)
from avreid.data.splits import may_be_tested, release_held_back, warn_of_untested
from avreid.errors import DataError, listing
from avreid.evaluation.cell import (
    Cell,
    CellRunner,
    check_tuned_on,
    make_cells,
    require_enrolled,
)
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.recorder import StreamData
from avreid.evaluation.step_files import open_step_files
from avreid.features.probing import raise_faults
from avreid.features.store import FeatureStore
from avreid.modality import Pair
from avreid.models.classifier import Classifier
from avreid.models.enrolment import require_two_people
from avreid.reports.results import Results, write_results
from avreid.runs.run import Run, open_run
from avreid.runtime.handles import Callbacks, Handles, Loggers, TrainerOptions
from avreid.runtime.loggers import open_loggers
from avreid.runtime.outputs import RESULTS_FOLDER, StrPath
from avreid.runtime.parallel import open_pool, without_spinning
from avreid.runtime.registry import check_names
from avreid.runtime.scratch import output_folder
from avreid.runtime.variants import MethodSpec, checked_variants


@without_spinning()
def adapt_test(
    run: StrPath,
    data: StrPath | None = None,
    output: StrPath | None = None,
    *,
    test: str | Sequence[str] | None = None,
    methods: MethodSpec | Sequence[MethodSpec] | None = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: bool = False,
    notices: Sequence[str] = (),
    callbacks: Callbacks = None,
    logger: Loggers = None,
    trainer: TrainerOptions = None,
) -> Results:
    """Stream labelled test segments past each method, from the enrolled state, and score it.

    `data` defaults to the run's own, and `test` to the enrolment condition.
    `notices` head the report. `callbacks`, `logger` and the arguments in `trainer` go to every
    Trainer.
    """
    fitted = open_run(run, config, overrides)
    variants = checked_variants(methods or fitted.settings.adapt.methods, fitted.settings)
    settings = override(fitted.settings, {"adapt.methods": [v.label for v in variants]})
    check_names(settings)
    handles = Handles.of(callbacks, logger, trainer)
    folder = output_folder(RESULTS_FOLDER, output, overwrite, settings)
    store = fitted.feature_store()
    cells = _cells(fitted, store, data, test)
    setup = make_setup(fitted.models, fitted.enrolment, settings)
    with (
        RESULTS_FOLDER.staged(folder, overwrite) as stage,
        open_loggers(settings, "adapt-test", stage, handles) as handles,
    ):
        records = []
        with (
            open_step_files(stage, settings.report.posteriors) as files,
            progress("Adapting", len(cells) * len(variants)) as advance,
            open_pool(replace(settings, cluster=None)) as pool,
        ):
            workers = None if handles.serial or settings.device != "cpu" else pool
            for cell in cells:
                runner = CellRunner(cell, setup, fitted.people, store, files, handles, workers)
                for variant in variants:
                    runner.run(variant)
                    advance(1)
                records.append(runner.tables)
        results = Results.gather(folder, settings, variants, records)
        write_results(stage, results, store.descriptions, handles.loggers, notices=notices)
    return results


def load_stream(
    run: StrPath,
    data: StrPath | None = None,
    *,
    test: str | None = None,
    models: Sequence[Classifier] | None = None,
    config: Config = None,
    overrides: Overrides = None,
) -> tuple[Setup, StreamData]:
    """What `adapt_test` would give a method for one test condition, for a Trainer of your own.

    `models` are an audio and a video classifier that take the place of the run's.
    """
    fitted = open_run(run, config, overrides)
    store, settings = fitted.feature_store(), fitted.settings
    [cell] = _cells(fitted, store, data, test)
    frozen = Pair(*(deepcopy(m).cpu().requires_grad_(False) for m in models or fitted.models))
    setup = make_setup(frozen, fitted.enrolment, settings)
    features = store.load(cell.segments)
    stream = LabelledStream.build(setup, fitted.people, cell.segments, features, settings.stream)
    return setup, StreamData(stream)


def _cells(
    fitted: Run, store: FeatureStore, data: StrPath | None, test: str | Sequence[str] | None
) -> list[Cell]:
    """With their features extracted, and checked for leaks."""
    settings = fitted.settings
    require_two_people(fitted.people)
    recordings = _recordings(fitted, data)
    check_tuned_on(settings, {*fitted.people, *(r.person for r in recordings)})
    tests = _test_conditions(fitted, recordings, test)
    if settings.stream.kind != "continual":
        recordings = [r for r in recordings if r.condition in (*tests, fitted.condition)]
    if data is not None:
        fitted.note_shown(path for recording in recordings for path in recording.files)
    segments, faults = store.probe(
        recordings, lambda own: [s for s in own if may_be_tested(s, settings.segments.enrol)]
    )
    if faults and data is None:
        log.info("If the run's data has moved, give its new place as DATA.")
    segments = release_held_back(segments, fitted.enrolment.segments, settings.segments.enrol)
    testable = [segment for segment in segments if segment.split == "test"]
    refuse_copies(segments)
    refuse_leaks(fitted.enrolment.segments, testable)
    raise_faults(faults | store.extract(testable))
    cells = make_cells(fitted.condition, tests, testable, settings.stream)
    for cell in cells:
        require_enrolled(cell, fitted.people)
    warn_of_untested(segments, tests)
    for name in tests:
        splits = [segment.split for segment in segments if segment.condition == name]
        log.info(
            "Condition %s: testing %d of %d segments.", name, splits.count("test"), len(splits)
        )
    return cells


def _recordings(run: Run, data: StrPath | None) -> list[Recording]:
    wanted = run.settings.data.people
    recordings = (
        run.recordings if data is None else find_recordings(data, Data(run.settings.data.layout))
    )
    # The run remembers whom it was limited to, and other data need not show them all.
    shown = {recording.person for recording in recordings}
    return select_people(
        recordings, [p for p in wanted if p in shown or p not in run.people] or wanted
    )


def _test_conditions(
    run: Run, recordings: Sequence[Recording], test: str | Sequence[str] | None
) -> list[str]:
    known = conditions_of(recordings)
    if test:
        tests = [
            clean_name(name, "condition") for name in ([test] if isinstance(test, str) else test)
        ]
        check_conditions(tests, known, "--test")
        return list(dict.fromkeys(tests))
    testable = conditions_of(recording for recording in recordings if recording.split != "enrol")
    if run.settings.stream.kind == "continual" or len(testable) == 1:
        return testable
    if run.condition not in testable:
        raise DataError(
            f"The data has the test conditions {listing(testable) or '(none)'}. Choose with --test."
        )
    return [run.condition]

"""The `fit` verb."""

from collections import Counter
from collections.abc import Sequence

from avreid._internal.progress import log
from avreid.config import Config, Overrides, Settings, load_settings
from avreid.conversation.enrolling import extract_enrolment, searched_files
from avreid.data.discovery import find_recordings, natural_order
from avreid.data.recording import clean_name, refuse_reserved_names
from avreid.data.segments import (
    Segment,
    conditions_of,
    enrolment_condition,
    refuse_leaks,
)
from avreid.data.splits import release_held_back
from avreid.errors import counted, listing
from avreid.features.store import FeatureStore
from avreid.modality import MODALITIES
from avreid.models.enrolment import Enrolment
from avreid.runs.duplicates import warn_of_duplicates
from avreid.runs.fitting import enrolment_segments, gather_enrolment, train_run
from avreid.runs.rebuilding import overwritten_run, succeed, with_added
from avreid.runs.run import Run
from avreid.runtime.handles import Callbacks, Handles, Loggers, TrainerOptions
from avreid.runtime.loggers import open_loggers
from avreid.runtime.outputs import RUN_FOLDER, StrPath, write_provenance
from avreid.runtime.registry import check_names
from avreid.runtime.scratch import output_folder


def fit(
    data: StrPath,
    output: StrPath | None = None,
    *,
    enrol: str | None = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: bool = False,
    callbacks: Callbacks = None,
    logger: Loggers = None,
    trainer: TrainerOptions = None,
) -> Run:
    """Enrol the people of `data` from condition `enrol`, and write the run folder `output`.

    `callbacks`, `logger` and the arguments in `trainer` go to both modalities' Trainers.
    """
    settings = load_settings(config, overrides)
    check_names(settings)
    handles = Handles.of(callbacks, logger, trainer)
    folder = output_folder(RUN_FOLDER, output, overwrite, settings)
    recordings = find_recordings(data, settings.data)
    refuse_reserved_names(recording.person for recording in recordings)
    condition = enrolment_condition(recordings, enrol and clean_name(enrol, "condition"))
    store = FeatureStore(settings)
    segments, faults = store.probe(recordings, lambda own: enrolment_segments(own, condition))
    enrolment = gather_enrolment(segments, condition, store, faults, extract_enrolment)
    refuse_leaks(enrolment.segments, (s for s in segments if s.recording.split == "test"))
    _describe(segments, enrolment, condition, settings)
    warn_of_duplicates(enrolment, enrolment.people, store.calibrations)
    # Lightning takes seconds to import, and faults in the data should not wait for it.
    from avreid.models.training import Curves

    curves = Curves()
    with (
        overwritten_run(folder, overwrite) as old,
        RUN_FOLDER.staged(folder, bool(old), merge=bool(old)) as stage,
    ):
        enrolment = with_added(old, enrolment, store) if old else enrolment
        with open_loggers(settings, "fit", stage, handles.adding(curves)) as handles:
            run = train_run(folder, settings, enrolment, store, recordings, segments, handles)
        curves.write(stage / "training.csv")
        # One person's footage may show another, whom `forget` must reach there too.
        given = enrolment_segments(segments, condition)
        store.cache.note_shown((old or run).id, searched_files(given, store))
        if old:
            return succeed(old, run)
        write_provenance(stage, settings, store.descriptions)
        run.commit(stage)
    return run


def _describe(
    segments: Sequence[Segment], enrolment: Enrolment, condition: str, settings: Settings
) -> None:
    people = sorted({segment.person for segment in segments}, key=natural_order)
    log.info("Found %s: %s.", counted(len(people), "person", "people"), listing(people, 20))
    tested = release_held_back(segments, enrolment.segments, settings.segments.enrol)
    counts = Counter((segment.condition, segment.split) for segment in tested)
    for name in conditions_of(segments):
        first = "enrol" if name == condition else "are held back"
        log.info(
            "Condition %s: %d segments %s, %d are left to test.",
            name,
            counts[name, "enrol"],
            first,
            counts[name, "test"],
        )
    if left_out := [person for person in people if person not in enrolment.people]:
        log.warning(
            "Not enrolled, for want of enrolment segments in %s: %s.", condition, listing(left_out)
        )
    for modality, evidence in zip(MODALITIES, ("speech", "someone in view"), strict=True):
        # An excerpt is of the voice or of the face.
        tried = sum(not s.excerpt or bool(s.contents.of(modality)) for s in enrolment.segments)
        share = 100 * int((enrolment.counts(modality) > 0).sum()) / max(tried, 1)
        log.info("%.0f%% of the enrolment segments have %s.", share, evidence)
        have = enrolment.people_with(modality)
        if lacking := [person for person in enrolment.people if person not in have]:
            log.warning("No %s is enrolled for %s.", modality, listing(lacking))

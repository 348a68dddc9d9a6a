"""The `identify` verb."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from avreid._internal.progress import log, progress
from avreid.commands.load import load
from avreid.config import Config, Overrides, Settings, override
from avreid.conversation.extraction import EvidenceStore
from avreid.conversation.session import Session
from avreid.conversation.stages import Stages
from avreid.conversation.tables import Tables
from avreid.data.discovery import media_files
from avreid.errors import MediaError, counted, listing
from avreid.features.file_jobs import Faults
from avreid.features.probing import raise_faults
from avreid.features.store import FeatureStore
from avreid.reports.timeline_files import Identified, write_timelines
from avreid.reports.timeline_page import ReportOptions
from avreid.runs.recogniser import Recogniser
from avreid.runtime.outputs import TIMELINE_FOLDER, StrPath, write_provenance
from avreid.runtime.parallel import without_spinning


def identify(
    run: StrPath,
    media: StrPath | Iterable[StrPath],
    output: StrPath | None = None,
    *,
    method: str | None = None,
    save: bool = False,
    fresh: bool = False,
    pictures: bool = False,
    notices: Sequence[str] = (),
    config: Config = None,
    overrides: Overrides = None,
    overwrite: bool = False,
) -> Identified:
    """Say who is seen and who speaks when in `media`, adapting from file to file.

    It starts from the run's saved state, unless `fresh`, and stores the new one only if `save`.
    With `pictures`, the output holds thumbnails and playable copies. `notices` head the report.
    If some files cannot be read, the others' results are written before MediaError is raised.
    """
    folder = TIMELINE_FOLDER.choose(output, overwrite)
    paths = media_files(media)
    recogniser = load(run, method=method, fresh=fresh, config=config, overrides=overrides)
    if recogniser.steps:
        log.info("Starting from what was saved, after %s.", counted(recogniser.steps, "step"))
    recogniser.run.note_shown(paths)
    report = ReportOptions(folder, recogniser.run.folder, pictures, notices)
    return follow_people(
        paths, report, recogniser.store, recogniser, save=save, overwrite=overwrite
    )


@without_spinning()
def follow_people(
    paths: Sequence[Path],
    report: ReportOptions,
    store: FeatureStore,
    recogniser: Recogniser | None = None,
    *,
    save: bool = False,
    overwrite: bool = False,
) -> Identified:
    """One session over `paths`, written to `report.folder`."""
    folder = report.folder
    settings = recogniser.run.settings if recogniser else store.settings
    session, evidence = Session(store, recogniser), EvidenceStore(settings)
    sources, faults = evidence.extract(paths)
    if not sources:
        raise_faults(faults)
    with progress("Naming people", sum(len(source.blocks) for source in sources)) as advance:
        for source in sources:
            for block in evidence.read(source):
                session.add(block)
                advance(1)
            session.flush(source)
    tables, stages = session.tables(), evidence.stages
    found = write_output(tables, faults, report, settings, stages, recogniser, overwrite)
    if recogniser and save:
        recogniser.save()
    try:
        raise_faults(faults)
    except MediaError as error:
        raise MediaError(f"{error} Their results are in {folder}.") from error
    return found


def write_output(
    tables: Tables,
    faults: Faults,
    report: ReportOptions,
    settings: Settings,
    stages: Stages,
    recogniser: Recogniser | None,
    overwrite: bool,
) -> Identified:
    if recogniser:
        settings = override(settings, {"identify.method": recogniser.method})
    with TIMELINE_FOLDER.staged(report.folder, overwrite) as stage:
        write_timelines(stage, tables, faults, report)
        write_provenance(stage, settings, stages.description)
    if damaged := [source.path for source in tables.sources if source.damage]:
        log.warning("Parts of %s could not be read; damaged.csv lists them.", listing(damaged, 3))
    return Identified(**vars(tables), folder=report.folder)

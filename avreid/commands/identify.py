"""The `identify` verb."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from avreid._internal.progress import log, progress
from avreid.commands.load import load
from avreid.config import Config, Overrides, override
from avreid.data.discovery import media_files
from avreid.data.recording import Recording
from avreid.errors import MediaError
from avreid.features.probing import probe_segments, raise_faults
from avreid.modality import Pair
from avreid.reports.timeline_files import (
    AUDIT_COLUMNS,
    TIMELINE_COLUMNS,
    audit_row,
    timeline_row,
    write_timelines,
)
from avreid.reports.turns import Timeline, unique_keys
from avreid.runtime.outputs import TIMELINE_FOLDER, StrPath, csv_rows, write_provenance

_MOSTLY_UNKNOWN = (
    "Most of what was seen or heard is unknown. If these are enrolled people, enrol some footage "
    "from these conditions, or fit with embeddings (-c deep). If no stranger can appear, "
    "identify.false_alarm=1 names everyone."
)


@dataclass(frozen=True)
class Identified:
    folder: Path
    timelines: list[Timeline]


def identify(
    run: StrPath,
    media: StrPath | Iterable[StrPath],
    output: StrPath | None = None,
    *,
    method: str | None = None,
    save: bool = False,
    fresh: bool = False,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: bool = False,
) -> Identified:
    """Say who is in each segment of `media`, adapting from file to file in the order given.

    It starts from the run's saved state, unless `fresh`, and stores the new one only if `save`.
    If some files cannot be read, the others' results are written before MediaError is raised.
    """
    folder = TIMELINE_FOLDER.choose(output, overwrite)
    paths = media_files(media)
    recogniser = load(run, method=method, fresh=fresh, config=config, overrides=overrides)
    if recogniser.steps:
        log.info("Resuming from the saved state, after %d segments.", recogniser.steps)
    store = recogniser.store
    settings = override(recogniser.run.settings, {"identify.method": recogniser.method})
    segments, faults = probe_segments([Recording(path) for path in paths], settings, keep_tail=True)
    recogniser.run.note_shown(paths)
    faults |= store.extract(segments)
    if not (segments := [segment for segment in segments if segment.recording.path not in faults]):
        raise_faults(faults)
    timelines = {
        path: Timeline(path, key) for path, key in unique_keys(paths).items() if path not in faults
    }
    statuses: Counter[str] = Counter()
    with TIMELINE_FOLDER.staged(folder, overwrite) as stage:
        with (
            csv_rows(stage / "timeline.csv", TIMELINE_COLUMNS) as write_row,
            csv_rows(stage / "audit.csv", AUDIT_COLUMNS) as write_audit,
            progress("Identifying", len(segments)) as advance,
        ):
            for segment in segments:
                answer = recogniser.step_features(
                    Pair(store.rows(segment, "audio"), store.rows(segment, "video"))
                )
                write_row(timeline_row(segment, answer))
                write_audit(audit_row(recogniser.steps - 1, segment, answer))
                timelines[segment.recording.path].add(segment.start, segment.end, answer)
                statuses[answer.status] += 1
                advance(1)
        write_timelines(stage, list(timelines.values()), faults)
        write_provenance(stage, settings, store.descriptions)
    if statuses["unknown"] > statuses["named"]:
        log.info(_MOSTLY_UNKNOWN)
    if save:
        recogniser.save()
    try:
        raise_faults(faults)
    except MediaError as error:
        raise MediaError(f"{error} Their results are in {folder}.") from error
    return Identified(folder, list(timelines.values()))

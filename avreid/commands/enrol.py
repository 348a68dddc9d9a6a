"""The `enrol` verb."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from avreid._internal.progress import log
from avreid._internal.storage import user_path
from avreid.config import Config, Overrides, Settings, load_settings, worth_remembering
from avreid.conversation.enrolling import extract_enrolment
from avreid.data.discovery import find_recordings, media_files, refuse_file_as_name
from avreid.data.names import names_by_label, read_names
from avreid.data.recording import NO_CONDITION, Recording, clean_name
from avreid.data.segments import not_yet_enrolled, restricted
from avreid.errors import DataError, RunError, SettingsError, counted, listing
from avreid.features.cache import Cache
from avreid.features.store import FeatureStore
from avreid.modality import MODALITIES, Modality
from avreid.models.enrolment import Enrolment
from avreid.runs.duplicates import warn_of_duplicates
from avreid.runs.people import check_new_names, commit_enrolment, commit_new, is_stored
from avreid.runs.record import locked
from avreid.runs.run import Run, open_run
from avreid.runs.states import saved_states
from avreid.runtime.outputs import RUN_FOLDER, StrPath
from avreid.runtime.parallel import without_spinning
from avreid.runtime.registry import check_names

# By person, the digests of the files that `forget` is to erase from the caches.
_Digests = Mapping[str, Iterable[str]]


@without_spinning()
def enrol(
    run: StrPath,
    person: str | None = None,
    media: StrPath | Iterable[StrPath] | None = None,
    *,
    people: StrPath | None = None,
    from_output: StrPath | None = None,
    names: Mapping[str, str] | StrPath | None = None,
    only: Modality | None = None,
    config: Config = None,
    overrides: Overrides = None,
) -> Run:
    """Add people to `run`, or more material for them. It is made if there is none.

    Give `person` and their `media`; or `people`, a folder or manifest; or `from_output`, what
    `diarize` or `identify` wrote, with `names` for its strangers, by label or in a CSV file.
    `only="audio"` enrols the voice alone, as for the wearer of the camera.
    """
    if only not in (None, *MODALITIES):
        raise DataError(f"only must be audio or video, not {only}.")
    given = [value is not None for value in (person, media, people, from_output, names)]
    if person is not None and media is not None and sum(given) == 2:
        name, paths = clean_name(str(person)), media_files(media)
        refuse_file_as_name(str(person), paths)
        return _enrol_recordings(run, [Recording(p, name) for p in paths], only, config, overrides)
    if people is not None and sum(given) == 1:
        # The run's own `data` settings describe what it was fitted on, and not this.
        found = find_recordings(people, load_settings(config, overrides).data)
        if not (recordings := [recording for recording in found if recording.split != "test"]):
            raise DataError(f"Every row of {people} has split=test, so there is nobody to enrol.")
        return _enrol_recordings(run, recordings, only, config, overrides)
    if from_output is not None and names is not None and sum(given) == 2:
        pairs = names.items() if isinstance(names, Mapping) else read_names(user_path(names))
        return _enrol_strangers(run, from_output, names_by_label(pairs), only, config, overrides)
    raise SettingsError("Give person and media, or people, or from_output and names.")


def _enrol_recordings(
    folder: StrPath,
    recordings: Sequence[Recording],
    only: Modality | None,
    config: Config,
    overrides: Overrides,
) -> Run:
    with opened_run(folder, config, overrides) as (run, store):
        check_new_names({recording.person for recording in recordings}, run.people)
        recordings = [
            replace(r, split="enrol", condition=run.condition)
            if r.condition == NO_CONDITION
            else replace(r, split="enrol")
            for r in recordings
        ]
        run.note_shown(path for recording in recordings for path in recording.files)
        segments, faults = store.probe(recordings, lambda own: [restricted(s, only) for s in own])
        digests = defaultdict[str, set[str]](set)
        for segment in segments:
            digests[segment.person].update(filter(None, segment.contents))
        wanted = [restricted(segment, only) for segment in segments]
        added = extract_enrolment(wanted, store, faults, run.enrolment)
        added.require_usable(only)
        return add_enrolment(run, store, added, digests)


def _enrol_strangers(
    folder: StrPath,
    output: StrPath,
    names: Mapping[str, str],
    only: Modality | None,
    config: Config,
    overrides: Overrides,
) -> Run:
    # Slow to import, and the other ways to enrol need neither.
    from avreid.conversation.appearance import excerpt_segments, without_strays
    from avreid.reports.strangers_reader import OutputStrangers

    strangers = OutputStrangers(user_path(output), names)
    made_with = strangers.settings()
    with opened_run(folder, config, overrides, made_with) as (run, store):
        check_new_names(set(names.values()), run.people)
        run.note_shown(source.path for source in strangers.sources)
        cuts = {
            label: [
                segment
                for source, own, speech in strangers.appearances(label, store.cache)
                for segment in excerpt_segments(
                    Recording(source.path, name, run.condition, split="enrol"),
                    *(source, own, speech, run.settings),
                )
                if only is None or segment.contents.of(only)
            ]
            for label, name in names.items()
        }
        # All at once, so that each file's sound is decoded once.
        store.extract([segment for cut in cuts.values() for segment in cut])
        added = Enrolment.empty()
        for cut in cuts.values():
            added += without_strays(Enrolment(cut, store.load(cut)), store.calibrations.video)
        if lacking := [label for label, name in names.items() if name not in added.people]:
            what = {"audio": "speech", "video": "face", None: "face or speech"}[only]
            raise DataError(
                f"Nothing was enrolled, because {output} has no {what} that is surely that of"
                f" {listing(lacking)}. Leave them unnamed, or enrol them from other footage."
            )
        # Any of the output's recordings may show them, and `diarize` cached all that it saw.
        digests = {name: [source.digest for source in strangers.sources] for name in added.people}
        caches = (*run.cache_folders, Cache(made_with).root)
        return add_enrolment(replace(run, cache_folders=caches), store, added, digests)


@contextmanager
def opened_run(
    folder: StrPath, config: Config, overrides: Overrides, base: Settings | None = None
) -> Iterator[tuple[Run, FeatureStore]]:
    """The run under its lock, or else an empty one with `base` settings, not yet written."""
    root = user_path(folder).resolve()
    if RUN_FOLDER.finished(root):
        with locked(root):
            run = open_run(root, config, overrides, whole_files=True)
            yield run, run.feature_store()
        return
    _require_vacant(root)
    settings = load_settings(config, overrides, base or load_settings("deep"))
    check_names(settings)
    store, nobody = FeatureStore(settings), Enrolment.empty()
    remembered = worth_remembering(asdict(settings))
    run = Run(root, settings, remembered, NO_CONDITION, nobody, store.descriptions)
    yield replace(run, cache_folders=(store.cache.root,)), store


def _require_vacant(root: Path) -> None:
    if root.exists() and not (root.is_dir() and {*root.glob("*")} <= {root / ".DS_Store"}):
        raise RunError(
            f"{root} is not a run, and not an empty folder to make one in. RUN comes first, as in"
            " `avreid enrol people alice alice.jpg`."
        )


def add_enrolment(run: Run, store: FeatureStore, added: Enrolment, digests: _Digests) -> Run:
    """Write the run with whatever is new in `added`."""
    added = added.select(not_yet_enrolled(added.segments, run.enrolment.segments))
    if not added.segments:
        log.info("All of that is enrolled already.")
        return run
    log.info(
        "Enrolling %s from %s: %d with speech, %d with someone in view.",
        *(listing(added.people), counted(len(added.segments), "new segment")),
        *(int((added.counts(modality) > 0).sum()) for modality in MODALITIES),
    )
    joined = {name: sorted({*run.digests.get(name, ()), *own}) for name, own in digests.items()}
    changed = replace(run, enrolment=run.enrolment + added, digests=run.digests | joined)
    warn_of_duplicates(changed.enrolment, added.people, store.calibrations)
    if is_stored(run):
        return commit_enrolment(changed, saved_states(run))
    return commit_new(replace(changed, condition=added.segments[0].condition))

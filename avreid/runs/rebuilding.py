"""Making a run again without losing what was added to it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from avreid._internal.progress import log
from avreid.data.segments import Segment, not_yet_enrolled
from avreid.errors import DataError, ModelError, PluginError, RunError, listing
from avreid.features.cache import path_key
from avreid.features.probing import source_file
from avreid.features.protocols import Rows
from avreid.features.store import FeatureStore
from avreid.modality import MODALITIES, Modality, each
from avreid.models.enrolment import Enrolment
from avreid.runs.feature_space import space_change
from avreid.runs.people import check_new_names, commit_revision
from avreid.runs.record import file_mode, locked
from avreid.runs.run import Run, open_run
from avreid.runs.states import saved_states, state_paths
from avreid.runtime.outputs import RUN_FOLDER, write_provenance

# Another detector or decoder moves a segment's mean features by less than this share of their
# length. Another recording, even of the same person, moves them by more.
_SAME_FOOTAGE = 0.05


@contextmanager
def overwritten_run(folder: Path, overwrite: bool) -> Iterator[Run | None]:
    """The run that `fit` is about to replace, if there is one, under its lock."""
    if not (overwrite and RUN_FOLDER.finished(folder)):
        yield None
        return
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder))
            old = open_run(folder)
        except RunError as error:
            raise RunError(f"{error} It was not overwritten; choose another -o.") from error
        yield old


def with_added(old: Run, enrolment: Enrolment, store: FeatureStore) -> Enrolment:
    """`enrolment`, and all that `enrol` added to the `old` run."""
    changed = space_change(old.extractors, store.descriptions)
    if changed and state_paths(old):
        raise RunError(
            f"{old.folder} holds saved adaptation, which other features cannot use. {changed}"
            " Choose another -o, or delete the adaptation with `avreid reset` first."
        )
    data, segments = set(old.recordings), old.enrolment.segments
    added = old.enrolment.select([i for i, s in enumerate(segments) if s.recording not in data])
    if changed:
        added = extract_again(old, added, store)
    added = added.select(not_yet_enrolled(added.segments, enrolment.segments))
    if added.segments:
        check_new_names(enrolment.people, added.people)
        log.info("Keeping what `enrol` added for %s.", listing(added.people))
        (enrolment + added).require_usable()
    return enrolment + added


def extract_again(run: Run, enrolment: Enrolment, store: FeatureStore) -> Enrolment:
    """The same spans of the same files, with `store`'s features. What was enrolled live stays."""
    is_live = np.array([bool(segment.recording.live) for segment in enrolment.segments], bool)
    live, enrolment = (
        enrolment.select(np.flatnonzero(own).tolist()) for own in (is_live, ~is_live)
    )
    if live.segments and (change := space_change(run.extractors, store.descriptions)):
        raise DataError(
            f"The run was not changed, because a live session enrolled {listing(live.people, 50)}"
            f" and kept no recording to extract other features from. {change} `avreid forget` them"
            " first, and enrol them again afterwards."
        )
    files = {
        path
        for segment in enrolment.segments
        for modality in MODALITIES
        if (path := _file(segment, modality, store))
    }
    if gone := sorted(path for path in files if not path.is_file()):
        raise DataError(
            f"The run was not changed, because some of its sources have gone: {listing(gone, 50)}."
            " Put them back, or `avreid forget` the people whom they show."
        )
    # The old extractors may be needed too, from wherever their files now are.
    places = replace(run.settings, models=store.settings.models, cache=store.settings.cache)
    run = replace(run, settings=places)
    run.note_shown(())
    _require_same_footage(run, enrolment, store, files)
    segments = [_refreshed(segment, store) for segment in enrolment.segments]
    return Enrolment(segments, store.load(segments)) + live


def succeed(old: Run, new: Run) -> Run:
    """Commit `new` in place of `old`, with the states that can be kept. Needs the run's lock."""
    states = saved_states(old)
    if states and space_change(old.extractors, new.extractors):
        log.warning("The saved adaptation was learned with other features, so it starts afresh.")
        states = []
    if not (any(state.tensors for state in states) and _same_classifiers(old, new)):
        states = [state.journal_only(new.people) for state in states]
    digests = {
        person: sorted({*old.digests.get(person, ()), *new.digests.get(person, ())})
        for person in (*new.people, *new.digests)
    }
    # What the run no longer names, `forget` must still reach.
    dropped = {key for person in old.digests.keys() - digests for key in old.digests[person]}
    before, after = ({path for r in run.sources for path in r.files} for run in (old, new))
    for cache in old.caches.all():
        cache.note_shown(old.id, {*dropped, *map(path_key, before - after)})
    folders = (*old.cache_folders, *new.cache_folders)
    run = commit_revision(replace(new, id=old.id, digests=digests, cache_folders=folders), states)
    write_provenance(run.folder, run.settings, run.extractors, file_mode(run.folder))
    return run


def _file(segment: Segment, modality: Modality, store: FeatureStore) -> Path | None:
    """None for a modality that the segment does not enrol."""
    path = source_file(segment.recording, modality, store.settings)
    return path if segment.contents.of(modality) else None


def _refreshed(segment: Segment, store: FeatureStore) -> Segment:
    paths = each(lambda modality: _file(segment, modality, store))
    contents = each(lambda m: store.cache.digest(path) if (path := paths.of(m)) else "")
    return replace(segment, contents=contents)


def _require_same_footage(
    run: Run, enrolment: Enrolment, store: FeatureStore, files: set[Path]
) -> None:
    """A file that was only tagged since will do. Another under its name may show somebody else."""
    changed = {
        path: (index, modality)
        for index, segment in enumerate(enrolment.segments)
        for modality in MODALITIES
        if (path := source_file(segment.recording, modality, run.settings)) in files
        and path
        and len(enrolment.features.of(modality)[index])
        and store.cache.digest(path) != segment.contents.of(modality)
    }
    try:
        before = run.feature_store() if changed else store
        others = [
            path
            for path, (index, modality) in changed.items()
            if not _alike(
                before.rows(_refreshed(enrolment.segments[index], before), modality),
                enrolment.features.of(modality)[index],
            )
        ]
    except ModelError, PluginError:  # Without the old extractors, there is no telling.
        others = list(changed)
    if others:
        raise DataError(
            "The run was not changed, because some of its sources are no longer the recordings"
            f" that were enrolled: {listing(others, 50)}. Put the originals back, or `avreid"
            " forget` those people and enrol them again."
        )


def _alike(now: Rows, then: Rows) -> bool:
    if not len(now) or now.shape[1] != then.shape[1]:
        return False
    distance = np.linalg.norm(now.mean(0) - then.mean(0))
    return bool(distance <= _SAME_FOOTAGE * np.linalg.norm(then.mean(0)))


def _same_classifiers(old: Run, new: Run) -> bool:
    """Then the enrolment is the same too, and the states' tensors still hold."""
    before, after = (
        [tensor for model in run.models for tensor in model.state_dict().values()]
        for run in (old, new)
    )
    return old.people == new.people and all(map(torch.equal, before, after, strict=True))

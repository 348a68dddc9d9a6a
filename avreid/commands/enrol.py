"""The `enrol` verb."""

from collections.abc import Iterable
from dataclasses import replace

from avreid._internal.progress import log
from avreid.config import MAX_PEOPLE, Config, Overrides
from avreid.data.discovery import media_files, refuse_file_as_name
from avreid.data.recording import Recording, clean_name, refuse_reserved_names
from avreid.data.segments import Segment, not_yet_enrolled
from avreid.errors import DataError
from avreid.features.probing import probe_segments
from avreid.features.protocols import absent
from avreid.modality import MODALITIES, Modality, each
from avreid.models.enrolment import Enrolment
from avreid.runs.people import commit_enrolment
from avreid.runs.record import locked
from avreid.runs.run import Run, open_run
from avreid.runs.states import saved_states
from avreid.runtime.outputs import StrPath
from avreid.runtime.parallel import without_spinning


@without_spinning()
def enrol(
    run: StrPath,
    person: str,
    media: StrPath | Iterable[StrPath],
    *,
    only: Modality | None = None,
    config: Config = None,
    overrides: Overrides = None,
) -> Run:
    """Add `person`, or more material for them, from every segment of `media`.

    `only="audio"` enrols the voice alone, as for the wearer of the camera.
    """
    if only not in (None, *MODALITIES):
        raise DataError(f"only must be audio or video, not {only}.")
    name, paths = clean_name(str(person)), media_files(media)
    refuse_file_as_name(str(person), paths)
    with locked(run):
        old = open_run(run, config, overrides, whole_files=True)
        _check_new_name(name, old)
        store = old.feature_store()
        segments, faults = probe_segments(
            [Recording(path, name, old.condition, split="enrol") for path in paths], old.settings
        )
        old.note_shown(paths)
        features = store.load(segments, faults)
        added = _restricted(Enrolment(segments, features), only)
        added.require_usable(only)
        added = added.select(not_yet_enrolled(added.segments, old.enrolment.segments))
        log.info(
            "Enrolling %s from %d new segments: %d with speech, %d with someone in view.",
            *(name, len(added.segments), *(int((added.counts(m) > 0).sum()) for m in MODALITIES)),
        )
        digests = {*old.digests.get(name, ()), *(segment.contents.video for segment in segments)}
        changed = replace(
            old, enrolment=old.enrolment + added, digests=old.digests | {name: sorted(digests)}
        )
        return commit_enrolment(changed, saved_states(old)) if added.segments else old


def _check_new_name(name: str, run: Run) -> None:
    refuse_reserved_names({name} - set(run.people))
    if twin := next((p for p in run.people if p != name and p.casefold() == name.casefold()), None):
        raise DataError(
            f"{twin} is enrolled already. Spell the name that way, or choose one that differs by"
            " more than case."
        )
    if name not in run.people and len(run.people) >= MAX_PEOPLE:
        raise DataError(f"This run has reached the limit of {MAX_PEOPLE:,} people.")


def _restricted(enrolment: Enrolment, only: Modality | None) -> Enrolment:
    def restrict(segment: Segment) -> Segment:
        contents = each(lambda m: segment.contents.of(m) if only in (None, m) else "")
        return replace(segment, split="enrol", contents=contents)

    nothing = [absent()] * len(enrolment.segments)
    features = each(lambda m: enrolment.features.of(m) if only in (None, m) else nothing)
    return Enrolment(list(map(restrict, enrolment.segments)), features)

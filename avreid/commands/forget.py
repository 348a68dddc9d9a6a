"""The `forget` verb."""

from dataclasses import asdict, replace

from avreid._internal.progress import log
from avreid.config import (
    Config,
    Overrides,
    inherit_settings,
    worth_remembering,
)
from avreid.data.recording import clean_name
from avreid.errors import DataError, choices, counted
from avreid.runs.classifiers import erase_cached
from avreid.runs.people import commit_enrolment
from avreid.runs.record import file_mode, locked
from avreid.runs.run import Run, open_run
from avreid.runs.states import saved_states
from avreid.runtime.outputs import StrPath, write_settings
from avreid.runtime.parallel import without_spinning


@without_spinning()
def forget(run: StrPath, person: str, *, config: Config = None, overrides: Overrides = None) -> Run:
    """Remove `person` from the models, the saved states and the feature cache."""
    name = clean_name(str(person))
    with locked(run):
        old = open_run(run, config, overrides)
        erase_cached(old.caches)
        if name not in (known := {*old.people, *old.digests}):
            raise DataError(f"{name} is not in this run. {choices(name, known)}")
        states, remembered = saved_states(old), inherit_settings(old.remembered)
        # The run goes last: if this is interrupted, the name is still there to try again with.
        files = (path for source in old.sources if source.person == name for path in source.files)
        erased = old.caches.erase(old.digests.get(name, ()), files)
        for names in (remembered.data.people, remembered.benchmark.tuned_on):
            names[:] = [other for other in names if clean_name(other) != name]
        write_settings(old.folder, remembered, file_mode(old.folder))
        changed = replace(
            old,
            remembered=worth_remembering(asdict(remembered)),
            enrolment=old.enrolment.without({name}),
            recordings=[recording for recording in old.recordings if recording.person != name],
            digests={other: digests for other, digests in old.digests.items() if other != name},
        )
        new = commit_enrolment(changed, states)
        # Once more, for any that another process has just trained.
        erase_cached(old.caches)
    log.info(
        "Erased the cached features of %s. Recordings and earlier results are yours to delete.",
        counted(erased, "file"),
    )
    return new

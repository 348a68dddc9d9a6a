"""The `forget` verb."""

from dataclasses import asdict, replace

from avreid._internal.progress import log
from avreid._internal.storage import write_atomically
from avreid.config import (
    Config,
    Overrides,
    Settings,
    dump_settings,
    inherit_settings,
    worth_remembering,
)
from avreid.data.recording import clean_name
from avreid.errors import DataError, choices
from avreid.features.cache import Cache
from avreid.runs.people import retrain
from avreid.runs.record import locked
from avreid.runs.run import Run, open_run
from avreid.runs.states import saved_states
from avreid.runtime.outputs import StrPath


def forget(run: StrPath, person: str, *, config: Config = None, overrides: Overrides = None) -> Run:
    """Remove `person` from the models, the saved states and the feature cache."""
    name = clean_name(str(person))
    with locked(run):
        old = open_run(run, config, overrides)
        if name not in (known := {*old.people, *old.digests}):
            raise DataError(f"{name} is not in this run. {choices(name, known)}")
        states, remembered = saved_states(old), inherit_settings(old.remembered)
        # The cache goes first: if this is interrupted, the name is still there to try again with.
        erased = 0
        for cache in map(Cache, (old.settings, remembered, Settings())):
            # Unlabelled footage may show them anywhere, so all of its features go.
            shown = cache.shown(old.id)
            erased += cache.erase([*old.digests.get(name, ()), *shown, *cache.contents(shown)])
        for names in (remembered.data.people, remembered.benchmark.tuned_on):
            names[:] = [other for other in names if clean_name(other) != name]
        write_atomically(old.folder / "settings.yaml", dump_settings(remembered).encode())
        changed = replace(
            old,
            remembered=worth_remembering(asdict(remembered)),
            enrolment=old.enrolment.without({name}),
            recordings=[recording for recording in old.recordings if recording.person != name],
            digests={other: digests for other, digests in old.digests.items() if other != name},
        )
        new = retrain(changed, states)
    log.info(
        "Erased the cached features of %d files. Recordings and earlier results are yours to"
        " delete.",
        erased,
    )
    return new

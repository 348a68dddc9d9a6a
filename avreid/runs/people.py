"""Changing who is in a run, or what they are enrolled with."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from avreid._internal.progress import log
from avreid.config import MAX_PEOPLE
from avreid.data.recording import plain_spelling, refuse_reserved_names
from avreid.errors import DataError, RunError
from avreid.runs.record import stored_record
from avreid.runs.run import Run, new_token
from avreid.runs.states import SavedState, write_state
from avreid.runtime.outputs import RUN_FOLDER, write_provenance


def check_new_names(names: Collection[str], enrolled: Collection[str]) -> None:
    new = sorted(set(names) - set(enrolled))
    refuse_reserved_names(new)
    spellings = {plain_spelling(person): person for person in enrolled}
    for name in new:
        if (twin := spellings.setdefault(plain_spelling(name), name)) != name:
            raise DataError(
                f"{twin} is enrolled already, or is about to be. Spell {name} that way, or choose"
                " a name that differs by more than case or a full stop."
            )
    if len(enrolled) + len(new) > MAX_PEOPLE:
        raise DataError(f"This run would pass the limit of {MAX_PEOPLE:,} people.")


def commit_revision(run: Run, states: Sequence[SavedState]) -> Run:
    """Write `run` as a new revision, with these states. Needs the run's lock."""
    new = replace(run, revision=new_token())
    for state in states:
        write_state(new, state)
    new.commit()
    return new


def commit_enrolment(run: Run, states: Sequence[SavedState]) -> Run:
    """Commit a changed enrolment. The classifiers and the states are rebuilt when next needed."""
    journals = [state.journal_only(run.people) for state in states]
    return commit_revision(replace(run, trained=None), journals)


def is_stored(run: Run) -> bool:
    """False for a run that is still to be made, even if another has since taken its folder."""
    return RUN_FOLDER.finished(run.folder) and stored_record(run.folder)["id"] == run.id


def commit_new(run: Run) -> Run:
    """Write a run's folder for the first time."""
    if RUN_FOLDER.finished(run.folder):
        raise RunError(f"Another process has just made {run.folder}. Run the command again.")
    with RUN_FOLDER.staged(run.folder, overwrite=False) as stage:
        write_provenance(stage, run.settings, run.extractors)
        run.commit(stage)
    log.info("Made a new run in %s.", run.folder)
    return run

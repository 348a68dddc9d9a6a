"""Changing who is in a run, or what they are enrolled with."""

from collections.abc import Sequence
from dataclasses import replace

from avreid._internal.progress import log
from avreid.errors import RunError
from avreid.runs.record import stored_record
from avreid.runs.run import Run, new_token
from avreid.runs.states import SavedState, write_state
from avreid.runtime.outputs import RUN_FOLDER, write_provenance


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

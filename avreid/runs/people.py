"""Changing who is in a run, or what they are enrolled with."""

from collections.abc import Sequence
from dataclasses import replace

from avreid.models.training import train_classifiers
from avreid.runs.run import Run, new_token
from avreid.runs.states import SavedState, write_state


def commit_revision(run: Run, states: Sequence[SavedState]) -> Run:
    """Write `run` as a new revision, with these states. Needs the run's lock."""
    new = replace(run, revision=new_token())
    for state in states:
        write_state(new, state)
    new.commit()
    return new


def retrain(run: Run, states: Sequence[SavedState]) -> Run:
    """Commit a changed enrolment. `load` rebuilds the states from their journals."""
    run = replace(run, trained=train_classifiers(run.enrolment, run.settings))
    return commit_revision(run, [state.journal_only(run.people) for state in states])

"""Changing who is in a run, or what they are enrolled with."""

from collections.abc import Sequence
from dataclasses import replace

from avreid.runs.run import Run, new_token
from avreid.runs.states import SavedState, write_state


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

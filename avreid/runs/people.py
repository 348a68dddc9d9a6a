"""Changing who is in a run."""

from dataclasses import replace

from avreid.models.training import train_classifiers
from avreid.runs.run import Run, new_token
from avreid.runs.states import SavedState, read_state, state_paths, write_state


def saved_states(run: Run) -> list[SavedState]:
    return [read_state(path)[0] for path in state_paths(run)]


def retrain(run: Run, states: list[SavedState]) -> Run:
    """Commit a new revision. The states keep their journals, from which `load` rebuilds them."""
    new = replace(run, models=train_classifiers(run.enrolment, run.settings), revision=new_token())
    for state in states:
        write_state(new, replace(state, tensors={}, signature=""))
    new.commit()
    return new

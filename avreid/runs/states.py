"""Adapted states: one file for each method, beside the enrolled models and never over them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import torch

from avreid._internal.storage import write_atomically
from avreid._internal.tensors import State, join, part
from avreid.runs.journal import Journal
from avreid.runs.migrations import FORMAT
from avreid.runs.record import file_mode, reporting_damage, require_known_format
from avreid.runs.run import Run
from avreid.runs.tensor_files import seal, unseal


@dataclass(frozen=True)
class SavedState:
    method: str
    steps: int
    journal: Journal
    # Tensors in named parts, such as `method`, and what they are valid for: see `signature`.
    tensors: State
    # In format 1, a digest.
    signature: dict[str, Any] | str

    def journal_only(self, people: Iterable[str]) -> SavedState:
        """What still holds once the classifiers have changed, and these people are left."""
        return replace(self, journal=self.journal.among(people), tensors={}, signature={})


def state_path(run: Run, method: str) -> Path:
    return run.folder / f"adapted-{quote(method, safe='')}-{run.revision}.safetensors"


def state_paths(run: Run) -> list[Path]:
    return sorted(run.folder.glob(f"adapted-*-{run.revision}.safetensors"))


def saved_states(run: Run) -> list[SavedState]:
    return [read_state(path) for path in state_paths(run)]


def write_state(run: Run, state: SavedState) -> None:
    """Needs the run's lock."""
    index, rows = state.journal.pack()
    record = {
        "format": FORMAT,
        "method": state.method,
        "steps": state.steps,
        "signature": state.signature,
        "journal": index,
    }
    tensors = join({"adapted": state.tensors, "journal": rows})
    tensors["record"] = torch.frombuffer(bytearray(json.dumps(record).encode()), dtype=torch.uint8)
    content = seal(tensors)
    write_atomically(state_path(run, state.method), content, mode=file_mode(run.folder))


def read_state(path: Path) -> SavedState:
    content = path.read_bytes()
    with reporting_damage(str(path), " `avreid reset RUN` goes back to the enrolled state."):
        tensors = unseal(content)
        record = json.loads(tensors["record"].numpy().tobytes())
        require_known_format(record, path, "state")
        journal = Journal.unpack(record["journal"], part(tensors, "journal"))
        return SavedState(
            record["method"],
            record["steps"],
            journal,
            part(tensors, "adapted"),
            record["signature"],
        )

"""Adapted states: one file for each method, beside the enrolled models and never over them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import torch
from safetensors import SafetensorError
from safetensors.torch import load

from avreid._internal.storage import write_atomically
from avreid._internal.tensors import State, join, part, to_bytes
from avreid.errors import RunError
from avreid.runs.journal import Journal
from avreid.runs.run import Run

FORMAT = 1


@dataclass(frozen=True)
class SavedState:
    method: str
    steps: int
    journal: Journal
    # The method's own tensors, and a digest of the settings that they are valid for.
    tensors: State
    signature: str


def state_path(run: Run, method: str) -> Path:
    return run.folder / f"adapted-{quote(method, safe='')}-{run.revision}.safetensors"


def state_paths(run: Run) -> list[Path]:
    return sorted(run.folder.glob(f"adapted-*-{run.revision}.safetensors"))


def write_state(run: Run, state: SavedState) -> str:
    """Returns the file's digest. Needs the run's lock."""
    index, rows = state.journal.pack()
    record = {
        "format": FORMAT,
        "method": state.method,
        "steps": state.steps,
        "signature": state.signature,
        "journal": index,
    }
    tensors = join({"adapted": state.tensors, "journal": rows})
    tensors["record"] = torch.tensor(list(json.dumps(record).encode()), dtype=torch.uint8)
    tensors["checksum"] = _checksum(tensors)
    content = to_bytes(tensors)
    write_atomically(state_path(run, state.method), content)
    return hashlib.sha256(content).hexdigest()


def read_state(path: Path) -> tuple[SavedState, str]:
    """The state, and the file's digest."""
    content = path.read_bytes()
    try:
        tensors = load(content)
        if not torch.equal(tensors.pop("checksum"), _checksum(tensors)):
            raise ValueError("it does not match its checksum")
        record = json.loads(tensors["record"].numpy().tobytes())
        if record["format"] != FORMAT:
            raise RunError(
                f"{path} has state format {record['format']}; this avreid reads {FORMAT}. Upgrade"
                " avreid."
            )
        journal = Journal.unpack(record["journal"], part(tensors, "journal"))
        state = SavedState(
            record["method"],
            record["steps"],
            journal,
            part(tensors, "adapted"),
            record["signature"],
        )
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise RunError(
            f"{path} is damaged ({error}). `avreid reset RUN` goes back to the enrolled state."
        ) from error
    return state, hashlib.sha256(content).hexdigest()


def _checksum(tensors: State) -> torch.Tensor:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        flat = tensors[name].detach().cpu().contiguous().flatten()
        digest.update(
            name.encode() + (flat.view(torch.uint8).numpy().tobytes() if len(flat) else b"")
        )
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)

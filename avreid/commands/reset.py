"""The `reset` verb."""

from avreid._internal.storage import user_path
from avreid.runs.record import locked
from avreid.runtime.outputs import StrPath


def reset(run: StrPath) -> int:
    """Go back to the enrolled state. Returns how many adapted states were deleted."""
    with locked(run):
        paths = list(user_path(run).glob("adapted-*.safetensors"))
        for path in paths:
            path.unlink()
    return len(paths)

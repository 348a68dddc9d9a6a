"""The `load` verb."""

from avreid.config import Config, Overrides
from avreid.runs.recogniser import Recogniser
from avreid.runs.run import open_run
from avreid.runtime.outputs import StrPath
from avreid.runtime.variants import MethodSpec


def load(
    run: StrPath,
    *,
    method: MethodSpec | None = None,
    fresh: bool = False,
    config: Config = None,
    overrides: Overrides = None,
) -> Recogniser:
    """Open a run for live use. It resumes from the method's saved state, unless `fresh`."""
    return Recogniser(open_run(run, config, overrides, whole_files=True), method, fresh=fresh)

"""Where a call from Python writes when it is given no output folder."""

import atexit
import shutil
import tempfile
from pathlib import Path

from avreid.config import Settings
from avreid.runtime.outputs import FolderKind, StrPath


def output_folder(
    kind: FolderKind, output: StrPath | None, overwrite: bool, settings: Settings
) -> Path:
    """A private temporary folder that goes when Python exits, unless one is asked for.

    Logs are meant to be read later and a cluster needs shared storage, so those count as asking.
    """
    asked = settings.logger or settings.wandb.mode == "offline" or settings.cluster
    if output is None and not asked:
        scratch = tempfile.mkdtemp(prefix="avreid-temporary-")
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        output = Path(scratch, kind.default)
    return kind.choose(output, overwrite)

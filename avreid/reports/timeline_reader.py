"""Reading back what `identify` or `diarize` wrote."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from avreid.errors import RunError
from avreid.runtime.outputs import plain_text

_TEXT = ("path", "person", "stranger", "status", "seen", "heard")


def read_sources(folder: Path) -> dict[str, Any]:
    """sources.json: the names that were `enrolled`, and the `recordings` that were read."""
    try:
        record: dict[str, Any] = json.loads((folder / "sources.json").read_bytes())
        return {key: record[key] for key in ("enrolled", "recordings")}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RunError(
            f"{folder} is not a whole output of this avreid's `identify` or `diarize`: its"
            " sources.json is missing or damaged."
        ) from error


def read_output_table(folder: Path, name: str) -> pd.DataFrame:
    """One of its CSV files, with names as they were enrolled."""
    try:
        converters = dict.fromkeys(_TEXT, plain_text)
        return pd.read_csv(folder / f"{name}.csv", converters=converters, keep_default_na=False)
    except (OSError, ValueError) as error:
        raise RunError(f"Cannot read {folder / name}.csv: {error}") from error

"""Older run formats, brought up to date in memory. The files change only when the run does.

A new optional field needs no new format. Any other change raises `FORMAT`, and adds a step here
and a run to tests/data. That includes a new setting whose default would change older runs.
"""

from collections import Counter
from pathlib import Path
from typing import Any

from safetensors import safe_open

from avreid._internal.storage import value_digest
from avreid.config import Settings, worth_remembering
from avreid.config.parsing import read_yaml
from avreid.modality import MODALITIES

FORMAT = 2


def migrate(record: dict[str, Any], root: Path) -> dict[str, Any]:
    for step in _STEPS[record["format"] - 1 :]:
        record = step(record, root)
    return record


def _from_format_1(record: dict[str, Any], root: Path) -> dict[str, Any]:
    """It kept every setting in settings.yaml, and its features in the classifiers' file."""
    defaults = read_yaml(Path(__file__).with_name("format_1_defaults.yaml"))
    settings = worth_remembering(read_yaml(root / "settings.yaml"), defaults)
    features = f"models-{record['revision']}.safetensors"
    with safe_open(root / features, "np") as file:
        for modality in MODALITIES:
            # It took features for counts wherever none was negative.
            rows = file.get_tensor(f"{modality}.enrolment.rows")
            settings.setdefault(modality, {}).setdefault("counts", bool((rows >= 0).all()))
    # It did not mark what `enrol` added from one of `fit`'s own files.
    most, seen, enrolment = str(settings["segments"]["enrol"]), Counter[str](), []
    for entry in record["enrolment"]:
        recording = entry["recording"]
        seen[recording["person"]] += 1
        added = most != "all" and seen[recording["person"]] > int(most)
        enrolment.append(entry | {"recording": recording | ({"split": "enrol"} if added else {})})
    return record | {"settings": settings, "features": features, "enrolment": enrolment}


_STEPS = (_from_format_1,)


def format_1_signature(digest: str, now: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """A format 1 state has only a digest. If that fits `settings`, say what it stood for."""
    options = {kind: settings.options.get(kind) for kind in ("methods", "rho", "fusion")}
    for version in (now["method version"], None):
        if digest == value_digest(
            [settings.adapt.rho, settings.adapt.fusion, options, (version, 1)]
        ):
            return {"method version": version, "settings": {}}
    return {}

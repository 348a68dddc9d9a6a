"""Checks on settings that their types cannot express."""

import re
from dataclasses import fields, is_dataclass
from typing import Any

from avreid.config.schema import PLUGIN_KINDS, Settings
from avreid.errors import SettingsError, choices

MAX_LAYERS = 16
MAX_STEPS = 20_000_000


def check_settings(settings: Settings) -> None:
    _check_fields(settings, "")
    enrol = settings.segments.enrol
    if enrol != "all" and not (isinstance(enrol, int) and enrol > 0):
        raise SettingsError(f"segments.enrol must be a count above 0, or all; got {enrol}.")
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", settings.device):
        raise SettingsError(f"device must be cpu, cuda, cuda:N or mps; got {settings.device}.")
    if (
        settings.stream.kind == "long"
        and settings.stream.length * settings.stream.orders > MAX_STEPS
    ):
        raise SettingsError(
            f"stream.length times stream.orders is over the limit of {MAX_STEPS:,}."
        )
    for key in ("audio_layers", "video_layers"):
        if not 1 <= len(getattr(settings.train, key)) <= MAX_LAYERS:
            raise SettingsError(f"train.{key} must list 1 to {MAX_LAYERS} layer sizes.")
    for kind, plugins in settings.options.items():
        if kind not in PLUGIN_KINDS:
            raise SettingsError(f"Unknown setting options.{kind}. {choices(kind, PLUGIN_KINDS)}")
        if not isinstance(plugins, dict) or not all(isinstance(p, dict) for p in plugins.values()):
            raise SettingsError(f"Write a plugin's setting as options.{kind}.PLUGIN.KEY=VALUE.")


def _check_fields(section: Any, prefix: str) -> None:
    for entry in fields(section):
        key, value = prefix + entry.name, getattr(section, entry.name)
        if is_dataclass(value):
            _check_fields(value, f"{key}.")
        if isinstance(value, list) and any(isinstance(item, list | dict) for item in value):
            raise SettingsError(f"{key} must be a flat list.")
        if "between" in entry.metadata:
            low, high = entry.metadata["between"]
            if not all(low <= v <= high for v in (value if isinstance(value, list) else [value])):
                raise SettingsError(f"{key} must be from {low:g} to {high:g}; got {value}.")
        if "one_of" in entry.metadata and value not in entry.metadata["one_of"]:
            known = [choice or "null" for choice in entry.metadata["one_of"]]
            raise SettingsError(f"{key} cannot be {value}. {choices(value, known)}")

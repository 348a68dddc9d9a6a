"""Typed settings: presets, YAML files and `key=value` overrides."""

from avreid.config.loading import (
    Config,
    Overrides,
    dump_settings,
    inherit_settings,
    load_settings,
    override,
    worth_remembering,
)
from avreid.config.schema import MAX_PEOPLE, Settings

__all__ = [
    "MAX_PEOPLE",
    "Config",
    "Overrides",
    "Settings",
    "dump_settings",
    "inherit_settings",
    "load_settings",
    "override",
    "worth_remembering",
]

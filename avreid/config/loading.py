"""Layers of settings merged onto the schema."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from avreid._internal.storage import user_path
from avreid.config.parsing import merge, nested, parse_word, read_yaml
from avreid.config.schema import PLUGIN_KINDS, Settings
from avreid.errors import SettingsError, choices, listing

Source = str | PathLike[str]
Config = Source | Sequence[Source] | None
Overrides = Sequence[str] | Mapping[str, Any] | None

PRESETS = Path(__file__).parent / "presets"
# These send data somewhere or describe one machine, so a run folder has no say in them.
NOT_INHERITED = ("wandb", "logger", "cluster", "device", "workers")
# These decide a run's segments, features, classifiers and saved states.
DEFINING = (
    *("data", "segments", "audio", "video", "train", "options", "seed"),
    *("adapt.rate", "adapt.rho", "adapt.fusion", "identify.method"),
)
# Where pydantic would quote a pattern, or half of a union.
_RULES = {"segments.enrol": "be a count above 0, or all", "device": "be cpu, cuda, cuda:N or mps"}


def load_settings(
    config: Config = None, overrides: Overrides = None, base: Settings | None = None
) -> Settings:
    """`base` or the defaults, then each preset or YAML file, then the overrides."""
    sources = [config] if isinstance(config, str | PathLike) else list(config or [])
    layers = [layer for source in sources for layer in _layers(source, Path(), ())]
    if isinstance(overrides, Mapping):
        layers.append(nested(overrides))
    else:
        words = [overrides] if isinstance(overrides, str) else overrides or []
        layers += [nested(parse_word(word)) for word in words]
    return _merge(base or Settings(), [_anchor_paths(layer) for layer in layers])


def override(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    return load_settings(overrides=changes, base=settings)


def worth_remembering(
    values: dict[str, Any], defaults: dict[str, Any] | None = None, section: str = ""
) -> dict[str, Any]:
    """What a run stores of `values`: the settings that define it, and any others that were chosen.

    The rest follow the defaults of whichever avreid opens the run.
    """
    defaults = asdict(Settings()) if defaults is None else defaults
    kept = {}
    for key, value in values.items():
        if section + key in DEFINING:
            kept[key] = value
        elif isinstance(value, dict) and key not in NOT_INHERITED:
            if chosen := worth_remembering(value, defaults.get(key, {}), f"{key}."):
                kept[key] = chosen
        elif value != defaults.get(key) and section + key not in NOT_INHERITED:
            kept[key] = value
    return kept


def inherit_settings(remembered: dict[str, Any]) -> Settings:
    """The settings that a run remembers, less those that it may not decide."""
    layer = {key: value for key, value in nested(remembered).items() if key not in NOT_INHERITED}
    return _merge(Settings(), [layer])


def dump_settings(settings: Settings) -> str:
    return yaml.safe_dump(nested(asdict(settings)), sort_keys=False, allow_unicode=True)


def _layers(source: Source, folder: Path, parents: tuple[Path, ...]) -> list[dict[str, Any]]:
    presets = {path.stem: path for path in PRESETS.glob("*.yaml")}
    path = presets.get(str(source), (folder / user_path(source)).resolve())
    if not path.is_file():
        raise SettingsError(
            f"{source} is neither a file nor a preset ({listing(sorted(presets))})."
        )
    if path in parents:
        raise SettingsError(f"{path} extends itself.")
    layer = nested(read_yaml(path))
    parent = layer.pop("extends", None)
    return [*(_layers(str(parent), path.parent, (*parents, path)) if parent else []), layer]


def _anchor_paths(layer: dict[str, Any], section: str = "") -> dict[str, Any]:
    """Make paths absolute, so that a run works from any folder."""
    anchored = dict(layer)
    for key, value in layer.items():
        if isinstance(value, dict):
            anchored[key] = _anchor_paths(value, section or key)
        elif isinstance(value, str):
            path = user_path(value)
            is_folder = key == "dir" and section != "options"
            if is_folder or (key == "file" and path.is_file()):
                anchored[key] = os.path.abspath(path)  # noqa: PTH100 (a link's name matters)
    return anchored


def _merge(base: Settings, layers: Iterable[dict[str, Any]]) -> Settings:
    values = asdict(base)
    sections = {key for key, value in values.items() if isinstance(value, dict)}
    for layer in layers:
        for key in sections & layer.keys():
            if not isinstance(layer[key], dict | None):
                raise SettingsError(f"{key} is a section, not a value. Set {key}.KEY=VALUE.")
        values = merge(values, {k: v for k, v in layer.items() if v or k not in sections})
    try:
        settings = Settings(**values)
    except ValidationError as error:
        raise SettingsError(_explain(error.errors()[0])) from error
    for kind in settings.options.keys() - PLUGIN_KINDS:
        raise SettingsError(f"Unknown setting options.{kind}. {choices(kind, PLUGIN_KINDS)}")
    return settings


def _explain(fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors, in the words of the command line."""
    *section, _ = path = fault["loc"][:2]
    key, given = ".".join(map(str, path)), fault["input"]
    if fault["type"] == "unexpected_keyword_argument":
        known = asdict(getattr(Settings(), section[0]) if section else Settings())
        return f"Unknown setting {key}. {choices(key, ('.'.join([*section, k]) for k in known))}"
    if path[0] == "options":
        return f"Write a plugin's setting as {key}.PLUGIN.KEY=VALUE."
    if isinstance(given, dict):
        return f"{key} takes a single value; got {given}."
    if fault["type"] == "literal_error":
        known_values = re.findall("'(.*?)'", fault["ctx"]["expected"])
        return f"{key} cannot be {given}. {choices(str(given), known_values)}"
    rule = _RULES.get(key) or re.sub(r"^\w+ should| after validation.*", "", fault["msg"]).strip()
    return f"{key} must {rule}; got {given}."

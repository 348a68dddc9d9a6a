"""Layers of settings merged onto the schema."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from avreid._internal.storage import user_path
from avreid.config.checks import check_settings
from avreid.config.parsing import combine, nested, parse_word, read_yaml
from avreid.config.schema import Settings
from avreid.errors import SettingsError, choices, listing

Source = str | PathLike[str]
Config = Source | Sequence[Source] | None
Overrides = Sequence[str] | Mapping[str, Any] | None

PRESETS = Path(__file__).parent / "presets"
# These send data somewhere or describe one machine, so a run folder has no say in them.
NOT_INHERITED = ("wandb", "cluster", "device", "workers")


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


def inherit_settings(path: Path) -> Settings:
    """The settings that a run folder remembers, less those that it may not decide."""
    remembered = nested(read_yaml(path))
    return _merge(Settings(), [{k: v for k, v in remembered.items() if k not in NOT_INHERITED}])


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
    for layer in layers:
        values = combine(values, _fit_to(asdict(Settings()), layer, ""))
    try:
        merged = OmegaConf.merge(OmegaConf.structured(Settings), values)
        settings = cast(Settings, OmegaConf.to_object(merged))
    except OmegaConfBaseException as error:
        cause = str(error).splitlines()[0]
        raise SettingsError(f"Bad value for {error.full_key}: {cause}") from error
    if str(settings.segments.enrol).isdecimal():
        settings.segments.enrol = int(settings.segments.enrol)
    check_settings(settings)
    return settings


def _fit_to(defaults: dict[str, Any], layer: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Refuse unknown keys, and take `a,b` for a list."""
    fitted = {}
    for key, value in layer.items():
        if key not in defaults:
            known = [prefix + name for name in defaults]
            raise SettingsError(f"Unknown setting {prefix}{key}. {choices(prefix + key, known)}")
        default = defaults[key]
        if isinstance(default, dict):
            if not isinstance(value, dict | None):
                raise SettingsError(f"{key} is a section, not a value. Set {key}.KEY=VALUE.")
            value = _fit_to(default, value or {}, f"{key}.") if default else value or {}
        elif isinstance(value, dict) or (isinstance(value, list) and not isinstance(default, list)):
            raise SettingsError(f"{prefix}{key} takes a single value; got {value}.")
        elif isinstance(default, list) and not isinstance(value, list):
            value = [] if value is None else [item.strip() for item in str(value).split(",")]
        fitted[key] = value
    return fitted

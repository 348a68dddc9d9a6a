"""YAML and `key=value` words to plain dictionaries.

Values stay text until the schema gives them a type, so `007` and `no` survive as names.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import yaml

from avreid._internal.storage import read_text
from avreid.errors import SettingsError

MAX_BYTES = 1_000_000
MAX_DEPTH = 8
_NULLS = ("", "~", "null", "Null", "NULL", "None")


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        text = read_text(path, MAX_BYTES)
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read the settings in {path}: {error}") from error
    # Settings that are pasted from a web page hold no-break spaces.
    content = _parse(text.replace("\u00a0", " "), str(path)) or {}
    if not isinstance(content, dict):
        raise SettingsError(f"{path} must hold `key: value` lines.")
    return content


def parse_word(word: str) -> dict[str, Any]:
    key, equals, text = (part.strip() for part in word.partition("="))
    if not equals or not key:
        raise SettingsError(f"Expected key=value, got {word!r}.")
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    if text.startswith("[") or quoted:
        return {key: _parse(text, key)}
    return {key: None if text in _NULLS else text}


def nested(value: Any, key: str = "", depth: int = 0) -> Any:
    """Plain data in which dotted keys have become sections."""
    if depth > MAX_DEPTH:
        raise SettingsError(f"Settings nest at most {MAX_DEPTH} deep; {key[:80]} is deeper.")
    if isinstance(value, Mapping):
        parts = []
        for name, item in value.items():
            head, dot, rest = str(name).partition(".")
            inner = nested({rest: item} if dot else item, f"{key}.{head}".lstrip("."), depth + 1)
            parts.append({head: inner})
        flat = {head: inner for part in parts for head, inner in part.items()}
        return flat if len(flat) == len(parts) else merge(*parts)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays, as a sweep makes them.
        return nested(value.tolist(), key, depth + 1)
    if isinstance(value, list | tuple):
        return [nested(item, key, depth + 1) for item in value]
    if isinstance(value, str | Path):
        # OmegaConf would run these: they can read the environment and import modules.
        if "${" in str(value) or value == "???":
            raise SettingsError(f"{key} holds ${{...}} or ???. Settings are plain values only.")
        return str(value)
    return value


def merge(*layers: dict[str, Any]) -> dict[str, Any]:
    """Nested dictionaries as one; the last wins."""
    from omegaconf import OmegaConf  # `--help` need not wait for it.

    try:
        return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.merge({}, *layers)))
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise SettingsError(f"Cannot use the settings {layers[-1]!s:.200}: {cause}.") from error


def _parse(text: str, origin: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise SettingsError(f"{origin}: settings nest at most {MAX_DEPTH} deep.")
            if isinstance(event, yaml.AliasEvent):
                raise SettingsError(f"{origin}: YAML aliases (*{event.anchor}) are not allowed.")
        return _plain(yaml.compose(text, yaml.BaseLoader), origin)
    except yaml.YAMLError as error:
        raise SettingsError(f"{origin} is not valid YAML: {error}") from error


def _plain(node: yaml.Node | None, origin: str) -> Any:
    if isinstance(node, yaml.MappingNode):
        mapping = {}
        for key, value in node.value:
            if (name := str(key.value)) in mapping:
                raise SettingsError(
                    f"{origin}, line {key.start_mark.line + 1}: {name} is set twice."
                )
            mapping[name] = _plain(value, origin)
        return mapping
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, origin) for item in node.value]
    if isinstance(node, yaml.ScalarNode) and (node.style or node.value not in _NULLS):
        return node.value
    return None

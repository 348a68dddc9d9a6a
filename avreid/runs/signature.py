"""What a saved state's tensors depend on, besides the run's revision."""

from operator import attrgetter
from typing import Any

from avreid.adaptation.adapter import Adapter
from avreid.runtime.registry import Plugin, find

_SETTINGS = (
    *("adapt.rate", "adapt.rho", "adapt.fusion", "seed"),
    *("video.average", "audio.counts", "video.counts"),
)


def signature(adapter: Adapter) -> dict[str, Any]:
    settings = adapter.setup.settings
    values = {key: attrgetter(key)(settings) for key in _SETTINGS}
    values["options"] = _as_text(settings.options_of("methods", adapter.plugin.name))
    for kind in ("rho", "fusion"):
        plugin = find(kind, getattr(settings.adapt, kind))
        given = {name: _as_text(v) for name, v in settings.options.get(kind, {}).items()}
        values[kind] = [given, _version(plugin, plugin.factory)]
    return {"method version": _version(adapter.plugin, adapter.method), "settings": values}


def same_settings(saved: dict[str, Any], now: dict[str, Any]) -> bool:
    """Whether two signatures differ in the version at most. A missing key is no difference."""
    return bool(saved) and all(now["settings"].get(k, v) == v for k, v in saved["settings"].items())


def _as_text(options: dict[str, Any]) -> dict[str, str]:
    """So that 64 from Python equals "64" from the command line."""
    return {key: str(value) for key, value in options.items()}


def _version(plugin: Plugin, owner: Any) -> Any:
    # A release of avreid alone is no reason to rebuild states.
    return getattr(owner, "version", None if plugin.package == "avreid" else plugin.package_version)

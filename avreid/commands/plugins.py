"""The `plugins` verb."""

import inspect
from dataclasses import dataclass

from avreid.config.schema import PLUGIN_KINDS
from avreid.errors import PluginError
from avreid.runtime.registry import find, installed, package_of


@dataclass(frozen=True)
class Listed:
    name: str
    kind: str
    package: str
    summary: str


def plugins() -> list[Listed]:
    """Every installed plugin. One that cannot be used says why in place of its summary."""
    listed = []
    for kind in PLUGIN_KINDS:
        for point in sorted(installed(kind), key=lambda point: point.name):
            try:
                summary = (inspect.getdoc(find(kind, point.name).factory) or "").partition("\n")[0]
            except PluginError as error:
                summary = f"Unusable: {error}"
            listed.append(Listed(point.name, kind, package_of(point), summary))
    return listed

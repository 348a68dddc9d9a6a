"""A method with its options: `kld`, `kld:rho=slides,rate=0.002`, or in Python a class."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from avreid.config import Settings
from avreid.config.parsing import parse_word
from avreid.errors import SettingsError
from avreid.runtime.registry import Plugin, find, locate


@dataclass(frozen=True)
class Variant:
    label: str  # what results call it
    plugin: Plugin
    options: Mapping[str, Any]

    def all_options(self, settings: Settings) -> dict[str, Any]:
        """Its own, over those of `options.methods`."""
        return settings.options_of("methods", self.plugin.name) | dict(self.options)


# A label, a class, or a `functools.partial` of a class with its options.
MethodSpec = str | Callable[..., Any] | Variant


def variant_of(method: MethodSpec) -> Variant:
    if isinstance(method, Variant):
        return method
    if isinstance(method, str):
        name, _, rest = method.partition(":")
        words = [word.strip() for word in rest.split(",") if word.strip()]
        plugin = find("methods", name.strip())
        options = {key: value for word in words for key, value in parse_word(word).items()}
        if len(options) < len(words):
            raise SettingsError(f"The method {method} sets an option twice.")
    else:
        factory, options = method, {}
        if isinstance(method, partial) and not method.args:
            factory, options = method.func, method.keywords
        if not callable(factory) or not hasattr(factory, "__name__"):
            raise SettingsError(
                f"A method is a name or a class, and not an instance of {type(method).__name__}."
                " Give a class its options with functools.partial(Class, option=value)."
            )
        plugin = _uninstalled(factory)
        words = [f"{key}={getattr(value, '__name__', value)}" for key, value in options.items()]
    return Variant(plugin.name + ":" * bool(words) + ",".join(words), plugin, options)


def checked_variants(
    methods: MethodSpec | Sequence[MethodSpec], settings: Settings
) -> list[Variant]:
    """The methods, each once, after checking their names and options."""
    variants: dict[str, Variant] = {}
    given: list[Any] = _rejoined(methods) if isinstance(methods, list | tuple) else [methods]
    for variant in map(variant_of, given):
        variant.plugin.checked_options(variant.all_options(settings))
        for kind in ("rho", "fusion") if variant.plugin.package == "avreid" else ():
            if isinstance(name := variant.options.get(kind), str) and name[:1].isalpha():
                locate(kind, name)
        if variants.setdefault(variant.label, variant).plugin.factory is not variant.plugin.factory:
            raise SettingsError(f"Two different methods are called {variant.label}. Rename one.")
    if not variants:
        raise SettingsError("No method is named.")
    baseline = settings.report.baseline
    if baseline != "base" and baseline not in variants:
        raise SettingsError(f"report.baseline={baseline} is not among {', '.join(variants)}.")
    return list(variants.values())


def _rejoined(methods: Sequence[MethodSpec]) -> list[Any]:
    """A list in the settings was split at every comma, those between a method's options too."""
    joined: list[Any] = []
    for method in methods:
        is_option = isinstance(method, str) and "=" in method.partition(":")[0]
        if is_option and joined and isinstance(joined[-1], str):
            joined[-1] += f",{method}"
        else:
            joined.append(method)
    return joined


@cache
def _uninstalled(factory: Callable[..., Any]) -> Plugin:
    return Plugin("methods", factory.__name__, factory.__module__, "", factory)

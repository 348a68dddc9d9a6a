"""Finding plugins by name through entry points, and building them from their settings."""

import inspect
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from avreid.config.schema import PLUGIN_KINDS, Settings
from avreid.errors import AvreidError, PluginError, choices

# A factory that names one of these parameters is handed it; they are not settings.
SUPPLIED = ("resources", "setup")


@dataclass(frozen=True)
class Plugin:
    kind: str
    name: str
    package: str
    package_version: str
    factory: Callable[..., Any]

    def __str__(self) -> str:
        return f"{self.kind} plugin {self.name} (from {self.package})"

    def checked_options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every setting of the factory, typed by its annotation, with defaults filled in."""
        parameters = self.parameters
        settable = {
            name: parameter
            for name, parameter in parameters.items()
            if name not in SUPPLIED
            and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        }
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        for key in given:
            if key in SUPPLIED or (key not in settable and not takes_any):
                raise PluginError(f"The {self} has no setting {key}. {choices(key, settable)}")
        options = dict(given)
        for key, parameter in settable.items():
            if key in given:
                options[key] = self._typed(parameter, given[key])
            elif parameter.default is parameter.empty:
                raise PluginError(
                    f"The {self} needs options.{self.kind}.{self.name}.{key}. A plugin is a class"
                    " or a factory, and its parameters are its settings."
                )
            else:
                options[key] = parameter.default
        return options

    def build(self, options: Mapping[str, Any], **supplied: Any) -> Any:
        wanted = {name: value for name, value in supplied.items() if name in self.parameters}
        with self.blamed():
            return self.factory(**self.checked_options(options), **wanted)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn whatever the plugin raises into an error that names it."""
        try:
            yield
        except AvreidError, MemoryError:
            raise
        except Exception as error:
            raise PluginError(f"The {self} failed: {type(error).__name__}: {error}") from error

    def require(self, condition: Any, fault: str) -> None:
        if not condition:
            raise PluginError(f"The {self} {fault}.")

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        with self.blamed():
            return parameters_of(self.factory)

    def _typed(self, parameter: inspect.Parameter, value: Any) -> Any:
        import pydantic  # Slow to import, and most runs set no plugin option.

        annotation = parameter.annotation
        if annotation is parameter.empty or isinstance(annotation, str | ForwardRef):
            known = parameter.default not in (parameter.empty, None)
            annotation = type(parameter.default) if known else Any
        try:
            return pydantic.TypeAdapter(annotation).validate_python(value)
        except pydantic.ValidationError as error:
            key = f"options.{self.kind}.{self.name}.{parameter.name}"
            raise PluginError(f"{key}={value}: {error.errors()[0]['msg']}.") from error


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """An annotation is left unresolved if it names a type that only a type checker imports."""
    try:
        return dict(inspect.signature(function, eval_str=True).parameters)
    except NameError:
        return dict(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)


def find(kind: str, name: str) -> Plugin:
    """Import one plugin, and no other."""
    return _load(kind, locate(kind, name))


def locate(kind: str, name: str) -> EntryPoint:
    """The entry point behind a name, without importing it."""
    known = installed(kind)
    matches = [point for point in known if point.name == name]
    if not matches:
        raise PluginError(f"Unknown {kind} plugin {name}. {choices(name, {p.name for p in known})}")
    if len(matches) > 1:
        packages = " and ".join(sorted(package_of(point) for point in matches))
        raise PluginError(f"Both {packages} provide the {kind} plugin {name}. Uninstall one.")
    return matches[0]


def check_names(settings: Settings, methods: Iterable[str] = ()) -> None:
    """Refuse a mistyped plugin name before any slow work."""
    features = {"audio_features": settings.audio, "video_features": settings.video}
    for kind, name in (
        *((kind, chosen.features) for kind, chosen in features.items() if not chosen.precomputed),
        ("detectors", settings.video.detector),
        ("segmenters", settings.conversation.segmenter),
        ("trackers", settings.conversation.tracker),
        ("linkers", settings.conversation.linker),
        ("rho", settings.adapt.rho),
        ("fusion", settings.adapt.fusion),
        *(("methods", method.partition(":")[0].strip()) for method in methods),
        *((kind, name) for kind, named in settings.options.items() for name in named),
    ):
        locate(kind, name)


@cache
def _all_entry_points() -> tuple[EntryPoint, ...]:
    """Read once: each scan opens a file in every installed package."""
    points = entry_points()
    return tuple(point for kind in PLUGIN_KINDS for point in points.select(group=f"avreid.{kind}"))


def installed(kind: str) -> list[EntryPoint]:
    return [point for point in _all_entry_points() if point.group == f"avreid.{kind}"]


def package_of(point: EntryPoint) -> str:
    return point.dist.name if point.dist else "an unknown package"


@cache
def _load(kind: str, point: EntryPoint) -> Plugin:
    try:
        factory = point.load()
    except (Exception, SystemExit) as error:
        raise PluginError(
            f"The {kind} plugin {point.name} (from {package_of(point)}) cannot be imported: "
            f"{type(error).__name__}: {error}"
        ) from error
    version = point.dist.version if point.dist else ""
    return Plugin(kind, point.name, package_of(point), version, factory)

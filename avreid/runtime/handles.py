"""What a caller hands through to Lightning. Importing this does not import Lightning."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from avreid.errors import SettingsError, choices

if TYPE_CHECKING:
    from lightning import Callback
    from lightning.pytorch.loggers import Logger

type Callbacks = Callback | Sequence[Callback] | None
type Loggers = Logger | Sequence[Logger] | None
type TrainerOptions = Mapping[str, Any] | None


@dataclass(frozen=True)
class Handles:
    """Callbacks, loggers and further arguments for every Trainer of one command."""

    callbacks: Sequence[Callback] = ()
    loggers: Sequence[Logger] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    # The callbacks that remember a best score, each with its attributes as they were given.
    _initial: Sequence[tuple[Callback, dict[str, Any]]] = ()

    @classmethod
    def of(cls, callbacks: Callbacks, logger: Loggers, trainer: TrainerOptions) -> Self:
        """From a verb's keywords."""
        if not (callbacks or logger or trainer):
            return cls()
        from lightning import Callback, Trainer
        from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
        from lightning.pytorch.loggers import Logger

        options, known = dict(trainer or {}), inspect.signature(Trainer).parameters
        for key in options.keys() - known:
            raise SettingsError(f"Lightning's Trainer takes no {key}. {choices(key, known)}")
        given = _listed(Callback, "callbacks", callbacks, options.pop("callbacks", None))
        loggers = _listed(Logger, "logger", logger, options.pop("logger", None))
        scoring = [c for c in given if isinstance(c, EarlyStopping | ModelCheckpoint)]
        return cls(given, loggers, options, [(c, deepcopy(vars(c))) for c in scoring])

    @property
    def serial(self) -> bool:
        """Callbacks and loggers keep state, and expect one Trainer at a time."""
        return bool(self.callbacks or self.loggers)

    def adding(self, *callbacks: Callback, loggers: Iterable[Logger] = ()) -> Self:
        return replace(
            self, callbacks=[*self.callbacks, *callbacks], loggers=[*self.loggers, *loggers]
        )

    def rewind(self) -> None:
        """Or one model's best score would stop the next model, and replace its checkpoint."""
        for callback, attributes in self._initial:
            vars(callback).update(deepcopy(attributes))


NO_HANDLES = Handles()


def _listed(kind: type, keyword: str, *given: Any) -> list[Any]:
    groups = (value if isinstance(value, list | tuple) else [value] for value in given if value)
    items = [item for group in groups for item in group]
    for item in items:
        if not isinstance(item, kind):
            raise SettingsError(f"{keyword}= takes Lightning {kind.__name__}s; got {item!r}.")
    return items

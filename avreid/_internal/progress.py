"""Progress reports. The library is silent; the CLI installs a display."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, int], AbstractContextManager[Advance]]

log = logging.getLogger("avreid")


@contextmanager
def _silent(description: str, total: int) -> Iterator[Advance]:
    yield lambda done: None


# A context variable, so that worker threads stay silent.
display: ContextVar[Display] = ContextVar("display", default=_silent)


def progress(description: str, total: int) -> AbstractContextManager[Advance]:
    """A bar of `total` units; the value it yields advances it."""
    return display.get()(description, total)

"""Messages, progress bars and tables. Users' text is never read as markup or control codes."""

import io
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from avreid._internal.progress import Advance, display, log
from avreid.reports.table import Table


def printable(text: object) -> str:
    return re.sub(
        r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]",
        lambda match: ascii(match[0])[1:-1],
        str(text),
    )


def say(text: object, *, error: bool = False) -> None:
    print(printable(text), file=sys.stderr if error else sys.stdout, flush=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        say("Warning: " * warning + record.getMessage(), error=warning)


def install() -> None:
    """Show the library's notes and progress."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    log.handlers = [_Notes()]
    log.setLevel(logging.INFO)
    log.propagate = False
    if sys.stderr.isatty():
        display.set(_bar)


@contextmanager
def _bar(description: str, total: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task = bars.add_task(description, total=total)
        yield lambda done: bars.advance(task, done)


def show(tables: Iterable[Table]) -> None:
    from rich import box, table
    from rich.console import Console
    from rich.text import Text

    # In a file or a pipe, no width is worth folding a row for.
    console = Console(width=None if sys.stdout.isatty() else 200)
    for source in tables:
        shown = table.Table(box=box.SIMPLE_HEAD, show_edge=False)
        for index, column in enumerate(source.columns):
            shown.add_column(
                Text(printable(column)),
                justify="left" if index < source.labels else "right",
                overflow="fold",
            )
        for row in source.rows:
            shown.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text(f"\n{printable(source.title)}", "bold"))
        console.print(shown)

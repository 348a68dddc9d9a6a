"""The program: its list of commands, and how errors end it."""

import os
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version as installed_version
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from avreid.cli import footage, people, research, terminal
from avreid.errors import AvreidError

app = typer.Typer(
    help="Recognise people by voice and appearance, with models that teach each other online.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        terminal.say(f"avreid {installed_version('avreid')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    terminal.install()


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        # Typer would bracket the positional words as one optional, repeated argument.
        arguments = (p for p in self.params if isinstance(p, TyperArgument))
        return ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]


# In the order of the help.
_COMMANDS: list[Callable[..., None]] = [
    *(footage.diarize, people.enrol, footage.identify, footage.live, footage.score),
    *(people.forget, people.refit, people.reset),
    *(research.demo, people.fit, research.adapt_test, research.benchmark),
    *(research.extract, research.train_extractor, research.plugins),
]
for _command in _COMMANDS:
    app.command(cls=_Command)(_command)


def main() -> None:
    # So that a terminated command clears its half-written folder away, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # By default idle threads spin, which makes a command many times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="avreid")
    except AvreidError as error:
        terminal.say(f"Error: {error.for_command_line}", error=True)
        sys.exit(1)
    except OSError as error:
        terminal.say(
            f"Error: {error.strerror or error}" + (f": {error.filename}" if error.filename else ""),
            error=True,
        )
        sys.exit(1)

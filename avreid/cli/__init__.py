"""The command line: a thin shell over the verbs. Nothing here imports torch."""

from avreid.cli.commands import main

__all__ = ["main"]

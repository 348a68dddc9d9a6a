"""The command line: a thin shell over the verbs. Nothing here imports torch."""

from avreid.cli.app import main

__all__ = ["main"]

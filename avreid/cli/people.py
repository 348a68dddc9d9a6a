"""The commands that make and change a run."""

from typing import TYPE_CHECKING, Annotated

import typer

import avreid
from avreid.cli import terminal
from avreid.cli.arguments import (
    Configs,
    Output,
    Overwrite,
    Words,
    parse,
    parse_enrolment,
    words,
)
from avreid.errors import SettingsError, counted
from avreid.runtime.outputs import RUN_FOLDER

if TYPE_CHECKING:
    from avreid.runs.run import Run


def enrol(
    given: Annotated[Words, words("RUN [PERSON MEDIA...]")] = None,
    people: Annotated[
        str | None, typer.Option(metavar="DATA", help="Everyone in a folder or manifest.")
    ] = None,
    from_output: Annotated[
        str | None,
        typer.Option("--from", metavar="OUT", help="Strangers that diarize or identify found."),
    ] = None,
    name: Annotated[
        Words, typer.Option(metavar="LABEL=NAME", help="As in stranger-1=alice. May be repeated.")
    ] = None,
    names: Annotated[
        str | None, typer.Option(metavar="FILE", help="Names, as the report saves them.")
    ] = None,
    voice_only: Annotated[
        bool, typer.Option("--voice-only", help="Ignore the picture, as for the wearer.")
    ] = False,
    face_only: Annotated[bool, typer.Option("--face-only", help="Ignore the sound.")] = False,
    config: Configs = None,
) -> None:
    """Add people to a run, or more material for them. A new run's default preset is deep."""
    if voice_only and face_only:
        raise SettingsError("--voice-only and --face-only leave nothing to enrol. Give one.")
    run, keywords = parse_enrolment(given, config, people, from_output, name, names)
    only = "audio" if voice_only else "video" if face_only else None
    changed = avreid.enrol(run, only=only, **keywords)  # type: ignore[arg-type]
    terminal.say(f"The run now knows {headcount(changed)}.")


def fit(
    given: Annotated[Words, words("DATA")] = None,
    output: Output = None,
    enrol: Annotated[
        str | None, typer.Option(metavar="CONDITION", help="Needed if there are several.")
    ] = None,
    config: Configs = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a run on DATA, a manifest or a folder."""
    [data], settings = parse("DATA", given, config)
    folder = RUN_FOLDER.choose(output, overwrite)
    run = avreid.fit(data, folder, enrol=enrol, overwrite=overwrite, **settings)
    terminal.say(f"Enrolled {headcount(run)}. The run is in {run.folder}")


def forget(given: Annotated[Words, words("RUN PERSON")] = None, config: Configs = None) -> None:
    """Erase a person from a run and from the cache."""
    (run, person), settings = parse("RUN PERSON", given, config)
    terminal.say(f"The run now knows {headcount(avreid.forget(run, person, **settings))}.")


def refit(given: Annotated[Words, words("RUN")] = None, config: Configs = None) -> None:
    """Rebuild a run from its recordings. Settings or a preset may change."""
    [run], settings = parse("RUN", given, config)
    terminal.say(f"Rebuilt the run, with {headcount(avreid.refit(run, **settings))}.")


def reset(run: Annotated[str, typer.Argument(metavar="RUN")]) -> None:
    """Delete a run's saved adaptation. Everyone stays enrolled."""
    parse("RUN", [run], None)
    terminal.say(f"Deleted {counted(avreid.reset(run), 'saved state')}.")


def headcount(run: Run) -> str:
    return counted(len(run.people), "person", "people")

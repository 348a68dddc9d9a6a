"""The commands that say who is seen and heard in footage."""

from typing import TYPE_CHECKING, Annotated

import typer

import avreid
from avreid.cli import terminal
from avreid.cli.arguments import (
    Configs,
    Fresh,
    Method,
    Output,
    Overwrite,
    Pictures,
    Save,
    Words,
    parse,
    words,
)
from avreid.cli.commentary import Commentary
from avreid.runtime.outputs import TIMELINE_FOLDER

if TYPE_CHECKING:
    from avreid.reports.timeline_files import Identified


def diarize(
    given: Annotated[Words, words("MEDIA...")] = None,
    output: Output = None,
    pictures: Pictures = False,
    config: Configs = None,
    overwrite: Overwrite = False,
) -> None:
    """Tell people apart in footage, with nobody enrolled. The default preset is deep."""
    media, settings = parse("MEDIA...", given, config)
    TIMELINE_FOLDER.choose(output, overwrite)
    _show_people(avreid.diarize(media, output, pictures=pictures, overwrite=overwrite, **settings))


def identify(
    given: Annotated[Words, words("RUN MEDIA...")] = None,
    output: Output = None,
    method: Method = None,
    save: Save = False,
    fresh: Fresh = False,
    pictures: Pictures = False,
    config: Configs = None,
    overwrite: Overwrite = False,
) -> None:
    """Name who is seen and who speaks when."""
    (run, *media), settings = parse("RUN MEDIA...", given, config, [method] if method else ())
    TIMELINE_FOLDER.choose(output, overwrite)
    found = avreid.identify(
        run,
        media,
        output,
        method=method,
        save=save,
        fresh=fresh,
        pictures=pictures,
        overwrite=overwrite,
        **settings,
    )
    _show_people(found)


def live(
    given: Annotated[Words, words("RUN [SOURCE]")] = None,
    output: Output = None,
    camera: Annotated[
        str, typer.Option(metavar="DEVICE", help="A name or number, or none.")
    ] = "default",
    microphone: Annotated[str, typer.Option(metavar="DEVICE", help="A name, or none.")] = "default",
    method: Method = None,
    save: Save = False,
    fresh: Fresh = False,
    config: Configs = None,
    overwrite: Overwrite = False,
) -> None:
    """Name people from a camera and microphone, until Ctrl-C.

    With SOURCE, replay that file at its own pace instead.
    """
    (run, *source), settings = parse("RUN [SOURCE]", given, config, [method] if method else ())
    TIMELINE_FOLDER.choose(output, overwrite)
    found = avreid.live(
        run,
        source[0] if source else None,
        output,
        camera=camera,
        microphone=microphone,
        on_update=Commentary(),
        method=method,
        save=save,
        fresh=fresh,
        overwrite=overwrite,
        **settings,
    )
    _show_people(found)


def score(
    output: Annotated[str, typer.Argument(metavar="OUT")],
    truth: Annotated[str, typer.Argument(metavar="TRUTH")],
) -> None:
    """Score an output against the truth. TRUTH is an RTTM or CSV file."""
    terminal.show(avreid.score(output, truth).tables())


def _show_people(found: Identified) -> None:
    from avreid.reports.timeline_files import totals_table

    if found.people.empty:
        terminal.say("No face was seen and no speech was heard.")
    else:
        terminal.show([totals_table(found)])
    terminal.say(f"\nOpen {found.folder / 'report.html'}; timeline.csv is beside it.")

"""The commands."""

import os
import signal
import sys
from dataclasses import replace
from importlib.metadata import version as installed_version
from typing import TYPE_CHECKING, Annotated

import typer

import avreid
from avreid.cli import terminal
from avreid.cli.arguments import (
    Configs,
    Fresh,
    Method,
    Methods,
    Output,
    Overwrite,
    Pictures,
    Save,
    Words,
    parse,
    parse_enrolment,
    words,
)
from avreid.cli.commentary import Commentary
from avreid.errors import AvreidError, SettingsError
from avreid.reports.table import Table, number
from avreid.runtime.outputs import BENCHMARK_FOLDER, RESULTS_FOLDER, RUN_FOLDER, TIMELINE_FOLDER

if TYPE_CHECKING:
    from avreid.reports.results import Results
    from avreid.reports.timeline_files import Identified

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


@app.command()
def demo(
    given: Annotated[Words, words("")] = None,
    output: Output = None,
    config: Configs = None,
    overwrite: Overwrite = False,
) -> None:
    """Make synthetic recordings, then fit and adapt-test on them."""
    _, settings = parse("", given, config)
    _show_results(avreid.demo(output, overwrite=overwrite, **settings), "synthetic data")


@app.command()
def fit(
    given: Annotated[Words, words("DATA")] = None,
    output: Output = None,
    enrol: Annotated[
        str | None, typer.Option(metavar="CONDITION", help="Needed if there are several.")
    ] = None,
    config: Configs = None,
    overwrite: Overwrite = False,
) -> None:
    """Enrol the people in DATA, a manifest or a folder, and write a run."""
    [data], settings = parse("DATA", given, config)
    folder = RUN_FOLDER.choose(output, overwrite)
    run = avreid.fit(data, folder, enrol=enrol, overwrite=overwrite, **settings)
    terminal.say(f"Enrolled {len(run.people)} people. The run is in {run.folder}")


@app.command()
def adapt_test(
    given: Annotated[Words, words("RUN [DATA]")] = None,
    output: Output = None,
    test: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CONDITION", help="Default: the enrolment condition. May be repeated."
        ),
    ] = None,
    method: Methods = None,
    config: Configs = None,
    overwrite: Overwrite = False,
) -> None:
    """Score methods on a stream of labelled test segments."""
    (run, *data), settings = parse("RUN [DATA]", given, config, method or ())
    folder = RESULTS_FOLDER.choose(output, overwrite)
    _show_results(
        avreid.adapt_test(
            run,
            data[0] if data else None,
            folder,
            test=test,
            methods=method,
            overwrite=overwrite,
            **settings,
        )
    )


@app.command()
def benchmark(
    given: Annotated[Words, words("DATA")] = None,
    output: Output = None,
    method: Methods = None,
    config: Configs = None,
    overwrite: Overwrite = False,
) -> None:
    """Run the papers' whole evaluation, with rivals. Resumes if interrupted."""
    [data], settings = parse("DATA", given, config, method or ())
    folder = BENCHMARK_FOLDER.choose(output, overwrite)
    _show_results(avreid.benchmark(data, folder, methods=method, overwrite=overwrite, **settings))


@app.command()
def extract(given: Annotated[Words, words("DATA")] = None, config: Configs = None) -> None:
    """Fill the feature cache, and report each condition's coverage."""
    [data], settings = parse("DATA", given, config)
    rows = [
        [c.condition, *map(str, (len(c.people), c.enrol, c.test)), number(c.audio), number(c.video)]
        for c in avreid.extract(data, **settings)
    ]
    columns = ["condition", "people", "enrol", "test", "speech (%)", "someone in view (%)"]
    terminal.show([Table("coverage", "Segments and coverage", "", columns, rows)])


@app.command()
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
    """Say who is seen and who speaks when, in unlabelled footage."""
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


@app.command()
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


@app.command()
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
    """Say who is there and who speaks, from a camera and microphone, until Ctrl-C.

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


@app.command()
def score(
    output: Annotated[str, typer.Argument(metavar="OUT")],
    truth: Annotated[str, typer.Argument(metavar="TRUTH")],
) -> None:
    """Score the output of identify or diarize against TRUTH, an RTTM or CSV file."""
    terminal.show(avreid.score(output, truth).tables())


@app.command()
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
    count = len(avreid.enrol(run, only=only, **keywords).people)  # type: ignore[arg-type]
    terminal.say(f"The run now knows {count} {'person' if count == 1 else 'people'}.")


@app.command()
def forget(given: Annotated[Words, words("RUN PERSON")] = None, config: Configs = None) -> None:
    """Erase a person from a run's models, saved states and cached features."""
    (run, person), settings = parse("RUN PERSON", given, config)
    terminal.say(f"The run now knows {len(avreid.forget(run, person, **settings).people)} people.")


@app.command()
def refit(given: Annotated[Words, words("RUN")] = None, config: Configs = None) -> None:
    """Rebuild a run from its recorded sources, with today's extractors or another preset."""
    [run], settings = parse("RUN", given, config)
    terminal.say(f"Rebuilt the run, with {len(avreid.refit(run, **settings).people)} people.")


@app.command()
def reset(run: Annotated[str, typer.Argument(metavar="RUN")]) -> None:
    """Delete a run's saved adaptation, going back to the enrolled state."""
    parse("RUN", [run], None)
    terminal.say(f"Deleted {avreid.reset(run)} saved states.")


@app.command()
def train_extractor(
    given: Annotated[Words, words("NAME SPEECH")] = None,
    output: Output = None,
    config: Configs = None,
    overwrite: Overwrite = False,
) -> None:
    """Train ivector or speaker-dnn on SPEECH, a manifest or a folder of speakers."""
    (name, speech), settings = parse("NAME SPEECH", given, config)
    path = avreid.train_extractor(name, speech, output, overwrite=overwrite, **settings)
    terminal.say(f"Use it with audio.features={name} options.audio_features.{name}.file={path}")


@app.command()
def plugins() -> None:
    """List the installed plugins: extractors, detectors, methods and the rest."""
    rows = [
        [plugin.name, plugin.kind, plugin.package, plugin.summary] for plugin in avreid.plugins()
    ]
    terminal.show(
        [Table("plugins", "Plugins", "", ["name", "kind", "package", "summary"], rows, labels=4)]
    )


def _show_people(found: "Identified") -> None:
    from avreid.reports.timeline_files import totals_table

    terminal.show([totals_table(found)])
    terminal.say(f"\nOpen {found.folder / 'report.html'}; timeline.csv is beside it.")


def _show_results(results: "Results", caveat: str = "") -> None:
    from avreid.reports.results_tables import coverage_table, headline_tables

    tables = [coverage_table(results.table), *headline_tables(results.summary, results.settings)]
    terminal.show(replace(t, title=f"{t.title} (%{', ' * bool(caveat)}{caveat})") for t in tables)
    terminal.say(f"\nOpen {results.folder / 'report.html'}; results.csv is beside it.")


def main() -> None:
    # So that a terminated command clears its half-written folder away, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # By default idle threads spin, which makes a command many times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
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

"""The commands that compare methods and work with extractors."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

import avreid
from avreid.cli import terminal
from avreid.cli.arguments import (
    Configs,
    Methods,
    Output,
    Overwrite,
    Words,
    parse,
    words,
)
from avreid.reports.table import Table, number
from avreid.runtime.outputs import BENCHMARK_FOLDER, RESULTS_FOLDER

if TYPE_CHECKING:
    from avreid.reports.results import Results


def demo(
    given: Annotated[Words, words("")] = None,
    output: Output = None,
    config: Configs = None,
    overwrite: Overwrite = False,
) -> None:
    """Try avreid on synthetic recordings."""
    _, settings = parse("", given, config)
    _show_results(avreid.demo(output, overwrite=overwrite, **settings), "synthetic data")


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


def extract(given: Annotated[Words, words("DATA")] = None, config: Configs = None) -> None:
    """Fill the feature cache, and report coverage."""
    [data], settings = parse("DATA", given, config)
    rows = [
        [c.condition, *map(str, (len(c.people), c.enrol, c.test)), number(c.audio), number(c.video)]
        for c in avreid.extract(data, **settings)
    ]
    columns = ["condition", "people", "enrol", "test", "speech (%)", "someone in view (%)"]
    terminal.show([Table("coverage", "Segments and coverage", "", columns, rows)])


def train_extractor(
    given: Annotated[Words, words("NAME SPEECH")] = None,
    output: Output = None,
    config: Configs = None,
    overwrite: Overwrite = False,
) -> None:
    """Train ivector or speaker-dnn. SPEECH is a manifest or a folder of speakers."""
    (name, speech), settings = parse("NAME SPEECH", given, config)
    path = avreid.train_extractor(name, speech, output, overwrite=overwrite, **settings)
    terminal.say(f"Use it with audio.features={name} options.audio_features.{name}.file={path}")


def plugins() -> None:
    """List the installed extractors, methods and other plugins."""
    rows = [
        [plugin.name, plugin.kind, plugin.package, plugin.summary] for plugin in avreid.plugins()
    ]
    terminal.show(
        [Table("plugins", "Plugins", "", ["name", "kind", "package", "summary"], rows, labels=4)]
    )


def _show_results(results: Results, caveat: str = "") -> None:
    from avreid.reports.results_tables import coverage_table, headline_tables

    tables = [coverage_table(results.table), *headline_tables(results.summary, results.settings)]
    terminal.show(replace(t, title=f"{t.title} (%{', ' * bool(caveat)}{caveat})") for t in tables)
    terminal.say(f"\nOpen {results.folder / 'report.html'}; results.csv is beside it.")

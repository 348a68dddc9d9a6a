"""Assembling report.html, and the same figures and tables as files for a paper."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from avreid.config import Settings, dump_settings
from avreid.errors import listing
from avreid.evaluation.oracle import Oracle
from avreid.reports import results_charts as charts
from avreid.reports import results_tables as tables
from avreid.reports.chart import Chart, chart_style
from avreid.reports.page import write_page
from avreid.reports.table import Table
from avreid.runtime.outputs import versions
from avreid.runtime.registry import find

_STREAMS = {
    "shuffled": "in random order",
    "bursty": "with each person's segments together",
    "recorded": "as recorded",
    "skewed": "with one person dominating",
    "continual": "with all conditions chained and no reset",
    "long": "repeated to make a long stream",
}


def write_report(
    folder: Path,
    data: Mapping[str, pd.DataFrame],
    settings: Settings,
    notices: Sequence[str],
    *,
    export: bool,
) -> None:
    """With `export`, also figures/ as PDF and tables/ as Markdown and LaTeX."""
    methods = list(data["results"]["method"].unique())
    with chart_style():
        sections = _sections(data, settings, methods)
    write_page(
        folder / "report.html",
        "results.html",
        notices=notices,
        findings=list(_findings(data["summary"])),
        protocol=_protocol(data, settings),
        sections=sections.items(),
        methods={method: _describe(method) for method in methods},
        settings=settings,
        settings_text=dump_settings(settings),
        versions=versions(),
    )
    if export:
        for name in ("figures", "tables"):
            (folder / name).mkdir()
        for item in (item for items in sections.values() for item in items):
            if isinstance(item, Chart):
                item.save_pdf(folder / "figures")
            else:
                (folder / "tables" / f"{item.name}.md").write_text(
                    item.markdown(), encoding="utf-8"
                )
                (folder / "tables" / f"{item.name}.tex").write_text(item.latex(), encoding="utf-8")


def _sections(
    data: Mapping[str, pd.DataFrame], settings: Settings, methods: list[str]
) -> dict[str, list[Table | Chart]]:
    summary, results, colours = data["summary"], data["results"], charts.featured(methods)
    sweep, open_set = data.get("rho_sweep"), data.get("open_set")
    # The first method is usually base, and the last ones are those of most interest.
    confused = list(dict.fromkeys([next(iter(colours)), *list(colours)[-2:]]))
    return {
        "Comparison": [charts.headline_chart(summary), *tables.headline_tables(summary, settings)],
        "Cell by cell": [*charts.cell_charts(results, colours), tables.cell_table(results)],
        "How firmly to learn": (
            [] if sweep is None else [charts.rho_chart(sweep), tables.rho_table(sweep)]
        ),
        "Learning over time": [*charts.time_charts(data["curves"], colours)],
        "Mistakes": [
            charts.confusion_chart(data["confusions"], confused),
            *tables.detail_tables(summary, settings),
            tables.coverage_table(results),
        ],
        "Strangers": (
            []
            if open_set is None
            else [charts.open_set_chart(open_set), tables.open_set_table(open_set, settings)]
        ),
    }


def _findings(summary: pd.DataFrame) -> Iterator[str]:
    usable = summary[[find("methods", m).factory is not Oracle for m in summary["method"]]]
    for cells, rows in usable.groupby("cells", sort=False):
        fused = rows.set_index("method")["fused"]
        where = (
            "When the conditions changed after enrolment"
            if cells == "mismatched"
            else "In the conditions of enrolment"
        )
        best = list(fused.index[fused.round(1) == fused.round(1).max()])
        rank = " tied: each" if best[1:] else " did best: it" if len(fused) > 1 else ""
        against = (
            f", against {fused['base']:.1f}% without adaptation (base)"
            if "base" not in best and "base" in fused
            else ""
        )
        yield (
            f"{where}, {listing(best)}{rank} named the right person in {fused.max():.1f}% of"
            f" segments{against}."
        )


def _protocol(data: Mapping[str, pd.DataFrame], settings: Settings) -> str:
    stream = settings.stream
    faults = [
        f"{share:.0%} of {what}"
        for share, what in (
            (stream.missing_audio, "segments lost their audio"),
            (stream.missing_video, "segments lost their video"),
            (stream.wrong_voice, "segments were given someone else's voice"),
        )
        if share
    ] + [f"{stream.lose} was lost from the midpoint"] * bool(stream.lose)
    return (
        f"{data['people']['person'].nunique()} people were tested over {stream.orders} streams,"
        f" {_STREAMS[stream.kind]}. Features: {settings.audio.features} and"
        f" {settings.video.features}."
        + (f" Simulated faults: {'; '.join(faults)}." if faults else "")
    )


def _describe(method: str) -> str:
    return (inspect.getdoc(find("methods", method).factory) or "").partition("\n")[0]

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
from avreid.runtime.variants import Variant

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
    methods: Sequence[Variant],
    notices: Sequence[str],
    *,
    export: bool,
) -> None:
    """With `export`, also figures/ as PDF and tables/ as Markdown and LaTeX."""
    sections = report_sections(data, settings)
    usable = [method.label for method in methods if method.plugin.factory is not Oracle]
    write_page(
        folder / "report.html",
        "results.html",
        notices=notices,
        findings=list(_findings(data["summary"], usable, settings.report.baseline)),
        protocol=_protocol(data, settings),
        sections=sections.items(),
        methods={method.label: _describe(method) for method in methods},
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


@chart_style()
def report_sections(
    data: Mapping[str, pd.DataFrame], settings: Settings
) -> dict[str, list[Table | Chart]]:
    summary, results = data["summary"], data["results"]
    every_colour = charts.method_colours(list(results["method"].unique()))
    colours = charts.featured(every_colour)
    sweep, open_set = data.get("rho_sweep"), data.get("open_set")
    # The first method is usually base, and the last ones are those of most interest.
    confused = list(dict.fromkeys([next(iter(colours)), *list(colours)[-2:]]))
    return {
        "Comparison": [
            charts.headline_chart(summary, every_colour),
            *tables.headline_tables(summary, settings),
        ],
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
            else [
                charts.open_set_chart(open_set, every_colour),
                tables.open_set_table(open_set, settings),
            ]
        ),
    }


def _findings(summary: pd.DataFrame, usable: Sequence[str], baseline: str) -> Iterator[str]:
    for cells, rows in summary[summary["method"].isin(usable)].groupby("cells", sort=False):
        fused = rows.set_index("method")["fused"]
        where = (
            "When the conditions changed after enrolment"
            if cells == "mismatched"
            else "In the conditions of enrolment"
        )
        best = list(fused.index[fused.round(1) == fused.round(1).max()])
        rank = " tied: each" if best[1:] else " did best: it" if len(fused) > 1 else ""
        against = (
            f", against {fused[baseline]:.1f}% for {baseline}"
            if baseline not in best and baseline in fused
            else ""
        )
        yield (
            f"{where}, {listing(best)}{rank} named the right person in {fused.max():.1f}% of"
            f" {rows['segments'].iloc[0]:,} test segments{against}."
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


def _describe(method: Variant) -> str:
    return (inspect.getdoc(method.plugin.factory) or "").partition("\n")[0]

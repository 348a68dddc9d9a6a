"""Results as tables for people to read."""

import math
from collections.abc import Iterator

import pandas as pd

from avreid.config import Settings
from avreid.errors import listing
from avreid.evaluation.open_set import FALSE_ALARMS
from avreid.evaluation.recorder import OUTPUTS
from avreid.evaluation.summary import cell_means, grouped
from avreid.reports.table import Table, number


def headline_tables(summary: pd.DataFrame, settings: Settings) -> Iterator[Table]:
    for cells, rows in summary.groupby("cells", sort=False):
        columns = {name: rows[name].map(number) for name in OUTPUTS}
        title = f"Accuracy, {cells}, on {rows['segments'].iloc[0]:,} segments"
        note = "Percent of segments named rightly."
        if (rows["fused_common"] != rows["fused"]).any():
            columns["common fusion"] = rows["fused_common"].map(number)
            note += (
                " Fused uses each method's own fusion rule, and common fusion the same rule"
                f" ({settings.adapt.fusion}) for all."
            )
        if "gain" in rows:
            columns[f"fused gain over {settings.report.baseline}"] = rows["gain"].map(
                lambda g: "" if math.isnan(g) else number(g, "+")
            )
            columns["95% interval"] = [
                "" if math.isnan(low) else f"{number(low, '+')} to {number(high, '+')}"
                for low, high in zip(rows["gain_low"], rows["gain_high"], strict=True)
            ]
            note += (
                " The interval comes from resampling people; if it holds 0, the gain may be chance."
            )
        if "fused_untuned" in rows:
            title += " (partly tuned)"
            columns["untuned people: audio / video / fused"] = _triples(rows, "{}_untuned")
            note += (
                f" Settings were chosen on {listing(settings.benchmark.tuned_on)}; the last column"
                " is everyone else."
            )
        yield _by_method(f"headline-{cells}", title, note, rows, columns)


def detail_tables(summary: pd.DataFrame, settings: Settings) -> Iterator[Table]:
    for cells, rows in summary.groupby("cells", sort=False):
        columns = {
            "rank 2": rows["fused_rank2"].map(number),
            "rank 3": rows["fused_rank3"].map(number),
            "equal error rate": rows["fused_eer"].map(number),
            "worst person": rows["worst_person"].map(number),
            "audio pseudo-labels": rows["audio_taught"].map(number),
            "video pseudo-labels": rows["video_taught"].map(number),
        }
        note = (
            "In percent, for the fused answer. Rank k: the right person is among the first k. Equal"
            " error rate: where wrongly accepting and wrongly rejecting a claimed name are equally"
            " common; lower is better. Pseudo-labels: how many of those that a model learned from"
            " were right."
        )
        if (rows["fused_first"] != rows["fused"]).any():
            columns["first appearances"] = rows["fused_first"].map(number)
            note += " This stream repeats takes; first appearances leaves the repeats out."
        if settings.stream.lose:
            columns["second half: audio / video / fused"] = _triples(rows, "{}_late")
        if "fused_retest" in rows and rows["fused_retest"].notna().any():
            columns["re-test: audio / video / fused"] = _triples(rows, "{}_retest")
            note += (
                " Re-test: the enrolment condition again after the stream; a fall below base is"
                " forgetting."
            )
        yield _by_method(f"details-{cells}", f"Further measures, {cells}", note, rows, columns)


def cell_table(results: pd.DataFrame) -> Table:
    """The paper's Table 1, for every method and with the fused answer too."""
    results = grouped(results).sort_values("cells", kind="stable")
    groups = results.groupby(["method", "enrol", "test"], sort=False)[list(OUTPUTS)]
    means, deviations = groups.mean(), groups.std().fillna(0)
    cells = results.drop_duplicates(["enrol", "test"])
    places = list(zip(cells["enrol"], cells["test"], strict=True))
    rows = [
        [output, method]
        + [
            f"{number(means.at[(method, *p), output])} ±"
            f" {number(deviations.at[(method, *p), output])}"
            for p in places
        ]
        for output in OUTPUTS
        for method in results["method"].unique()
    ]
    note = (
        "Mean ± deviation over the orders, in percent. Orders share their people, so this spread"
        " overstates certainty."
    )
    return Table(
        "table1",
        "Accuracy in each cell (the paper's Table 1)",
        note,
        ["", "method", *cells["cell"]],
        rows,
        2,
    )


def coverage_table(results: pd.DataFrame) -> Table:
    means = results.groupby("test", sort=False)[
        ["segments", "audio_coverage", "video_coverage"]
    ].mean()
    rows = [
        [test, f"{count:.0f}", number(audio), number(video)]
        for test, count, audio, video in means.itertuples()
    ]
    note = (
        "Percent of steps with speech, and with someone in view. A missing modality counts as wrong"
        " in its own accuracy."
    )
    return Table("coverage", "Coverage", note, ["test condition", "steps", "audio", "video"], rows)


def rho_table(sweep: pd.DataFrame) -> Table:
    groups = cell_means(sweep, ["rho"])
    everything = (
        sweep.groupby(["rho", "enrol", "test"], sort=False)[list(OUTPUTS)]
        .mean()
        .groupby("rho", sort=False)
        .mean()
    )
    columns = {cells: _triples(rows, "{}") for cells, rows in groups.groupby("cells", sort=False)}
    columns["all cells"] = _triples(everything, "{}")
    rows = [list(row) for row in zip(everything.index, *columns.values(), strict=True)]
    note = (
        "Audio / video / fused accuracy in percent. A number is a constant rho: 0 trusts the other"
        " modality fully, 1 never learns."
    )
    return Table("rho", "kld under each rho", note, ["rho", *columns], rows)


def open_set_table(open_set: pd.DataFrame, settings: Settings) -> Table:
    means = (
        grouped(open_set)
        .sort_values("cells", kind="stable")
        .groupby(["cell", "method"], sort=False)
        .mean(numeric_only=True)
    )
    keys = ["named", "rejected", *(f"named_at_{level}" for level in FALSE_ALARMS[:4])]
    rows = [[*place, *map(number, row[keys])] for place, row in means.iterrows()]
    columns = [
        "cell",
        "method",
        "named rightly",
        "strangers not named",
        *(f"at {n}%" for n in FALSE_ALARMS[:4]),
    ]
    note = (
        f"In percent, with {settings.benchmark.strangers:.0%} of the people left out of enrolment."
        " The first two figures are at the default threshold. The rest are enrolled people's"
        " segments named rightly at the threshold that, with hindsight, names that share of"
        " strangers' segments."
    )
    return Table("open-set", "With strangers in the stream", note, columns, rows, 2)


def _triples(rows: pd.DataFrame, pattern: str) -> list[str]:
    values = rows[[pattern.format(output) for output in OUTPUTS]].to_numpy()
    return [" / ".join(map(number, triple)) for triple in values]


def _by_method(
    name: str, title: str, note: str, rows: pd.DataFrame, columns: dict[str, object]
) -> Table:
    text = pd.DataFrame({"method": rows["method"]} | columns)
    return Table(name, title, note, list(text.columns), text.to_numpy().tolist())

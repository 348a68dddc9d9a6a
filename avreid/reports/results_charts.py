"""Results as charts."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from avreid.config import Settings
from avreid.evaluation.open_set import FALSE_ALARMS
from avreid.evaluation.recorder import OUTPUTS
from avreid.evaluation.summary import cell_means, grouped
from avreid.modality import MODALITIES
from avreid.reports.chart import Chart

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = {
    "base": "#8a949d",
    "intra": "#cc79a7",
    "cross": "#e69f00",
    "kld": "#0072b2",
    "memory": "#009e73",
}
_SPARE_COLOURS = (
    *("#d55e00", "#56b4e9", "#222222", "#b8a800", "#7b4ea3", "#8c564b"),
    *colormaps["tab20b"].colors,  # type: ignore[attr-defined]
)
_MOST_METHODS = 10
_MOST_PEOPLE = 25
_WIDTH, _LETTERS_ACROSS = 10.0, 110

Colours = dict[str, Any]


def method_colours(methods: Sequence[str]) -> Colours:
    """A colour for each label, which it keeps in every chart."""
    spare = cycle(_SPARE_COLOURS)
    return {method: _COLOURS.get(method) or next(spare) for method in methods}


def featured(colours: Colours) -> Colours:
    """The methods drawn side by side. Where they are too many, the stock rivals go first."""
    stock = Settings().benchmark.methods
    ranked = sorted(colours, key=lambda method: method in stock and method not in _COLOURS)
    return {method: colours[method] for method in colours if method in ranked[:_MOST_METHODS]}


def headline_chart(summary: pd.DataFrame, colours: Colours) -> Chart:
    groups = list(summary.groupby("cells", sort=False))
    figure, [panels] = _panels(
        1, len(groups), 0.9 + 0.28 * summary["method"].nunique(), sharey=True
    )
    for axes, (cells, rows) in zip(panels, groups, strict=True):
        bars = axes.barh(
            range(len(rows)), 100 - rows["fused"], color=[colours[m] for m in rows["method"]]
        )
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set_yticks(range(len(rows)), rows["method"])
        axes.set(
            title=cells,
            xlabel="segments named wrongly (%)",
            xlim=(0, 1.12 * max(1, 100 - summary["fused"].min())),
        )
    panels[0].invert_yaxis()
    return Chart("headline", "Fused error", "Shorter is better.", figure)


def cell_charts(results: pd.DataFrame, colours: Colours) -> Iterator[Chart]:
    """The paper's Figs. 5, 6 and 8."""
    results = grouped(results)
    groups = dict(list(results.groupby("cells")))
    note = "Taller is better. Whiskers show the deviation over orders."
    for cells, paper_number in (("matched", 5), ("mismatched", 6)):
        if cells in groups:
            figure = _bars(
                [(groups[cells], modality, modality) for modality in MODALITIES], colours
            )
            yield Chart(
                f"fig{paper_number}-{cells}",
                f"Each modality alone, {cells} (the paper's Fig. {paper_number})",
                note,
                figure,
            )
    figure = _bars([(rows, "fused", cells) for cells, rows in groups.items()], colours)
    yield Chart("fig8-fused", "Both modalities fused (the paper's Fig. 8)", note, figure)


def rho_chart(sweep: pd.DataFrame) -> Chart:
    groups = list(grouped(sweep).groupby("cells"))
    figure, panels = _panels(len(groups), 3, 0.5 + 2.7 * len(groups))
    for row, (cells, rows) in zip(panels, groups, strict=True):
        means = rows.groupby(["cell", "rho"], sort=False)[list(OUTPUTS)].mean()
        labels = list(rows["rho"].unique())
        constants = int(pd.to_numeric(pd.Series(labels), errors="coerce").notna().sum())
        for axes, output in zip(row, OUTPUTS, strict=True):
            for cell in rows["cell"].unique():
                values = means.loc[cell, output].to_numpy()
                [line] = axes.plot(values[:constants], marker=".")
                axes.plot(
                    range(constants, len(labels)),
                    values[constants:],
                    "D",
                    color=line.get_color(),
                    markersize=4,
                )
            axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
            axes.set_title(f"{output}, {cells}")
        row[0].set_ylabel("accuracy (%)")
        row[-1].legend(
            row[-1].lines[::2],
            list(rows["cell"].unique()),
            loc="center left",
            bbox_to_anchor=(1, 0.5),
        )
    note = (
        "Rho is how firmly kld holds a model to its original: 0 trusts the other modality fully,"
        " and 1 never learns. Lines are constant values; diamonds are rules that set rho at every"
        " step."
    )
    return Chart("fig7-rho", "Constant and adaptive rho (the paper's Fig. 7)", note, figure)


def time_charts(curves: pd.DataFrame, colours: Colours) -> Iterator[Chart]:
    groups = list(cell_means(curves, ["method", "stretch"]).groupby("cells", sort=False))
    for name, title, note, columns, unit in (
        (
            "accuracy-over-time",
            "Accuracy over time",
            "A rising line is a method that learns.",
            OUTPUTS,
            "accuracy (%)",
        ),
        (
            "rho-over-time",
            "Rho over time",
            (
                "How much each model was held back: 1 means that it learned nothing, 0 that it"
                " trusted its teacher fully."
            ),
            [f"{modality}_rho" for modality in MODALITIES],
            "rho",
        ),
    ):
        figure, panels = _panels(len(groups), len(columns), 0.5 + 2.2 * len(groups), sharey="row")
        for row, (cells, rows) in zip(panels, groups, strict=True):
            for axes, column in zip(row, columns, strict=True):
                for method, colour in colours.items():
                    line = rows[rows["method"] == method].sort_values("step")
                    axes.plot(line["step"], line[column], color=colour)
                axes.set(title=f"{column.removesuffix('_rho')}, {cells}", xlabel="segments seen")
            row[0].set_ylabel(unit)
        _legend(figure, panels[0][0].lines, colours)
        yield Chart(name, title, note, figure)


def confusion_chart(confusions: pd.DataFrame, methods: Sequence[str]) -> Chart:
    confusions = grouped(confusions)
    cells = confusions["cells"].max()
    confusions = confusions[confusions["cells"] == cells]
    wrong = confusions["count"].where(confusions["person"] != confusions["answer"], 0)
    errors = wrong.groupby(confusions["person"], sort=False).sum()
    people = [person for person in errors.index if person in errors.nlargest(_MOST_PEOPLE).index]
    figure, [panels] = _panels(1, len(methods), min(4.6, 1.2 + _WIDTH / len(methods)), sharey=True)
    labels = [person if len(person) <= 16 else f"{person[:15]}…" for person in people]
    for axes, method in zip(panels, methods, strict=True):
        counts = (
            confusions[confusions["method"] == method].groupby(["person", "answer"])["count"].sum()
        )
        shares = 100 * counts / counts.groupby("person").transform("sum")
        shown = shares.reindex(pd.MultiIndex.from_product([people, people]), fill_value=0)
        image = axes.imshow(
            shown.to_numpy().reshape(len(people), -1), cmap="Blues", vmin=0, vmax=100
        )
        axes.set_xticks(range(len(people)), labels, rotation=90, fontsize=7)
        axes.set_yticks(range(len(people)), labels, fontsize=7)
        axes.set(title=method, xlabel="named as")
        axes.grid(visible=False)
    figure.colorbar(image, ax=list(panels), label="% of the person's segments", shrink=0.7)
    note = (
        "A row is a real person, and a column the fused answer. Colour off the diagonal is a"
        " mistake."
    )
    if len(errors) > len(people):
        note += f" Only the {len(people)} people with the most mistakes are shown."
    return Chart("confusion", f"Who is taken for whom, {cells}", note, figure)


def open_set_chart(open_set: pd.DataFrame, colours: Colours) -> Chart:
    groups = list(cell_means(open_set, ["method"]).groupby("cells", sort=False))
    figure, [panels] = _panels(1, len(groups), 3.0, sharey=True)
    for axes, (cells, rows) in zip(panels, groups, strict=True):
        for _, row in rows.iterrows():
            rates = [row[f"named_at_{level}"] for level in FALSE_ALARMS]
            axes.plot(
                np.log(FALSE_ALARMS),
                rates,
                marker=".",
                color=colours.get(row["method"], "#222222"),
            )
        axes.set_xticks(np.log(FALSE_ALARMS), map(str, FALSE_ALARMS))
        axes.set(title=cells, xlabel="strangers' segments given a name (%)")
    panels[0].set_ylabel("enrolled people named rightly (%)")
    _legend(figure, panels[0].lines, groups[0][1]["method"])
    return Chart("open-set", "Identification against false alarms", "Higher is better.", figure)


def _bars(parts: Sequence[tuple[pd.DataFrame, str, str]], colours: Colours) -> Figure:
    """A panel for each (results, column, title): a group of bars a cell, a bar a method."""
    ratios = [rows["cell"].nunique() for rows, _, _ in parts]
    longest = max(int(rows["cell"].str.len().max()) for rows, _, _ in parts)
    crowded = longest * sum(ratios) > _LETTERS_ACROSS
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    height = 3.0 + crowded * 0.045 * longest
    figure, [panels] = _panels(1, len(parts), height, sharey=True, width_ratios=ratios)
    width = 0.8 / len(colours)
    for axes, (rows, column, title) in zip(panels, parts, strict=True):
        cells = list(rows["cell"].unique())
        for index, (method, colour) in enumerate(colours.items()):
            values = rows[rows["method"] == method].groupby("cell", sort=False)[column]
            places = np.arange(len(cells)) - 0.4 + (index + 0.5) * width
            whiskers = {"yerr": values.std().fillna(0), "error_kw": {"linewidth": 0.7}}
            axes.bar(places, values.mean(), width, color=colour, **whiskers)
        axes.set_xticks(range(len(cells)), cells, **slant)
        axes.set(title=title, ylim=(0, 104))
        axes.grid(visible=False, axis="x")
    panels[0].set_ylabel("accuracy (%)")
    _legend(figure, panels[0].patches[:: ratios[0]], colours)
    return figure


def _panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((_WIDTH, height), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **options)
    for axes in panels.flat:
        axes.grid()
    return figure, panels


def _legend(figure: Figure, handles: Sequence[Any], methods: Any) -> None:
    columns = max(1, _LETTERS_ACROSS // (6 + max(map(len, methods))))
    figure.legend(handles, list(methods), loc="outside upper center", ncols=columns)

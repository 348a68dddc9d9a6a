"""Each method's figures over the matched cells, and over the mismatched ones."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

from avreid.data.recording import clean_name
from avreid.evaluation.recorder import OUTPUTS

CELL = ["enrol", "test"]
_RESAMPLES = 5000


def grouped(table: pd.DataFrame) -> pd.DataFrame:
    """With a column `cells` (matched or mismatched), and one that names the `cell`."""
    matched = table["enrol"] == table["test"]
    return table.assign(
        cells=np.where(matched, "matched", "mismatched"),
        cell=table["test"].where(matched, table["enrol"] + "→" + table["test"]),
    )


def cell_means(table: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Means of the numeric columns in which each cell counts the same. Mismatched comes first."""
    cells = grouped(table).groupby(["cells", *by, *CELL], sort=False).mean(numeric_only=True)
    means = cells.groupby(["cells", *by], sort=False).mean().reset_index()
    return means.sort_values("cells", ascending=False, kind="stable", ignore_index=True)


def summarise(
    tables: Mapping[str, pd.DataFrame], tuned_on: Sequence[str], baseline: str
) -> pd.DataFrame:
    """A row for each group of cells and method. Gains are over the method `baseline`."""
    summary = cell_means(tables["results"], ["method"]).drop(columns=["order", "segments"])
    people = grouped(tables["people"])
    # Weighted so that sums over people reproduce the mean over cells.
    for output in OUTPUTS:
        total = people.groupby([*CELL, "method"])[f"{output}_steps"].transform("sum")
        for column in (f"{output}_steps", f"{output}_right"):
            people[column] = people[column] / total
    sums = people.groupby(["cells", "method", "person"]).sum(numeric_only=True)
    extras = []
    for cells, method in zip(summary["cells"], summary["method"], strict=True):
        own = sums.loc[cells, method]
        extra = {"worst_person": 100 * (own["fused_right"] / own["fused_steps"]).min()}
        if method != baseline and (cells, baseline) in sums.index:
            gains = own["fused_right"] - sums.loc[cells, baseline]["fused_right"]
            low, high = gain_interval(gains, own["fused_steps"])
            extra |= {"gain": _ratio(gains, own["fused_steps"]), "gain_low": low, "gain_high": high}
        if tuned_on and len(
            rest := own.drop(index=list(map(clean_name, tuned_on)), errors="ignore")
        ):
            extra |= {
                f"{o}_untuned": _ratio(rest[f"{o}_right"], rest[f"{o}_steps"]) for o in OUTPUTS
            }
        extras.append(extra)
    summary = summary.join(pd.DataFrame(extras))
    if "retest" in tables:
        retest = cell_means(tables["retest"], ["method"])[["cells", "method", *OUTPUTS]]
        summary = summary.merge(retest, "left", ["cells", "method"], suffixes=("", "_retest"))
    first = grouped(tables["results"]).drop_duplicates(CELL)
    return summary.assign(segments=summary["cells"].map(first.groupby("cells")["segments"].sum()))


def _ratio(right: np.ndarray, steps: np.ndarray, axis: int = 0) -> float:
    return 100 * right.sum(axis=axis) / steps.sum(axis=axis)


def gain_interval(gains: pd.Series, steps: pd.Series) -> tuple[float, float]:
    """A 95% interval from resampling people, each with their own paired difference."""
    tested = steps > 0
    if tested.sum() < 2:
        return math.nan, math.nan
    samples = gains[tested].to_numpy(), steps[tested].to_numpy()
    low, high = bootstrap(
        samples, _ratio, paired=True, n_resamples=_RESAMPLES, batch=500, method="percentile", rng=0
    ).confidence_interval
    return float(low), float(high)

"""What `adapt_test` and `benchmark` write and return."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
from lightning.pytorch.loggers import Logger

from avreid.config import Settings
from avreid.errors import SettingsError, choices
from avreid.evaluation.metrics import Record
from avreid.evaluation.recorder import OUTPUTS
from avreid.evaluation.summary import summarise
from avreid.reports.chart import Chart
from avreid.reports.results_page import report_sections, write_report
from avreid.reports.results_tables import headline_tables
from avreid.reports.tracking import log_results
from avreid.runtime.outputs import (
    BENCHMARK_FOLDER,
    RESULTS_FOLDER,
    StrPath,
    spreadsheet_text,
    write_provenance,
)
from avreid.runtime.variants import MethodSpec, Variant, variant_of


@dataclass(frozen=True, repr=False)
class Results:
    """`tables` holds each CSV file of `folder` by its name, except the long predictions.csv."""

    folder: Path
    settings: Settings
    tables: Mapping[str, pd.DataFrame]
    methods: Sequence[Variant]

    @classmethod
    def gather(
        cls,
        folder: Path,
        settings: Settings,
        methods: Sequence[Variant],
        cells: Iterable[Mapping[str, list[Record]]],
    ) -> Self:
        """From each cell's records by table name."""
        records: dict[str, list[Record]] = {}
        for cell in cells:
            for name, rows in cell.items():
                records.setdefault(name, []).extend(rows)
        tables = {name: pd.DataFrame(rows) for name, rows in records.items() if rows}
        summary = summarise(tables, settings.benchmark.tuned_on, settings.report.baseline)
        return cls(folder, settings, tables | {"summary": summary}, methods)

    @property
    def table(self) -> pd.DataFrame:
        """results.csv: a row for each cell, method and order."""
        return self.tables["results"]

    @property
    def summary(self) -> pd.DataFrame:
        """summary.csv: each method's means over the matched cells and over the mismatched ones."""
        return self.tables["summary"]

    def against(self, method: MethodSpec) -> Self:
        """The same results, with gains and intervals over another of their methods. No file
        changes."""
        labels = [variant.label for variant in self.methods]
        label = method if isinstance(method, str) else variant_of(method).label
        if label not in labels:
            raise SettingsError(f"These results have no method {label}. {choices(label, labels)}")
        settings = replace(self.settings, report=replace(self.settings.report, baseline=label))
        summary = summarise(self.tables, settings.benchmark.tuned_on, label)
        return replace(self, settings=settings, tables={**self.tables, "summary": summary})

    def plot(self, name: str = "headline") -> Chart:
        """One of the report's charts. A notebook shows it, and `.figure` is Matplotlib's."""
        sections = report_sections(self.tables, self.settings).values()
        charts = {c.name: c for items in sections for c in items if isinstance(c, Chart)}
        if name not in charts:
            raise SettingsError(f"These results have no chart {name}. {choices(name, charts)}")
        return charts[name]

    def save(self, output: StrPath, overwrite: bool = False) -> Path:
        """Copy the report and every other file of `folder` to `output`."""
        kind = BENCHMARK_FOLDER if (self.folder / "figures").exists() else RESULTS_FOLDER
        target = kind.choose(output, overwrite)
        with kind.staged(target, overwrite) as stage:
            shutil.copytree(self.folder, stage, symlinks=True, dirs_exist_ok=True)
        return target

    def __repr__(self) -> str:
        rows = self.summary[["cells", "method", *OUTPUTS]].round(1).to_string(index=False)
        return f"Results in {self.folder}\n{rows}"

    def _repr_html_(self) -> str:
        return "".join(t._repr_html_() for t in headline_tables(self.summary, self.settings))


def write_results(
    stage: Path,
    results: Results,
    extractors: dict[str, Any],
    loggers: Sequence[Logger],
    *,
    notices: Sequence[str] = (),
    export: bool = False,
) -> None:
    """Everything but the files of steps."""
    for name, table in results.tables.items():
        texts = table.select_dtypes(exclude="number")
        safe = table.assign(**{column: texts[column].map(spreadsheet_text) for column in texts})
        safe.round(4).to_csv(stage / f"{name}.csv", index=False, lineterminator="\n")
    write_provenance(stage, results.settings, extractors)
    write_report(stage, results.tables, results.settings, results.methods, notices, export=export)
    log_results(loggers, results.tables, results.settings)

"""What `adapt_test` and `benchmark` write and return."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from lightning.pytorch.loggers import WandbLogger

from avreid.config import Settings
from avreid.evaluation.metrics import Record
from avreid.evaluation.summary import summarise
from avreid.reports.results_page import write_report
from avreid.reports.tracking import log_results
from avreid.runtime.outputs import spreadsheet_text, write_provenance


@dataclass(frozen=True)
class Results:
    """`tables` holds each CSV file of `folder` by its name, except the long predictions.csv."""

    folder: Path
    settings: Settings
    tables: Mapping[str, pd.DataFrame]

    @property
    def table(self) -> pd.DataFrame:
        """results.csv: a row for each cell, method and order."""
        return self.tables["results"]

    @property
    def summary(self) -> pd.DataFrame:
        """summary.csv: each method's means over the matched cells and over the mismatched ones."""
        return self.tables["summary"]


def write_results(
    stage: Path,
    cells: Iterable[Mapping[str, list[Record]]],
    settings: Settings,
    extractors: dict[str, Any],
    logger: WandbLogger | None,
    *,
    notices: Sequence[str] = (),
    export: bool = False,
) -> dict[str, pd.DataFrame]:
    """Everything but predictions.csv, from each cell's records by table name."""
    records: dict[str, list[Record]] = {}
    for cell in cells:
        for name, rows in cell.items():
            records.setdefault(name, []).extend(rows)
    tables = {name: pd.DataFrame(rows) for name, rows in records.items() if rows}
    tables["summary"] = summarise(tables, settings.benchmark.tuned_on)
    for name, table in tables.items():
        texts = table.select_dtypes(exclude="number")
        safe = table.assign(**{column: texts[column].map(spreadsheet_text) for column in texts})
        safe.round(4).to_csv(stage / f"{name}.csv", index=False, lineterminator="\n")
    write_provenance(stage, settings, extractors)
    write_report(stage, tables, settings, notices, export=export)
    log_results(logger, tables, settings)
    return tables

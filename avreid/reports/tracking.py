"""Results for Weights & Biases."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd

from avreid.config import Settings
from avreid.evaluation.recorder import OUTPUTS

if TYPE_CHECKING:
    from lightning.pytorch.loggers import WandbLogger


# Tables with these columns name people.
_NAME_COLUMNS = {"person", "answer"}


def log_results(
    logger: "WandbLogger | None", tables: Mapping[str, pd.DataFrame], settings: Settings
) -> None:
    """Every table, each cell's mean accuracies, and the curves of accuracy and rho."""
    if logger is None:
        return
    for name, table in tables.items():
        if settings.wandb.share_names or not _NAME_COLUMNS & set(table.columns):
            logger.log_table(name, dataframe=table)
    keys = ["enrol", "test", "method"]
    means = tables["results"].groupby(keys, sort=False)[list(OUTPUTS)].mean().stack()
    logger.log_metrics(
        {
            f"{enrol}>{test}/{method}/{output}": value
            for (enrol, test, method, output), value in means.items()
        }
    )
    for _, rows in tables["curves"].groupby("stretch"):
        values = rows.set_index(keys)[[*OUTPUTS, "audio_rho", "video_rho"]].stack()
        curves = {
            f"over_time/{enrol}>{test}/{method}/{name}": v
            for (enrol, test, method, name), v in values.items()
        }
        logger.log_metrics(curves, step=round(rows["step"].mean()))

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
            _log_table(logger, name, table)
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


def _log_table(logger: "WandbLogger", name: str, table: pd.DataFrame) -> None:
    import wandb

    run, media = logger.experiment, wandb.Table(dataframe=table)
    if run.offline:
        # Logged whole, a table also becomes an artifact, which waits in the user's data folder
        # until it is uploaded. This keeps it among the run's own files.
        media.bind_to_run(run, name, "summary")
        run.log({name: media.to_json(run)})
    else:
        run.log({name: media})

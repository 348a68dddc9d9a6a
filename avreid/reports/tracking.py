"""Results for loggers."""

from collections.abc import Mapping, Sequence

import pandas as pd
from lightning.pytorch.loggers import Logger, WandbLogger

from avreid.config import Settings
from avreid.evaluation.recorder import OUTPUTS

# Tables with these columns name people.
_NAME_COLUMNS = {"person", "answer"}
_KEYS = ["enrol", "test", "method"]


def log_results(
    loggers: Sequence[Logger], tables: Mapping[str, pd.DataFrame], settings: Settings
) -> None:
    """Mean accuracies and the curves over time. W&B gets the tables too."""
    for logger in loggers:
        for name, table in tables.items():
            shared = settings.wandb.share_names or not _NAME_COLUMNS & set(table.columns)
            if shared and isinstance(logger, WandbLogger):
                _log_table(logger, name, table)
        means = tables["results"].groupby(_KEYS, sort=False)[list(OUTPUTS)].mean()
        overall = tables["summary"].set_index(["cells", "method"])[list(OUTPUTS)]
        logger.log_metrics(_keyed(means, "{}>{}/{}/{}") | _keyed(overall, "{}/{}/{}"), step=0)
        for _, rows in tables["curves"].groupby("stretch"):
            values = rows.set_index(_KEYS).drop(columns=["stream", "stretch", "step"])
            curves = _keyed(values, "over_time/{}>{}/{}/{}")
            logger.log_metrics(curves, step=round(rows["step"].mean()))


def _keyed(table: pd.DataFrame, pattern: str) -> dict[str, float]:
    """Each value, under its row's labels and its column's name."""
    return {pattern.format(*labels): value for labels, value in table.stack().dropna().items()}


def _log_table(logger: WandbLogger, name: str, table: pd.DataFrame) -> None:
    import wandb

    run, media = logger.experiment, wandb.Table(dataframe=table)
    if run.offline:
        # Logged whole, a table also becomes an artifact, which waits in the user's data folder
        # until it is uploaded. This keeps it among the run's own files.
        media.bind_to_run(run, name, "summary")
        run.log({name: media.to_json(run)})
    else:
        run.log({name: media})

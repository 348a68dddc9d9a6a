"""Weights & Biases, through Lightning's logger. Off unless `wandb.mode` says otherwise."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from avreid._internal.progress import log
from avreid.config import Settings
from avreid.errors import SettingsError
from avreid.runtime.outputs import versions

if TYPE_CHECKING:
    from lightning.pytorch.loggers import WandbLogger


@contextmanager
def open_logger(settings: Settings, job: str, folder: Path) -> Iterator["WandbLogger | None"]:
    """A logger whose files go in `folder`, or None."""
    if settings.wandb.mode == "disabled":
        yield None
        return
    # W&B's service reads this when it starts, and would otherwise report its errors to Sentry.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb
    from lightning.pytorch.loggers import WandbLogger

    # By default W&B records the command line, the working folder, the host, git and the console,
    # all of which hold paths and names.
    private = wandb.Settings(
        console="off",
        disable_code=True,
        disable_git=True,
        disable_job_creation=True,
        host="avreid",
        program="avreid",
        program_abspath="avreid",
        program_relpath="avreid",
        quiet=True,
        save_code=False,
        # Offline, it would name the folder that is being staged, which is soon gone.
        silent=settings.wandb.mode == "offline",
        x_disable_machine_info=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_save_requirements=False,
    )
    try:
        run = wandb.init(
            mode="offline" if settings.wandb.mode == "offline" else "online",
            project=settings.wandb.project,
            entity=settings.wandb.entity,
            job_type=job,
            dir=folder,
            config=shareable(settings) | {"versions": versions()},
            settings=private,
            reinit="create_new",
        )
    except wandb.Error as error:
        raise SettingsError(
            f"W&B did not start: {error} Run `wandb login`, or use wandb.mode=offline."
        ) from error
    # The logger's own `finalize` would leave the run open.
    try:
        with run:
            yield WandbLogger(experiment=run)
    finally:
        # Its service closes the run's logs only later, and Windows cannot rename their folder
        # until then.
        if not wandb.setup().most_recent_active_run:
            wandb.teardown()
    if run.offline:
        log.info("W&B ran offline. `wandb sync` in the output folder uploads the run.")


def shareable(settings: Settings) -> dict[str, Any]:
    """The settings without anything that may be a path, an address or a person's name."""
    values = asdict(settings)
    for key in ("data", "models", "cache", "cluster", "wandb"):
        del values[key]
    del values["benchmark"]["tuned_on"]
    values["options"] = _numbers_only(values["options"])
    return values


def _numbers_only(options: Mapping[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for key, value in options.items():
        if isinstance(value, Mapping):
            kept[key] = _numbers_only(value)
        elif isinstance(value, str | int | float) and pd.notna(
            number := pd.to_numeric(value, errors="coerce")
        ):
            kept[key] = float(number)
    return kept

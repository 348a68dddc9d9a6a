"""Lightning's CSV, TensorBoard and Weights & Biases loggers, as the settings choose them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from avreid._internal.progress import log
from avreid.config import Settings
from avreid.errors import SettingsError
from avreid.runtime.handles import Handles
from avreid.runtime.outputs import versions

if TYPE_CHECKING:
    from lightning.pytorch.loggers import Logger

LOGS = "avreid_logs"


@contextmanager
def open_loggers(settings: Settings, job: str, folder: Path, handles: Handles) -> Iterator[Handles]:
    """`handles` with the loggers that the settings ask for, whose files go in `folder`."""
    with ExitStack() as stack:
        if settings.logger:
            handles = handles.adding(loggers=[_local_logger(settings.logger, folder)])
        for logger in handles.loggers:
            logger.log_hyperparams(shareable(settings))
            stack.callback(logger.finalize, "success")
        if settings.wandb.mode != "disabled":
            handles = handles.adding(loggers=[stack.enter_context(_wandb(settings, job, folder))])
        yield handles


def _local_logger(kind: str, folder: Path) -> Logger:
    from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

    if kind == "csv":
        return CSVLogger(folder, LOGS, version="")
    # Lightning would fall back on tensorboardX, in which Trainers overwrite each other's events.
    if not find_spec("tensorboard"):
        raise SettingsError("logger=tensorboard needs avreid[tensorboard] installed.")
    return TensorBoardLogger(folder, LOGS, version="", default_hp_metric=False)


@contextmanager
def _wandb(settings: Settings, job: str, folder: Path) -> Iterator[Logger]:
    # W&B's service reads this when it starts, and would otherwise report its errors to Sentry.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb
    from lightning.pytorch.loggers import WandbLogger

    # An open run, such as a sweep's, is joined and left open. Asking for offline uploads nothing.
    if wandb.run and (settings.wandb.mode == "online" or wandb.run.offline):
        wandb.run.config.update({f"avreid-{job}": shareable(settings)}, allow_val_change=True)
        yield WandbLogger(experiment=wandb.run)
        return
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
            name=settings.wandb.name,
            group=settings.wandb.group,
            tags=settings.wandb.tags or None,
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
            run.define_metric("*", step_metric="trainer/global_step")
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
        else:
            with suppress(TypeError, ValueError):
                kept[key] = float(value)
    return kept

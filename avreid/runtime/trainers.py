"""What every Lightning Trainer here has in common."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch.callbacks import Checkpoint, ModelSummary, ProgressBar
from lightning.pytorch.utilities.exceptions import SIGTERMException

from avreid._internal.progress import progress
from avreid.errors import SettingsError
from avreid.runtime.handles import Handles
from avreid.runtime.loggers import LOGS

_BANNERS = ("lightning.pytorch.utilities.rank_zero", "lightning.pytorch.accelerators.cuda")
_HINTS = (
    ".*does not have many workers",
    ".*GPU available but not used",
    ".*smaller than the logging interval",
    ".*LeafSpec",
    ".*`srun` command is available",
)


def trainer_options(device: str) -> dict[str, Any]:
    """Arguments for a quiet Trainer on one device."""
    kind, _, index = device.partition(":")
    return {
        "accelerator": kind,
        "devices": [int(index)] if index else 1,
        # Under SLURM, Lightning would expect a process for each task, and would resume from any
        # hpc_ckpt_*.ckpt in its root folder, which by default is the working one.
        "plugins": [LightningEnvironment()],
        "default_root_dir": LOGS,
        "enable_checkpointing": False,
        "enable_model_summary": False,
        "enable_progress_bar": False,
    }


def make_trainer(device: str, handles: Handles, **options: Any) -> Trainer:
    """The caller's `handles` win over `options`, and those over the quiet defaults."""
    handles.rewind()
    switches = {
        "enable_checkpointing": Checkpoint,
        "enable_model_summary": ModelSummary,
        "enable_progress_bar": ProgressBar,
    }
    wanted = {
        switch: any(isinstance(callback, kind) for callback in handles.callbacks)
        for switch, kind in switches.items()
    }
    trainer = Trainer(
        callbacks=list(handles.callbacks),
        logger=list(handles.loggers) or False,
        # One logger serves many modules, whose hyperparameters would overwrite each other.
        **{"enable_autolog_hparams": False, **trainer_options(device), **wanted, **options}
        | dict(handles.options),
    )
    if trainer.world_size > 1 or trainer.strategy.root_device.type != device.partition(":")[0]:
        raise SettingsError(
            "avreid's own Trainers run on one device, which the setting `device` chooses. For"
            " others, put the modules of avreid.lightning in a Trainer of your own."
        )
    return trainer


class _Silence:
    """Hides Lightning's hardware banner, and its hints about data loaders that do not apply to
    tensors in memory. Filters are global, so the last thread to leave puts them back."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._undo.enter_context(warnings.catch_warnings())
                for hint in _HINTS:
                    warnings.filterwarnings("ignore", hint)
                for logger in map(logging.getLogger, _BANNERS):
                    self._undo.callback(logger.setLevel, logger.level)
                    logger.setLevel(logging.WARNING)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_SILENCE = _Silence()


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Around every Trainer, since a benchmark makes hundreds. It also undoes Lightning's turning
    of Ctrl-C into SystemExit, and of SIGTERM into an exit that reports success."""
    try:
        with _SILENCE:
            yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise


class ProgressCallback(Callback):
    """Shows training epochs on avreid's own progress display."""

    def __init__(self, description: str) -> None:
        self._description = description
        self._open = ExitStack()

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._advance = self._open.enter_context(
            progress(self._description, trainer.max_epochs or 0)
        )

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._advance(1)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._open.close()

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        self._open.close()

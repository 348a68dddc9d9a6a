"""What every Lightning Trainer here has in common."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException

from avreid._internal.progress import progress

# A benchmark makes hundreds of Trainers, and each would print a hardware banner and hints
# about data loaders that do not apply to tensors in memory.
logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
logging.getLogger("lightning.pytorch.accelerators.cuda").setLevel(logging.WARNING)
for _hint in (
    ".*does not have many workers",
    ".*GPU available but not used",
    ".*smaller than the logging interval",
    ".*LeafSpec",
    ".*`srun` command is available",
):
    warnings.filterwarnings("ignore", _hint)


def trainer_options(device: str) -> dict[str, Any]:
    """Arguments for a quiet Trainer on one device. One stream is never split over several."""
    kind, _, index = device.partition(":")
    return {
        "accelerator": kind,
        "devices": [int(index)] if index else 1,
        # Under SLURM, Lightning would expect a process for each task, and would resume from any
        # hpc_ckpt_*.ckpt in its root folder, which by default is the working one.
        "plugins": [LightningEnvironment()],
        "default_root_dir": "avreid_logs",
        "enable_checkpointing": False,
        "enable_model_summary": False,
        "enable_progress_bar": False,
    }


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Lightning turns Ctrl-C into SystemExit, and SIGTERM into an exit that reports success."""
    try:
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

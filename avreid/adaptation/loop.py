"""The Lightning test loop."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import torch
from lightning import LightningModule, Trainer

from avreid.adaptation.protocols import Observation
from avreid.runtime.parallel import stop_if_cancelled
from avreid.runtime.trainers import plain_interrupts, trainer_options

Result = TypeVar("Result")


class AdaptationLoop(LightningModule, Generic[Result]):
    """Feeds observations to `step` and hands each result to `record`.

    Labels, if there are any, stay behind `record`: nothing that a method gets holds one.
    """

    def __init__(
        self, step: Callable[[Observation], Result], record: Callable[[Result], None]
    ) -> None:
        super().__init__()
        self._step, self._record = step, record

    def test_step(self, observation: Observation) -> None:
        stop_if_cancelled()
        self._record(self._step(observation))

    def on_test_end(self) -> None:
        # A Trainer and its module refer to each other, so they linger until a full garbage
        # collection. The adapted weights behind `step` must not linger with them.
        del self._step, self._record

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        """Observations are gathered on the device already."""
        return batch


@plain_interrupts()
def run_loop(
    step: Callable[[Observation], Result],
    observations: Iterable[Observation],
    record: Callable[[Result], None],
    device: str,
) -> None:
    # Under inference mode, methods could not turn gradients on.
    trainer = Trainer(**trainer_options(device), logger=False, inference_mode=False)
    trainer.test(AdaptationLoop(step, record), iter(observations), verbose=False)

"""The Lightning test loop."""

from typing import Any

import torch
from lightning import LightningModule

from avreid.adaptation.adapter import Adapter, Step
from avreid.adaptation.protocols import Observation, Setup
from avreid.modality import MODALITIES, Pair
from avreid.runtime.parallel import one_blas_thread, stop_if_cancelled
from avreid.runtime.variants import MethodSpec, variant_of


class AdaptationModule(LightningModule):
    """A method under `Trainer.test`. Each batch is an observation, which holds no label.

    A Trainer tests in inference mode by default, where no gradient can be taken, so this module
    leaves that mode for the method's work.
    """

    @torch.inference_mode(False)
    def __init__(
        self, setup: Setup, method: MethodSpec = "memory", streams: int = 1, prefix: str = ""
    ) -> None:
        """`prefix` starts the name of everything that is logged."""
        super().__init__()
        self.adapter, self.prefix = Adapter.build(method, setup, streams), prefix
        self.save_hyperparameters(
            {"method": variant_of(method).label, "streams": streams, "prefix": prefix}
        )

    @torch.inference_mode(False)
    def test_step(self, observation: Observation) -> Step:  # type: ignore[override]
        stop_if_cancelled()
        if observation.audio.rows.is_inference():
            observation = Pair(*(view.to(view.rows.device, copy=True) for view in observation))
        with one_blas_thread():
            step = self.adapter.step(observation)
        if self.trainer.loggers:
            rhos = zip(MODALITIES, step.pseudo_labels, strict=True)
            self.log_step(
                {f"{modality}_rho": 1 - label.strength.mean().item() for modality, label in rhos}
                | {f"method/{name}": value for name, value in step.scalars.items()}
            )
        return step

    def log_step(self, values: dict[str, float]) -> None:
        named = {self.prefix + name: value for name, value in values.items()}
        self.log_dict(named, on_step=True, on_epoch=False, batch_size=self.adapter.streams)

    def state_dict(self, *_: Any, **__: Any) -> Any:
        """What the method has learned, which is what a checkpoint holds."""
        return self.adapter.state_dict()

    @torch.inference_mode(False)
    def load_state_dict(self, state_dict: Any, *_: Any, **__: Any) -> Any:
        self.adapter.load_state_dict(state_dict)
        return super().load_state_dict({})

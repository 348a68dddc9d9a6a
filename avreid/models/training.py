"""Training the two classifiers with Lightning."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
import torch.nn.functional as F
from lightning import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from avreid.config import Settings
from avreid.config.schema import Train
from avreid.modality import Modality, Pair, each
from avreid.models.classifier import Classifier
from avreid.models.enrolment import Enrolment
from avreid.models.recipe import TrainingSet, decaying_sgd, frozen
from avreid.runtime.handles import NO_HANDLES, Handles
from avreid.runtime.outputs import csv_rows
from avreid.runtime.parallel import without_spinning
from avreid.runtime.trainers import ProgressCallback, make_trainer, quiet_lightning


class EnrolmentData(TrainingSet, LightningDataModule):
    """One modality's enrolment: `rows` (rows, dim), a row a frame, and their `labels` (rows,)."""

    def __init__(
        self, enrolment: Enrolment, modality: Modality, batch: int = 32, seed: int = 0
    ) -> None:
        LightningDataModule.__init__(self)
        self.save_hyperparameters({"modality": modality, "batch": batch, "seed": seed})
        TrainingSet.__init__(self, enrolment, modality, batch, seed)


class ClassifierModule(LightningModule):
    """Negative log-likelihood plus L2 on the weights, by SGD with a decaying rate."""

    modality: ClassVar[Modality]

    def __init__(
        self,
        sizes: Sequence[int],
        rate: float = 0.1,
        decay: float = 0.9,
        l2: float = 1e-4,
        clip: float = 2.0,
        classifier: Classifier | None = None,
    ) -> None:
        """`sizes` runs from the feature dimension to the number of people. Without a `classifier`
        to start from, the input is not standardised."""
        super().__init__()
        self.save_hyperparameters(
            {"sizes": list(sizes), "rate": rate, "decay": decay, "l2": l2, "clip": clip}
        )
        dim, *hidden, people = sizes
        self.classifier = classifier or Classifier.untrained(
            torch.zeros(people, dim), torch.arange(people), hidden, people, torch.default_generator
        )

    @classmethod
    def for_data(cls, data: EnrolmentData, recipe: Train | None = None) -> Self:
        """Sized and standardised for `data`. `recipe` is the `train` section of the settings."""
        recipe = recipe or Train()
        model = data.untrained(recipe)
        sizes = [len(model.centre), *(layer.out_features for layer in model.linears)]
        return cls(sizes, recipe.rate, recipe.decay, recipe.l2, recipe.clip, model)

    def forward(self, rows: Tensor) -> Tensor:
        """(batch, dim) to logits (batch, people)."""
        logits: Tensor = self.classifier(rows)
        return logits

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        rows, labels = batch
        logits = self(rows)
        loss = F.cross_entropy(logits, labels)
        accuracy = 100 * (logits.argmax(1) == labels).float().mean()
        each_epoch: dict[str, Any] = {"on_step": False, "on_epoch": True, "batch_size": len(rows)}
        for name, value in (("loss", loss), ("accuracy", accuracy)):
            # The plain names let one callback monitor both modalities.
            self.log(name, value, logger=False, **each_epoch)
            if self.loggers:
                self.log(f"fit/{self.modality}_{name}", value, **each_epoch)
        return loss

    def configure_optimizers(self) -> OptimizerLRScheduler:
        given = (self.hparams[name] for name in ("rate", "decay", "l2"))
        optimizer, schedule = decaying_sgd(self.classifier, *given)
        return [optimizer], [schedule]

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        if gradient_clip_val is not None:
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)
        elif self.hparams["clip"]:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.hparams["clip"])


class AudioModule(ClassifierModule):
    """The voice classifier: by default 2048 and 1024 units."""

    modality = "audio"


class VideoModule(ClassifierModule):
    """The appearance classifier: by default 2048, 1024, 1024, 512 and 512 units."""

    modality = "video"


class Curves(Callback):
    """Collects each epoch's loss and accuracy."""

    def __init__(self) -> None:
        self._rows: list[tuple[Any, ...]] = []

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        values = (f"{trainer.callback_metrics[name]:.6g}" for name in ("loss", "accuracy"))
        self._rows.append((module.modality, trainer.current_epoch, *values))

    def write(self, path: Path) -> None:
        with csv_rows(path, ("modality", "epoch", "loss", "accuracy")) as write_row:
            for row in self._rows:
                write_row(row)


@quiet_lightning()
@without_spinning()
def train_classifiers(
    enrolment: Enrolment, settings: Settings, handles: Handles = NO_HANDLES
) -> Pair[Classifier]:
    """Frozen classifiers, on the CPU."""

    def train(modality: Modality) -> Classifier:
        data = EnrolmentData(enrolment, modality, settings.train.batch, settings.seed)
        module = Pair(AudioModule, VideoModule).of(modality).for_data(data, settings.train)
        if len(data.rows):
            shown = handles.adding(ProgressCallback(f"Training the {modality} model"))
            make_trainer(settings.device, shown, max_epochs=settings.train.epochs).fit(module, data)
        return frozen(module.classifier, modality)

    return each(train)

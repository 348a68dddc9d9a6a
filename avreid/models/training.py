"""Training the two classifiers with Lightning."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from lightning import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

from avreid.config import Settings
from avreid.config.schema import Train
from avreid.errors import SettingsError
from avreid.modality import Modality, Pair, each
from avreid.models.classifier import Classifier
from avreid.models.enrolment import Enrolment
from avreid.runtime.trainers import ProgressCallback, plain_interrupts, trainer_options


class EnrolmentData(LightningDataModule):
    """One modality's enrolment: `rows` (rows, dim), a row a frame, and their `labels` (rows,)."""

    def __init__(self, enrolment: Enrolment, modality: Modality, batch: int, seed: int) -> None:
        super().__init__()
        self.rows = enrolment.rows(modality)
        self.labels = enrolment.labels.repeat_interleave(enrolment.counts(modality))
        self.people = len(enrolment.people)
        self.batch = batch
        self.generator = torch.Generator().manual_seed(seed)

    def train_dataloader(self) -> DataLoader[tuple[Tensor, ...]]:
        dataset = TensorDataset(self.rows, self.labels)
        return DataLoader(dataset, self.batch, shuffle=True, generator=self.generator)


class ClassifierModule(LightningModule):
    """Negative log-likelihood plus L2 on the weights, by SGD with a decaying rate."""

    modality: ClassVar[Modality]

    def __init__(self, data: EnrolmentData, recipe: Train) -> None:
        super().__init__()
        self.recipe = recipe
        # A modality that nobody has is never consulted, so its network is a token one.
        hidden: Sequence[int] = (
            getattr(recipe, f"{self.modality}_layers") if len(data.rows) else [1]
        )
        self.classifier = Classifier.untrained(
            data.rows, data.labels, hidden, data.people, data.generator
        )

    def forward(self, rows: Tensor) -> Tensor:
        """(batch, dim) to logits (batch, people)."""
        logits: Tensor = self.classifier(rows)
        return logits

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        rows, labels = batch
        logits = self(rows)
        loss = F.cross_entropy(logits, labels)
        if self.logger:
            accuracy = 100 * (logits.argmax(1) == labels).float().mean()
            metrics = {f"fit/{self.modality}_loss": loss, f"fit/{self.modality}_accuracy": accuracy}
            self.log_dict(metrics, on_step=False, on_epoch=True, batch_size=len(rows))
        return loss

    def configure_optimizers(self) -> OptimizerLRScheduler:
        layers = self.classifier.linears
        groups: list[dict[str, Any]] = [
            {"params": [layer.weight for layer in layers], "weight_decay": 2 * self.recipe.l2},
            {"params": [layer.bias for layer in layers]},
        ]
        optimizer = torch.optim.SGD(groups, self.recipe.rate, fused=True)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, self.recipe.decay)]

    def configure_gradient_clipping(
        self, optimizer: torch.optim.Optimizer, *_: object, **__: object
    ) -> None:
        if self.recipe.clip:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.recipe.clip)


class AudioModule(ClassifierModule):
    """The voice classifier: by default 2048 and 1024 units."""

    modality = "audio"


class VideoModule(ClassifierModule):
    """The appearance classifier: by default 2048, 1024, 1024, 512 and 512 units."""

    modality = "video"


@plain_interrupts()
def train_classifiers(
    enrolment: Enrolment, settings: Settings, logger: Logger | None = None
) -> Pair[Classifier]:
    """Frozen classifiers, on the CPU."""

    def train(modality: Modality) -> Classifier:
        data = EnrolmentData(enrolment, modality, settings.train.batch, settings.seed)
        module = (AudioModule if modality == "audio" else VideoModule)(data, settings.train)
        if len(data.rows):
            Trainer(
                **trainer_options(settings.device),
                max_epochs=settings.train.epochs,
                logger=logger or False,
                callbacks=[ProgressCallback(f"Training the {modality} model")],
            ).fit(module, data)
        module.zero_grad()
        if not all(weight.isfinite().all() for weight in module.parameters()):
            raise SettingsError(f"Training the {modality} model diverged. Lower train.rate.")
        return module.classifier.cpu().requires_grad_(False)

    return each(train)

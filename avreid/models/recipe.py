"""How a classifier is trained, in plain torch.

`fit` runs these steps under Lightning. `identify` may have to train too, and must not wait for
Lightning's import, so `train_plainly` runs them in a loop of its own, to the same weights.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.lr_scheduler import ExponentialLR
from torch.utils.data import DataLoader, TensorDataset

from avreid._internal.progress import progress
from avreid.config import Settings
from avreid.config.schema import Train
from avreid.errors import SettingsError
from avreid.modality import Modality
from avreid.models.classifier import Classifier
from avreid.models.enrolment import Enrolment
from avreid.runtime.parallel import without_spinning


class TrainingSet:
    """One modality's enrolment: `rows` (rows, dim), a row a frame, and their `labels` (rows,)."""

    def __init__(self, enrolment: Enrolment, modality: Modality, batch: int, seed: int) -> None:
        self.modality = modality
        self.rows = enrolment.rows(modality)
        self.labels = enrolment.labels.repeat_interleave(enrolment.counts(modality))
        self.people = len(enrolment.people)
        self.batch = batch
        self.generator = torch.Generator().manual_seed(seed)

    def train_dataloader(self) -> DataLoader[tuple[Tensor, ...]]:
        dataset = TensorDataset(self.rows, self.labels)
        return DataLoader(dataset, self.batch, shuffle=True, generator=self.generator)

    def untrained(self, recipe: Train) -> Classifier:
        # A modality that nobody has is never consulted, so its network is a token one.
        hidden = getattr(recipe, f"{self.modality}_layers") if len(self.rows) else [1]
        return Classifier.untrained(self.rows, self.labels, hidden, self.people, self.generator)


def decaying_sgd(
    model: Classifier, rate: float, decay: float, l2: float
) -> tuple[torch.optim.SGD, ExponentialLR]:
    groups: list[dict[str, Any]] = [
        {"params": [layer.weight for layer in model.linears], "weight_decay": 2 * l2},
        {"params": [layer.bias for layer in model.linears]},
    ]
    optimizer = torch.optim.SGD(groups, rate, fused=True)
    return optimizer, ExponentialLR(optimizer, decay)


def frozen(model: Classifier, modality: Modality) -> Classifier:
    model.zero_grad()
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise SettingsError(f"Training the {modality} model diverged. Lower train.rate.")
    return model.cpu().float().requires_grad_(False)


# Leaving inference mode also turns gradients on, whatever the caller had set.
@torch.inference_mode(False)
@without_spinning()
def train_plainly(enrolment: Enrolment, modality: Modality, settings: Settings) -> Classifier:
    recipe, device = settings.train, settings.device
    data = TrainingSet(enrolment, modality, recipe.batch, settings.seed)
    model = data.untrained(recipe).to(device)
    if len(data.rows):
        optimizer, schedule = decaying_sgd(model, recipe.rate, recipe.decay, recipe.l2)
        batches = data.train_dataloader()
        with progress(f"Training the {modality} model", recipe.epochs) as advance:
            for _ in range(recipe.epochs):
                for rows, labels in batches:
                    optimizer.zero_grad()
                    F.cross_entropy(model(rows.to(device)), labels.to(device)).backward()
                    if recipe.clip:
                        torch.nn.utils.clip_grad_norm_(model.parameters(), recipe.clip)
                    optimizer.step()
                schedule.step()
                advance(1)
    return frozen(model, modality)

"""A test stream as Lightning data, and the callback that records a method's answers to it."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningDataModule, Trainer
from numpy.typing import NDArray

from avreid.adaptation.adapter import Step
from avreid.adaptation.parts import FusionPart
from avreid.adaptation.protocols import NOBODY, Observation
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.modality import each

OUTPUTS = ("audio", "video", "fused")
SCORE_BINS = 2048
_LOG_ODDS_RANGE = 32.0
_VALUES_AT_ONCE = 2**20
_SHARED_TOTALS = threading.Lock()


class StreamData(LightningDataModule):
    """Some orders of a test stream, by default all. A batch is one step of each, unlabelled."""

    def __init__(self, stream: LabelledStream, orders: slice = slice(None)) -> None:
        super().__init__()
        self.stream, self.orders = stream, orders
        self.steps, self.streams = stream.plan.shown[:, orders].shape
        self.save_hyperparameters({"steps": self.steps, "streams": self.streams})

    def __len__(self) -> int:
        return int(self.steps)

    def __iter__(self) -> Iterator[Observation]:
        return self.stream.observations(self.orders)

    def test_dataloader(self) -> StreamData:
        return self


class Recorder(Callback):
    """Reduces the steps of an `AdaptationModule` on a `StreamData` to what the metrics need.

    Arrays are (outputs, steps, orders); the first axis runs over `OUTPUTS`, or the modalities.
    Shallow copies share them, so several threads can each record some orders.
    """

    def __init__(self, test_stream: LabelledStream, keep_posteriors: bool = False) -> None:
        self._truth = test_stream.truth
        self._conditions = test_stream.conditions[test_stream.plan.shown]
        shape = self._conditions.shape
        self.predicted = np.full((3, *shape), NOBODY, np.int32)  # NOBODY where absent
        # The answers when `adapt.fusion` takes the place of the method's own fusion.
        self.common = np.full(shape, NOBODY, np.int32)
        self.ranks = np.zeros((3, *shape), np.int32)  # of the right person, from 1; 0 where absent
        self.pseudo_labels = np.full((2, *shape), NOBODY, np.int32)
        self.strengths = np.zeros((2, *shape), np.float32)
        self.scalars: dict[str, NDArray[np.floating]] = defaultdict(lambda: np.full(shape, np.nan))
        # Counts of log-odds by output, condition, and whether the person was the right one.
        self.scores = np.zeros((3, test_stream.conditions.max() + 1, 2, SCORE_BINS), np.int64)
        people = len(test_stream.people)
        self.posteriors = np.zeros((3, *shape, people), np.float32) if keep_posteriors else None
        self.begin(slice(None))

    @property
    def complete(self) -> bool:
        """Whether the current orders have reached their last step."""
        return self._step == len(self.common)

    def accuracy(self) -> dict[str, float]:
        """Percent right, for each output. A step that was not reached counts as wrong."""
        right = 100 * (self.predicted == self._truth).mean((1, 2))
        return dict(zip(OUTPUTS, right.tolist(), strict=True))

    def on_test_start(self, trainer: Trainer, module: Any) -> None:
        self.begin(getattr(trainer.test_dataloaders, "orders", slice(None)))
        self._fusion = FusionPart(module.adapter.setup)
        self._fusion.reset(module.adapter.streams)

    def on_test_batch_end(  # type: ignore[override]
        self, trainer: Trainer, module: Any, step: Step, observation: Observation, index: int
    ) -> None:
        posteriors = step.prediction.posteriors
        common = self._fusion(observation, posteriors)
        self._fusion.observe(observation, common, each(lambda m: observation.of(m).present))
        self.common[index, self._orders] = _answers(common.fused).cpu().numpy()
        with _SHARED_TOTALS:
            for name, value in step.scalars.items():
                self.scalars[name][index, self._orders] = value
        if trainer.loggers:
            answers = _answers(torch.stack([*posteriors, step.prediction.fused])).cpu().numpy()
            right = 100 * (answers == self._truth[:, index, self._orders]).mean(1)
            module.log_step(dict(zip(OUTPUTS, right.tolist(), strict=True)))
        self.add(step)

    def on_test_end(self, trainer: Trainer, module: Any) -> None:
        if self._waiting:
            self._reduce()

    def begin(self, orders: slice) -> None:
        """The steps that follow belong to these orders."""
        self._orders, self._step = orders, 0
        self._waiting: list[tuple[torch.Tensor, ...]] = []

    def add(self, step: Step) -> None:
        p, (audio, video) = step.prediction, step.pseudo_labels
        self._waiting.append(
            (p.audio, p.video, p.fused, audio.label, video.label, audio.strength, video.strength)
        )
        last = self._step + len(self._waiting) == len(self.common)
        if last or len(self._waiting) * (p.fused.numel() + 2000) >= _VALUES_AT_ONCE:
            self._reduce()

    def _reduce(self) -> None:
        columns = [
            torch.stack(column).detach().cpu() for column in zip(*self._waiting, strict=True)
        ]
        place = slice(None), slice(self._step, self._step + len(self._waiting)), self._orders
        self._step += len(self._waiting)
        self._waiting = []
        posteriors = torch.stack(columns[:3])  # (3, steps, orders, people)
        truth = torch.from_numpy(self._truth[place]).clamp(min=0)[..., None]
        present = posteriors.sum(3) > 0
        people = torch.arange(posteriors.shape[3])
        right = posteriors.gather(3, truth)
        # Ties go to the earlier person, as they do in argmax.
        ahead = (posteriors > right) | ((posteriors == right) & (people < truth))
        self.predicted[place] = _answers(posteriors).numpy()
        if self.posteriors is not None:
            self.posteriors[place] = posteriors.numpy()
        self.ranks[place] = ((ahead.sum(3) + 1) * present).numpy()
        self.pseudo_labels[place] = torch.stack(columns[3:5]).numpy()
        self.strengths[place] = torch.stack(columns[5:]).numpy()
        odds = posteriors.clamp(0, 1).logit().clamp(-_LOG_ODDS_RANGE, _LOG_ODDS_RANGE)
        bins = ((odds / _LOG_ODDS_RANGE + 1) / 2 * (SCORE_BINS - 1)).round().long()
        conditions = torch.from_numpy(self._conditions[place[1:]])[..., None]
        outputs = torch.arange(3)[:, None, None, None]
        cells = (
            (outputs * self.scores.shape[1] + conditions) * 2 + (people == truth)
        ) * SCORE_BINS + bins
        counts = torch.bincount(cells[present].flatten(), minlength=self.scores.size)
        with _SHARED_TOTALS:
            self.scores += counts.view(self.scores.shape).numpy()


def _answers(posteriors: torch.Tensor) -> torch.Tensor:
    """(..., people) to (...)."""
    return posteriors.argmax(-1).masked_fill(posteriors.sum(-1) <= 0, NOBODY)

"""Reducing each step's posteriors to what the metrics need, so that they are not kept."""

import numpy as np
import torch

from avreid.adaptation.adapter import Step
from avreid.adaptation.protocols import NOBODY
from avreid.evaluation.labelled_stream import LabelledStream

OUTPUTS = ("audio", "video", "fused")
SCORE_BINS = 2048
_LOG_ODDS_RANGE = 32.0
_VALUES_AT_ONCE = 2**20


class Recorder:
    """One method's answers to a stream. The first axis runs over `OUTPUTS`, or the modalities."""

    def __init__(self, test_stream: LabelledStream) -> None:
        self._truth = test_stream.truth
        self._conditions = test_stream.conditions[test_stream.plan.shown]
        shape = self._conditions.shape
        self.predicted = np.empty((3, *shape), np.int32)  # NOBODY where absent
        self.ranks = np.empty((3, *shape), np.int32)  # of the right person, from 1; 0 where absent
        self.pseudo_labels = np.empty((2, *shape), np.int32)
        self.strengths = np.empty((2, *shape), np.float32)
        # Counts of log-odds by output, condition, and whether the person was the right one.
        self.scores = np.zeros((3, test_stream.conditions.max() + 1, 2, SCORE_BINS), np.int64)
        self.begin(slice(None))

    def begin(self, orders: slice) -> None:
        """The steps that follow belong to these orders."""
        self._orders, self._step = orders, 0
        self._waiting: list[tuple[torch.Tensor, ...]] = []

    def __call__(self, step: Step) -> None:
        p, (audio, video) = step.prediction, step.pseudo_labels
        self._waiting.append(
            (p.audio, p.video, p.fused, audio.label, video.label, audio.strength, video.strength)
        )
        last = self._step + len(self._waiting) == self.predicted.shape[1]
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
        self.predicted[place] = posteriors.argmax(3).masked_fill(~present, NOBODY).numpy()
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
        self.scores += counts.view(self.scores.shape).numpy()

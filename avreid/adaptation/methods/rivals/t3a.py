"""Ports of T3A to a batch of one on frozen features."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid._internal.tensors import State
from avreid.adaptation.methods.base import Base
from avreid.adaptation.methods.rivals.affine import entropy
from avreid.adaptation.protocols import Observation, Prediction, PseudoLabel, Setup, View
from avreid.modality import Modality, Pair, each
from avreid.models.classifier import Classifier


class _Supports:
    """For each stream and person, the unit-length hidden features with the lowest entropy."""

    def __init__(self, model: Classifier, streams: int, keep: int) -> None:
        self._model, self._keep = model, keep
        seeds = model.linears[-1].weight
        self.vectors = F.normalize(seeds)[:, None].repeat(
            streams, 1, 1, 1
        )  # (streams, people, slots, width)
        self.entropies = entropy(model.logits(seeds).softmax(1))[:, None].repeat(streams, 1, 1)
        self.sums = self.vectors.sum(2)

    def posterior(self, view: View) -> Tensor:
        logits = (self.sums @ view.hidden[..., None])[..., 0] / self.sums.norm(dim=2).clamp(
            min=1e-12
        )
        return self._model.mask(logits).softmax(1) * view.present[:, None]

    def offer(self, view: View, label: Tensor, doubt: Tensor, allowed: Tensor) -> Tensor:
        """Keep each stream's segment for `label` if it beats the worst one held. Returns where."""
        streams = torch.arange(len(label), device=label.device)
        # Slots are added as needed, since most people never fill theirs.
        slots = self.entropies.shape[2]
        if (
            slots < self._keep
            and (allowed & self.entropies[streams, label].isfinite().all(1)).any()
        ):
            added = min(slots, self._keep - slots)
            self.vectors = F.pad(self.vectors, (0, 0, 0, added))
            self.entropies = F.pad(self.entropies, (0, added), value=torch.inf)
        worst, slot = self.entropies[streams, label].max(1)
        kept = allowed & (doubt < worst)
        place = streams[kept], label[kept], slot[kept]
        self.vectors[place], self.entropies[place] = F.normalize(view.hidden[kept]), doubt[kept]
        self.sums[place[:2]] = self.vectors[place[:2]].sum(1)
        return kept

    def state_dict(self) -> State:
        return {"vectors": self.vectors, "entropies": self.entropies, "sums": self.sums}

    def load_state_dict(self, state: State) -> None:
        self.vectors, self.entropies, self.sums = (
            state["vectors"],
            state["entropies"],
            state["sums"],
        )


class T3A(Base):
    """Port of T3A (Iwasawa and Matsuo 2021): prototypes from the surest hidden features."""

    teachers: Pair[Modality] = Pair("audio", "video")

    def __init__(
        self, setup: Setup, keep: int = 4, fusion: str | None = "fixed", audio_weight: float = 0.7
    ) -> None:
        super().__init__(setup, fusion, audio_weight)
        self._keep = keep

    def parts(self) -> dict[str, Any]:
        return super().parts() | self.supports._asdict()

    def reset(self, streams: int) -> None:
        super().reset(streams)
        self.supports = each(lambda m: _Supports(self.setup.models.of(m), streams, self._keep))

    def predict(self, observation: Observation) -> Prediction:
        return self.fusion(
            observation, each(lambda m: self.supports.of(m).posterior(observation.of(m)))
        )

    def update(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        def teach(modality: Modality) -> PseudoLabel:
            teacher = observation.of(self.teachers.of(modality))
            label = teacher.frozen.argmax(1)
            allowed = (
                may_learn.of(modality)
                & teacher.present
                & self.setup.models.of(modality).knows[label]
            )
            kept = self.supports.of(modality).offer(
                observation.of(modality), label, entropy(teacher.frozen), allowed
            )
            return PseudoLabel.where(kept, label, 1.0, self.teachers.of(modality))

        return each(teach)


class CrossT3A(T3A):
    """Port of T3A in which the other modality picks the person."""

    teachers = Pair("video", "audio")

    def __init__(
        self, setup: Setup, keep: int = 8, fusion: str | None = "product", audio_weight: float = 0.1
    ) -> None:
        super().__init__(setup, keep, fusion, audio_weight)

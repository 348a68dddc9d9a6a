"""The method `memory`: reliability-weighted enrolment, plus what the stream has taught."""

from dataclasses import replace

import torch
from torch import Tensor

from avreid._internal.tensors import State, join, part
from avreid.adaptation.methods.memory.metric import WithinClassMetric
from avreid.adaptation.methods.memory.regression import RidgeHead, fit_heads
from avreid.adaptation.parts import FusionPart
from avreid.adaptation.protocols import Observation, Prediction, PseudoLabel, Setup
from avreid.adaptation.reliability.estimator import CAPACITY, Reliability, ReliabilityEstimate
from avreid.errors import SettingsError
from avreid.modality import MODALITIES, Modality, Pair, each

_TEACHER = Pair("video", "audio")
_MOST_SLOTS = 4096


class Memory:
    """Remembers segments, labelled across modalities, and trusts each modality as it merits."""

    def __init__(
        self,
        setup: Setup,
        capacity: int = CAPACITY,
        adapt: bool = True,
        unshift: bool = True,
        weigh: bool = True,
        recall: bool = True,
        whiten: bool = True,
        fusion: str | None = None,
    ) -> None:
        """`capacity` is the number of segments remembered. The rest are for ablations.

        `adapt` remembers segments at all, `unshift` removes the condition's shift, `weigh` scales
        enrolment's evidence by its reliability, `recall` adds that of the past segments, and
        `whiten` compares those after whitening. `fusion` names a fusion plugin, in place of the
        product of the two posteriors.
        """
        if not 1 <= capacity <= _MOST_SLOTS:
            raise SettingsError(
                f"options.methods.memory.capacity must be from 1 to {_MOST_SLOTS}; got {capacity}."
            )
        self._setup, self._adapt, self._weigh, self._recall = setup, adapt, weigh, recall
        self._reliability = Reliability(setup, capacity, unshift)
        self._fusion = FusionPart(setup, fusion) if fusion else None
        spaces = self._reliability.spaces
        self._metrics = {
            m: metric
            for m in MODALITIES
            if whiten and (metric := WithinClassMetric.of(spaces.of(m), setup.enrolled.of(m).view))
        }

    def reset(self, streams: int) -> None:
        self._reliability.reset(streams)
        if self._fusion:
            self._fusion.reset(streams)
        for metric in self._metrics.values():
            metric.reset(streams)

        def by_slot() -> Tensor:
            return self._setup.zeros(streams, self._reliability.capacity, self._setup.people)

        self._evidence = each(lambda _: by_slot())
        self._heads = each(lambda _: RidgeHead(by_slot(), by_slot()))

    def predict(self, observation: Observation) -> Prediction:
        estimates, spaces = self._reliability.estimate(observation), self._reliability.spaces
        if not self._weigh:
            estimates = Pair(*(replace(a, trust=torch.ones_like(a.trust)) for a in estimates))
        logits = each(lambda modality: self._logits(modality, estimates.of(modality)))
        audio, video = (
            space.mask(own).softmax(1) * view.present[:, None]
            for space, own, view in zip(spaces, logits, observation, strict=True)
        )
        if self._fusion:
            return self._fusion(observation, Pair(audio, video), estimates)
        both = observation.audio.present & observation.video.present
        fused = torch.where(both[:, None], self._reliability.fuse(logits).softmax(1), audio + video)
        return Prediction(audio, video, fused, estimates)

    def learn(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        if self._fusion:
            self._fusion.observe(observation, prediction, may_learn)
        pseudo_labels = each(
            lambda m: replace(PseudoLabel.none(observation.of(m)), teacher=_TEACHER.of(m))
        )
        if not self._adapt:
            return pseudo_labels
        estimates: Pair[ReliabilityEstimate] = prediction.intermediates
        person = prediction.fused.argmax(1)
        streams, slots = self._reliability.remember(estimates, may_learn, person)
        if self._recall and len(streams):
            for evidence, estimate in zip(self._evidence, estimates, strict=True):
                evidence[streams, slots] = estimate.evidence[streams]
            for modality, metric in self._metrics.items():
                metric.observe(observation.of(modality), may_learn.of(modality))
            self._refit(streams)
            for pseudo_label, head, model in zip(
                pseudo_labels, self._heads, self._setup.models, strict=True
            ):
                strength, label = (head.labels[streams, slots] * model.knows).max(1)
                taught = PseudoLabel.where(strength > 0, label, strength, pseudo_label.teacher)
                pseudo_label.label[streams], pseudo_label.strength[streams] = (
                    taught.label,
                    taught.strength,
                )
        return pseudo_labels

    def state_dict(self) -> State:
        parts = {"reliability": self._reliability.state_dict()}
        for modality in MODALITIES:
            tensors = vars(self._heads.of(modality)) | {"evidence": self._evidence.of(modality)}
            parts[modality] = {name: values.clone() for name, values in tensors.items()}
        parts |= {f"metric.{m}": metric.state_dict() for m, metric in self._metrics.items()}
        return join(parts | {"fusion": self._fusion.state_dict() if self._fusion else {}})

    def load_state_dict(self, state: State) -> None:
        self._reliability.load_state_dict(part(state, "reliability"))
        if self._fusion:
            self._fusion.load_state_dict(part(state, "fusion"))
        for modality, metric in self._metrics.items():
            metric.load_state_dict(part(state, f"metric.{modality}"))
        self._evidence = each(lambda modality: state[f"{modality}.evidence"].clone())
        self._heads = each(
            lambda m: RidgeHead(state[f"{m}.labels"].clone(), state[f"{m}.coefficients"].clone())
        )

    def _logits(self, modality: Modality, estimate: ReliabilityEstimate) -> Tensor:
        """(streams, people)"""
        similarity = estimate.similarity
        if metric := self._metrics.get(modality):
            bank, used = self._reliability.bank.of(modality), similarity.shape[1]
            points = torch.cat([estimate.point[:, None], bank.point[:, :used]], 1)
            similarity = metric.similarity(points, slice(None))[:, 0, 1:] * bank.kept[:, :used]
        return estimate.evidence + self._heads.of(modality).logits(similarity)

    def _similarity(self, modality: Modality, streams: Tensor) -> Tensor:
        """Among the past segments of `streams` (n,): (n, slots, slots)."""
        bank, used = self._reliability.bank.of(modality), self._reliability.slots.used
        if metric := self._metrics.get(modality):
            return metric.similarity(bank.point[streams, :used], streams)
        return bank.similarity[streams, :used, :used]

    def _refit(self, streams: Tensor) -> None:
        bank, used = self._reliability.bank, self._reliability.slots.used
        fitted = fit_heads(
            self._reliability.spaces,
            each(lambda modality: self._similarity(modality, streams)),
            each(lambda modality: bank.of(modality).paired[streams, :used]),
            each(lambda modality: self._evidence.of(modality)[streams, :used]),
        )
        for head, new in zip(self._heads, fitted, strict=True):
            head.labels[streams, :used] = new.labels
            head.coefficients[streams, :used] = new.coefficients

"""The method `memory`: two classifiers, fitted again at each step to a memory of the stream.

docs/memory.md explains it, and says how the constants were chosen.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from avreid._internal.tensors import State, join, part
from avreid.adaptation.methods.memory.bank import Bank
from avreid.adaptation.methods.memory.classifier import Ablation, AdaptiveClassifier
from avreid.adaptation.methods.memory.co_training import DISCOUNT, Model, co_train, smoothed
from avreid.adaptation.methods.memory.metric import WithinClassMetric
from avreid.adaptation.methods.memory.migration import from_first_version
from avreid.adaptation.methods.memory.prior import EnrolmentPrior
from avreid.adaptation.parts import FusionPart
from avreid.adaptation.protocols import Observation, Prediction, PseudoLabel, Setup, View
from avreid.adaptation.reliability.buffer import CAPACITY, ClassBalancedBuffer
from avreid.errors import SettingsError
from avreid.modality import MODALITIES, Modality, Pair, each

_TEACHER = Pair("video", "audio")
_MOST_SLOTS = 4096


@dataclass(frozen=True)
class _Scored:
    """One modality of the current segment."""

    point: Tensor  # (streams, dim)
    condition: Tensor  # (streams,)
    logits: Tensor  # (streams, people)


class Memory:
    """Remembers segments, labelled across modalities, and adapts each person's mean to them."""

    version = 2
    bound_by_products = True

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
        enrolment by its reliability, `recall` moves each person's mean towards their remembered
        segments, and `whiten` normalises the within-class covariance. `fusion` names a fusion
        plugin, in place of the product of the two posteriors.
        """
        if not 1 <= capacity <= _MOST_SLOTS:
            raise SettingsError(
                f"options.methods.memory.capacity must be from 1 to {_MOST_SLOTS}; got {capacity}."
            )
        self._setup, self._capacity, self.adapts = setup, capacity, adapt
        self._fusion = FusionPart(setup, fusion) if fusion else None

        def classifier(modality: Modality) -> AdaptiveClassifier:
            prior = EnrolmentPrior(setup, modality)
            metric = WithinClassMetric(prior, setup.enrolled.of(modality).view)
            return AdaptiveClassifier(prior, metric, Ablation(unshift, weigh, recall, whiten))

        self._classifiers = each(classifier)
        self._spaces = each(lambda modality: self._classifiers.of(modality).prior.space)

    def reset(self, streams: int) -> None:
        self._buffer = ClassBalancedBuffer(streams, self._capacity, self._spaces.audio.means.device)
        self._banks = Pair(
            *(Bank.empty(self._setup, streams, self._capacity, len(s.centre)) for s in self._spaces)
        )
        for classifier in self._classifiers:
            classifier.metric.reset(streams)
        if self._fusion:
            self._fusion.reset(streams)
        self._model = self._fit()

    def predict(self, observation: Observation) -> Prediction:
        scored = each(lambda modality: self._score(modality, observation.of(modality)))
        audio, video = (
            space.mask(own.logits).softmax(1) * view.present[:, None]
            for space, own, view in zip(self._spaces, scored, observation, strict=True)
        )
        if self._fusion:
            return self._fusion(observation, Pair(audio, video), scored)
        both = observation.audio.present & observation.video.present
        fused = audio + video
        if both.any():
            fused = torch.where(both[:, None], self._fuse(scored), fused)
        return Prediction(audio, video, fused, scored)

    def learn(
        self, observation: Observation, prediction: Prediction, may_learn: Pair[Tensor]
    ) -> Pair[PseudoLabel]:
        if self._fusion:
            self._fusion.observe(observation, prediction, may_learn)
        learns = each(lambda m: may_learn.of(m) & observation.of(m).present & self.adapts)
        streams = (learns.audio | learns.video).nonzero()[:, 0]
        if not len(streams):
            return Pair(*map(PseudoLabel.none, observation))

        # Lone segments are grouped apart, so that they cannot crowd out those with a teacher.
        paired = observation.audio.present & observation.video.present
        groups = prediction.fused.argmax(1) + self._setup.people * ~paired
        slots = torch.zeros_like(groups)
        slots[streams] = self._buffer.claim(streams, groups[streams])
        for modality in MODALITIES:
            view, scored = observation.of(modality), prediction.intermediates.of(modality)
            entry = Bank(scored.point, view.present, learns.of(modality), scored.condition)
            self._banks.of(modality).write(streams, slots[streams], entry)
            self._classifiers.of(modality).metric.observe(view, learns.of(modality))
        self._model = self._fit()

        def pseudo_label(modality: Modality) -> PseudoLabel:
            labels = self._model.labels.of(modality)[torch.arange(len(slots)), slots]
            strength, label = (labels * self._spaces.of(modality).knows).max(1)
            teacher = _TEACHER.of(modality) if paired.any() else modality
            return PseudoLabel.where(learns.of(modality), label, strength, teacher)

        return each(pseudo_label)

    def state_dict(self) -> State:
        parts = {"buffer": self._buffer.state_dict()}
        for modality in MODALITIES:
            bank = vars(self._banks.of(modality))
            parts[f"bank.{modality}"] = {name: values.clone() for name, values in bank.items()}
            parts[f"metric.{modality}"] = self._classifiers.of(modality).metric.state_dict()
        return join(parts | {"fusion": self._fusion.state_dict() if self._fusion else {}})

    def load_state_dict(self, state: State) -> None:
        self._buffer.load_state_dict(part(state, "buffer"))
        self._banks = each(
            lambda m: Bank(**{name: t.clone() for name, t in part(state, f"bank.{m}").items()})
        )
        for modality in MODALITIES:
            self._classifiers.of(modality).metric.load_state_dict(part(state, f"metric.{modality}"))
        if self._fusion:
            self._fusion.load_state_dict(part(state, "fusion"))
        self._model = self._fit()

    def upgrade_state(self, state: State, version: object) -> State | None:
        if version is not None:
            return None
        state = {name: t.to(self._setup.settings.device) for name, t in state.items()}
        return from_first_version(state, self._setup, self._classifiers)

    def _fit(self) -> Model:
        banks = each(lambda modality: self._banks.of(modality).first(self._buffer.used))
        return co_train(self._classifiers, banks)

    def _score(self, modality: Modality, view: View) -> _Scored:
        if not view.present.any():
            return _Scored(view.mean, view.present.long(), view.frozen)  # Zeros, all three.
        point, conditions = (
            self._spaces.of(modality).embed(view),
            self._model.conditions.of(modality),
        )
        condition = conditions.assign(point) * view.present
        size = conditions.sizes.gather(1, condition[:, None])[:, 0]
        head = self._model.heads.of(modality)
        logits = self._classifiers.of(modality).logits(point, condition, size, head)
        return _Scored(point, condition, logits)

    def _fuse(self, scored: Pair[_Scored]) -> Tensor:
        """The posterior of the person in view, given that the voice may be somebody else's."""
        # Discounted, so that it takes a very sure face to overrule a sure voice.
        voice, face = each(
            lambda m: self._spaces.of(m).log_posterior(DISCOUNT * scored.of(m).logits)
        )
        logits = face + smoothed(voice.exp(), self._model.mispairing).log()
        return (logits / DISCOUNT).softmax(1)

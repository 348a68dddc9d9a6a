"""How far each modality's enrolment still holds, estimated without labels.

The `agreement` plugins use it, and docs/memory.md explains it.
"""

from dataclasses import dataclass, fields
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid._internal.tensors import State, join, part
from avreid.adaptation.protocols import NOBODY, Observation, Setup, View
from avreid.adaptation.reliability.buffer import CAPACITY, ClassBalancedBuffer
from avreid.adaptation.reliability.space import NormalisedSpace
from avreid.modality import MODALITIES, Modality, Pair, each

_LOGITS_PER_COSINE = 12.0
# The trained classifier is the better judge near its training data, and a confident fool far away.
_CLASSIFIER_WEIGHT, _CLASSIFIER_DECAY, _CLASSIFIER_FLOOR = 1.5, 3.0, 0.01
_LOG_ODDS_WHEN_MATCHED, _LOG_ODDS_PER_MISMATCH = 4.2, 4.2
# A person's mean of a few segments is partly noise, so only this much of it recurs.
_MEAN_SHRINKAGE = 0.55
_UNSHIFTED_COUNT = 0.1
_BANDWIDTH = 2.0
_AGREEMENT_WEIGHT = 6.0
# How often a voice is taken not to be the face's. It caps what one disagreement can cost.
_MISPAIRED = 0.1
_UNBIASED_COUNT = 1.0
# Saved states have these names for three of the memory bank's fields.
_STORED_AS = {"direction": "heading", "similarity": "likeness", "other_prior": "partner"}


@dataclass(frozen=True)
class ReliabilityEstimate:
    """What one modality makes of the current segment, without the other's help."""

    present: Tensor  # (streams,) bool
    point: Tensor  # (streams, dim), in its `NormalisedSpace`
    offset: Tensor  # (streams, dim): the point less what its likely person explains
    direction: Tensor  # (streams, dim): the way in which it leaves enrolment, of unit length
    weights: Tensor  # (streams, slots): how far each past segment speaks for its condition
    similarity: Tensor  # (streams, slots): to each past segment, 0 to 1
    logits: Tensor  # (streams, people): what enrolment says, if it still holds
    marginal: Tensor  # (streams, people): the mean of such posteriors in this condition
    mismatch: Tensor  # (streams,): 0 if it lies where enrolment expects, more if farther
    prior: Tensor  # (streams,): the chance that enrolment holds, from distance alone
    trust: Tensor  # (streams,): the same, given past agreement too

    @property
    def evidence(self) -> Tensor:
        """Logits (streams, people) that are as flat as the modality is unreliable."""
        return self.logits * (self.trust * self.present)[:, None]


@dataclass
class MemoryBank:
    """One modality of the remembered segments, all (streams, slots, ...), as they were judged."""

    kept: Tensor  # 1 where the slot holds this modality's features
    paired: Tensor  # 1 where, besides, the other modality was present
    point: Tensor
    offset: Tensor
    direction: Tensor
    similarity: Tensor  # (streams, slots, slots)
    posterior: Tensor
    agreement: Tensor  # the log likelihood ratio of "both hold" against chance
    other_prior: Tensor  # the other modality's `prior`

    @classmethod
    def empty(cls, setup: Setup, streams: int, slots: int, dim: int) -> Self:
        widths = {"similarity": [slots], "posterior": [setup.people]}
        widths |= {name: [dim] for name in ("point", "offset", "direction")}
        return cls(*(setup.zeros(streams, slots, *widths.get(f.name, [])) for f in fields(cls)))


class Reliability:
    """Remembers up to `CAPACITY` segments a stream, and judges new ones in their light."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.spaces = each(lambda modality: NormalisedSpace(setup, modality))

    def reset(self, streams: int) -> None:
        self.slots = ClassBalancedBuffer(streams, CAPACITY, self.spaces.audio.centre.device)
        self.bank = each(
            lambda m: MemoryBank.empty(
                self._setup, streams, CAPACITY, len(self.spaces.of(m).centre)
            )
        )

    def estimate(self, observation: Observation) -> Pair[ReliabilityEstimate]:
        """Changes nothing."""
        return each(lambda modality: self._estimate(modality, observation.of(modality)))

    def fuse(self, logits: Pair[Tensor]) -> Tensor:
        """Both modalities' logits (streams, people) to those of their product."""
        audio, video = map(NormalisedSpace.log_posterior, self.spaces, logits, strict=True)
        return audio + video

    def remember(
        self, estimates: Pair[ReliabilityEstimate], may_learn: Pair[Tensor], person: Tensor
    ) -> None:
        """Keep the segments, filed under their likely `person` (streams,)."""
        kept = each(lambda modality: may_learn.of(modality) & estimates.of(modality).present)
        both = estimates.audio.present & estimates.video.present
        streams = (kept.audio | kept.video).nonzero()[:, 0]
        slots = self.slots.claim(streams, person.masked_fill(~both, NOBODY)[streams])
        posteriors = each(lambda m: self.spaces.of(m).log_posterior(estimates.of(m).logits).exp())
        for modality in MODALITIES:
            own, bank = estimates.of(modality), self.bank.of(modality)
            # Against its marginal, so that naming one person every time earns nothing.
            odds = (posteriors.audio * posteriors.video / own.marginal).sum(1)
            entry = {
                "kept": torch.ones_like(odds),
                "paired": both,
                "point": own.point,
                "offset": own.offset,
                "direction": own.direction,
                "similarity": F.pad(own.similarity, (0, CAPACITY - own.similarity.shape[1])),
                "posterior": posteriors.of(modality),
                "agreement": ((1 - _MISPAIRED) * odds + _MISPAIRED).log() * both,
                "other_prior": estimates.opposite(modality).prior * both,
            }
            keeps = kept.of(modality)[streams].to(odds.dtype)
            for name, values in entry.items():
                shape = (-1, *[1] * (values.dim() - 1))
                getattr(bank, name)[streams, slots] = values[streams] * keeps.view(shape)
            bank.similarity[streams, slots, slots] = keeps
            bank.similarity[streams, :, slots] = bank.similarity[streams, slots]

    def state_dict(self) -> State:
        pasts = {
            modality: {
                _STORED_AS.get(name, name): values.clone() for name, values in vars(bank).items()
            }
            for modality, bank in self.bank._asdict().items()
        }
        return join({"slots": self.slots.state_dict(), **pasts})

    def load_state_dict(self, state: State) -> None:
        self.slots.load_state_dict(part(state, "slots"))
        names = [_STORED_AS.get(field.name, field.name) for field in fields(MemoryBank)]
        self.bank = each(lambda m: MemoryBank(*(state[f"{m}.{name}"].clone() for name in names)))

    def _estimate(self, modality: Modality, view: View) -> ReliabilityEstimate:
        space, used = self.spaces.of(modality), self.slots.used
        bank = MemoryBank(*(values[:, :used] for values in vars(self.bank.of(modality)).values()))
        point = space.embed(view)
        distance, nearest = space.nearest(point)
        mismatch = _mismatch(distance, space)
        classifier = _classifier_logits(view, space, mismatch)
        zero_shot = _prior(mismatch)[:, None] * (
            _LOGITS_PER_COSINE * space.cosines(point) + classifier
        )
        expected = space.mask(zero_shot).softmax(1) @ space.means

        # A past segment speaks for this one's condition if it left enrolment the same way. A crowd
        # of look-alikes is mostly one person, and shares one voice.
        direction = F.normalize(point - space.means[nearest])
        density = bank.similarity[:, :, :used].sum(2).clamp(min=1)
        weights = (bank.direction * direction[:, None]).sum(2).clamp(min=0) / density

        offset = point - _MEAN_SHRINKAGE * expected
        unshifted = point - _shift(offset, weights, bank.offset)
        prior = _prior((mismatch + _mismatch(space.nearest(unshifted)[0], space)) / 2)
        distances = (bank.point - point[:, None]).square().sum(2)
        return ReliabilityEstimate(
            present=view.present,
            point=point,
            offset=offset,
            direction=direction,
            weights=weights,
            similarity=(-distances / _BANDWIDTH).exp() * bank.kept,
            logits=_LOGITS_PER_COSINE * space.cosines(unshifted) + classifier,
            marginal=_weighted_mean(weights, bank.posterior, 1 / len(space.knows), _UNBIASED_COUNT),
            mismatch=mismatch,
            prior=prior,
            trust=_given_agreement(prior, weights, bank),
        )


def _mismatch(distance: Tensor, space: NormalisedSpace) -> Tensor:
    """0 for a square distance (streams,) that enrolment makes likely, then its logarithm.

    The yardstick is the geometric mean of the spread within a person and that of everyone, 1.
    """
    return (distance / space.within_variance.sqrt()).clamp(min=1).log()


def _prior(mismatch: Tensor) -> Tensor:
    odds = _LOG_ODDS_WHEN_MATCHED - _LOG_ODDS_PER_MISMATCH * mismatch
    # Never quite zero, or the order of the people would be lost with the confidence.
    return odds.sigmoid().clamp(min=1e-3)


def _classifier_logits(view: View, space: NormalisedSpace, mismatch: Tensor) -> Tensor:
    """(streams, people), with a mean of 0 over those whom the modality knows."""
    logits = (view.frozen + _CLASSIFIER_FLOOR).log() * space.knows
    centred = logits - logits.sum(1, keepdim=True) / space.knows.sum().clamp(min=1)
    weight = _CLASSIFIER_WEIGHT * (-_CLASSIFIER_DECAY * mismatch).exp()
    return centred * space.knows * weight[:, None]


def _shift(offset: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
    """The weighted mean of past `offsets` (streams, slots, dim), as far as `offset` shares it."""
    shift = _weighted_mean(weights, offsets, 0.0, _UNSHIFTED_COUNT)
    share = (offset * shift).sum(1) / shift.square().sum(1).clamp(min=1e-6)
    return share.clamp(0, 1)[:, None] * shift


def _given_agreement(prior: Tensor, weights: Tensor, bank: MemoryBank) -> Tensor:
    """Bayes' rule: the two agree beyond chance only if both hold.

    So agreement clears both, and disagreement is blamed on a modality only as far as the other
    is above suspicion.
    """
    other_prior = _weighted_mean(weights * bank.paired, bank.other_prior[..., None], 0.5, 1e-3)[
        :, 0
    ]
    both_hold = _AGREEMENT_WEIGHT * (weights * bank.agreement).sum(1)
    update = torch.logaddexp(other_prior.log() + both_hold, (1 - other_prior).log())
    return (prior.logit() + update).sigmoid().clamp(min=1e-3)


def _weighted_mean(weights: Tensor, values: Tensor, default: float, count: float) -> Tensor:
    """Of values (streams, slots, n), together with `count` segments' worth of `default`."""
    total = (weights[:, None] @ values)[:, 0] + count * default
    return total / (weights.sum(1, keepdim=True) + count)

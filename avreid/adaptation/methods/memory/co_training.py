"""Pseudo-labelling the whole memory, each modality mostly by the other."""

from dataclasses import dataclass

import torch
from torch import Tensor

from avreid.adaptation.methods.memory.bank import Bank, Conditions
from avreid.adaptation.methods.memory.classifier import AdaptiveClassifier, Fit, Head
from avreid.adaptation.methods.memory.prior import PRIOR_COUNT
from avreid.modality import MODALITIES, Pair, each

_ROUNDS = 4
# Scales logits that are not to be taken at their word: a modality's own, whose errors repeat
# among look-alikes, and those from before any adaptation.
DISCOUNT = 0.4
_GUESSED_MISPAIRING = 0.05


@dataclass(frozen=True)
class Model:
    """All that is fitted to the memory."""

    heads: Pair[Head]
    conditions: Pair[Conditions]
    labels: Pair[Tensor]  # (streams, slots, people)
    mispairing: Tensor  # (streams, 1): the share of voices that are not the face's


def co_train(classifiers: Pair[AdaptiveClassifier], banks: Pair[Bank]) -> Model:
    """Each call starts from enrolment, so an early mistake does not outlive the reasons for it."""
    fits = Pair(*map(Fit, classifiers, banks, strict=True))
    paired = (banks.audio.present * banks.video.present)[..., None]
    mispairing = torch.full_like(paired[:, :1], _GUESSED_MISPAIRING)

    def log_posteriors(logits: Pair[Tensor], scale: float = 1.0) -> Pair[Tensor]:
        return each(
            lambda m: classifiers.of(m).prior.space.log_posterior(
                scale * logits.of(m) * banks.of(m).present[..., None]
            )
        )

    logits = each(lambda modality: DISCOUNT * fits.of(modality).enrolment_logits())
    posteriors = Pair(*map(torch.exp, log_posteriors(logits)))
    for _ in range(_ROUNDS):
        own, labels = log_posteriors(logits, DISCOUNT), []
        for modality in MODALITIES:
            teacher = posteriors.opposite(modality)
            labels.append((own.of(modality) + smoothed(teacher, mispairing).log()).softmax(2))
            fits.of(modality).update(labels[-1], teacher)
        logits = Pair(*(fit.leave_one_out() for fit in fits))
        posteriors = Pair(*map(torch.exp, log_posteriors(logits)))
        mispairing = _mispairing(posteriors, paired, mispairing)
    heads, conditions = Pair(*(f.head for f in fits)), Pair(*(f.conditions for f in fits))
    return Model(heads, conditions, Pair(*labels), mispairing[:, 0])


def smoothed(posterior: Tensor, mispairing: Tensor) -> Tensor:
    """What one modality's posterior (..., people) says of the other's person."""
    return (1 - mispairing) * posterior + mispairing / posterior.shape[-1]


def _mispairing(posteriors: Pair[Tensor], paired: Tensor, share: Tensor) -> Tensor:
    """One EM step for the `share` (streams, 1, 1) of the `paired` slots (streams, slots, 1) in
    which the two modalities agree no more than by chance."""
    agreement = (posteriors.audio * posteriors.video).sum(2, keepdim=True)
    by_chance = share / posteriors.audio.shape[2]
    mispaired = (paired * by_chance / (by_chance + (1 - share) * agreement)).sum(1, keepdim=True)
    pairs = paired.sum(1, keepdim=True)
    return (mispaired + PRIOR_COUNT * _GUESSED_MISPAIRING) / (pairs + PRIOR_COUNT)

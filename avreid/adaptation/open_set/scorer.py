"""Open-set scores for faces and voices, from enrolment alone. docs/strangers.md explains them."""

import math

import torch
from torch import Tensor

from avreid._internal.progress import log
from avreid.adaptation.open_set.normalisation import (
    ScoreNormaliser,
    estimate_calibration,
    threshold,
)
from avreid.adaptation.protocols import Setup
from avreid.errors import SettingsError
from avreid.features.calibration import Calibration
from avreid.modality import MODALITIES, Modality, Pair, each

# Whoever looks like an enrolled person tends to sound like them too, if only by sex and age.
_CORRELATION = 0.15
# One modality may name a person against the other if it passes by this much more.
_ALONE_MARGIN = 0.8
# A score's log likelihood ratio, of the right person against an impostor, is a line.
_SLOPE, _EVEN_SCORE = 2.0, 1.25


class Scorer:
    """It never changes: what a method learns must not vouch for a name, or a stranger who slipped
    through once would do so ever after.

    Scores are in impostor deviations, and -inf where there is nothing to compare. Whoever scores
    above `threshold` may be named.
    """

    def __init__(self, setup: Setup, calibrations: Pair[Calibration | None]) -> None:
        """A missing calibration is estimated from enrolment, which does not keep the false-alarm
        rate. `check_open_set` refuses that."""

        def normaliser(modality: Modality) -> ScoreNormaliser:
            enrolled = setup.enrolled.of(modality)
            embeddings, labels = enrolled.view.mean, enrolled.labels
            calibration = calibrations.of(modality) or estimate_calibration(embeddings, labels)
            return ScoreNormaliser(embeddings, labels, setup.people, calibration)

        self._normalisers = each(normaliser)
        self.threshold = threshold(setup.settings.identify.false_alarm, setup.people)

    def scores(
        self, modality: Modality, embeddings: Tensor, company: Tensor | None = None
    ) -> Tensor:
        """(n, dim) to (n, people). An embedding is one row or the mean of any number, at any
        length; all zeros means absent. `company` is as `ScoreNormaliser` takes it."""
        return self._normalisers.of(modality)(embeddings, company)

    @staticmethod
    def combine(voice: Tensor, face: Tensor) -> Tensor:
        """The joint scores of a voice and a face that are one person's. All are (..., people)."""
        better, joint = voice.maximum(face), (voice + face) / math.sqrt(2 + 2 * _CORRELATION)
        return torch.where(joint.isfinite(), joint.maximum(better - _ALONE_MARGIN), better)

    def probabilities(self, scores: Tensor) -> Tensor:
        """That it is each person, (..., people), from scores of that shape. What is left of 1 is
        the probability of a stranger, taken to be as likely beforehand as all the enrolled."""
        odds = _SLOPE * (scores - _EVEN_SCORE) - math.log(scores.shape[-1])
        stranger = torch.full_like(odds[..., :1], 0 if self.threshold > -math.inf else -math.inf)
        return torch.cat([odds, stranger], -1).softmax(-1)[..., :-1].nan_to_num()


def check_open_set(setup: Setup, calibrations: Pair[Calibration | None]) -> None:
    """Stop if these features cannot keep the false-alarm rate, and warn if enrolment may not."""
    settings = setup.settings
    if settings.identify.false_alarm == 1:
        return
    people = each(lambda modality: len(setup.enrolled.of(modality).labels.unique()))
    if lacking := [m for m in MODALITIES if people.of(m) and not calibrations.of(m)]:
        features = " and ".join(f"{m}.features={getattr(settings, m).features}" for m in lacking)
        keys = " and ".join(f"{modality}.calibration=[MEAN,DEVIATION]" for modality in lacking)
        raise SettingsError(
            f"This run cannot tell strangers from enrolled people: there is no calibration for"
            f" {features}. Use embeddings (`avreid refit RUN -c deep`), or set"
            f" identify.false_alarm=1 if everyone who appears is enrolled. For embeddings of your"
            f" own, set {keys} (see docs/strangers.md)."
        )
    for trait, count in zip(("voice", "face"), people, strict=True):
        if count == 1:
            log.warning(
                "Only one person's %s is enrolled, so a stranger with a very similar one may get"
                " their name. Enrolling other people from the same setting guards against that.",
                trait,
            )

"""Noticing one person who is enrolled under two names."""

from collections.abc import Collection, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from avreid._internal.progress import log
from avreid.adaptation.open_set.normalisation import ScoreNormaliser, threshold
from avreid.adaptation.open_set.scorer import Scorer
from avreid.features.calibration import Calibration
from avreid.modality import MODALITIES, Pair, each
from avreid.models.enrolment import Enrolment

# The false-alarm rate of a warning. It is far lower where only one other face or voice is
# enrolled, because no cohort then shows how alike people in this setting are.
_FALSE_ALARM, _FALSE_ALARM_OF_TWO = 0.01, 1e-6
# Only the people who are likest somebody else are scored in full, as each costs a pass over all.
_MOST_SCORED = 20
_AT_ONCE = 256


def warn_of_duplicates(
    enrolment: Enrolment, changed: Collection[str], calibrations: Pair[Calibration | None]
) -> None:
    for first, second in find_duplicates(enrolment, changed, calibrations):
        log.warning(
            "%s and %s seem to be one person, who may then get either name or none. If so, `avreid"
            " forget` one name, and enrol its material under the other.",
            *(first, second),
        )


def find_duplicates(
    enrolment: Enrolment, changed: Collection[str], calibrations: Pair[Calibration | None]
) -> list[tuple[str, ...]]:
    """The pairs of names in which one of `changed`, were they not enrolled, would surely be given
    the other. Only features with a calibration can tell."""
    people = enrolment.people
    if len(people) < 2:
        return []
    enrolled = each(enrolment.embeddings)
    usable = {m: c for m in MODALITIES if (c := calibrations.of(m)) and len(enrolled.of(m)[1])}
    means = {m: _means(*enrolled.of(m), len(people)) for m in usable}
    wanted = set(changed)
    probes = torch.tensor([index for index, name in enumerate(people) if name in wanted])
    pairs = set()
    for person in {person for own in means.values() for person in _likest(own, probes)}:
        scores = each(lambda _: torch.full((len(people),), -torch.inf))
        rate = _FALSE_ALARM / len(probes)
        for modality, calibration in usable.items():
            embeddings, labels = enrolled.of(modality)
            if (rest := labels != person).any() and not rest.all():
                rate = rate if len(labels.unique()) > 2 else _FALSE_ALARM_OF_TWO
                normalise = ScoreNormaliser(
                    embeddings[rest], labels[rest], len(people), calibration
                )
                scores.of(modality)[:] = normalise(means[modality][person, None])[0]
        best, other = Scorer.combine(*scores).max(0)
        if best > threshold(rate, len(people) - 1):
            pairs.add(tuple(sorted([people[person], people[int(other)]])))
    return sorted(pairs)


def _means(embeddings: Tensor, labels: Tensor, people: int) -> Tensor:
    """(people, dim), at unit length; zeros for whoever lacks the modality."""
    sums = embeddings.new_zeros(people, embeddings.shape[1])
    return F.normalize(sums.index_add_(0, labels, F.normalize(embeddings)))


def _likest(means: Tensor, probes: Tensor) -> Iterator[int]:
    """Those of `probes` (n,) whose mean is nearest to another's."""
    nearest = [(means[part] @ means.T).topk(2).values[:, 1] for part in probes.split(_AT_ONCE)]
    yield from probes[torch.cat(nearest).argsort(descending=True)[:_MOST_SCORED]].tolist()

"""What avreid says about one unlabelled segment, and what it learned from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from avreid.adaptation.open_set.gate import Decision
from avreid.adaptation.protocols import Prediction, PseudoLabel
from avreid.modality import ABSENCE, Modality, Pair, each

_TOP = 3


@dataclass(frozen=True)
class Learning:
    """One modality's step: whose label it was taught, by whom and how strongly; or why not."""

    person: str | None = None
    teacher: str | None = None
    strength: float = 0.0
    reason: str | None = None


@dataclass(frozen=True)
class Answer:
    status: Literal["named", "unknown", "nobody"]
    person: str | None
    confidence: float
    # Whom each modality names by itself. They differ when the voice is not the face's.
    seen: str | None
    heard: str | None
    # Each modality's likeliest people with their posteriors; empty where it is absent.
    top: Pair[dict[str, float]]
    learning: Pair[Learning]


def make_answer(
    people: Sequence[str],
    prediction: Prediction,
    decision: Decision,
    pseudo_labels: Pair[PseudoLabel] | None,
) -> Answer:
    """From the tensors of a single stream. `pseudo_labels` is None if nothing was to be learned."""

    def name(number: Tensor) -> str | None:
        return people[int(number)] if number >= 0 else None

    def top(modality: Modality) -> dict[str, float]:
        values, numbers = prediction.posteriors.of(modality)[0].topk(min(_TOP, len(people)))
        return {
            people[n]: v for n, v in zip(numbers.tolist(), values.tolist(), strict=True) if v > 0
        }

    def learning(modality: Modality) -> Learning:
        if pseudo_labels is None:
            return Learning(reason="prediction only")
        pseudo_label = pseudo_labels.of(modality)
        if taught := name(pseudo_label.label):
            return Learning(taught, pseudo_label.teacher, float(pseudo_label.strength))
        reasons = (
            (not tops.of(modality), ABSENCE.of(modality)),
            (decision.conflict, "the voice is not the face's"),
            (not decision.may_learn.of(modality), "possibly a stranger"),
            (not tops.opposite(modality), "the other modality is absent"),
        )
        return Learning(
            reason=next((text for holds, text in reasons if holds), "the method took no step")
        )

    tops, person = each(top), name(decision.person)
    return Answer(
        status="named" if person else "unknown" if any(tops) else "nobody",
        person=person,
        confidence=float(decision.confidence),
        seen=name(decision.seen),
        heard=name(decision.heard),
        top=tops,
        learning=each(learning),
    )

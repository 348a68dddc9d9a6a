"""Naming participants one to one, each from all that has been seen and heard of them."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from avreid.conversation.gallery import Gallery
from avreid.conversation.participants import Participant, Speech
from avreid.conversation.pooling import Vector, pooled
from avreid.conversation.protocols import Floats

# Nine impostors in ten score below this. It makes somebody a candidate, whose known voice then
# helps to find their turns. A face that scores less is not named so, whatever its voice says.
_SUPPORT = 1.3
# A voice alone names a face only if the lips have gone with it by these log odds in all.
_SURELY_THEIRS = 4.0


def name_participants(
    participants: Sequence[Participant],
    speech: Mapping[Participant, Sequence[Speech]],
    gallery: Gallery,
) -> None:
    """Set each one's candidate. Two who are accepted as one person are merged."""
    if not (participants and gallery.identities):
        return
    voices = gallery.scores("audio", [_voice(p, speech[p]) for p in participants])
    faces = gallery.scores("video", [participant.face for participant in participants])
    joint, levels = gallery.combine(voices, faces), gallery.thresholds()
    in_view = np.array([bool(participant.tracks) for participant in participants])
    lips = np.array([sum(max(s.link_to(p), -2) for s in speech[p]) for p in participants])
    # Otherwise a stranger's face would take the name of whoever speaks while it is in view.
    supported = np.where(np.isfinite(faces), faces > _SUPPORT, (lips > _SURELY_THEIRS)[:, None])
    credible = supported | ~in_view[:, None] | np.isneginf(levels)
    scores = np.where(credible, joint, -np.inf)
    passes = scores > levels

    for participant in participants:
        participant.candidate, participant.accepted = None, False
    holders: dict[int, Participant] = {}
    # Faces choose before voices alone, and an enrolled name goes before a stranger's label.
    named = passes & (np.arange(len(levels)) < gallery.enrolled)
    order = scores + 1e2 * passes + 1e3 * named + 1e4 * (named & in_view[:, None])
    rows, columns = np.nonzero(passes | (scores > _SUPPORT))
    for row, column in sorted(zip(rows, columns, strict=True), key=lambda pair: -order[pair]):
        participant, holder = participants[row], holders.get(column)
        if participant.candidate or participant.merged_into:
            continue
        if holder is None:
            holders[column], participant.candidate = participant, gallery.identities[column]
            participant.accepted = bool(passes[row, column])
            participant.by_voice = bool(voices[row, column] > levels[column])
            participant.by_face = bool(faces[row, column] > levels[column])
        elif (
            passes[row, column]
            and column == scores[row].argmax()
            and _may_be_one(participant, holder)
        ):
            holder.absorb(participant)
    _set_confidences(participants, joint, gallery)


def _voice(participant: Participant, speech: Sequence[Speech]) -> Vector | None:
    parts = (s.probability * voice for s in speech if (voice := s.voice) is not None)
    return pooled([participant.earlier_voice, *parts])


def _may_be_one(first: Participant, second: Participant) -> bool:
    return bool(first.tracks) == bool(second.tracks) and first not in second.neighbours()


def _set_confidences(participants: Sequence[Participant], joint: Floats, gallery: Gallery) -> None:
    """The probability of the name given, or else of the likeliest one."""
    if gallery.recogniser:
        scores = torch.from_numpy(joint[:, : gallery.enrolled])
        rows = gallery.recogniser.scorer.probabilities(scores).tolist()
        for participant, row in zip(participants, rows, strict=True):
            identity = participant.identity
            named = identity is not None and identity.name is not None
            participant.confidence = row[gallery.identities.index(identity)] if named else max(row)  # type: ignore[arg-type]

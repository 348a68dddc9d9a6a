"""Deciding who speaks each subsegment that is not settled yet."""

from collections.abc import Sequence

import numpy as np

from avreid.conversation.clustering import Clustering
from avreid.conversation.gallery import Gallery
from avreid.conversation.participants import Participant, Speech
from avreid.conversation.protocols import Floats
from avreid.conversation.speaker_scores import SpeakerScores, agreement

# How many known people who are not in view are tried as speakers.
_ABSENTEES = 3
# The weight of the method's log posterior, and the floor that keeps a sure one from vetoing.
_METHOD_WEIGHT, _METHOD_FLOOR = 1.0, 0.02
# The weight of the linker's ratios beside the voices', and the log odds that being in view adds:
# cameras tend to point at whoever speaks.
_LINK_GAIN, _IN_VIEW = 2.4, 0.8
_SURE_LINK = 1.0
# Stands for a linker's minus infinity, which would breed NaNs.
_NEVER = -100.0


def attribute(
    pending: Sequence[Speech], participants: Sequence[Participant], gallery: Gallery
) -> list[Participant]:
    """Set the speaker of each `pending` subsegment. Returns the speakers who are new."""
    speech = [*pending, *(s for participant in participants for s in participant.history)]
    speakers = [*participants, *_absentees(pending, participants, gallery)]
    shape = len(speech), len(speakers)
    links = np.array([[s.link_to(p) for p in speakers] for s in speech]).reshape(shape).clip(_NEVER)
    start = np.array([[s.speaker is p for p in speakers] for s in speech], float).reshape(shape)
    linked = (links > _SURE_LINK) & ((links > _SURE_LINK).sum(1, keepdims=True) == 1)
    scores = SpeakerScores([s.subsegment for s in speech], linked, gallery.calibrations.audio)
    voices = [gallery.voice(speaker.candidate) for speaker in speakers]
    known = scores.known_voices(voices, start)
    known[: len(pending)] += _method_scores(pending, speakers, gallery)
    outside = _LINK_GAIN * links + _IN_VIEW * (links != 0) + agreement(known, linked) * known
    posteriors = Clustering(
        scores.similarity,
        scores.seconds,
        scores.coupling,
        outside,
        in_view=np.array([bool(speaker.tracks) for speaker in speakers], bool),
        modelled=np.array([gallery.may_learn(s.candidate, "audio") for s in speakers], bool),
        settled=np.arange(len(speech)) >= len(pending),
    ).solve(start)
    speakers += [Participant() for _ in range(posteriors.shape[1] - len(speakers))]
    for own, row in zip(pending, posteriors, strict=False):
        own.speaker, own.probability = speakers[int(row.argmax())], float(row.max())
    heard = {own.speaker for own in pending}
    return [speaker for speaker in speakers[len(participants) :] if speaker in heard]


def _absentees(
    pending: Sequence[Speech], participants: Sequence[Participant], gallery: Gallery
) -> list[Participant]:
    """Stand-ins for the known people whom most of the speech sounds like."""
    scores = gallery.scores("audio", [speech.voice for speech in pending])
    votes = np.zeros(len(gallery.identities))
    for speech, row in zip(pending, scores, strict=True):
        if np.isfinite(row).any():
            votes[row.argmax()] += speech.subsegment.seconds
    present = {participant.candidate for participant in participants}
    likely = (gallery.identities[index] for index in np.argsort(-votes) if votes[index])
    return [Participant(candidate=i) for i in likely if i not in present][:_ABSENTEES]


def _method_scores(
    pending: Sequence[Speech], speakers: Sequence[Participant], gallery: Gallery
) -> Floats:
    """(pending, speakers): how the method shares each voice out among the enrolled speakers."""
    scores = np.zeros((len(pending), len(speakers)))
    known = [
        (column, gallery.identities.index(speaker.candidate))
        for column, speaker in enumerate(speakers)
        if speaker.candidate and gallery.is_enrolled(speaker.candidate, "audio")
    ]
    if gallery.recogniser and len(known) > 1:
        columns, people = zip(*known, strict=True)
        for speech, row in zip(pending, scores, strict=True):
            if len(speech.subsegment.rows):
                posterior = gallery.voice_posterior(speech.subsegment)[list(people)]
                logs = np.log(posterior / max(posterior.sum(), 1e-30) + _METHOD_FLOOR)
                row[list(columns)] = _METHOD_WEIGHT * (
                    logs - np.exp(logs) @ logs / np.exp(logs).sum()
                )
    return scores

"""Deciding who speaks each subsegment that is not settled yet."""

from collections.abc import Sequence

import numpy as np

from avreid.conversation.clustering import Clustering
from avreid.conversation.draft import Spoken
from avreid.conversation.gallery import Gallery
from avreid.conversation.participants import Participant, Speech
from avreid.conversation.protocols import Floats
from avreid.conversation.speaker_scores import SpeakerScores, agreement

# How many enrolled people who are not in view are tried as speakers.
_UNSEEN_CANDIDATES = 3
# The weight of the method's log posterior, and the floor that keeps a sure one from vetoing.
_METHOD_WEIGHT, _METHOD_FLOOR = 1.0, 0.02
# The weight of the linker's ratios beside the voices', and the log odds that being in view adds:
# cameras tend to point at whoever speaks.
_LINK_GAIN, _IN_VIEW = 2.4, 0.5
_SURE_LINK = 1.0
# What a turn usually gains from its speaker's other turns. A frozen voice is given it outright, or
# any new speaker would outbid it.
_FROZEN_ODDS = 4.0
# What a turn's own open-set score, and its lips, are worth against its being a stranger's.
# A second or two of speech scores lower than a whole segment, so the odds are even below 0.
_ODDS_PER_DEVIATION, _EVEN_SCORE = 2.0, -0.5
# Against a poor enrolment everyone's turns score low, so a lower score than this says no more.
_LOWEST_SCORE = -1.5
# Stands for a linker's minus infinity, which would breed NaNs.
_NEVER, _RULED_OUT = -100.0, 1e-6


def attribute(
    pending: Sequence[Speech], participants: Sequence[Participant], gallery: Gallery, *, guess: bool
) -> list[Participant]:
    """Set the speaker of each `pending` subsegment. Returns the speakers who are new.

    With `guess`, the voices of people who are only suspected to be there are tried too.
    """
    speech = [*pending, *(s for participant in participants for s in participant.history)]
    speakers = [
        *participants,
        *(_unseen_candidates(pending, participants, gallery) if guess else []),
    ]
    for participant in participants:
        if not (guess or participant.accepted or participant.tracks):
            participant.candidate = None
    shape, odds = (len(speech), len(speakers)), map(Speech.links_by_owner, speech)
    links = np.reshape([[own.get(p, 0.0) for p in speakers] for own in odds], shape).clip(_NEVER)
    start = np.array([[s.speaker is p for p in speakers] for s in speech], float).reshape(shape)
    linked = (links > _SURE_LINK) & ((links > _SURE_LINK).sum(1, keepdims=True) == 1)
    scores = SpeakerScores([s.subsegment for s in speech], linked, gallery.calibrations.audio)
    voices = [gallery.voice(speaker.candidate) for speaker in speakers]
    known = scores.known_voices(voices, start)
    known[: len(pending)] += _method_scores(pending, speakers, gallery)
    # A mere resemblance may be wrong, and must not then drive away the participant's own turns.
    unsure = [column for column, own in enumerate(participants) if not own.accepted]
    known[:, unsure] = known[:, unsure].clip(min=0)
    outside = _LINK_GAIN * links + _IN_VIEW * (links != 0) + agreement(known, linked) * known
    modelled = np.array([gallery.may_learn(s.candidate, "audio") for s in speakers], bool)
    posteriors = Clustering(
        scores.similarity,
        scores.seconds,
        scores.coupling,
        outside + _FROZEN_ODDS * ~modelled * (known != 0),
        in_view=np.array([bool(speaker.tracks) for speaker in speakers], bool),
        modelled=modelled,
        settled=np.arange(len(speech)) >= len(pending),
    ).solve(start)
    speakers += [Participant() for _ in range(posteriors.shape[1] - len(speakers))]
    for own, row in zip(pending, posteriors, strict=False):
        own.speaker, own.probability = speakers[int(row.argmax())], float(row.max())
    heard = {own.speaker for own in speech}
    for own, row in zip(pending, posteriors.tolist(), strict=False):
        own.posterior = {p: share for p, share in zip(speakers, row, strict=True) if p in heard}
    return [speaker for speaker in speakers[len(participants) :] if speaker in heard]


def reported(speech: Speech, speaker: Participant, gallery: Gallery) -> Spoken:
    """A subsegment goes to its `speaker`, unless that would risk naming a stranger more often than
    `identify.false_alarm` allows. It then goes to the likeliest stranger."""
    probability, identity = speech.probability, speaker.identity
    strangers = {p.current(): share for p, share in speech.posterior.items() if not _is_named(p)}
    if gallery.recogniser and identity and identity.name and strangers:
        [voice] = gallery.scores("audio", [speech.voice])[:, gallery.identities.index(identity)]
        support = max(np.nan_to_num(voice, neginf=0), _LOWEST_SCORE) - _EVEN_SCORE
        support += max(speech.link_to(speaker), 0)
        doubt = sum(strangers.values()) * np.exp(-_ODDS_PER_DEVIATION * support)
        # A stranger whom the lips rule out stays ruled out.
        if (
            max(strangers.values()) > _RULED_OUT
            and min(doubt, 1) > gallery.recogniser.run.settings.identify.false_alarm
        ):
            speaker = max(strangers, key=strangers.__getitem__)
            probability = strangers[speaker]
    own = speech.subsegment
    return Spoken(own.start, own.end, speaker, probability, speech.track_of(speaker))


def _is_named(participant: Participant) -> bool:
    identity = participant.current().identity
    return bool(identity and identity.name)


def _unseen_candidates(
    pending: Sequence[Speech], participants: Sequence[Participant], gallery: Gallery
) -> list[Participant]:
    """Stand-ins for the enrolled people whom most of the speech sounds like."""
    scores = gallery.scores("audio", [speech.voice for speech in pending])[:, : gallery.enrolled]
    votes = np.zeros(gallery.enrolled)
    for speech, row in zip(pending, scores, strict=True):
        if np.isfinite(row).any():
            votes[row.argmax()] += speech.subsegment.seconds
    present = {participant.candidate for participant in participants}
    likely = (gallery.identities[index] for index in np.argsort(-votes) if votes[index])
    return [Participant(candidate=i) for i in likely if i not in present][:_UNSEEN_CANDIDATES]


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
                logs = np.log(posterior / np.maximum(posterior.sum(), 1e-30) + _METHOD_FLOOR)
                row[list(columns)] = _METHOD_WEIGHT * (
                    logs - np.exp(logs) @ logs / np.exp(logs).sum()
                )
    return scores

"""The names and labels that a live session gives, kept steady while its decisions change."""

from collections import defaultdict
from itertools import count

from avreid.conversation.participants import Identity, Participant, Speech
from avreid.conversation.scene import Scene

# Scores waver, so a name that nobody else takes outlasts its evidence by this many seconds.
_KEPT_NAME = 10.0
# A voice with no face gets a label after this many seconds. Before, it is often a false start.
_VOICE_SECONDS = 2.0


class Labels:
    """A stranger's number follows them through merges, and into the gallery when they leave.

    Where two turn out to be one person, the older number stays. None goes to a second person.
    """

    def __init__(self) -> None:
        self._unused = count(1)
        # Each one's name, and when it was last accepted.
        self._names: dict[Participant, tuple[Identity, float]] = {}
        self._numbers: dict[Participant, int] = {}
        # The number of the faceless voice that each open subsegment was last put down to.
        self._spoken: dict[Speech, int] = {}
        # The numbers of the strangers who have left.
        self.identities: dict[Identity, int] = {}

    def of(self, participant: Participant | None) -> tuple[str | None, str | None]:
        """Their name, or else their label, or neither."""
        if participant in self._names:
            return self._names[participant][0].name, None
        number = self._numbers.get(participant) if participant else None
        return None, f"stranger-{number}" if number else None

    def follow(self, scene: Scene) -> None:
        """Call after each decision."""
        self._follow_names(scene.participants, scene.draft.end)
        speech: dict[Participant, list[Speech]] = {p: list(p.history) for p in scene.participants}
        for own in scene.pending:
            if own.speaker and not own.tentative:
                speech.get(own.speaker.current(), []).append(own)
        self._carry_numbers(speech)
        for participant, turns in speech.items():
            heard = sum(turn.subsegment.seconds for turn in turns) >= _VOICE_SECONDS
            if participant not in (*self._numbers, *self._names) and (participant.tracks or heard):
                self._numbers[participant] = next(self._unused)
        self._spoken = {own: self._spoken[own] for own in scene.pending if own in self._spoken}
        for participant, number in self._numbers.items():
            if not participant.tracks:
                self._spoken |= dict.fromkeys(speech[participant], number)

    def _follow_names(self, present: list[Participant], now: float) -> None:
        before = self._names
        self._names = {p: (p.identity, now) for p in present if p.identity and p.identity.name}
        taken = {participant.identity for participant in present}
        for earlier, (identity, accepted) in before.items():
            participant = earlier.current()
            unsure = participant in present and not participant.accepted
            if unsure and identity not in taken and now - accepted < _KEPT_NAME:
                self._names[participant] = identity, accepted

    def _carry_numbers(self, speech: dict[Participant, list[Speech]]) -> None:
        before, self._numbers = self._numbers, {}
        for participant in speech:
            if participant.identity in self.identities:
                self._numbers[participant] = self.identities[participant.identity]
        for earlier, number in sorted(before.items(), key=lambda pair: pair[1]):
            participant = earlier.current()
            if participant in speech:
                if participant.tracks or participant.history:
                    self._give(participant, number)
            elif (left := participant.identity) and not left.name:
                self.identities.setdefault(left, number)
        # Voices with no face and nothing settled are regrouped at each decision, so their numbers
        # go where their speech went.
        seconds: dict[tuple[Participant, int], float] = defaultdict(float)
        for participant, turns in speech.items():
            for turn in (t for t in turns if t in self._spoken and not participant.tracks):
                seconds[participant, self._spoken[turn]] += turn.subsegment.seconds
        for participant, number in sorted(seconds, key=lambda pair: -seconds[pair]):
            if number not in self.identities.values():
                self._give(participant, number)

    def _give(self, participant: Participant, number: int) -> None:
        if number not in self._numbers.values():
            self._numbers.setdefault(participant, number)

"""One pass over any number of recordings, in which everyone keeps their name or label."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from avreid.adaptation.open_set.normalisation import estimate_calibration
from avreid.conversation.draft import Draft
from avreid.conversation.evidence import Evidence
from avreid.conversation.extraction import Source
from avreid.conversation.gallery import Gallery
from avreid.conversation.participants import Identity, Participant
from avreid.conversation.scene import Scene
from avreid.errors import SettingsError
from avreid.features.calibration import Calibration
from avreid.features.store import FeatureStore
from avreid.modality import Modality, each
from avreid.runs.recogniser import Recogniser

if TYPE_CHECKING:
    from avreid.conversation.tables import Tables

# Live input keeps enough seconds open for a turn to be announced before it is settled, and few
# enough to decide them all afresh twice a second.
_LIVE_LOOK_AHEAD = 10.0, 60.0


class Session:
    """For each recording: `add` its evidence as it comes, then `flush`.

    Without a recogniser, nobody is enrolled. Nothing about strangers outlives the session.
    """

    def __init__(
        self, store: FeatureStore, recogniser: Recogniser | None = None, *, live: bool = False
    ) -> None:
        """A `live` session decides at each `add`, though what is within the look-ahead may yet
        change. Otherwise, decisions wait for the look-ahead to fill."""
        self._live, self._look_ahead = live, store.settings.conversation.look_ahead
        if live:
            self._look_ahead = float(np.clip(self._look_ahead, *_LIVE_LOOK_AHEAD))
        self.gallery = Gallery(recogniser, each(lambda m: _calibration(store, recogniser, m)))
        self.scene = Scene(self.gallery, self._look_ahead, live=live)
        self._decided = 0.0
        self._finished: list[tuple[Source, Draft]] = []

    def add(self, evidence: Evidence) -> None:
        if evidence.start - self._decided > self._look_ahead:
            self.scene.decide()
            self._decided = evidence.start
        self.scene.add(evidence)
        if self._live:
            self.scene.decide()
            self._decided = evidence.end

    def name(self, participant: Participant, person: str, recogniser: Recogniser) -> None:
        """Go on with `recogniser`, in whose run `participant` has been enrolled as `person`."""
        stranger = participant.identity
        if stranger and not stranger.name:
            self.gallery.identities.remove(stranger)
            # It takes the name, and so do their earlier appearances.
            if all(identity.name != person for identity in self.gallery.identities):
                stranger.name = person
                self.gallery.identities.append(stranger)
        self.gallery.use(recogniser)
        participant.given = self.gallery.identities[recogniser.people.index(person)]
        self.scene.decide()

    def flush(self, source: Source) -> None:
        """End the recording, which came from `source`."""
        self.scene.decide(final=True)
        self._finished.append((replace(source, seconds=self.scene.draft.end), self.scene.draft))
        self.scene, self._decided = Scene(self.gallery, self._look_ahead, live=self._live), 0.0

    def tables(self, numbers: Mapping[Identity, int] | None = None) -> Tables:
        """The answer for every recording that has been flushed. Strangers keep any `numbers`."""
        # pandas is slow to import, and enrolment needs no tables.
        from avreid.conversation.tables import tabulate

        enrolled = self.gallery.identities[: self.gallery.enrolled]
        return tabulate(self._finished, enrolled, numbers or {})


def _calibration(
    store: FeatureStore, recogniser: Recogniser | None, modality: Modality
) -> Calibration:
    if declared := store.calibrations.of(modality):
        return declared
    if recogniser is None:
        raise SettingsError(
            f"Telling strangers apart needs calibrated embeddings, and {modality}.features="
            f"{getattr(store.settings, modality).features} has no calibration. Use -c deep, or set"
            f" {modality}.calibration=[MEAN,DEVIATION] (see docs/strangers.md)."
        )
    return estimate_calibration(*recogniser.run.enrolment.embeddings(modality))

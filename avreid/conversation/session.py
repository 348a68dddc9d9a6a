"""One pass over any number of recordings, in which everyone keeps their name or label."""

from dataclasses import replace

import numpy as np
import torch

from avreid.adaptation.open_set.normalisation import estimate_calibration
from avreid.conversation.draft import Draft
from avreid.conversation.evidence import Evidence
from avreid.conversation.extraction import Source
from avreid.conversation.gallery import Gallery
from avreid.conversation.scene import Scene
from avreid.conversation.tables import Tables, tabulate
from avreid.errors import SettingsError
from avreid.features.calibration import Calibration
from avreid.features.store import FeatureStore
from avreid.modality import Modality, each
from avreid.runs.recogniser import Recogniser

# For features that nothing describes. No two faces match under it, so only names join tracks.
_UNINFORMED = Calibration(0.0, 0.3)


class Session:
    """For each recording: `add` its evidence as it comes, then `flush`.

    Without a recogniser, nobody is enrolled. Nothing about strangers outlives the session.
    """

    def __init__(self, store: FeatureStore, recogniser: Recogniser | None = None) -> None:
        self._look_ahead = store.settings.conversation.look_ahead
        self.gallery = Gallery(recogniser, each(lambda m: _calibration(store, recogniser, m)))
        self.scene = Scene(self.gallery, self._look_ahead)
        self._decided = 0.0
        self._finished: list[tuple[Source, Draft]] = []

    def add(self, evidence: Evidence, *, decide: bool = False) -> None:
        """Decisions wait for the look-ahead to fill. With `decide`, `scene` is brought up to date
        at once, though what is within the look-ahead may yet change."""
        if evidence.start - self._decided > self._look_ahead:
            self.scene.decide()
            self._decided = evidence.start
        self.scene.add(evidence)
        if decide:
            self.scene.decide()
            self._decided = evidence.end

    def flush(self, source: Source) -> None:
        """End the recording, which came from `source`."""
        self.scene.decide(final=True)
        self._finished.append((replace(source, seconds=self.scene.draft.end), self.scene.draft))
        self.scene, self._decided = Scene(self.gallery, self._look_ahead), 0.0

    def tables(self) -> Tables:
        """The answer for every recording that has been flushed."""
        return tabulate(self._finished, self.gallery.identities[: self.gallery.enrolled])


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
    enrolment = recogniser.run.enrolment
    rows = [rows.mean(0) for rows in enrolment.features.of(modality) if len(rows)]
    labels = enrolment.labels[enrolment.counts(modality) > 0]
    estimate = estimate_calibration(torch.from_numpy(np.stack(rows)), labels) if rows else None
    return estimate or _UNINFORMED

"""Synthetic people whose features can be shifted or scrambled, for `memory` and the gate."""

from pathlib import Path

import numpy as np
import torch

from avreid.adaptation.views import make_setup
from avreid.config import load_settings
from avreid.data.recording import Recording
from avreid.data.segments import Segment
from avreid.features.protocols import absent
from avreid.modality import Pair, each
from avreid.models.enrolment import Enrolment
from avreid.models.training import train_classifiers
from tests.helpers import PRECOMPUTED

PEOPLE = 6
_NOISE = 0.5


class World:
    """People from `people` onwards are strangers. The `faceless` are enrolled by voice alone."""

    def __init__(
        self,
        people=PEOPLE,
        segments=3,
        dims=(96, 64),
        frames=1,
        faceless=(),
        dtype=torch.float32,
        overrides=(),
    ):
        self._dims, self._counts, self._rng = dims, (1, frames), np.random.default_rng(0)
        labels = np.repeat(range(people), segments)
        rows = [self.segment(p, video=None if p in faceless else "home") for p in labels]
        enrolment = Enrolment(
            [Segment(Recording(Path(f"{p}"), f"p{p}"), 0, 5, Pair("", "")) for p in labels],
            each(lambda modality: [pair.of(modality) for pair in rows]),
        )
        settings = load_settings(None, [*PRECOMPUTED, *overrides])
        models = Pair(*(model.to(dtype) for model in train_classifiers(enrolment, settings)))
        self.setup = make_setup(models, enrolment, settings)

    def segment(self, person, audio="home", video="home"):
        """Each modality is None or in a condition: home, far (moved in no person's direction),
        shifted (moved towards person 0) or scrambled (moved, and everyone looks new)."""
        return Pair(self._rows(0, person, audio), self._rows(1, person, video))

    def _rows(self, modality, person, condition):
        if condition is None:
            return absent()

        def vector(*key):
            return np.random.default_rng([modality, *key]).normal(size=self._dims[modality])

        mean = {
            "home": vector(0, person),
            "far": vector(0, person) + 1.5 * vector(1, 0),
            "shifted": vector(0, person) + 1.5 * vector(0, 0) + 0.5 * vector(1, 0),
            "scrambled": vector(2, person) + 1.5 * vector(1, 0),
        }[condition]
        noise = self._rng.normal(size=(self._counts[modality], len(mean)))
        return (mean + _NOISE * noise).astype("float32")


def same_state(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)

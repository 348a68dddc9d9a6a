"""Helpers for the scripts here: trained setups and test streams on a corpus."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from avreid.adaptation.protocols import Setup
from avreid.adaptation.views import make_setup
from avreid.config import Settings, override
from avreid.data.discovery import find_recordings
from avreid.data.segments import conditions_of
from avreid.evaluation.cell import Cell, make_cells
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.metrics import Scores
from avreid.evaluation.trial import run_trial
from avreid.features.probing import probe_segments
from avreid.features.store import FeatureStore
from avreid.models.training import train_classifiers
from avreid.runs.fitting import gather_enrolment


class Corpus:
    """Features and trained models for every condition, kept in memory across many trials."""

    def __init__(self, data: Path, settings: Settings) -> None:
        self.settings = settings
        self.store = FeatureStore(settings)
        segments, faults = probe_segments(find_recordings(data, settings.data), settings)
        self.conditions = conditions_of(segments)
        self.tests = [segment for segment in segments if segment.split == "test"]
        self.enrolments = {
            c: gather_enrolment(segments, c, self.store, faults) for c in self.conditions
        }
        self.setups = {
            condition: make_setup(train_classifiers(enrolment, settings), enrolment, settings)
            for condition, enrolment in self.enrolments.items()
        }
        self._test_streams: dict[str, LabelledStream] = {}

    def accuracies(
        self, method: str, changes: dict[str, object], sources: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Mean results, a row a cell: the matched ones, and those from `sources` (default: all)."""
        records = []
        for cell, setup, test_stream in self.cells(changes, sources):
            recorder = run_trial(method, setup, test_stream).stream
            for test in cell.tests:
                tag = {"matched": cell.enrol == test, "enrol": cell.enrol, "test": test}
                records += [
                    tag | record for record in Scores(test_stream, recorder, test).by_order()
                ]
        return pd.DataFrame(records).groupby(["matched", "enrol", "test"]).mean()

    def cells(
        self, changes: dict[str, object], sources: Sequence[str] = ()
    ) -> Iterator[tuple[Cell, Setup, LabelledStream]]:
        settings = override(self.settings, changes)
        for enrol in self.conditions:
            setup = replace(self.setups[enrol], settings=settings)
            tests = self.conditions if enrol in (sources or self.conditions) else [enrol]
            for cell in make_cells(enrol, tests, self.tests, settings.stream):
                key = repr((enrol, cell.tests, settings.stream, settings.seed))
                if key not in self._test_streams:
                    features, people = self.store.load(cell.segments), self.enrolments[enrol].people
                    self._test_streams[key] = LabelledStream.build(
                        setup, people, cell.segments, features, settings.stream
                    )
                yield cell, setup, self._test_streams[key]

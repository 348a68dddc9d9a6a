"""Helpers for the scripts here: trained setups and test streams on a corpus."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from avreid.adaptation.protocols import Setup
from avreid.adaptation.views import make_setup
from avreid.config import Settings, override
from avreid.data.discovery import find_recordings
from avreid.data.segments import conditions_of
from avreid.evaluation.cell import Cell, make_cells
from avreid.evaluation.labelled_stream import LabelledStream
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
            c: gather_enrolment(segments, c, self.store, faults)
            for c in conditions_of([segment for segment in segments if segment.split == "enrol"])
        }
        self.setups = {
            condition: make_setup(train_classifiers(enrolment, settings), enrolment, settings)
            for condition, enrolment in self.enrolments.items()
        }
        self._test_streams: dict[str, LabelledStream] = {}

    def cells(
        self, changes: dict[str, object], sources: Sequence[str] = ()
    ) -> Iterator[tuple[Cell, Setup, LabelledStream]]:
        settings = override(self.settings, changes)
        for enrol in self.enrolments:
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

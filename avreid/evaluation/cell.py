"""A cell: models enrolled in one condition, tested in another, with every method asked for."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

import numpy as np

from avreid._internal.progress import log
from avreid._internal.storage import open_text
from avreid.adaptation.protocols import Setup
from avreid.config import Settings, override
from avreid.config.schema import Stream
from avreid.data.recording import clean_name
from avreid.data.segments import Segment
from avreid.errors import DataError, choices, listing
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.metrics import Record, Scores
from avreid.evaluation.recorder import OUTPUTS, Recorder
from avreid.evaluation.trial import run_trial
from avreid.features.store import FeatureStore
from avreid.runtime.outputs import spreadsheet_text
from avreid.runtime.registry import find, locate

# Records by table name.
Tables = defaultdict[str, list[Record]]

PREDICTION_COLUMNS = (
    *("enrol", "test", "method", "stream", "order", "step", "path", "start", "person"),
    *("audio", "video", "fused", "speaker", "first"),
)


@dataclass(frozen=True)
class Cell:
    enrol: str
    # The conditions reported. Only a continual stream has several.
    tests: tuple[str, ...]
    segments: Sequence[Segment]
    # The enrolment condition's test segments, if the stream holds anything else.
    retest: Sequence[Segment]


def make_cells(
    enrol: str, tests: Sequence[str], segments: Sequence[Segment], stream: Stream
) -> list[Cell]:
    """`segments` are all conditions' test segments, since a continual stream chains them."""
    by_condition = defaultdict(list)
    for segment in segments:
        by_condition[segment.condition].append(segment)
    if empty := [test for test in tests if test not in by_condition]:
        raise DataError(
            f"Nothing is left to test in condition {listing(empty)}: every segment enrols, or is"
            " held back as each person's first are. Give more footage or a split column, or"
            " lower segments.enrol."
        )
    home = by_condition.get(enrol, [])
    if stream.kind == "continual":
        return [Cell(enrol, tuple(tests), segments, home)]
    return [
        Cell(enrol, (test,), by_condition[test], [] if test == enrol else home) for test in tests
    ]


def require_enrolled(cell: Cell, people: Sequence[str]) -> None:
    if unknown := sorted({segment.person for segment in cell.segments} - set(people)):
        raise DataError(
            f"{listing(unknown)} would be tested, but not enrolled in condition {cell.enrol}. "
            "Enrol them, or choose whom to test with data.people=[...]."
        )


def warn_of_untested(segments: Sequence[Segment], tests: Sequence[str]) -> None:
    for condition in tests:
        own = [s for s in segments if s.condition == condition and not s.recording.split]
        tested = {segment.person for segment in own if segment.split == "test"}
        if tested and (untested := sorted({segment.person for segment in own} - tested)):
            log.warning(
                "Not tested in condition %s, for want of more than segments.enrol segments: %s.",
                *(condition, listing(untested)),
            )


def check_tuned_on(settings: Settings, people: set[str]) -> None:
    """A misspelt name would count as untuned. `data.people` may leave the named ones out."""
    for name in map(clean_name, settings.benchmark.tuned_on):
        if name not in people and not settings.data.people:
            raise DataError(f"benchmark.tuned_on names {name}. {choices(name, people)}")


def check_methods(methods: str | Sequence[str], settings: Settings) -> list[str]:
    """The methods, each once, after checking their names and options."""
    methods = [methods] if isinstance(methods, str) else methods
    if not methods:
        raise DataError("No method is named.")
    for method in methods:
        find("methods", method).checked_options(settings.options_of("methods", method))
    return list(dict.fromkeys(methods))


def rho_variants(settings: Settings) -> dict[str, Settings]:
    """The settings under which kld is run for Fig. 7, by label."""
    for name in settings.benchmark.adaptive_rhos:
        locate("rho", name)
    constants = {
        f"{value:g}": {"adapt.rho": "constant", "options.rho.constant.value": value}
        for value in settings.benchmark.constant_rhos
    }
    changes = constants | {name: {"adapt.rho": name} for name in settings.benchmark.adaptive_rhos}
    return {label: override(settings, change) for label, change in changes.items()}


@contextmanager
def predictions_file(folder: Path) -> Iterator[TextIO]:
    with open_text(folder / "predictions.csv") as file:
        file.write(",".join(PREDICTION_COLUMNS) + "\n")
        yield file


class CellRunner:
    """Collects one cell's tables, and writes its predictions as it goes."""

    def __init__(
        self, cell: Cell, setup: Setup, people: Sequence[str], store: FeatureStore
    ) -> None:
        self.tables: Tables = defaultdict(list)
        self._cell, self._setup = cell, setup
        stream = setup.settings.stream
        self._test_stream = LabelledStream.build(
            setup, people, cell.segments, store.load(cell.segments), stream
        )
        self._retest = None
        if home := [segment for segment in cell.retest if segment.person in people]:
            self._retest = LabelledStream.build(
                setup, people, home, store.load(home), Stream("recorded", stream.orders)
            )

    def run(self, method: str, predictions: TextIO) -> None:
        trial = run_trial(method, self._setup, self._test_stream, self._retest)
        for test in self._cell.tests:
            scores = Scores(self._test_stream, trial.stream, test)
            tag = self._tag(test, method)
            self.tables["results"] += [tag | record for record in scores.by_order()]
            self.tables["people"] += [tag | record for record in scores.by_person()]
            self.tables["curves"] += [tag | record for record in scores.over_time()]
            self.tables["confusions"] += [tag | record for record in scores.confusions()]
            self._write_predictions(tag, trial.stream, scores, predictions)
            if self._retest and trial.retest:
                self._add_accuracies(
                    "retest", tag, Scores(self._retest, trial.retest, self._cell.enrol)
                )

    def sweep(self, label: str, settings: Settings) -> None:
        """Add kld's accuracies under another rho to the table `rho_sweep`."""
        if settings == self._setup.settings and (
            done := [row for row in self.tables["results"] if row["method"] == "kld"]
        ):
            keys = ("enrol", "test", "method", "stream", "rho", "order", *OUTPUTS)
            self.tables["rho_sweep"] += [{key: row.get(key, label) for key in keys} for row in done]
            return
        recorder = run_trial(
            "kld", replace(self._setup, settings=settings), self._test_stream
        ).stream
        for test in self._cell.tests:
            tag = self._tag(test, "kld") | {"rho": label}
            self._add_accuracies("rho_sweep", tag, Scores(self._test_stream, recorder, test))

    def _tag(self, test: str, method: str) -> Record:
        return {
            "enrol": self._cell.enrol,
            "test": test,
            "method": method,
            "stream": self._setup.settings.stream.kind,
        }

    def _add_accuracies(self, table: str, tag: Record, scores: Scores) -> None:
        self.tables[table] += [
            tag | {key: r[key] for key in ("order", *OUTPUTS)} for r in scores.by_order()
        ]

    def _write_predictions(
        self, tag: Record, recorder: Recorder, scores: Scores, file: TextIO
    ) -> None:
        test_stream, writer = self._test_stream, csv.writer(file, lineterminator="\n")
        names = np.array([*map(spreadsheet_text, test_stream.people), ""], object)
        places = [(spreadsheet_text(str(s.recording.path)), s.start) for s in test_stream.segments]
        start, truth, first = (
            [*map(spreadsheet_text, tag.values())],
            test_stream.truth,
            test_stream.first_appearances,
        )
        for order, scored in enumerate(scores.scored.T):
            steps = np.flatnonzero(scored)
            named = names[
                [
                    truth[2, steps, order],
                    *recorder.predicted[:, steps, order],
                    truth[0, steps, order],
                ]
            ]
            columns = (
                steps.tolist(),
                test_stream.plan.shown[steps, order].tolist(),
                named.T.tolist(),
                first[steps, order].tolist(),
            )
            writer.writerows(
                (*start, order, step, *places[shown], *people, int(new))
                for step, shown, people, new in zip(*columns, strict=True)
            )

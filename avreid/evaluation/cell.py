"""A cell: models enrolled in one condition, tested in another, with every method asked for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from avreid.adaptation.protocols import Setup
from avreid.config import Settings
from avreid.config.schema import Stream
from avreid.data.recording import clean_name
from avreid.data.segments import Segment
from avreid.errors import DataError, choices, listing
from avreid.evaluation.labelled_stream import LabelledStream
from avreid.evaluation.metrics import Record, Scores
from avreid.evaluation.recorder import OUTPUTS
from avreid.evaluation.step_files import StepFiles
from avreid.evaluation.trial import Trial, run_trial
from avreid.features.store import FeatureStore
from avreid.runtime.handles import Handles
from avreid.runtime.parallel import Pool
from avreid.runtime.variants import Variant, variant_of

# Records by table name.
Tables = defaultdict[str, list[Record]]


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


def check_tuned_on(settings: Settings, people: set[str]) -> None:
    """A misspelt name would count as untuned. `data.people` may leave the named ones out."""
    for name in map(clean_name, settings.benchmark.tuned_on):
        if name not in people and not settings.data.people:
            raise DataError(f"benchmark.tuned_on names {name}. {choices(name, people)}")


class CellRunner:
    """Collects one cell's tables, and writes its steps as it goes."""

    def __init__(
        self,
        cell: Cell,
        setup: Setup,
        people: Sequence[str],
        store: FeatureStore,
        files: StepFiles,
        handles: Handles,
        pool: Pool | None = None,
    ) -> None:
        self.tables: Tables = defaultdict(list)
        self._cell, self._setup, self._files, self._handles = cell, setup, files, handles
        self._pool = pool
        self._name = f"{cell.enrol}>{'+'.join(cell.tests)}"
        files.write_arrays({f"{self._name}/people": np.array(people)})
        stream = setup.settings.stream
        self._test_stream = LabelledStream.build(
            setup, people, cell.segments, store.load(cell.segments), stream
        )
        self._retest = None
        if home := [segment for segment in cell.retest if segment.person in people]:
            self._retest = LabelledStream.build(
                setup, people, home, store.load(home), Stream("recorded", stream.orders)
            )

    def run(self, method: Variant) -> None:
        trial = self._trial(method, self._retest)
        if (posteriors := trial.stream.posteriors) is not None:
            names = (f"{self._name}/{method.label}/{output}" for output in OUTPUTS)
            self._files.write_arrays(dict(zip(names, posteriors.swapaxes(1, 2), strict=True)))
        for test in self._cell.tests:
            scores = Scores(self._test_stream, trial.stream, test)
            tag = self._tag(test, method.label)
            self.tables["results"] += [tag | record for record in scores.by_order()]
            self.tables["people"] += [tag | record for record in scores.by_person()]
            self.tables["curves"] += [tag | record for record in scores.over_time()]
            self.tables["confusions"] += [tag | record for record in scores.confusions()]
            self._files.write_predictions(tag, self._test_stream, trial.stream, scores.scored)
            if self._retest and trial.retest:
                self._add_accuracies(
                    "retest", tag, Scores(self._retest, trial.retest, self._cell.enrol)
                )

    def sweep(self, rho: str) -> None:
        """Add kld's accuracies under this rho, a name or a constant, to the table `rho_sweep`."""
        settings = self._setup.settings
        # Some values make kld a method that may have been run already.
        twin = {"0": "cross", "1": "base", settings.adapt.rho: "kld"}.get(rho, f"kld:rho={rho}")
        done = [row for row in self.tables["results"] if row["method"] == twin]
        if done and not any(settings.options_of("methods", name) for name in ("kld", twin)):
            self.tables["rho_sweep"] += [
                self._tag(row["test"], "kld") | {"rho": rho} | _accuracies(row) for row in done
            ]
            return
        recorder = self._trial(variant_of(f"kld:rho={rho}"), None).stream
        for test in self._cell.tests:
            tag = self._tag(test, "kld") | {"rho": rho}
            self._add_accuracies("rho_sweep", tag, Scores(self._test_stream, recorder, test))

    def _trial(self, method: Variant, retest: LabelledStream | None) -> Trial:
        name = f"step/{self._name}/{method.label}"
        return run_trial(
            method, self._setup, self._test_stream, retest, self._handles, name, self._pool
        )

    def _tag(self, test: str, method: str) -> Record:
        return {
            "enrol": self._cell.enrol,
            "test": test,
            "method": method,
            "stream": self._setup.settings.stream.kind,
        }

    def _add_accuracies(self, table: str, tag: Record, scores: Scores) -> None:
        self.tables[table] += [tag | _accuracies(record) for record in scores.by_order()]


def _accuracies(record: Record) -> Record:
    return {key: record[key] for key in ("order", *OUTPUTS)}

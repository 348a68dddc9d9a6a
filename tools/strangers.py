"""The tables of docs/strangers.md: how often enrolled people and strangers get a name.

python -m tools.strangers PHOTOS SPEECH CORPUS MODELS WORK [TABLE...]

PHOTOS and SPEECH have a folder for each person, and make a crowd in which faces and voices are
paired arbitrarily. Its embeddings are kept in the folder WORK.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from avreid.config import load_settings
from avreid.features.store import FeatureStore
from tools.stranger_trials import CROWD, Draw, Populations, Trials, gated_trials, scored_trials

DRAWS = 30
CROWD_SIZES, CORPUS_SIZES = (1, 2, 3, 5, 10, 30), range(2, 8)
CONDITIONS = ("C1", "C2", "C3", "C4")
MATCHED = [(condition, condition) for condition in CONDITIONS]
MISMATCHED = [(a, b) for a in ("C1", "C3") for b in CONDITIONS if a != b]
EVIDENCE = ("face", "voice", "both")
FIRST, SECOND = range(CROWD // 2), range(CROWD // 2, CROWD)
Row = dict[str, object]


class Tables:
    def __init__(self, store: FeatureStore, populations: Populations) -> None:
        self.store, self.populations = store, populations

    def crowd(self) -> Iterator[Row]:
        cases = [(f"{size}", range(CROWD), size) for size in CROWD_SIZES]
        cases += [("30 of the first half", FIRST, 30), ("30 of the second half", SECOND, 30)]
        for name, people, size in cases:
            draws = self.populations.crowd().draws(people, size, DRAWS)
            yield {"Enrolled": name} | self._by_evidence(draws, worst=True)

    def material(self) -> Iterator[Row]:
        """The crowd, from less or worse material."""
        crowd = self.populations.crowd
        for name, population in (
            ("One photo and one 3 s clip", crowd(enrolled=1)),
            ("1.5 s clips throughout", crowd("short", "short")),
            ("8 kHz throughout", crowd("narrow", "narrow")),
            ("8 kHz in the test only", crowd("wide", "narrow")),
        ):
            for size in 5, 30:
                draws = population.draws(range(CROWD), size, DRAWS)
                yield {"Material": f"{name}, {size} enrolled"} | self._by_evidence(draws)

    def corpus(self) -> Iterator[Row]:
        def row(name: str, cells: list[tuple[str, str]], people: range, sizes: range) -> Row:
            draws = (
                draw
                for cell in cells
                for size in sizes
                for draw in self.populations.corpus(*cell).draws(people, size, DRAWS)
            )
            return {"Case": name} | self._by_evidence(draws, worst=True)

        for size in range(1, 8):
            yield row(f"Matched, {size} enrolled", MATCHED, range(10), range(size, size + 1))
        for first in 0, 5:
            name = f"Matched, 2 to 4 of p{first + 1:02} to p{first + 5:02}"
            yield row(name, MATCHED, range(first, first + 5), range(2, 5))
        for cell in MATCHED + MISMATCHED:
            yield row("→".join(cell), [cell], range(10), CORPUS_SIZES)

    def defaults(self) -> Iterator[Row]:
        """Whole streams through trained classifiers and the default method."""
        crowd, corpus = self.populations.crowd(), self.populations.corpus
        one_photo = self.populations.crowd(enrolled=1)
        cases = [
            ("Photos: the second 50, from two each", "face", [crowd.draw(SECOND, FIRST)]),
            ("Photos: the first 50, from two each", "face", [crowd.draw(FIRST, SECOND)]),
            ("Photos: the second 50, from one each", "face", [one_photo.draw(SECOND, FIRST)]),
            ("Crowd: 1 enrolled", "both", crowd.draws(SECOND, 1, 3)),
            ("Crowd: 10 enrolled", "both", crowd.draws(SECOND, 10, 3)),
            (
                "Corpus: p01, p07, p09 in C1",
                "both",
                [corpus("C1", "C1").draw([0, 6, 8], range(10))],
            ),
            *(
                (f"Corpus: 7 enrolled, {a}→{b}", "both", corpus(a, b).draws(range(10), 7, 2))
                for a, b in (("C1", "C1"), ("C1", "C2"), ("C1", "C3"))
            ),
        ]
        for name, evidence, draws in cases:
            trials = [gated_trials(draw, self.store, evidence) for draw in draws]
            yield {"Case": name, "Draws": len(trials), "Named": _summary(trials)}

    def confidence(self) -> Iterator[Row]:
        """The reliability curve. Enrolled people and strangers carry the same weight."""
        curves = {
            "Crowd": self._curve(
                draw
                for size in CROWD_SIZES
                for draw in self.populations.crowd().draws(SECOND, size, DRAWS)
            )
        }
        for name, cells in ("Corpus, matched", MATCHED), ("Corpus, mismatched", MISMATCHED):
            curves[name] = self._curve(
                draw
                for cell in cells
                for size in CORPUS_SIZES
                for draw in self.populations.corpus(*cell).draws(range(10), size, DRAWS // 3)
            )
        for level, row in pd.DataFrame(curves).iterrows():
            yield {"Confidence": level} | row.to_dict()

    def _curve(self, draws: Iterable[Draw]) -> pd.Series:
        trials = [t for draw in draws for t in scored_trials(draw, self.store).values()]
        answers = pd.concat(
            pd.DataFrame({"said": t.confidence, "right": t.right, "weight": t.weights})
            for t in trials
        )
        levels = pd.cut(answers.said, [0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1], include_lowest=True)

        def describe(group: pd.DataFrame) -> str:
            said, right = (np.average(group[k], weights=group.weight) for k in ("said", "right"))
            return f"{100 * said:.1f} / {100 * right:.1f}"

        curve = answers.groupby(levels, observed=True).apply(describe)
        return curve.set_axis([f"{max(0, level.left)} to {level.right}" for level in curve.index])

    def _by_evidence(self, draws: Iterable[Draw], *, worst: bool = False) -> Row:
        trials = [scored_trials(draw, self.store) for draw in draws]
        rates = {evidence: [t[evidence] for t in trials] for evidence in EVIDENCE}
        row: Row = {evidence.title(): _summary(rates[evidence]) for evidence in EVIDENCE}
        if worst:
            named, false_alarms = np.array([t.rates for t in rates["both"]]).T
            row["Both, worst draw"] = f"{named.min():.0f} / {false_alarms.max():.0f}"
        return row


def _summary(trials: list[Trials]) -> str:
    named, false_alarms = np.mean([t.rates for t in trials], axis=0)
    return f"{named:.1f} / {false_alarms:.1f}"


def main(photos: str, speech: str, corpus: str, models: str, work: str, *names: str) -> None:
    configs = ["configs/local-onnx.yaml", "configs/qm-gopro.yaml"]
    store = FeatureStore(load_settings(configs, [f"models.dir={models}"]))
    tables = Tables(store, Populations(store, *map(Path, (photos, speech, corpus, work))))
    for name in names or ("crowd", "material", "corpus", "defaults", "confidence"):
        rows = list(getattr(tables, name)())
        for cells in rows[0], ["---", *["--:"] * (len(rows[0]) - 1)], *(r.values() for r in rows):
            print("|", " | ".join(map(str, cells)), "|")
        print()


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Measure `memory` on a corpus: its targets, its ablation, streams and faults, and the gate.

PYTHONPATH=. python tools/memory_targets.py CORPUS --config configs/local-onnx.yaml KEY=VALUE...
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from avreid.adaptation.views import make_setup
from avreid.config import load_settings, override
from avreid.evaluation.exam import Exam
from avreid.evaluation.metrics import Record
from avreid.evaluation.open_set import open_set_records, stranger_draws
from avreid.models.training import train_classifiers
from tools.corpus import Corpus

Changes = dict[str, object]
COLUMNS = ["audio", "video", "fused"]


def memory(**options: object) -> tuple[str, Changes]:
    return "memory", {f"options.methods.memory.{name}": value for name, value in options.items()}


ABLATION: dict[str, tuple[str, Changes]] = {
    "base": ("base", {}),
    "base, agreement fusion": ("base", {"adapt.fusion": "agreement"}),
    "frozen, variance fusion": memory(adapt=False, weigh=False, fusion="variance"),
    "frozen": memory(adapt=False),
    "adapted, variance fusion": memory(fusion="variance"),
    "no recall": memory(recall=False),
    "no unshift": memory(unshift=False),
    "no weighing": memory(weigh=False),
    "memory": memory(),
}
STREAMS: dict[str, Changes] = {
    **{kind: {"stream.kind": kind} for kind in ("shuffled", "bursty", "skewed", "continual")},
    "recorded": {"stream.kind": "recorded", "stream.orders": 1},
    "wrong voice": {"stream.wrong_voice": 0.2},
    "audio lost": {"stream.lose": "audio"},
}
# Where only some steps are of interest: a take's first appearance, or those after the loss.
SUFFIXES = {"continual": ("", "_first"), "audio lost": ("_late",)}


def summary(cells: pd.DataFrame, suffix: str = "") -> Record:
    means = cells[[column + suffix for column in COLUMNS]].groupby("matched").mean()
    return {
        "matched" if matched else "mismatched": " / ".join(f"{value:.1f}" for value in row)
        for matched, row in means.iterrows()
    }


def targets(corpus: Corpus, sources: Sequence[str], rivals: Sequence[str]) -> Iterator[Record]:
    for method in ("base", *rivals, "memory"):
        yield {"method": method} | summary(corpus.accuracies(method, {}, sources))
    if "kld" in rivals:
        cells = corpus.accuracies("kld", {"adapt.rho": "agreement"}, sources)
        yield {"method": "kld, agreement rho"} | summary(cells)


def ablation(corpus: Corpus, sources: Sequence[str]) -> Iterator[Record]:
    for label, (method, changes) in ABLATION.items():
        yield {"variant": label} | summary(corpus.accuracies(method, changes, sources))


def streams(corpus: Corpus, sources: Sequence[str], kinds: dict[str, Changes]) -> Iterator[Record]:
    for label, changes in kinds.items():
        base, adapted = (corpus.accuracies(name, changes, sources) for name in ("base", "memory"))
        for suffix in SUFFIXES.get(label, ("",)):
            worst = (adapted - base)[[column + suffix for column in COLUMNS]].min()
            yield {
                "stream": label + suffix,
                **{f"base {name}": text for name, text in summary(base, suffix).items()},
                **summary(adapted, suffix),
                "worst cell": " / ".join(f"{value:+.1f}" for value in worst),
            }


def strangers(corpus: Corpus, sources: Sequence[str]) -> Iterator[Record]:
    """Means over the draws of people who are left out of enrolment."""
    settings, records = corpus.settings, []
    for enrol, everyone in corpus.enrolments.items():
        for left_out in stranger_draws(
            everyone.people, settings.benchmark.strangers, settings.seed
        ):
            enrolment = everyone.without(left_out)
            setup = make_setup(train_classifiers(enrolment, settings), enrolment, settings)
            for test in corpus.conditions if enrol in sources else [enrol]:
                segments = [segment for segment in corpus.tests if segment.condition == test]
                features = corpus.store.load(segments)
                for kind in ("shuffled", "bursty"):
                    changed = override(settings, {"stream.kind": kind})
                    exam = Exam.build(setup, enrolment.people, segments, features, changed.stream)
                    tag = {
                        "stream": kind,
                        "cell": "matched" if enrol == test else f"{enrol}>{test}",
                    }
                    found = open_set_records(replace(setup, settings=changed), exam, [test])
                    records += [tag | record for record in found]
    means = pd.DataFrame(records).groupby(["stream", "method", "cell"]).mean(numeric_only=True)
    yield from means.round(1).reset_index().to_dict("records")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--config")
    parser.add_argument("--tables", default="targets,ablation,streams,long,strangers")
    parser.add_argument("--sources", default="C1,C3", help="enrolments of the mismatched cells")
    parser.add_argument("--rivals", default="kld,prototype", help="methods beside base and memory")
    parser.add_argument("--long-orders", type=int, default=2)
    given = parser.parse_intermixed_args()
    corpus = Corpus(given.corpus, load_settings(given.config, given.overrides))
    sources, rivals = given.sources.split(","), [name for name in given.rivals.split(",") if name]
    long: Changes = {"stream.kind": "long", "stream.orders": given.long_orders}
    tables = {
        "targets": targets(corpus, sources, rivals),
        "ablation": ablation(corpus, sources),
        "streams": streams(corpus, sources, STREAMS),
        "long": streams(corpus, sources, {"long": long}),
        "strangers": strangers(corpus, sources),
    }
    for name in given.tables.split(","):
        print(pd.DataFrame(tables[name]).to_string(index=False), end="\n\n", flush=True)


if __name__ == "__main__":
    main()

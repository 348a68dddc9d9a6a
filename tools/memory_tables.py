"""The tables of docs/memory.md: python -m tools.memory_tables TABLES DATA [CONFIG|KEY=VALUE]...

TABLES is any of rivals, ablation and streams, joined by commas. The people whom
`benchmark.tuned_on` names are in the streams, but are scored only in the columns marked "everyone".
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from avreid.config import load_settings
from avreid.evaluation.recorder import OUTPUTS
from avreid.evaluation.trial import run_trial
from tools.corpus import Corpus
from tools.results import BEST_FUSION, RIVALS, markdown

ABLATION = ["adapt=false", "recall=false", "whiten=false", "unshift=false", "weigh=false"]
STREAMS: dict[str, dict[str, object]] = {
    "A fifth of the voices wrong": {"stream.wrong_voice": 0.2},
    **{f"`{kind}`": {"stream.kind": kind} for kind in ("bursty", "skewed", "continual")},
}


def accuracies(
    corpus: Corpus, method: str, changes: dict[str, object], matched: bool = False
) -> pd.DataFrame:
    """A row for each mismatched cell and, if asked, each `matched` one."""
    rows, benchmark = [], corpus.settings.benchmark
    for cell, setup, stream in corpus.cells(changes, benchmark.sources):
        if cell.tests == (cell.enrol,) and not matched:
            continue
        right = run_trial(method, setup, stream).stream.predicted == stream.truth
        untuned = ~np.isin(stream.people, benchmark.tuned_on)[stream.truth]
        conditions = np.array([s.condition for s in stream.segments])[stream.plan.shown]
        for test in cell.tests:
            scored = (conditions == test) & untuned
            row = {name: 100 * right[i][scored[i]].mean() for i, name in enumerate(OUTPUTS)}
            everyone = 100 * right[2][conditions == test].mean()
            rows.append(row | {"everyone": everyone, "matched": test == cell.enrol})
    return pd.DataFrame(rows)


def comparison(corpus: Corpus, methods: list[str]) -> str:
    rows = []
    for method in methods:
        means = accuracies(corpus, method + BEST_FUSION.get(method, ""), {}).mean()
        rows.append([f"`{method}`", *(f"{means[name]:.1f}" for name in (*OUTPUTS, "everyone"))])
    return markdown(["Method", "Audio", "Video", "Fused", "Fused, everyone"], rows)


def streams(corpus: Corpus) -> str:
    rows = []
    for label, changes in STREAMS.items():
        base, memory = (accuracies(corpus, name, changes, True) for name in ("base", "memory"))
        before, after = (cells.groupby("matched")["fused"].mean() for cells in (base, memory))
        worst = (memory["everyone"] - base["everyone"]).min()
        pairs = (f"{old:.1f} → {new:.1f}" for old, new in zip(before, after, strict=True))
        rows.append([label, *pairs, f"{worst:+.1f}"])
    return markdown(["Stream", "Mismatched", "Matched", "Worst cell, everyone"], rows)


TABLES = {
    "rivals": lambda corpus: comparison(corpus, ["base", "kld", *RIVALS, "memory"]),
    "ablation": lambda corpus: comparison(corpus, [*(f"memory:{o}" for o in ABLATION), "memory"]),
    "streams": streams,
}


def main(tables: str, data: str, *words: str) -> None:
    configs, overrides = ([w for w in words if ("=" in w) == kind] for kind in (False, True))
    corpus = Corpus(Path(data), load_settings(configs, overrides))
    for table in tables.split(","):
        print(TABLES[table](corpus), end="\n\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

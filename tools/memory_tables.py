"""`memory`'s ablation, and how it fares on each kind of stream, as Markdown tables.

python -m tools.memory_tables CORPUS PRESET [KEY=VALUE]...
"""

import sys
from pathlib import Path

import pandas as pd

from avreid.config import load_settings
from avreid.evaluation.recorder import OUTPUTS
from tools.corpus import Corpus

Changes = dict[str, object]


def memory(**options: object) -> tuple[str, Changes]:
    return "memory", {f"options.methods.memory.{name}": value for name, value in options.items()}


ABLATION: dict[str, tuple[str, Changes]] = {
    "base": ("base", {}),
    "base, agreement fusion": ("base", {"adapt.fusion": "agreement"}),
    "frozen, Eq. 7": memory(adapt=False, weigh=False, fusion="variance"),
    "frozen": memory(adapt=False),
    "adapted, Eq. 7": memory(fusion="variance"),
    "no recall": memory(recall=False),
    "no whitening": memory(whiten=False),
    "no unshifting": memory(unshift=False),
    "no weighing": memory(weigh=False),
    "memory": memory(),
}
STREAMS: dict[str, Changes] = {
    **{kind: {"stream.kind": kind} for kind in ("shuffled", "bursty", "skewed", "continual")},
    "recorded": {"stream.kind": "recorded", "stream.orders": 1},
    "wrong voice": {"stream.wrong_voice": 0.2},
    "audio lost": {"stream.lose": "audio"},
    "long": {"stream.kind": "long"},
}
# Where only some steps are of interest: a take's first appearance, or those after the loss.
SUFFIXES = {"continual": ("", "_first"), "long": ("", "_first"), "audio lost": ("_late",)}


def print_row(label: str, cells: pd.DataFrame, suffix: str = "", *more: str) -> None:
    """Audio / video / fused, in the mismatched cells and then the matched ones."""
    means = cells[[output + suffix for output in OUTPUTS]].groupby("matched").mean()
    texts = (" / ".join(f"{value:.1f}" for value in row) for row in means.to_numpy())
    print("|", " | ".join([label + suffix, *texts, *more]), "|", flush=True)


def main(data: str, preset: str, *overrides: str) -> None:
    corpus = Corpus(Path(data), load_settings([preset, "configs/qm-gopro.yaml"], overrides))
    sources = corpus.settings.benchmark.sources
    for label, (method, changes) in ABLATION.items():
        print_row(label, corpus.accuracies(method, changes, sources))
    for label, changes in STREAMS.items():
        base, adapted = (corpus.accuracies(name, changes, sources) for name in ("base", "memory"))
        for suffix in SUFFIXES.get(label, ("",)):
            worst = (adapted - base)[[output + suffix for output in OUTPUTS]].min()
            print_row(f"base, {label}", base, suffix)
            print_row(label, adapted, suffix, " / ".join(f"{value:+.1f}" for value in worst))
    print_row("kld, audio lost", corpus.accuracies("kld", STREAMS["audio lost"], sources), "_late")


if __name__ == "__main__":
    main(*sys.argv[1:])

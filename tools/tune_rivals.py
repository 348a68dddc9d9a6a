"""Choose each rival's defaults on five people: python -m tools.tune_rivals CORPUS MODELS [RIVAL]...

Every pair of conditions is a cell. The score is the mean of the matched and the mismatched fused
accuracy, over both presets. Every point of a rival's grid is scored under every fusion.
"""

import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import pandas as pd
import torch

from avreid.adaptation.adapter import Adapter
from avreid.adaptation.parts import FusionPart
from avreid.config import load_settings
from tools.corpus import Corpus

ORDERS = 4
FUSIONS = [
    ("variance", None),
    *product(("fixed", "product"), (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)),
]
_RATES: list[object] = [1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1]
_KEEP: list[object] = [1, 2, 3, 4, 5, 8, 12, 20, 50, 100]
GRIDS: dict[str, dict[str, list[object]]] = {
    "prototype": {
        "centre": [True, False],
        "temperature": [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0, 3.0],
    },
    "t3a": {"keep": _KEEP},
    "t3a-cross": {"keep": _KEEP},
    "tent": {"rate": _RATES},
    "eata": {"rate": _RATES[1::2], "similarity": [0.05, 0.4, 0.9], "pull": [1.0, 2000.0]},
    "mm-tta": {"rate": _RATES[1::2], "momentum": [0.0, 0.5, 0.9, 0.99, 0.999]},
}


def fused_accuracies(
    method: str, options: dict[str, object], corpus: Corpus
) -> Iterator[dict[str, object]]:
    """A row for each cell and fusion. No rival learns from the fused answer, so one pass serves."""
    for cell, setup, test_stream in corpus.cells({}):
        adapter = Adapter.build(method, setup, ORDERS, options)
        steps = [
            (o, adapter.step(o).prediction.posteriors)
            for o in test_stream.observations(slice(None))
        ]
        for name, weight in FUSIONS:
            fusion = FusionPart(setup, name, weight)
            answers = torch.stack([fusion(*step).fused.argmax(1) for step in steps]).numpy()
            yield {
                "setting": f"{options} {name} {weight or ''}",
                "matched": cell.tests == (cell.enrol,),
                "fused": 100 * (answers == test_stream.truth[2]).mean(),
            }


def tune(method: str, corpora: list[Corpus]) -> None:
    grid = [
        dict(zip(GRIDS[method], values, strict=True)) for values in product(*GRIDS[method].values())
    ]
    rows = pd.DataFrame(
        row
        for options, corpus in product(grid, corpora)
        for row in fused_accuracies(method, options, corpus)
    )
    scores = rows.pivot_table("fused", "setting", "matched").mean(axis=1)
    print(f"{method}: the best of {len(scores)} settings")
    for setting, score in scores.nlargest(5).items():
        print(f"  {score:.2f} {setting}", flush=True)


def main(corpus: str, models: str, *methods: str) -> None:
    overrides = [
        "data.people=[p01,p02,p03,p04,p05]",
        f"stream.orders={ORDERS}",
        f"models.dir={models}",
    ]
    corpora = [
        Corpus(Path(corpus), load_settings([preset, "configs/qm-gopro.yaml"], overrides))
        for preset in ("paper", "configs/local-onnx.yaml")
    ]
    for method in methods or GRIDS:
        tune(method, corpora)


if __name__ == "__main__":
    main(*sys.argv[1:])

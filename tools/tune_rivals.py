"""Choose methods' defaults on p01 to p05: python -m tools.tune_rivals CORPUS MODELS [METHOD]...

Every pair of conditions is a cell. The score is the mean of the matched and the mismatched fused
accuracy, over both presets. Every point of a method's grid is scored under every fusion, and
tools/searches/METHOD.csv records the scores: a row a point, and a column a fusion.
"""

import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import pandas as pd
import torch
from sklearn.model_selection import ParameterGrid

from avreid.adaptation.adapter import Adapter
from avreid.config import load_settings
from avreid.runtime.registry import find
from tools.corpus import Corpus

ORDERS = 4
FUSIONS = [
    ("variance", None),
    *product(("fixed", "product"), (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)),
]
_RATES: list[object] = [1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1]
_KEEP: list[object] = [1, 2, 3, 4, 8, 20, 100]
_CACHE: dict[str, list[object]] = {
    "features": ["hidden", "input"],
    "keep": [3, 8],
    "alpha": [0.5, 2.0, 8.0],
    "beta": [1.0, 5.0, 15.0],
}
GRIDS: dict[str, dict[str, list[object]]] = {
    # The paper's methods keep its settings, so only their fusion is searched.
    **{name: {} for name in ("base", "intra", "cross", "kld")},
    "prototype": {
        "centre": [True, False],
        "temperature": [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0, 3.0],
    },
    "t3a": {"keep": _KEEP},
    "t3a-cross": {"keep": _KEEP},
    "tda": _CACHE,
    "tda-cross": _CACHE,
    "tent": {"rate": _RATES},
    "eata": {"rate": _RATES[1::2], "similarity": [0.05, 0.4, 0.9], "pull": [1.0, 2000.0]},
    "mm-tta": {"rate": _RATES[1::2], "momentum": [0.0, 0.5, 0.9, 0.99, 0.999]},
}
# Where the best point was at a corner of the grid, the search went on past it.
EXTENSIONS = {
    "tda-cross": {
        "features": ["hidden"],
        "keep": [8, 20],
        "alpha": [8.0, 32.0],
        "beta": [15.0, 45.0],
    }
}


def fused_accuracies(
    method: str, options: dict[str, object], corpus: Corpus
) -> Iterator[dict[str, object]]:
    """A row for each cell and fusion. No method here learns from the fused answer, so one pass
    serves, and every segment of the corpus has both modalities."""
    for cell, setup, test_stream in corpus.cells({}):
        adapter = Adapter.build(method, setup, ORDERS, options)
        steps = [
            adapter.step(o).prediction.posteriors for o in test_stream.observations(slice(None))
        ]
        audio, video = map(torch.cat, zip(*steps, strict=True))
        for name, weight in FUSIONS:
            fusion = find("fusion", name).build({"audio_weight": weight} if weight else {})
            answers = fusion(audio, video).argmax(1).numpy()
            yield {
                "options": ",".join(f"{key}={options[key]}" for key in GRIDS[method]),
                "fusion": f"{name} {weight or ''}".strip(),
                "matched": cell.tests == (cell.enrol,),
                "fused": 100 * (answers == test_stream.truth[2].ravel()).mean(),
            }


def tune(method: str, corpora: list[Corpus]) -> None:
    grid = ParameterGrid([GRIDS[method], *([EXTENSIONS[method]] if method in EXTENSIONS else [])])
    rows = pd.DataFrame(
        row
        for options, corpus in product(grid, corpora)
        for row in fused_accuracies(method, options, corpus)
    )
    scores = rows.pivot_table("fused", ["options", "fusion"], "matched", sort=False).mean(axis=1)
    scores.unstack(sort=False).round(1).to_csv(Path(__file__).parent / f"searches/{method}.csv")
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

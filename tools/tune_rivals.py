"""Choose each rival's defaults on five people: python -m tools.tune_rivals CORPUS MODELS

Every pair of conditions is a cell. The score is the mean of the matched and the mismatched fused
accuracy, over both presets. The best fusion is found first, then the grid, then the fusion again.
"""

import sys
from functools import cache
from itertools import product
from pathlib import Path
from statistics import mean

from avreid.config import load_settings
from tools.corpus import Corpus

Choice = tuple[tuple[str, object], ...]

FUSIONS = ("variance", "fixed", "product")
GRIDS: dict[str, dict[str, list[object]]] = {
    "prototype": {"centre": [True, False], "temperature": [0.01, 0.02, 0.05, 0.1, 0.3, 1.0]},
    "t3a": {"keep": [1, 2, 3, 5, 8, 20, 50, 100]},
    "t3a-cross": {"keep": [1, 2, 3, 5, 8, 20, 50, 100]},
    "tent": {"rate": [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 2e-2, 3e-2, 1e-1]},
    "eata": {"rate": [1e-3, 1e-2, 5e-2], "similarity": [0.4, 0.9], "pull": [1.0, 2000.0]},
    "mm-tta": {"rate": [1e-3, 1e-2, 3e-2, 1e-1], "momentum": [0.5, 0.9, 0.99]},
}


def tune(method: str, corpora: list[Corpus]) -> None:
    @cache
    def score(choice: Choice, fusion: str) -> float:
        options = {
            f"options.methods.{method}.{key}": value for key, value in (*choice, ("fusion", fusion))
        }
        value = mean(
            c.accuracies(method, options).groupby("matched")["fused"].mean().mean() for c in corpora
        )
        print(f"  {dict(choice)} {fusion}: {value:.2f}", flush=True)
        return float(value)

    grid = [
        tuple(zip(GRIDS[method], values, strict=True))
        for values in product(*GRIDS[method].values())
    ]
    first = max(FUSIONS, key=lambda fusion: score(grid[len(grid) // 2], fusion))
    best = max(grid, key=lambda choice: score(choice, first))
    fusion = max(FUSIONS, key=lambda fusion: score(best, fusion))
    print(
        f"{method}: {dict(best)} {fusion}, {score(best, fusion):.2f}, of"
        f" {score.cache_info().misses} settings"
    )


def main(corpus: str, models: str) -> None:
    overrides = ["data.people=[p01,p02,p03,p04,p05]", "stream.orders=4", f"models.dir={models}"]
    presets = ("paper", "configs/local-onnx.yaml")
    corpora = [
        Corpus(Path(corpus), load_settings([p, "configs/qm-gopro.yaml"], overrides))
        for p in presets
    ]
    for method in GRIDS:
        tune(method, corpora)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Write the tables of docs/results.md: python -m tools.results CORPUS MODELS WORK [METHOD]...

WORK keeps each method's counts, so only those that it lacks are run. Naming methods runs those
again, and no others.
"""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd

from avreid.config import load_settings
from avreid.evaluation.recorder import OUTPUTS
from avreid.evaluation.summary import gain_interval, grouped
from avreid.evaluation.trial import run_trial
from avreid.reports.table import number
from avreid.runtime.variants import variant_of
from tools.corpus import Corpus

PAGE = Path(__file__).parent.parent / "docs/results.md"
ORDERS = 3
UNTUNED = ["p06", "p07", "p08", "p09", "p10"]
PRESETS = {"paper": "paper", "embeddings": "configs/local-onnx.yaml"}
RIVALS = ["prototype", "tent", "eata", "mm-tta", "t3a", "t3a-cross", "tda", "tda-cross"]
METHODS = ["base", "intra", "cross", "kld", *RIVALS, "memory:adapt=false", "memory", "oracle"]
RHOS = {"0": "cross", "0.5": "kld:rho=0.5", "1": "base", "paper": "kld"} | {
    name: f"kld:rho={name}" for name in ("slides", "agreement")
}
# The paper's methods default to Eq. 7, the common fusion. These won their searches.
TUNED_FUSION = dict.fromkeys(("base", "intra"), ":fusion=fixed,audio_weight=0.7") | dict.fromkeys(
    ("cross", "kld"), ":fusion=product,audio_weight=0.8"
)
COUNTS = [*OUTPUTS, "common"]


def count(corpus: Corpus, method: str) -> pd.DataFrame:
    """A row for each cell and person: their steps, and their right answers, over all orders."""
    tables = []
    for cell, setup, stream in corpus.cells({}, corpus.settings.benchmark.sources):
        recorder = run_trial(method + TUNED_FUSION.get(method, ""), setup, stream).stream
        right = [*(recorder.predicted == stream.truth), recorder.common == stream.truth[2]]
        steps = pd.DataFrame(dict(zip(COUNTS, map(np.ravel, right), strict=True)) | {"steps": 1})
        people = pd.Series(np.take(stream.people, stream.truth[2].ravel()), name="person")
        tables.append(steps.groupby(people).sum().assign(enrol=cell.enrol, test=cell.tests[0]))
    return pd.concat(tables).reset_index()


def accuracy(rows: pd.DataFrame) -> pd.Series:
    return 100 * rows[COUNTS].sum() / rows["steps"].sum()


def markdown(columns: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    rule = "|" + "---|" * labels + "--:|" * (len(columns) - labels)
    header, *lines = (f"| {' | '.join(row)} |" for row in (columns, *rows))
    return "\n".join([header, rule, *lines])


def methods_table(counts: dict[str, pd.DataFrame]) -> str:
    def untuned(method: str, cells: str) -> pd.DataFrame:
        rows = counts[method].query("cells == @cells and person in @UNTUNED")
        return rows.groupby("person").sum(numeric_only=True)

    base, rows = untuned("base", "mismatched"), []
    for method in METHODS:
        shifted, matched = untuned(method, "mismatched"), accuracy(untuned(method, "matched"))
        gains = shifted["fused"] - base["fused"]
        low, high = (number(end, "+") for end in gain_interval(gains, base["steps"]))
        gain = f"{number(100 * gains.sum() / base['steps'].sum(), '+')} ({low} to {high})"
        rows.append(
            [
                f"`{method}`",
                *map(number, accuracy(shifted)[["audio", "video", "common", "fused"]]),
                "" if method == "base" else gain,
                *map(number, matched[["common", "fused"]]),
            ]
        )
    columns = ["Audio", "Video", "Common fusion", "Tuned fusion", "Gain over `base` (95% interval)"]
    return markdown(["Method", *columns, "Matched, common", "Matched, tuned"], rows)


def cells_table(counts: dict[str, pd.DataFrame]) -> str:
    by_cell = {
        method: counts[method].sort_values("cells", kind="stable").groupby("cell", sort=False)
        for method in ("base", "cross", "kld")
    }
    rows = [
        [f"{name} `{method}`", *(number(accuracy(rows)[column]) for _, rows in cells)]
        for name, column in zip(OUTPUTS, ("audio", "video", "common"), strict=True)
        for method, cells in by_cell.items()
    ]
    return markdown(["", *(cell for cell, _ in by_cell["base"])], rows)


def rho_table(presets: dict[str, dict[str, pd.DataFrame]]) -> str:
    def triple(rows: pd.DataFrame) -> str:
        return " / ".join(map(number, accuracy(rows)[["audio", "video", "common"]]))

    rows = [
        [f"`{rho}`", *(triple(counts[method]) for counts in presets.values())]
        for rho, method in RHOS.items()
    ]
    return markdown(["rho", "The paper's features", "Embeddings"], rows)


def defaults_table() -> str:
    def options(method: str) -> str:
        if method in TUNED_FUSION:
            return TUNED_FUSION[method][1:]
        defaults = variant_of(method).plugin.checked_options({})
        return ",".join(f"{key}={str(value).lower()}" for key, value in defaults.items())

    rows = [[f"`{method}`", f"`{options(method)}`"] for method in (*TUNED_FUSION, *RIVALS)]
    return markdown(["Method", "Chosen"], rows, labels=2)


def main(data: str, models: str, work: str, *again: str) -> None:
    presets = {}
    for name, preset in PRESETS.items():
        folder = Path(work, name)
        folder.mkdir(parents=True, exist_ok=True)
        paths = {m: folder / f"{quote(m)}.csv" for m in (*METHODS, *RHOS.values())}
        if wanted := again or [method for method, path in paths.items() if not path.exists()]:
            changes = {"models.dir": models, "stream.orders": ORDERS}
            corpus = Corpus(Path(data), load_settings([preset, "configs/qm-gopro.yaml"], changes))
            for method in wanted:
                count(corpus, method).to_csv(paths[method], index=False)
                print(name, method, flush=True)
        presets[name] = {m: grouped(pd.read_csv(p)) for m, p in paths.items() if p.exists()}
    if again:
        return
    tables = {"rho": rho_table(presets), "defaults": defaults_table()}
    for name, counts in presets.items():
        tables |= {f"methods-{name}": methods_table(counts), f"cells-{name}": cells_table(counts)}
    place = re.compile(r"(<!-- (\S+) -->\n).*?(<!-- end -->)", re.S)
    text = place.sub(lambda m: f"{m[1]}{tables[m[2]]}\n{m[3]}", PAGE.read_text(encoding="utf-8"))
    PAGE.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])

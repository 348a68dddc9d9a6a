"""The `demo` verb."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from avreid._internal.progress import log
from avreid.commands.adapt_test import adapt_test
from avreid.commands.fit import fit
from avreid.commands.identify import identify
from avreid.commands.score import score
from avreid.config import Config, Overrides, load_settings, override
from avreid.data.synthetic import CONDITIONS, Figure, write_synthetic_data
from avreid.data.synthetic_conversation import take_turns, write_conversation
from avreid.reports.results import Results
from avreid.runtime.outputs import DEMO_FOLDER, StrPath, csv_rows, write_provenance

NOTICE = (
    "Synthetic data: drawn figures and synthesised voices, in simulated conditions. "
    "It shows that avreid runs, and says nothing about accuracy on real people."
)
_PEOPLE, _SECONDS = 6, 60
_TALKERS, _IN_VIEW, _TALK_SECONDS = 4, 3, 30


def demo(
    output: StrPath | None = None,
    *,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: bool = False,
) -> Results:
    """Make synthetic recordings, `fit` on one condition, `identify` the people of a conversation,
    and `adapt_test` on both conditions."""
    settings = load_settings(config, overrides)
    folder = DEMO_FOLDER.choose(output, overwrite)
    log.info(NOTICE)
    data = folder / "synthetic-data"
    with DEMO_FOLDER.staged(folder, overwrite) as stage:
        (stage / data.name).mkdir()
        write_synthetic_data(stage / data.name, _PEOPLE, _SECONDS, settings.seed)
        _write_conversation(stage / data.name, settings.seed)
        write_provenance(stage, settings, {})
    run = fit(
        data, folder / "run", enrol=next(iter(CONDITIONS)), config=config, overrides=overrides
    )
    # Everyone in the conversation is enrolled.
    closed_set = override(settings, {"identify.false_alarm": 1})
    found = identify(
        run,
        data / "conversation.mp4",
        folder / "timeline",
        pictures=True,
        notices=[NOTICE],
        overrides=asdict(closed_set),
    )
    for row in score(found.folder, data / "truth.csv").total.itertuples():
        log.info(
            "In the conversation, who is %s: %.1f%% error.", row.kind, row.identification_error
        )
    log.info("Its report is %s", found.folder / "report.html")
    return adapt_test(
        run,
        None,
        folder / "out",
        test=list(CONDITIONS),
        config=config,
        overrides=overrides,
        notices=[NOTICE],
    )


def _write_conversation(folder: Path, seed: int) -> None:
    """conversation.mp4 and its truth.csv, with the first of the synthetic people."""
    figures = [Figure.draw(1000 * seed + person) for person in range(_TALKERS)]
    script = take_turns(_TALKERS, _TALK_SECONDS, np.random.default_rng(seed))
    write_conversation(folder / "conversation.mp4", figures, _IN_VIEW, script, _TALK_SECONDS, seed)
    truth = [(*turn, "heard") for turn in script]
    truth += [(0, _TALK_SECONDS, person, "seen") for person in range(_IN_VIEW)]
    with csv_rows(folder / "truth.csv", ("path", "start", "end", "person", "kind")) as write_row:
        for start, end, person, kind in truth:
            write_row(("conversation.mp4", start, end, f"synthetic-{person + 1}", kind))

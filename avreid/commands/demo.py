"""The `demo` verb."""

from avreid._internal.progress import log
from avreid.commands.adapt_test import adapt_test
from avreid.commands.fit import fit
from avreid.config import Config, Overrides, load_settings
from avreid.data.synthetic import CONDITIONS, write_synthetic_data
from avreid.reports.results import Results
from avreid.runtime.outputs import DEMO_FOLDER, StrPath, write_provenance

NOTICE = (
    "Synthetic data: drawn figures and synthesised voices, in simulated conditions. "
    "It shows that avreid runs, and says nothing about accuracy on real people."
)
_PEOPLE, _SECONDS = 6, 60


def demo(
    output: StrPath | None = None,
    *,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: bool = False,
) -> Results:
    """Make synthetic recordings, `fit` on one condition and `adapt_test` on both."""
    settings = load_settings(config, overrides)
    folder = DEMO_FOLDER.choose(output, overwrite)
    log.info(NOTICE)
    data = folder / "synthetic-data"
    with DEMO_FOLDER.staged(folder, overwrite) as stage:
        (stage / data.name).mkdir()
        write_synthetic_data(stage / data.name, _PEOPLE, _SECONDS, settings.seed)
        write_provenance(stage, settings, {})
    run = fit(
        data, folder / "run", enrol=next(iter(CONDITIONS)), config=config, overrides=overrides
    )
    return adapt_test(
        run,
        None,
        folder / "out",
        test=list(CONDITIONS),
        config=config,
        overrides=overrides,
        notices=[NOTICE],
    )

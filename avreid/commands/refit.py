"""The `refit` verb."""

from dataclasses import replace

from avreid.config import Config, Overrides, load_settings
from avreid.features.store import FeatureStore
from avreid.modality import MODALITIES
from avreid.runs.fitting import train_run
from avreid.runs.rebuilding import extract_again, succeed
from avreid.runs.record import locked
from avreid.runs.run import Run, open_run, usable_settings
from avreid.runtime.outputs import StrPath
from avreid.runtime.parallel import without_spinning
from avreid.runtime.registry import check_names


@without_spinning()
def refit(run: StrPath, *, config: Config = None, overrides: Overrides = None) -> Run:
    """Rebuild a run from its recorded sources, with today's extractors or other settings.

    Everyone stays enrolled, with the same material. If it fails, the run is as it was.
    """
    with locked(run):
        old = open_run(run)
        base = usable_settings(old.remembered)
        wanted = load_settings(config, overrides, base)
        for before, after in ((getattr(base, m), getattr(wanted, m)) for m in MODALITIES):
            if before.features != after.features:
                before.counts = before.calibration = None  # They described the old extractor.
        settings = load_settings(config, overrides, base)
        check_names(settings)
        store = FeatureStore(settings)
        enrolment = extract_again(old, old.enrolment, store)
        enrolment.require_usable()
        new = train_run(old.folder, settings, enrolment, store, old.recordings)
        return succeed(
            old, replace(new, condition=old.condition, digests=old.digests | new.digests)
        )

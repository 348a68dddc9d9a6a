"""The `extract` verb."""

from avreid.config import Config, Overrides, load_settings
from avreid.data.discovery import find_recordings
from avreid.features.coverage import Coverage, count_coverage
from avreid.features.probing import raise_faults
from avreid.features.store import FeatureStore
from avreid.runtime.outputs import StrPath


def extract(data: StrPath, *, config: Config = None, overrides: Overrides = None) -> list[Coverage]:
    """Put the features of all of `data` in the cache, and return each condition's coverage."""
    settings = load_settings(config, overrides)
    recordings = find_recordings(data, settings.data)
    store = FeatureStore(settings)
    segments, faults = store.probe(recordings)
    raise_faults(faults | store.extract(segments))
    return count_coverage(
        (s, len(store.rows(s, "audio")), len(store.rows(s, "video"))) for s in segments
    )

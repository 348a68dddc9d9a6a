"""The `diarize` verb."""

from collections.abc import Iterable

from avreid.commands.identify import follow_people
from avreid.config import Config, Overrides, load_settings
from avreid.data.discovery import media_files
from avreid.features.store import FeatureStore
from avreid.reports.timeline_files import Identified
from avreid.reports.timeline_page import ReportOptions
from avreid.runtime.outputs import TIMELINE_FOLDER, StrPath
from avreid.runtime.registry import check_names


def diarize(
    media: StrPath | Iterable[StrPath],
    output: StrPath | None = None,
    *,
    pictures: bool = False,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: bool = False,
) -> Identified:
    """As `identify`, with nobody enrolled: everyone gets a label. The default preset is `deep`."""
    settings = load_settings(config, overrides, load_settings("deep"))
    check_names(settings)
    report = ReportOptions(TIMELINE_FOLDER.choose(output, overwrite), pictures=pictures)
    return follow_people(media_files(media), report, FeatureStore(settings), overwrite=overwrite)

"""From segments to a trained run."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from avreid.config import Settings, worth_remembering
from avreid.data.recording import NO_CONDITION, Recording
from avreid.data.segments import Segment, not_yet_enrolled
from avreid.errors import DataError
from avreid.features.file_jobs import Faults
from avreid.features.store import FeatureStore
from avreid.models.enrolment import Enrolment
from avreid.runs.run import Run
from avreid.runtime.handles import NO_HANDLES, Handles


def enrolment_segments(segments: Sequence[Segment], condition: str) -> list[Segment]:
    return [s for s in segments if s.condition == condition and s.split == "enrol"]


def gather_enrolment(
    segments: Sequence[Segment],
    condition: str,
    store: FeatureStore,
    faults: Faults,
    extract: Callable[[list[Segment], FeatureStore, Faults], Enrolment] | None = None,
) -> Enrolment:
    """The condition's enrolment segments with their features, or what `extract` makes of them."""
    chosen = enrolment_segments(segments, condition)
    if extract:
        enrolment = extract(chosen, store, faults)
    else:
        enrolment = Enrolment(chosen, store.load(chosen, faults))
    not_yet_enrolled(enrolment.segments)
    if not chosen:
        raise DataError("Nobody can be enrolled: no recording gives an enrolment segment.")
    enrolment.require_usable()
    return enrolment


def train_run(
    folder: Path,
    settings: Settings,
    enrolment: Enrolment,
    store: FeatureStore,
    recordings: Sequence[Recording] = (),
    segments: Sequence[Segment] = (),
    handles: Handles = NO_HANDLES,
) -> Run:
    """A run that remembers `recordings` as its data. Nothing is written yet."""
    # Lightning takes seconds to import, and faults in the data should not wait for it.
    from avreid.models.training import train_classifiers

    digests: defaultdict[str, set[str]] = defaultdict(set)
    for segment in (*segments, *enrolment.segments):
        digests[segment.person].update(filter(None, segment.contents))
    return Run(
        folder=folder,
        settings=settings,
        remembered=worth_remembering(asdict(settings)),
        condition=next((segment.condition for segment in enrolment.segments), NO_CONDITION),
        enrolment=enrolment,
        trained=train_classifiers(enrolment, settings, handles),
        extractors=store.descriptions,
        cache_folders=(store.cache.root,),
        recordings=list(recordings),
        digests={person: sorted(files) for person, files in digests.items()},
    )

"""From the segments that are given to enrol people, to their enrolment."""

from collections.abc import Sequence

from avreid.data.segments import Segment
from avreid.features.calibration import Calibration
from avreid.features.file_jobs import Faults
from avreid.features.store import FeatureStore
from avreid.modality import Pair
from avreid.models.enrolment import Enrolment


def extract_enrolment(
    segments: Sequence[Segment], store: FeatureStore, faults: Faults, known: Enrolment | None = None
) -> Enrolment:
    """Other people are left out, where the features can tell them apart.

    `known` is who is enrolled already. Raises for `faults`, once the other files are cached.
    """
    if faults or not (calibrations := _calibrations_to_check_with(store)):
        return Enrolment(list(segments), store.load(segments, faults))
    # Slow to import, and enrolment is to be quick.
    from avreid.conversation.shared_footage import enrol_subjects

    return enrol_subjects(segments, store, calibrations, known or Enrolment.empty())


def searched_files(segments: Sequence[Segment], store: FeatureStore) -> set[str]:
    """The digests of the files of which `extract_enrolment` caches everyone's features."""
    checked = _calibrations_to_check_with(store)
    return {segment.contents.video for segment in segments if checked} - {""}


def _calibrations_to_check_with(store: FeatureStore) -> Pair[Calibration] | None:
    settings, (voices, faces) = store.settings, store.calibrations
    precomputed = settings.audio.precomputed or settings.video.precomputed
    if precomputed or not (settings.conversation.check_enrolment and voices and faces):
        return None
    return Pair(voices, faces)

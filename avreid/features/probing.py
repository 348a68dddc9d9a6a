"""From recordings to segments: each file is identified by content and measured once."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from avreid._internal.progress import progress
from avreid.config import Settings
from avreid.data.recording import Recording
from avreid.data.segments import Segment, cut, usable_span
from avreid.data.splits import assign_splits
from avreid.errors import DataError, MediaError
from avreid.features.cache import Cache
from avreid.features.precomputed import load_features
from avreid.media.photos import PHOTO_SECONDS, is_photo
from avreid.modality import MODALITIES, Modality, each

_MOST_FAULTS_SHOWN = 50
_FILES_AT_ONCE = 256

# Why each file could not be read, as a message that names it.
Faults = dict[Path, str]


@dataclass(frozen=True, slots=True)
class _Facts:
    digest: str
    # None for photos, and for features without times: they cannot be cut.
    duration: float | None
    photo: bool = False


def source_file(recording: Recording, modality: Modality, settings: Settings) -> Path | None:
    """The file that a modality's rows come from."""
    if getattr(settings, modality).precomputed:
        return recording.audio_features if modality == "audio" else recording.video_features
    return (modality == "audio" and recording.audio) or recording.path


def probe_segments(
    recordings: Sequence[Recording], settings: Settings, *, keep_tail: bool = False
) -> tuple[list[Segment], Faults]:
    """The segments of every readable recording, with their splits, and the other files' faults."""
    files: dict[Path, bool] = {}
    for modality in MODALITIES:
        sources = [path for r in recordings if (path := source_file(r, modality, settings))]
        if recordings and not sources:
            raise DataError(
                f"{modality}.features=precomputed needs a manifest that names files in a column"
                f" {modality}_features. For unlabelled features, use avreid.load's step_features."
            )
        files |= dict.fromkeys(sources, getattr(settings, modality).precomputed)
    facts, faults = _measure(files, Cache(settings))
    segments = [
        segment
        for recording in recordings
        if not any(source_file(recording, modality, settings) in faults for modality in MODALITIES)
        for segment in _cut_recording(recording, facts, settings, keep_tail)
    ]
    return assign_splits(segments, settings.segments.enrol), faults


def raise_faults(faults: Mapping[Path, str]) -> None:
    if faults:
        lines = sorted(faults.values())
        shown = "".join(f"\n  {line}" for line in lines[:_MOST_FAULTS_SHOWN])
        more = (
            f"\n  and {len(lines) - _MOST_FAULTS_SHOWN} more" if lines[_MOST_FAULTS_SHOWN:] else ""
        )
        count = "1 file" if len(lines) == 1 else f"{len(lines)} files"
        raise MediaError(f"{count} cannot be read:{shown}{more}\nThe work on any others is kept.")


def _measure(files: Mapping[Path, bool], cache: Cache) -> tuple[dict[Path, _Facts], Faults]:
    facts, faults = {}, {}

    def measure(path: Path) -> None:
        try:
            digest = cache.digest(path)
            if files[path]:
                facts[path] = _features_facts(path, digest)
            else:
                duration, photo = cache.duration(path, digest), is_photo(path)
                facts[path] = _Facts(digest, None if photo else duration, photo)
        except MediaError as error:
            faults[path] = str(error)

    paths = list(files)
    with progress("Reading files", len(paths)) as advance, ThreadPoolExecutor(2) as executor:
        for start in range(0, len(paths), _FILES_AT_ONCE):
            for _ in executor.map(measure, paths[start : start + _FILES_AT_ONCE]):
                advance(1)
    return facts, faults


def _features_facts(path: Path, digest: str) -> _Facts:
    rows, times = load_features(path)
    if times is None or len(times) < 2:
        # Empty files are all alike, and must not pass for copies of each other.
        return _Facts(digest if len(rows) else "", None)
    # The last row is taken to last as long as the others do.
    return _Facts(digest, float(times.max() + (times.max() - times.min()) / (len(times) - 1)))


def _cut_recording(
    recording: Recording, facts: Mapping[Path, _Facts], settings: Settings, keep_tail: bool
) -> list[Segment]:
    sources = each(lambda modality: source_file(recording, modality, settings))
    known = [facts[path] for path in sources if path]
    contents = each(lambda modality: facts[path].digest if (path := sources.of(modality)) else "")
    durations = [fact.duration for fact in known if fact.duration is not None]
    if durations:
        own = facts[recording.path].duration if recording.path in sources else None
        span = usable_span(recording, own or max(durations), settings.segments)
    elif any(fact.photo for fact in known):
        span = 0.0, PHOTO_SECONDS
    else:
        start = recording.start or 0.0
        span = start, recording.end or start + settings.segments.seconds
    # What has no times describes the whole row. Cutting the row would both enrol and test it.
    whole = not known or len(durations) < len(known)
    spans = [span] if whole else cut(*span, settings.segments.seconds, keep_tail=keep_tail)
    return [Segment(recording, start, end, contents) for start, end in spans]

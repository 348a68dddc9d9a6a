"""From recordings to segments: each file is identified by content and measured once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from avreid._internal.progress import progress
from avreid.config import Settings
from avreid.data.recording import Recording
from avreid.data.segments import Segment, cut, usable_span
from avreid.data.splits import assign_splits
from avreid.errors import DataError, MediaError
from avreid.features.cache import Cache
from avreid.features.file_jobs import Faults, measure_ahead
from avreid.features.precomputed import load_features
from avreid.media.photos import PHOTO_SECONDS, is_photo
from avreid.modality import MODALITIES, Modality, each
from avreid.runtime.parallel import Pool, open_pool

_MOST_FAULTS_SHOWN = 50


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


class Probe:
    """Collects the `segments` of every readable recording, and the other files' `faults`."""

    def __init__(
        self, recordings: Sequence[Recording], settings: Settings, *, keep_tail: bool = False
    ) -> None:
        self._recordings, self._settings, self._keep_tail = recordings, settings, keep_tail
        self.segments: list[Segment] = []
        self.faults: Faults = {}
        for modality in MODALITIES:
            if recordings and not any(source_file(r, modality, settings) for r in recordings):
                raise DataError(
                    f"{modality}.features=precomputed needs a manifest that names files in a column"
                    f" {modality}_features. For unlabelled features, use avreid.load's"
                    " step_features."
                )
        # How many recordings use each file, in the order of first use.
        self.files = Counter(path for recording in recordings for path in self._paths(recording))

    def run(self, pool: Pool) -> Iterator[tuple[list[Segment], list[Path]]]:
        """Each recording's segments, and the files that no later recording uses."""
        settings, uses = self._settings, self.files.copy()
        features = {
            source_file(recording, modality, settings)
            for modality in MODALITIES
            if getattr(settings, modality).precomputed
            for recording in self._recordings
        }
        jobs = ((path, (path, path in features)) for path in self.files)
        measured = measure_ahead(partial(_measure, Cache(settings)), jobs, pool, self.faults)
        facts: dict[Path, _Facts | None] = {}
        seen: Counter[tuple[str, str]] = Counter()
        for recording in self._recordings:
            paths = self._paths(recording)
            facts |= {path: next(measured) for path in paths if path not in facts}
            known = {path: fact for path in paths if (fact := facts[path])}
            segments = []
            if len(known) == len(paths):
                segments = _cut_recording(recording, known, settings, self._keep_tail)
                segments = assign_splits(segments, settings.segments.enrol, seen)
            self.segments += segments
            uses.subtract(paths)
            yield segments, [path for path in paths if not uses[path]]

    def _paths(self, recording: Recording) -> list[Path]:
        paths = (source_file(recording, modality, self._settings) for modality in MODALITIES)
        return [path for path in dict.fromkeys(paths) if path]


def probe_segments(
    recordings: Sequence[Recording], settings: Settings, *, keep_tail: bool = False
) -> tuple[list[Segment], Faults]:
    """The segments of every readable recording, with their splits, and the other files' faults.

    If their features are wanted too, `FeatureStore.probe` saves reading the files again.
    """
    probe = Probe(recordings, settings, keep_tail=keep_tail)
    local = open_pool(replace(settings, cluster=None))
    with local as pool, progress("Reading files", len(probe.files)) as advance:
        for _, finished in probe.run(pool):
            advance(len(finished))
    return probe.segments, probe.faults


def raise_faults(faults: Mapping[Path, str]) -> None:
    if faults:
        lines = sorted(faults.values())
        shown = "".join(f"\n  {line}" for line in lines[:_MOST_FAULTS_SHOWN])
        more = (
            f"\n  and {len(lines) - _MOST_FAULTS_SHOWN} more" if lines[_MOST_FAULTS_SHOWN:] else ""
        )
        count = "1 file" if len(lines) == 1 else f"{len(lines)} files"
        raise MediaError(f"{count} cannot be read:{shown}{more}\nThe work on any others is kept.")


def _measure(cache: Cache, file: tuple[Path, bool]) -> _Facts:
    path, precomputed = file
    digest = cache.digest(path)
    if precomputed:
        return _features_facts(path, digest)
    duration, photo = cache.duration(path, digest), is_photo(path)
    return _Facts(digest, None if photo else duration, photo)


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

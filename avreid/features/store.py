"""Features for segments: from the cache where possible, otherwise extracted in parallel."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, product
from pathlib import Path
from typing import Any

from avreid._internal.progress import progress
from avreid._internal.storage import value_digest
from avreid.config import Settings, override
from avreid.data.recording import Recording
from avreid.data.segments import Excerpt, Segment
from avreid.errors import DataError, ModelError
from avreid.features.cache import Cache
from avreid.features.calibration import Calibration
from avreid.features.excerpts import read_excerpts
from avreid.features.file_jobs import Faults, run_by_file
from avreid.features.pipelines import Pipeline, build_pipeline
from avreid.features.precomputed import PrecomputedPipeline
from avreid.features.probing import Probe, raise_faults, source_file
from avreid.features.protocols import Rows, absent
from avreid.media.sound import Span
from avreid.modality import MODALITIES, Modality, Pair, each
from avreid.runtime.parallel import Pool, open_pool, stop_if_cancelled

_JOB_SECONDS = 60
_thread = threading.local()


@dataclass(frozen=True)
class _Source:
    """One file, read for one modality, and where its rows go in the cache."""

    modality: Modality
    path: Path
    boxes: Path | None
    digest: str
    key: str


@dataclass(frozen=True)
class _Job:
    source: _Source
    spans: Sequence[Span]
    settings: Settings
    description: dict[str, Any]


# The spans that the cache lacks of one file.
_Missing = dict[_Source, set[Span]]


class FeatureStore:
    def __init__(self, settings: Settings) -> None:
        self.cache = Cache(settings)
        # Workers on other machines must write where this process will read.
        self.settings = override(settings, {"cache.dir": self.cache.root})
        self.pipelines = each(lambda modality: build_pipeline(settings, modality))
        self.descriptions: dict[str, Any] = {
            m: self.pipelines.of(m).description for m in MODALITIES
        }
        self.calibrations = each(self._calibration)
        self._keys = each(lambda modality: value_digest([modality, self.descriptions[modality]]))
        self._box_digests: dict[Path, str] = {}

    def load(self, segments: Sequence[Segment], faults: Faults | None = None) -> Pair[list[Rows]]:
        """Each segment's rows. Raises for `faults` and any new ones, once the rest is cached."""
        raise_faults((faults or {}) | self.extract(segments))
        features = each(lambda modality: [self.rows(segment, modality) for segment in segments])
        for modality in MODALITIES:
            self._check_sizes(segments, features.of(modality), modality)
        return features

    def probe(
        self,
        recordings: Sequence[Recording],
        wanted: Callable[[list[Segment]], Iterable[Segment]] = iter,
    ) -> tuple[list[Segment], Faults]:
        """As `probe_segments`, but extracts from each file while it is still in memory.

        `wanted` picks from one recording's segments. It is only a guess at what will be needed, so
        faults in extracting are left for `extract` or `load` to report.
        """
        probe, missing = Probe(recordings, self.settings), dict[Path, _Missing]()

        def files(pool: Pool) -> Iterator[tuple[Path, _Missing]]:
            for segments, finished in probe.run(pool):
                self._note_missing(wanted(segments), missing)
                yield from ((path, missing.pop(path, {})) for path in finished)

        with open_pool(self.settings) as pool:
            self._fill(files(pool), len(probe.files), pool)
        return probe.segments, probe.faults

    def extract(self, segments: Sequence[Segment]) -> Faults:
        """Fill the cache, holding no features in memory."""
        self._extract_excerpts([segment for segment in segments if segment.excerpt])
        missing: dict[Path, _Missing] = {}
        self._note_missing(segments, missing)
        if not missing:
            return {}
        with open_pool(self.settings) as pool:
            return self._fill(missing.items(), len(missing), pool)

    def rows(self, segment: Segment, modality: Modality) -> Rows:
        """One segment's rows, (rows, dim). A damaged or vanished entry is extracted again."""
        if not (source := self._source(segment, modality)):
            return absent()
        span = segment.start, segment.end
        rows = self.cache.get(source.digest, source.key, span)
        if rows is None and segment.excerpt:
            [rows] = self._read_excerpts([(source, span, segment.excerpt)])
        if rows is None:
            [rows] = _extract(source, [span], self.pipelines.of(modality), self.cache)
        return rows

    def fingerprint(self, segments: Sequence[Segment]) -> str:
        """Changes whenever these segments' features would."""
        sources = ((s, self._source(s, modality)) for s in segments for modality in MODALITIES)
        return value_digest(
            [(s.start, s.end, source and (source.digest, source.key)) for s, source in sources]
        )

    def _extract_excerpts(self, segments: Sequence[Segment]) -> None:
        """They are few and short, so they need no workers. A file's sound is decoded only once."""
        missing = defaultdict(list)
        for segment, modality in product(segments, MODALITIES):
            source, span = self._source(segment, modality), (segment.start, segment.end)
            if source and segment.excerpt and not self.cache.has(source.digest, source.key, span):
                missing[modality, source.path].append((source, span, segment.excerpt))
        if missing:
            with progress("Extracting excerpts", sum(map(len, missing.values()))) as advance:
                for _ in chain.from_iterable(map(self._read_excerpts, missing.values())):
                    advance(1)

    def _read_excerpts(self, wanted: Sequence[tuple[_Source, Span, Excerpt]]) -> Iterator[Rows]:
        """All are of one file and modality."""
        sources, spans, excerpts = zip(*wanted, strict=True)
        first = sources[0]
        check = self.cache.guard(first.path, first.digest)
        found = read_excerpts(self.pipelines.of(first.modality), first.path, excerpts)
        for source, span, rows in zip(sources, spans, found, strict=True):
            check()
            self.cache.put(source.digest, source.key, span, rows)
            yield rows

    def _calibration(self, modality: Modality) -> Calibration | None:
        """What the setting says or, where it is unset, what the extractor declares."""
        if given := getattr(self.settings, modality).calibration:
            return Calibration(*given)
        if isinstance(pipeline := self.pipelines.of(modality), PrecomputedPipeline):
            return None
        extractor = pipeline.extractor
        declared = getattr(extractor.instance, "calibration", None)
        extractor.plugin.require(
            isinstance(declared, Calibration | None), "has a calibration that is not a Calibration"
        )
        return declared

    def _source(self, segment: Segment, modality: Modality) -> _Source | None:
        path = source_file(segment.recording, modality, self.settings)
        if not (path and segment.contents.of(modality)):
            return None
        key, boxes = self._keys.of(modality), None
        if modality == "video" and segment.recording.boxes and not self.settings.video.precomputed:
            boxes = segment.recording.boxes
            if boxes not in self._box_digests:
                self._box_digests[boxes] = self.cache.digest(boxes)
            key = value_digest([key, self._box_digests[boxes]])
        if segment.excerpt:
            key = value_digest([key, asdict(segment.excerpt)])
        return _Source(modality, path, boxes, segment.contents.of(modality), key)

    def _note_missing(self, segments: Iterable[Segment], missing: dict[Path, _Missing]) -> None:
        for segment, modality in product(segments, MODALITIES):
            source, span = self._source(segment, modality), (segment.start, segment.end)
            if source and not self.cache.has(source.digest, source.key, span):
                missing.setdefault(source.path, {}).setdefault(source, set()).add(span)

    def _fill(self, files: Iterable[tuple[Path, _Missing]], count: int, pool: Pool) -> Faults:
        jobs = self._jobs(files, count, pool.size)
        return run_by_file("Extracting features", _work, jobs, count, pool)

    def _jobs(
        self, files: Iterable[tuple[Path, _Missing]], count: int, workers: int
    ) -> Iterator[tuple[Path, list[_Job]]]:
        """A job decodes its stretch once. Video is shared out, so one long file fills all cores."""
        for done, (path, missing) in enumerate(files):
            own = sum(len(spans) for s, spans in missing.items() if s.modality == "video")
            share = _spans_a_job(max(1, own), count - done, workers, self.settings.segments.seconds)
            jobs = []
            for source, spans in missing.items():
                for lane in _lanes(spans):
                    size = share if source.modality == "video" else len(lane)
                    pieces = (lane[start : start + size] for start in range(0, len(lane), size))
                    description = self.descriptions[source.modality]
                    jobs += [_Job(source, piece, self.settings, description) for piece in pieces]
            yield path, jobs

    def _check_sizes(
        self, segments: Sequence[Segment], features: list[Rows], modality: Modality
    ) -> None:
        sizes = {rows.shape[1]: s for s, rows in zip(segments, features, strict=True) if len(rows)}
        if len(sizes) > 1:
            (a, first), (b, second), *_ = sizes.items()
            raise DataError(
                f"{modality}.features={getattr(self.settings, modality).features} gave {a} "
                f"dimensions for {first} but {b} for {second}."
            )


def _spans_a_job(spans: int, files: int, workers: int, seconds: float) -> int:
    """For the first of `files`. The rest are not measured yet, so they are taken to be like it."""
    # A job starts at a key frame up to ten seconds early, so short ones waste much.
    shortest = min(spans * files / workers, _JOB_SECONDS / seconds)
    jobs = min(math.ceil(spans / shortest), 3 * workers)
    # In whole rounds, so that no worker is left to finish alone.
    return math.ceil(spans / (jobs - jobs % workers or jobs))


def _lanes(spans: set[Span]) -> list[list[Span]]:
    """Sorted spans, in as few lists as keep overlapping ones apart."""
    lanes: list[list[Span]] = []
    for span in sorted(spans):
        lane = next((lane for lane in lanes if lane[-1][1] <= span[0]), None)
        if lane is None:
            lanes.append(lane := [])
        lane.append(span)
    return lanes


def _work(job: _Job) -> None:
    """Runs on a worker."""
    # Detectors and networks are not thread-safe, so each thread keeps its own.
    built = vars(_thread).setdefault("pipelines", {})
    modality = job.source.modality
    if modality not in built or built[modality].description != job.description:
        built[modality] = build_pipeline(job.settings, modality)
    if built[modality].description != job.description:
        raise ModelError(
            f"A worker has other {modality} models or plugin versions than this machine."
        )
    for _ in _extract(job.source, job.spans, built[modality], Cache(job.settings)):
        stop_if_cancelled()


def _extract(
    source: _Source, spans: Sequence[Span], pipeline: Pipeline, cache: Cache
) -> Iterator[Rows]:
    check = cache.guard(source.path, source.digest)
    for span, rows in zip(spans, pipeline.read(source.path, spans, source.boxes), strict=True):
        check()
        cache.put(source.digest, source.key, span, rows)
        yield rows

"""Evidence for files: from the cache where possible, otherwise observed in parallel."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from avreid._internal.storage import value_digest
from avreid.config import Settings, override
from avreid.conversation.evidence import Evidence
from avreid.conversation.observer import Observer
from avreid.conversation.stages import Stages
from avreid.errors import ModelError
from avreid.features.cache import Cache, span_name
from avreid.features.file_jobs import Faults, measure_ahead, run_by_file
from avreid.media.damage import Damage
from avreid.media.photos import is_photo
from avreid.media.pictures import distinct_frames, read_frames, sample_times
from avreid.media.sound import Span, read_sound
from avreid.runtime.parallel import Pool, open_pool, stop_if_cancelled

# Files are observed in blocks of about this many seconds, with some sound from either side.
_BLOCK, _CONTEXT = 30.0, 2.5

_thread = threading.local()


@dataclass
class Source:
    """A recording. The last three are filled in as its evidence is read."""

    path: Path
    digest: str = ""
    seconds: float = 0.0
    # What comes before this many seconds is not observed.
    start: float = field(default=0.0, kw_only=True)
    # The upright frame's width and height, and the clockwise degrees that made it upright.
    size: tuple[int, int] = (0, 0)
    rotation: int = 0
    damage: Damage = field(default_factory=Damage)

    @property
    def blocks(self) -> list[Span]:
        count = max(1, round((self.seconds - self.start) / _BLOCK))
        edges = np.linspace(self.start, self.seconds, count + 1)
        return list(pairwise(edges.round(3).tolist()))


@dataclass(frozen=True)
class _Job:
    source: Source
    blocks: Sequence[Span]
    settings: Settings
    key: str


class EvidenceStore:
    def __init__(self, settings: Settings) -> None:
        self.cache, self.stages = Cache(settings), Stages(settings)
        # Workers on other machines must write where this process will read.
        self._settings = override(settings, {"cache.dir": self.cache.root})
        self._key = value_digest(self.stages.description)

    def extract(self, paths: Sequence[Path]) -> tuple[list[Source], Faults]:
        """Fill the cache. Returns the files that could be read, and the others' faults."""
        sources: list[Source] = []
        faults: Faults = {}

        def measured(pool: Pool) -> Iterator[Source]:
            files = zip(paths, paths, strict=True)
            for source in measure_ahead(partial(_measure, self.cache), files, pool, faults):
                if source:
                    sources.append(source)
                    yield source

        with open_pool(self._settings) as pool:
            faults |= self._fill(measured(pool), len(paths), pool)
        return [source for source in sources if source.path not in faults], faults

    def fill(self, sources: Sequence[Source]) -> Faults:
        """Observe whatever the cache lacks of them."""
        with open_pool(self._settings) as pool:
            return self._fill(sources, len(sources), pool)

    def read(self, source: Source) -> Iterator[Evidence]:
        """Block by block. A damaged or vanished entry is observed again."""
        for block in source.blocks:
            arrays = self.cache.get_arrays(source.digest, span_name(self._key, block))
            if arrays is None:
                [arrays] = _observe(_Job(source, [block], self._settings, self._key), self.stages)
            width, height, source.rotation = arrays["picture"].tolist()
            source.size = max(source.size, (width, height))
            for span, cause in zip(arrays["damage"].tolist(), arrays["causes"], strict=True):
                source.damage.add(*span, str(cause))  # type: ignore[call-arg]
            yield Evidence.from_arrays(arrays)

    def _fill(self, sources: Iterable[Source], count: int, pool: Pool) -> Faults:
        return run_by_file("Watching", _work, self._jobs(sources, pool.size), count, pool)

    def _jobs(self, sources: Iterable[Source], workers: int) -> Iterator[tuple[Path, list[_Job]]]:
        """A job decodes its stretch once, and one long file still fills all cores."""
        total = 0
        for source in sources:
            blocks = [b for b in source.blocks if not self.cache.has(source.digest, self._key, b)]
            total += len(blocks)
            share = max(1, math.ceil(total / (4 * workers)))
            pieces = (blocks[first : first + share] for first in range(0, len(blocks), share))
            yield source.path, [_Job(source, piece, self._settings, self._key) for piece in pieces]


def _measure(cache: Cache, path: Path) -> Source:
    source = Source(path, cache.digest(path))
    source.seconds = cache.duration(path, source.digest, source.damage)
    return source


def _work(job: _Job) -> None:
    """Runs on a worker."""
    if getattr(_thread, "key", None) != job.key:
        _thread.stages = Stages(job.settings)
        _thread.key = value_digest(_thread.stages.description)
    if _thread.key != job.key:
        raise ModelError("A worker has other models or plugin versions than this machine.")
    for _ in _observe(job, _thread.stages):
        pass


def _observe(job: _Job, stages: Stages) -> Iterator[dict[str, NDArray[Any]]]:
    source, cache, damage = job.source, Cache(job.settings), Damage()
    check = cache.guard(source.path, source.digest)
    rotation = stages.video.rotation(source.path)
    spans = [(max(0, a - _CONTEXT), min(source.seconds, b + _CONTEXT)) for a, b in job.blocks]
    fps = 1 / source.seconds if is_photo(source.path) else stages.linker.fps
    times = [sample_times(*block, fps) for block in job.blocks]
    sounds = read_sound(source.path, spans, damage)
    frames = read_frames(source.path, list(chain(*times)), rotation, damage)
    for (start, end), span, own in zip(job.blocks, spans, times, strict=True):
        observer, size = Observer(stages, start, start - span[0]), (0, 0)
        observer.speech.push(next(sounds))
        for frame in distinct_frames(islice(frames, len(own)), own, start):
            stop_if_cancelled()
            observer.faces.push(frame)
            size = frame.image.shape[1::-1]
        near = [fault for fault in damage if fault.end >= span[0]]
        arrays = observer.collect(end).to_arrays() | {
            "picture": np.array([*size, rotation]),
            "damage": np.array([fault[:2] for fault in near]),
            "causes": np.array([fault.cause for fault in near], str),
        }
        check()
        cache.put_arrays(source.digest, span_name(job.key, (start, end)), arrays)
        yield arrays

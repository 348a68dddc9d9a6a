"""Working through files so that the disk is read once for each.

A file must be hashed and measured before it is decoded. Doing that only just before leaves it in
the operating system's page cache for the decoder, and lets decoding start with the first file.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from os.path import getsize, isfile
from pathlib import Path

from avreid._internal.progress import progress
from avreid.errors import MediaError
from avreid.runtime.parallel import Pool

# Why each file could not be read, as a message that names it.
Faults = dict[Path, str]

# How far measuring runs ahead, for each worker. More would push files out of the page cache.
_FILES_AHEAD, _BYTES_AHEAD = 2, 256_000_000


def measure_ahead[Job, Result](
    measure: Callable[[Job], Result], files: Iterable[tuple[Path, Job]], pool: Pool, faults: Faults
) -> Iterator[Result | None]:
    """Each file's result in order, or None once its fault has been added to `faults`."""
    started: deque[tuple[Path, Future[Result | MediaError], int]] = deque()
    held = 0

    def take() -> Result | None:
        nonlocal held
        path, future, size = started.popleft()
        held -= size
        if isinstance(result := future.result(), MediaError):
            faults[path] = str(result)
            return None
        return result

    for path, job in files:
        size = getsize(path) if isfile(path) else 0  # noqa: PTH113, PTH202 (False if forbidden)
        started.append((path, pool.submit(partial(_caught, measure), job), size))
        held += size
        # One is always under way, however large, so that workers need not wait for it.
        while len(started) > (1 if held > _BYTES_AHEAD * pool.size else _FILES_AHEAD * pool.size):
            yield take()
    while started:
        yield take()


def run_by_file[Job](
    description: str,
    work: Callable[[Job], None],
    files: Iterable[tuple[Path, Sequence[Job]]],
    count: int,
    pool: Pool,
) -> Faults:
    """Do the jobs of `count` files. The next file is taken only when the workers need more."""
    faults: Faults = {}
    shares: dict[int, tuple[Path, float]] = {}
    with progress(description, count) as advance:

        def jobs() -> Iterator[Job]:
            for path, own in files:
                advance(0 if own else 1)
                for job in own:
                    shares[id(job)] = path, 1 / len(own)
                    yield job

        for job, error in pool.map(partial(_caught, work), jobs()):
            path, share = shares.pop(id(job))
            advance(share)
            if error:
                faults[path] = str(error)
    return faults


def _caught[Job, Result](work: Callable[[Job], Result], job: Job) -> Result | MediaError:
    try:
        return work(job)
    except MediaError as error:
        # Without its traceback, which would keep frames and decoders alive.
        return MediaError(str(error))

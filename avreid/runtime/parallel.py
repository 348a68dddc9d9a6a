"""Running independent jobs on local cores or on a Dask cluster, through one interface."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice

from threadpoolctl import ThreadpoolController

from avreid.config import Settings
from avreid.errors import SettingsError

CONNECT_SECONDS = 10
_worker = threading.local()


class Cancelled(BaseException):
    """Ends a job that nobody waits for any more."""


def stop_if_cancelled() -> None:
    """Long jobs call this between steps, so that Ctrl-C does not wait for them."""
    if hasattr(_worker, "cancelled") and _worker.cancelled.is_set():
        raise Cancelled


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy's OpenBLAS cannot be told to sleep within a product, and on a busy machine two of its
    threads take thirty times as long as one."""
    with _blas_libraries(len(sys.modules)).limit(limits=1):
        yield


@lru_cache(1)
def _blas_libraries(imported_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can add one."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def without_spinning() -> Iterator[None]:
    """OpenMP's threads spin while they wait for each other, and so take many times longer on a
    busy machine. Unless they were told to sleep before torch was imported, use only one."""
    import torch

    threads = torch.get_num_threads()
    with one_blas_thread():
        if threads == 1 or os.environ.get("OMP_WAIT_POLICY", "").upper() == "PASSIVE":
            yield
            return
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


class Pool:
    """Workers that each compute on one thread, so results do not depend on their number."""

    def __init__(self, executor: Executor, size: int) -> None:
        self._executor = executor
        self.size = size

    def submit[Job, Result](self, work: Callable[[Job], Result], job: Job) -> Future[Result]:
        return self._executor.submit(_on_one_thread, work, job)

    def map[Job, Result](
        self, work: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Result]]:
        """Each job with its result, as they finish."""
        waiting = iter(jobs)
        running: dict[Future[Result], Job] = {}
        while True:
            for job in islice(waiting, 4 * self.size - len(running)):
                running[self.submit(work, job)] = job
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


@contextmanager
def open_pool(settings: Settings) -> Iterator[Pool]:
    # torch's Metal backend is not safe to call from several threads.
    workers = 1 if settings.device == "mps" else settings.workers
    opened = _cluster(settings.cluster) if settings.cluster else _local(workers)
    with one_blas_thread(), opened as pool:
        yield pool


@contextmanager
def _local(workers: int) -> Iterator[Pool]:
    # Threads, not processes: decoders and networks release the GIL, and each process would
    # spend seconds and 600 MB on importing torch.
    size = workers or os.process_cpu_count() or 1
    cancelled = threading.Event()
    before = [(limit, count()) for count, limit in _thread_controls()]
    executor = ThreadPoolExecutor(
        size, initializer=setattr, initargs=(_worker, "cancelled", cancelled)
    )
    try:
        yield Pool(executor, size)
    finally:
        cancelled.set()
        executor.shutdown(cancel_futures=True)
        for limit, threads in before:
            limit(threads)


@contextmanager
def _cluster(address: str) -> Iterator[Pool]:
    try:
        from distributed import Client
    except ImportError as error:
        raise SettingsError("cluster= needs Dask: install avreid with [cluster].") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(f"No Dask scheduler answers at cluster={address}: {error}") from error
    with client:
        if not (threads := sum(client.nthreads().values())):
            raise SettingsError(
                f"The Dask scheduler at {address} has no workers. Start some first."
            )
        yield Pool(client.get_executor(pure=False), threads)


def _on_one_thread[Job, Result](work: Callable[[Job], Result], job: Job) -> Result:
    for count, limit in _thread_controls():
        if count() != 1:
            limit(1)
    return work(job)


def _thread_controls() -> list[tuple[Callable[[], int], Callable[[int], None]]]:
    import cv2
    import torch

    return [(torch.get_num_threads, torch.set_num_threads), (cv2.getNumThreads, cv2.setNumThreads)]

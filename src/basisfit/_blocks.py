"""Map and reduce over rows: *chunks* go to threads, and their *blocks* fit the cache."""

import os
import threading
from collections import ChainMap
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from basisfit._arrays import Array

T = TypeVar("T")

# Each NumPy call hands the GIL over, so blocks are as large as the last cache allows.
BLOCK_ENTRIES = 2**18
MAX_BLOCKS_A_CHUNK = 16
# Under this many entries of work, starting threads costs more than it saves.
PARALLEL_ENTRIES = 2**19
# Below this many columns, BLAS's threads cost more than they save: NumPy's and SciPy's spin after
# each call, and can hold one another up for many milliseconds.
MIN_THREADED_COLUMNS = 1200
# Under this many entries, BLAS would seldom start its threads anyway.
TINY_ENTRIES = 2**12


@cache
def _blas_pools() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """Holds BLAS to one thread while any caller needs that, since its limit is process-wide."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._before: list[int] = []

    def allowed(self) -> int:
        """Return how many threads BLAS may use outside of basisfit."""
        with self._lock:
            return min(self._before if self._holders else self._current(), default=1)

    @staticmethod
    def _current() -> list[int]:
        return [pool.num_threads for pool in _blas_pools()]

    def __call__(self, needed: bool = True) -> AbstractContextManager[None]:
        return self if needed else nullcontext()

    def __enter__(self) -> None:
        # threadpoolctl's own limit() describes every library first, which a small call would feel.
        with self._lock:
            if not self._holders:
                self._before = self._current()
                for pool in _blas_pools():
                    pool.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                for pool, count in zip(_blas_pools(), self._before, strict=True):
                    pool.set_num_threads(count)


serial_blas = _BlasLimit()


def spans(n_rows: int, size: int, first: int = 0) -> list[slice]:
    """Cut rows into the fewest equal runs of at most ``size``."""
    count = -(-n_rows // max(size, 1))
    edges = [first + n_rows * i // count for i in range(count)] + [first + n_rows]
    return list(map(slice, edges, edges[1:]))


def thinned(rows: Any, most: int) -> Any:
    """Return evenly spaced rows of an array, a table or a batch: at most ``most`` of them."""
    return rows[:: -(-len(rows) // most)]


def blocks(n_rows: int, width: int, min_rows: int = 32) -> list[slice]:
    return spans(n_rows, max(BLOCK_ENTRIES // max(width, 1), min_rows))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return threads that outlive a call. They start only when no other is idle.

    A forked process inherits the pool but not its threads, and so needs its own.
    """
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="basisfit")


def count_workers(n_rows: int, width: int) -> int:
    return min(serial_blas.allowed(), n_rows) if n_rows * width >= PARALLEL_ENTRIES else 1


def _shares(n_rows: int, chunk_rows: int, n_workers: int) -> list[list[slice]]:
    """Cut rows into a run for each worker, and each run into chunks."""
    runs = spans(n_rows, -(-n_rows // n_workers))
    return [spans(run.stop - run.start, chunk_rows, run.start) for run in runs]


def _in_threads(work: Callable[[Iterator[slice]], T], sources: list[Iterator[slice]]) -> list[T]:
    """Run ``work`` on each source of chunks, and stop them all when one fails."""
    stop = threading.Event()

    def until_stopped(source: Iterator[slice]) -> Iterator[slice]:
        for chunk in source:
            if stop.is_set():
                raise CancelledError
            yield chunk

    def run(source: Iterator[slice]) -> T | None:
        try:
            return work(until_stopped(source))
        except CancelledError:
            return None  # The worker that failed first has the error to show.
        except BaseException:
            stop.set()
            raise

    with serial_blas():
        futures = [_pool(os.getpid()).submit(run, source) for source in sources[1:]]
        try:
            results: list[Any] = [run(sources[0]), *(future.result() for future in futures)]
        finally:
            stop.set()
            wait(futures)
    return results


def share_out(
    work: Callable[[Iterator[slice]], T], n_rows: int, chunk_rows: int, n_workers: int
) -> list[T]:
    """Give each worker the chunks of one run of rows, and return their results in order.

    The shares are fixed, so that sums come out the same from call to call.
    """
    if n_workers <= 1:
        return [work(iter(spans(n_rows, chunk_rows)))]
    return _in_threads(work, list(map(iter, _shares(n_rows, chunk_rows, n_workers))))


def map_chunks(function: Callable[[slice], T], n_rows: int, width: int, growth: int = 1) -> list[T]:
    """Return ``function(rows)`` for each chunk of rows that hold ``width`` entries each.

    A chunk is one block, or up to ``growth`` of them where it is read at a fraction of that width.
    """
    if 0 < n_rows * width < TINY_ENTRIES:
        return [function(slice(0, n_rows))]
    chunk_rows = max(BLOCK_ENTRIES * min(growth, MAX_BLOCKS_A_CHUNK) // max(width, 1), 64)
    if (n_workers := count_workers(n_rows, width)) <= 1:
        with serial_blas(width < MIN_THREADED_COLUMNS):
            return [function(rows) for rows in spans(n_rows, chunk_rows)]
    # Workers draw from one queue, so that a slow or busy core holds up no other.
    queue = iter([chunk for share in _shares(n_rows, chunk_rows, n_workers) for chunk in share])
    done = _in_threads(lambda chunks: {c.start: function(c) for c in chunks}, [queue] * n_workers)
    results = ChainMap(*done)
    return [results[start] for start in sorted(results)]


def fill_blocks(out: Array, fill: Callable[[slice, Array], None], width: int) -> Array:
    """Have threads call ``fill(rows, out[rows])`` for each block of rows."""
    map_chunks(lambda rows: fill(rows, out[rows]), len(out), width)
    return out

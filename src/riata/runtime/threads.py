"""Shares work among threads, with BLAS held to one thread in each."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: None or -1 is every usable core, -2 all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = cores or 1
    if n_jobs is None:
        return cores
    return int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))


def even_runs(count: int, parts: int) -> list[slice]:
    """`range(count)` cut into `parts` runs of nearly equal length."""
    return [slice(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _BlasLimits:
    """BLAS limits are process-wide: the lowest in force wins, and the last to leave restores."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.limits: list[int] = []
        self.original: list[int] = []

    def change(self, edit: Callable[[list[int]], None]) -> None:
        with self.lock:
            if not self.limits:
                self.original = [library.get_num_threads() for library in _blas_libraries()]
            edit(self.limits)
            for library, original in zip(_blas_libraries(), self.original, strict=True):
                library.set_num_threads(min([original, *self.limits]))


_blas = _BlasLimits()
if hasattr(os, "register_at_fork"):  # a thread that the child lacks may have held the lock
    os.register_at_fork(after_in_child=lambda: setattr(_blas, "lock", threading.Lock()))


@contextmanager
def blas_threads(n_jobs: int | None) -> Iterator[None]:
    """Let BLAS use at most `n_jobs` threads."""
    count = thread_count(n_jobs)
    _blas.change(lambda limits: limits.append(count))
    try:
        yield
    finally:
        _blas.change(lambda limits: limits.remove(count))


class Workers:
    """A context that maps functions over items on `n_jobs` threads, the caller's among them.

    Threads start on first need and end with the context, so nothing is left over at a fork.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self.count = thread_count(n_jobs)
        self._pool: ThreadPoolExecutor | None = None
        self._busy = False
        self.failed = False  # long items may look at this, to stop early

    def __enter__(self) -> "Workers":
        _blas.change(lambda limits: limits.append(1))
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            if self._pool is not None:
                self._pool.shutdown()
                self._pool = None
        finally:
            _blas.change(lambda limits: limits.remove(1))

    @property
    def free(self) -> int:
        """The threads that a `map` called now would use: inside another `map`, only its own."""
        return 1 if self._busy else self.count

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], *, worthwhile: bool = True
    ) -> list[Result]:
        """`function` of each item, in order. After an error or Ctrl-C no further item starts."""
        helpers = min(self.free, len(items)) - 1
        if helpers < 1 or not worthwhile:
            return [function(item) for item in items]
        waiting = list(range(len(items)))[::-1]
        results: list[Any] = [None] * len(items)

        starting = threading.Lock()

        def work() -> None:
            try:
                with starting:  # an item may fail, but not while its thread is still being listed
                    pass
                while True:
                    try:
                        index = waiting.pop()
                    except IndexError:
                        return
                    results[index] = function(items[index])
            except BaseException:
                self.failed = True
                waiting.clear()
                raise

        self._pool = self._pool or ThreadPoolExecutor(self.count - 1, "riata")
        self._busy = True
        try:
            with starting:
                futures = [self._pool.submit(work) for _ in range(helpers)]
            work()
            for future in futures:
                future.result()
        except BaseException:
            self.failed = True
            raise
        finally:
            self._busy = False
        return results

"""Batches that one process reads one after another."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import reduce
from itertools import chain
from typing import Any, TypeAlias

from riata.methods.chunked.rows import (
    Batch,
    Reader,
    Result,
    Rows,
    Tally,
    changed_between_passes,
    located,
)
from riata.runtime.memory import memory_limit
from riata.runtime.threads import Workers
from riata.tables.inputs import as_array

_MOST_THREADS = 8  # each holds a batch, and one reader cannot feed more
_Jobs: TypeAlias = Generator[tuple[str, Rows, Tally], None, None]

ONE_PASS = (
    "X is an iterator, which can be read only once, but {} needs another pass: give a list, or an "
    "object whose __iter__ starts again"
)


class Stream:
    """An iterable of tables, or of tuples (X, y[, sample_weight[, offset]]).

    `shared` holds the parts that the batches lack: columns' names, or values for all rows.
    """

    sequential = True
    # A user's iterator may refill one buffer, so each batch is finished before the next is drawn.
    reads_ahead = False

    def __init__(self, batches: Iterable[Any], shared: Batch) -> None:
        self._batches, self._shared = batches, shared
        self.repeatable = not isinstance(batches, Iterator)
        self._started: Iterator[tuple[str, Any]] | None = None
        self._seen: tuple[Tally, int] | None = None
        self._spent: str | None = None  # why there can be no further pass

    @staticmethod
    def spent(reason: str) -> "Stream":
        stream = Stream(iter(()), Batch(None))
        stream._spent = reason
        return stream

    def memory(self) -> int:
        return memory_limit()

    def first(self) -> tuple[str, Batch]:
        batches = self._open()
        for place, item in batches:
            self._started, self._spent = chain([(place, item)], batches), None
            return place, self._completed(item, self._shared, 0)
        raise ValueError("X is empty: it gave no batch")

    def reduce(
        self,
        read: Reader,
        work: Callable[[Rows, Tally, Workers], Result],
        merge: Callable[[Result, Result], Result],
        workers: Workers,
        keys: Any = None,
        needs_X: bool = True,
    ) -> Result:
        def run(place: str, rows: Rows, earlier: Tally, workers: Workers) -> Result:
            with located(place):
                return work(rows, earlier, workers)

        jobs = self._read(read, self._shared._replace(keys=keys))
        if not self.reads_ahead or workers.free == 1:
            with closing(jobs):  # so that a progress line ends before an error is printed
                return reduce(merge, (run(*job, workers) for job in jobs))

        def results(pool: ThreadPoolExecutor, threads: int) -> Iterator[Result]:
            running: deque[Future[Result]] = deque()
            for job in jobs:
                running.append(pool.submit(run, *job, Workers(1)))
                if len(running) > threads:
                    yield running.popleft().result()
            yield from (future.result() for future in running)

        threads = min(workers.free, _MOST_THREADS)
        with closing(jobs), ThreadPoolExecutor(threads, "riata") as pool:
            return reduce(merge, results(pool, threads))

    def _items(self) -> Iterator[tuple[str, Any]]:
        """Each batch, after its place for messages."""
        return ((f"batch {number}", item) for number, item in enumerate(self._batches))

    def _open(self) -> Iterator[tuple[str, Any]]:
        if self._spent:
            raise ValueError(self._spent)
        started, self._started = self._started, None
        self._spent = None if self.repeatable else ONE_PASS.format("what was asked")
        return started or self._items()

    def _read(self, read: Reader, shared: Batch) -> _Jobs:
        tally: Tally = Counter()
        start = checksum = 0
        for place, item in self._open():
            with located(place):
                rows = read(self._completed(item, shared, start))
            yield place, rows, tally
            tally, checksum, start = tally + rows.tally, rows.checksum(checksum), start + rows.given
        if self._seen not in (None, (tally, checksum)):
            raise changed_between_passes()
        self._seen = tally, checksum
        for name, part in zip(Batch._fields, shared, strict=True):
            if not isinstance(part, str | None) and len(part) != start:
                name = "cv or groups" if name == "keys" else name
                raise ValueError(f"{name} has {len(part)} rows, but X has {start}")

    @staticmethod
    def _completed(item: Any, shared: Batch, start: int) -> Batch:
        items = item if isinstance(item, tuple | list) else (item,)
        if not 1 <= len(items) <= 4:
            raise ValueError("a batch of X must be a table or (X, y[, sample_weight[, offset]])")
        parts = list(Batch(*items))
        for place, part in enumerate(shared):
            if part is not None and parts[place] is not None:
                raise ValueError(f"{Batch._fields[place]} is given, but the batches hold it too")
            if not isinstance(part, str | None):
                part = as_array(part, Batch._fields[place])[start : start + _height(parts[0])]
            parts[place] = parts[place] if part is None else part
        return Batch(*parts)


def _height(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


class FileStream(Stream):
    """The batches of a `TableFiles`, read while earlier ones are being summarised."""

    reads_ahead = True

    def __init__(self, files: Any, shared: Batch) -> None:
        super().__init__((), shared)
        self._files, self._passes = files, 0

    def _read(self, read: Reader, shared: Batch) -> _Jobs:
        self._passes += 1
        with self._files.meter(f"pass {self._passes} over the rows") as meter:
            for place, rows, tally in super()._read(read, shared):
                yield place, rows, tally
                meter.advance(rows.given)

    def _items(self) -> Iterator[tuple[str, Any]]:
        for path in self._files.paths:
            start = 0
            for frame in self._files.batches_of(path):
                yield f"{path}, after its first {start:,} rows" if start else str(path), frame
                start += frame.height

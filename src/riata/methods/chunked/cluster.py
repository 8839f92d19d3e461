"""Batches as Dask tasks. Each is summarised where it lies, and the summaries merge in a tree."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, chain
from typing import Any, TypeAlias

import dask
import numpy as np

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
from riata.tables.batches import is_dask
from riata.tables.inputs import is_frame
from riata.tables.partitions import row_blocks

Ledger: TypeAlias = list[tuple[Tally, int]]  # the tally and checksum of each block
_NARROW = 200  # columns


@dataclass(frozen=True)
class _Pass:
    """What a worker does with a block. One copy travels to each worker."""

    read: Reader
    work: Callable[[Rows, Tally, Workers], Any]
    merge: Callable[[Any, Any], Any]
    ledger: Ledger | None
    earlier: list[Tally] | None


def _summarise(job: _Pass, number: int, place: str, X: Any, *parts: Any) -> tuple[Any, Ledger]:
    X = X() if callable(X) else X
    with located(place):
        rows = job.read(Batch(X, *parts))
        entry = rows.tally, rows.checksum()
        if job.ledger is not None and job.ledger[number] != entry:
            raise changed_between_passes()
        earlier = Counter() if job.earlier is None else job.earlier[number]
        return job.work(rows, earlier, Workers(1)), [entry] if job.ledger is None else []


def _merge(job: _Pass, *parts: tuple[Any, Ledger]) -> tuple[Any, Ledger]:
    summaries, ledgers = zip(*parts, strict=True)
    return reduce(job.merge, summaries), list(chain(*ledgers))


class Partitions:
    """The blocks of a Dask array or data frame, computed by whichever scheduler is in force."""

    repeatable = True
    sequential = False

    def __init__(self, whole: Batch) -> None:
        self._whole = whole
        self._ledger: Ledger | None = None
        self._cut: tuple[Any, list[tuple[Any, ...]]] | None = None

    def first(self) -> tuple[str, Batch]:
        return "Dask data", Batch(*map(_no_rows, self._whole))

    def memory(self) -> int:
        client: Any = getattr(dask.base.get_scheduler(), "__self__", None)
        workers = client.scheduler_info()["workers"] if hasattr(client, "scheduler_info") else {}
        limits = [worker["memory_limit"] for worker in workers.values()]
        return int(min([memory_limit(), *filter(None, limits)]))

    def reduce(
        self,
        read: Reader,
        work: Callable[[Rows, Tally, Workers], Result],
        merge: Callable[[Result, Result], Result],
        workers: Workers,
        keys: Any = None,
        needs_X: bool = True,
    ) -> Result:
        if self._cut is None or self._cut[0] is not keys:
            self._cut = keys, self._blocks(keys)
        earlier = None
        if self._ledger is not None:
            earlier = list(accumulate((tally for tally, _ in self._ledger), initial=Counter()))
        job = dask.delayed(_Pass(read, work, merge, self._ledger, earlier), traverse=False)
        level = [
            dask.delayed(_summarise)(job, number, place, X if needs_X else None, *parts)
            for number, (place, X, *parts) in enumerate(self._cut[1])
        ]
        # Small summaries merge many at a time: each level of the tree is a wait for the scheduler.
        step = 8 if read.form is not None and read.form.width <= _NARROW else 2
        while len(level) > 1:
            starts = range(0, len(level), step)
            level = [dask.delayed(_merge)(job, *level[start : start + step]) for start in starts]
        result: Result
        result, ledger = level[0].compute(num_workers=workers.free)
        self._ledger = self._ledger or ledger
        return result

    def _blocks(self, keys: Any) -> list[tuple[Any, ...]]:
        """Each block's place, and then its parts in the order of `Batch`."""
        others = dict(zip(Batch._fields[1:-1], self._whole[1:-1], strict=True))
        blocks = row_blocks(self._whole.X, others | {"cv or groups": keys})
        return [(f"block {number}", *block) for number, block in enumerate(blocks)]


class FilePartitions(Partitions):
    """The pieces of a `TableFiles`, each read by the task that summarises it."""

    def first(self) -> tuple[str, Batch]:
        import polars as pl

        files = self._whole.X
        return str(files.paths[0]), self._whole._replace(X=pl.DataFrame(schema=files.schema))

    def _blocks(self, keys: Any) -> list[tuple[Any, ...]]:
        parts = (*self._whole[1:-1], keys)
        if not all(isinstance(part, str | None) for part in parts):
            raise TypeError("on a cluster, y, weights, offsets and folds must be columns' names")
        return [(place, piece, *parts) for place, piece in self._whole.X.pieces_by_file()]


def _no_rows(part: Any) -> Any:
    if isinstance(part, str | None):
        return part
    if is_dask(part) and is_frame(part):
        return part._meta
    shape = part._meta.shape if is_dask(part) and hasattr(part, "index") else np.shape(part)
    return np.empty((0, *shape[1:]))

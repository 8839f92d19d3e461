"""What a pass does with each batch: encode it, deal it into folds, and summarise it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from riata.arrays import Array, Ints, Matrix
from riata.design.chunks import ArrayChunks, Chunk
from riata.design.dealing import deal
from riata.methods.chunked.census import Census, by_class
from riata.methods.chunked.rows import Reader, Rows, Tally
from riata.methods.chunked.stream import ONE_PASS
from riata.runtime.threads import Workers
from riata.tables.encoding import Encoding
from riata.tables.frames import Frame, Kind

_MOST_WAITING = 1 << 24  # cells
_WORTH_SUMMARISING = 1 << 18  # cells

# The folds of a batch, from its rows, their class numbers and the tally of the earlier batches.
Dealer: TypeAlias = Callable[[Rows, Ints | None, Tally], Ints]


@dataclass(frozen=True)
class InOrder:
    """Deals by the rule of `riata.design.dealing`."""

    count: int
    seed: int
    classes: Array | None
    totals: Ints | None

    def __call__(self, rows: Rows, strata: Ints | None, earlier: Tally) -> Ints:
        place: dict[str, Any] = {"before": by_class(earlier, self.classes), "totals": self.totals}
        return deal(len(rows.y), self.count, self.seed, strata=strata, **place)


@dataclass(frozen=True)
class ByKey:
    """Looks up the fold of each row's label or group, among the sorted `keys`."""

    keys: Array
    folds: Ints

    def __call__(self, rows: Rows, strata: Ints | None, earlier: Tally) -> Ints:
        assert rows.keys is not None
        return self.folds[np.searchsorted(self.keys, rows.keys)]


@dataclass(frozen=True)
class Gathered:
    """Summaries so far (at most one), and chunks too small to be worth summarising alone."""

    summaries: tuple[Any, ...] = ()
    waiting: tuple[Chunk, ...] = ()


@dataclass(frozen=True)
class Summariser:
    """The caller's `summarise` and `merge`, made to work on batches as they come."""

    summarise: Callable[[Chunk], Any]
    merge: Callable[[Any, Any], Any]
    family: str
    dealer: Dealer | None
    gathers: bool  # small batches may wait for each other, since no rows would have to travel
    classes: Array | None = None
    encoding: Encoding | None = None

    def __call__(self, rows: Rows, earlier: Tally, workers: Workers) -> Gathered:
        if not len(rows.y):
            return Gathered()
        X = rows.X if self.encoding is None else self.encoding.transform(rows.X, quiet=True)
        return self.of_matrix(X, rows, earlier, workers)

    def of_matrix(self, X: Matrix, rows: Rows, earlier: Tally, workers: Workers) -> Gathered:
        y, offset, strata = rows.y, rows.offset, None
        if self.classes is not None:
            two = len(self.classes) == 2  # a comparison is many times faster than a search
            strata = (
                (y == self.classes[1]).astype(np.int64) if two else self.classes.searchsorted(y)
            )
            several = self.family == "multinomial"
            y = np.eye(len(self.classes))[strata] if several else strata.astype(np.float64)
            if several and offset is not None and offset.shape != y.shape:
                raise ValueError(f"offset must have a column for each class, not {offset.shape}")
        folds = None if self.dealer is None else self.dealer(rows, strata, earlier)
        dense = isinstance(X, np.ndarray)
        chunk = Chunk(X if dense else X.tocsr(), y, rows.weights, offset, folds)
        if self.gathers and dense and _is_small([chunk]):
            return Gathered(waiting=(_joined([chunk]),))  # a copy, since buffers may be reused
        pieces = ArrayChunks(chunk, workers)
        return Gathered((pieces.reduce(self.summarise, self.merge),))

    def combine(self, left: Gathered, right: Gathered, finish: bool = False) -> Gathered:
        summaries, waiting = [*left.summaries, *right.summaries], [*left.waiting, *right.waiting]
        if len(waiting) > 64:
            waiting = [_joined(waiting)]
        if waiting and (finish or not _is_small(waiting)):
            summaries.append(self.summarise(_joined(waiting)))
            waiting = []
        return Gathered((reduce(self.merge, summaries),) if summaries else (), tuple(waiting))

    def finish(self, gathered: Gathered) -> Any:
        return self.combine(gathered, Gathered(), finish=True).summaries[0]


@dataclass(frozen=True)
class Hopeful:
    """Takes the census and, hoping that X is only numbers with no gap, the summaries as well.

    The summaries are None once that hope has failed.
    """

    read: Reader
    summariser: Summariser
    columns: list[str] | None  # of tables
    repeatable: bool

    def __call__(
        self, rows: Rows, earlier: Tally, workers: Workers
    ) -> tuple[Census, Gathered | None]:
        census, X = Census.of(self.read, rows), rows.X
        if not len(rows.y):
            return census, Gathered()
        if isinstance(X, Frame):
            assert self.columns is not None
            assert census.survey is not None
            positions = X.positions(self.columns)
            plain = census.survey.kinds[positions] <= Kind.BOOLEAN
            plain &= census.survey.counts[positions] == len(rows.y)
            if not plain.all():
                if self.repeatable:
                    return census, None
                column = self.columns[plain.argmin()]
                raise ValueError(ONE_PASS.format(f"the text or the gap in {column!r}"))
            X = X.numbers(positions)
        return census, self.summariser.of_matrix(X, rows, earlier, workers)

    def combine(
        self, left: tuple[Census, Gathered | None], right: tuple[Census, Gathered | None]
    ) -> tuple[Census, Gathered | None]:
        census = left[0].merge(right[0])
        if left[1] is None or right[1] is None:
            return census, None
        return census, self.summariser.combine(left[1], right[1])


def _is_small(chunks: list[Chunk]) -> bool:
    """Whether merging a summary of these rows would cost about as much as making it."""
    rows, width = sum(len(chunk.y) for chunk in chunks), chunks[0].X.shape[1]
    return bool(rows * width < min(max(_WORTH_SUMMARISING, 8 * width**2), _MOST_WAITING))


def _joined(chunks: list[Chunk]) -> Chunk:
    parts = zip(*((c.X, c.y, c.weights, c.offset, c.folds) for c in chunks), strict=True)
    joined: list[Any] = [None if part[0] is None else np.concatenate(part) for part in parts]
    return Chunk(*joined)

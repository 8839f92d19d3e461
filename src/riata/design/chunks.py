"""Tall data as pieces of rows, which are summarised one by one and never needed together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from riata.arrays import Floats, Ints, Matrix
from riata.runtime.threads import Workers

Summary = TypeVar("Summary")

_PIECE_CELLS = 1 << 21
_CELLS_WORTH_A_THREAD = 1 << 18


@dataclass(frozen=True)
class Chunk:
    """Some rows. `X` has any real dtype and order; `y` and `offset` are (n,) or (n, outputs)."""

    X: Matrix
    y: Floats
    weights: Floats | None = None
    offset: Floats | None = None
    folds: Ints | None = None

    def take(self, rows: slice | Ints) -> "Chunk":
        rest = (self.weights, self.offset, self.folds)
        weights, offset, folds = (None if part is None else part[rows] for part in rest)
        return Chunk(self.X[rows], self.y[rows], weights, offset, folds)  # type: ignore[arg-type]

    @property
    def target(self) -> Floats:
        """What least squares fits: the response less the offset."""
        return self.y if self.offset is None else self.y - self.offset


class Chunks(Protocol):
    """Rows in memory, in files or on a cluster."""

    @property
    def n_columns(self) -> int: ...

    def reduce(
        self, summarise: Callable[[Chunk], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """One pass: summarise every chunk that has rows, and merge the summaries.

        Both functions can be pickled, and neither changes its arguments.
        """


@dataclass(frozen=True)
class ArrayChunks:
    """An array, in memory or mapped, as views of its rows. Each thread takes a run of them."""

    whole: Chunk
    workers: Workers

    @property
    def n_columns(self) -> int:
        return int(self.whole.X.shape[1])

    def reduce(
        self, summarise: Callable[[Chunk], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        n, p = self.whole.X.shape
        runs = max(1, min(self.workers.free, n, n * p * (1 + p // 64) // _CELLS_WORTH_A_THREAD))
        step = max(_PIECE_CELLS // max(p, 1), min(100 * p, 4 * _PIECE_CELLS // max(p, 1)), 4 * p)
        if (runs == 1 and n <= step) or not isinstance(self.whole.X, np.ndarray):
            return summarise(self.whole)

        def run(index: int) -> Summary:
            first, last = n * index // runs, n * (index + 1) // runs
            total = summarise(self.whole.take(slice(first, min(first + step, last))))
            for start in range(first + step, last, step):
                if not self.workers.failed:
                    piece = self.whole.take(slice(start, min(start + step, last)))
                    total = merge(total, summarise(piece))
            return total

        total, *others = self.workers.map(run, range(runs))
        for other in others:
            total = merge(total, other)
        return total


@dataclass(frozen=True)
class Edited:
    """Other chunks, each changed on its way to being summarised."""

    chunks: Chunks
    edit: Callable[[Chunk], Chunk]

    @property
    def n_columns(self) -> int:
        return self.chunks.n_columns

    def reduce(
        self, summarise: Callable[[Chunk], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        return self.chunks.reduce(partial(_after, self.edit, summarise), merge)


def _after(
    edit: Callable[[Chunk], Chunk], summarise: Callable[[Chunk], Summary], chunk: Chunk
) -> Summary:
    return summarise(edit(chunk))

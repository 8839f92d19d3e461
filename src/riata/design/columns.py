"""A few standardised columns, held ready for the many products that solving on them takes."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from riata.arrays import Array, Floats, Ints
from riata.design.products import Squares, product
from riata.runtime.jit import kernel
from riata.runtime.threads import Workers, even_runs

_CELLS_WORTH_A_THREAD = 1 << 20


@kernel
def stale_slots(wanted: Ints, held: Ints) -> Ints:
    """The positions at which `held` does not have what is `wanted`."""
    slots, count = np.empty(len(wanted), np.int64), 0
    for slot in range(len(wanted)):
        slots[count] = slot
        count += slot >= len(held) or wanted[slot] != held[slot]
    return slots[:count]


@dataclass(frozen=True)
class Compressed:
    """Column j is `values[starts[j]:starts[j + 1]]` at those `rows`, less `offsets[j]` in all."""

    starts: Ints
    rows: Array  # int32
    values: Array
    offsets: Floats


class Columns(Protocol):
    """Z, of m columns and n rows. `part` picks a run of the columns."""

    @property
    def stored(self) -> int: ...

    def times(self, B: Floats, part: slice) -> Floats:
        """`B Z'`: (k, m) to (k, n)."""

    def transposed_times(self, R: Floats, part: slice) -> Floats:
        """`R Z`: (k, n) to (k, m)."""

    def gram(self, roots: Floats, parts: list[slice]) -> Floats:
        """`Y'Y`, where Y holds each of the adjoining `parts` with its rows times its `roots`."""

    def gram_rows(self, weights: Floats, which: Ints) -> Floats:
        """Some rows of `Z' diag(weights) Z`."""

    def compressed(self) -> Compressed:
        """The columns in single precision."""


@dataclass(frozen=True)
class DenseColumns:
    columns: Ints
    Z: Floats  # a row for each column
    workers: Workers | None = None
    room: Floats | None = None  # the array that Z is the top of

    @property
    def stored(self) -> int:
        return self.Z.size

    def _product(self, V: Floats, A: Floats) -> Floats:
        if (
            A.size < _CELLS_WORTH_A_THREAD
            or not self.workers
            or (threads := self.workers.free) == 1
        ):
            return product(V, A)
        strips = even_runs(A.shape[1], threads)
        return np.concatenate(self.workers.map(partial(product, V, A), strips), axis=1)

    def times(self, B: Floats, part: slice) -> Floats:
        return self._product(B, self.Z[part])

    def transposed_times(self, R: Floats, part: slice) -> Floats:
        return self._product(R, self.Z[part].T)

    def gram(self, roots: Floats, parts: list[slice]) -> Floats:
        Y, end = np.empty((sum(part.stop - part.start for part in parts), self.Z.shape[1])), 0
        for root, part in zip(roots, parts, strict=True):
            np.multiply(self.Z[part], root, out=Y[end : (end := end + part.stop - part.start)])
        return Squares(len(Y)).add(Y.T).total()

    def gram_rows(self, weights: Floats, which: Ints) -> Floats:
        picked = self.Z[which]
        picked *= weights
        return product(picked, self.Z.T)

    def compressed(self) -> Compressed:
        m, n = self.Z.shape
        rows = np.tile(np.arange(n, dtype=np.int32), m)
        return Compressed(
            np.arange(m + 1) * n, rows, self.Z.astype(np.float32).ravel(), np.zeros(m)
        )

"""An array of any real dtype and order as a design. It is read in tiles, and never copied whole."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import iadd

import numpy as np

from riata.arrays import Array, Floats, Ints
from riata.design.columns import DenseColumns
from riata.design.moments import typical_row
from riata.design.products import product
from riata.runtime.threads import Workers

_TILE_CELLS = 1 << 17  # fits a core's own cache
_SMALL_CELLS = 1 << 20  # up to here X stays in cache, and a pass is not worth sharing or splitting
_TAME_MEAN = 1e3  # in standard deviations; larger means are taken off before any product


class DenseDesign:
    def __init__(self, X: Array, weights: Floats | None, centred: bool, workers: Workers) -> None:
        self.X, self.workers, self.centred = X, workers, centred
        self.shape = n, p = X.shape
        self.stored = n * p
        usable = np.arange(n) if weights is None else np.flatnonzero(weights)
        self.anchor = typical_row(X, usable, weights) if centred else np.zeros(p)
        if X.size <= _SMALL_CELLS and not (X.dtype == np.float64 and X.flags.c_contiguous):
            self.X = X = np.ascontiguousarray(X, np.float64)  # one tile: convert it only once
        self._direct = X.dtype == np.float64 and X.flags.forc and X.flags.aligned

    @property
    def shares_products(self) -> bool:
        """Whether a pass over X costs so much that all folds should wait, and make it together."""
        return bool(self.stored > _SMALL_CELLS)

    def _each_strip(self, work: Callable[[slice], None], width: int) -> None:
        p = self.shape[1]
        threads = self.workers.free if self.stored > _SMALL_CELLS else 1
        width = min(width, -(-p // threads))
        strips = [slice(j, min(j + width, p)) for j in range(0, p, width)]
        self.workers.map(work, strips, worthwhile=threads > 1)

    def _tiles(self, strip: slice) -> Iterator[tuple[slice, Array]]:
        """The strip's columns less their anchors, some rows at a time, in one reused buffer."""
        n, width = self.shape[0], strip.stop - strip.start
        height = min(n, max(_TILE_CELLS // width, 64))
        by_column = self.X.strides[0] < self.X.strides[1]
        buffer = np.empty((height, width), order="F" if by_column else "C")
        for start in range(0, n, height):
            rows = slice(start, min(start + height, n))
            tile = buffer[: rows.stop - start]
            np.subtract(self.X[rows, strip], self.anchor[strip], out=tile)
            yield rows, tile

    @property
    def _strip_width(self) -> int:
        return max(_TILE_CELLS // self.shape[0], 512)

    def column_moments(self, weightings: Floats) -> tuple[Floats, Floats]:
        """For each row of `weightings`, which sums to 1, every column's centre and scale.

        A column that is constant (or zero, without centring) on the weighted rows has scale 0.
        """
        means = np.zeros((len(weightings), self.shape[1]))
        variances = np.zeros_like(means)

        @np.errstate(all="ignore")  # callers name the cause of sums that are not finite
        def add_up(strip: slice) -> None:
            for rows, tile in self._tiles(strip):
                if self.centred:
                    means[:, strip] += product(weightings[:, rows], tile)
                variances[:, strip] += product(weightings[:, rows], np.square(tile, out=tile))

        self._each_strip(add_up, self._strip_width)
        if not self.centred or not np.isfinite(variances.max()):
            return means, np.sqrt(variances, out=variances)
        for weights, mean, variance in zip(weightings, means, variances, strict=True):
            cancelled = np.flatnonzero(mean * mean > 0.99 * variance)
            variance -= mean * mean
            mean += self.anchor
            for start in range(0, len(cancelled), self._strip_width):
                # The anchor is far from these rows' values: start again from one of their own.
                columns, rows = cancelled[start : start + self._strip_width], weights.nonzero()[0]
                values = self._gather(columns, rows).astype(np.float64)
                own = values[:, weights[rows].argmax()].copy()
                values -= own[:, None]
                drift = values @ weights[rows]
                mean[columns] = own + drift
                variance[columns] = (values - drift[:, None]) ** 2 @ weights[rows]
            self._direct &= not (
                (np.abs(mean) > _TAME_MEAN * np.sqrt(variance)) & (variance > 0)
            ).any()
        return means, np.sqrt(variances, out=variances)

    def transposed_times(self, R: Floats, out: Array, factors: Floats | None = None) -> None:
        """Put `R @ X`, times each column's factor, in `out[:, :p]`. If centred, R sums to 0."""
        if (
            self._direct
            and factors is None
            and (self.stored <= _SMALL_CELLS or self.workers.free == 1)
        ):
            product(R, self.X, out=out)
            return

        def multiply(strip: slice) -> None:
            if self._direct:
                total = product(R, self.X, strip)
            else:
                total = reduce(
                    iadd, (product(R[:, rows], tile) for rows, tile in self._tiles(strip))
                )
            np.multiply(total, 1.0 if factors is None else factors[strip], out=out[:, strip])

        width = max(_TILE_CELLS // len(R), 512) if self._direct else self._strip_width
        self._each_strip(multiply, width)

    def _gather(self, columns: Ints, rows: Ints | None) -> Array:
        """`X[rows, columns]`, transposed."""
        X = self.X
        if X.flags.c_contiguous and X.flags.aligned:
            picked = X.take(columns, axis=1, mode="clip")
            return (picked if rows is None else picked.take(rows, axis=0)).T
        picked = X.T[columns]
        return picked if rows is None else picked.take(rows, axis=1)

    def columns(
        self,
        columns: Ints,
        rows: Ints | None,
        centres: Floats,
        scales: Floats,
        earlier: object = None,
    ) -> DenseColumns:
        """These columns, standardised, on these rows. Column p is a column of ones.

        They take the place of `earlier`, and those that it holds in the same position stay.
        """
        m, n = len(columns), self.shape[0] if rows is None else len(rows)
        stale, room, shared = np.ones(m, bool), np.empty((0, n)), 0
        if isinstance(earlier, DenseColumns) and earlier.room is not None:
            shared, room = min(m, len(earlier.columns)), earlier.room
            np.not_equal(columns[:shared], earlier.columns[:shared], out=stale[:shared])
        if m > len(room):
            kept = room[: 0 if stale.all() else shared]
            room = np.empty((max(m, min(m + m // 2, self.shape[1] + 1)), n))
            room[: len(kept)] = kept
        if columns.max(initial=0) == self.shape[1]:
            room[:m][columns == self.shape[1]] = 1.0
            stale &= columns < self.shape[1]
        slots, step = stale.nonzero()[0], max(_TILE_CELLS // self.shape[0], 8)

        def fill(start: int) -> None:
            which = columns[slots[start : start + step]]
            block = self._gather(which, rows) - centres[which, None]
            block *= 1 / scales[which, None]
            room[slots[start : start + step]] = block

        self.workers.map(fill, range(0, len(slots), step))
        return DenseColumns(columns, room[:m], self.workers, room)

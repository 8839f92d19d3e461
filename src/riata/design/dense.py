"""An array of any real dtype and order as a design. It is read in tiles, and never copied whole."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import iadd
from typing import Literal

import numpy as np

from riata.arrays import Array, Floats, Ints
from riata.design.columns import DenseColumns, stale_slots
from riata.design.moments import typical_row
from riata.design.products import product, read_only
from riata.design.sketch import BLOCK, PANEL, Sketch
from riata.runtime.jit import kernel
from riata.runtime.threads import Workers

_TILE_CELLS = 1 << 17  # fits a core's own cache
_SMALL_CELLS = 1 << 20  # up to here X stays in cache, and a pass is not worth sharing or splitting
_TAME_MEAN = 1e3  # in standard deviations; larger means are taken off before any product


class DenseDesign:
    """If `sketched`, the first pass for moments leaves a `sketch`."""

    def __init__(
        self, X: Array, weights: Floats | None, centred: bool, workers: Workers, sketched: bool
    ) -> None:
        self.X, self.workers, self.centred = X, workers, centred
        self.sketch: Sketch | None = None
        self._wants_sketch = sketched
        self.shape = n, p = X.shape
        self.stored = n * p
        usable = np.arange(n) if weights is None else np.flatnonzero(weights)
        self.anchor = typical_row(X, usable, weights) if centred else np.zeros(p)
        if X.size <= _SMALL_CELLS and not (X.dtype == np.float64 and X.flags.c_contiguous):
            self.X = X = np.ascontiguousarray(X, np.float64)  # one tile: convert it only once
        self._direct = X.dtype == np.float64 and X.flags.forc and X.flags.aligned
        self._stored = read_only(X if X.flags.c_contiguous else X.T) if self._direct else None

    @property
    def shares_products(self) -> bool:
        """Whether a pass over X costs so much that all folds should wait, and make it together."""
        return self.stored > _SMALL_CELLS and self.sketch is None

    def _each_strip(self, work: Callable[[slice], None], width: int) -> None:
        p = self.shape[1]
        threads = self.workers.free if self.stored > _SMALL_CELLS else 1
        width = -(-min(width, -(-p // threads)) // PANEL) * PANEL
        strips = [slice(j, min(j + width, p)) for j in range(0, p, width)]
        self.workers.map(work, strips, worthwhile=threads > 1)

    def _tiles(self, strip: slice, height: int = 0) -> Iterator[tuple[slice, Array]]:
        """The strip's columns less their anchors, some rows at a time, in one reused buffer."""
        n, width = self.shape[0], strip.stop - strip.start
        height = min(n, height or max(_TILE_CELLS // width, 64))
        order: Literal["C", "F"] = "F" if self.X.strides[0] < self.X.strides[1] else "C"
        buffer = np.empty(height * width)
        for start in range(0, n, height):
            rows = slice(start, min(start + height, n))
            tile = buffer[: (rows.stop - start) * width].reshape(-1, width, order=order)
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
        sketch, self._wants_sketch = Sketch(*self.shape) if self._wants_sketch else None, False

        @np.errstate(all="ignore")  # callers name the cause of sums that are not finite
        def add_up(strip: slice) -> None:
            for rows, tile in self._tiles(strip, BLOCK if sketch else 0):
                if sketch:
                    sketch.enter(rows, strip, tile)
                if self.centred:
                    means[:, strip] += product(weightings[:, rows], tile)
                variances[:, strip] += product(weightings[:, rows], np.square(tile, out=tile))

        self._each_strip(add_up, self._strip_width)
        if sketch and sketch.finish():
            self.sketch = sketch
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
        """Put `R @ X`, times each column's factor, in `out[:, :p]`. If centred, R sums to 0.

        With the sketch's own factors, the product is the sketch's.
        """
        if self.sketch and factors is self.sketch.factors:
            self._each_strip(
                partial(self.sketch.multiply, self.sketch.rounded(R), out), out.shape[1]
            )
            return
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
        held, room = np.empty(0, np.int64), np.empty((0, n))
        if isinstance(earlier, DenseColumns) and earlier.room is not None:
            held, room = earlier.columns, earlier.room
        slots = stale_slots(columns, held)
        if m > len(room):
            kept = room[: len(held) if len(slots) < m else 0]
            room = np.empty((max(m, min(m + m // 2, self.shape[1] + 1)), n))
            room[: len(kept)] = kept
        rows, step = np.arange(n) if rows is None else rows, max(_TILE_CELLS // self.shape[0], 8)

        def fill(start: int) -> None:
            some = slots[start : start + step]
            which = places = columns[some]
            X = self._stored
            if X is None:
                X = self._gather(np.minimum(which, self.shape[1] - 1), None)
                X, places = read_only(np.ascontiguousarray(X, np.float64)), np.arange(len(some))
            by_rows = self._stored is not None and self.X.flags.c_contiguous
            _standardise(X, by_rows, places, rows, which, centres, scales, some, room)

        self.workers.map(fill, range(0, len(slots), step))
        return DenseColumns(columns, room[:m], self.workers, room)


@kernel
def _standardise(
    X: Floats, by_rows: bool, places: Ints, rows: Ints, columns: Ints, centres: Floats,
    scales: Floats, slots: Ints, out: Floats,
) -> None:  # fmt: skip
    """Put `columns` in those `slots` of `out`. They lie at `places` in X or its transpose."""
    n = len(rows)
    step = 8 if by_rows else n  # a few rows at a time keep their pages at hand
    for first in range(0, n, step):
        for k, j in enumerate(columns):
            target, at, some = (
                out[slots[k], first:],
                np.uint64(places[k]),
                rows[first : first + step],
            )
            if j == len(centres):
                for i in range(len(some)):
                    target[i] = 1.0
                continue
            centre, factor = centres[j], 1 / scales[j]
            for i in range(len(some)):
                row = np.uint64(some[i])
                target[i] = ((X[row, at] if by_rows else X[at, row]) - centre) * factor

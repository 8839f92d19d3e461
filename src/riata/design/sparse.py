"""A sparse matrix as a design. Centring is a correction to each product, so it stays sparse."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import iadd

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array, Floats, Ints, Sparse
from riata.design.columns import Columns, Compressed, DenseColumns
from riata.runtime.jit import kernel
from riata.runtime.lanes import FEW_LANES, aligned_zeros, any_above, load_few, store_few
from riata.runtime.threads import Workers

_ENTRIES_WORTH_A_THREAD = 1e5
_TAME_MEAN = 10.0  # in standard deviations; only a column with hardly any zeros has a larger one


@kernel
def _moments(
    starts: Ints, rows: Array, values: Floats, weights: Floats, usable: int, centred: bool
) -> Floats:
    result = np.empty((2, len(starts) - 1))
    for j in range(len(starts) - 1):
        mean, covered, count, least, most = 0.0, 0.0, 0, np.inf, -np.inf
        for at in range(starts[j], starts[j + 1]):
            weight, x = weights[np.uint32(rows[at])], values[at]
            mean, covered, count = mean + weight * x, covered + weight, count + (weight > 0)
            least, most = (
                min(least, x if weight > 0 else least),
                max(most, x if weight > 0 else most),
            )
        mean = mean if centred else 0.0
        variance = max(1 - covered, 0.0) * mean * mean if count < usable else 0.0
        for at in range(starts[j], starts[j + 1]):
            variance += weights[np.uint32(rows[at])] * (values[at] - mean) ** 2
        constant = centred and count == usable and least == most and variance < np.inf
        result[0, j], result[1, j] = mean, 0.0 if constant else np.sqrt(variance)
    return result


@kernel
def _gather(
    starts: Ints, rows: Array, values: Floats, columns: Ints, factors: Floats, renumbered: Array,
    new_starts: Ints, new_rows: Array, new_values: Floats,
) -> None:  # fmt: skip
    end = new_starts[0] = 0
    for slot in range(len(columns)):
        if columns[slot] < len(starts) - 1:
            j, factor = columns[slot], factors[slot]
            for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                row, place = renumbered[np.uint32(rows[at])], np.uint64(end)
                new_rows[place], new_values[place] = row, values[at] * factor
                end += row >= 0
        new_starts[slot + 1] = end


@kernel
def _times(starts: Ints, rows: Array, values: Floats, B: Floats, first: int, sums: Floats) -> None:
    """Add the columns, from number `first` in B, to `sums`, which has a lane for each row of B."""
    lanes = np.zeros(FEW_LANES)
    for j in range(len(starts) - 1):
        for lane in range(len(B)):
            lanes[lane] = B[lane, first + j]
        b = load_few(lanes, 0)
        if any_above(b * b, 0.0):
            for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                store_few(sums, rows[at], load_few(sums, rows[at]) + b * values[at])


@kernel
def _transposed_times(
    starts: Ints, rows: Array, values: Floats, R: Floats, first: int, out: Floats
) -> None:
    lanes = np.zeros(FEW_LANES)
    nothing = load_few(lanes, 0)
    for j in range(len(starts) - 1):
        total = nothing
        for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            total = total + load_few(R, rows[at]) * values[at]
        store_few(lanes, 0, total)
        for lane in range(len(out)):
            out[lane, first + j] = lanes[lane]


@kernel
def _transpose(source: Floats, target: Floats) -> None:
    """Copy what fits of `source.T`, where one side is short."""
    height, width = min(len(source), target.shape[1]), min(source.shape[1], len(target))
    for top in range(0, height, 64):
        for j in range(width):
            for i in range(np.uint64(top), np.uint64(min(top + 64, height))):
                target[np.uint64(j), i] = source[i, np.uint64(j)]


@kernel
def _product_of_one(
    starts: Ints, rows: Array, values: Floats, vector: Floats, out: Floats, transposed: bool
) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(starts) - 1):
        entries = range(np.uint64(starts[j]), np.uint64(starts[j + 1]))
        if transposed:
            total = 0.0
            for at in entries:
                total += vector[np.uint32(rows[at])] * values[at]
            out[j] = total
        elif vector[j] != 0:
            for at in entries:
                out[np.uint32(rows[at])] += vector[j] * values[at]


def _product(
    matrix: Compressed,
    part: slice,
    vectors: Floats,
    out: Floats,
    transposed: bool,
    workers: Workers,
) -> None:
    """Multiply `FEW_LANES` vectors at a time: they cost little more than one."""
    starts, vectors = matrix.starts[part.start : part.stop + 1], np.ascontiguousarray(vectors)
    if len(vectors) == 1:
        _product_of_one(starts, matrix.rows, matrix.values, vectors[0], out[0], transposed)
        return
    entries, groups = starts[-1] - starts[0], range(0, len(vectors), FEW_LANES)
    worthwhile = bool(entries > _ENTRIES_WORTH_A_THREAD)
    # Threads take a group each, or else a run of columns with their share of the entries.
    threads = workers.free if worthwhile and len(groups) == 1 else 1
    cuts = starts.searchsorted(starts[0] + np.arange(1, threads) * entries // threads).tolist()
    runs = [(starts[a : b + 1], a) for a, b in pairwise([0, *cuts, len(starts) - 1])]

    def multiply(first: int) -> None:
        some, into = vectors[first : first + FEW_LANES], out[first : first + FEW_LANES]

        def take_in(run: tuple[Ints, int]) -> Floats:
            sums = aligned_zeros((out.shape[1],), np.float64)
            _times(run[0], matrix.rows, matrix.values, some, run[1], sums)
            return sums

        def give_out(run: tuple[Ints, int]) -> None:
            _transposed_times(run[0], matrix.rows, matrix.values, lanes, run[1], into)

        if transposed:
            lanes = aligned_zeros((some.shape[1],), np.float64)
            _transpose(some, lanes)
            workers.map(give_out, runs)
        else:
            _transpose(reduce(iadd, workers.map(take_in, runs)), into)

    workers.map(multiply, groups, worthwhile=worthwhile)


@dataclass(frozen=True)
class SparseColumns:
    matrix: Compressed
    n: int
    workers: Workers

    @property
    def stored(self) -> int:
        return len(self.matrix.values)

    def times(self, B: Floats, part: slice) -> Floats:
        eta = np.empty((len(B), self.n))
        _product(self.matrix, part, B, eta, False, self.workers)
        eta -= (B @ self.matrix.offsets[part])[:, None]
        return eta

    def transposed_times(self, R: Floats, part: slice) -> Floats:
        scores = np.empty((len(R), part.stop - part.start))
        _product(self.matrix, part, R, scores, True, self.workers)
        scores -= np.multiply.outer(R.sum(axis=1), self.matrix.offsets[part])
        return scores

    def _scipy(self, part: slice) -> Sparse:
        arrays = self.matrix.values, self.matrix.rows, self.matrix.starts
        return sp.csc_array(arrays, shape=(self.n, len(self.matrix.offsets)))[:, part]

    def gram(self, roots: Floats, parts: list[slice]) -> Floats:
        # Y = A - roots' K, with A sparse and each column's offset in its own part's row of K.
        blocks = [self._scipy(part) for part in parts]
        for root, block in zip(roots, blocks, strict=True):
            block.data = block.data * root[block.indices]
        A, first = sp.hstack(blocks, format="csc"), parts[0].start
        K = np.zeros((len(parts), A.shape[1]))
        for row, part in zip(K, parts, strict=True):
            row[part.start - first : part.stop - first] = self.matrix.offsets[part]
        correction = (A.T @ roots.T - K.T @ (roots @ roots.T) / 2) @ K
        return np.ascontiguousarray((A.T @ A).toarray() - correction - correction.T)

    def gram_rows(self, weights: Floats, which: Ints) -> Floats:
        A, offsets = self._scipy(slice(None)), self.matrix.offsets
        picked, sums = A[:, which], weights @ A
        picked.data = picked.data * weights[picked.indices]
        rows: Floats = (picked.T @ A).toarray(order="C")
        rows -= np.multiply.outer(sums[which] - offsets[which] * weights.sum(), offsets)
        rows -= np.multiply.outer(offsets[which], sums)
        return rows

    def compressed(self) -> Compressed:
        matrix = self.matrix
        return Compressed(
            matrix.starts, matrix.rows, matrix.values.astype(np.float32), matrix.offsets
        )


class SparseDesign:
    """The same operations as `DenseDesign`, on a canonical CSC array of float64."""

    shares_products, sketch = False, None

    def __init__(self, X: Sparse, weights: Floats | None, centred: bool, workers: Workers) -> None:
        self.workers, self.centred = workers, centred
        self.shape = n, p = X.shape
        if n >= 1 << 31:
            raise ValueError(f"X has {n:,} rows; a sparse matrix may have up to 2,147,483,647")
        self.anchor = np.zeros(p)
        shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
        full = np.flatnonzero(np.diff(X.indptr) > np.count_nonzero(shares) / 2)
        if centred and len(full):
            self._hold(X[:, full])
            means, scales = self._moments(shares)
            with np.errstate(invalid="ignore"):
                large = np.abs(means) > _TAME_MEAN * scales
            if large.any():
                self.anchor[full[large]] = means[large]
                X = sp.csc_array(
                    X - sp.csc_array(shares[:, None] > 0) @ sp.csr_array(self.anchor[None])
                )
        self._hold(X)
        self.stored = len(self.matrix.values)

    def _hold(self, X: Sparse) -> None:
        kinds = (X.indptr, np.int64), (X.indices, np.int32), (X.data, np.float64)
        starts, rows, values = (
            np.require(array, dtype, ["C", "A", "W", "E"]) for array, dtype in kinds
        )
        self.matrix = Compressed(starts, rows, values, self.anchor)

    def _moments(self, weights: Floats) -> Floats:
        matrix, usable = self.matrix, int(np.count_nonzero(weights))
        return _moments(matrix.starts, matrix.rows, matrix.values, weights, usable, self.centred)

    def column_moments(self, weightings: Floats) -> tuple[Floats, Floats]:
        both = np.array(
            self.workers.map(self._moments, list(weightings), worthwhile=self.stored > 1e5)
        )
        return both[:, 0] + self.anchor, both[:, 1]

    def transposed_times(self, R: Floats, out: Array, factors: Floats | None) -> None:
        assert factors is None  # only dense products are ever rough
        _product(self.matrix, slice(0, self.shape[1]), R, out, True, self.workers)

    def columns(
        self,
        columns: Ints,
        rows: Ints | None,
        centres: Floats,
        scales: Floats,
        earlier: object = None,
    ) -> Columns:
        matrix, (n, p) = self.matrix, self.shape
        renumbered = np.arange(n, dtype=np.int32)
        if rows is not None:
            renumbered.fill(-1)
            renumbered[rows] = np.arange(n := len(rows))
        real = np.minimum(columns, p - 1)
        factors = np.divide(1, scales[real], out=np.zeros(len(real)), where=columns < p)
        # The column of ones has no entries, and an offset of -1.
        offsets = np.where(columns < p, (centres[real] - self.anchor[real]) * factors, -1.0)
        room = int((matrix.starts[real + 1] - matrix.starts[real]).sum())
        starts = np.empty(len(columns) + 1, np.int64)
        new_rows, values = np.empty(room, np.int32), np.empty(room)
        _gather(
            matrix.starts, matrix.rows, matrix.values, columns, factors, renumbered,
            starts, new_rows, values,
        )  # fmt: skip
        picked = Compressed(starts, new_rows[: starts[-1]], values[: starts[-1]], offsets)
        if n * len(columns) > 4 * room + (1 << 16):
            return SparseColumns(picked, n, self.workers)
        Z = np.zeros((len(columns), n))  # no larger than the sparse form, and much faster
        Z[np.repeat(np.arange(len(columns)), np.diff(starts)), picked.rows] = picked.values
        Z -= offsets[:, None]
        return DenseColumns(columns, Z, self.workers)

"""A few vectors times a large matrix, at the speed at which memory delivers the matrix.

BLAS first copies its operands into a layout of its own, which for so few vectors takes longer
than the arithmetic. These kernels read the matrix where it lies.
"""

import numpy as np

from riata.arrays import Array, Floats
from riata.runtime.jit import kernel
from riata.runtime.lanes import LANES, WIDE_REGISTERS, load, load_at, scratch, store, store_at, zero

_STRIP = 512  # columns whose sums stay in cache while the rows go by
_DEPTH = 2048  # likewise, entries of the vectors while the matrix's rows go by
_PANEL_DEPTH = 256
_BAND = 16  # panels that stay in a core's cache while all the others go by
_LEAST_PRODUCT = 2e5  # multiplications below which BLAS is called sooner


@kernel
def _combine_rows(V: Floats, A: Floats, first: int, width: int, out: Floats) -> None:
    """`out[:, :width] = V @ A[:, first:first + width]`, eight rows of A at a time."""
    k, n = len(V), len(A)
    step = _STRIP if k <= 64 else _STRIP // 4
    sums, v = scratch(k * step // LANES), np.empty((k, 8))
    for strip in range(0, width, step):
        # The last vector of columns overlaps the one before it, so none is ever partly filled.
        start = min(strip, width - LANES)
        size, at = min(step, width - start), first + start
        whole = -(-size // LANES)
        for slot in range(whole * k):
            store(sums, slot, zero(sums))
        for i in range(0, n, 8):
            for vector in range(k):
                for row in range(8):
                    v[vector, row] = V[vector, i + row] if i + row < n else 0.0
            r0, r1, r2 = A[i, at:], A[min(i + 1, n - 1), at:], A[min(i + 2, n - 1), at:]
            r3, r4 = A[min(i + 3, n - 1), at:], A[min(i + 4, n - 1), at:]
            r5, r6 = A[min(i + 5, n - 1), at:], A[min(i + 6, n - 1), at:]
            r7 = A[min(i + 7, n - 1), at:]
            for j in range(whole):
                c = min(j * LANES, size - LANES)
                a0, a1, a2, a3 = load_at(r0, c), load_at(r1, c), load_at(r2, c), load_at(r3, c)
                a4, a5, a6, a7 = load_at(r4, c), load_at(r5, c), load_at(r6, c), load_at(r7, c)
                for u in range(k):
                    more = a0 * v[u, 0] + a1 * v[u, 1] + a2 * v[u, 2] + a3 * v[u, 3]
                    total8 = load(sums, j * k + u) + a4 * v[u, 4] + a5 * v[u, 5] + a6 * v[u, 6]
                    store(sums, j * k + u, total8 + a7 * v[u, 7] + more)
        for vector in range(k):
            target = out[vector, start:]
            for j in range(whole):
                store_at(target, min(j * LANES, size - LANES), load(sums, j * k + vector))


@kernel
def _dot_rows(V: Floats, A: Floats, first: int, width: int, out: Floats) -> None:
    """`out[:, :width] = V @ A[first:first + width].T`, with a vector of V in each lane."""
    k, n = len(V), A.shape[1]
    groups = -(-k // LANES)
    depth, last = min(n, max(_DEPTH // groups, _DEPTH // 4)), first + width - 1
    lanes, sums = scratch(groups * depth), scratch(8)
    for start in range(0, n, depth):
        size = min(depth, n - start)
        _pack_rows(V, start, size, lanes)
        for j in range(0, width, 8):
            r0, r1 = A[first + j, start:], A[min(first + j + 1, last), start:]
            r2, r3 = A[min(first + j + 2, last), start:], A[min(first + j + 3, last), start:]
            r4, r5 = A[min(first + j + 4, last), start:], A[min(first + j + 5, last), start:]
            r6, r7 = A[min(first + j + 6, last), start:], A[min(first + j + 7, last), start:]
            for group in range(groups):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero(lanes)
                for i in range(size):
                    v = load(lanes, group * size + i)
                    s0, s1, s2, s3 = s0 + v * r0[i], s1 + v * r1[i], s2 + v * r2[i], s3 + v * r3[i]
                    s4, s5, s6, s7 = s4 + v * r4[i], s5 + v * r5[i], s6 + v * r6[i], s7 + v * r7[i]
                for row, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                    store(sums, row, total)
                for lane in range(min(LANES, k - group * LANES)):
                    target = out[group * LANES + lane, j:]
                    for row in range(min(8, width - j)):
                        target[row] = sums[row * LANES + lane] + (target[row] if start else 0.0)


@kernel
def _pack_rows(A: Floats, start: int, size: int, panels: Floats) -> None:
    """Lay out `A[:, start:start + size]` in panels of `size` vectors, a row of A in each lane."""
    for first in range(0, len(A), LANES):
        panel = panels[first * size :]
        if first + LANES > len(A):
            for i in range(size):
                store(panel, i, zero(panel))
        for lane in range(min(LANES, len(A) - first)):
            row, target = A[first + lane, start:], panel[lane:]
            for i in range(size):
                target[np.uint64(i * LANES)] = row[i]


@kernel
def _pack_columns(A: Floats, start: int, size: int, panels: Floats) -> None:
    """The same layout for `A[start:start + size].T`."""
    whole = A.shape[1] // LANES
    for i in range(size):
        row = A[start + i]
        for panel in range(whole):
            store(panels, panel * size + i, load(row, panel))
        rest = panels[(whole * size + i) * LANES :]
        for lane in range(LANES if whole * LANES < len(row) else 0):
            rest[lane] = row[whole * LANES + lane] if whole * LANES + lane < len(row) else 0.0


@kernel
def _add_squares(A: Floats, by_rows: bool, out: Floats) -> None:
    """Add `A A'` (if `by_rows`) or `A'A` to the tiles of `out` on and below its diagonal."""
    m, n = A.shape if by_rows else A.shape[::-1]
    count, stride = -(-m // LANES), out.shape[1]
    depth = -(-n // -(-n // _PANEL_DEPTH))
    panels = scratch(count * depth)
    for start in range(0, n, depth):
        size = min(depth, n - start)
        if by_rows:
            _pack_rows(A, start, size, panels)
        else:
            _pack_columns(A, start, size, panels)
        for band in range(0, count, _BAND):
            for first in range(band * LANES, m, 8):
                own = panels[first // LANES * size * LANES + first % LANES :]
                for panel in range(band, min(band + _BAND, first // LANES + 1)):
                    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero(panels)
                    for i in range(size):
                        v, x = load(panels, panel * size + i), i * LANES
                        s0, s1, s2 = s0 + v * own[x], s1 + v * own[x + 1], s2 + v * own[x + 2]
                        s3, s4, s5 = s3 + v * own[x + 3], s4 + v * own[x + 4], s5 + v * own[x + 5]
                        s6, s7 = s6 + v * own[x + 6], s7 + v * own[x + 7]
                    at = first * stride + panel * LANES
                    for total in (s0, s1, s2, s3, s4, s5, s6, s7):
                        store_at(out, at, load_at(out, at) + total)
                        at += stride


@kernel
def mirror(padded: Floats, out: Floats, m: int) -> None:
    """Fill `out[:m, :m]` from the lower triangle of `padded`."""
    for top in range(0, m, 32):
        for left in range(0, top + 1, 32):
            for i in range(top, min(top + 32, m)):
                for j in range(np.uint64(left), np.uint64(min(left + 32, i + 1))):
                    out[np.uint64(i), j] = out[j, np.uint64(i)] = padded[np.uint64(i), j]


@kernel
def add_outer(A: Floats, x: Floats, factor: float, out: Floats) -> None:
    """`out = A + factor x x'`, on as much of A as x covers."""
    for i in range(len(x)):
        source, target, scale = A[i], out[i], factor * x[i]
        for j in range(len(x)):
            target[j] = source[j] + scale * x[j]


class Squares:
    """The sum of `A'A` over blocks A of m columns, in either order."""

    def __init__(self, m: int) -> None:
        self.m = m
        self._plain: Floats | None = None
        self._padded: Floats | None = None

    def add(self, A: Floats) -> "Squares":
        if (
            WIDE_REGISTERS
            and A.size * self.m > _LEAST_PRODUCT
            and self.m > 2 * LANES
            and A.flags.forc
        ):
            if self._padded is None:
                side = -(-self.m // LANES) * LANES
                self._padded = np.zeros((side, side | 8))  # an odd number of cache lines
            by_rows = not A.flags.c_contiguous
            _add_squares(A.T if by_rows else A, by_rows, self._padded)
        else:
            square = A.T @ A
            self._plain = square if self._plain is None else np.add(self._plain, square, out=square)
        return self

    def total(self, roomy: bool = False) -> Floats:
        """The sum; if `roomy`, it may be the top left of a larger array."""
        if self._padded is None:
            return np.zeros((self.m, self.m)) if self._plain is None else self._plain
        total = self._padded if roomy else np.empty((self.m, self.m))
        mirror(self._padded, total, self.m)
        if self._plain is not None:
            total[: self.m, : self.m] += self._plain
        return total


def read_only(A: Array) -> Array:
    """A view through which kernels are compiled once, whether or not A itself can be written."""
    view = A.view(np.ndarray)
    view.flags.writeable = False
    return view


def product(V: Floats, A: Array, columns: slice = slice(None), out: Floats | None = None) -> Floats:
    """`V @ A[:, columns]`, for V of shape (k, n) and A in either order.

    `out` is C-ordered, and may have further columns, which are left alone.
    """
    k = len(V)
    if k > 1 and k * A.size > _LEAST_PRODUCT:
        (first, last, _), flags = columns.indices(A.shape[1]), A.flags
        by_rows = flags.c_contiguous
        suits = last - first >= LANES and (by_rows or flags.f_contiguous)
        suits &= WIDE_REGISTERS or (by_rows and k <= LANES)  # else sums would not fit in registers
        if suits and flags.aligned and A.dtype == np.float64:
            out = np.empty((k, last - first)) if out is None else out
            stored = read_only(A if by_rows else A.T)
            V = V if V.flags.carray else V.copy()
            (_combine_rows if by_rows else _dot_rows)(V, stored, first, last - first, out)
            return out
    A = A[:, columns]
    if out is None:
        return V @ A
    np.matmul(V, A, out=out[:, : A.shape[1]])
    return out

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
_LEAST_CELLS = 1 << 15


@kernel
def _combine_rows(V: Floats, A: Floats, first: int, out: Floats) -> None:
    """`out = V @ A[:, first:first + out.shape[1]]`, eight rows of A at a time."""
    k, n, width = len(V), len(A), out.shape[1]
    sums, v = scratch(k * _STRIP // LANES), np.empty((k, 8))
    for strip in range(0, width, _STRIP):
        # The last vector of columns overlaps the one before it, so none is ever partly filled.
        start = min(strip, width - LANES)
        size, at = min(_STRIP, width - start), first + start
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
def _dot_rows(V: Floats, A: Floats, first: int, out: Floats) -> None:
    """`out = V @ A[first:first + out.shape[1]].T`, with a vector of V in each lane."""
    k, n, width = len(V), A.shape[1], out.shape[1]
    depth = min(n, _DEPTH)
    lanes, sums = scratch(depth), scratch(4)
    for group in range(0, k, LANES):
        count = min(LANES, k - group)
        for start in range(0, n, depth):
            size = min(depth, n - start)
            for i in range(size):
                store(lanes, i, zero(lanes))
                for lane in range(count):
                    lanes[i * LANES + lane] = V[group + lane, start + i]
            last = first + width - 1
            for j in range(0, width, 4):
                r0, r1 = A[first + j, start:], A[min(first + j + 1, last), start:]
                r2, r3 = A[min(first + j + 2, last), start:], A[min(first + j + 3, last), start:]
                s0 = s1 = s2 = s3 = zero(lanes)
                for i in range(size):
                    v = load(lanes, i)
                    s0, s1, s2, s3 = s0 + v * r0[i], s1 + v * r1[i], s2 + v * r2[i], s3 + v * r3[i]
                store(sums, 0, s0)
                store(sums, 1, s1)
                store(sums, 2, s2)
                store(sums, 3, s3)
                for lane in range(count):
                    target = out[group + lane, j:]
                    for row in range(min(4, width - j)):
                        target[row] = sums[row * LANES + lane] + (target[row] if start else 0.0)


def product(V: Floats, A: Array, columns: slice = slice(None)) -> Floats:
    """`V @ A[:, columns]`, for V of shape (k, n) and A in either order."""
    first, last, _ = columns.indices(A.shape[1])
    by_rows, k = A.flags.c_contiguous, len(V)
    few = (1 if by_rows else 4) < k <= (256 if WIDE_REGISTERS else LANES)
    large = A.size > _LEAST_CELLS and last - first >= LANES
    if not (few and large and A.flags.forc and A.flags.aligned and A.dtype == np.float64):
        return V @ A[:, columns]
    out, stored = np.empty((k, last - first)), A.view(np.ndarray) if by_rows else np.asarray(A).T
    stored.flags.writeable = False  # one compiled form for all callers
    (_combine_rows if by_rows else _dot_rows)(np.require(V, np.float64, "CAW"), stored, first, out)
    return out

"""A Cholesky factor that follows a changing set of columns.

The factor of k columns is the upper triangle of `R[:k, :k]`, in a square C-ordered array with room
to grow, and `R'R` is their matrix H. To Fortran the same memory is the lower factor `R'`.
"""

import numpy as np

from riata.arrays import Bools, Floats
from riata.runtime.blas import LOWER, PLAIN, RIGHT, TRANSPOSED, fortran
from riata.runtime.jit import kernel
from riata.runtime.lanes import (
    LANES,
    WIDE_REGISTERS,
    lane_sum,
    load,
    load_at,
    load_few_at,
    store_at,
    store_few_at,
)

_SMALL = 600  # up to here, blocks of eight solve faster than BLAS, which makes a call for each row


@kernel
def forward(R: Floats, k: int, x: Floats) -> None:
    """Overwrite `x[:k]` with `R'^-1 x`."""
    row = R.shape[1]
    if k > _SMALL:
        fortran("dtrsv", (LOWER, PLAIN, PLAIN, k, R, row, x, 1))
        return
    for stop in range((k - 1) % 8 + 1, k + 1, 8):  # whole vectors remain after each block
        start = max(stop - 8, 0)
        for i in range(np.uint64(start), np.uint64(stop)):
            solved = x[i] = x[i] * (1 / R[i, i])
            for j in range(i + np.uint64(1), np.uint64(stop)):
                x[j] -= solved * R[i, j]
        for j in range(stop, k, 8):
            left = load_few_at(x, j)
            for i in range(np.uint64(start), np.uint64(stop)):
                left = left - load_few_at(R, np.int64(i) * row + j) * x[i]
            store_few_at(x, j, left)


@kernel
def backward(R: Floats, k: int, x: Floats) -> None:
    """Overwrite `x[:k]` with `R^-1 x`. After `forward`, that makes `H^-1 x`."""
    row = R.shape[1]
    if k > _SMALL:
        fortran("dtrsv", (LOWER, TRANSPOSED, PLAIN, k, R, row, x, 1))
        return
    for stop in range(k, 0, -8):
        start = max(stop - 8, 0)
        for i in range(start, stop if stop < k else 0, 2):
            second = min(i + 1, stop - 1)
            known = load_few_at(x, stop)
            a, b = (
                load_few_at(R, i * row + stop) * known,
                load_few_at(R, second * row + stop) * known,
            )
            for j in range(stop + 8, k, 8):
                known = load_few_at(x, j)
                a = a + load_few_at(R, i * row + j) * known
                b = b + load_few_at(R, second * row + j) * known
            x[i], x[second] = x[i] - lane_sum(a), x[second] - lane_sum(b)
        for last in range(stop - 1, start - 1, -1):
            at = np.uint64(last)
            solved = x[at] = x[at] * (1 / R[at, at])
            for j in range(np.uint64(start), at):
                x[j] -= solved * R[j, at]


@kernel
def _forward_border(R: Floats, k: int, first: int, count: int) -> None:
    """`forward` on columns `first:first + count` of R itself, in one pass over the factor.

    BLAS would first copy the whole factor, which for a few columns takes longer than this.
    """
    X = np.empty((count, k))
    for i in range(k):
        for c in range(count):
            X[c, i] = R[i, first + c]
    for stop in range((k - 1) % LANES + 1, k + 1, LANES):  # whole vectors remain after each block
        start = max(stop - LANES, 0)
        for i in range(start, stop):
            row, inverse = R[i, i:stop], 1 / R[i, i]
            for c in range(count):
                x = X[c, i:stop]
                solved = R[i, first + c] = x[0] = x[0] * inverse
                for j in range(1, len(row)):
                    x[j] -= solved * row[j]
        for i in range(start, stop if stop < k else 0, 8):
            r0, r1, r2, r3 = R[i, stop:], R[i + 1, stop:], R[i + 2, stop:], R[i + 3, stop:]
            r4, r5, r6, r7 = R[i + 4, stop:], R[i + 5, stop:], R[i + 6, stop:], R[i + 7, stop:]
            if i + 8 > stop:  # the first block may be short
                for last in range(i, stop):
                    for c in range(count):
                        x, row = X[c, stop:], R[last, stop:]
                        for j in range(k - stop):
                            x[j] -= X[c, last] * row[j]
                break
            y = X[:, i:]
            for j in range((k - stop) // LANES):
                a0, a1, a2, a3 = load(r0, j), load(r1, j), load(r2, j), load(r3, j)
                a4, a5, a6, a7 = load(r4, j), load(r5, j), load(r6, j), load(r7, j)
                for c in range(count):
                    at = c * k + stop + j * LANES
                    more = a0 * y[c, 0] + a1 * y[c, 1] + a2 * y[c, 2] + a3 * y[c, 3]
                    rest = (
                        load_at(X, at) - a4 * y[c, 4] - a5 * y[c, 5] - a6 * y[c, 6] - a7 * y[c, 7]
                    )
                    store_at(X, at, rest - more)


@kernel
def append(R: Floats, k: int, count: int, least_pivot: float) -> int:
    """Extend the factor by the columns of H that the caller put in `R[:k + count, k:k + count]`.

    A pivot is the share of a column's squared length outside the span of those before it. This
    stops before the first that is not above `least_pivot`, and returns how many columns joined.
    With `count` 1, `R[:k, k]` holds `R'^-1 H[:k, k]` afterwards, whether or not it joined.
    """
    stride = R.shape[1]
    lengths = np.empty(count)
    for i in range(count):
        lengths[i] = R[k + i, k + i]
    corner = R[k, k:]
    if k > 0:
        if WIDE_REGISTERS and k > 150 and 1 < count < 100:
            for first in range(0, count, LANES):
                _forward_border(R, k, k + first, min(LANES, count - first))
        elif count < 6:
            column = np.empty(k)
            for new in range(k, k + count):
                for i in range(k):
                    column[i] = R[i, new]
                forward(R, k, column)
                for i in range(k):
                    R[i, new] = column[i]
        else:
            border = R[0, k:]
            fortran(
                "dtrsm", (RIGHT, LOWER, TRANSPOSED, PLAIN, count, k, 1.0, R, stride, border, stride)
            )
        fortran("dsyrk", (LOWER, PLAIN, count, k, -1.0, R[0, k:], stride, 1.0, corner, stride))
    failed_at = np.empty(1, np.int32)
    fortran("dpotrf", (LOWER, count, corner, stride, failed_at))
    sound = failed_at[0] - 1 if failed_at[0] > 0 else count
    for i in range(sound):
        if not R[k + i, k + i] ** 2 > least_pivot * lengths[i]:
            return i
    return int(sound)


@kernel
def remove(R: Floats, k: int, leaving: Bools) -> int:
    """Delete the columns marked in `leaving[:k]`, keeping the order of the rest; return the new k.

    Without its row and column the factor is still triangular; each lost row is then rotated in.
    """
    gone = np.empty(k + 1, np.int64)
    count = 0
    for i in range(k):
        if leaving[i]:
            gone[count] = i
            count += 1
    gone[count] = k
    size = k - count
    lost = np.empty((count, k))
    moving = np.empty(k)
    seen = 0
    for i in range(k):
        # Close the gaps in row i, from its diagonal on. Through `moving`, the loops vectorise.
        first = max(gone[0], i)
        for gap in range(max(seen - 1, 0), count):
            start = max(gone[gap] + 1, i)
            source, target = R[i, start : gone[gap + 1]], moving[start - gap - 1 :]
            for j in range(len(source)):
                target[j] = source[j]
        source = moving[first - seen : size]
        target = lost[seen, first - seen :] if leaving[i] else R[i - seen, first - seen :]
        for j in range(len(source)):
            target[j] = source[j]
        if leaving[i]:
            seen += 1
            continue
        row = R[i - seen, i - seen : size]
        for other in range(seen):
            spare = lost[other, i - seen : size]
            length = np.sqrt(row[0] * row[0] + spare[0] * spare[0])
            cosine, sine = row[0] / length, spare[0] / length
            for j in range(len(row)):
                row[j], spare[j] = (
                    cosine * row[j] + sine * spare[j],
                    cosine * spare[j] - sine * row[j],
                )
    return size

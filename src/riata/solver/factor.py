"""A Cholesky factor that follows a changing set of columns.

The factor of k columns is the upper triangle of `R[:k, :k]`, in a square C-ordered array with room
to grow, and `R'R` is their matrix H. To Fortran the same memory is the lower factor `R'`.
"""

import numpy as np

from riata.arrays import Bools, Floats
from riata.runtime.blas import LOWER, PLAIN, RIGHT, TRANSPOSED, fortran
from riata.runtime.jit import kernel


@kernel
def forward(R: Floats, k: int, x: Floats) -> None:
    """Overwrite `x[:k]` with `R'^-1 x`."""
    fortran("dtrsv", (LOWER, PLAIN, PLAIN, k, R, R.shape[1], x, 1))


@kernel
def backward(R: Floats, k: int, x: Floats) -> None:
    """Overwrite `x[:k]` with `R^-1 x`. After `forward`, that makes `H^-1 x`."""
    fortran("dtrsv", (LOWER, TRANSPOSED, PLAIN, k, R, R.shape[1], x, 1))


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
        if count < 3:
            for i in range(count):
                fortran("dtrsv", (LOWER, PLAIN, PLAIN, k, R, stride, R[0, k + i :], stride))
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
        # Close the gaps in row i, from its diagonal on. Going through `moving` lets loops vectorise.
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

"""The penalty on each variable, and the optimality (KKT) conditions that it sets.

`terms` is (4, variables). Variable j pays `l1 terms[LASSO, j] |b| + l2 terms[RIDGE, j] b^2 / 2`
and lies between `terms[LOWER, j]` and `terms[UPPER, j]`. A *score* is minus the loss's derivative.
"""

import numpy as np

from riata.arrays import Floats
from riata.runtime.jit import kernel

LASSO, RIDGE, LOWER, UPPER = range(4)

# Scores are uncertain by about this much for each unit of 1 + |b|_1.
ROUNDING = 1e-14


@kernel
def dot(x: Floats, y: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += x[i] * y[i]
    return total


@kernel
def largest(x: Floats, size: int) -> float:
    """The largest magnitude in `x[:size]`, or NaN. Their bits sort the same way, and vectorise."""
    bits = np.int64(0)
    for i in range(size):
        bits = max(bits, np.float64(abs(x[i])).view(np.int64))
    return float(np.int64(bits).view(np.float64))


@kernel
def pull(terms: Floats, j: int, b: float, score: float, l1: float, l2: float) -> float:
    """How fast the objective falls as variable j moves, signed by the direction; 0 if it cannot."""
    smooth, kink = score - l2 * terms[RIDGE, j] * b, l1 * terms[LASSO, j]
    up = smooth - kink if b >= 0 else smooth + kink
    down = smooth - kink if b > 0 else smooth + kink
    up = up if (up > 0) & (b < terms[UPPER, j]) else 0.0
    down = down if (down < 0) & (b > terms[LOWER, j]) else 0.0
    return float(up + down)


@kernel
def measure(terms: Floats, B: Floats, scores: Floats, l1: Floats, l2: Floats) -> Floats:
    """Rows, with an entry for each solution: worst violation, penalty, rounding in the scores."""
    result, pulls = np.empty((3, len(B))), np.empty(B.shape[1])
    for point in range(len(B)):
        b, own, lasso, ridge = B[point], scores[point], l1[point], l2[point]
        penalty, total = 0.0, 1.0
        for j in range(len(b)):
            pulls[j] = pull(terms, j, b[j], own[j], lasso, ridge)
            penalty += (
                lasso * terms[LASSO, j] * abs(b[j]) + ridge * terms[RIDGE, j] * b[j] * b[j] / 2
            )
            total += abs(b[j])
        result[0, point] = (
            largest(pulls, len(b)) if total + largest(own, len(b)) < np.inf else np.inf
        )
        result[1, point], result[2, point] = penalty, ROUNDING * total
    return result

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
    result = np.empty((3, len(B)))
    for point in range(len(B)):
        worst, penalty, total = 0.0, 0.0, 1.0
        for j in range(B.shape[1]):
            b = B[point, j]
            violation = abs(pull(terms, j, b, scores[point, j], l1[point], l2[point]))
            worst = violation if violation > worst else worst
            penalty += (
                l1[point] * terms[LASSO, j] * abs(b) + l2[point] * terms[RIDGE, j] * b * b / 2
            )
            total += abs(b) + 0.0 * scores[point, j]  # a score that is not finite spoils the total
        result[0, point] = worst if total < np.inf else np.inf
        result[1, point], result[2, point] = penalty, ROUNDING * total
    return result

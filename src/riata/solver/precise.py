"""Least squares with a penalty, where columns are too nearly dependent for their Gram matrix.

The same active-set idea as `active_set`, one variable at a time, on a square root of that matrix:
slower, with twice the digits.
"""

import numpy as np

from riata.arrays import Floats
from riata.solver.optimality import LASSO, LOWER, RIDGE, UPPER

_EPSILON = float(np.finfo(np.float64).eps)


def minimise(
    S: Floats, target: Floats, terms: Floats, l1: float, l2: float, b: Floats, noise: float
) -> Floats | None:
    """The minimiser of `|target - S b|^2 / 2` plus the penalty, from b; None if it is not found.

    Columns that differ by `noise` roundings, as centring a large mean leaves, count as dependent.
    """
    kinks, ridge, lower, upper = l1 * terms[LASSO], l2 * terms[RIDGE], terms[LOWER], terms[UPPER]
    b = np.clip(b, lower, upper)
    free = (lower < b) & (b < upper) & ((b != 0) | (kinks == 0))
    side, refused, entering = np.sign(b), np.zeros(len(b), bool), -1
    for _ in range(100 + 20 * len(b)):
        F = np.flatnonzero(free)
        rest = target - S[:, ~free] @ b[~free]
        direction, reach, residual = _newton(
            S[:, F], rest, ridge[F], kinks[F] * side[F], b[F], noise
        )
        kinked = kinks[F] > 0
        top = np.where(kinked & (side[F] < 0), np.minimum(upper[F], 0.0), upper[F])
        bottom = np.where(kinked & (side[F] > 0), np.maximum(lower[F], 0.0), lower[F])
        limit, room = np.where(direction > 0, top, bottom), np.full(len(F), np.inf)
        np.divide(limit - b[F], direction, out=room, where=direction != 0)
        share = min(room.min(initial=np.inf), reach)
        if share == np.inf:
            return None
        b[F] = np.clip(b[F] + share * direction, bottom, top)
        if share > 0 and entering >= 0 and not refused[entering]:
            refused[:] = False
        if share < reach:
            first = room.argmin()
            b[F[first]], free[F[first]] = limit[first], False
            refused[F[first]] = F[first] == entering  # its pull was only rounding
            continue
        smooth = residual @ S - ridge * b
        up = np.where(b < upper, smooth - np.where(b >= 0, kinks, -kinks), 0.0)
        down = np.where(b > lower, np.where(b > 0, kinks, -kinks) - smooth, 0.0)
        pulls = np.where(free | refused, 0.0, np.maximum(up, down))
        entering = int(pulls.argmax())
        if pulls[entering] <= _EPSILON * 8 * (
            (1 + noise / 4) * np.linalg.norm(rest) + kinks[entering]
        ):
            return b
        free[entering] = True
        side[entering] = np.sign(b[entering]) or (1.0 if up[entering] > down[entering] else -1.0)
    return None


def _newton(
    S: Floats, target: Floats, ridge: Floats, slope: Floats, b: Floats, noise: float
) -> tuple[Floats, float, Floats]:
    """For `|target - S b|^2 / 2 + ridge . b^2 / 2 + slope . b`: a direction, how far along it the
    minimum lies, and the residual there. Dependent columns may let it fall for ever."""
    rows = len(S)
    stacked = np.concatenate([S, np.diag(np.sqrt(ridge))[ridge > 0]])
    target = np.concatenate([target, np.zeros(len(stacked) - rows)])
    if not len(b):
        return b, 1.0, target
    U, values, V = np.linalg.svd(stacked, full_matrices=False)
    kept = values > _EPSILON * (values[0] * (20 + len(b)) + 4 * noise)
    U, values, V = U[:, kept], values[kept], V[kept]
    slide = V.T @ (V @ slope) - slope
    if len(values) < len(b) and np.abs(slide).max() > 1e-9 * np.abs(slope).max():
        return slide, np.inf, target[:rows]
    fitted = U.T @ target - (V @ slope) / values
    residual = target - U @ fitted
    residual -= U @ (U.T @ residual - (V @ slope) / values)  # S'residual = slope, to the last digit
    direction = V.T @ (fitted / values - V @ b)
    if not slope.any():  # of many minimisers, take the shortest
        direction = V.T @ (fitted / values) - b
    return direction, 1.0, residual[:rows]

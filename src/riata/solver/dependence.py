"""Shares weight among dependent columns, where a ridge penalty is too faint for a Newton step.

Along the null space of the columns the loss is flat, so the penalty alone decides, however faint.
"""

import numpy as np
from scipy.linalg import eigh, qr

from riata.arrays import Floats
from riata.solver.engine import GramEngine, Points, least_ridge
from riata.solver.membership import SIZE
from riata.solver.optimality import LOWER, RIDGE, UPPER
from riata.solver.problem import Steps

_FAINT = 1e-8  # a curvature
_FLAT = 1e-13  # of the largest eigenvalue
_NO_PART = 1e-9  # in a dependence: rounding, which a strongly penalised column would magnify


def may_be_unshared(engine: GramEngine, points: Points) -> bool:
    """Whether this is ridge without bounds, with a direction of next to no curvature."""
    terms = engine.terms
    if points.l1[0] or not points.l2[-1] or least_ridge(terms, points) >= _FAINT:
        return False
    flat = engine.pivot < _FAINT or engine.state[SIZE] < terms.shape[1]
    return bool(flat and not np.isfinite(terms[[LOWER, UPPER]]).any())


def shared(engine: GramEngine, B: Floats) -> Steps[Floats]:
    """For each row of B, the least penalised coefficients with the same linear predictors."""
    m, roots = B.shape[1], np.sqrt(engine.terms[RIDGE])
    values, vectors = eigh((yield from engine.view.hessian(np.zeros(m), None))[:m, :m])
    null = vectors[:, values < _FLAT * values[-1]]
    if not null.size:
        return B
    # One direction for each redundant column keeps dependences in unlike units apart.
    null[np.abs(null).max(axis=1) < _NO_PART] = 0.0
    redundant = qr(null.T * (roots + 1e-12 * roots[roots > 0].min()), mode="r", pivoting=True)[1]
    null = null @ np.linalg.pinv(null[redundant[: null.shape[1]]])
    null[np.abs(null) < _NO_PART] = 0.0
    lengths = np.linalg.norm(null * roots[:, None], axis=0)
    null = null[:, lengths > 0] / lengths[lengths > 0]
    pulls = null.T * roots**2
    return np.asarray(B - (null @ np.linalg.lstsq(pulls @ null, pulls @ B.T)[0]).T)

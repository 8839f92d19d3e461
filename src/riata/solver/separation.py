"""Recognises data on which an unpenalised fit has no finite optimum."""

import numpy as np

from riata.arrays import Floats
from riata.errors import SeparationError
from riata.solver.optimality import LOWER, UPPER
from riata.solver.problem import Steps
from riata.solver.view import View


def refuse_separation(view: View, terms: Floats, b: Floats) -> Steps[None]:
    """With no penalty, look for a direction that only moves rows which are already certain.

    Along it, the curvature at b is a vanishing share of the curvature at the null model.
    """
    intercepts = view.variables % (view.p + 1) == view.p
    free = np.flatnonzero((terms[LOWER] < b) & (b < terms[UPPER]))
    if intercepts[free].all() or len(b) > 10_000:
        return
    null = np.zeros_like(b)
    null[intercepts] = view.null_intercepts()
    values, vectors = np.linalg.eigh((yield from view.hessian(null, None))[np.ix_(free, free)])
    real = values > 1e-7 * values[-1]
    whitened = vectors[:, real] / np.sqrt(values[real])
    H = (yield from view.hessian(b, None))[np.ix_(free, free)]
    if real.any() and np.linalg.eigvalsh(whitened.T @ H @ whitened)[0] < 1e-8:
        raise SeparationError(
            "the data are separated: columns that have no penalty predict some rows perfectly "
            "(a class, or counts of zero), so their coefficients have no finite optimum; "
            "use a lambda above 0, and give those columns a positive penalty_factor"
        )

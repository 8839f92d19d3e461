"""The degrees of freedom of penalised fits.

On the columns A whose coefficients are free to move, the fit is locally a ridge regression, so
`df = trace(A (A'A + l2 V)^-1 A')`. For the lasso that is their number.
"""

from itertools import groupby

import numpy as np
from scipy import linalg

from riata.arrays import Bools, Floats
from riata.families import FAMILIES

_ROUNDING = 1e-13  # of the largest eigenvalue: any smaller one is a rounded 0


def ridge_freedom(A: Floats, factors: Floats, l2: Floats) -> Floats:
    """The trace for each positive `l2`, where `factors` is the diagonal of V."""
    free = factors == 0
    A, fixed = A[:, ~free] / np.sqrt(factors[~free]), A[:, free]
    rank = 0
    if fixed.size:  # unpenalised columns count in full, and the others fit what they leave
        basis = linalg.orth(fixed, rcond=np.sqrt(_ROUNDING))
        A, rank = A - basis @ (basis.T @ A), basis.shape[1]
    if not A.size:
        return np.full(len(l2), float(rank))
    gram = A.T @ A if A.shape[1] <= len(A) else A @ A.T
    if len(l2) == 1 and l2[0] > 1e-8 * gram.trace():  # several times quicker than eigenvalues
        gram.flat[:: len(gram) + 1] += l2[0]
        inverse = linalg.lapack.dtrtri(linalg.cholesky(gram, check_finite=False))[0]
        return np.asarray(rank + len(gram) - l2 * np.square(inverse).sum())
    values = np.linalg.eigvalsh(gram)
    values = values[values > _ROUNDING * values[-1]]
    return np.asarray(rank + (values / (values + l2[:, None])).sum(axis=1))


def gaussian_freedom(A: Floats, moving: Bools, factors: Floats, l2: Floats) -> Floats:
    """`ridge_freedom` at each point, on the columns that its row of `moving` marks."""
    freedom = np.empty(len(l2))
    for _, run in groupby(range(len(l2)), key=lambda point: moving[point].tobytes()):
        points = list(run)
        columns = moving[points[0]]
        freedom[points] = ridge_freedom(A[:, columns], factors[columns], l2[points])
    return freedom


def curved_columns(A: Floats, moving: Bools, family: str, eta: Floats) -> Floats:
    """A root of the Hessian in the coefficients that `moving` (outputs, columns) marks.

    With class probabilities q, a row's curvature `diag(q) - q q'` has the root
    `diag(sqrt(q)) (I - 1 q')`.
    """
    outputs, columns = np.nonzero(moving)
    if eta.ndim == 1:
        return A[:, columns] * np.sqrt(FAMILIES[family].curvature(eta)[0])[:, None]
    q = FAMILIES[family].mean(eta)
    roots = np.sqrt(q)[:, :, None] * (np.eye(q.shape[1])[:, outputs] - q[:, None, outputs])
    return (roots * A[:, None, columns]).reshape(q.size, len(columns))

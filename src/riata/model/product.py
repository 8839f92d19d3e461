"""X times the coefficients, reading no more of X than they need."""

import numpy as np

from riata.arrays import Array, Floats, Ints, Matrix
from riata.tables.inputs import blocks, require_finite, tiles

_SMALL = 1 << 20  # cells; up to here all of X is read, and so checked


def product(X: Matrix, coef: Floats) -> Floats:
    """X @ coef for coef of shape (p,) or (p, outputs). A NaN or infinity that is read raises."""
    with np.errstate(over="ignore", invalid="ignore"):
        result = _dense_product(X, coef) if isinstance(X, np.ndarray) else np.asarray(X @ coef)
    # NaN and infinity survive a product, even with 0: X needs a look only if they show.
    if not np.isfinite(result).all():
        require_finite(X, "X")
        if not np.isfinite(coef).all():
            raise ValueError("the model's coef has a missing or infinite value")
        row = np.argwhere(~np.isfinite(result))[0, 0]
        raise ValueError(f"X has values in row {row} so large that the prediction overflows")
    return result


def _dense_product(X: Array, coef: Floats) -> Floats:
    if X.size > _SMALL:
        kept = np.flatnonzero(coef if coef.ndim == 1 else coef.any(axis=1))
        by_rows = abs(X.strides[0]) >= abs(X.strides[1])
        # What picking a cell costs, counted in cells of a plain product.
        if len(kept) * (32 if by_rows else 8) < X.shape[1]:
            return _kept_product(X, kept, coef[kept])
    if X.dtype == np.float64 and X.flags.aligned and (X.flags.forc or X.size <= _SMALL):
        return X @ coef
    result = np.zeros((len(X), *coef.shape[1:]))
    for rows, columns in tiles(X):
        result[rows] += X[rows, columns].astype(np.float64, copy=False) @ coef[columns]
    return result


def _kept_product(X: Array, kept: Ints, coef: Floats) -> Floats:
    result = np.empty((len(X), *coef.shape[1:]))
    for rows in blocks(len(X), len(kept)):
        result[rows] = X[rows, kept].astype(np.float64, copy=False) @ coef
    return result

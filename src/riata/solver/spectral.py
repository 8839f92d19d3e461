"""Ridge solutions for a whole vector of penalties, from one eigendecomposition.

With `A = X'X = V diag(d) V'`, ridge is `b = V diag(1 / (d + l2)) V' X'y`. The dual form is the same
solve with `A = X X'` and `y` on the right, followed by `b = X'a`.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from riata.arrays import Floats

_EPSILON = float(np.finfo(np.float64).eps)
_ACCURACY = 1e-8  # the relative error allowed in a solution from cross-products


def least_trusted(largest: float) -> float:
    """The least `d + l2` that cross-products with this largest eigenvalue can resolve."""
    return largest * _EPSILON / _ACCURACY


def _jacobi_svd(factor: Floats) -> tuple[Floats, Floats, Floats]:
    """Values, U' and V. Jacobi's method finds even the least value in full, in any units."""
    square = factor.shape[0] == factor.shape[1]
    values, U, V, work, _, _ = linalg.lapack.dgejsv(factor if square else factor.T, joba=2, jobr=0)
    left, right = (U, V) if square else (V, U)
    return values * (work[0] / work[1]), left.T, right


@dataclass(frozen=True)
class Spectrum:
    """`A = vectors diag(values) vectors'`, with positive values in increasing order."""

    values: Floats
    vectors: Floats
    floor: float = 0.0  # solutions are accurate for penalties from here up

    @classmethod
    def of_products(cls, products: Floats) -> "Spectrum":
        """From `X'X` or `X X'`, of which only the upper triangle is read."""
        values, vectors = np.linalg.eigh(products, UPLO="U")
        if not len(values) or values[-1] <= 0:
            return cls(values[:0], vectors[:, :0])
        # Eigenvalues lost in rounding are kept: a moderate penalty still needs their vectors.
        return cls.of_pairs(np.maximum(values, _EPSILON * values[-1]), vectors)

    @classmethod
    def of_pairs(cls, values: Floats, vectors: Floats) -> "Spectrum":
        """From some eigenvalues of cross-products, and their vectors."""
        return cls(values, vectors, max(least_trusted(values[-1]) - values[0], 0.0))

    @classmethod
    def of_factor(cls, factor: Floats, response: Floats) -> tuple["Spectrum", Floats]:
        """From `X = Q factor`, of full row rank, and `Q'y`: accurate for every penalty.

        Also returns `V'X'y`, which never passes through `X'y` and so keeps its small entries.
        """
        right, singular, left = linalg.svd(factor.T, full_matrices=False, check_finite=False)
        units = np.abs(factor).max(axis=0, initial=0.0)
        if len(singular) and singular[-1] < 1e-3 * singular[0] and units.min() < 1e-3 * units.max():
            singular, left, right = _jacobi_svd(factor)
        rotated = ((left @ response).T * singular).T
        return cls(singular[::-1] ** 2, np.ascontiguousarray(right[:, ::-1])), rotated[::-1]

    def solve(self, right_side: Floats, l2: Floats) -> Floats:
        """`(A + l2 I)^-1 right_side`: (k, size) for a vector, (k, m, size) for m columns."""
        return self.solve_rotated(self.vectors.T @ right_side, l2)

    def solve_rotated(self, rotated: Floats, l2: Floats) -> Floats:
        """The same, given `vectors' right_side`."""
        shrunk = rotated.T / (self.values + l2.reshape(-1, *[1] * rotated.ndim))
        leading = shrunk.shape[:-1]
        flat = shrunk.reshape(int(np.prod(leading)), len(self.values)) @ self.vectors.T
        return flat.reshape(*leading, len(self.vectors))

    def degrees_of_freedom(self, l2: Floats) -> Floats:
        """The trace of the hat matrix, the intercept apart."""
        traces: Floats = (self.values / (self.values + l2[:, None])).sum(axis=1)
        return traces


@dataclass(frozen=True)
class Cholesky:
    """`A + l2 I` factored for one penalty, at a tenth of the cost of a spectrum."""

    l2: float
    factor: Floats
    units: Floats  # the factor is of the matrix scaled by these to a diagonal of ones

    @classmethod
    def of(cls, products: Floats, l2: float) -> "Cholesky | None":
        """None where the cross-products have too few digits for this penalty."""
        diagonal = products.diagonal() + l2
        if not len(diagonal) or diagonal.min() <= 0:
            return None
        units = 1 / np.sqrt(diagonal)
        scaled = products * units
        scaled *= units[:, None]
        np.fill_diagonal(scaled, 1.0)
        safe = l2 / diagonal.max() >= least_trusted(len(diagonal))  # the trace bounds the spectrum
        factor, failed = linalg.lapack.dpotrf(scaled.T, lower=True, overwrite_a=True, clean=False)
        if failed:
            return None
        # Given a norm of 1, LAPACK estimates 1 / |A^-1|, which is below the least eigenvalue.
        if not safe and linalg.lapack.dpocon(factor, 1.0, uplo="L")[0] < least_trusted(1.0):
            return None
        return cls(l2, factor, units)

    def solve(self, right_side: Floats) -> Floats:
        """`(A + l2 I)^-1 right_side`, as (m, size) for m columns."""
        scaled = right_side * self.units[:, None]
        solution: Floats = linalg.lapack.dpotrs(self.factor, scaled, lower=True)[0].T * self.units
        return solution

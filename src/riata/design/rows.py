"""Data in memory as one matrix, `A = sqrt(w) (X - centres) / scales`, which is never formed whole.

The weights sum to 1, so `u = sqrt(w)` has length 1, and centring is the projection `I - u u'`.
"""

import operator
from functools import reduce

import numpy as np
import scipy.sparse as sp

from riata.arrays import Floats, Ints, Matrix, Sparse
from riata.design.dense import DenseDesign
from riata.design.sparse_moments import anchored, sparse_gram
from riata.runtime.threads import Workers

_STRIP_CELLS = 1 << 18


def inverse_scales(spreads: Floats, standardize: bool) -> Floats:
    """What each column is multiplied by: 0 leaves out one that does not vary."""
    varies = spreads > 0
    return (
        np.divide(1, spreads, out=np.zeros(len(spreads)), where=varies)
        if standardize
        else 1.0 * varies
    )


def squares_in_range(X: Matrix, spreads: Floats) -> bool:
    """Whether no column's spread has overflowed, or has underflowed to look constant."""
    if not np.isfinite(spreads).all():
        return False
    flat = X[:, np.flatnonzero(spreads < 1e-140)]
    sizes = np.abs(flat if isinstance(flat, np.ndarray) else flat.data)
    return sizes.dtype.itemsize < 8 or not ((sizes > 0) & (sizes < 1e-120)).any()


class Rows:
    """What dense and sparse data share. `spreads` are about the `centres`, which may be 0."""

    def __init__(self, shape: tuple[int, int], weights: Floats | None, centred: bool) -> None:
        self.shape, self.centred = shape, centred
        self.shares = (
            np.full(shape[0], 1 / shape[0]) if weights is None else weights / weights.sum()
        )
        self.roots = np.sqrt(self.shares)
        self.centres = self.spreads = self.factors = np.empty(0)

    def project(self, R: Floats) -> Floats:
        """Centre a weighted vector, or each row of a matrix of them."""
        return R - (R @ self.roots)[..., None] * self.roots if self.centred else R

    def transposed_times(self, R: Floats) -> Floats:
        """`R A`: (k, n) to (k, p)."""
        raise NotImplementedError

    def columns(self, columns: Ints) -> Floats:
        """Some columns of A, a row for each."""
        raise NotImplementedError

    def kernel(self) -> Floats:
        """`A A'`, perhaps before its centring."""
        raise NotImplementedError


class DenseRows(Rows):
    def __init__(
        self,
        X: Matrix,
        weights: Floats | None,
        centred: bool,
        standardize: bool,
        n_jobs: int | None,
    ) -> None:
        super().__init__(X.shape, weights, centred)
        self.X, self.n_jobs = X, n_jobs
        with Workers(n_jobs) as workers:
            self._design = DenseDesign(X, weights, centred, workers)
            (self.centres,), (self.spreads,) = self._design.column_moments(self.shares[None])
        self.factors = inverse_scales(self.spreads, standardize)

    def transposed_times(self, R: Floats) -> Floats:
        products = np.empty((len(R), self.shape[1]))
        with Workers(self.n_jobs) as self._design.workers:
            self._design.transposed_times(self.project(R) * self.roots, products)
        products *= self.factors
        return products

    def columns(self, columns: Ints) -> Floats:
        return self.project(self._strip(columns).T * self.roots)

    def kernel(self) -> Floats:
        n, p = self.shape
        width = max(_STRIP_CELLS // n, 2 * n)

        def add_up(starts: range) -> Floats:
            strips = (self._strip(slice(j, j + width)) for j in starts if not workers.failed)
            return reduce(operator.iadd, (strip @ strip.T for strip in strips), np.zeros((n, n)))

        with Workers(self.n_jobs) as workers:
            runs = workers.free if n * p > _STRIP_CELLS else 1
            width = -(-p // (runs * -(-p // (runs * width))))  # the same work for each thread
            parts = workers.map(
                add_up, [range(run * width, p, runs * width) for run in range(runs)]
            )
        kernel = reduce(operator.iadd, parts)
        kernel *= self.roots
        kernel *= self.roots[:, None]
        return kernel

    def _strip(self, columns: slice | Ints) -> Floats:
        strip: Floats = np.subtract(self.X[:, columns], self.centres[columns], dtype=np.float64)
        strip *= self.factors[columns]
        return strip


class SparseRows(Rows):
    @np.errstate(all="ignore")  # callers name the cause of spreads that are not finite
    def __init__(self, X: Sparse, weights: Floats | None, centred: bool, standardize: bool) -> None:
        super().__init__(X.shape, weights, centred)
        X, anchor = anchored(X, self.shares) if centred else (X, np.zeros(X.shape[1]))
        values = X.data * self.roots[X.indices]
        weighted = sp.csc_array((values, X.indices, X.indptr), shape=X.shape)
        squared = sp.csc_array((values * values, X.indices, X.indptr), shape=X.shape)
        drift = self.roots @ weighted * centred
        self.centres = anchor + drift
        self.spreads = np.sqrt(np.maximum(squared.sum(axis=0) - drift**2, 0.0))
        self.factors = inverse_scales(self.spreads, standardize)
        weighted.data *= np.repeat(self.factors, np.diff(X.indptr))
        self.uncentred = weighted

    def transposed_times(self, R: Floats) -> Floats:
        return np.asarray(self.project(R) @ self.uncentred)

    def columns(self, columns: Ints) -> Floats:
        return self.project(self.uncentred[:, columns].toarray().T)

    def kernel(self) -> Floats:
        return sparse_gram(self.uncentred.T)


def rows_of(
    X: Matrix, weights: Floats | None, centred: bool, standardize: bool, n_jobs: int | None
) -> Rows:
    if isinstance(X, np.ndarray):
        return DenseRows(X, weights, centred, standardize, n_jobs)
    return SparseRows(X, weights, centred, standardize)

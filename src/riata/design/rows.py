"""Data in memory as one matrix, `A = sqrt(w) (X - centres) / scales`, which is never formed whole.

The weights sum to 1, so `u = sqrt(w)` has length 1, and centring is the projection `I - u u'`.
"""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import TypeVar, cast

import numpy as np
import scipy.sparse as sp

from riata.arrays import Floats, Ints, Matrix, Sparse
from riata.design.sparse_moments import anchored, sparse_gram
from riata.runtime.threads import Workers

Result = TypeVar("Result")

_STRIP_CELLS = 1 << 18
_CELLS_WORTH_A_THREAD = 1 << 19
_TAME_MEAN = 1e3  # in spreads; larger means are taken off before any product


def inverse_scales(spreads: Floats, standardize: bool) -> Floats:
    """What each column is multiplied by: 0 leaves out one that does not vary."""
    divisors = spreads if standardize else 1.0
    inverses: Floats = np.divide(1, divisors, out=np.zeros(len(spreads)), where=spreads > 0)
    return inverses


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
        self.shape, self.centred, self.weighted = shape, centred, weights is not None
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
    """Reads X in strips of columns. `with_kernel` makes `A A'` in the pass that measures them.

    If `used` lists rows of X, A has only those, and `weights` are theirs.
    """

    def __init__(
        self,
        X: Matrix,
        weights: Floats | None,
        centred: bool,
        standardize: bool,
        n_jobs: int | None,
        with_kernel: bool = False,
        used: Ints | None = None,
    ) -> None:
        super().__init__((len(X if used is None else used), X.shape[1]), weights, centred)
        self.X, self.n_jobs, self.standardize = X, n_jobs, standardize
        self.used = slice(None) if used is None else used
        heaviest = self.shares.argmax() if used is None else used[self.shares.argmax()]
        # Less one of its own rows, a constant column is exactly 0, and no mean dwarfs its spread.
        self.anchor = X[heaviest].astype(np.float64) if centred else np.zeros(X.shape[1])
        self.centres, self.spreads, self.factors = np.zeros((3, X.shape[1]))
        self._kernel = self._measure(with_kernel)
        large = (np.abs(self.centres) / _TAME_MEAN > self.spreads) & (self.spreads > 0)
        self._direct = X.dtype == np.float64 and X.flags.forc and used is None and not large.any()

    def _measure(self, with_kernel: bool) -> Floats | None:
        n = self.shape[0]

        @np.errstate(all="ignore")  # callers name the cause of spreads that are not finite
        def add_up(strips: Iterator[tuple[slice, Floats]]) -> Floats:
            kernel = np.zeros((n, n) if with_kernel else (0, 0))
            for columns, strip in strips:
                drift = self.shares @ strip * self.centred
                if self.weighted:
                    strip *= self.roots[:, None]
                squares = np.einsum("ij,ij->j", strip, strip) / (1 if self.weighted else n)
                self.centres[columns] = self.anchor[columns] + drift
                self.spreads[columns] = np.sqrt(np.maximum(squares - drift * drift, 0.0))
                self.factors[columns] = inverse_scales(self.spreads[columns], self.standardize)
                if with_kernel:
                    if self.standardize:
                        strip *= self.factors[columns]
                    kernel += strip @ strip.T
            return kernel if self.weighted else np.divide(kernel, n, out=kernel)

        parts = self._in_strips(add_up, 2 * n if with_kernel else 8)
        with np.errstate(all="ignore"):
            return reduce(operator.iadd, parts) if with_kernel else None

    def _in_strips(
        self, work: Callable[[Iterator[tuple[slice, Floats]]], Result], least_width: int
    ) -> list[Result]:
        """Give each thread a run of the columns, less their anchors, in one reused buffer."""
        n, p = self.shape
        width = min(max(_STRIP_CELLS // n, least_width), p)

        def strips(first: int, last: int) -> Iterator[tuple[slice, Floats]]:
            by_column = self.X.strides[0] < self.X.strides[1]
            buffer = np.empty(n * min(width, last - first))
            for start in range(first, last, width):
                columns = slice(start, min(start + width, last))
                used = buffer[: n * (columns.stop - start)]
                strip = used.reshape(n, -1, order="F" if by_column else "C")
                if not workers.failed:
                    values = self.X[self.used, columns]
                    yield columns, np.subtract(values, self.anchor[columns], out=strip)

        with Workers(self.n_jobs) as workers:
            runs = min(workers.free, p) if n * p > _CELLS_WORTH_A_THREAD else 1
            return workers.map(
                lambda run: work(strips(p * run // runs, p * (run + 1) // runs)), range(runs)
            )

    def transposed_times(self, R: Floats) -> Floats:
        R = self.project(R) * self.roots  # each row now sums to 0, so any centre will do
        products = np.empty((len(R), self.shape[1]))

        def multiply(strips: Iterator[tuple[slice, Floats]]) -> None:
            for columns, strip in strips:
                products[:, columns] = R @ strip

        if not self._direct:
            self._in_strips(multiply, 8)
        elif len(R) > 2:
            np.matmul(R, self.X, out=products)
        else:  # a matrix product would spend longer on repacking X
            for vector, product in zip(R, products, strict=True):
                np.matmul(vector, self.X, out=product)
        products *= self.factors
        return products

    def columns(self, columns: Ints) -> Floats:
        scaled = (self.X[:, columns][self.used] - self.anchor[columns]) * self.factors[columns]
        return self.project(scaled.T * self.roots)

    def kernel(self) -> Floats:
        kernel, self._kernel = self._kernel, None  # the caller may write to it
        return cast(Floats, self._measure(True)) if kernel is None else kernel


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
        return sparse_gram(self.uncentred.T, np.ones(self.uncentred.shape[1]))


def rows_of(
    X: Matrix,
    weights: Floats | None,
    centred: bool,
    standardize: bool,
    n_jobs: int | None,
    for_kernel: bool = False,
) -> Rows:
    """`for_kernel` leaves out the rows of weight 0, which would make `A A'` singular."""
    used = None
    if for_kernel and weights is not None and not weights.all():
        used = np.flatnonzero(weights)
        weights = weights[used]
    if isinstance(X, np.ndarray):
        return DenseRows(X, weights, centred, standardize, n_jobs, for_kernel, used)
    return SparseRows(X if used is None else sp.csc_array(X[used]), weights, centred, standardize)

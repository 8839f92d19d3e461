"""The triangular factor of weighted, centred columns, built chunk by chunk and merged pairwise.

It keeps twice the digits of the cross-products, which have none left on Filip's polynomial.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
from scipy.linalg import lapack

from riata.arrays import Floats, Ints
from riata.design.chunks import ArrayChunks, Chunk, Chunks
from riata.design.moments import Moments, typical_row
from riata.design.sparse_moments import moments_of, total_moments, usable_rows

_BLOCK_CELLS = 1 << 18
_PANEL = 32
_FEW_ROWS = 200
_LARGEST_INFLATION = 1e4  # of any variance by the other columns, for cross-products to be used
_SMALL, _LARGE = 1e-280, 1e280  # sums of squares outside these have under- or overflowed


def triangularised(rows: Floats) -> Floats:
    """Householder's R of `rows`, which may be overwritten; a trapezoid when they are few."""
    height = min(rows.shape)
    if not height:
        return rows[:0]
    R: Floats = lapack.dgeqrt(min(_PANEL, height), rows, overwrite_a=True)[0][:height]
    R = R if height == len(rows) else R.copy()
    R[:, :height] = np.triu(R[:, :height])  # the reflections are stored below the diagonal
    return R


def column_lengths(matrix: Floats) -> Floats:
    """Euclidean lengths, also where their squares do not fit a float."""
    squares = np.einsum("ij,ij->j", matrix, matrix)
    lengths: Floats = np.sqrt(squares)
    if (extreme := (squares < _SMALL) | (squares > _LARGE)).any():
        lengths[extreme] = np.hypot.reduce(matrix[:, extreme], axis=0, initial=0.0)
    return lengths


@dataclass(frozen=True)
class Triangle:
    """`R'R` is the sum of `w (z - mean)(z - mean)'`, for z the columns of X and then the target.

    R is upper triangular, with no more rows than columns. The mean is `anchor + drift`, as in
    `Moments`, and a constant column of X is exactly 0 in R.
    """

    count: int  # rows of positive weight
    weight: float
    anchor: Floats
    drift: Floats
    R: Floats
    centred: bool = True
    squared: bool = False  # some rows came through their cross-products
    log_weight: float = 0.0  # summed over the rows, for the likelihood

    @property
    def mean(self) -> Floats:
        return self.anchor + self.drift

    def uncentred(self) -> "Triangle":
        """The factor of the columns as they are, for a model with no intercept."""
        R = triangularised(np.vstack([np.sqrt(self.weight) * self.mean, self.R]))
        zeros = np.zeros_like(self.anchor)
        return replace(self, anchor=zeros, drift=zeros, R=R, centred=False)

    def select(self, columns: Ints) -> "Triangle":
        """The factor of these columns alone, in this order."""
        R = triangularised(self.R[:, columns])
        return replace(self, anchor=self.anchor[columns], drift=self.drift[columns], R=R)


def merged(left: Triangle | None, right: Triangle | None) -> Triangle | None:
    """The factor of the rows of both: one more row carries the gap between their means."""
    if left is None or right is None:
        return left or right
    heavy, light = (left, right) if left.weight >= right.weight else (right, left)
    weight = heavy.weight + light.weight
    share = light.weight / weight
    with np.errstate(all="ignore"):
        gap = (light.anchor - heavy.anchor) + (light.drift - heavy.drift)
        R = triangularised(np.vstack([heavy.R, light.R, np.sqrt(heavy.weight * share) * gap]))
        drift = heavy.drift + share * gap
    count, squared = heavy.count + light.count, heavy.squared or light.squared
    log_weight = heavy.log_weight + light.log_weight
    return Triangle(count, weight, heavy.anchor, drift, R, squared=squared, log_weight=log_weight)


def _by_cholesky(moments: Moments) -> Triangle | None:
    """Three to five times faster than reflections, and as good while columns are far apart."""
    squares = moments.cross.diagonal()
    if not ((squares > _SMALL) & (squares < _LARGE)).all():
        return None
    R, failed = lapack.dpotrf(moments.cross.T)
    if failed:
        return None
    inverse = lapack.dtrtri(R)[0]
    if not (np.einsum("ij,ij->i", inverse, inverse) * squares < _LARGEST_INFLATION).all():
        return None
    return Triangle(moments.count, moments.weight, moments.anchor, moments.drift, R, squared=True)


@np.errstate(all="ignore")  # callers name the cause of a factor that is not finite
def reflected(chunk: Chunk) -> Triangle:
    """The factor of one dense block of rows."""
    X = chunk.X
    (n, p), target = X.shape, chunk.target.reshape(len(X), -1)
    weights = np.ones(n) if chunk.weights is None else chunk.weights
    anchor = np.concatenate([typical_row(part, np.arange(n), weights) for part in (X, target)])
    block = np.empty((n, len(anchor)), order="F")
    np.subtract(X, anchor[:p], out=block[:, :p])
    np.subtract(target, anchor[p:], out=block[:, p:])
    weight = float(weights.sum())
    drift = (weights / weight) @ block
    block -= drift
    if chunk.weights is not None:
        block *= np.sqrt(weights)[:, None]
    return Triangle(n, weight, anchor, drift, triangularised(block))


def dense_blocks(chunk: Chunk, least_rows: int) -> Iterator[Chunk]:
    """The rows of positive weight, a few at a time, with X as an array."""
    dense = isinstance(chunk.X, np.ndarray)
    chunk, usable = chunk if dense else replace(chunk, X=chunk.X.tocsr()), usable_rows(chunk)
    step = max(_BLOCK_CELLS // (chunk.X.shape[1] + 1), least_rows)
    for start in range(0, len(usable), step):
        rows = usable[start : start + step]
        unbroken = rows[-1] - rows[0] < len(rows)
        block = chunk.take(slice(rows[0], rows[-1] + 1) if unbroken else rows)
        yield block if dense else replace(block, X=block.X.toarray())


def _summarise(chunk: Chunk, columns: Ints | None, quick: bool) -> Triangle | None:
    chunk = chunk if columns is None else replace(chunk, X=chunk.X[:, columns])
    width, usable = chunk.X.shape[1] + 1, usable_rows(chunk)
    triangle = None
    if quick and len(usable) > max(width, _FEW_ROWS):
        triangle = _by_cholesky(moments_of(chunk, usable))
    triangle = triangle or reduce(merged, map(reflected, dense_blocks(chunk, 8 * width)), None)
    return _with_log_weight(triangle, chunk.weights)


def _with_log_weight(triangle: Triangle | None, weights: Floats | None) -> Triangle | None:
    if triangle is None or weights is None:
        return triangle
    return replace(triangle, log_weight=float(np.log(weights[weights > 0]).sum()))


def triangle_of(
    chunks: Chunks, columns: Ints | None = None, *, centre: bool = True, quick: bool = False
) -> Triangle:
    """The factor of `columns` (by default, all) followed by the target.

    `quick` lets well-conditioned rows go through their cross-products, which costs up to four
    digits. Rows that are not in memory are read once in any case.
    """
    triangle = None
    if quick and columns is None and isinstance(chunks, ArrayChunks):
        quick, (n, p) = False, chunks.whole.X.shape
        if n > max(p + 1, _FEW_ROWS) and (moments := total_moments(chunks)):
            triangle = _with_log_weight(_by_cholesky(moments), chunks.whole.weights)
    triangle = triangle or chunks.reduce(partial(_summarise, columns=columns, quick=quick), merged)
    if triangle is None:
        raise ValueError("sample_weight is 0 for every row")
    return triangle if centre else triangle.uncentred()

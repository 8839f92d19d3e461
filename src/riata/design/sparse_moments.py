"""Centred cross-products of sparse rows, which stay sparse."""

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array, Floats, Ints, Sparse
from riata.design.chunks import ArrayChunks, Chunk, Chunks
from riata.design.moments import Moments, fold_moments, typical_row
from riata.design.products import add_outer, mirror
from riata.runtime.jit import kernel

_BLOCK_CELLS = 1 << 20
_FULL_ROW = 1 / 16  # from this share of entries on, BLAS is faster although it multiplies the zeros


def anchored(X: Sparse, weights: Floats) -> tuple[Sparse, Floats]:
    """A CSC array less a typical value of each column that is mostly filled, and those values.

    No mean then exceeds its column's spread by much, so that centring afterwards cancels nothing.
    """
    pattern = sp.csc_array((np.ones(X.nnz), X.indices, X.indptr), shape=X.shape)
    anchor, full = np.zeros(X.shape[1]), np.flatnonzero(weights @ pattern > weights.sum() / 2)
    if not len(full):
        return X, anchor
    anchor[full] = typical_row(X[:, full].toarray(), np.flatnonzero(weights), weights)
    return sp.csc_array(X - sp.csc_array(weights[:, None] > 0) @ sp.csr_array(anchor[None])), anchor


@kernel
def _add_products(
    starts: Ints, rows: Array, values: Floats, row_starts: Ints, columns: Array, row_values: Floats,
    weights: Floats, out: Floats,
) -> None:  # fmt: skip
    """Add the lower triangle of `A' diag(weights) A`, given A by columns and by sorted rows."""
    ends = row_starts.copy()  # of each row's entries in the columns so far
    for j in range(len(out)):
        target = out[j]
        for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            row = np.uint32(rows[at])
            ends[row] += 1
            if weights[row] > 0:
                factor = weights[row] * values[at]
                for other in range(np.uint64(row_starts[row]), np.uint64(ends[row])):
                    target[np.uint32(columns[other])] += factor * row_values[other]


def _arrays(A: Sparse) -> tuple[Ints, Array, Floats]:
    return (
        np.asarray(A.indptr, np.int64),
        np.asarray(A.indices, np.int32),
        np.asarray(A.data, float),
    )


def sparse_gram(A: Sparse, weights: Floats) -> Floats:
    """`A' diag(weights) A` as an array."""
    by_columns, width = sp.csc_array(A), A.shape[1]
    A = by_columns.tocsr()
    if not A.has_canonical_format:  # the kernel would miss half the products of repeated entries
        A.sum_duplicates()
        by_columns = A.tocsc()
    full = np.diff(A.indptr) > _FULL_ROW * width
    rows, gram = np.flatnonzero(full), np.zeros((width, width))
    _add_products(*_arrays(by_columns), *_arrays(A), weights * ~full, gram)
    mirror(gram, gram, width)
    step = max(_BLOCK_CELLS // width, width)
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        block = A[some].toarray()
        block *= np.sqrt(weights[some])[:, None]
        gram += block.T @ block
    return gram


@np.errstate(all="ignore")  # callers name the cause of sums that are not finite
def moments_of(chunk: Chunk, rows: Ints) -> Moments:
    """`Moments.of`, for sparse X as well."""
    if isinstance(chunk.X, np.ndarray):
        return Moments.of(chunk, rows)
    chunk = chunk if len(rows) == len(chunk.y) else chunk.take(rows)
    weights = np.ones(len(rows)) if chunk.weights is None else chunk.weights
    target = sp.csc_array(chunk.target.reshape(len(rows), -1))
    Z, anchor = anchored(sp.hstack([sp.csc_array(chunk.X), target], format="csc"), weights)
    weight = float(weights.sum())
    drift = weights @ Z / weight
    cross = sparse_gram(Z, weights)
    add_outer(cross, drift, -weight, cross)
    return Moments(len(rows), weight, anchor, drift, cross)


def usable_rows(chunk: Chunk) -> Ints:
    """The rows of positive weight."""
    return np.arange(len(chunk.y)) if chunk.weights is None else np.flatnonzero(chunk.weights)


def total_moments(chunks: Chunks) -> Moments | None:
    """In one pass, the moments of all the rows, dense or sparse; None if none has any weight."""
    if isinstance(chunks, ArrayChunks) and not isinstance(chunks.whole.X, np.ndarray):
        # Pieces would each cost a dense matrix, and save nothing.
        return moments_of(chunks.whole, usable_rows(chunks.whole))
    return fold_moments(chunks).get(0)

"""Chooses how a ridge problem is solved: by the shape of X, and by how many digits it needs."""

import warnings

import numpy as np

from riata.arrays import Floats
from riata.design.chunks import Chunk
from riata.design.rows import SparseRows, rows_of, squares_in_range
from riata.design.sparse_moments import total_moments
from riata.errors import AccuracyWarning
from riata.methods import passes
from riata.methods.data import Data
from riata.methods.ridge_forms import Direct, Dual, Factored, Form, Primal
from riata.methods.ridge_sparse import Iterative
from riata.runtime.threads import blas_threads

LARGEST_SPARSE_SPECTRUM = 6_000  # rows or columns, whichever are fewer; 290 MB of cross-products
_DENSE_ENOUGH = 20_000_000  # cells: a wide sparse X up to this size may have a triangular factor
_LEAST_STEPS = 25  # conjugate gradients are tried where this many cost less than a factor
_UNDERFLOW = 1e-280


def ridge_form(
    data: Data,
    least: float,
    *,
    standardize: bool,
    fit_intercept: bool,
    n_jobs: int | None,
    only: bool = False,
) -> Form:
    """The cheapest form that is accurate for every penalty from `least` up, or `only` for that."""
    form: Form | None = None
    if data.chunks is None:
        form = _in_memory(data, least, only, standardize, fit_intercept, n_jobs)
    elif passes.repeatable(data) and least > 0:
        form = _primal(data, least, only, standardize, fit_intercept, n_jobs)
    if form is not None:
        return form
    triangle = passes.factored(data, n_jobs, quick=True)
    with blas_threads(n_jobs):
        return Factored(triangle, data.n_columns, fit_intercept, standardize)


def column_facts(data: Data, form: Form) -> dict[str, Floats]:
    """A Model's `means` and `scales`, which are about the mean even without an intercept."""
    if form.scaling.centred:
        means, scales = form.scaling.centres, form.scaling.spreads
    else:
        means, scales = form.moments if isinstance(form, Primal) else data.moments
    return {"means": means, "scales": scales}


def _in_memory(
    data: Data, least: float, only: bool, standardize: bool, centred: bool, n_jobs: int | None
) -> Form | None:
    """None where the triangular factor is needed."""
    n, p = data.n_rows, data.n_columns
    size, sparse = min(n, p), not isinstance(data.X, np.ndarray)
    if not sparse and size * size > passes.MOST_FACTOR_CELLS:
        raise ValueError(
            f"X has {n:,} rows and {p:,} columns, so ridge would need "
            f"{size * size * 8 / 1e9:,.1f} GB for their cross-products; the limit is 3.2 GB"
        )
    steps = _affordable_steps(data, size) if sparse else 0
    too_large = sparse and size > LARGEST_SPARSE_SPECTRUM
    iterate = too_large or (only and steps >= _LEAST_STEPS)
    if p < n and not iterate:
        return _primal(data, least, only, standardize, centred, n_jobs)

    passes.check_unused_rows(data)
    rows = rows_of(data.X, data.weights, centred, standardize, n_jobs, for_kernel=True)
    if not squares_in_range(data.X, rows.spreads):
        data.check_finite()
        return None
    target = Chunk(data.X, data.y, offset=data.offset).target
    y = (target if data.weights is None else target[data.weights > 0]).reshape(n, -1)
    weight = float(n if data.weights is None else data.weights.sum())
    if iterate:
        assert isinstance(rows, SparseRows)
        iterative = Iterative(rows, y, weight, n_jobs)
        if too_large or iterative.converges(least, steps):
            return iterative
    if p < n:
        return _primal(data, least, only, standardize, centred, n_jobs)
    with blas_threads(n_jobs):
        return _if_accurate(Dual(rows, y, weight), least, only, sparse and n * p > _DENSE_ENOUGH)


def _if_accurate(dual: Dual, least: float, only: bool, last_resort: bool) -> Dual | None:
    if dual.is_accurate(least, only):
        return dual
    dual.drop_null_space()
    if dual.spectrum.floor <= least:
        return dual
    if not last_resort:
        return None
    message = (
        f"X is sparse and ill-conditioned, so fits with lambda2 < {dual.spectrum.floor:.2g} "
        "may have under 8 correct digits; standardise it, or pass it as a dense array"
    )
    warnings.warn(message, AccuracyWarning, stacklevel=5)
    return dual


def _affordable_steps(data: Data, size: int) -> int:
    """Steps of conjugate gradients that cost as much as the cross-products and their factor."""
    stored, longer = data.X.nnz, max(data.X.shape)
    direct = stored * min(stored / longer, size / 64) * 3 + 30 * size**2 + size**3 / 100
    return int(direct / (2 * stored + 8 * longer + 30_000))


def _primal(
    data: Data, least: float, only: bool, standardize: bool, centred: bool, n_jobs: int | None
) -> Direct | None:
    passes.check_unused_rows(data)
    with passes.chunks_of(data, n_jobs) as chunks:
        moments = total_moments(chunks)
    if moments is None or not np.isfinite(squares := moments.cross.diagonal()).all():
        return None  # the factor either copes, or names the fault
    if ((squares < _UNDERFLOW) & (moments.drift != 0)).any():
        return None
    with blas_threads(n_jobs):
        form = Primal(moments, data.n_columns, centred, standardize)
        return form if form.is_accurate(least, only) else None

"""Ordinary and weighted least squares, with standard errors, tests and intervals."""

from dataclasses import replace
from typing import Any

import numpy as np

from riata.arrays import Floats, Ints
from riata.design.qr import Triangle, column_lengths
from riata.design.rank import Basis, basis_of
from riata.methods import passes
from riata.methods.data import Data, prepare
from riata.methods.least_squares import Fit, Refinement, solved
from riata.methods.ridge_forms import Direct, Factored, Form
from riata.methods.ridge_solve import column_facts, ridge_form
from riata.model.fitted import Model
from riata.model.inference import Inference
from riata.runtime.threads import blas_threads
from riata.tables.inputs import notify
from riata.tables.tidy import counted, listing

_MOST_SPARSE_COLUMNS = 500  # beyond this, the minimum-norm fit is left to ridge's sparse methods


def ols(
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    minimum_norm: bool = False,
    n_jobs: int | None = None,
) -> Model:
    """Least squares, as a Model that also has `std_errors`, `p_values`, `sigma` and `conf_int()`.

    A column that is a combination of earlier ones is aliased: it gets the coefficient 0, and is
    named in a warning and in `statistics["aliased"]`. A category's first level is its baseline.
    `sample_weight` holds precision weights, and `offset` is subtracted from `y`.

    `minimum_norm=True` gives instead the shortest of all the solutions, as scikit-learn does. It
    allows several responses, and gives no inference. `fit_intercept=False` fits through the origin,
    and `n_jobs` limits the threads.
    """
    passes.check_flags(fit_intercept=fit_intercept, minimum_norm=minimum_norm)
    given = {"sample_weight": sample_weight, "offset": offset, "several_outputs": minimum_norm}
    data = prepare(X, y, check_finite=False, chunked=True, n_jobs=n_jobs, **given)
    passes.require_gaussian(data, "ols")
    fit = _minimum_norm if minimum_norm else _with_inference
    with blas_threads(n_jobs):
        return fit(data, bool(fit_intercept), n_jobs)


def _with_inference(data: Data, fit_intercept: bool, n_jobs: int | None) -> Model:
    centred = passes.factored(data, n_jobs, quick=True)
    if len(centred.mean) > data.n_columns + 1:
        raise ValueError("y has several columns, but inference is for one response at a time")
    triangle = centred if fit_intercept else centred.uncentred()
    basis, baselines = _basis_with_baselines(data, triangle)
    (fit,) = _refined(data, triangle, basis, n_jobs, with_root=True)
    p = data.n_columns
    facts = passes.column_facts(centred, p)
    inference = Inference(
        fit.intercept,
        fit.coef(p),
        fit.kept,
        fit.root,
        triangle.mean[:p],
        has_intercept=triangle.centred,
        n_rows=triangle.count,
        total_weight=triangle.weight,
        sum_log_weights=triangle.log_weight,
        residual_length=fit.residual,
        null_length=float(column_lengths(triangle.R[:, p:])[0]),
    )
    statistics = {"rank": len(fit.kept)} | _redundant_names(data, fit.kept, baselines, inference)
    return data.model(
        fit.intercept,
        inference.coef,
        method="ols",
        settings={"fit_intercept": triangle.centred},
        statistics=statistics,
        inference=inference,
        **facts,
    )


def _basis_with_baselines(data: Data, triangle: Triangle) -> tuple[Basis, list[int]]:
    """The levels of a category sum to 1. Its first goes last, to be the one found redundant."""
    p = data.n_columns
    if data.encoding is None or not data.encoding.levels:
        return basis_of(triangle, p), []
    order, firsts = np.arange(p + 1), []
    for source, levels in data.encoding.levels.items():
        span = data.encoding.span(source)
        firsts.append(span.start + int(np.argmax(levels.shares > 0)))
        order[firsts[-1] : span.stop] = np.roll(order[firsts[-1] : span.stop], -1)
    basis = basis_of(triangle.select(order), p)
    return replace(basis, kept=order[basis.kept], X=basis.X[:, np.argsort(order[:p])]), firsts


def _refined(
    data: Data, triangle: Triangle, basis: Basis, n_jobs: int | None, *, with_root: bool
) -> list[Fit]:
    fits = solved(triangle, basis)
    refinement = Refinement(triangle, basis, fits[0].root)
    if not any(map(refinement.is_needed, fits)):
        return fits
    with passes.chunks_of(data, n_jobs) as rows:
        chunks = rows if passes.repeatable(data) else None
        root = refinement.improved_root(fits[0].root, chunks) if with_root else fits[0].root
        return [
            refinement.improved(replace(fit, root=root), chunks, output)
            for output, fit in enumerate(fits)
        ]


def _redundant_names(
    data: Data, kept: Ints, baselines: list[int], inference: Inference
) -> dict[str, list[str]]:
    """Name the columns that got no coefficient, and warn of those that the user may not expect."""
    if len(kept) == data.n_columns:
        return {"aliased": [], "baselines": []}
    names, dropped = data.feature_names, np.ones(data.n_columns, dtype=bool)
    dropped[kept] = False
    baseline_names = [names[column] for column in baselines if dropped[column]]
    dropped[baselines] = False
    aliased = [names[column] for column in np.flatnonzero(dropped).tolist()]
    if aliased:
        advice = "; there are too few rows for them, so consider ridge or fit_path"
        notify(
            f"{counted(len(aliased), 'column')} aliased (constant, or a combination of others)"
            f" and given the coefficient 0: {listing(aliased)}"
            + (advice if inference.df_residual == 0 else "")
        )
    return {"aliased": aliased, "baselines": baseline_names}


def _minimum_norm(data: Data, fit_intercept: bool, n_jobs: int | None) -> Model:
    """Ridge's limit as its penalty vanishes; but a unique solution is refined like any other."""
    form: Form | None = None
    if data.chunks is None and (
        data.n_columns >= data.n_rows
        or (not isinstance(data.X, np.ndarray) and data.n_columns > _MOST_SPARSE_COLUMNS)
    ):
        options = {"standardize": False, "only": not isinstance(data.X, np.ndarray)}
        form = ridge_form(data, 0.0, fit_intercept=fit_intercept, n_jobs=n_jobs, **options)
    else:
        centred = passes.factored(data, n_jobs, quick=True)
        triangle, p = centred if fit_intercept else centred.uncentred(), data.n_columns
        basis, facts = basis_of(triangle, p), passes.column_facts(centred, p)
        if len(basis.kept) < p:
            form = Factored(centred, p, fit_intercept, False)

    values = None
    if form is None:
        fits = _refined(data, triangle, basis, n_jobs, with_root=False)
        intercepts = np.array([fit.intercept for fit in fits])
        coefs = np.array([fit.slopes for fit in fits])
        values = _singular_values(basis.X)
    else:
        (intercepts,), (coefs,), _ = form.solve(np.zeros(1))
        facts = column_facts(data, form)
        if isinstance(form, Direct) and form.cholesky is None:
            values = np.sqrt(form.scaling.weight * form.spectrum.values[::-1])
    statistics: dict[str, Any] = {}
    if values is not None:
        zeros = [0.0] * (min(data.n_rows, data.n_columns) - len(values))
        statistics = {"rank": len(values), "singular_values": values.tolist() + zeros}
    one = passes.has_one_response(data, len(intercepts))
    return data.model(
        intercepts[0] if one else intercepts,
        coefs[0] if one else coefs,
        method="ols",
        settings={"fit_intercept": fit_intercept, "minimum_norm": True},
        statistics=statistics,
        **facts,
    )


def _singular_values(R: Floats) -> Floats:
    """Descending. Eigenvalues take half the time, and serve while the values are close."""
    scaled = R / (unit := np.abs(R).max())
    squares = np.linalg.eigvalsh(scaled.T @ scaled)[::-1]
    close = squares[-1] > 1e-6 * squares[0]
    return np.asarray(unit * np.sqrt(squares) if close else np.linalg.svd(R, compute_uv=False))

"""Ridge regression: one fit, or a whole path with exact leave-one-out errors."""

import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riata.arrays import Floats
from riata.methods import passes
from riata.methods.data import Data, prepare
from riata.methods.options import MOST_LAMBDAS, checked_lambdas, number, whole_number
from riata.methods.ridge_forms import Direct, Dual, Form
from riata.methods.ridge_loo import Condensed, LeaveOneOut, generalised_errors, weighted_squares
from riata.methods.ridge_solve import column_facts, ridge_form
from riata.methods.ridge_sparse import FOLDS, Iterative
from riata.model.fitted import Model, add_offset
from riata.model.product import product
from riata.runtime.threads import blas_threads
from riata.tables.batches import is_batched, map_batches
from riata.tables.tidy import Table


def ridge(
    X: Any,
    y: Any = None,
    lambda2: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
) -> Model:
    """Minimise `mean squared error + lambda2 |b|^2`, with b on columns of variance 1.

    `lambda2=None` chooses the penalty by exact leave-one-out, and a list chooses among its values;
    0 gives the shortest least-squares solution. `y` may have a column for each response.
    `sample_weight` weights the mean, and `offset` is subtracted from `y`. With `standardize=False`
    the penalty acts on the columns as they are, and `lambda2` is scikit-learn's `alpha / n`.
    `fit_intercept=False` fits through the origin, and `n_jobs` limits the threads.
    """
    data, options = _prepared(X, y, sample_weight, offset, standardize, fit_intercept, n_jobs)
    if lambda2 is None or np.ndim(lambda2):
        return ridge_path(data, None, lambda2, **options).best()
    l2 = number(lambda2, "lambda2")
    return _model(data, ridge_form(data, l2, only=True, **options), l2, options, {})


def ridge_path(
    X: Any,
    y: Any = None,
    lambda2: Any = None,
    *,
    n_lambdas: int = 100,
    sample_weight: Any = None,
    offset: Any = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
) -> "RidgePath":
    """Ridge at many penalties from one factorisation, with the leave-one-out error of each.

    `lambda2` lists them. By default `n_lambdas` of them run from nearly the null model to nearly
    least squares. The other arguments are those of `ridge`.
    """
    data, options = _prepared(X, y, sample_weight, offset, standardize, fit_intercept, n_jobs)
    count = whole_number(n_lambdas, "n_lambdas", 2, MOST_LAMBDAS)
    grid = None if lambda2 is None else _checked_penalties(lambda2)
    form = ridge_form(data, 0.0 if grid is None else float(grid[-1]), **options)
    if form.scaling.count < 2:
        raise ValueError("X has 1 sample, and leave-one-out needs 2; give lambda2 as a number")
    if isinstance(form, Iterative):
        penalties = form.grid(count) if grid is None else grid
        errors = form.held_out_errors(penalties, whole=grid is not None)
        unknown = np.full(len(errors), np.nan)
        name = f"{FOLDS}-fold cross-validation"
        return RidgePath(
            data, penalties[: len(errors)], errors, unknown, unknown, name, form, options
        )

    assert isinstance(form, Direct)
    if grid is None:
        values = form.spectrum.values if len(form.spectrum.values) else np.ones(1)
        grid = np.geomspace(1e3 * values[-1], 1e-6 * values[0], count)
    df, gcv = form.spectrum.degrees_of_freedom(grid), generalised_errors(form, grid)
    if not passes.repeatable(data):
        errors = np.full((len(grid), len(form.scaling.y_centres)), np.nan)
        return RidgePath(data, grid, errors, gcv, df, "GCV", form, options)
    errors = _leave_one_out_errors(data, form, grid, n_jobs)
    return RidgePath(data, grid, errors, gcv, df, "leave-one-out", form, options)


@dataclass(eq=False, repr=False)
class RidgePath:
    """Ridge fits from the largest penalty down. `df` counts the slopes, and not the intercept.

    `validation` says what `best()` goes by. It is "leave-one-out" but in two cases: rows that can
    be read only once have no `loo`, and for very large sparse X `loo` is estimated by tenfold CV.
    """

    data: Data
    lambda2: Floats
    loo_by_output: Floats
    gcv: Floats
    df: Floats
    validation: str
    _form: Form
    _options: dict[str, Any]

    @property
    def loo(self) -> Floats:
        """The weighted mean squared error of predicting each row from the others."""
        return np.asarray(self.loo_by_output.mean(axis=1))

    @property
    def null_gcv(self) -> float:
        """The limit of `gcv` as the penalty grows, which without weights is that of `loo` too."""
        scaling = self._form.scaling
        return float(np.mean(scaling.y_spreads**2) / (1 - scaling.centred / scaling.count) ** 2)

    @cached_property
    def _solutions(self) -> tuple[Floats, Floats, Floats]:
        self.data.require_intact()
        with blas_threads(self._options["n_jobs"]):
            return self._form.solve(self.lambda2)

    def _shaped(self, values: Floats) -> Floats:
        return values[:, 0] if passes.has_one_response(self.data, values.shape[1]) else values

    @property
    def intercepts(self) -> Floats:
        """(k,), or (k, outputs)."""
        return self._shaped(self._solutions[0])

    @property
    def coefs(self) -> Floats:
        """(k, p), or (k, outputs, p), in the user's units."""
        return self._shaped(self._solutions[1])

    @property
    def kkt(self) -> Floats:
        return self._solutions[2]

    def at(self, lambda2: float) -> Model:
        """The exact fit at any penalty, on the grid or not."""
        return self._at(number(lambda2, "lambda2"), {})

    def best(self, rule: str | None = None) -> Model:
        """The fit with the least "loo" or "gcv"; by default, whichever `validation` names."""
        rule = ("gcv" if self.validation == "GCV" else "loo") if rule is None else rule
        if rule not in ("loo", "gcv"):
            raise ValueError(f"rule must be 'loo' or 'gcv', not {rule!r}")
        errors = self.loo if rule == "loo" else self.gcv
        if np.isnan(errors).all():
            raise ValueError(f"rule {rule!r} is not known for this data, only {self.validation}")
        index = int(np.nanargmin(errors))
        known = {"loo": float(self.loo[index]), "gcv": float(self.gcv[index])}
        statistics = {name: value for name, value in known.items() if np.isfinite(value)}
        chosen_by = {"chosen_by": self.validation if rule == "loo" else "GCV"}
        return self._at(float(self.lambda2[index]), chosen_by | statistics)

    def _at(self, l2: float, statistics: dict[str, Any]) -> Model:
        self.data.require_intact()
        form = self._form
        if isinstance(form, Direct) and l2 < min(form.spectrum.floor, self.lambda2[-1]):
            form = ridge_form(self.data, l2, **self._options)
        if isinstance(form, Direct):
            statistics["df"] = float(form.spectrum.degrees_of_freedom(np.array([l2]))[0])
        return _model(self.data, form, l2, self._options, statistics)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """(n, k), or (n, k, outputs)."""
        if is_batched(X):
            return map_batches(self.predict, X, offset)  # type: ignore[no-any-return]
        return self._predict(self.data.matrix(X), offset, self.data.offset is not None)

    def _predict(self, X: Any, offset: Any, needed: bool) -> Floats:
        intercepts, coefs, _ = self._solutions
        eta = product(X, coefs.reshape(-1, coefs.shape[-1]).T).reshape(-1, *intercepts.shape)
        eta += intercepts + add_offset(np.zeros_like(eta[:, 0]), offset, needed)[:, None]
        return eta[..., 0] if self.coefs.ndim == 2 else eta

    def loo_residuals(self) -> Floats:
        """For each row, y less its prediction from the other rows: (n, k, outputs)."""
        data, form = self.data, self._form
        if data.chunks is not None or not isinstance(form, Direct):
            raise ValueError("leave-one-out residuals need X in memory, and small enough to factor")
        data.require_intact()
        formula, whole = LeaveOneOut.of(form, self.lambda2), passes.whole_chunk(data)
        blocks = formula.of_dual(form) if isinstance(form, Dual) else formula.blocks(whole)
        residuals = np.concatenate([block for _, block in blocks])
        if formula.least_room and np.isnan(residuals).any():
            rows = formula.condensed(whole)
            residuals[rows.places] = formula.carefully(rows)
        if data.weights is None or len(residuals) == len(data.y):
            return residuals
        # The rows of weight 0 were left out, and no fit changes without one of them.
        predicted = self._predict(data.X, None, False).reshape(-1, *residuals.shape[1:])
        every_row = whole.target.reshape(len(data.y), 1, -1) - predicted
        every_row[data.weights > 0] = residuals
        return every_row

    def table(self) -> Table:
        return Table({"lambda2": self.lambda2, "df": self.df, "loo": self.loo, "gcv": self.gcv})

    def plot(self, ax: Any = None, *, coefficients: bool = False) -> Any:
        """The error against the penalty or, with `coefficients`, the first response's slopes."""
        from riata import plots

        axis: dict[str, Any] = {"xlabel": "lambda2", "log_x": True, "ax": ax}
        errors = self.gcv if self.validation == "GCV" else self.loo
        best = int(np.nanargmin(errors))
        if not coefficients:
            return plots.cv_curve(
                self.lambda2, errors, best=best, ylabel=f"{self.validation} error", **axis
            )
        coefs, names = self._solutions[1][:, 0], self.data.names
        axis |= {"scales": self._form.scaling.spreads, "marks": {"min": self.lambda2[best]}}
        return plots.coefficient_paths(self.lambda2, coefs, names, **axis)

    def __repr__(self) -> str:
        first, last = self.lambda2[[0, -1]]
        return f"<riata.RidgePath: {len(self.lambda2)} penalties, {first:.4g} to {last:.4g}>"


def _prepared(
    X: Any,
    y: Any,
    weights: Any,
    offset: Any,
    standardize: bool,
    intercept: bool,
    n_jobs: int | None,
) -> tuple[Data, dict[str, Any]]:
    passes.check_flags(standardize=standardize, fit_intercept=intercept)
    given = {"sample_weight": weights, "offset": offset, "several_outputs": True}
    data = prepare(X, y, check_finite=False, chunked=True, n_jobs=n_jobs, **given)
    passes.require_gaussian(data, "ridge")
    return data, {
        "standardize": bool(standardize),
        "fit_intercept": bool(intercept),
        "n_jobs": n_jobs,
    }


def _checked_penalties(given: Any) -> Floats:
    try:
        return checked_lambdas(given)
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("lambdas", "lambda2", 1)) from None


def _leave_one_out_errors(data: Data, form: Direct, l2: Floats, n_jobs: int | None) -> Floats:
    formula = LeaveOneOut.of(form, l2)
    if isinstance(form, Dual):
        with blas_threads(n_jobs):
            return weighted_squares(formula.of_dual(form))
    with passes.chunks_of(data, n_jobs) as chunks:
        errors: Floats = chunks.reduce(formula.errors, operator.add)
        if not np.isnan(errors).any():
            return errors
        rows: Condensed = chunks.reduce(formula.condensed, operator.add)
    with blas_threads(n_jobs):
        return rows.errors + weighted_squares([(rows.shares, formula.carefully(rows))])


def _model(
    data: Data, form: Form, l2: float, options: dict[str, Any], statistics: dict[str, Any]
) -> Model:
    with blas_threads(options["n_jobs"]):
        (intercepts,), (coefs,), (kkt,) = form.solve(np.array([l2]))
    one = passes.has_one_response(data, len(intercepts))
    return data.model(
        intercepts[0] if one else intercepts,
        coefs[0] if one else coefs,
        method="ridge",
        settings={"lambda2": l2}
        | {name: options[name] for name in ("standardize", "fit_intercept")},
        statistics=statistics | {"kkt": float(kkt)},
        **column_facts(data, form),
    )

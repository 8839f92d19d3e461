"""The lasso and the elastic net along a grid of penalties."""

from typing import Any

from riata.arrays import Floats
from riata.methods.data import prepare
from riata.methods.fitter import Fitter, warn_of_misses
from riata.methods.options import (
    MOST_LAMBDAS,
    Options,
    checked_lambdas,
    checked_options,
    whole_number,
)
from riata.methods.solutions import Path as Path
from riata.runtime.progress import Progress, ProgressOption
from riata.runtime.threads import Workers
from riata.solver.problem import Fits


def path_of(fitter: Fitter, options: Options, lambdas: Floats, fits: Fits) -> Path:
    """The path of all the rows, which `max_features` may have ended early."""
    if not len(fits):
        raise ValueError(
            f"max_features is {options.max_features}, but even the largest lambda keeps more"
        )
    return Path(fitter.data, options, lambdas[: len(fits)], fits, fitter.moments)


def fit_path(
    X: Any,
    y: Any = None,
    family: str = "gaussian",
    l1_ratio: float | None = 1.0,
    lambdas: Any = None,
    n_jobs: int | None = None,
    *,
    lambda2: float | None = None,
    corrected: bool = False,
    n_lambdas: int = 100,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    lower: Any = None,
    upper: Any = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    max_features: int | None = None,
    tol: float = 1e-7,
    progress: ProgressOption = None,
) -> Path:
    """Minimise the weighted mean loss plus `sum v_j (l1 |b_j| + l2 / 2 b_j^2)` at each lambda.

    X: an array, a sparse matrix or a table; or batches of rows, files or a Dask collection.
    y: the response, or the name of its column in a table.
    family: "gaussian", "binomial", "multinomial" or "poisson".
    l1_ratio: `l1 = l1_ratio lambda` and `l2 = (1 - l1_ratio) lambda`; 1 is the lasso, 0 is ridge.
    lambdas: by default `n_lambdas` geometric points down from where the first column enters.
    n_jobs: threads; None uses every core that the process may.
    lambda2: in place of `l1_ratio`, holds l2 at this value while `l1 = lambda`.
    corrected: multiply the slopes by `1 + l2`, as Zou and Hastie do.
    sample_weight, offset: for each row. A model fitted with an offset needs one to predict.
    penalty_factor: v, in column order or by name; 0 is unpenalised and `inf` leaves a column out.
    lower, upper: bounds on the coefficients, in the columns' own units.
    standardize: penalise columns scaled to variance 1. Results are always in their own units.
    max_features: end the path before the first point that keeps more columns.
    tol: the largest violation of the optimality conditions to accept.
    progress: True, False, or a function of the share done; None shows it when work is long.
    """
    given = {"family": family, "sample_weight": sample_weight, "offset": offset}
    data = prepare(X, y, check_finite=False, chunked=True, n_jobs=n_jobs, **given)
    options = checked_options(
        data.family,
        l1_ratio,
        lambda2,
        corrected=corrected,
        standardize=standardize,
        fit_intercept=fit_intercept,
        max_features=max_features,
        tol=tol,
        n_jobs=n_jobs,
    )
    grid = None if lambdas is None else checked_lambdas(lambdas)
    count = whole_number(n_lambdas, "n_lambdas", 1, MOST_LAMBDAS) if grid is None else len(grid)
    with Workers(n_jobs) as workers, Progress(progress, "fitting", count) as meter:
        fitter = Fitter(data, fit_intercept, workers, count)
        options = options.with_columns(data, penalty_factor, lower, upper)
        grid = fitter.grid(options, count) if grid is None else grid
        (fits,) = fitter.solve([options.problem(grid, data.family)], meter.advance)
    warn_of_misses(fits.missed, fits.kkt, grid)
    return path_of(fitter, options, grid, fits)

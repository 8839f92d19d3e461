"""LARS-EN (Zou and Hastie, 2005): the exact piecewise-linear path of the elastic net."""

from dataclasses import replace
from typing import Any

from riata.methods import response
from riata.methods.data import Data, prepare
from riata.methods.knots import KKT_BOUND, Knots, full_norm, trace_all
from riata.methods.options import Options, checked_options, number, whole_number
from riata.runtime.progress import Progress, ProgressOption
from riata.solver.lars import LarsProblem


def lars_en(
    X: Any,
    y: Any = None,
    lambda2: float = 0.0,
    *,
    max_steps: int | None = None,
    max_features: int | None = None,
    max_fraction: float | None = None,
    min_l1: float = 0.0,
    corrected: bool | None = None,
    positive: bool = False,
    screen: int | None = None,
    classify: bool | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
    progress: ProgressOption = None,
) -> Knots:
    """Every knot of the elastic net's path at a fixed `lambda2`; with 0, of the lasso's.

    The path runs from the null model to `lambda1 = 0`, unless it first takes `max_steps`, would
    keep more than `max_features` columns, passes `max_fraction`, or reaches `min_l1`.
    `corrected` slopes are `1 + lambda2` times the naive ones: the default wherever columns are
    standardised. `positive` allows no negative slope. `screen` uses only that many columns, those
    with the largest t statistics. `classify` codes two labels as 0 and 1, and predicts by cutting
    at 0.5; text labels need not ask for it.
    """
    data = squared_loss_data(
        X, y, classify, sample_weight=sample_weight, offset=offset, n_jobs=n_jobs
    )
    options = lars_options(lambda2, corrected, standardize, fit_intercept, max_features, n_jobs)
    problem = replace(
        lars_problem(options, max_steps, screen),
        positive=bool(positive),
        min_l1=number(min_l1, "min_l1"),
    )
    if max_fraction is not None:
        share = number(max_fraction, "max_fraction", 1.0)
        problem = replace(problem, max_norm=share * full_norm(data, options, problem))
    width = min(data.n_columns, data.n_rows if problem.l2 == 0 else data.n_columns)
    with Progress(progress, "LARS-EN", max_steps or max_features or screen or width) as bar:
        return Knots(data, options, problem, trace_all(data, options, problem, bar.advance))


def squared_loss_data(X: Any, y: Any, classify: bool | None, **given: Any) -> Data:
    """Data of one response: numbers, or two classes coded as 0 and 1."""
    try:
        data = prepare(X, y, two_classes=bool(classify), check_finite=False, **given)
    except ValueError as not_numbers:
        if classify is not None:
            raise
        try:
            data = prepare(X, y, two_classes=True, check_finite=False, **given)
        except (TypeError, ValueError):
            raise not_numbers from None
        if data.classes is None or data.classes.dtype.kind != "U":
            raise
    if data.chunks is not None:
        raise TypeError("X must be an array or a table in memory for this method")
    if data.family == "binomial" and data.offset is None:
        data = replace(data, family="gaussian")
    if data.family != "gaussian" or data.y.ndim != 1:
        raise ValueError("y must be one column of numbers, or of two classes, for this method")
    if classify and data.classes is None:
        used = slice(None) if data.weights is None else data.weights > 0
        coded, classes = response.coded_classes(data.y, "gaussian", used)
        data = replace(data, y=coded, classes=classes)
    return data


def lars_options(
    lambda2: Any,
    corrected: bool | None,
    standardize: bool,
    fit_intercept: bool,
    max_features: int | None,
    n_jobs: int | None,
) -> Options:
    return checked_options(
        "gaussian",
        None,
        number(lambda2, "lambda2"),
        corrected=bool(standardize) if corrected is None else corrected,
        standardize=standardize,
        fit_intercept=fit_intercept,
        max_features=max_features,
        tol=KKT_BOUND,
        n_jobs=n_jobs,
    )


def lars_problem(options: Options, max_steps: int | None, screen: int | None) -> LarsProblem:
    return LarsProblem(
        options.lambda2 or 0.0,
        options.standardize,
        screen=None if screen is None else whole_number(screen, "screen", 1),
        max_steps=None if max_steps is None else whole_number(max_steps, "max_steps", 0),
        max_features=options.max_features,
    )

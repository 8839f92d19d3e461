"""Chooses the penalty of a path, and its mixture, by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np

from riata.arrays import Floats
from riata.methods.fitter import Report, warn_of_misses
from riata.methods.options import Options
from riata.methods.path import path_of
from riata.runtime.progress import ProgressOption
from riata.runtime.threads import Workers
from riata.selection.curves import CrossValidation as CrossValidation
from riata.selection.curves import Curve
from riata.selection.folds import DEFAULT_SEED
from riata.selection.metrics import summarise
from riata.selection.request import Request
from riata.selection.validation import Validator
from riata.solver.problem import Fits, Problem


def cv_path(
    X: Any,
    y: Any = None,
    family: str = "gaussian",
    l1_ratio: Any = 1.0,
    lambdas: Any = None,
    n_jobs: int | None = None,
    *,
    cv: Any = 10,
    groups: Any = None,
    metric: str | None = None,
    seed: int = DEFAULT_SEED,
    lambda2: Any = None,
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
) -> CrossValidation:
    """Fit a path as `fit_path` does, and score each lambda on rows held out from its own fit.

    l1_ratio, lambda2: either may be a list of mixtures, which are scored on the same folds.
    lambdas: one grid, or one for each mixture. An automatic grid grows while the error still falls.
    cv: a number of folds, a fold label for each row, (train, test) pairs, a scikit-learn splitter,
        or "alo" for approximate leave-one-out.
    groups: a label for each row; rows with the same one stay in the same fold.
    metric: "deviance" (the default), "mse", "mae", "misclassification" or "auc".
    seed: decides which rows go to which fold.
    """
    request = Request.checked(locals())
    if request.approximate:
        from riata.selection.alo import leave_one_out

        return leave_one_out(request)
    with Workers(n_jobs) as workers:
        validator = request.validator(workers)
        with request.meter(validator.count + 1) as meter:
            return cross_validate(validator, request, meter.advance)


def request_for(method: str, X: Any, y: Any, options: dict[str, Any]) -> Request:
    """The checked arguments of a `method` that takes `cv_path`'s options and needs folds."""
    try:
        arguments = signature(cv_path).bind(X, y, **options)
    except TypeError as error:
        raise TypeError(f"{method}() {error}") from None
    arguments.apply_defaults()
    request = Request.checked(arguments.arguments, chunked=False)
    if request.approximate:
        raise ValueError(f"cv='alo' is only for cv_path; {method} needs folds")
    if request.mixtures[0].corrected:
        raise ValueError(f"corrected=True is not for {method}, which undoes shrinkage its own way")
    return request


@dataclass
class _Search:
    """One mixture's solutions so far: on all the rows, and in each fold from the null on."""

    options: Options
    lambdas: Floats
    ahead: Floats  # the lambdas to solve next
    fits: list[Fits]
    scores: Floats


def cross_validate(
    validator: Validator,
    request: Request,
    report: Report,
    plans: list[tuple[Options, Floats]] | None = None,
    in_folds: Callable[[Problem], list[Problem]] | None = None,
) -> CrossValidation:
    """Score each mixture's options from its first lambdas on; `plans` stand in for the request's.

    `in_folds` turns the problem on all the rows into that of each fold.
    """
    none, plans = np.empty((validator.count, 0)), plans or request.plans(validator.fitter)
    searches = [_Search(options, grid[:0], grid, [], none) for options, grid in plans]
    while going := [search for search in searches if len(search.ahead)]:
        _advance(validator, going, in_folds or validator.in_folds, report)
        for search in going:
            if len(search.ahead):  # else max_features has ended it
                search.ahead = request.further(_curve(validator, search))
    for search in searches:
        whole, *folds = search.fits
        warn_of_misses(whole.missed, whole.kkt, search.lambdas)
        missed, kkt = (
            np.any([f.missed[1:] for f in folds], axis=0),
            np.max([f.kkt[1:] for f in folds], axis=0),
        )
        warn_of_misses(missed, kkt, search.lambdas, " in some fold")
    null_error = float(summarise(searches[0].scores[:, :1], validator.weights)[0][0])
    return CrossValidation(
        tuple(_curve(validator, s) for s in searches), null_error, validator.folds
    )


def _advance(
    validator: Validator,
    searches: list[_Search],
    in_folds: Callable[[Problem], list[Problem]],
    report: Report,
) -> None:
    """Solve and score the lambdas ahead of each search, all in one batch."""
    family, size = validator.data.family, validator.count + 1

    def problems(search: _Search) -> list[Problem]:
        whole = search.options.problem(search.ahead, family)
        if not search.fits:
            return [whole, *in_folds(replace(whole, with_null=True))]
        pairs = zip([whole, *in_folds(whole)], search.fits, strict=True)
        return [replace(problem, start=fits[-1:]) for problem, fits in pairs]

    if searches[0].options.max_features is None:
        solved = validator.solve([p for search in searches for p in problems(search)], report)
        batches = [solved[start : start + size] for start in range(0, len(solved), size)]
    else:  # the path on all the rows says where the folds may stop
        wholes = validator.solve([problems(search)[0] for search in searches], report)
        for search, whole in zip(searches, wholes, strict=True):
            if not search.fits:
                path_of(validator.fitter, search.options, search.ahead, whole)
            search.ahead = search.ahead[: len(whole)]
        wholes, searches = [w for w in wholes if len(w)], [s for s in searches if len(s.ahead)]
        folds = iter(validator.solve([p for s in searches for p in problems(s)[1:]], report))
        batches = [[whole, *(next(folds) for _ in range(size - 1))] for whole in wholes]
    for search, new in zip(searches, batches, strict=True):
        scores = validator.score(_as_scored(search.options, new[1:]))
        search.scores = np.concatenate([search.scores, scores], axis=1)
        search.lambdas = np.concatenate([search.lambdas, search.ahead])
        search.fits = (
            [a.followed_by(b) for a, b in zip(search.fits, new, strict=True)]
            if search.fits
            else new
        )


def _as_scored(options: Options, by_fold: list[Fits]) -> list[Fits]:
    return [fits.corrected() if options.corrected else fits for fits in by_fold]


def _curve(validator: Validator, search: _Search) -> Curve:
    path = path_of(validator.fitter, search.options, search.lambdas, search.fits[0])
    folds = _as_scored(search.options, [fits[1:] for fits in search.fits[1:]])
    return Curve(path, validator.metric, search.scores[:, 1:], validator.weights, tuple(folds))

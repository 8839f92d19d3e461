"""Chooses the penalty of a path, and its mixture, by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata.arrays import Floats
from riata.methods.data import prepare
from riata.methods.fitter import Report, warn_of_misses
from riata.methods.options import (
    MOST_LAMBDAS,
    Options,
    checked_lambdas,
    checked_options,
    whole_number,
)
from riata.methods.path import path_of
from riata.runtime.progress import Progress, ProgressOption
from riata.runtime.threads import Workers
from riata.selection.curves import CrossValidation as CrossValidation
from riata.selection.curves import Curve
from riata.selection.folds import DEFAULT_SEED
from riata.selection.metrics import get_metric, summarise
from riata.selection.validation import Validator
from riata.solver.problem import Fits, Problem

_DEEPEST = 1e-10  # of the largest lambda: no automatic grid is extended further
_WORTHWHILE_FALL = 0.01  # in the error, over the grid's last decade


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
    given = {"family": family, "sample_weight": sample_weight, "offset": offset}
    data = prepare(X, y, check_finite=False, chunked=True, **given)  # type: ignore[arg-type]
    mixtures = [
        checked_options(
            data.family,
            ratio,
            fixed,
            corrected=corrected,
            standardize=standardize,
            fit_intercept=fit_intercept,
            max_features=max_features,
            tol=tol,
            n_jobs=n_jobs,
        )
        for ratio in _listed(l1_ratio, "l1_ratio")
        for fixed in _listed(lambda2, "lambda2")
    ]
    grids = None if lambdas is None else _grids(lambdas, len(mixtures))
    count = len(grids[0]) if grids else whole_number(n_lambdas, "n_lambdas", 1, MOST_LAMBDAS)
    scoring = get_metric(metric, data.family)
    with Workers(n_jobs) as workers:
        validator = Validator(
            data, cv, groups, seed, scoring, fit_intercept, workers, count * len(mixtures)
        )
        penalty = mixtures[0].with_columns(data, penalty_factor, lower, upper).penalty
        mixtures = [replace(options, penalty=penalty) for options in mixtures]
        return cross_validate(validator, mixtures, grids, count, progress)


def _listed(values: Any, name: str) -> list[Any]:
    listed = list(values) if np.ndim(values) else [values]
    if not listed:
        raise ValueError(f"{name} is an empty list")
    return listed


def _grids(lambdas: Any, mixtures: int) -> list[Floats]:
    if (
        not isinstance(lambdas, list | tuple | np.ndarray)
        or not len(lambdas)
        or not np.ndim(lambdas[0])
    ):
        return [checked_lambdas(lambdas)] * mixtures
    if len(lambdas) != mixtures:
        raise ValueError(f"lambdas holds {len(lambdas)} grids, but there are {mixtures} mixtures")
    return [checked_lambdas(grid) for grid in lambdas]


@dataclass
class _Search:
    """One mixture's solutions so far: on all the rows and in each fold, the latter from the null."""

    options: Options
    lambdas: Floats
    ahead: Floats  # the lambdas to solve next
    fits: list[Fits]
    scores: Floats


def cross_validate(
    validator: Validator,
    mixtures: list[Options],
    grids: list[Floats] | None,
    count: int,
    progress: ProgressOption = None,
    in_folds: Callable[[Problem], list[Problem]] | None = None,
) -> CrossValidation:
    """Score each mixture on its grid, or on an automatic one of `count` points.

    `in_folds` turns the problem on all the rows into that of each fold.
    """
    fitter, none = validator.fitter, np.empty((validator.count, 0))
    chosen = grids or [fitter.grid(options, count) for options in mixtures]
    searches = [
        _Search(o, grid[:0], grid, [], none) for o, grid in zip(mixtures, chosen, strict=True)
    ]
    total = sum(map(len, chosen)) * (validator.count + 1)
    with Progress(progress, "cross-validating", total) as meter:
        while going := [search for search in searches if len(search.ahead)]:
            _advance(validator, going, in_folds or validator.in_folds, meter.advance)
            for search in going:
                finished = grids is not None or len(search.lambdas) < count or not len(search.ahead)
                search.ahead = (
                    search.ahead[:0] if finished else _next_decade(_curve(validator, search))
                )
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


def _next_decade(curve: Curve) -> Floats:
    """More lambdas at the same spacing, if the best is the last and the error is still falling."""
    lambdas, losses = curve.path.lambdas, curve.losses
    if len(lambdas) < 2 or curve.index_min < len(lambdas) - 1:
        return lambdas[:0]
    ratio = lambdas[1] / lambdas[0]
    steps = max(round(-1 / np.log10(ratio)), 1)
    if not losses[-1] < (1 - _WORTHWHILE_FALL) * losses[-1 - min(steps, len(lambdas) - 1)]:
        return lambdas[:0]
    more: Floats = lambdas[-1] * ratio ** np.arange(1, steps + 1)
    return more[more >= lambdas[0] * _DEEPEST * (1 - 1e-9)]

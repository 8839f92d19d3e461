"""Which library call each --method and its flags stand for."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import riata
from riata.arrays import Floats
from riata.cli.arguments import flag, given
from riata.cli.loading import Training
from riata.errors import SeparationError
from riata.methods.data import Data
from riata.model import Model
from riata.selection.assessment import leave_one_out_se_and_null
from riata.selection.folds import forward_splits
from riata.selection.metrics import choose
from riata.solver.problem import Fits
from riata.tables.tidy import Table, listing

SQUARED_LOSS = ("corrected-enet", "ols", "subset", "stepwise", "lars")
STREAMED = ("elastic-net", "corrected-enet", "lasso", "ridge", "ols")

_ALONG_A_PATH = ("elastic-net", "corrected-enet", "lasso", "ridge")
_FOLDS = 10
_L1_RATIOS = [1.0, 0.5, 0.1]
_LAMBDA2S = [0.0, 0.01, 0.1, 1.0, 10.0, 100.0]  # Zou and Hastie's grid
_FOLD_FLAGS = ("cv", "groups", "time", "metric", "rule")
_MODEL_FLAGS = (
    *_FOLD_FLAGS,
    *("l1_ratio", "lambda2", "lambda", "fraction", "step", "size", "corrected", "screen"),
    *("force", "time_limit", "max_features", "criterion"),
)


@dataclass
class Choice:
    """A model, and what is known of how it was chosen."""

    model: Model
    how: str  # completes "Chosen ..."
    search: Any = None  # the result that it was picked from
    candidates: Table | None = None
    metric: str | None = None
    error: float | None = None
    se: float | None = None
    null_error: float | None = None
    null_is_plausible: bool = False
    simpler: Model | None = None  # by the one-standard-error rule
    held_out: Callable[[], Floats] | None = None  # each row's out-of-fold linear predictor
    fold_fits: list[Fits] | None = None  # of streamed rows: the fit without each fold


def settle_method(args: Namespace) -> None:
    """Fill in the method that the other flags imply."""
    if args.method is None:
        by_knots = args.fraction is not None or args.step is not None or args.screen
        untuned = (getattr(args, "lambda") is not None or args.criterion) and not args.l1_ratio
        args.method = "lasso" if untuned and not args.lambda2 else "elastic-net"
        args.method = "lars" if by_knots else "subset" if args.size is not None else args.method
    elif args.method in ("lasso", "elastic-net", "corrected-enet") and (
        args.fraction is not None or args.step is not None or args.screen
    ):
        if args.method == "lasso":
            _allow(args, "--method lasso", *set(_MODEL_FLAGS) - {"lambda2"})
            args.lambda2 = [0.0]
        if args.corrected is None:
            args.corrected = args.method == "corrected-enet"
        args.method = "lars"
    if args.method == "elastic-net" and args.corrected:
        args.method = "corrected-enet"


def _allow(args: Namespace, context: str, *allowed: str) -> None:
    """A flag that would be ignored is refused."""
    for name in given(args, **{name: name for name in _MODEL_FLAGS if name not in allowed}):
        raise ValueError(f"{flag(name)} cannot be used with {context}")


def _single(args: Namespace, name: str, context: str) -> dict[str, float]:
    values = getattr(args, name)
    if len(values) > 1:
        raise ValueError(f"{flag(name)} takes one value with {context}")
    return {name: values[0]} if values else {}


def _check_forced(names: list[str], data: Data) -> None:
    assert data.encoding is not None
    if absent := [name for name in names if name not in data.encoding.columns]:
        reason = data.encoding.left_out.get(absent[0])
        why = f"is left out, as {reason} (see --categorical)" if reason else "has another role"
        raise ValueError(f"--force needs a predictor, but {absent[0]!r} {why}")


def _unpenalised(args: Namespace, data: Data) -> dict[str, Any]:
    """The factors for --force. The mark of a few gaps stays penalised: it may separate classes."""
    if not args.force:
        return {}
    assert data.encoding is not None
    factors = np.ones(data.n_columns)
    for name in args.force:
        factors[data.encoding.find(name, indicator=False)] = 0.0
    return {"penalty_factor": factors}


def _folds(args: Namespace, training: Training) -> dict[str, Any]:
    folds = given(args, cv="cv", metric="metric", seed="seed", n_jobs="jobs")
    if args.cv == "alo" and (args.groups or args.time):
        raise ValueError("--cv alo leaves out single rows, so it ignores --groups and --time")
    if args.cv == "alo" and args.method not in _ALONG_A_PATH:
        raise ValueError(f"--cv alo cannot be used with --method {args.method}")
    data = training.data
    if args.groups:
        folds["groups"] = training.column(args.groups)
        if args.cv is None:
            count = len(set(data.align(folds["groups"], "groups").tolist()))
            folds["cv"] = max(min(_FOLDS, count), 2)
    elif args.time:
        times = data.align(training.column(args.time), "time")
        rows = np.arange(len(times)) if data.kept is None else np.flatnonzero(data.kept)
        count = args.cv or max(min(_FOLDS, len(np.unique(times)) - 1), 2)
        folds["cv"] = [(rows[past], rows[next_]) for past, next_ in forward_splits(times, count)]
    elif args.cv is None and data.chunks is None:
        folds["cv"] = max(min(_FOLDS, data.n_rows), 2)
    return folds


def _tuned(args: Namespace, training: Training, search: Callable[..., Any], **more: Any) -> Choice:
    """The choice that a cross-validating function makes."""
    folds = _folds(args, training)
    cv, rule = search(training.data, **folds, **more), args.rule or "min"
    best, simplest = choose(cv.mean, cv.se, cv.metric.greater_is_better)
    index, count = best if rule == "min" else simplest, folds.get("cv", _FOLDS)
    if count == "alo":
        how = "by approximate leave-one-out"
    elif args.time:
        how = f"by {len(count)} folds that go forward in {args.time!r}"
    else:
        how = f"by {count}-fold cross-validation"
        how += f" (whole groups of {args.groups!r})" if args.groups else ""
    has_rows = hasattr(cv, "out_of_fold") and training.frame is not None
    return Choice(
        cv.best(rule),
        f"{how} and the {'minimum' if rule == 'min' else 'one-standard-error'} rule",
        cv,
        cv.mixtures() if hasattr(cv, "mixtures") else None,
        cv.metric.name,
        float(cv.mean[index]),
        float(cv.se[index]),
        float(getattr(cv, "null_error", cv.mean[0])),
        getattr(cv, "null_is_plausible", simplest == 0),
        cv.best("1se") if rule == "min" else None,
        partial(cv.out_of_fold, rule) if has_rows else None,
        _fold_fits(cv, rule) if training.frame is None else None,
    )


def _fold_fits(cv: Any, rule: str) -> list[Fits]:
    curve, index = cv.choice(rule)
    return [fits[[index]].unadjusted() for fits in curve.fold_fits]


def _by_criterion(args: Namespace, path: Any) -> Choice:
    if args.criterion not in ("aic", "bic", "ebic"):
        raise ValueError(f"--method {args.method} takes --criterion aic, bic or ebic")
    criteria = riata.information_criteria(path)
    how = f"by {args.criterion.upper()}"
    if args.criterion == "aic" and criteria.looks_like_noise:
        how = "by BIC, as AIC would keep columns by chance in wide data that look like noise"
    return Choice(criteria.best(args.criterion), how, criteria)


def _path(args: Namespace, training: Training) -> Choice:
    """The lasso, both elastic nets, and ridge where folds or a family are asked for."""
    method, lam = args.method, getattr(args, "lambda")
    free = ("l1_ratio", "lambda2", "corrected") if method.endswith("net") else ()
    shared = ("force", "max_features", "lambda", "criterion", *_FOLD_FLAGS)
    _allow(args, f"--method {method}", *free, *shared)
    if method == "corrected-enet" and args.corrected is False:
        raise ValueError("--no-corrected cannot be used with --method corrected-enet")
    if method == "corrected-enet" and args.force:
        raise ValueError("--force cannot be used with the corrected elastic net")
    if args.l1_ratio and args.lambda2:
        raise ValueError("give --l1-ratio or --lambda2, not both: each sets the ridge part")
    options = given(args, max_features="max_features") | {"corrected": method == "corrected-enet"}
    options |= _unpenalised(args, training.data)
    mixtures = given(args, l1_ratio="l1_ratio", lambda2="lambda2") or {
        "lasso": {"l1_ratio": [1.0]},
        "ridge": {"l1_ratio": [0.0]},
        "corrected-enet": {"lambda2": _LAMBDA2S},
    }.get(method, {"l1_ratio": _L1_RATIOS})
    ((name, values),) = mixtures.items()
    folds_asked = given(args, **{name: name for name in _FOLD_FLAGS})
    if not args.criterion and (lam is None or len(values) > 1 or folds_asked):
        lambdas = None if lam is None else [lam]
        return _tuned(args, training, riata.cv_path, lambdas=lambdas, **mixtures, **options)
    options |= {name: values[0], "n_jobs": args.jobs}
    if not args.criterion:
        return Choice(riata.fit_path(training.data, lambdas=[lam], **options).model(0), "as asked")
    _allow(args, "--criterion", *free, "force", "max_features", "criterion")
    if len(values) > 1:
        raise ValueError(f"--criterion chooses along one path: give one value of {flag(name)}")
    return _by_criterion(args, riata.fit_path(training.data, **options))


def _ridge(args: Namespace, training: Training) -> Choice:
    data, closed_form = training.data, {"lambda2", "criterion"}
    others = given(args, **{name: name for name in _MODEL_FLAGS if name not in closed_form})
    if data.family != "gaussian" and args.lambda2:
        _allow(args, "--method ridge and --lambda2", "lambda2")
        fixed: dict[str, Any] = _single(args, "lambda2", f"the {data.family} family")
        return Choice(
            riata.fit_path(data, lambdas=[0], n_jobs=args.jobs, **fixed).model(0), "as asked"
        )
    if (
        data.family != "gaussian"
        or args.criterion not in (None, "gcv")
        or (others and not args.lambda2)
    ):
        return _path(args, training)
    _allow(args, "--method ridge and --lambda2", *closed_form)
    if len(args.lambda2) == 1:
        return Choice(riata.ridge(data, lambda2=args.lambda2[0], n_jobs=args.jobs), "as asked")
    path = riata.ridge_path(data, lambda2=args.lambda2 or None, n_jobs=args.jobs)
    by = "GCV" if args.criterion else path.validation
    errors = path.gcv if by == "GCV" else path.loo
    index = int(np.nanargmin(errors))
    choice = Choice(path.best(args.criterion), f"by {by}", path, None, "mse", errors[index])
    choice.null_error = path.null_gcv
    if training.frame is not None and path.validation == "leave-one-out":
        residuals = path.loo_residuals()[:, index, 0]
        choice.held_out = lambda: data.y - residuals
        if by != "GCV":
            y = data.y if data.offset is None else data.y - data.offset
            choice.se, choice.null_error = leave_one_out_se_and_null(y, residuals, data.weights)
    choice.null_is_plausible = bool(choice.null_error <= errors[index] + (choice.se or 0.0))
    return choice


def _ols(args: Namespace, training: Training) -> Choice:
    _allow(args, "--method ols")
    return Choice(riata.ols(training.data, n_jobs=args.jobs), "as asked")


def _subset(args: Namespace, training: Training) -> Choice:
    exact = args.method == "subset"
    free = ("max_features", "force", *(["time_limit"] if exact else []))
    options = given(args, max_size="max_features", forced="force", time_limit="time_limit")
    if args.size is None and not args.criterion:
        _allow(args, f"--method {args.method}", *free, *_FOLD_FLAGS)
        kind = "best" if exact else "forward"
        return _tuned(args, training, riata.cv_subset, method=kind, **options)
    search = partial(riata.best_subset if exact else riata.forward_stepwise, n_jobs=args.jobs)
    if args.size is not None:
        _allow(args, "--size", *free[1:], "size")
        subsets = search(training.data, max_size=args.size, **options)
        return Choice(subsets.at(args.size), "as asked", subsets)
    _allow(args, f"--method {args.method} and --criterion", *free, "criterion")
    subsets = search(training.data, **options)
    return Choice(subsets.best(args.criterion), f"by {args.criterion.upper()}", subsets)


def _lars(args: Namespace, training: Training) -> Choice:
    free = ("lambda2", "corrected", "screen")
    options = given(args, corrected="corrected", screen="screen", max_features="max_features")
    stops = given(args, fraction="fraction", step="step", l1="lambda", criterion="criterion")
    if not stops:
        _allow(args, "--method lars", *free, *_FOLD_FLAGS)
        return _tuned(args, training, riata.cv_lars, **given(args, lambda2="lambda2"), **options)
    name = next(iter(stops)).replace("l1", "lambda")
    _allow(args, f"--method lars and {flag(name)}", *free, "max_features", name)
    options |= _single(args, "lambda2", flag(name))
    options |= given(args, max_steps="step", min_l1="lambda", max_fraction="fraction")
    knots = riata.lars_en(training.data, n_jobs=args.jobs, **options)
    if args.criterion:
        return _by_criterion(args, knots)
    return Choice(knots.at(**stops), "as asked", knots)


def _two_stage(args: Namespace, training: Training) -> Choice:
    context = f"--method {args.method}"
    _allow(args, context, "l1_ratio", "max_features", "force", *_FOLD_FLAGS)
    options = _single(args, "l1_ratio", context) | given(args, max_features="max_features")
    options |= _unpenalised(args, training.data)
    search = riata.cv_relaxed if args.method == "relaxed" else riata.cv_adaptive
    return _tuned(args, training, search, **options)


def choose_model(args: Namespace, training: Training) -> Choice:
    routes = {"ridge": _ridge, "ols": _ols, "lars": _lars, "subset": _subset, "stepwise": _subset}
    routes |= {"relaxed": _two_stage, "adaptive": _two_stage}
    if args.force:  # to ask a stream for its encoding costs a pass
        _check_forced(args.force, training.data)
    try:
        return routes.get(args.method, _path)(args, training)
    except SeparationError as error:
        remedy = f"do not --force all of {listing(args.force)}" if args.force else "use a penalty"
        raise SeparationError(f"{str(error).rpartition(';')[0]}; {remedy}") from None

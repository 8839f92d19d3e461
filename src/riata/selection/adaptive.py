"""The adaptive lasso: a first fit says how much to penalise each column in a second."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from riata.arrays import Floats
from riata.methods.fitter import Report
from riata.methods.options import number
from riata.methods.path import Path
from riata.model.fitted import Model
from riata.runtime.threads import Workers
from riata.selection.curves import CrossValidation
from riata.selection.cv import cross_validate, cv_path, request_for
from riata.selection.folds import Split, folds_for
from riata.selection.request import Request
from riata.selection.validation import Validator
from riata.solver.problem import Penalty, Problem

_FIRST_RATIOS = {"ridge": 0.0, "lasso": 1.0}
_INNER_FOLDS = 5
_INNER_LAMBDAS = 30


def cv_adaptive(
    X: Any, y: Any = None, *, power: float = 1.0, first: str = "auto", **options: Any
) -> CrossValidation:
    """Cross-validate a path whose penalty factors are `(largest / |b_j|) ** power`.

    b is the standardised estimate of a `first` stage, "ridge" or "lasso"; "auto" takes ridge if
    there are over twice as many rows as columns. Each fold tunes and fits its own first stage on
    its training rows alone. The options are `cv_path`'s; a `penalty_factor` multiplies these.
    """
    power = number(power, "power")
    if first not in ("auto", *_FIRST_RATIOS):
        raise ValueError(f"first must be 'auto', 'ridge' or 'lasso', not {first!r}")
    request = request_for("cv_adaptive", X, y, options)
    data, common = request.data, request.mixtures[0]
    if not common.standardize:
        raise ValueError("standardize=False is not for cv_adaptive, whose weights have no units")
    if first == "auto":
        first = "ridge" if data.n_rows > 2 * data.n_columns else "lasso"
    with Workers(common.n_jobs) as workers:
        validator = request.validator(workers)
        with request.meter((validator.count + 1) * (1 + _INNER_FOLDS)) as meter:
            result = _two_stages(validator, request, first, power, meter.advance)

    def adaptive(path: Path) -> AdaptivePath:
        known = path.data, path.options, path.lambdas, path.naive, path.moments
        return AdaptivePath(*known, {"first": first, "power": power})

    return replace(result, curves=tuple(replace(c, path=adaptive(c.path)) for c in result.curves))


@dataclass(frozen=True, eq=False, repr=False)
class AdaptivePath(Path):
    """The second stage. Its penalty factors are `options.penalty.factors`."""

    first_stage: dict[str, Any] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return f"adaptive {super().method}"

    def _labelled(self, model: Model) -> Model:
        return replace(model, method=self.method, settings=model.settings | self.first_stage)

    def model(self, index: int) -> Model:
        return self._labelled(super().model(index))

    def at(self, lam: float) -> Model:
        return self._labelled(super().at(lam))


def _two_stages(
    validator: Validator, request: Request, first: str, power: float, report: Report
) -> CrossValidation:
    assert validator.folds is not None
    fitter, given = validator.fitter, request.penalty()

    def weigh(split: Split | None) -> Penalty:
        penalty = _reweighted(given, _first_stage(request, given, first, split), power)
        report(_INNER_FOLDS * request.solutions)
        return penalty

    splits = [None, *validator.folds.splits()]
    whole, *by_fold = validator.workers.map(weigh, splits, worthwhile=fitter.source.worth_threads)

    def in_folds(problem: Problem) -> list[Problem]:
        pairs = zip(validator.in_folds(problem), by_fold, strict=True)
        return [replace(own, penalty=penalty) for own, penalty in pairs]

    # Columns that the first stage dropped no longer make the data wide.
    wide = request.data.n_rows < np.count_nonzero(whole.eligible(fitter.scaling))
    mixtures = [replace(options, penalty=whole) for options in request.mixtures]
    grids = request.grids or [
        np.geomspace(
            top := fitter.grid(options, 1)[0], top * (1e-2 if wide else 1e-4), request.count
        )
        for options in mixtures
    ]
    return cross_validate(
        validator, request, report, list(zip(mixtures, grids, strict=True)), in_folds
    )


def _first_stage(request: Request, given: Penalty, first: str, split: Split | None) -> Floats:
    """The size of each column's standardised coefficients, from the training rows of `split`."""
    data, groups, common = request.data, request.groups, request.mixtures[0]
    groups = None if groups is None else data.align(groups, "groups")
    if split is not None:
        data, groups = (
            data.split(split[0], split[1][:1])[0],
            None if groups is None else groups[split[0]],
        )
    inner: Any
    try:
        count = min(_INNER_FOLDS, data.n_rows if groups is None else len(np.unique(groups)))
        inner = folds_for(data, count, groups, request.seed)
    except ValueError:  # too few rows of some class, or too few groups, for further folds
        inner = "alo"
    tuned = cv_path(
        data,
        l1_ratio=_FIRST_RATIOS[first],
        n_lambdas=_INNER_LAMBDAS,
        cv=inner,
        penalty_factor=given.factors,
        lower=given.lower,
        upper=given.upper,
        fit_intercept=common.fit_intercept,
        tol=common.tol,
        n_jobs=1,
        progress=False,
    )
    fits, sizes = tuned.path.naive, np.zeros(data.n_columns)
    standardised = fits.coefs[tuned.winner.index_min] * fits.scaling.scales[fits.columns]
    sizes[fits.columns] = np.linalg.norm(standardised, axis=0)
    return sizes


def _reweighted(given: Penalty, sizes: Floats, power: float) -> Penalty:
    """An unpenalised column stays so, and any other that the first stage dropped is left out."""
    factors = np.ones(len(sizes)) if given.factors is None else given.factors.copy()
    penalised = factors > 0
    with np.errstate(divide="ignore", over="ignore"):
        factors[penalised] *= (
            (sizes[penalised].max(initial=0.0) or 1.0) / sizes[penalised]
        ) ** power
    return replace(given, factors=factors)

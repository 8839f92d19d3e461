"""The relaxed lasso: each solution blended with the unpenalised refit on its columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from riata.methods.fitter import Report, warn_of_misses
from riata.methods.options import number
from riata.methods.path import Path
from riata.methods.refit import refit, row_view
from riata.model.fitted import Model
from riata.runtime.threads import Workers
from riata.selection.curves import CrossValidation, Curve, most_lasso_like
from riata.selection.cv import cross_validate, request_for
from riata.selection.request import listed
from riata.selection.validation import Validator
from riata.solver.problem import ALL_ROWS, Fits
from riata.solver.summaries import SummarySource

_NO_REFIT = (
    "has no unpenalised refit: its columns separate the rows, or are as many as the rows; "
    "use a larger lambda, or gamma=1"
)


def cv_relaxed(
    X: Any, y: Any = None, *, gamma: Any = (0.0, 0.25, 0.5, 0.75, 1.0), **options: Any
) -> "RelaxedCrossValidation":
    """Choose lambda and a blend `gamma * solution + (1 - gamma) * refit` by cross-validation.

    The options are `cv_path`'s. Each fold selects and refits by itself. Blends with a gamma below 1
    end at the first lambda where some refit has no finite optimum, or as many columns as rows.
    """
    gammas = sorted({number(value, "gamma", 1.0) for value in listed(gamma, "gamma")})
    request = request_for("cv_relaxed", X, y, options)
    with Workers(request.mixtures[0].n_jobs) as workers:
        validator = request.validator(workers)
        with request.meter(2 * (validator.count + 1)) as meter:
            plain = cross_validate(validator, request, meter.advance)
            curves = [b for c in plain.curves for b in _blends(validator, c, gammas, meter.advance)]
    if not curves:
        raise ValueError(f"in all the rows or in some fold, even the largest lambda {_NO_REFIT}")
    return RelaxedCrossValidation(tuple(curves), plain.null_error, plain.folds)


@dataclass(frozen=True, eq=False, repr=False)
class RelaxedPath(Path):
    """Blends at one gamma. `kkt` is the worse of the solution's and its refit's."""

    gamma: float = 1.0

    @property
    def method(self) -> str:
        return f"relaxed {super().method}"

    def model(self, index: int) -> Model:
        model = super().model(index)
        return replace(model, settings=model.settings | {"gamma": self.gamma})

    def at(self, lam: float) -> Model:
        """The blend at any lambda, solved and refitted exactly."""
        lambdas = np.array([number(lam, "lam")])
        data, options = self.data, replace(self.options, max_features=None)
        with Workers(options.n_jobs) as workers:
            fitter = self._fitter(workers, reads_rows=True)
            (fits,) = fitter.solve([options.problem(lambdas, data.family)])
            if self.gamma < 1:
                view = row_view(fitter, fits.scaling, data.weights)
                fits = _blend(fits, refit(view, options, fits, data.n_rows), self.gamma)
        if not len(fits):
            raise ValueError(f"lam {lam:g} {_NO_REFIT}")
        warn_of_misses(fits.missed, fits.kkt, lambdas)
        return replace(self, lambdas=lambdas, naive=fits).model(0)


@dataclass(frozen=True, eq=False, repr=False)
class RelaxedCurve(Curve):
    path: RelaxedPath

    @property
    def label(self) -> dict[str, float]:
        return super().label | {"gamma": self.path.gamma}


@dataclass(frozen=True, eq=False, repr=False)
class RelaxedCrossValidation(CrossValidation):
    """A curve for each mixture and gamma. The two rules may pick different gammas."""

    curves: tuple[RelaxedCurve, ...]

    def _blends_of(self, curve: Curve) -> list[RelaxedCurve]:
        """The curves of the same mixture, least relaxed first: those win ties."""
        return [other for other in self.curves[::-1] if other.path.options is curve.path.options]

    @cached_property
    def winner(self) -> Curve:
        """The best gamma of the mixture that `cv_path`'s rule picks."""
        return most_lasso_like(
            [min(self._blends_of(curve), key=lambda c: c.least_loss) for curve in self.curves]
        )

    def choice(self, rule: str) -> tuple[Curve, int]:
        """For "1se", the largest lambda within one se of the best, and then the largest gamma."""
        best, index = super().choice(rule)
        if rule == "min":
            return best, index
        limit = best.least_loss + best.se[best.index_min]
        close = [(c, np.flatnonzero(c.losses <= limit)) for c in self._blends_of(best)]
        firsts = [(curve, int(points[0])) for curve, points in close if len(points)]
        return min(firsts, key=lambda first: first[1], default=(best, index))

    @property
    def gamma_min(self) -> float:
        return self.winner.label["gamma"]

    @property
    def gamma_1se(self) -> float:
        return self.choice("1se")[0].label["gamma"]


def _blends(
    validator: Validator, curve: Curve, gammas: list[float], report: Report
) -> Iterator[RelaxedCurve]:
    path = curve.path
    solutions = [path.naive, *curve.fold_fits]
    refits = _refits(validator, path, solutions, report) if gammas[0] < 1 else []
    for gamma in gammas:
        blended, scores = solutions, curve.fold_scores
        if gamma < 1:
            if not len(refits[0]):
                continue
            blended = [_blend(*pair, gamma) for pair in zip(solutions, refits, strict=True)]
            scores = validator.score(blended[1:])
        whole, lambdas = blended[0], path.lambdas[: len(blended[0])]
        relaxed = RelaxedPath(path.data, path.options, lambdas, whole, path.moments, gamma)
        yield RelaxedCurve(relaxed, curve.metric, scores, curve.fold_weights, tuple(blended[1:]))


def _refits(validator: Validator, path: Path, solutions: list[Fits], report: Report) -> list[Fits]:
    """On all the rows and then in each fold, at the first lambdas, where every one has a refit."""
    fitter, folds = validator.fitter, validator.folds
    summarised = isinstance(fitter.source, SummarySource) and fitter.source.quadratic

    def refit_split(count: int, split: int) -> Fits:
        fits, weights = solutions[split + 1][:count], validator.training_weights(split)
        if summarised and (split == ALL_ROWS or (folds and folds.labels is not None)):
            view = fitter.source.view(split)
        else:
            view = row_view(fitter, fits.scaling, weights)
        refits = refit(view, path.options, fits, int(np.count_nonzero(weights)))
        report(len(path))
        return refits

    whole = refit_split(len(path), ALL_ROWS)
    threaded = fitter.source.worth_threads
    refits = validator.workers.map(
        partial(refit_split, len(whole)), validator.labels, worthwhile=threaded
    )
    return [fits[: min(map(len, refits))] for fits in (whole, *refits)]


def _blend(solutions: Fits, refits: Fits, gamma: float) -> Fits:
    own = solutions[: len(refits)]
    coefs = refits.on(own.columns)
    coefs += gamma * (own.coefs - coefs)  # what is on a bound in both stays exactly there
    intercepts = refits.intercepts + gamma * (own.intercepts - refits.intercepts)
    return replace(own, coefs=coefs, intercepts=intercepts, kkt=np.maximum(own.kkt, refits.kkt))

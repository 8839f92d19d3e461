"""Chooses `lambda2`, and a step or fraction along its LARS-EN path, by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from riata.arrays import Floats, Sparse
from riata.methods.data import Data
from riata.methods.fitter import Fitter, adjusted
from riata.methods.knots import Knots, expected_knots, full_norm, warn_if_inexact
from riata.methods.lars import lars_options, lars_problem, squared_loss_data
from riata.methods.options import Options
from riata.runtime.progress import Progress, ProgressOption
from riata.runtime.threads import Workers
from riata.selection.curves import Curve
from riata.selection.folds import DEFAULT_SEED
from riata.selection.lars_curves import GridPath, LarsCrossValidation, curve_of
from riata.selection.metrics import Metric, get_metric
from riata.selection.validation import Validator
from riata.solver.lars import LarsProblem, Trace, trace
from riata.solver.problem import ALL_ROWS, Fits
from riata.solver.rows import RowSource

PAPER_LAMBDA2 = (0.0, 0.01, 0.1, 1.0, 10.0, 100.0)

_FRACTIONS = np.arange(101) / 100
_FIRST_STEPS = 200  # the paper's stop; every step up to it is scored, and then one in every 2%
_STEPS = np.append(np.arange(_FIRST_STEPS), np.round(_FIRST_STEPS * 1.02 ** np.arange(400)))
_FEW_COLUMNS = 400  # on tall data, so few are followed to the end at once
_WORTHWHILE_FALL = 0.01  # in the error, over the later half of the steps


def cv_lars(
    X: Any,
    y: Any = None,
    lambda2: float | Sequence[float] = PAPER_LAMBDA2,
    *,
    by: str | None = None,
    max_steps: int | None = None,
    corrected: bool | None = None,
    screen: int | None = None,
    classify: bool | None = None,
    cv: Any = 10,
    groups: Any = None,
    metric: str | None = None,
    seed: int = DEFAULT_SEED,
    sample_weight: Any = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
    progress: ProgressOption = None,
) -> LarsCrossValidation:
    """Follow `lars_en` in every fold, for each `lambda2`, and score it on the held-out rows.

    by: "fraction" or "step", the scale on which the folds' paths are matched. By default it is
        the fraction on tall data whose knots are well spread on that scale, and else the step.
    max_steps: by default 200 on wide data, doubled up to 3,200 while the error still falls.
    screen: keep so many columns, those with the largest t statistics, anew in each fold.
    metric: by default "mse", or "misclassification" for two classes.
    The other arguments are those of `lars_en` and `cv_path`.
    """
    data = squared_loss_data(X, y, classify, sample_weight=sample_weight, n_jobs=n_jobs)
    mixtures = [
        lars_options(value, corrected, standardize, fit_intercept, None, n_jobs)
        for value in np.atleast_1d(np.asarray(lambda2, dtype=object))
    ]
    if not mixtures:
        raise ValueError("lambda2 is an empty list")
    if by not in (None, "fraction", "step"):
        raise ValueError(f"by must be 'fraction' or 'step', not {by!r}")
    tuning = Tuning(by, max_steps, screen, cv, groups, metric, seed)
    with Workers(n_jobs) as workers:
        with Progress(progress, "cross-validating", 1000) as meter:
            search = Search(data, mixtures, tuning, workers)
            (curves,) = search.run(
                [mixtures[0].corrected],
                range(len(mixtures)),
                lambda share: meter.advance(int(1000 * share)),
            )
        null = float(curves[0].mean[0])
        return LarsCrossValidation(tuple(curves), null, search.validator.folds)


def squared_loss_metric(name: str | None, data: Data) -> Metric:
    return get_metric(name or ("mse" if data.classes is None else "misclassification"), "gaussian")


@dataclass(frozen=True)
class Tuning:
    """`cv_lars`'s arguments. With a `fraction`, that is the only point on each path."""

    by: str | None = None
    max_steps: int | None = None
    screen: int | None = None
    cv: Any = 10
    groups: Any = None
    metric: str | None = None
    seed: int = DEFAULT_SEED
    fraction: float | None = None
    most_steps: int = 3200  # to which an automatic limit may double


class Search:
    """The paths of several `lambda2` in every fold. Naive and corrected estimates share them."""

    def __init__(self, data: Data, mixtures: list[Options], tuning: Tuning, workers: Workers):
        self.data, self.mixtures, self.workers = data, mixtures, workers
        self.problems = [lars_problem(o, tuning.max_steps, tuning.screen) for o in mixtures]
        metric = squared_loss_metric(tuning.metric, data)
        self.knots = len(mixtures) * expected_knots(data, self.problems[0])
        self.validator = Validator(
            data, tuning.cv, tuning.groups, tuning.seed, metric,
            mixtures[0].fit_intercept, workers, self.knots,
        )  # fmt: skip
        self.fractions = _FRACTIONS if tuning.fraction is None else np.array([tuning.fraction])
        self.by = "fraction" if tuning.fraction is not None else tuning.by or self._natural_scale()
        width = min(data.n_columns, tuning.screen or data.n_columns)
        short = width <= _FEW_COLUMNS and (width <= data.n_rows or self.by == "fraction")
        self.extends = tuning.max_steps is None and tuning.fraction is None and not short
        self.most_steps = tuning.most_steps
        if self.extends:
            self.problems = [replace(p, max_steps=_FIRST_STEPS) for p in self.problems]

    def _natural_scale(self) -> str:
        """Fractions say little where the norm at the path's end is huge, or differs by fold."""
        data, problem = self.data, min(self.problems, key=lambda problem: problem.l2)
        if problem.max_steps is not None or data.n_columns > min(data.n_rows // 2, _FEW_COLUMNS):
            return "step"
        source = self.validator.fitter.source
        norms = trace(source, source.view(ALL_ROWS), data.n_rows, problem).norms
        return "fraction" if np.median(norms) >= 0.2 * norms[-1] else "step"

    def run(
        self,
        estimates: list[bool],
        which: range,
        advance: Callable[[float], object] = lambda share: None,
    ) -> list[list[Curve]]:
        """For each of `estimates` (whether to correct), a curve for each mixture in `which`."""
        curves: list[dict[int, Curve]] = [{} for _ in estimates]
        going, source = list(which), self.validator.fitter.source
        splits = [ALL_ROWS, *range(self.validator.count)]
        share = (0.5 if self.extends else 1) / len(splits)
        while going:
            results: list[list[Any]] = []
            for start in range(0, len(splits), size := source.group_size()):
                source.expect(some := splits[start : start + size])
                work = partial(self._follow, going, partial(advance, share))
                results += self.workers.map(work, some, worthwhile=source.worth_threads)
            for index, (whole, *folds) in zip(going, zip(*results, strict=True), strict=True):
                for found, corrected in zip(curves, estimates, strict=True):
                    found[index] = self._curve(index, whole, folds, corrected)
            going = [i for i in going if any(self._promising(i, found) for found in curves)]
            for index in going:
                steps = 2 * (self.problems[index].max_steps or 0)
                self.problems[index] = replace(self.problems[index], max_steps=steps)
            share /= 2
        return [list(found.values()) for found in curves]

    def _follow(self, which: list[int], done: Callable[[], object], split: int) -> list[Any]:
        """Each mixture's `Trace` on all the rows, or its `Fits` on the grid without one fold."""
        validator, encoding = self.validator, self.data.encoding
        source, left_out, n_rows = validator.fitter.source, split, self.data.n_rows
        train, adjustment = None, None
        if split != ALL_ROWS:
            assert validator.folds is not None
            n_rows -= len(validator.held_out[split])
            encodes = isinstance(source, RowSource) and encoding and not encoding.is_plain
            if validator.folds.labels is None or encodes:
                train, adjustment = self._training(split)
                centred = self.mixtures[0].fit_intercept
                fitter = Fitter(train, centred, self.workers, self.knots, screened=False)
                source, left_out, n_rows = fitter.source, ALL_ROWS, train.n_rows
        view, results = source.view(left_out), list[Any]()
        for index in which:
            problem, norm = self.problems[index], None
            if self.by == "fraction" and (self.fractions[-1] < 1 or problem.max_steps is not None):
                train = train or self._training(split)[0]
                norm = full_norm(train, replace(self.mixtures[index], n_jobs=1), problem)
                problem = replace(problem, max_norm=self.fractions[-1] * norm)
            path = trace(source, view, n_rows, problem)
            warn_if_inexact(path)
            if adjustment is not None:
                path = replace(path, scaling=replace(path.scaling, adjustment=adjustment))
            results.append(path if split == ALL_ROWS else self._sampled(path, problem, norm))
        done()
        return results

    def _training(self, split: int) -> tuple[Data, Sparse | None]:
        """A split's training rows as they alone would be encoded, `X @ T`, and that T."""
        data, folds = self.data, self.validator.folds
        if split == ALL_ROWS or folds is None:
            return data, None
        train = data.take(folds.pairs[split][0] if folds.labels is None else folds.labels != split)
        T = data.encoding.adjustment(train.moments[0]) if data.encoding else None
        return replace(train, X=adjusted(train.X, T), encoding=None), T

    def _steps(self, last: int) -> Floats:
        return np.append(_STEPS[: _STEPS.searchsorted(last)], last)

    def _sampled(self, path: Trace, problem: LarsProblem, norm: float | None) -> tuple[Fits, float]:
        """The path at the points of the grid up to its end, and where on that scale the end is."""
        if self.by == "step":
            end = float(len(path.l1) - 1)
            positions = self._steps(int(end))
        else:
            norm = path.norms[-1] if norm is None else norm
            end = path.norms[-1] / norm if norm and not path.complete else 1.0
            positions = path.at_norms(self.fractions * norm)
        coefs, kkt = path.between(positions, path.coefs), path.between(positions, path.kkt)
        l2, intercepts = np.full(len(kkt), problem.l2), path.intercepts(coefs)[:, None]
        missed = np.zeros(len(kkt), bool)
        return Fits(path.columns, coefs[:, None], intercepts, kkt, missed, l2, path.scaling), end

    def _curve(
        self, index: int, whole: Trace, folds: list[tuple[Fits, float]], corrected: bool
    ) -> Curve:
        options = replace(self.mixtures[index], corrected=corrected)
        knots, ends = (
            Knots(self.data, options, self.problems[index], whole),
            [end for _, end in folds],
        )
        if self.by == "step":
            grid = self._steps(int(max(ends)))
        else:
            grid = self.fractions[self.fractions <= min(*ends, knots.fractions[-1] or 1) + 1e-9]
        # A fold whose path is shorter stays at its end.
        by_fold = [fits[np.arange(len(grid)).clip(max=len(fits) - 1).tolist()] for fits, _ in folds]
        by_fold = [fits.corrected() if corrected else fits for fits in by_fold]
        return curve_of(GridPath(knots, self.by, grid), self.validator, by_fold)

    def _promising(self, index: int, curves: dict[int, Curve]) -> bool:
        """Whether more steps are allowed, and might make this curve the best."""
        curve, limit = curves[index], self.problems[index].max_steps or 0
        grid, losses = curve.path.grid, curve.losses  # type: ignore[attr-defined]
        stopped = self.extends and (grid[-1] == limit if self.by == "step" else grid[-1] < 1)
        if not stopped or limit >= self.most_steps or grid[curve.index_min] < 0.75 * grid[-1]:
            return False
        fall = losses[grid <= grid[-1] / 2].min() - losses.min()
        best = min(other.losses.min() for other in curves.values())
        return bool(fall > _WORTHWHILE_FALL * losses.min() and losses.min() - fall <= best)

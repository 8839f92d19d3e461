"""Prediction error = noise + bias^2 + variance, simulated along a path for a known truth."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata.arrays import Floats
from riata.methods.data import prepare
from riata.methods.options import number, whole_number
from riata.methods.path import fit_path
from riata.model.product import product
from riata.runtime.progress import Progress, ProgressOption
from riata.runtime.threads import Workers
from riata.selection.folds import DEFAULT_SEED
from riata.selection.stability import MOST_REPEATS
from riata.tables.inputs import require_finite
from riata.tables.tidy import Table

_RUNS = 8  # of draws; fixed, so that the result does not depend on the number of threads


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition:
    """The parts of the expected squared error at each lambda, averaged over the test rows."""

    lambdas: Floats
    bias2: Floats
    variance: Floats
    noise: float

    @property
    def error(self) -> Floats:
        return self.noise + self.bias2 + self.variance

    def table(self) -> Table:
        parts = {"bias2": self.bias2, "variance": self.variance}
        parts |= {"noise": np.full(len(self.lambdas), self.noise), "error": self.error}
        return Table({"lambda": self.lambdas} | parts)

    def plot(self, ax: Any = None) -> Any:
        from riata import plots

        parts = self.bias2, self.variance, self.noise
        return plots.bias_variance(self.lambdas, *parts, log_x=True, ax=ax)

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def bias_variance(
    X: Any,
    coef: Any,
    sigma: float,
    *,
    intercept: float = 0.0,
    X_test: Any = None,
    lambdas: Any = None,
    n_draws: int = 200,
    seed: int = DEFAULT_SEED,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    progress: ProgressOption = None,
    **options: Any,
) -> Decomposition:
    """Fit the path to many draws of `y = intercept + X coef + sigma noise`, with X held fixed.

    coef: the true coefficients, in column order or by name.
    X_test: the rows at which errors are measured; by default, X's own.
    lambdas: by default, the automatic grid of one draw. `[0]` is least squares.
    sample_weight: weighs the fits; the noise is the same in every row.
    options: those of `fit_path`, such as `l1_ratio`.
    """
    sigma, count = number(sigma, "sigma"), whole_number(n_draws, "n_draws", 2, MOST_REPEATS)
    if options.get("family", "gaussian") != "gaussian" or options.get("max_features") is not None:
        raise ValueError("bias_variance needs the gaussian family, and no max_features")
    n = X.shape[0] if hasattr(X, "shape") else len(X)
    data = prepare(X, np.zeros(n), sample_weight=sample_weight)
    coef = data.per_column(coef, "coef", 0.0)
    require_finite(coef[None], "coef")
    require_finite(np.asarray(intercept, dtype=float), "intercept")
    test = data.X if X_test is None else data.matrix(X_test)
    if not test.shape[0]:
        raise ValueError("X_test has no rows")
    signal, truth = (intercept + product(rows, coef) for rows in (data.X, test))

    def fit(draw: int, grid: Any) -> Any:
        y = signal + sigma * np.random.default_rng([seed, draw]).standard_normal(n)
        return fit_path(replace(data, y=y), lambdas=grid, n_jobs=1, progress=False, **options)

    first = fit(0, lambdas)
    anchor = first.decision_function(test)  # sums about it lose no digits to a large bias

    def add_up(draws: range) -> tuple[Floats, Floats]:
        sums, squares = np.zeros_like(anchor), np.zeros(len(first))
        for draw in draws:
            deviations = fit(draw, first.lambdas).decision_function(test) - anchor
            sums += deviations
            squares += np.square(deviations).mean(axis=0)
            meter.advance()
        return sums, squares

    with Workers(n_jobs) as workers, Progress(progress, "simulating", count - 1) as meter:
        runs = workers.map(add_up, [range(1 + run, count, _RUNS) for run in range(_RUNS)])
    drift, squares = (np.sum(parts, axis=0) / count for parts in zip(*runs, strict=True))
    variance = (squares - np.square(drift).mean(axis=0)) * count / (count - 1)
    # The mean of the draws has a variance of its own, which would pass for bias.
    bias2 = np.square(anchor + drift - truth[:, None]).mean(axis=0) - variance / count
    return Decomposition(first.lambdas, bias2.clip(0), variance.clip(0), sigma**2)

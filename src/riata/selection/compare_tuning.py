"""How `compare` tunes each method, seeing nothing but one set of training rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.arrays import Array
from riata.methods.data import Data
from riata.methods.lars import lars_en, lars_options
from riata.methods.ols import ols
from riata.methods.ridge import ridge, ridge_path
from riata.model import Model
from riata.runtime.threads import Workers
from riata.selection.comparison import MOST_STEPS
from riata.selection.curves import Curve
from riata.selection.cv_lars import PAPER_LAMBDA2, Search, Tuning
from riata.selection.folds import Folds, folds_for

METHODS = ("ols", "subset", "ridge", "lasso", "naive_enet", "enet")

_SUBSET_COLUMNS = 30  # the search doubles in cost every few columns, and is made some 60 times
_LARGE_CELLS = 1_000_000
_OLS_FLOPS = 1e11
_RIDGE_SIZE = 20_000  # the lesser of rows and columns

Tuned = tuple[Model, dict[str, float]]  # a model, and the parameters that gave it


def is_large(data: Data) -> bool:
    return data.n_rows * data.n_columns > _LARGE_CELLS


def obstacle(method: str, n_rows: int, n_columns: int, by_name: bool) -> str | None:
    """Why a method is left out. One asked for `by_name` is run however long it takes."""
    if method in ("ols", "subset") and n_columns >= n_rows:
        return f"it needs more training rows ({n_rows:,}) than columns ({n_columns:,})"
    if method == "subset" and n_columns > _SUBSET_COLUMNS and not by_name:
        return f"{n_columns:,} columns are too many to search (at most {_SUBSET_COLUMNS})"
    if method == "ridge" and min(n_rows, n_columns) > _RIDGE_SIZE and not by_name:
        return f"{n_columns:,} columns on {n_rows:,} rows would take too long"
    if method == "ols" and n_rows * n_columns**2 > _OLS_FLOPS and not by_name:
        return f"{n_columns:,} columns on {n_rows:,} rows would take too long"
    return None


@dataclass(frozen=True)
class Tuner:
    """Tunes by squared error, on the same inner folds, all that the user has not fixed."""

    methods: list[str]
    lambda2: Mapping[str, float]
    fraction: Mapping[str, float]
    size: int | None
    screen: int | None
    cv: Any
    seed: int
    n_jobs: int | None

    def fit(self, data: Data, groups: Array | None) -> dict[str, Tuned]:
        """Every method, tuned and fitted on `data`."""
        return _Training(self, data, groups).fit()


class _Training:
    def __init__(self, tuner: Tuner, data: Data, groups: Array | None) -> None:
        self.tuner, self.data, self.groups = tuner, data, groups
        self._folds: Folds | None = None

    @property
    def folds(self) -> Folds:
        if self._folds is None:
            cv, data = self.tuner.cv, self.data
            if isinstance(cv, int):
                cv = min(cv, data.n_rows if self.groups is None else len(np.unique(self.groups)))
            self._folds = folds_for(data, cv, self.groups, self.tuner.seed)
        return self._folds

    def fit(self) -> dict[str, Tuned]:
        tuner, tuned = self.tuner, dict[str, Tuned]()
        alike: dict[tuple[tuple[float, ...], float | None], list[str]] = {}
        for method in tuner.methods:
            if method == "ols":
                tuned[method] = ols(self.data, n_jobs=tuner.n_jobs), {}
            elif method == "subset":
                tuned[method] = self._subset()
            elif method == "ridge":
                tuned[method] = self._ridge()
            else:
                fixed = 0.0 if method == "lasso" else tuner.lambda2.get(method)
                grid: tuple[float, ...] = PAPER_LAMBDA2[1:] if fixed is None else (fixed,)
                alike.setdefault((grid, tuner.fraction.get(method)), []).append(method)
        for (grid, fraction), methods in alike.items():
            models = self._lars(grid, fraction, [method == "enet" for method in methods])
            for method, (model, by) in zip(methods, models, strict=True):
                shown = [by] if method == "lasso" else ["lambda2", by]
                shown += [] if tuner.screen is None else ["screen"]
                tuned[method] = model, {name: model.settings[name] for name in shown}
        return {method: tuned[method] for method in tuner.methods}

    def _subset(self) -> Tuned:
        from riata.methods.subset import best_subset
        from riata.selection.cv_subset import cv_subset

        size, n_jobs = self.tuner.size, self.tuner.n_jobs
        if size is None:
            model = cv_subset(self.data, cv=self.folds, metric="mse", n_jobs=n_jobs).best("min")
        else:
            model = best_subset(self.data, max_size=size, n_jobs=n_jobs).at(size=size)
        return model, {"size": model.size}

    def _ridge(self) -> Tuned:
        lambda2, n_jobs = self.tuner.lambda2.get("ridge"), self.tuner.n_jobs
        # Leave-one-out is exact and needs no folds, but would ignore groups or an order in time.
        if lambda2 is None and (self.groups is not None or not isinstance(self.tuner.cv, int)):
            grid, errors = np.geomspace(1e4, 1e-6, 51), np.zeros(51)
            for train, test in (self.data.split(*rows) for rows in self.folds.splits()):
                path = ridge_path(train, lambda2=grid, n_jobs=n_jobs)
                target = test.y if test.offset is None else test.y - test.offset
                losses = (test.X @ path.coefs.T + path.intercepts - target[:, None]) ** 2
                errors += losses.sum(axis=0) if test.weights is None else test.weights @ losses
            lambda2 = float(grid[errors.argmin()])
        model = ridge(self.data, lambda2=lambda2, n_jobs=n_jobs)
        return model, {"lambda2": float(model.settings["lambda2"])}

    def _lars(
        self, grid: tuple[float, ...], fraction: float | None, estimates: list[bool]
    ) -> list[tuple[Model, str]]:
        """For each estimate (corrected or not), the best model and the scale it was chosen on."""
        screen, n_jobs = self.tuner.screen, self.tuner.n_jobs
        if fraction is not None and len(grid) == 1:
            stop: dict[str, Any] = {"max_fraction": fraction, "screen": screen, "n_jobs": n_jobs}
            knots = lars_en(self.data, lambda2=grid[0], progress=False, **stop)
            return [(knots.at(fraction=fraction, corrected=c), "fraction") for c in estimates]
        tuning = Tuning(
            screen=screen, cv=self.folds, metric="mse", fraction=fraction, most_steps=MOST_STEPS
        )
        mixtures = [lars_options(value, None, True, True, None, n_jobs) for value in grid]
        with Workers(n_jobs) as workers:
            search = Search(self.data, mixtures, tuning, workers)
            found: list[list[Curve]] = [[] for _ in estimates]
            # On large data, lambda2 rises only for as long as that helps.
            count = 1 if is_large(self.data) else len(grid)
            for first in range(0, len(grid), count):
                for curves, new in zip(
                    found, search.run(estimates, range(first, first + count)), strict=True
                ):
                    curves += new
                best = [min(curves, key=lambda curve: curve.mean.min()) for curves in found]
                if all(curves[-1] is not one for curves, one in zip(found, best, strict=True)):
                    break
        return [(curve.path.model(curve.index_min), search.by) for curve in best]

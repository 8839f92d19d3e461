"""The lasso and the elastic net, tuned on scikit-learn's grid and folds."""

from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, Self

import numpy as np

from riata.arrays import Floats
from riata.methods.data import Data
from riata.methods.path import fit_path
from riata.selection.cv import cv_path
from riata.sklearn.base import descending, estimator
from riata.sklearn.elastic_net import Net
from riata.sklearn.tuning import Tuned, best_place

_SMALLEST_TOP = 1e-15  # scikit-learn's whole grid when no column can enter


@estimator
class LassoCV(Tuned, Net):
    """The lasso with `alpha` chosen by cross-validation, as `sklearn.linear_model.LassoCV`.

    Also takes `rule="1se"`, and `standardize`, `penalty_factor`, `lower` and `upper`.
    """

    _: KW_ONLY
    eps: float = 1e-3
    alphas: Any = 100
    precompute: Any = "auto"
    verbose: Any = False
    n_jobs: int | None = None

    l1_ratio = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty and refit on all rows. `params`, such as `groups`, go to `cv`."""
        X, y = self._validate(X, y)
        data = self._prepare(X, y, sample_weight)
        options: dict[str, Any] = self._path_options(data) | {"n_jobs": self.n_jobs}
        ratios = np.atleast_1d(np.asarray(self.l1_ratio, dtype=float))
        grids = self._grids(data, ratios, options)
        places = descending(grids[0])[1]  # a grid may repeat a value, and a path does not
        search = cv_path(
            data,
            l1_ratio=list(ratios),
            lambdas=np.array([descending(grid)[0] for grid in grids]),
            cv=self._splits(X, y, params),
            progress=bool(self.verbose),
            **options,
        )
        errors = np.stack([curve.fold_scores[:, places] for curve in search.curves], axis=1)
        mixture, _ = best_place(-errors)
        point = self._choose(-errors[:, mixture], grids[mixture])

        self.alpha_ = grids[mixture, point]
        self.alphas_ = grids if len(ratios) > 1 and isinstance(self.alphas, Integral) else grids[0]
        self.mse_path_ = np.squeeze(np.moveaxis(errors, 0, -1))
        if "l1_ratio" in vars(self):
            self.l1_ratio_ = ratios[mixture]
        self._store_models([search.curves[mixture].path.model(int(places[point]))], X, y)
        return self

    def _grids(self, data: Data, ratios: Floats, options: dict[str, Any]) -> Floats:
        """One falling row of penalties for each mixture."""
        if not isinstance(self.alphas, Integral):
            if np.ndim(self.alphas) != 1:
                raise ValueError(f"alphas must be a count or a list, not {self.alphas!r}")
            return np.tile(np.sort(np.asarray(self.alphas, dtype=float))[::-1], (len(ratios), 1))
        count = int(self.alphas)
        if count < 1 or not self.eps > 0:
            raise ValueError(f"alphas and eps must be above 0, not {count} and {self.eps}")
        if not ratios.all():
            raise ValueError("l1_ratio=0 has no automatic grid: give a list of alphas")
        top = self._largest_alpha(data, options)
        if top <= _SMALLEST_TOP:
            return np.full((len(ratios), count), _SMALLEST_TOP)
        return np.outer(top / ratios, np.geomspace(1, self.eps, count))

    def _largest_alpha(self, data: Data, options: dict[str, Any]) -> float:
        """The smallest lasso penalty at which every penalised coefficient is 0."""
        extras = (self.penalty_factor, self.lower, self.upper)
        if self.standardize or any(extra is not None for extra in extras):
            return float(fit_path(data, n_lambdas=1, progress=False, **options).lambdas[0])
        # With no scales or factors this takes one product, where `fit_path` would form X'X.
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        shares = weights / weights.sum()
        residuals = data.y - shares @ data.y if self.fit_intercept else data.y
        gradient = data.X.T @ (shares * residuals)
        return float((gradient if self.positive else np.abs(gradient)).max())


@estimator
class ElasticNetCV(LassoCV):
    """The elastic net with `alpha` and `l1_ratio` chosen, as `sklearn.linear_model.ElasticNetCV`.

    Also takes `rule="1se"`, and `standardize`, `penalty_factor`, `lower` and `upper`.
    """

    _: KW_ONLY
    l1_ratio: Any = 0.5
    verbose: Any = 0

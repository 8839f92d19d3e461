"""Least squares and ridge. scikit-learn's `alpha` is `lambda2` times the total weight."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import check_scoring

from riata.arrays import Array, Floats, Matrix
from riata.methods.data import Data
from riata.methods.ols import ols
from riata.methods.path import fit_path
from riata.methods.ridge import ridge, ridge_path
from riata.sklearn.base import Extras, Regressor, descending, estimator, outputs, total_weight
from riata.sklearn.parameters import check_choice
from riata.sklearn.tuning import Tuned, weighting

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


@estimator
class LinearRegression(Regressor):
    """Minimum-norm least squares, as `sklearn.linear_model.LinearRegression`."""

    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False

    _several_outputs: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each column of y."""
        X, y = self._validate(X, y)
        options: dict[str, Any] = {"fit_intercept": self.fit_intercept, "n_jobs": self.n_jobs}
        if self.positive:
            columns = [self._prepare(X, response, sample_weight) for response in outputs(y)]
            paths = [fit_path(data, lambdas=[0.0], lower=0.0, **options) for data in columns]
            self._store_models([path.model(0) for path in paths], X, y)
        else:
            data = self._prepare(X, y, sample_weight, several_outputs=True)
            model = ols(data, minimum_norm=True, **options)
            self._store_models([model], X, y)
            if isinstance(X, np.ndarray):
                self.rank_ = model.statistics["rank"]
                self.singular_ = np.array(model.statistics["singular_values"])
        self.coef_ = self.coef_.reshape(*y.shape[1:], -1)
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class _Ridge(Extras, Regressor):
    fit_intercept: bool = True

    _several_outputs: ClassVar[bool] = True

    def _solve(self, X: Matrix, y: Array, alpha: Any, sample_weight: Any) -> None:
        """Fit at one `alpha`, or at one for each output."""
        alphas, responses = np.ravel(alpha).astype(float), outputs(y)
        if len(alphas) not in (1, len(responses)):
            raise ValueError(f"alpha has {len(alphas)} entries, but y has {len(responses)} columns")
        if len(alphas) == 1 and self._has_closed_form():
            data = self._prepare(X, y, sample_weight, several_outputs=True)
            lambda2 = alphas[0] / total_weight(data)
            models = [ridge(data, lambda2=lambda2, **self._path_options(data))]
        else:
            models = []
            for response, penalty in zip(responses, np.resize(alphas, len(responses)), strict=True):
                data = self._prepare(X, response, sample_weight)
                options = self._path_options(data) | {"lambda2": penalty / total_weight(data)}
                if self._has_closed_form():
                    models.append(ridge(data, **options))
                else:
                    models.append(fit_path(data, lambdas=[0.0], **options).model(0))
        self._store_models(models, X, y)

    def _has_closed_form(self) -> bool:
        unconstrained = self.lower is None and self.upper is None and not vars(self).get("positive")
        return unconstrained and self.penalty_factor is None


@estimator
class Ridge(_Ridge):
    """Ridge regression: `|y - X b|^2 + alpha |b|^2`, as `sklearn.linear_model.Ridge`.

    Also takes `standardize`, `penalty_factor`, `lower` and `upper`, as `riata.fit_path` does.
    """

    alpha: Any = 1.0
    _: KW_ONLY
    positive: bool = False
    # These only steer scikit-learn's solver, and change nothing here.
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each column of y."""
        check_choice("solver", self.solver, *_SOLVERS)
        X, y = self._validate(X, y)
        self._solve(X, y, self.alpha, sample_weight)
        self.n_iter_ = np.ones(len(outputs(y)), dtype=np.int32)
        self.solver_ = "riata"
        return self


class _Predictions(Regressor):
    """Lets a scorer, which wants an estimator, score predictions that are already made."""

    def predict(self, X: Any) -> Array:
        return np.asarray(X)


@estimator
class RidgeCV(Tuned, _Ridge):
    """Ridge with `alpha` chosen by leave-one-out or `cv`, as `sklearn.linear_model.RidgeCV`.

    Also takes `rule="1se"` and `standardize`; with `cv`, `penalty_factor`, `lower` and `upper`.
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    scoring: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose `alpha` and refit on all rows. `params`, such as `groups`, go to `cv`."""
        X, y = self._validate(X, y)
        alphas = np.ravel(self.alphas).astype(float)
        data = self._prepare(X, y, sample_weight, several_outputs=True)
        if self.cv is None:
            self._fit_by_leaving_one_out(data, X, y, alphas)
            return self
        if self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need cv=None")
        splits = self._splits(X, y, params)
        scores = np.array([self._score_split(data, X, y, alphas, *split) for split in splits])
        point = self._choose(scores, alphas)
        self.alpha_: Any = float(alphas[point])
        self.best_score_ = scores[:, point].mean()
        self._solve(X, y, self.alpha_, data.weights)
        return self

    def _score_split(
        self, data: Data, X: Matrix, y: Array, alphas: Floats, train: Array, test: Array
    ) -> list[float]:
        scorer = check_scoring(Ridge(), self.scoring)
        if self._has_closed_form():
            path, places = self._path(data.take(train), alphas)
        else:
            X_train, weights = X[train], weighting(data, train).get("sample_weight")
        X_test, scores = X[test], []
        for point, alpha in enumerate(alphas):
            fitted = Ridge(alpha, **self._path_options(data))
            fitted.n_features_in_ = X.shape[1]
            if self._has_closed_form():
                fitted._store(path.intercepts[places[point]], path.coefs[places[point]], X, y)
            else:
                fitted._solve(X_train, y[train], alpha, weights)
            scores.append(scorer(fitted, X_test, y[test], **weighting(data, test)))
        return scores

    def _path(self, data: Data, alphas: Floats) -> tuple[Any, Array]:
        """The ridge path, and the place on it of each of `alphas`."""
        lambda2, places = descending(alphas / total_weight(data))
        return ridge_path(data, lambda2=lambda2, **self._path_options(data)), places

    def _fit_by_leaving_one_out(self, data: Data, X: Matrix, y: Array, alphas: Floats) -> None:
        if not self._has_closed_form():
            raise ValueError("penalty_factor, lower and upper need folds: give cv")
        if not alphas.all():
            raise ValueError("alphas must be above 0 for leave-one-out: drop the 0, or give cv")
        if self.rule == "1se" and self.scoring is not None:
            raise ValueError("rule='1se' with scoring needs folds: give cv")
        path, places = self._path(data, alphas)
        count = len(outputs(y))
        scores = self._leave_one_out_scores(data, y, path, places)
        points = [self._choose(target, alphas) for target in scores]
        best = np.array([target[:, k].mean() for target, k in zip(scores, points, strict=True)])
        self.alpha_ = alphas[points] if len(points) > 1 else float(alphas[points[0]])
        self.best_score_ = best if len(points) > 1 else best[0]
        chosen = np.resize(places[points], count), np.arange(count)
        coefs = path.coefs.reshape(-1, count, X.shape[1])
        self._store(path.intercepts.reshape(-1, count)[chosen], coefs[chosen], X, y)

    def _leave_one_out_scores(self, data: Data, y: Array, path: Any, places: Array) -> Floats:
        """Scores (choices to make, rows or 1, alphas): one choice, or one for each output."""
        if self.scoring is None and self.rule == "min" and not self.store_cv_results:
            errors = path.loo_by_output[places].T[:, None] * (total_weight(data) / len(y))
        else:
            residuals = path.loo_residuals()[:, places].transpose(2, 0, 1)
            if self.scoring is not None:
                return self._score_predictions(data, y, outputs(y)[..., None] - residuals)
            errors = residuals**2 * (1.0 if data.weights is None else data.weights[:, None])
            self._keep_results(errors, y)
        return np.asarray(-errors if self.alpha_per_target else -errors.mean(axis=0, keepdims=True))

    def _score_predictions(self, data: Data, y: Array, predictions: Floats) -> Floats:
        self._keep_results(predictions, y)
        scorer = check_scoring(Ridge(), self.scoring)
        if self.alpha_per_target or y.ndim == 1:
            targets = list(zip(outputs(y), predictions.transpose(0, 2, 1), strict=True))
        else:
            targets = [(y, predictions.T)]
        scores = [
            [scorer(_Predictions(), predicted, observed, **weighting(data)) for predicted in path]
            for observed, path in targets
        ]
        return np.array(scores)[:, None]

    def _keep_results(self, values: Floats, y: Array) -> None:
        if self.store_cv_results:
            self.cv_results_ = values.transpose(1, 0, 2).reshape(*y.shape, -1)

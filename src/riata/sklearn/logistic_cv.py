"""Logistic regression tuned on scikit-learn's grid, folds and scorers."""

from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer

from riata.arrays import Array, Floats, Matrix
from riata.methods.data import Data
from riata.sklearn.base import estimator
from riata.sklearn.logistic import Classifier, LogisticRegression, mixtures
from riata.sklearn.tuning import Tuned, best_place, weighting


@estimator
class LogisticRegressionCV(Tuned, Classifier):
    """Logistic regression with `C` and `l1_ratio` chosen, as scikit-learn's of the same name.

    Also takes `rule="1se"`, and `standardize`, `penalty_factor`, `lower` and `upper`. The
    defaults spelled "warn" are scikit-learn's: accuracy, a ridge penalty, legacy attributes.
    """

    _: KW_ONLY
    Cs: Any = 10
    l1_ratios: Any = "warn"
    penalty: str = "deprecated"
    scoring: Any = "warn"
    refit: bool = True
    use_legacy_attributes: bool | str = "warn"
    intercept_scaling: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty and refit on all rows. `params`, such as `groups`, go to `cv`."""
        X, y = self._validate(X, y, numeric=False)
        if self.penalty is None:
            raise ValueError("penalty=None leaves nothing to choose: use LogisticRegression")
        data = self._prepare_classes(X, y, sample_weight)
        weighted = self._weigh_classes(data, y)
        given = None if isinstance(self.l1_ratios, str) else self.l1_ratios
        ratios = mixtures(self.penalty, given)
        counted = isinstance(self.Cs, Integral)
        self.Cs_ = np.logspace(-4, 4, self.Cs) if counted else np.ravel(self.Cs).astype(float)

        # Each fold scales C by its own weight, so the folds share no grid and are fitted apart.
        solutions, scores = [], []
        for train, test in self._splits(X, y, params):
            fold = weighted.take(train)
            solutions.append([self._solve(fold, self.Cs_, ratio) for ratio in ratios])
            scores.append(self._score_fold(solutions[-1], X[test], y[test], weighting(data, test)))
        paths, table = np.array(solutions), np.array(scores)
        C, l1_ratio = self._settle(weighted, X, ratios, paths, table)
        self._describe(C, l1_ratio, given, paths if self.fit_intercept else paths[..., :-1], table)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score by `scoring`, which is accuracy unless given."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(self._scorer()(self, X, y, **weights))

    def _scorer(self) -> Any:
        return get_scorer("accuracy" if self.scoring in (None, "warn") else self.scoring)

    def _score_fold(
        self, paths: list[Floats], X: Matrix, y: Array, weights: dict[str, Floats]
    ) -> list[list[float]]:
        if weights and not weights["sample_weight"].any():
            raise ValueError("sample_weight is 0 in every held-out row of a fold: change cv")
        fitted = LogisticRegression(fit_intercept=self.fit_intercept)
        fitted.classes_, fitted.n_features_in_ = self.classes_, self.n_features_in_
        scorer = self._scorer()

        def score(solution: Floats) -> float:
            fitted._store(solution, X)
            if self.scoring in (None, "warn", "accuracy"):  # a scorer costs more than a small fit
                return float(
                    np.average(fitted.predict(X) == y, weights=weights.get("sample_weight"))
                )
            return float(scorer(fitted, X, y, **weights))

        return [[score(solution) for solution in path] for path in paths]

    def _settle(
        self, data: Data, X: Matrix, ratios: Floats, paths: Floats, scores: Floats
    ) -> tuple[float, float]:
        """Store the final coefficients, and return their C and l1_ratio."""
        by_C = scores.swapaxes(1, 2)  # ties go to the first C, and then to the first mixture
        if self.refit:
            _, mixture = best_place(by_C)
            point = self._choose(scores[:, mixture], 1 / self.Cs_)
            self._store(self._solve(data, self.Cs_[[point]], ratios[mixture])[0], X)
            return float(self.Cs_[point]), float(ratios[mixture])
        if self.rule != "min":
            raise ValueError("rule='1se' needs refit=True")
        points, winners = np.transpose([best_place(fold[None]) for fold in by_C])
        self._store(paths[np.arange(len(paths)), winners, points].mean(axis=0), X)
        return float(self.Cs_[points].mean()), float(ratios[winners].mean())

    def _describe(self, C: float, ratio: float, given: Any, paths: Floats, scores: Floats) -> None:
        """Keep the search in the layout asked for. The arrays start (folds, mixtures, Cs)."""
        self.l1_ratios_ = np.ravel(given)
        if not self.use_legacy_attributes:
            self.C_: Any = C
            self.l1_ratio_: Any = ratio
            self.coefs_paths_: Any = paths
            self.scores_: Any = scores
            self.n_iter_ = np.ones(scores.shape, dtype=np.int32)
            return
        paths, scores = paths.swapaxes(1, 2), scores.swapaxes(1, 2)
        if given is None:
            paths, scores = paths[:, :, 0], scores[:, :, 0]
        labels = self.classes_[-paths.shape[-2] :]
        self.C_ = np.full(len(labels), C)
        self.l1_ratio_ = np.full(len(labels), None if given is None and self.refit else ratio)
        self.coefs_paths_ = {label: paths[..., k, :] for k, label in enumerate(labels)}
        self.scores_ = dict.fromkeys(labels, scores)
        self.n_iter_ = np.ones((1, *scores.shape), dtype=np.int32)

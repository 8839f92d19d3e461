"""Logistic regression. scikit-learn's `C` is one over `lam` times the total weight."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from riata.arrays import Array, Floats, Matrix
from riata.methods.data import Data
from riata.methods.path import fit_path
from riata.sklearn.base import (
    Extras,
    LinearEstimator,
    descending,
    estimator,
    precision,
    total_weight,
)
from riata.sklearn.parameters import check_choice, single

_SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
_TOLERANCE = 1e-8  # the default bound leaves multinomial coefficients only five digits


@dataclass(repr=False, eq=False, kw_only=True)
class Classifier(ClassifierMixin, Extras, LinearEstimator):  # type: ignore[misc]
    """Binomial or multinomial regression, with what both logistic estimators share."""

    fit_intercept: bool = True
    class_weight: Any = None
    n_jobs: int | None = None
    # These only steer scikit-learn's solver, and change nothing here.
    solver: str = "lbfgs"
    dual: bool = False
    tol: float = 1e-4
    intercept_scaling: float = 1
    random_state: Any = None
    max_iter: int = 100
    verbose: int = 0

    def decision_function(self, X: Any) -> Array:
        """The linear predictor: of the second class if there are two, else of each."""
        scores = self._linear_predictor(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        places = self._class_scores(X).argmax(axis=1)
        return np.asarray(self.classes_[places])

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`."""
        return np.asarray(special.softmax(self._class_scores(X), axis=1))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.asarray(special.log_softmax(self._class_scores(X), axis=1))

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix."""
        check_is_fitted(self, "coef_")
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array."""
        check_is_fitted(self, "coef_")
        self.coef_ = self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_
        return self

    def _class_scores(self, X: Any) -> Array:
        scores = self._linear_predictor(X)
        return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores

    def _prepare_classes(self, X: Matrix, y: Array, sample_weight: Any) -> Data:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]}, and at least 2 are needed")
        check_choice("solver", self.solver, *_SOLVERS)
        if self.solver == "liblinear" and (self.fit_intercept or len(self.classes_) > 2):
            raise ValueError(
                "solver='liblinear' penalises the intercept and fits two classes only, which is "
                "another model: leave solver out, since every penalty works without it"
            )
        # Coded here, since `prepare` would forget a class whose rows all have weight 0.
        data, classes = self._prepare(X, codes, sample_weight), np.arange(len(self.classes_))
        if len(classes) == 2:
            return replace(data, family="binomial", classes=classes)
        return replace(data, family="multinomial", classes=classes, y=np.eye(len(classes))[codes])

    def _weigh_classes(self, data: Data, y: Array) -> Data:
        if self.class_weight is None:
            return data
        with np.errstate(divide="ignore"):
            by_class = compute_class_weight(
                self.class_weight, classes=self.classes_, y=y, sample_weight=data.weights
            )
        if self.class_weight == "balanced":  # infinite for a class that has no weight to share
            by_class[np.isinf(by_class)] = 0.0
        if not (np.isfinite(by_class) & (by_class >= 0)).all():
            raise ValueError(f"class_weight must be finite and at least 0: {self.class_weight!r}")
        weights = by_class[np.searchsorted(self.classes_, y)]
        return replace(data, weights=weights if data.weights is None else weights * data.weights)

    def _solve(self, data: Data, Cs: Floats, l1_ratio: float) -> Floats:
        """The solutions (Cs, classes or 1, columns + 1), each with its intercept last."""
        used = data.y if data.weights is None else data.y[data.weights > 0]
        present = used.sum(axis=0) > 0 if used.ndim == 2 else np.isin([0, 1], used)
        if present.sum() < 2:
            raise ValueError("the training rows of positive weight must hold at least 2 classes")
        if present.all() or not self.fit_intercept:
            return self._solve_path(data, Cs, l1_ratio)
        # At the optimum a class with no rows has probability 0, whatever the columns hold.
        solutions = np.zeros((len(Cs), len(present), data.n_columns + 1))
        solutions[:, :, -1] = -np.inf
        fewer = replace(data, y=data.y[:, present], classes=np.flatnonzero(present))
        solutions[:, present] = self._solve_path(fewer, Cs, l1_ratio)
        return solutions

    def _solve_path(self, data: Data, Cs: Floats, l1_ratio: float) -> Floats:
        lambdas, places = descending(1 / (Cs * total_weight(data)))
        path = fit_path(
            data,
            family=data.family,
            lambdas=lambdas,
            l1_ratio=l1_ratio,
            n_jobs=self.n_jobs,
            tol=_TOLERANCE,
            progress=False,
            **self._path_options(data),
        )
        models = [path.model(int(place)) for place in places]
        return np.array(
            [np.column_stack([np.atleast_2d(m.coef), np.atleast_1d(m.intercept)]) for m in models]
        )

    def _store(self, solution: Floats, X: Matrix) -> None:
        self.coef_ = solution[:, :-1].astype(precision(X))
        self.intercept_ = solution[:, -1].astype(precision(X))


def mixtures(penalty: str | None, l1_ratios: Any) -> Floats:
    """The values of l1_ratio to fit; the older `penalty`, where it is given, overrules them."""
    if penalty in ("l1", "l2"):
        return np.array([float(penalty == "l1")])
    if l1_ratios is None and penalty == "elasticnet":
        raise ValueError("penalty='elasticnet' needs an l1_ratio")
    return np.ravel(0.0 if l1_ratios is None else l1_ratios).astype(float)


@estimator
class LogisticRegression(Classifier):
    """Penalised logistic regression, as `sklearn.linear_model.LogisticRegression`.

    Any `l1_ratio` works with any `solver`. Also takes `standardize`, `penalty_factor`, `lower`
    and `upper`, as `riata.fit_path` does.
    """

    penalty: str | None = "deprecated"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the binomial model to two classes, or the multinomial one to more."""
        X, y = self._validate(X, y, numeric=False)
        data = self._weigh_classes(self._prepare_classes(X, y, sample_weight), y)
        given = None if self.l1_ratio is None else single("l1_ratio", self.l1_ratio)
        C = np.inf if self.penalty is None else self.C
        self._store(self._solve(data, np.array([C]), mixtures(self.penalty, given)[0])[0], X)
        self.n_iter_ = np.ones(1, dtype=np.int32)
        return self

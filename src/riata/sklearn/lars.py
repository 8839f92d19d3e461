"""The lasso by least-angle regression, with every knot down to its penalty."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from riata.methods.knots import Knots
from riata.methods.lars import lars_en
from riata.sklearn.base import Regressor, estimator, one_or_all, outputs, precision
from riata.sklearn.parameters import single

_DEFAULT_STEPS = 500


@estimator
class LassoLars(Regressor):
    """The lasso and its piecewise-linear path, as `sklearn.linear_model.LassoLars`.

    The default `max_iter` never stops the path short of `alpha`; any other value counts steps.
    Also takes `standardize`.
    """

    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    max_iter: int = _DEFAULT_STEPS
    fit_path: bool = True
    positive: bool = False
    jitter: float | None = None
    random_state: Any = None
    standardize: bool = False
    # These only steer scikit-learn's solver, and change nothing here.
    verbose: Any = False
    precompute: Any = "auto"
    eps: float = float(np.finfo(float).eps)
    copy_X: bool = True

    _several_outputs: ClassVar[bool] = True
    _sparse_input: ClassVar[bool] = False

    def fit(self, X: Any, y: Any, Xy: Any = None) -> Self:
        """Fit each column of y. `Xy`, a shortcut for scikit-learn's solver, is not needed."""
        X, y = self._validate(X, y)
        alpha = single("alpha", self.alpha)
        noise = 0.0
        if self.jitter is not None:
            noise = check_random_state(self.random_state).uniform(high=self.jitter, size=len(y))
        paths = [self._trace(X, response + noise, alpha) for response in outputs(y)]
        ends = [knots.at(l1=max(alpha, knots.l1[-1])) for knots in paths]
        self._store_models(ends, X, y)
        self.n_iter_ = one_or_all([len(knots.l1) - 1 for knots in paths])
        alphas = [np.maximum(knots.l1, alpha) for knots in paths]
        if not self.fit_path:
            self.alphas_ = one_or_all([penalties[-1:] for penalties in alphas])
            self.coef_ = np.atleast_2d(self.coef_)
            self.intercept_ = np.atleast_1d(self.intercept_) if self.fit_intercept else 0.0
            return self
        self.alphas_ = one_or_all(alphas)
        self.active_ = one_or_all([_active(knots) for knots in paths])
        self.coef_path_ = one_or_all(
            [knots.coefs.toarray().T.astype(precision(X), copy=False) for knots in paths]
        )
        return self

    def _trace(self, X: Any, response: Any, alpha: float) -> Knots:
        return lars_en(
            self._prepare(X, response, None),
            min_l1=alpha,
            max_steps=None if self.max_iter == _DEFAULT_STEPS else self.max_iter,
            positive=self.positive,
            standardize=self.standardize,
            fit_intercept=self.fit_intercept,
        )


def _active(knots: Knots) -> list[int]:
    """The columns in the last model, in the order in which they last entered."""
    entered = {column: step for step, columns in enumerate(knots.entries) for column in columns}
    return sorted(map(int, knots.coefs[[-1]].nonzero()[1]), key=entered.__getitem__)

"""The lasso and the elastic net at one penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from riata.arrays import Array, Matrix
from riata.methods.path import fit_path
from riata.model import Model
from riata.sklearn.base import Extras, Regressor, estimator, one_or_all, outputs
from riata.sklearn.parameters import single


@dataclass(repr=False, eq=False, kw_only=True)
class Net(Extras, Regressor):
    """The parameters and fitted attributes of scikit-learn's coordinate-descent estimators."""

    fit_intercept: bool = True
    positive: bool = False
    # These only steer scikit-learn's solver, and change nothing here.
    precompute: Any = False
    max_iter: int = 1000
    copy_X: bool = True
    tol: float = 1e-4
    random_state: Any = None
    selection: str = "cyclic"

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix."""
        return sparse.csr_matrix(np.atleast_2d(self.coef_))

    def _store_models(self, models: Any, X: Matrix, y: Array) -> None:
        super()._store_models(models, X, y)
        self.n_iter_ = one_or_all([1] * len(models))
        gaps = [_duality_gap(*solved) for solved in zip(models, outputs(y), strict=True)]
        self.dual_gap_ = gaps[0] if len(gaps) == 1 else np.array(gaps)


def _duality_gap(model: Model, y: Array) -> float:
    """To first order, a gradient that is off by e leaves a gap of at most 2 e |b|_1."""
    assert model.scales is not None
    response_scale = np.abs(y).max()  # no less than the scale that `kkt` was divided by
    return float(2 * model.statistics["kkt"] * response_scale * (np.abs(model.coef) @ model.scales))


@estimator
class Lasso(Net):
    """The lasso: `|y - X b|^2 / (2 n) + alpha |b|_1`, as `sklearn.linear_model.Lasso`.

    Also takes `standardize`, `penalty_factor`, `lower` and `upper`, as `riata.fit_path` does.
    """

    alpha: float = 1.0
    _: KW_ONLY
    warm_start: bool = False

    l1_ratio = 1.0
    _several_outputs: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit each column of y. Input is checked whatever `check_input` says."""
        X, y = self._validate(X, y)
        models = []
        for response in outputs(y):
            data = self._prepare(X, response, sample_weight, check_finite=False)
            options = self._path_options(data) | self._penalty()
            models.append(fit_path(data, progress=False, **options).model(0))
        self._store_models(models, X, y)
        return self

    def _penalty(self) -> dict[str, Any]:
        alpha, l1_ratio = single("alpha", self.alpha), single("l1_ratio", self.l1_ratio)
        return {"lambdas": [alpha], "l1_ratio": l1_ratio}


@estimator
class ElasticNet(Lasso):
    """The elastic net, as `sklearn.linear_model.ElasticNet`.

    The penalty is `alpha (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2)`. Also takes
    `standardize`, `penalty_factor`, `lower` and `upper`, as `riata.fit_path` does.
    """

    _: KW_ONLY
    l1_ratio: float = 0.5


@estimator
class CorrectedElasticNet(Regressor):
    """Zou and Hastie's elastic net, whose slopes are `1 + lambda2` times the naive ones.

    The naive penalty is `alpha |b|_1 + lambda2 |b|^2 / 2`, on standardised columns.
    """

    alpha: float = 1.0
    _: KW_ONLY
    lambda2: float = 1.0
    fit_intercept: bool = True
    positive: bool = False

    _several_outputs: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each column of y."""
        X, y = self._validate(X, y)
        paths = [
            fit_path(
                self._prepare(X, response, sample_weight, check_finite=False),
                lambdas=[single("alpha", self.alpha)],
                lambda2=single("lambda2", self.lambda2),
                corrected=True,
                fit_intercept=self.fit_intercept,
                lower=0.0 if self.positive else None,
                progress=False,
            )
            for response in outputs(y)
        ]
        self._store_models([path.model(0) for path in paths], X, y)
        return self

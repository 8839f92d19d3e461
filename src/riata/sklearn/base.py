"""What the estimators share: checking input, riata's extra parameters, and prediction.

Estimators are dataclasses, so that each parameter is declared once and inherited.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, dataclass_transform

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from riata.arrays import Array, Floats, Matrix
from riata.methods.data import Data, prepare
from riata.model import Model
from riata.sklearn.parameters import check_parameters


@dataclass_transform(eq_default=False)
def estimator(cls: type[Any]) -> Any:
    """Give `cls` the constructor that scikit-learn expects, and keep its repr and hash."""
    return dataclass(repr=False, eq=False)(cls)


class LinearEstimator(BaseEstimator):  # type: ignore[misc]
    """A linear function of the columns, held in `coef_` and `intercept_`."""

    fit_intercept: bool
    coef_: Any
    intercept_: Any
    _several_outputs: ClassVar[bool] = False
    _sparse_input: ClassVar[bool] = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._sparse_input
        tags.target_tags.multi_output = self._several_outputs
        return tags

    def _validate(self, X: Any, y: Any, *, numeric: bool = True) -> tuple[Matrix, Array]:
        """Check the parameters, X and y. Whether X is finite is left to `prepare`."""
        check_parameters(self)
        # scikit-learn's checks would cost more than a small fit, and these arrays would pass them.
        if _is_plain(X, 2) and _is_plain(y, 1) and len(X) == len(y) and np.isfinite(y).all():
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return X, y
        X, y = validate_data(
            self,
            X,
            y,
            accept_sparse=["csc", "csr"] if self._sparse_input else False,
            ensure_all_finite=False,
            multi_output=self._several_outputs,
            y_numeric=numeric,
        )
        return X, y.toarray() if sparse.issparse(y) else y

    def _prepare(self, X: Matrix, y: Array, sample_weight: Any, **options: Any) -> Data:
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight)
            if sample_weight.ndim == 0:
                sample_weight = np.full(len(y), sample_weight)
        return prepare(X, y, sample_weight=sample_weight, **options)

    def _linear_predictor(self, X: Any) -> Array:
        check_is_fitted(self, "coef_")
        unnamed = "feature_names_in_" not in vars(self)
        if not (
            unnamed
            and _is_plain(X, 2)
            and X.shape[1] == self.n_features_in_
            and np.isfinite(X).all()
        ):
            X = validate_data(self, X, accept_sparse=["csr", "csc", "coo"], reset=False)
        product = X @ self.coef_.T
        result: Array = (
            product.toarray() if sparse.issparse(product) else product
        ) + self.intercept_
        return result


class Regressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
    """A linear estimator of one or several numeric responses."""

    def predict(self, X: Any) -> Array:
        """The predicted response of each row of X."""
        return self._linear_predictor(X)

    def _store(self, intercepts: Any, coefs: Any, X: Matrix, y: Array) -> None:
        """Keep one solution for each output, in scikit-learn's shapes and X's precision."""
        dtype = precision(X)
        coefs = np.asarray(coefs, dtype=dtype).reshape(-1, X.shape[1])
        intercepts = np.asarray(intercepts, dtype=dtype).reshape(-1)
        self.coef_ = coefs[0] if len(coefs) == 1 else coefs
        self.intercept_ = intercepts[0] if y.ndim == 1 else intercepts
        if not self.fit_intercept:
            self.intercept_ = 0.0

    def _store_models(self, models: Sequence[Model], X: Matrix, y: Array) -> None:
        self._store([model.intercept for model in models], [model.coef for model in models], X, y)


@dataclass(repr=False, eq=False, kw_only=True)
class Extras:
    """The parameters that riata adds, with the meanings that they have in `riata.fit_path`."""

    standardize: bool = False
    penalty_factor: Any = None
    lower: Any = None
    upper: Any = None

    def _path_options(self, data: Data) -> dict[str, Any]:
        """The arguments of `fit_path` that describe the columns."""
        own = vars(self)
        options = {"standardize": self.standardize, "fit_intercept": own["fit_intercept"]}
        for name in ("penalty_factor", "lower", "upper"):
            if own[name] is not None:
                options[name] = self._by_position(own[name])
        if own.get("positive"):
            options["lower"] = data.per_column(options.get("lower"), "lower", 0.0).clip(min=0.0)
        return options

    def _by_position(self, value: Any) -> Any:
        """Values keyed by column name, keyed by position: X has lost its names by now."""
        if not hasattr(value, "keys"):
            return value
        places = {name: j for j, name in enumerate(vars(self).get("feature_names_in_", ()))}
        return {places.get(column, column): item for column, item in value.items()}


def _is_plain(values: Any, ndim: int) -> bool:
    return (
        type(values) is np.ndarray
        and values.ndim == ndim
        and values.size > 0
        and values.dtype.kind in "fiu"
    )


def precision(X: Matrix) -> Any:
    """Results are float32 for float32 input, as in scikit-learn, though solved in float64."""
    return np.float32 if X.dtype == np.float32 else np.float64


def outputs(y: Array) -> Array:
    """The responses one to a row, whether y has one column or several."""
    return y.reshape(len(y), -1).T


def total_weight(data: Data) -> float:
    """The factor between scikit-learn's summed losses and riata's mean ones."""
    return float(len(data.y) if data.weights is None else data.weights.sum())


def one_or_all(values: list[Any]) -> Any:
    """An attribute for each output, which scikit-learn unwraps when there is one."""
    return values[0] if len(values) == 1 else values


def descending(penalties: Floats) -> tuple[Floats, Array]:
    """The distinct penalties in a path's order, and the place there of each one given."""
    negated, places = np.unique(-penalties, return_inverse=True)
    return 0.0 - negated, places

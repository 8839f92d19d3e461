"""A fitted linear model: its numbers, and what can be predicted from them."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from riata.arrays import Array, Floats, Matrix
from riata.model import describe
from riata.model.links import MEANS, exponential, likeliest, probabilities
from riata.model.product import product
from riata.tables.batches import is_batched, map_batches
from riata.tables.inputs import (
    as_matrix,
    is_frame,
    per_row,
    require_finite,
    row_index,
    shaped_offset,
)
from riata.tables.tidy import Table

if TYPE_CHECKING:
    from riata.tables.encoding import Encoding


_ONLY_OLS = "only riata.ols gives inference, which is not valid after selection or shrinkage"


class _Numbered(list[str]):
    """Names made up for the columns of an array."""


@lru_cache(maxsize=1)
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{column}" for column in range(count))


def default_names(count: int) -> list[str]:
    """What the columns of an array are called: x0, x1 and so on."""
    return _Numbered(_numbered(count))


class _FeatureNames:
    """The field `feature_names`, which costs nothing until it is read."""

    def __get__(self, model: "Model | None", owner: type) -> list[str]:
        if model is None:
            return cast(list[str], None)  # how a dataclass asks for the default
        if model.__dict__["_names"] is None:
            encoding, count = model.encoding, model.coef.shape[-1]
            model.__dict__["_names"] = default_names(count) if encoding is None else encoding.names
        names: list[str] = model.__dict__["_names"]
        return names

    def __set__(self, model: "Model", names: Sequence[str] | None) -> None:
        made_up = names is None or isinstance(names, _Numbered)
        model.__dict__["_names"] = None if made_up else list(map(str, cast(Sequence[str], names)))


@dataclass(eq=False, repr=False)
class Model:
    """What every method returns: `intercept + X @ coef`, in the units of the user's columns.

    `coef` has shape (p,), or (outputs, p) for several responses and for multinomial classes.
    `means` and `scales` are the weighted training mean and standard deviation of each column.
    A Gaussian model with two `classes` is squared loss on 0 and 1, cut at 0.5.
    """

    intercept: Any
    coef: Floats
    feature_names: _FeatureNames = _FeatureNames()
    _: KW_ONLY
    family: str = "gaussian"
    classes: Array | None = None
    encoding: "Encoding | None" = None
    needs_offset: bool = False
    means: Floats | None = None
    scales: Floats | None = None
    method: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    statistics: dict[str, Any] = field(default_factory=dict)
    inference: Any = None
    log_target: bool = False
    target: str | None = None
    output_names: list[str] | None = None

    def __post_init__(self) -> None:
        self.coef = np.array(self.coef, dtype=np.float64, order="C")
        intercept = np.array(self.intercept, dtype=np.float64)
        if self.coef.ndim not in (1, 2) or intercept.shape not in ((), self.coef.shape[:-1]):
            raise ValueError(f"coef has shape {self.coef.shape}, but intercept {intercept.shape}")
        single = self.coef.ndim == 1
        self.intercept = float(intercept) if single else intercept + np.zeros(len(self.coef))
        if self.classes is not None:
            self.classes = np.asarray(self.classes)
        self._check_family()
        lengths = {"feature_names": self.__dict__["_names"], "means": self.means}
        for name, values in (lengths | {"scales": self.scales}).items():
            if values is not None and len(values) != self.coef.shape[-1]:
                raise ValueError(f"{name} has {len(values)} entries, but coef {self.coef.shape}")

    def _check_family(self) -> None:
        if self.family not in MEANS:
            raise ValueError(f"family must be one of {', '.join(MEANS)}, not {self.family!r}")
        if (self.coef.ndim == 2) != (self.family == "multinomial") and self.family != "gaussian":
            raise ValueError(f"a {self.family} model cannot have coef of shape {self.coef.shape}")
        count = 2 if self.coef.ndim == 1 else len(self.coef)
        if self.classes is None and self.family in ("binomial", "multinomial"):
            self.classes = np.arange(count)
        if self.classes is not None and self.classes.shape != (count,):
            raise ValueError(f"classes must hold {count} labels, not {self.classes.tolist()}")

    @property
    def has_names(self) -> bool:
        """Whether the columns are named by the user, so that tables are matched by name."""
        return self.encoding is not None or type(self.__dict__["_names"]) is list

    @property
    def size(self) -> int:
        """The number of columns with a coefficient other than 0."""
        return int(np.atleast_2d(self.coef).any(axis=0).sum())

    def matrix(self, X: Any) -> Matrix:
        """New rows as the columns that `coef` multiplies. Tables are matched by name."""
        encoding = self.encoding
        if encoding is None and self.has_names and is_frame(X):
            from riata.tables.frames import numeric_matrix

            return numeric_matrix(X, self.feature_names)
        return prediction_matrix(X, self.coef.shape[-1], encoding)

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The linear predictor: (n,), or (n, outputs)."""
        if is_batched(X):
            return cast(Floats, map_batches(self.decision_function, X, offset))
        if self.encoding is not None and is_frame(X):
            matrix, expansion = self.encoding.compact(X)
            eta = product(matrix, self.coef.T if expansion is None else expansion @ self.coef.T)
        else:
            eta = product(self.matrix(X), self.coef.T)
        eta += self.intercept
        return add_offset(eta, offset, self.needs_offset, row_index(X))

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Labels for classes, and means otherwise. After `log_target`, in the original units."""
        if is_batched(X):
            return cast(Array, map_batches(self.predict, X, offset))
        return self.from_linear(self.decision_function(X, offset))

    def from_linear(self, eta: Floats) -> Array:
        """What `predict` gives where the linear predictor is `eta`."""
        if self.classes is None:
            return exponential(eta) if self.log_target else MEANS[self.family](eta)
        return np.take(self.classes, likeliest(self.family, eta, eta.ndim == 2))

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The probability of each of `classes`, in that order: (n, classes)."""
        if is_batched(X):
            return cast(Floats, map_batches(self.predict_proba, X, offset))
        return probabilities(self.family, self.decision_function(X, offset))

    def predict_interval(
        self,
        X: Any,
        offset: Any = None,
        *,
        level: float = 0.95,
        kind: str = "prediction",
        weights: Any = None,
    ) -> Floats:
        """After `ols`: (n, 2) limits for a new response or, with kind="confidence", its mean."""
        if self.inference is None:
            raise ValueError(f"this model has no intervals: {_ONLY_OLS}")
        if is_batched(X):
            if np.ndim(weights):
                raise TypeError("for data in batches, weights must be one number")
            each = partial(self.predict_interval, level=level, kind=kind, weights=weights)
            return cast(Floats, map_batches(each, X, offset))
        matrix = self.matrix(X)
        eta = product(matrix, self.coef) + self.intercept
        eta = add_offset(eta, offset, self.needs_offset, row_index(X))
        widths = self.inference.half_widths(matrix, level, kind, weights)
        limits: Floats = eta[:, None] + np.outer(widths, [-1, 1])
        return exponential(limits) if self.log_target else limits

    def table(self, *, zeros: bool = False) -> Table:
        """The kept coefficients, most important column first; with `zeros`, all in X's order."""
        return describe.coefficients(self, zeros)

    def importance(self) -> Table:
        """The standard deviation of each kept source column's whole contribution, largest first."""
        return describe.importance(self)

    def summary(self, max_rows: int | None = 40) -> str:
        """What was fitted and how, and the kept columns."""
        return describe.summary(self, max_rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. `riata.load` reads it back exactly."""
        from riata.model.file import save

        save(self, path)

    def __repr__(self) -> str:
        return f"<riata.Model: {describe.headline(self)}>"

    def _repr_html_(self) -> str:
        return describe.summary_html(self)

    def __getattr__(self, name: str) -> Any:
        """Standard errors, p values and intervals belong to `inference`, which only `ols` fills."""
        inference = self.__dict__.get("inference")
        if not name.startswith("_") and hasattr(inference, name):
            return getattr(inference, name)
        reason = ""
        if name in ("std_errors", "t_values", "p_values", "sigma", "conf_int"):
            reason = f": {_ONLY_OLS}"
        raise AttributeError(f"this Model has no attribute {name!r}{reason}", name=name, obj=self)


def prediction_matrix(X: Any, n_columns: int, encoding: "Encoding | None") -> Matrix:
    """New rows as a matrix: a table through the encoding, an array as it stands."""
    if is_frame(X):
        if encoding is not None:
            return encoding.transform(X)
        from riata.tables.frames import numeric_matrix

        X = numeric_matrix(X)
    X = as_matrix(X)
    if X.shape[1] != n_columns:
        hint = "; it was fitted on a table, so pass one" if encoding is not None else ""
        raise ValueError(f"X has {X.shape[1]} columns, but the model has {n_columns}{hint}")
    return X


def add_offset(eta: Floats, offset: Any, needed: bool, index: Any = None) -> Floats:
    """`eta`, of shape (n,) or (n, outputs), plus the offset that its model was fitted with."""
    if offset is None:
        if needed:
            raise ValueError("offset is required, because the model was fitted with one")
        return eta
    if isinstance(offset, Real):
        offset = np.full(len(eta), offset)
    values = per_row(offset, "offset", len(eta), index)
    values = shaped_offset(values, eta.shape[1] if eta.ndim == 2 else None)
    require_finite(values, "offset")
    return eta + values

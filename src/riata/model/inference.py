"""Standard errors, tests and intervals for a least-squares fit, under Gaussian noise."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from riata.arrays import Floats, Ints, Matrix

_BLOCK = 2**20  # numbers of X made dense at a time


@dataclass(frozen=True, eq=False)
class Inference:
    """What is needed of the training rows. A figure that is not defined is NaN.

    Over the columns `kept`, `root root'` is the inverse of `X'WX`, X being centred on `means`.
    Weights are precision weights, as given; `n_rows` counts the positive ones.
    """

    intercept: float
    coef: Floats
    kept: Ints
    root: Floats
    means: Floats
    has_intercept: bool
    n_rows: int
    total_weight: float
    sum_log_weights: float
    residual_length: float  # the root of RSS, which stays in range in any units
    null_length: float  # the same with no slopes

    @property
    def rss(self) -> float:
        return self.residual_length * self.residual_length

    @property
    def rank(self) -> int:
        """The parameters estimated, the intercept among them."""
        return len(self.kept) + self.has_intercept

    @property
    def df_residual(self) -> int:
        return self.n_rows - self.rank

    @property
    def sigma(self) -> float:
        """The root of the unbiased estimate of the noise variance, `RSS / (n - rank)`."""
        return _ratio(self.residual_length, math.sqrt(self.df_residual))

    @property
    def sigma_ml(self) -> float:
        """The maximum-likelihood estimate, `sqrt(RSS / n)`."""
        return self.residual_length / math.sqrt(self.n_rows)

    @property
    def log_likelihood(self) -> float:
        if self.residual_length == 0:
            return math.inf
        per_row = math.log(2 * math.pi) + 2 * math.log(self.sigma_ml) + 1
        return (self.sum_log_weights - self.n_rows * per_row) / 2

    @property
    def aic(self) -> float:
        """Sigma counts as a parameter, as in R."""
        return 2 * (self.rank + 1) - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n_rows) * (self.rank + 1) - 2 * self.log_likelihood

    @property
    def r_squared(self) -> float:
        """About the mean or, without an intercept, about 0."""
        return 1 - _ratio(self.residual_length, self.null_length) ** 2

    @property
    def adjusted_r_squared(self) -> float:
        inflation = _ratio(self.n_rows - self.has_intercept, self.df_residual)
        return 1 - (1 - self.r_squared) * inflation

    @property
    def f_statistic(self) -> float:
        """For the hypothesis that every slope is 0."""
        left = _ratio(self.residual_length, self.null_length) ** 2
        explained = _ratio(max(1 - left, 0.0) * self.df_residual, len(self.kept))
        return math.inf if explained > 0 and left == 0 else _ratio(explained, left)

    @property
    def f_p_value(self) -> float:
        from scipy.special import fdtrc

        return float(fdtrc(len(self.kept), self.df_residual, self.f_statistic))

    @cached_property
    def std_errors(self) -> Floats:
        errors = np.full(len(self.coef), np.nan)
        errors[self.kept] = self.sigma * np.hypot.reduce(self.root, axis=1, initial=0.0)
        return errors

    @property
    def intercept_std_error(self) -> float:
        if not self.has_intercept:
            return math.nan
        return self.sigma * math.sqrt(self._leverages(np.zeros((1, len(self.coef))))[0])

    @property
    def t_values(self) -> Floats:
        return self._tests(self.coef, self.std_errors)[0]

    @property
    def p_values(self) -> Floats:
        """Two-sided."""
        return self._tests(self.coef, self.std_errors)[1]

    def conf_int(self, level: float = 0.95) -> Floats:
        """The (p, 2) lower and upper confidence limits of the slopes."""
        return self.coef[:, None] + np.outer(self._quantile(level) * self.std_errors, [-1, 1])

    def intercept_conf_int(self, level: float = 0.95) -> Floats:
        width = self._quantile(level) * self.intercept_std_error
        return np.array([self.intercept - width, self.intercept + width])

    def half_widths(
        self, X: Matrix, level: float = 0.95, kind: str = "prediction", weights: Any = None
    ) -> Floats:
        """Half the interval for the mean ("confidence") or a new response at each encoded row."""
        if kind not in ("confidence", "prediction"):
            raise ValueError(f"kind must be 'confidence' or 'prediction', not {kind!r}")
        precision = np.asarray(1.0 if weights is None else weights, dtype=np.float64)
        if precision.shape not in ((), (X.shape[0],)) or not (precision > 0).all():
            raise ValueError("weights must be one positive number, or one for each row of X")
        variances = self._leverages(X) + (1 / precision if kind == "prediction" else 0.0)
        widths: Floats = self._quantile(level) * self.sigma * np.sqrt(variances)
        return widths

    def columns(self, level: float = 0.95) -> dict[str, Floats]:
        """The columns of the usual table, the intercept's row first."""
        estimate = np.append(self.intercept, self.coef)
        error = np.append(self.intercept_std_error, self.std_errors)
        t, p = self._tests(estimate, error)
        lower, upper = np.vstack([self.intercept_conf_int(level), self.conf_int(level)]).T
        return {
            "estimate": estimate,
            "std_error": error,
            "t": t,
            "p": p,
            "lower": lower,
            "upper": upper,
        }

    def to_dict(self) -> dict[str, Any]:
        """As plain numbers and lists, with only the upper triangle of `root`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["root"] = self.root[np.triu_indices(len(self.kept))]
        return {name: np.asarray(value).tolist() for name, value in values.items()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Inference":
        kept = np.array(saved["kept"], dtype=np.int64)
        root = np.zeros((len(kept), len(kept)))
        root[np.triu_indices(len(kept))] = saved["root"]
        vectors = {name: np.array(saved[name], dtype=np.float64) for name in ("coef", "means")}
        return cls(**{**saved, **vectors, "kept": kept, "root": root})

    def _leverages(self, X: Matrix) -> Floats:
        """The variance of the fitted value at each row, over that of the noise."""
        variances = np.full(X.shape[0], self.has_intercept / self.total_weight)
        dense = isinstance(X, np.ndarray)
        X, step = X if dense else X.tocsr(), max(_BLOCK // max(X.shape[1], 1), 1)
        for start in range(0, X.shape[0], step):
            block = X[start : start + step][:, self.kept]
            whitened = ((block if dense else block.toarray()) - self.means[self.kept]) @ self.root
            variances[start : start + step] += np.einsum("ij,ij->i", whitened, whitened)
        return variances

    def _tests(self, estimates: Floats, errors: Floats) -> tuple[Floats, Floats]:
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has errors of 0
            t = estimates / errors
        return t, 2 * stdtr(self.df_residual, -np.abs(t))

    def _quantile(self, level: float) -> float:
        from scipy.special import stdtrit

        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
        return -float(stdtrit(self.df_residual, (1 - level) / 2))


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else math.nan

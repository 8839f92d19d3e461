"""The options of a penalised path, checked once, and the penalties that they give."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from riata.arrays import Floats
from riata.methods.data import Data
from riata.solver.problem import ALL_ROWS, Penalty, Problem

MOST_LAMBDAS = 100_000
_MIXTURES = ("l1_ratio", "lambda2")
_LEAST_RATIO = 1e-3  # ridge zeroes nothing, so its grid starts where this l1_ratio's would


@dataclass(frozen=True)
class Options:
    """Exactly one of `l1_ratio` and `lambda2` is None."""

    l1_ratio: float | None = 1.0
    lambda2: float | None = None
    corrected: bool = False
    penalty: Penalty = Penalty()  # noqa: RUF009
    fit_intercept: bool = True
    max_features: int | None = None
    tol: float = 1e-7
    n_jobs: int | None = None

    @property
    def standardize(self) -> bool:
        return self.penalty.standardize

    @property
    def mixture(self) -> dict[str, float]:
        """`l1_ratio` or `lambda2`, by name."""
        name = "l1_ratio" if self.lambda2 is None else "lambda2"
        return {name: getattr(self, name)}

    def problem(self, lambdas: Floats, family: str) -> Problem:
        if self.l1_ratio is None:
            l1, l2, relative = lambdas, np.full(len(lambdas), self.lambda2), False
        else:
            l1, l2 = self.l1_ratio * lambdas, (1 - self.l1_ratio) * lambdas
            relative = self.standardize and family == "gaussian"
        return Problem(self.penalty, l1, l2, ALL_ROWS, relative, self.tol, self.max_features)

    def grid(self, top: float, count: int, wide: bool) -> Floats:
        """The automatic lambdas, from the l1 at which the first coefficient moves."""
        ratio = 1.0 if self.l1_ratio is None else max(self.l1_ratio, _LEAST_RATIO)
        return top / ratio * (1e-2 if wide else 1e-4) ** (np.arange(count) / max(count - 1, 1))

    def with_columns(self, data: Data, penalty_factor: Any, lower: Any, upper: Any) -> "Options":
        """These options with what is given for each of the data's columns."""
        if penalty_factor is None and lower is None and upper is None:
            return self
        factors = _unless_default(data, penalty_factor, "penalty_factor", 1.0)
        lower = _unless_default(data, lower, "lower", -np.inf)
        upper = _unless_default(data, upper, "upper", np.inf)
        low, high = -np.inf if lower is None else lower, np.inf if upper is None else upper
        weight = 1.0 if factors is None else factors
        for wrong, complaint in (
            (weight < 0, "penalty_factor is negative"),
            (low > high, "lower is above upper"),
            ((low == np.inf) | (high == -np.inf), "lower and upper leave no finite value"),
            (
                (weight == np.inf) & ((low > 0) | (high < 0)),
                "penalty_factor=inf contradicts the bounds",
            ),
        ):
            if np.any(wrong):
                column = int(np.argmax(wrong))
                raise ValueError(
                    f"{complaint} for column {data.names[column]!r}"
                    if data.names
                    else f"{complaint} for column {column}"
                )
        bounded = any(np.any(np.isfinite(limit) & (limit != 0)) for limit in (low, high))
        if self.corrected and (factors is not None or bounded):
            raise ValueError("corrected=True needs every penalty_factor 1, and bounds of 0 or none")
        return replace(self, penalty=Penalty(self.standardize, factors, lower, upper))


def _unless_default(data: Data, given: Any, name: str, default: float) -> Floats | None:
    values = None if given is None else data.per_column(given, name, default)
    return None if values is None or (values == default).all() else values


def checked_options(
    family: str,
    l1_ratio: Any,
    lambda2: Any,
    *,
    corrected: bool,
    standardize: bool,
    fit_intercept: bool,
    max_features: int | None,
    tol: float,
    n_jobs: int | None,
) -> Options:
    if lambda2 is None:
        l1_ratio = number(1.0 if l1_ratio is None else l1_ratio, "l1_ratio", 1.0)
    elif l1_ratio is None or (isinstance(l1_ratio, Real) and l1_ratio == 1):
        l1_ratio, lambda2 = None, number(lambda2, "lambda2")
    else:
        raise ValueError(
            "give l1_ratio or lambda2, not both: they are two ways to set the ridge part"
        )
    for name, flag in (
        ("corrected", corrected),
        ("standardize", standardize),
        ("fit_intercept", fit_intercept),
    ):
        if not isinstance(flag, bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {flag!r}")
    if corrected and (family != "gaussian" or not standardize):
        raise ValueError("corrected=True needs the gaussian family and standardize=True")
    if max_features is not None:
        max_features = whole_number(max_features, "max_features", 0)
    if not number(tol, "tol") > 0:
        raise ValueError("tol must be above 0")
    penalty = Penalty(bool(standardize))
    return Options(
        l1_ratio, lambda2, bool(corrected), penalty, bool(fit_intercept), max_features, tol, n_jobs
    )


def number(value: Any, name: str, most: float = np.inf) -> float:
    """A finite number from 0 to `most`."""
    if not isinstance(value, float | Real):
        if isinstance(value, np.ndarray) and value.ndim == 0:
            return number(value.item(), name, most)
        hint = "; cv_path takes a list" * (name in _MIXTURES and isinstance(value, list | tuple))
        raise TypeError(f"{name} must be a number, not {value!r}{hint}")
    if not (0 <= value <= most and value < np.inf):  # type: ignore[operator]
        allowed = "finite and not negative" if most == np.inf else f"between 0 and {most:g}"
        raise ValueError(f"{name} must be {allowed}, not {value!r}")
    return float(value)


def whole_number(value: Any, name: str, least: int, most: float = np.inf) -> int:
    if not isinstance(value, int | Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        allowed = f"at least {least}" if most == np.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be {allowed}, not {value}")
    return int(value)


def checked_lambdas(given: Any) -> Floats:
    """A user's grid, in descending order."""
    try:
        lambdas = np.array(given, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise TypeError(f"lambdas must be a sequence of numbers, not {given!r}") from None
    if lambdas.ndim != 1 or not 0 < len(lambdas) <= MOST_LAMBDAS:
        raise ValueError(
            f"lambdas must list 1 to {MOST_LAMBDAS:,} values, not shape {lambdas.shape}"
        )
    ordered = np.sort(lambdas)[::-1].copy()
    if not (ordered[0] < np.inf and ordered[-1] >= 0):
        place = int(np.argmin((lambdas >= 0) & (lambdas < np.inf)))
        raise ValueError(
            f"lambdas must be finite and not negative, but item {place} is {lambdas[place]}"
        )
    return ordered

"""What each estimator parameter may be. A name means the same in every estimator that has it."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

Rule: TypeAlias = tuple[str, Callable[[Any], bool]]


def _numbers(value: Any, accept: Callable[[Any], Any]) -> bool:
    if isinstance(value, float | int):
        return bool(accept(value))
    values = np.asarray(value)
    numeric = values.dtype.kind in "iuf" and values.ndim <= 1 and values.size > 0
    return numeric and bool(accept(values).all())


def _one_of(*options: str | None) -> Rule:
    wanted = "one of " + ", ".join(map(repr, options))
    return wanted, lambda value: isinstance(value, str | None) and value in options


def _or(extra: str | None, rule: Rule) -> Rule:
    wanted, accepts = rule
    return (
        f"{extra!r} or {wanted}",
        lambda value: (isinstance(value, str | None) and value == extra) or accepts(value),
    )


_FLAG: Rule = "True or False", lambda value: isinstance(value, bool | np.bool_)
_POSITIVE: Rule = "a number above 0", lambda value: isinstance(value, Real) and float(value) > 0
_SIZES: Rule = "finite and at least 0", lambda v: _numbers(v, lambda x: (x >= 0) & (x < np.inf))
_SHARES: Rule = "between 0 and 1", lambda value: _numbers(value, lambda x: (x >= 0) & (x <= 1))
_COUNT: Rule = "a whole number of at least 0", lambda v: isinstance(v, Integral) and int(v) >= 0

_RULES: dict[str, Rule] = {
    "alpha": _SIZES,
    "alphas": _SIZES,
    "lambda2": _SIZES,
    "l1_ratio": _or(None, _SHARES),
    "l1_ratios": _or("warn", _or(None, _SHARES)),
    "C": _POSITIVE,
    "Cs": ("above 0", lambda value: _numbers(value, lambda x: x > 0)),
    "eps": _SIZES,
    "jitter": _or(None, _SIZES),
    "tol": _SIZES,
    "max_iter": _or(None, _COUNT),
    "fit_intercept": _FLAG,
    "positive": _FLAG,
    "standardize": _FLAG,
    "refit": _FLAG,
    "fit_path": _FLAG,
    "store_cv_results": _FLAG,
    "alpha_per_target": _FLAG,
    "use_legacy_attributes": _or("warn", _FLAG),
    "rule": _one_of("min", "1se"),
    "selection": _one_of("cyclic", "random"),
    "gcv_mode": _one_of(None, "auto", "svd", "eigen"),
    "penalty": _one_of("l1", "l2", "elasticnet", None, "deprecated"),
}


def check_parameters(estimator: Any) -> None:
    defaults = type(estimator)
    for name, value in vars(estimator).items():
        if name in _RULES and value is not getattr(defaults, name, ...):
            _check(name, value, _RULES[name])


def check_choice(name: str, value: Any, *options: str) -> None:
    _check(name, value, _one_of(*options))


def single(name: str, value: Any) -> float:
    """A parameter that other estimators take as a list, where only one number makes sense."""
    if not isinstance(value, float | Real):
        raise ValueError(f"{name} must be one number, not {value!r}")
    return float(value)


def _check(name: str, value: Any, rule: Rule) -> None:
    wanted, accepts = rule
    if not accepts(value):
        raise ValueError(f"{name} must be {wanted}, not {value!r}")

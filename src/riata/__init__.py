"""Exact, fast penalised regression: least squares, best subset, ridge, lasso, elastic net."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from riata.errors import AccuracyWarning as AccuracyWarning
    from riata.errors import DataWarning as DataWarning
    from riata.errors import SeparationError as SeparationError
    from riata.methods.data import prepare as prepare
    from riata.methods.lars import lars_en as lars_en
    from riata.methods.ols import ols as ols
    from riata.methods.path import Path as Path
    from riata.methods.path import fit_path as fit_path
    from riata.methods.ridge import ridge as ridge
    from riata.methods.ridge import ridge_path as ridge_path
    from riata.methods.subset import best_subset as best_subset
    from riata.methods.subset import forward_stepwise as forward_stepwise
    from riata.model import Model as Model
    from riata.model import load as load
    from riata.selection.adaptive import cv_adaptive as cv_adaptive
    from riata.selection.bias_variance import bias_variance as bias_variance
    from riata.selection.compare import compare as compare
    from riata.selection.criteria import information_criteria as information_criteria
    from riata.selection.cv import CrossValidation as CrossValidation
    from riata.selection.cv import cv_path as cv_path
    from riata.selection.cv_lars import cv_lars as cv_lars
    from riata.selection.cv_subset import cv_subset as cv_subset
    from riata.selection.grouping import correlated_groups as correlated_groups
    from riata.selection.relaxed import cv_relaxed as cv_relaxed
    from riata.selection.stability import selection_frequencies as selection_frequencies

__version__ = "0.1.0"

# Names load on first use, so that `import riata` costs neither SciPy nor Numba.
_HOMES = {
    "AccuracyWarning": "errors",
    "DataWarning": "errors",
    "SeparationError": "errors",
    "prepare": "methods.data",
    "lars_en": "methods.lars",
    "ols": "methods.ols",
    "Path": "methods.path",
    "fit_path": "methods.path",
    "ridge": "methods.ridge",
    "ridge_path": "methods.ridge",
    "best_subset": "methods.subset",
    "forward_stepwise": "methods.subset",
    "Model": "model",
    "load": "model",
    "cv_adaptive": "selection.adaptive",
    "bias_variance": "selection.bias_variance",
    "compare": "selection.compare",
    "information_criteria": "selection.criteria",
    "CrossValidation": "selection.cv",
    "cv_path": "selection.cv",
    "cv_lars": "selection.cv_lars",
    "cv_subset": "selection.cv_subset",
    "correlated_groups": "selection.grouping",
    "cv_relaxed": "selection.relaxed",
    "selection_frequencies": "selection.stability",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'riata' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"riata.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__

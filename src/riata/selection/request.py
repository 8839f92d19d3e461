"""The checked arguments of a cross-validated path, and the grids that they call for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata.arrays import Floats
from riata.methods.data import Data, prepare
from riata.methods.fitter import Fitter
from riata.methods.options import (
    MOST_LAMBDAS,
    Options,
    checked_lambdas,
    checked_options,
    whole_number,
)
from riata.runtime.progress import Progress, ProgressOption
from riata.runtime.threads import Workers
from riata.selection.curves import Curve
from riata.selection.metrics import Metric, get_metric
from riata.selection.validation import Validator
from riata.solver.problem import Penalty

_DEEPEST = 1e-10  # of the largest lambda: no automatic grid is extended further
_WORTHWHILE_FALL = 0.01  # in the error, over the grid's last decade


@dataclass(frozen=True)
class Request:
    data: Data
    mixtures: list[Options]  # as yet without `by_column`
    by_column: Mapping[str, Any]  # read after the first pass, when batches have shown their columns
    grids: list[Floats] | None
    count: int  # of the points of an automatic grid
    metric: Metric
    cv: Any
    groups: Any
    seed: int
    progress: ProgressOption

    @classmethod
    def checked(cls, given: Mapping[str, Any], chunked: bool = True) -> "Request":
        """From all the arguments of `cv_path`, by name."""

        def named(*names: str) -> dict[str, Any]:
            return {name: given[name] for name in names}

        by_row = named("X", "y", "family", "sample_weight", "offset")
        data = prepare(**by_row, check_finite=False, chunked=chunked, n_jobs=given["n_jobs"])
        common = named("corrected", "standardize", "fit_intercept", "max_features", "tol", "n_jobs")
        mixtures = [
            checked_options(data.family, ratio, fixed, **common)
            for ratio in listed(given["l1_ratio"], "l1_ratio")
            for fixed in listed(given["lambda2"], "lambda2")
        ]
        grids = None if given["lambdas"] is None else _grids(given["lambdas"], len(mixtures))
        count = len(grids[0]) if grids else given["n_lambdas"]
        return cls(
            data,
            mixtures,
            named("penalty_factor", "lower", "upper"),
            grids,
            whole_number(count, "n_lambdas", 1, MOST_LAMBDAS),
            get_metric(given["metric"], data.family),
            **named("cv", "groups", "seed", "progress"),
        )

    @property
    def approximate(self) -> bool:
        return isinstance(self.cv, str) and self.cv == "alo"

    @property
    def solutions(self) -> int:
        return self.count * len(self.mixtures)

    def meter(self, paths: int) -> Progress:
        """Progress through this many paths for each mixture."""
        return Progress(self.progress, "cross-validating", paths * self.solutions)

    def validator(self, workers: Workers) -> Validator:
        folds, centred = (self.cv, self.groups, self.seed), self.mixtures[0].fit_intercept
        return Validator(self.data, *folds, self.metric, centred, workers, self.solutions)

    def penalty(self) -> Penalty:
        return self.mixtures[0].with_columns(self.data, **self.by_column).penalty

    def plans(self, fitter: Fitter) -> list[tuple[Options, Floats]]:
        """Each mixture's full options, and its first lambdas."""
        penalty = self.penalty()
        mixtures = [replace(options, penalty=penalty) for options in self.mixtures]
        grids = self.grids or [fitter.grid(options, self.count) for options in mixtures]
        return list(zip(mixtures, grids, strict=True))

    def further(self, curve: Curve) -> Floats:
        """Another decade of an automatic grid, if its last is best and the error still falls."""
        lambdas = curve.path.lambdas
        if self.grids or len(lambdas) < max(self.count, 2) or curve.index_min < len(lambdas) - 1:
            return lambdas[:0]
        ratio, losses = lambdas[1] / lambdas[0], curve.losses
        steps = max(round(-1 / np.log10(ratio)), 1)
        if not losses[-1] < (1 - _WORTHWHILE_FALL) * losses[-1 - min(steps, len(lambdas) - 1)]:
            return lambdas[:0]
        more: Floats = lambdas[-1] * ratio ** np.arange(1, steps + 1)
        return more[: np.count_nonzero(more >= lambdas[0] * _DEEPEST * (1 - 1e-9))]


def listed(values: Any, name: str) -> list[Any]:
    items = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if not items:
        raise ValueError(f"{name} is an empty list")
    return items


def _grids(lambdas: Any, mixtures: int) -> list[Floats]:
    if (
        not isinstance(lambdas, list | tuple | np.ndarray)
        or not len(lambdas)
        or not np.ndim(lambdas[0])
    ):
        return [checked_lambdas(lambdas)] * mixtures
    if len(lambdas) != mixtures:
        raise ValueError(f"lambdas holds {len(lambdas)} grids, but there are {mixtures} mixtures")
    return [checked_lambdas(grid) for grid in lambdas]

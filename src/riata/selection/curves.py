"""The results of cross-validating paths, and the rules that choose a model from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from riata.arrays import Floats
from riata.design.chunks import Chunk
from riata.methods.path import Path
from riata.model.fitted import Model
from riata.selection.folds import Folds
from riata.selection.metrics import Metric, choose, summarise
from riata.selection.validation import held_out_predictors
from riata.solver.problem import Fits
from riata.tables.tidy import Table


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """One mixture: its path on all the rows, and the held-out score of each fold at each lambda."""

    path: Path
    metric: Metric
    fold_scores: Floats  # (folds, k)
    fold_weights: Floats
    fold_fits: tuple[Fits, ...] = ()  # as scored

    @cached_property
    def _summary(self) -> tuple[Floats, Floats, int, int]:
        mean, se = summarise(self.fold_scores, self.fold_weights)
        return mean, se, *choose(mean, se, self.metric.greater_is_better)

    @property
    def mean(self) -> Floats:
        return self._summary[0]

    @property
    def se(self) -> Floats:
        return self._summary[1]

    @property
    def index_min(self) -> int:
        return self._summary[2]

    @property
    def index_1se(self) -> int:
        return self._summary[3]

    @property
    def losses(self) -> Floats:
        """`mean`, turned so that less is better."""
        return 1 - self.mean if self.metric.greater_is_better else self.mean

    def index(self, rule: str) -> int:
        if rule not in ("min", "1se"):
            raise ValueError(f"rule must be 'min' or '1se', not {rule!r}")
        return self.index_min if rule == "min" else self.index_1se


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """A curve for each mixture, in the order given. `path`, `mean` and the rest are the winner's."""

    curves: tuple[Curve, ...]
    null_error: float  # of the model with no penalised column
    folds: Folds | None = None  # None for data in batches, and without folds

    @cached_property
    def winner(self) -> Curve:
        """The most lasso-like mixture whose best is within one standard error of the best of all."""
        best = min(self.curves, key=lambda curve: curve.losses[curve.index_min])
        limit = best.losses[best.index_min] + best.se[best.index_min]
        close = [c for c in self.curves if c is best or c.losses[c.index_min] <= limit]
        return min(
            close, key=lambda c: (c.path.options.lambda2 or 0, -(c.path.options.l1_ratio or 0))
        )

    @property
    def path(self) -> Path:
        return self.winner.path

    @property
    def mean(self) -> Floats:
        return self.winner.mean

    @property
    def se(self) -> Floats:
        return self.winner.se

    @property
    def metric(self) -> Metric:
        return self.winner.metric

    @property
    def lambda_min(self) -> float:
        return float(self.path.lambdas[self.winner.index_min])

    @property
    def lambda_1se(self) -> float:
        """The largest lambda whose score is within one standard error of the best."""
        return float(self.path.lambdas[self.winner.index_1se])

    @property
    def null_is_plausible(self) -> bool:
        """Whether the null model is within one standard error of the best."""
        best = self.winner.index_min
        gain = (self.null_error - self.mean[best]) * (-1 if self.metric.greater_is_better else 1)
        return bool(gain <= self.se[best])

    def best(self, rule: str = "min") -> Model:
        """The model with the best score, or with `rule="1se"` the simplest within one se of it."""
        index = self.winner.index(rule)
        model = self.path.model(index)
        scores = {"cv_error": float(self.mean[index]), "cv_se": float(self.se[index])}
        scores["null_cv_error"] = self.null_error
        return replace(
            model,
            settings=model.settings | {"rule": rule, "metric": self.metric.name},
            statistics=model.statistics | scores,
        )

    def out_of_fold(self, rule: str = "min") -> Floats:
        """Each row's linear predictor, offset included, from the fit that left it out.

        A row that no split holds out gets NaN, and one that several do gets their mean.
        """
        data, index = self.path.data, self.winner.index(rule)
        if self.folds is None:
            raise ValueError("out-of-fold predictions need folds of rows that are in memory")
        totals, counts = np.zeros(data.y.shape), np.zeros(data.y.shape)
        chunk = Chunk(data.X, data.y, offset=data.offset)
        for fits, (_, rows) in zip(self.winner.fold_fits, self.folds.splits(), strict=True):
            totals[rows] += held_out_predictors(fits[index : index + 1].unadjusted(), chunk, rows)[
                0
            ]
            counts[rows] += 1
        return np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)

    def table(self) -> Table:
        """A row for each lambda of each mixture."""
        (name,) = self.path.options.mixture
        parts = [
            (
                np.full(len(c.path), c.path.options.mixture[name]),
                c.path.lambdas,
                c.path.sizes,
                c.mean,
                c.se,
            )
            for c in self.curves
        ]
        columns = map(np.concatenate, zip(*parts, strict=True))
        return Table(dict(zip((name, "lambda", "size", "mean", "se"), columns, strict=True)))

    def mixtures(self) -> Table:
        """A row for each mixture, at its best lambda."""
        (name,) = self.path.options.mixture
        starts = np.cumsum([0] + [len(curve.path) for curve in self.curves])[:-1]
        rows = starts + [curve.index_min for curve in self.curves]
        table = self.table()
        columns = {
            key: np.asarray(table[key])[rows] for key in (name, "lambda", "size", "mean", "se")
        }
        return Table(
            columns | {"chosen": np.array([curve is self.winner for curve in self.curves])}
        )

    def plot(self, ax: Any = None) -> Any:
        """The winning curve, with its standard errors and both rules."""
        from riata import plots

        return plots.cv_curve(
            self.path.lambdas,
            self.mean,
            self.se,
            best=self.winner.index_min,
            one_se=self.winner.index_1se,
            sizes=self.path.sizes,
            ylabel=f"cross-validated {self.metric.name}",
            log_x=True,
            ax=ax,
        )

    def __repr__(self) -> str:
        best, ((name, value),) = self.winner.index_min, self.path.options.mixture.items()
        return (
            f"<riata.CrossValidation: {name} {value:g}, lambda_min {self.lambda_min:.3g} "
            f"({self.path.sizes[best]} columns), lambda_1se {self.lambda_1se:.3g}, "
            f"{self.metric.name} {self.mean[best]:.4g} +/- {self.se[best]:.2g}>"
        )

    def _repr_html_(self) -> str:
        return self.mixtures()._repr_html_()

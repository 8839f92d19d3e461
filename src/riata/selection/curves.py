"""The results of cross-validating paths, and the rules that choose a model from them."""

from collections.abc import Callable, Sequence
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
from riata.tables.tidy import Table, counted


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """One mixture: its path on all the rows, and the held-out score of each fold at each lambda."""

    path: Path
    metric: Metric
    fold_scores: Floats  # (folds, k)
    fold_weights: Floats
    fold_fits: tuple[Fits, ...] = ()  # as scored
    left_out: Floats | None = None  # without folds: each row's linear predictors, (k, *y.shape)

    @property
    def label(self) -> dict[str, float]:
        """What sets this curve apart from the others."""
        return self.path.options.mixture

    @property
    def least_loss(self) -> float:
        return float(self.losses[self.index_min])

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

    def __repr__(self) -> str:
        return f"<riata Curve: {self.headline(self.path.lambdas[self.index_1se])}>"

    def headline(self, lambda_1se: float) -> str:
        best = self.index_min
        label = ", ".join(f"{name} {value:g}" for name, value in self.label.items())
        return (
            f"{label}, lambda_min {self.path.lambdas[best]:.3g} "
            f"({counted(self.path.sizes[best], 'column')}), lambda_1se {lambda_1se:.3g}, "
            f"{self.metric.name} {self.mean[best]:.4g} +/- {self.se[best]:.2g}"
        )

    def index(self, rule: str) -> int:
        if rule not in ("min", "1se"):
            raise ValueError(f"rule must be 'min' or '1se', not {rule!r}")
        return self.index_min if rule == "min" else self.index_1se


def most_lasso_like(curves: Sequence[Curve]) -> Curve:
    """Of the curves whose best is within one standard error of the best of all."""
    best = min(curves, key=lambda curve: curve.least_loss)
    limit = best.least_loss + best.se[best.index_min]
    close = [curve for curve in curves if curve is best or curve.least_loss <= limit]
    return min(close, key=lambda c: (c.path.options.lambda2 or 0, -(c.path.options.l1_ratio or 0)))


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """A curve for each mixture, as given. `path`, `mean` and the rest are the winner's."""

    curves: tuple[Curve, ...]
    null_error: float  # of the model with no penalised column
    folds: Folds | None = None  # None for data in batches, and without folds

    @cached_property
    def winner(self) -> Curve:
        """The most lasso-like mixture whose best is within one se of the best of all."""
        return most_lasso_like(self.curves)

    def choice(self, rule: str) -> tuple[Curve, int]:
        """The curve and the point on it that a rule picks."""
        return self.winner, self.winner.index(rule)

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
        curve, index = self.choice("1se")
        return float(curve.path.lambdas[index])

    @property
    def null_is_plausible(self) -> bool:
        """Whether the null model is within one standard error of the best."""
        best = self.winner.index_min
        gain = (self.null_error - self.mean[best]) * (-1 if self.metric.greater_is_better else 1)
        return bool(gain <= self.se[best])

    def best(self, rule: str = "min") -> Model:
        """The model with the best score, or with `rule="1se"` the simplest within one se of it."""
        curve, index = self.choice(rule)
        model = curve.path.model(index)
        scores = {"cv_error": float(curve.mean[index]), "cv_se": float(curve.se[index])}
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
        data, (curve, index) = self.path.data, self.choice(rule)
        if curve.left_out is not None:
            return curve.left_out[index].copy()  # type: ignore[no-any-return]
        if self.folds is None:
            raise ValueError("out-of-fold predictions need folds of rows that are in memory")
        data.require_intact()
        totals, counts = np.zeros(data.y.shape), np.zeros(data.y.shape)
        chunk = Chunk(data.X, data.y, offset=data.offset)
        for fits, (_, rows) in zip(curve.fold_fits, self.folds.splits(), strict=True):
            totals[rows] += held_out_predictors(fits[[index]].unadjusted(), chunk, rows)[0]
            counts[rows] += 1
        return np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)

    def table(self) -> Table:
        """A row for each lambda of each mixture."""
        return Table(self._columns(lambda curve: slice(None)))

    def mixtures(self) -> Table:
        """A row for each mixture, at its best lambda."""
        chosen = np.array([curve is self.winner for curve in self.curves])
        return Table(self._columns(lambda curve: [curve.index_min]) | {"chosen": chosen})

    def _columns(self, points_of: Callable[[Curve], Any]) -> dict[str, Any]:
        def own(curve: Curve) -> dict[str, Any]:
            columns = {name: np.full(len(curve.path), value) for name, value in curve.label.items()}
            columns |= {"lambda": curve.path.lambdas, "size": curve.path.sizes}
            columns |= {"mean": curve.mean, "se": curve.se}
            return {name: values[points_of(curve)] for name, values in columns.items()}

        parts = [own(curve) for curve in self.curves]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def plot(self, ax: Any = None) -> Any:
        """The winning curve, with its standard errors and both rules."""
        from riata import plots

        return plots.cv_curve(
            self.path.lambdas,
            self.mean,
            self.se,
            best=self.winner.index_min,
            one_se=self.choice("1se")[1],
            sizes=self.path.sizes,
            ylabel=f"cross-validated {self.metric.name}",
            log_x=True,
            ax=ax,
        )

    def __repr__(self) -> str:
        return f"<riata.CrossValidation: {self.winner.headline(self.lambda_1se)}>"

    def _repr_html_(self) -> str:
        return self.mixtures()._repr_html_()

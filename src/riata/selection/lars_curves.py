"""The results of cross-validating LARS-EN: `cv_path`'s, on a grid of steps or fractions."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from riata.arrays import Floats, Ints
from riata.methods.knots import Knots
from riata.model import Model
from riata.selection.curves import CrossValidation, Curve
from riata.selection.validation import Validator
from riata.solver.problem import Fits
from riata.tables.tidy import Table

if TYPE_CHECKING:
    from riata.methods.path import Path


class GridPath:
    """`knots` at each step or fraction of `grid`, in the form of a `Path`."""

    def __init__(self, knots: Knots, by: str, grid: Floats) -> None:
        self.knots, self.by, self.grid = knots, by, grid
        self.data, self.options, self.plot = knots.data, knots.options, knots.plot

    def __len__(self) -> int:
        return len(self.grid)

    @cached_property
    def _positions(self) -> Floats:
        steps = np.arange(float(len(self.knots)))
        scale = steps if self.by == "step" else self.knots.fractions
        return np.asarray(np.interp(self.grid, scale, steps))

    @property
    def lambdas(self) -> Floats:
        return np.interp(self._positions, np.arange(len(self.knots)), self.knots.l1)

    @property
    def sizes(self) -> Ints:
        return self.knots.sizes_at(self._positions)

    def model(self, index: int) -> Model:
        if self.by == "step":
            return self.knots.at(step=self._positions[index])
        return self.knots.at(fraction=self.grid[index])


def curve_of(path: GridPath, validator: Validator, by_fold: list[Fits]) -> Curve:
    scores = validator.score(by_fold)
    return Curve(cast("Path", path), validator.metric, scores, validator.weights, tuple(by_fold))


@dataclass(frozen=True, eq=False, repr=False)
class LarsCrossValidation(CrossValidation):
    """A curve for each `lambda2`. `knots`, `grid`, `mean` and `se` are the winner's."""

    @property
    def _sampled(self) -> GridPath:
        return cast(GridPath, self.path)

    @property
    def knots(self) -> Knots:
        """The path on all the rows."""
        return self._sampled.knots

    @property
    def lambda2(self) -> float:
        return self.knots.lambda2

    @property
    def by(self) -> str:
        """What `grid` holds: "step" or "fraction"."""
        return self._sampled.by

    @property
    def grid(self) -> Floats:
        return self._sampled.grid

    def table(self) -> Table:
        """A row for each step or fraction of each `lambda2`."""
        table = super().table()
        grid = np.concatenate([cast(GridPath, curve.path).grid for curve in self.curves])
        first = {
            "lambda2": table["lambda2"],
            self.by: grid.astype(int) if self.by == "step" else grid,
        }
        return Table(first | {name: table[name] for name in table})

    def mixtures(self) -> Table:
        """A row for each `lambda2`, at its best step or fraction."""
        table = super().mixtures()
        best = [cast(GridPath, curve.path).grid[curve.index_min] for curve in self.curves]
        return Table({"lambda2": table["lambda2"], self.by: best} | {n: table[n] for n in table})

    def plot(self, ax: Any = None) -> Any:
        """The winning curve, with its standard errors and both rules."""
        from riata import plots

        return plots.cv_curve(
            self.grid,
            self.mean,
            self.se,
            best=self.winner.index_min,
            one_se=self.winner.index_1se,
            sizes=self.path.sizes,
            xlabel=self.by,
            ylabel=f"cross-validated {self.metric.name}",
            ax=ax,
        )

    def __repr__(self) -> str:
        best = self.winner.index_min
        return (
            f"<riata.LarsCrossValidation: lambda2 {self.lambda2:g}, {self.by} {self.grid[best]:g} "
            f"({self.path.sizes[best]} columns), "
            f"{self.metric.name} {self.mean[best]:.4g} +/- {self.se[best]:.2g}>"
        )

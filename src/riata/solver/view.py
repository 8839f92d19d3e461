"""One weighting of the rows as the solver sees it: a smooth loss on a working set of variables."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.arrays import Array, Bools, Floats, Ints
from riata.design.columns import Columns
from riata.families import Family
from riata.runtime.threads import Workers
from riata.solver.problem import Scaling, Steps


@dataclass
class Evaluation:
    """The loss and its scores at k solutions. A view that keeps its rows says more."""

    loss: Floats
    scores: Floats
    eta: Floats | None = None  # (k, outputs, n)
    residuals: Floats | None = None  # likewise, weighted

    def __getitem__(self, which: Bools | slice) -> "Evaluation":
        """What a step needs of some of the solutions."""
        eta = None if self.eta is None else self.eta[which]
        return Evaluation(self.loss[which], self.scores[which], eta)


class View(ABC):
    """Serves one problem. `restrict` picks the working set, on which the other methods work."""

    screens = False  # whether the working set may be less than every eligible variable
    n: int  # rows of positive weight
    variables: Ints

    def __init__(self, family: Family, scaling: Scaling, means: Floats, centred: bool) -> None:
        """`means` has the weighted mean of each output's response."""
        self.family, self.scaling, self.centred = family, scaling, centred
        self.outputs, self.p = len(means), len(scaling.scales)
        self.quadratic = scaling.level is not None
        # Centring removes a Gaussian intercept, and one class's may as well be 0.
        self.intercepts = 0 if self.quadratic or not centred else max(self.outputs - 1, 1)
        self.means = means

    def null_intercepts(self) -> Floats:
        if not self.intercepts:
            return np.empty(0)
        levels = self.family.link(
            np.clip(self.means, 1e-300, None if self.means.max() != 1 else 0.999)
        )
        return levels[:-1] - levels[-1] if self.outputs > 1 else levels

    @abstractmethod
    def restrict(self, variables: Ints) -> None:
        """Work on these variables from now on. Those of one output must be adjacent."""

    @abstractmethod
    def evaluate(self, B: Floats) -> Steps[Evaluation]: ...

    @abstractmethod
    def hessian(self, b: Floats, eta: Floats | None, shared_as: object = None) -> Steps[Floats]:
        """The Hessian at b. It may be the top left of a larger array.

        With `shared_as`, that of another fold which gave the same may do.
        """

    def square_root(self) -> tuple[Floats, Floats] | None:
        """For a quadratic loss, `(S, t)` such that it is `|t - S b|^2 / 2`, if rows can be had."""
        return None

    def scores_of(self, residuals: Floats) -> Floats:
        """For a view that gives residuals, the scores that they give its present working set."""
        raise NotImplementedError

    def all_scores(self, residuals: Floats, rough: bool = False) -> Steps[Array]:
        """For a view that screens, every column's score at these residuals: see `RowView`."""
        raise NotImplementedError


class Source(ABC):
    """Data, with folds, that give views and answer their requests."""

    workers: Workers
    worth_threads = True

    @property
    @abstractmethod
    def in_step(self) -> bool:
        """Whether problems should wait for each other, to share their passes."""

    @abstractmethod
    def scaling(self, left_out: int) -> Scaling: ...

    @abstractmethod
    def view(self, left_out: int) -> View: ...

    def expect(self, left_out: Sequence[int]) -> None:  # noqa: B027
        """These views are wanted next, and no others."""

    def group_size(self) -> int:
        """How many problems to keep under way at once."""
        return 64

    def answer(self, requests: list[Any]) -> list[Any]:
        raise NotImplementedError


def hessian_of(
    columns: Columns, parts: list[slice], family: Family, eta: Floats, weights: Floats
) -> Floats:
    """The Hessian at predictors `eta` (outputs, n), where output c acts on columns `parts[c]`."""
    diagonal, coupling = family.curvature(eta)
    roots = np.sqrt(diagonal * weights)
    if coupling is None:
        return columns.gram(roots, parts)
    H = columns.gram(coupling * np.sqrt(weights), parts)
    H *= -1
    first = 0
    for root, part in zip(roots, parts, strict=True):
        own = slice(first, first := first + part.stop - part.start)
        H[own, own] += columns.gram(root[None], [part])
    return H


def room_for(size: int, most: int) -> int:
    """The side of a square array for a matrix that may grow; powers of two clash in cache."""
    return max(size, min(size + (size // 2 if size > 600 else 30), most)) // 16 * 16 + 24


def spread(values: Floats, weights: Floats, centred: bool) -> tuple[float, float]:
    """The centre of a response and its scale, which is 1 where it would be 0."""
    anchor = values[weights.argmax()] if centred else 0.0
    deviations = values - anchor
    drift = weights @ deviations if centred else 0.0
    deviations -= drift
    return float(anchor + drift), float(np.sqrt(weights @ (deviations * deviations))) or 1.0

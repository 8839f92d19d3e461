"""Engines minimise a quadratic model of the loss plus the penalty, on a view's working set."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riata.arrays import Bools, Floats, Ints
from riata.solver.active_set import solve_points
from riata.solver.membership import CAUTION, SHIFT, SIZE, least_curvature
from riata.solver.optimality import LOWER, RIDGE, UPPER
from riata.solver.problem import Steps
from riata.solver.view import Evaluation, View, room_for


@dataclass
class Points:
    """Penalties in the solver's units, and the violation allowed at each."""

    l1: Floats
    l2: Floats
    bound: Floats

    def __len__(self) -> int:
        return len(self.l1)

    def __getitem__(self, which: slice | Ints | Bools) -> "Points":
        return Points(self.l1[which], self.l2[which], self.bound[which])

    @cached_property
    def position(self) -> Floats:
        """Proportional to lambda, or a shift of it."""
        return self.l1 + self.l2


@dataclass
class History:
    """Two earlier solutions on the working set, the latest last, and where on the path they are."""

    B: Floats
    position: Floats
    loss: float = np.inf  # at the latest
    residuals: Floats | None = None  # at both, if they happen to be known

    def lead(self, position: Floats, logarithmic: bool = False) -> Floats:
        """How far past the latest solution each position lies, over the gap between the two."""
        earlier, latest = self.position
        if not np.inf > earlier > latest > 0:
            return np.zeros(len(position))
        if logarithmic:
            gone = np.log(latest / np.maximum(position, latest / 10)) / np.log(earlier / latest)
            return np.minimum(gone, 20.0)  # type: ignore[no-any-return]
        return np.minimum((latest - position) / (earlier - latest), 20.0)  # type: ignore[no-any-return]

    def extrapolated(self, position: Floats, terms: Floats, logarithmic: bool) -> Floats:
        """A guess at each position, in which no variable changes its sign."""
        earlier, latest = self.B
        B: Floats = np.multiply.outer(self.lead(position, logarithmic), latest - earlier)
        B += latest
        lower = np.where(latest >= 0, np.maximum(terms[LOWER], 0.0), terms[LOWER])
        upper = np.where(latest <= 0, np.minimum(terms[UPPER], 0.0), terms[UPPER])
        np.minimum(np.maximum(B, lower, out=B), upper, out=B)
        return B


class Engine(ABC):
    exact = False  # whether a step lands on the minimiser of the loss itself
    own_curvature = False  # whether each solution's model has the curvature at that solution
    untrusted: Bools  # for an exact engine, which of the last solutions may lack digits
    takes_turns = False  # whether the model's outputs are solved one after another, and only once
    allowance = np.inf  # estimated seconds that it may still spend before another engine takes over
    pivot = np.inf  # the least curvature in any direction, roughly, if it is known
    forcing = 0.01  # a step need only shrink the model's violation by this factor

    def __init__(self, view: View) -> None:
        self.view = view

    def use(self, terms: Floats) -> None:
        """Follow the view to its present working set, whose penalties are `terms`."""
        self.terms = terms

    @property
    def members(self) -> Ints:
        """Positions in the working set that it would cost the engine to see change."""
        return np.empty(0, np.int64)

    def apart(self, count: int) -> list[slice]:
        """Runs of a batch's points for copies of the engine to solve, each on its own thread."""
        return [slice(count)]

    def refresh(self, b: Floats, eta: Floats | None, shared_as: object = None) -> Steps[None]:
        """Take the model's curvature from the loss at b."""
        yield from ()

    def guess(self, history: History, points: Points) -> Steps[Floats]:
        """Starting values for points that follow `history` along the path."""
        yield from ()
        return history.extrapolated(points.position, self.terms, not self.view.quadratic)

    @abstractmethod
    def step(self, B: Floats, at: Evaluation, points: Points, tol: Floats) -> Steps[Floats]:
        """For each row of B, the minimiser of the model about it, to a violation of `tol`."""


def least_ridge(terms: Floats, points: Points) -> float:
    """The least curvature that the ridge penalty gives a penalised variable."""
    return float(points.l2.min() * terms[RIDGE].min(initial=np.inf, where=terms[RIDGE] > 0))


def ridge_pivot(terms: Floats, points: Points, rows: int) -> float:
    """With more columns than rows, some directions have no curvature but the ridge penalty's."""
    return least_ridge(terms, points) if terms.shape[1] > rows else np.inf


class GramEngine(Engine):
    """The active-set method, with one Hessian and one factor for all the points."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.exact, self.backwards, self.unit = view.quadratic, False, 1.0
        self.G: Floats | None = None
        self.settled = False  # whether a step has been taken in this batch
        self.R, self.state = np.empty((0, 0)), np.zeros(5)
        self.order = self.variables = np.empty(0, np.int64)

    def use(self, terms: Floats) -> None:
        self.terms, self.settled, variables = terms, False, self.view.variables
        if variables is self.variables:
            return
        m, k = len(variables), int(self.state[SIZE]) if self.exact else 0
        order = self.order[:k]
        if k and (order.max() >= m or (variables[order] != self.variables[order]).any()):
            k = 0
        self.G, self.variables, self.state[SIZE] = None, variables, k
        if m >= len(self.R):
            size = room_for(m, self.view.p)
            self.R, old = np.empty((size, size)), self.R
            self.R[:k, :k] = old[:k, :k]
            self.order = np.concatenate([order, np.empty(size - len(order), np.int64)])

    @property
    def members(self) -> Ints:
        return self.order[: int(self.state[SIZE]) if self.exact else 0]

    def refresh(self, b: Floats, eta: Floats | None, shared_as: object = None) -> Steps[None]:
        if self.exact and self.G is not None:
            return
        self.G = yield from self.view.hessian(b, eta, shared_as)
        if not self.exact:
            # Near separation the whole loss is tiny, but the kernel's thresholds are absolute.
            self.unit = min(1.0, 100 * float(self.G.diagonal().max(initial=1e-200)))
            self.G = self.G if self.unit == 1 else self.G / self.unit
            # Small coefficients are the likeliest to leave, which is cheapest from the end.
            k = np.count_nonzero(b)
            self.order[:k] = np.argsort(-np.abs(b))[:k]
            self.state[SIZE], self.state[SHIFT] = k, np.nan

    def guess(self, history: History, points: Points) -> Steps[Floats]:
        if not self.exact:
            B, middle = history.extrapolated(points.position, self.terms, True), len(points) // 2
            # Folds at the same penalty differ too little to need a Hessian each.
            place = float(points.position[middle] * self.view.scaling.response)
            yield from self.refresh(B[middle], None, f"{place:.7g}" if place else None)
            return B
        # Scores are linear in b, so each point can start from the two before it at no cost.
        yield from self.refresh(history.B[1], None)
        B, scores = np.empty((2, len(points) + 2, history.B.shape[1]))
        B[:2] = history.B
        if history.residuals is None:
            scores[:2] = (yield from self.view.evaluate(history.B)).scores
        else:
            scores[:2] = self.view.scores_of(history.residuals)
        self.state[CAUTION] = max(self.state[CAUTION], 0.0)
        positions = np.concatenate([history.position, points.position])
        return self._solve(B, scores, points, points.bound / 2, positions)

    def step(self, B: Floats, at: Evaluation, points: Points, tol: Floats) -> Steps[Floats]:
        if self.G is None:
            middle = len(B) // 2
            yield from self.refresh(B[middle], None if at.eta is None else at.eta[middle])
        # Turning round at each end of the batch spares the factor a jump back to its start.
        self.backwards = len(B) > 1 and not self.backwards and not self.exact
        order = slice(None, None, -1 if self.backwards else 1)
        scores, l1, l2, tol = (x[order] / self.unit for x in (at.scores, points.l1, points.l2, tol))
        # Once the free variables are found, those that seem pulled before a step seldom are.
        self.state[CAUTION], self.settled = np.inf if self.settled else -np.inf, not self.exact
        B = self._solve(B[order].copy(), scores, Points(l1, l2, tol), tol, tol)
        return B[order].copy() if self.backwards else B

    def _solve(
        self, B: Floats, scores: Floats, points: Points, tol: Floats, positions: Floats
    ) -> Floats:
        assert self.G is not None
        trusted = solve_points(
            self.G, self.terms, self.R, self.order, self.state, B, scores,
            points.l1, points.l2, tol, positions,
        )  # fmt: skip
        self.untrusted = ~trusted
        if not self.exact:
            self.pivot = least_curvature(self.R, int(self.state[SIZE])) * self.unit
        return B[len(B) - len(points) :]

"""Chooses the working set, and checks solutions against every column outside it."""

from dataclasses import dataclass

import numpy as np

from riata.arrays import Array, Floats, Ints
from riata.solver.engine import Points
from riata.solver.problem import Penalty, Steps
from riata.solver.rows import RowView

TUNE = {"more": 1.3, "plus": 15, "share": 0.05, "keep": 1.5}


@dataclass(frozen=True)
class Check:
    """Scores of all variables at some solutions, each over its lasso factor: compare with l1."""

    scores: Array  # (k, variables)
    error: float
    strongest: Floats  # at each solution, outside the working set
    pulls: Array  # (k, variables), 0 inside the working set


class Screen:
    def __init__(self, view: RowView, penalty: Penalty) -> None:
        self.view, scales = view, view.scaling.scales
        divisors = scales if penalty.standardize else (scales > 0).astype(np.float64)
        divisors = (
            divisors
            if penalty.factors is None
            else np.where(scales > 0, penalty.factors, 0) * divisors
        )
        gains = np.zeros(view.p + 1)
        np.divide(1.0, divisors, out=gains[:-1], where=divisors > 0)
        lengths = view.source.design.lengths
        # Single precision must hold every column, and its error is the largest in any of them.
        self.amplification = np.inf
        if lengths is not None and lengths.max() < 1e15 and 1e-15 < gains.max() < 1e15:
            self.amplification = float((lengths * gains[:-1]).max())
        self.gains = gains
        # A standardised score of 1 is at least this much in the units of `check`.
        self.finest = float((gains[:-1] * scales).min(initial=1e300, where=gains[:-1] > 0))
        self.may_rise = self.may_fall = None
        if penalty.lower is not None or penalty.upper is not None:
            everywhere = np.ones(view.p)
            self.may_rise = np.append(everywhere if penalty.upper is None else penalty.upper, 0) > 0
            self.may_fall = (
                np.append(-everywhere if penalty.lower is None else penalty.lower, 0) < 0
            )

    def pulls(self, scores: Array) -> Array:
        """How hard each variable at zero is pulled, in a direction that its bounds allow."""
        if self.may_rise is None:
            return np.abs(scores)
        by_output = scores.reshape(-1, self.view.p + 1)
        return np.maximum(by_output * self.may_rise, -by_output * self.may_fall).reshape(
            scores.shape
        )

    def check(self, residuals: Floats, l1: float) -> Steps[Check]:
        """The scores at solutions with these residuals, accurate enough to compare with `l1`."""
        scores, error = yield from self.view.all_scores(residuals, 0.02 * l1 / self.amplification)
        scores *= self.gains.astype(scores.dtype)
        scores = scores.reshape(len(scores), -1)
        pulls = self.pulls(scores)
        pulls[:, self.view.variables] = 0.0
        return Check(scores, error and error * self.amplification, pulls.max(axis=1), pulls)

    def choose(self, scores: Array, lead: float, points: Points, needed: Ints, spare: Ints) -> Ints:
        """A working set for `points`: what is `needed`, and what `scores` extrapolate to entering.

        Variables in `spare` cost nothing to keep, so they need not rank as high.
        """
        earlier, latest = scores
        priority = np.maximum(self.pulls(latest), self.pulls(latest + lead * (latest - earlier)))
        priority[needed] = 0.0
        expected = int(np.count_nonzero(priority > points.l1[-1]))
        wanted = int(TUNE["more"] * expected + TUNE["plus"] + TUNE["share"] * len(needed))
        wanted = min(wanted, max(100, self.boldness * len(needed)))
        ranked = strongest(priority, int(TUNE["keep"] * wanted) if len(spare) else wanted)
        chosen = np.zeros(len(priority), bool)
        chosen[spare] = True
        ranked = ranked[chosen[ranked] | (np.arange(len(ranked)) < wanted)]
        chosen[spare] = False
        chosen[ranked] = chosen[needed] = True
        return np.flatnonzero(chosen)

    boldness = 2


def strongest(priority: Array, count: int) -> Ints:
    """The positions of the `count` largest positive values, largest first."""
    top = np.arange(len(priority))
    if count < len(priority):
        top = np.argpartition(priority, len(priority) - count)[len(priority) - count :]
    top = top[np.argsort(-priority[top])]
    return top[priority[top] > 0]

"""Chooses the working set, and checks solutions against every column outside it."""

import numpy as np

from riata.arrays import Array, Floats, Ints
from riata.runtime.jit import kernel
from riata.solver.problem import Penalty, Steps
from riata.solver.rows import RowView
from riata.solver.view import Evaluation

SINGLE_ROUNDING = 1e-7  # the relative error of a score that was stored in single precision


@kernel
def _count_pulled(scores: Array, rise: Floats, fall: Floats, inside: Ints, allowed: Floats) -> Ints:
    counts = np.empty(len(scores), np.int64)
    for point in range(len(scores)):
        row, count, limit = scores[point], 0, allowed[point]
        for j in range(len(row)):
            count += (row[j] * rise[j] > limit) | (-row[j] * fall[j] > limit)
        for j in inside:
            count -= (row[j] * rise[j] > limit) | (-row[j] * fall[j] > limit)
        counts[point] = count
    return counts


class Screen:
    """A variable at zero is pulled by `max(score rise, -score fall)`, which compares with l1.

    The gains undo the source's factors, apply the penalty's, and are 0 where a bound forbids.
    """

    def __init__(self, view: RowView, penalty: Penalty) -> None:
        self.view, scales = view, view.scaling.scales
        self.rough = view.source.shares_passes  # the scores of all folds are then held at once
        self.precision = np.float32 if self.rough else np.float64
        divisors = (scales if penalty.standardize else scales > 0) * (
            view.source.factors if self.rough else 1.0
        )
        if penalty.factors is not None:
            divisors *= np.where(scales > 0, penalty.factors, 0.0)
        gains = np.zeros(view.p + 1)
        np.divide(1.0, divisors, out=gains[:-1], where=divisors > 0)
        self.rise = self.fall = gains
        if penalty.upper is not None:
            self.rise = gains * np.append(penalty.upper > 0, False)
        if penalty.lower is not None:
            self.fall = gains * np.append(penalty.lower < 0, False)
        if view.outputs > 1:
            self.rise, self.fall = (
                np.tile(self.rise, view.outputs),
                np.tile(self.fall, view.outputs),
            )

    def pulls(self, scores: Array) -> Floats:
        return np.maximum(scores * self.rise, -scores * self.fall)

    def scores(self, at: Evaluation, exact: bool = False) -> Steps[Array]:
        """(k, variables), at the solutions evaluated; in `precision`, unless `exact`."""
        assert at.residuals is not None
        scores = yield from self.view.all_scores(at.residuals, self.rough and not exact)
        if self.rough and exact:
            scores[:, :, :-1] *= self.view.source.factors
        return scores.reshape(len(scores), -1)

    def violations(self, scores: Array, allowed: Floats) -> Ints:
        """For each row of scores, the number of pulls above `allowed` outside the working set."""
        return _count_pulled(scores, self.rise, self.fall, self.view.variables, allowed)

    def forecast(
        self, scores: Array, lead: float, l1: float, shrink: float, needed: Ints
    ) -> tuple[Floats, int]:
        """From two rows of scores, the pulls that may come, and how many of them would pass l1."""
        return _priorities(scores, self.rise, self.fall, needed, lead, l1, shrink)


@kernel
def _priorities(
    scores: Array, rise: Floats, fall: Floats, needed: Ints, lead: float, l1: float, shrink: float
) -> tuple[Floats, int]:
    """Each variable's pull if its score keeps its trend, or else shrinks only as l1 does."""
    earlier, latest, priority = scores[0], scores[1], np.empty(len(rise))
    for j in range(len(rise)):
        ahead = latest[j] + lead * (latest[j] - earlier[j])
        kept = latest[j] * shrink
        priority[j] = max(max(ahead, kept) * rise[j], -min(ahead, kept) * fall[j])
    for j in needed:
        priority[j] = 0.0
    count = 0
    for j in range(len(rise)):
        count += priority[j] > l1
    return priority, count


def strongest(priority: Floats, count: int) -> Ints:
    """The positions of the `count` largest values, if they are positive."""
    if count >= len(priority):
        return np.flatnonzero(priority > 0)
    least = np.partition(priority, len(priority) - count)[len(priority) - count]
    return (priority >= least if least > 0 else priority > 0).nonzero()[0]


def arranged(variables: Ints, wanted: Ints, view: RowView) -> Ints:
    """A working set that holds `wanted`, and moves as few of the present `variables` as it can.

    New variables take the places of those no longer wanted; any left over simply stay.
    """
    if view.outputs > 1:
        return np.unique(wanted)
    absent = np.zeros(view.p + 1, bool)
    absent[wanted] = True
    vacant = (~absent[variables]).nonzero()[0]
    absent[variables] = False
    new = absent.nonzero()[0]
    if not len(new):
        return variables
    arrangement = np.concatenate([variables, new[len(vacant) :]])
    arrangement[vacant[: len(new)]] = new[: len(vacant)]
    return arrangement

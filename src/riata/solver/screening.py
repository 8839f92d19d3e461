"""Chooses the working set, and checks solutions against every column outside it."""

import numpy as np

from riata.arrays import Array, Floats, Ints
from riata.runtime.jit import kernel
from riata.solver.optimality import largest
from riata.solver.problem import Penalty, Steps
from riata.solver.rows import RowView
from riata.solver.view import Evaluation

SINGLE_ROUNDING = 1e-7  # the relative error of a score that was stored in single precision
_CLOSE = 0.97  # of the pull allowed
_CELLS_AT_ONCE = 1 << 20


@kernel
def _suspects(
    scores: Array, rise: Floats, fall: Floats, inside: Ints, allowed: Floats, slack: Floats
) -> Ints:
    """The variables, not `inside`, whose pull may pass `allowed` if scores are off by `slack`."""
    size, doubt, least = scores.shape[1], 0.0, np.inf
    for limit in allowed:
        least = min(least, limit)
    extremes = np.zeros((3, size), scores.dtype)  # of the scores, scaled to compare with `least`
    highest, lowest, cast = extremes[0], extremes[1], extremes[2]
    for point in range(len(scores)):
        cast[0] = (1 + 1e-6) * (least / allowed[point] if 0 < least < np.inf else 1.0)
        row, factor, doubt = scores[point], cast[0], max(doubt, slack[point] * cast[0])
        for j in range(size):
            ratio = row[j] * factor
            highest[j] = ratio if ratio > highest[j] else highest[j]
            lowest[j] = ratio if ratio < lowest[j] else lowest[j]
    suspect = np.empty(size, np.bool_)
    for j in range(size):
        suspect[j] = max((doubt + highest[j]) * rise[j], (doubt - lowest[j]) * fall[j]) > least
    for j in inside:
        suspect[j] = False
    found, count = np.empty(size, np.int64), 0
    for j in range(size):
        if suspect[j]:
            found[count], count = j, count + 1
    return found[:count]


class Screen:
    """A variable at zero is pulled by `max(score rise, -score fall)`, which compares with l1.

    The gains undo the source's factors, apply the penalty's, and are 0 where a bound forbids.
    """

    def __init__(self, view: RowView, penalty: Penalty) -> None:
        self.view, scales = view, view.scaling.scales
        design = view.source.design  # with shared passes, the scores of all folds are held at once
        self.rough = design.shares_products or design.sketch is not None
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

    def scores(self, at: Evaluation) -> Steps[Array]:
        """(k, variables), at the solutions evaluated; in single precision if `rough`."""
        assert at.residuals is not None
        scores = yield from self.view.all_scores(at.residuals, self.rough)
        return scores.reshape(len(scores), -1)

    def _pulls(self, scores: Array, which: Ints | slice) -> Floats:
        pulls: Floats = np.maximum(scores * self.rise[which], -scores * self.fall[which])
        return pulls

    def _slack(self, residuals: Floats) -> Floats:
        """The most that any score at each solution can be off, apart from its last digits."""
        view, sketch = self.view, self.view.source.design.sketch
        if not sketch:
            return np.zeros(len(residuals))
        slack = sketch.slack(view.levelled(residuals)).reshape(len(residuals), -1)
        return np.asarray(slack.max(axis=1))

    def _exact_pulls(self, residuals: Floats, variables: Ints) -> Floats:
        view = self.view
        pieces = np.array_split(variables, 1 + len(variables) * view.n // _CELLS_AT_ONCE)
        scores = np.hstack([view.some_scores(residuals, piece) for piece in pieces])
        return self._pulls(scores * view.source.factors[variables % (view.p + 1)], variables)

    def hardest(self, scores: Array, residuals: Floats) -> float:
        """The exact greatest pull outside the working set, at one solution."""
        pulls, inside = self._pulls(scores[0], slice(None)), self.view.variables
        pulls[inside] = 0.0
        if not self.rough:
            return float(pulls.max())
        j, slack = pulls.argmax(), self._slack(residuals)
        least = pulls[j] * (1 - 10 * SINGLE_ROUNDING) - slack * max(self.rise[j], self.fall[j])
        suspects = _suspects(scores, self.rise, self.fall, inside, np.maximum(least, 0.0), slack)
        return (
            float(self._exact_pulls(residuals, suspects).max(initial=0.0)) if len(suspects) else 0.0
        )

    def check(
        self, scores: Array, residuals: Floats, allowed: Floats
    ) -> tuple[Ints, Floats | None]:
        """The solutions at which something outside the working set is pulled more than `allowed`.

        With any, also each variable's claim to join: those close will likely follow those pulled.
        """
        view, slack = self.view, self._slack(residuals)
        suspects = _suspects(scores, self.rise, self.fall, view.variables, allowed, slack)
        if not len(suspects):
            return suspects, None
        if view.source.design.sketch:
            pulls = self._exact_pulls(residuals, suspects)
        else:
            pulls = self._pulls(scores[:, suspects], suspects)
        failed = (pulls.max(axis=1) > allowed).nonzero()[0]
        if not len(failed):
            return failed, None
        excess = np.zeros(scores.shape[1])
        for point in failed:
            _claim(scores[point], self.rise, self.fall, _CLOSE * allowed[point], excess)
        excess[suspects] = (pulls[failed] - _CLOSE * allowed[failed, None]).max(axis=0)
        excess[view.variables] = 0.0
        return failed, excess

    def forecast(
        self, scores: Array, lead: float, l1: float, shrink: float, needed: Ints
    ) -> tuple[Floats, int]:
        """From two rows of scores, the pulls that may come, and how many of them would pass l1."""
        return _priorities(scores, self.rise, self.fall, needed, lead, l1, shrink)


@kernel
def _claim(scores: Array, rise: Floats, fall: Floats, least: float, excess: Floats) -> None:
    for j in range(len(excess)):
        excess[j] = max(excess[j], max(scores[j] * rise[j], -scores[j] * fall[j]) - least)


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


@kernel
def strongest(priority: Floats, count: int) -> Ints:
    """The positions of the `count` largest values, or a few more, if they are positive."""
    low, high, above = 0.0, largest(priority, len(priority)), 0
    for attempt in range(60):  # more than `count` values are above `low`, unless it is 0
        middle, found = (low + high) / 2 if attempt else 0.0, 0
        for j in range(len(priority)):
            found += priority[j] > middle
        if found >= count or attempt == 0:
            low, above = middle, found
        else:
            high = middle
        if above <= 1.03 * count or high < 1.0001 * low:
            break
    positions, above = np.empty(above, np.int64), 0
    for j in range(len(priority)):
        if priority[j] > low:
            positions[above], above = j, above + 1
    return positions


def arranged(variables: Ints, held: Ints, more: Ints, view: RowView) -> Ints:
    """A working set with `held` and `more`, which moves as few of `variables` as it can.

    New variables take the places of those no longer wanted; any left over simply stay.
    """
    if view.outputs > 1:
        return np.union1d(held, more)
    arrangement, new = _arranged(variables, held, more, view.p + 1)
    return arrangement if new else variables


@kernel
def _arranged(variables: Ints, held: Ints, more: Ints, size: int) -> tuple[Ints, int]:
    absent, vacant = np.zeros(size, np.bool_), np.empty(len(variables) + 1, np.int64)
    for wanted in (held, more):
        for j in wanted:
            absent[j] = True
    arrangement, vacancies = np.empty(len(variables) + len(held) + len(more), np.int64), 0
    for place, j in enumerate(variables):
        arrangement[place], vacant[vacancies] = j, place
        vacancies, absent[j] = vacancies + (not absent[j]), False
    new = 0
    for j in range(size):
        if absent[j]:
            arrangement[vacant[new] if new < vacancies else len(variables) + new - vacancies] = j
            new += 1
    return arrangement[: len(variables) + max(new - vacancies, 0)], new


@kernel
def moved(B: Floats, earlier: Ints, variables: Ints, size: int) -> Floats:
    """B, given on the variables `earlier`, on `variables` instead. All are below `size`."""
    places, result = np.empty(size, np.int32), np.empty((len(B), len(variables)))
    for j in variables:
        places[j] = -1
    for place, j in enumerate(earlier):
        places[j] = place
    for row in range(len(B)):
        for place, j in enumerate(variables):
            result[row, place] = B[row, places[j]] if places[j] >= 0 else 0.0
    return result

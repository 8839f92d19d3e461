"""Coordinate descent on the columns themselves, for working sets too large for a Gram matrix.

Eight points of the path are solved together, one in each lane of the vector registers, so that
every entry of X fetched serves them all. The unknown is the *step* from each current solution:
single precision is ample for that, and the Newton loop corrects what is left in double.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from riata.arrays import Array, Floats, Ints
from riata.runtime.jit import kernel
from riata.runtime.lanes import (
    FEW_LANES,
    aligned_zeros,
    any_above,
    larger,
    load,
    smaller,
    store,
    zero,
)
from riata.solver.conjugate import ConjugateEngine
from riata.solver.engine import Points, least_ridge
from riata.solver.optimality import LASSO, LOWER, RIDGE, UPPER
from riata.solver.problem import Steps
from riata.solver.view import Evaluation

# A column's vectors: its step, the step that takes it to zero, its pull on the positive and on
# the negative side of zero before any step, its mean, its curvature's reciprocal, and its step one
# sweep earlier.
_STEP, _TO_ZERO, _ABOVE, _BELOW, _MEAN, _REACH, _EARLIER, _FIELDS = range(8)
# Vectors for the whole problem.
_L2, _TOL, _WEIGHT, _TOTAL, _EARLIER_TOTAL, _WORST, _FIRST_WORST, _SHARED = range(8)
# Counts of sweeps, of columns in play and of their visits, and whether momentum is still in use.
_SWEEPS, _IN_PLAY, _VISITS, _STEADY = range(4)

ENTRY_SECONDS = 1e-9  # to visit one entry of X in a sweep
_PATIENT_SWEEPS, _FEW_SWEEPS = 120, 10  # in a step, before and after descent has proved slow
_PATIENT_STEPS = 10
_UNBROKEN_SECONDS = 0.02  # between chances for Ctrl-C
_LOOKS = (2, 6, 14, 40)


@kernel
def _prepare(
    starts: Ints, rows: Array, values: Array, h: Array, table: Array, shared: Array, limits: Array,
    centred: bool,
) -> None:  # fmt: skip
    """Find each column's mean and curvature under the row weights h of each lane."""
    weight, l2 = load(shared, _WEIGHT), load(shared, _L2)
    for j in range(len(table)):
        first, second = zero(table), zero(table)
        if h.shape[1] == 1:
            total, squares = np.float32(0), np.float32(0)
            for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                term = h[np.uint32(rows[at]), 0] * values[at]
                total, squares = total + term, squares + term * values[at]
            first, second = first + total, second + squares
        else:
            for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                terms = load(h, rows[at]) * values[at]
                first, second = first + terms, second + terms * values[at]
        mean = first / weight if centred else zero(table)
        curvature = larger(second - mean * first, second * 1e-5 + 1e-30) + l2 * limits[j, 0]
        store(table, _FIELDS * j + _MEAN, mean)
        store(table, _FIELDS * j + _REACH, 1.0 / curvature)


@kernel
def _sweep(
    starts: Ints, rows: Array, values: Array, h: Array, u: Array, table: Array, shared: Array,
    limits: Array, visit: Ints, count: int, relaxation: float,
) -> int:  # fmt: skip
    """Update columns `visit[:count]`, and keep there those that are still in play.

    u is `h (X step)`, and its total over the rows centres each column without touching its zeros.
    """
    l2, weight, total = load(shared, _L2), load(shared, _WEIGHT), load(shared, _TOTAL)
    worst, kept = zero(table), 0
    one, two = np.uint64(1), np.uint64(2)
    for place in range(count):
        j = visit[place]
        at, end, fields = np.uint64(starts[j]), np.uint64(starts[j + 1]), _FIELDS * j
        step, mean, reach = (
            load(table, fields + _STEP), load(table, fields + _MEAN), load(table, fields + _REACH)
        )  # fmt: skip
        even, odd = l2 * limits[j, 0] * step, zero(table)
        while at + one < end:
            even = even + load(u, rows[at]) * values[at]
            odd = odd + load(u, rows[at + one]) * values[at + one]
            at += two
        if at < end:
            even = even + load(u, rows[at]) * values[at]
        spent, to_zero = even + odd - mean * total, load(table, fields + _TO_ZERO)
        above = step + (load(table, fields + _ABOVE) - spent) * (reach * relaxation)
        below = step + (load(table, fields + _BELOW) - spent) * (reach * relaxation)
        new = larger(above, smaller(to_zero, below))
        new = smaller(larger(new, to_zero + limits[j, 1]), to_zero + limits[j, 2])
        change = new - step
        size = larger(change, 0.0 - change)
        if any_above(size, 0.0):
            store(table, fields + _STEP, new)
            total, worst = total + change * (mean * weight), larger(worst, size / reach)
            if h.shape[1] == 1:
                for entry in range(np.uint64(starts[j]), end):
                    row = np.uint32(rows[entry])
                    store(u, row, load(u, row) + change * (values[entry] * h[row, 0]))
            else:
                for entry in range(np.uint64(starts[j]), end):
                    row = np.uint32(rows[entry])
                    store(u, row, load(u, row) + (change * values[entry]) * load(h, row))
        if any_above(larger(size, larger(new - to_zero, to_zero - new)), 0.0):
            visit[kept] = j
            kept += 1
    store(shared, _TOTAL, total)
    store(shared, _WORST, worst)
    return kept


@kernel
def _coast(
    u: Array,
    earlier_u: Array,
    table: Array,
    shared: Array,
    visit: Ints,
    count: int,
    momentum: float,
) -> None:
    """Carry on in the direction of the last sweep, as in Nesterov's method."""
    for row in range(len(earlier_u)):
        now = load(u, row)
        store(u, row, now + (now - load(earlier_u, row)) * momentum)
        store(earlier_u, row, now)
    for place in range(count):
        fields = _FIELDS * visit[place]
        now = load(table, fields + _STEP)
        store(table, fields + _STEP, now + (now - load(table, fields + _EARLIER)) * momentum)
        store(table, fields + _EARLIER, now)
    now = load(shared, _TOTAL)
    store(shared, _TOTAL, now + (now - load(shared, _EARLIER_TOTAL)) * momentum)
    store(shared, _EARLIER_TOTAL, now)


@kernel
def _sweeps(
    starts: Ints, rows: Array, values: Array, h: Array, u: Array, earlier_u: Array, table: Array,
    shared: Array, limits: Array, visit: Ints, tally: Ints, looks: bool, most: int, until: float,
) -> bool:  # fmt: skip
    """Sweep until the step settles (True), or up to `most` sweeps or `until` visits in all."""
    while True:
        done, count = tally[_SWEEPS], tally[_IN_PLAY]
        if looks and done in _LOOKS:
            count = len(visit)
            for j in range(count):
                visit[j] = j
        # Momentum saves up to half the sweeps. It needs damping, and may still overshoot.
        if tally[_STEADY] and done:
            _coast(u, earlier_u, table, shared, visit, count, min(1 - 4 / (done + 3), 0.7))
        relaxation = max(1.15 - done / 50, 0.75) if done else 1.0
        kept = _sweep(starts, rows, values, h, u, table, shared, limits, visit, count, relaxation)
        tally[_SWEEPS], tally[_IN_PLAY], tally[_VISITS] = done + 1, kept, tally[_VISITS] + count
        worst = load(shared, _WORST)
        if not done:
            store(shared, _FIRST_WORST, worst)
        if any_above(worst, load(shared, _FIRST_WORST) * 3.0):
            tally[_STEADY] = 0
        settled = not any_above(worst, load(shared, _TOL))
        if settled or done + 1 >= most or tally[_VISITS] > until:
            return settled


@kernel
def _fill(terms: Floats, B: Floats, scores: Floats, l1: Floats, l2: Floats, shift: Floats,
          offsets: Floats, table: Array) -> None:  # fmt: skip
    """Enter each lane's start. Centring spreads the intercept's score, `shift`, over the rest."""
    for j in range(len(table)):
        for lane in range(len(B)):
            b, kink = B[lane, j], l1[lane] * terms[LASSO, j]
            smooth = scores[lane, j] - l2[lane] * terms[RIDGE, j] * b
            smooth -= (table[j, _MEAN, lane] - offsets[j]) * shift[lane]
            table[j, _TO_ZERO, lane] = -b
            table[j, _ABOVE, lane], table[j, _BELOW, lane] = smooth - kink, smooth + kink
        for lane in range(len(B), FEW_LANES):  # spare lanes stay where they are
            table[j, _TO_ZERO, lane] = -min(max(0.0, terms[LOWER, j]), terms[UPPER, j])


@kernel
def _in_play(table: Array, visit: Ints) -> int:
    """List the columns that, in some lane, are not at zero or are pulled away from it."""
    count = 0
    for j in range(len(table)):
        to_zero, fields = load(table, _FIELDS * j + _TO_ZERO), _FIELDS * j
        pulled = larger(load(table, fields + _ABOVE), 0.0 - load(table, fields + _BELOW))
        visit[count] = j
        count += any_above(larger(pulled, larger(to_zero, 0.0 - to_zero)), 0.0)
    return count


@kernel
def _apply(
    terms: Floats, B: Floats, shift: Floats, offsets: Floats, table: Array, limits: Array
) -> None:
    """Take the steps, landing exactly on zero and the bounds; add the intercept's to `shift`."""
    for j in range(len(table)):
        for lane in range(len(B)):
            step, to_zero = table[j, _STEP, lane], table[j, _TO_ZERO, lane]
            b = 0.0 if step == to_zero else B[lane, j] + step
            b = terms[LOWER, j] if step == to_zero + limits[j, 1] else max(b, terms[LOWER, j])
            b = terms[UPPER, j] if step == to_zero + limits[j, 2] else min(b, terms[UPPER, j])
            shift[lane] -= (table[j, _MEAN, lane] - offsets[j]) * (b - B[lane, j])
            B[lane, j] = b


def _runs(count: int, parts: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]


class DescentEngine(ConjugateEngine):
    """Sweeps find which variables are free; if those then settle slowly, CG finishes the step."""

    def use(self, terms: Floats) -> None:
        view = self.view
        self.terms, self.matrix = terms, view.columns.compressed()
        self.forcing = 1e-5 if view.quadratic else 0.03 if view.outputs == 1 else 0.2
        self.is_intercept = view.variables % (view.p + 1) == view.p
        self.takes_turns, self.steps, self.slow = view.outputs > 1, 0, False

    def apart(self, count: int) -> list[slice]:
        threads = self.view.source.workers.free if self.view.columns.stored > 2e4 else 1
        return _runs(count, min(threads, -(-count // FEW_LANES)))

    def step(self, B: Floats, at: Evaluation, points: Points, tol: Floats) -> Steps[Floats]:
        start, B, self.steps, slow = B, B.copy(), self.steps + 1, self.slow
        self.most_sweeps = _FEW_SWEEPS if slow else _PATIENT_SWEEPS
        for some in _runs(len(B), -(-len(B) // FEW_LANES)):
            for seconds, unsettled in self._step_lanes(B[some], at[some], points[some], tol[some]):
                self.allowance, self.slow = self.allowance - seconds, self.slow or unsettled
            yield None
        self.pivot = self._least_curvature(B, at, points)
        if self.slow or self.steps > _PATIENT_STEPS:
            B = yield from self.polish(start, at, B, points, tol)
        return B

    def _least_curvature(self, B: Floats, at: Evaluation, points: Points) -> float:
        """With no factor to tell, an estimate of how much error a violation may hide."""
        view = self.view
        if points.l2[-1] > 0:  # between duplicated columns, only the ridge penalty has curvature
            return 0.7 * least_ridge(self.terms, points)
        # The least eigenvalue of independent columns, by Marchenko and Pastur.
        assert at.eta is not None
        filled = min(np.count_nonzero(B[-1]) / (view.n * view.outputs), 0.95)
        bend = float((view.family.curvature(at.eta[-1])[0] @ view.weights).mean())
        return bend * float(1 - np.sqrt(filled)) ** 2

    def _step_lanes(
        self, B: Floats, at: Evaluation, points: Points, tol: Floats
    ) -> Iterator[tuple[float, bool]]:
        view, whole = self.view, self.view.parts[0]
        assert at.eta is not None
        if view.quadratic:
            yield self._descend(
                whole, B, at.scores, np.zeros(len(B)), view.weights[None], points, tol
            )
            return
        diagonal, coupling = view.family.curvature(at.eta)
        shifts = np.zeros((len(B), view.outputs))  # the intercepts' scores, and then their steps
        shifts[:, : view.intercepts] = at.scores[:, self.is_intercept]
        if coupling is None:
            yield self._descend(
                whole, B, at.scores, shifts[:, 0], diagonal[:, 0] * view.weights, points, tol
            )
        else:  # the classes take turns, each seeing the steps of those before it
            shifts[:, -1], moved = -shifts.sum(axis=1), np.zeros((len(B), view.n))
            for c, part in enumerate(view.parts):
                share, before = coupling[:, c], B[:, part].copy()
                pushed = share * moved * view.weights
                scores = at.scores[:, part] + view.columns.transposed_times(pushed, part)
                shifts[:, c] += pushed.sum(axis=1) * view.centred
                h = (diagonal[:, c] - share * share) * view.weights
                yield self._descend(part, B, scores, shifts[:, c], h, points, tol)
                moved += share * (
                    view.columns.times(B[:, part] - before, part)
                    + shifts[:, c, None] * view.centred
                )
            shifts -= shifts[:, -1:]
        B[:, self.is_intercept] += shifts[:, : view.intercepts]

    def _descend(
        self,
        part: slice,
        B: Floats,
        scores: Floats,
        shift: Floats,
        h: Floats,
        points: Points,
        tol: Floats,
    ) -> tuple[float, bool]:
        """Step in one output's slopes. `shift` holds its intercept's score, and then its step.

        Returns the estimated cost, and whether the sweeps ran out before the step settled.
        """
        k, m, matrix = len(B), part.stop - part.start, self.matrix
        terms, own, fixed = self.terms[:, part].copy(), B[:, part].copy(), self.is_intercept[part]
        terms[LOWER:, fixed] = own[:, fixed] = 0.0
        table, shared = (
            aligned_zeros((m, _FIELDS), np.float32),
            aligned_zeros((_SHARED,), np.float32),
        )
        u, weight = aligned_zeros((h.shape[1],), np.float32), h.sum(axis=1) + 1e-30
        shared[_WEIGHT], shared[_TOL] = 1.0, np.inf
        shared[_L2, :k], shared[_TOL, :k], shared[_WEIGHT, :k] = points.l2, tol, weight
        if len(h) == 1:
            weights = np.ascontiguousarray(h.T, np.float32)
        else:
            weights = aligned_zeros((h.shape[1],), np.float32)
            weights[:, :k] = h.T
        limits = np.ascontiguousarray(terms[RIDGE:].T.clip(-1e30, 1e30), np.float32)
        columns = matrix.starts[part.start : part.stop + 1], matrix.rows, matrix.values, weights
        _prepare(*columns, table, shared, limits, self.view.centred)
        offsets, intercept = matrix.offsets[part], shift.copy()
        _fill(
            terms,
            own,
            np.ascontiguousarray(scores),
            points.l1,
            points.l2,
            intercept,
            offsets,
            table,
        )
        entries = (matrix.starts[part.stop] - matrix.starts[part.start]) / max(m, 1) + 30
        visit, earlier_u = np.empty(m, np.int64), aligned_zeros((h.shape[1],), np.float32)
        # Early steps move far enough to pull other columns: look at them all now and then.
        # Any that are missed, the next step's exact scores bring in.
        looks = self.steps <= (1 if self.view.quadratic else 2)
        tally = np.array([0, _in_play(table, visit), 0, not self.slow])
        spent, settled, most = 0.0, False, self.most_sweeps
        while not (settled or tally[_SWEEPS] == most or self.view.source.workers.failed):
            until = min(self.allowance, spent + _UNBROKEN_SECONDS) / (entries * ENTRY_SECONDS)
            settled = _sweeps(*columns, u, earlier_u, table, shared, limits, visit, tally, looks, most, until)
            if (spent := tally[_VISITS] * entries * ENTRY_SECONDS) > self.allowance:
                break
        intercept /= weight
        _apply(terms, own, intercept, offsets, table, limits)
        np.copyto(B[:, part], own, where=~fixed)
        shift[:] = intercept
        return spent, not settled

"""The kernels of coordinate descent: sweeps over columns, for a problem in each vector lane."""

import numpy as np

from riata.arrays import Array, Floats, Ints
from riata.runtime.jit import kernel
from riata.runtime.lanes import (
    FEW_LANES,
    any_above,
    larger,
    load,
    smaller,
    store,
    zero,
)
from riata.solver.optimality import LASSO, LOWER, RIDGE, UPPER

# A column's vectors: its step, the step that takes it to zero, its pull on the positive and on
# the negative side of zero before any step, its mean, its curvature's reciprocal, and its step one
# sweep earlier.
_STEP, _TO_ZERO, _ABOVE, _BELOW, _MEAN, _REACH, _EARLIER, FIELDS = range(8)
# Vectors for the whole problem.
L2, TOL, WEIGHT, _TOTAL, _EARLIER_TOTAL, _WORST, _FIRST_WORST, SHARED = range(8)
# Counts of sweeps, of columns in play and of their visits, and whether momentum is still in use.
SWEEPS, _IN_PLAY, VISITS, _STEADY = range(4)

_LOOKS = (2, 6, 14, 40)


@kernel
def find_curvatures(
    starts: Ints, rows: Array, values: Array, h: Array, table: Array, shared: Array, limits: Array,
    centred: bool,
) -> None:  # fmt: skip
    """Find each column's mean and curvature under the row weights h of each lane."""
    weight, l2 = load(shared, WEIGHT), load(shared, L2)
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
        store(table, FIELDS * j + _MEAN, mean)
        store(table, FIELDS * j + _REACH, 1.0 / curvature)


@kernel
def _sweep(
    starts: Ints, rows: Array, values: Array, h: Array, u: Array, table: Array, shared: Array,
    limits: Array, visit: Ints, count: int, relaxation: float,
) -> int:  # fmt: skip
    """Update columns `visit[:count]`, and keep there those that are still in play.

    u is `h (X step)`, and its total over the rows centres each column without touching its zeros.
    """
    l2, weight, total = load(shared, L2), load(shared, WEIGHT), load(shared, _TOTAL)
    worst, kept = zero(table), 0
    one, two = np.uint64(1), np.uint64(2)
    for place in range(count):
        j = visit[place]
        at, end, fields = np.uint64(starts[j]), np.uint64(starts[j + 1]), FIELDS * j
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
        fields = FIELDS * visit[place]
        now = load(table, fields + _STEP)
        store(table, fields + _STEP, now + (now - load(table, fields + _EARLIER)) * momentum)
        store(table, fields + _EARLIER, now)
    now = load(shared, _TOTAL)
    store(shared, _TOTAL, now + (now - load(shared, _EARLIER_TOTAL)) * momentum)
    store(shared, _EARLIER_TOTAL, now)


@kernel
def run(
    starts: Ints, rows: Array, values: Array, h: Array, u: Array, earlier_u: Array, table: Array,
    shared: Array, limits: Array, visit: Ints, tally: Ints, looks: bool, most: int, until: float,
) -> bool:  # fmt: skip
    """Sweep until the step settles (True), or up to `most` sweeps or `until` visits in all."""
    while True:
        done, count = tally[SWEEPS], tally[_IN_PLAY]
        if looks and done in _LOOKS:
            count = len(visit)
            for j in range(count):
                visit[j] = j
        # Momentum saves up to half the sweeps. It needs damping, and may still overshoot.
        if tally[_STEADY] and done:
            _coast(u, earlier_u, table, shared, visit, count, min(1 - 4 / (done + 3), 0.7))
        relaxation = max(1.15 - done / 50, 0.75) if done else 1.0
        kept = _sweep(starts, rows, values, h, u, table, shared, limits, visit, count, relaxation)
        tally[SWEEPS], tally[_IN_PLAY], tally[VISITS] = done + 1, kept, tally[VISITS] + count
        worst = load(shared, _WORST)
        if not done:
            store(shared, _FIRST_WORST, worst)
        if any_above(worst, load(shared, _FIRST_WORST) * 3.0):
            tally[_STEADY] = 0
        settled = not any_above(worst, load(shared, TOL))
        if settled or done + 1 >= most or tally[VISITS] > until:
            return settled


@kernel
def fill(terms: Floats, B: Floats, scores: Floats, l1: Floats, l2: Floats, shift: Floats,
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
def in_play(table: Array, visit: Ints) -> int:
    """List the columns that, in some lane, are not at zero or are pulled away from it."""
    count = 0
    for j in range(len(table)):
        to_zero, fields = load(table, FIELDS * j + _TO_ZERO), FIELDS * j
        pulled = larger(load(table, fields + _ABOVE), 0.0 - load(table, fields + _BELOW))
        visit[count] = j
        count += any_above(larger(pulled, larger(to_zero, 0.0 - to_zero)), 0.0)
    return count


@kernel
def apply(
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

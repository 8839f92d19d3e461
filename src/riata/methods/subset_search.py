"""Branch and bound for the best subset of each size, after Furnival and Wilson (1974).

A node stands for every subset between its fixed columns F and F plus its free columns, S. It is
split on the free column whose loss would hurt S most, so the order is chosen afresh at each node.
Dropping d free columns costs at least the d-th least of their single costs, which bounds each size.

A node holds two vectors for each free column. The residual on F prices adding the column to F; the
dual vector, in the span of S and orthogonal to its other columns, prices dropping it from S. Either
move is one Gram-Schmidt step, so no cross-product matrix ever squares the condition number.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from riata.arrays import Bools, Floats, Ints
from riata.runtime.jit import kernel

_WORK_BETWEEN_LOOKS = 10_000_000  # numbers touched; then Python sees the clock and Ctrl-C
_TIE = 1e-11  # sums of squares as close as this, relatively, are equal
_UNSPLIT = -1


class _Stack(NamedTuple):
    """The open nodes. The one at depth k has k fixed columns: `split` of each node above it."""

    free: Ints  # how many columns are free
    columns: Ints  # which they are
    residuals: Floats  # of the free columns on F and, in the last row, of y
    duals: Floats
    slopes: Floats  # in the fit on S
    gains: Floats  # the fall in RSS from adding a column to F
    costs: Floats  # the rise in RSS from dropping it from S
    rss_fixed: Floats
    rss_all: Floats
    split: Ints  # the place of the column that is fixed in the node below


class Records(NamedTuple):
    """For each size, the best subset so far and the RSS that another must beat."""

    members: Bools
    to_beat: Floats
    rounding: float


@kernel
def _fix(residuals: Floats, gains: Floats, depth: int, free: int, place: int) -> float:
    """Fill the node below with residuals on one more column, and return its RSS."""
    length, below, y = residuals.shape[2], depth + 1, residuals.shape[1] - 1
    square = product = rss = 0.0
    for i in range(length):
        square += residuals[depth, place, i] ** 2
        product += residuals[depth, place, i] * residuals[depth, y, i]
    for i in range(length):
        residuals[below, y, i] = (
            residuals[depth, y, i] - product / square * residuals[depth, place, i]
        )
        rss += residuals[below, y, i] ** 2
    for j in range(free - 1):
        source = free - 1 if j == place else j
        share = left = with_y = 0.0
        for i in range(length):
            share += residuals[depth, source, i] * residuals[depth, place, i]
        share /= square
        for i in range(length):
            value = residuals[depth, source, i] - share * residuals[depth, place, i]
            residuals[below, j, i] = value
            left += value * value
            with_y += value * residuals[below, y, i]
        gains[below, j] = with_y * with_y / left
    return rss


@kernel
def _drop(duals: Floats, slopes: Floats, costs: Floats, depth: int, free: int, place: int) -> None:
    """Take one column out of S, in place."""
    length, square = duals.shape[2], 0.0
    for i in range(length):
        square += duals[depth, place, i] ** 2
    for j in range(free):
        if j == place:
            continue
        share = left = 0.0
        for i in range(length):
            share += duals[depth, j, i] * duals[depth, place, i]
        share /= square
        for i in range(length):
            value = duals[depth, j, i] - share * duals[depth, place, i]
            duals[depth, j, i] = value
            left += value * value
        slopes[depth, j] -= share * slopes[depth, place]
        costs[depth, j] = slopes[depth, j] ** 2 / left


@kernel
def _record(stack: _Stack, records: Records, depth: int, place: int, add: bool, rss: float) -> None:
    """Keep F with one column added, or S with one dropped."""
    size = depth + (1 if add else stack.free[depth] - 1)
    records.to_beat[size] = rss * (1 - _TIE) - records.rounding
    for j in range(records.members.shape[1]):
        records.members[size, j] = False
    for above in range(depth):
        records.members[size, stack.columns[above, stack.split[above]]] = True
    for j in range(stack.free[depth]):
        records.members[size, stack.columns[depth, j]] = (j == place) == add


@kernel
def _promising(costs: Floats, to_beat: Floats, depth: int, free: int, rss: float, top: int) -> bool:
    """Whether two or more free columns may yet be added to F, and dropped from S, with profit."""
    for size in range(depth + 2, min(depth + free - 2, top) + 1):
        room, cheap = to_beat[size] - rss, 0
        for j in range(free):
            cheap += costs[depth, j] < room
        if cheap >= depth + free - size:
            return True
    return False


@kernel
def _explore(stack: _Stack, records: Records, depth: int, top: int, work: int) -> int:
    """Search sizes up to `top` for a while. Returns the depth to resume at, or -1 at the end."""
    free, columns, residuals, duals, slopes, gains, costs, rss_fixed, rss_all, split = stack
    to_beat, length = records.to_beat, duals.shape[2]
    while depth >= 0 and work > 0:
        count, place = free[depth], split[depth]
        work -= count * length
        if place != _UNSPLIT:  # the subsets with that column are done: go on without it
            rss_all[depth] += costs[depth, place]
            highest = -np.inf
            for size in range(depth + 1, min(depth + count - 2, top) + 1):
                highest = max(highest, to_beat[size])
            if rss_all[depth] >= highest:
                depth -= 1
                continue
            _drop(duals, slopes, costs, depth, count, place)
            count = free[depth] = count - 1
            columns[depth, place], slopes[depth, place] = (
                columns[depth, count],
                slopes[depth, count],
            )
            gains[depth, place], costs[depth, place] = gains[depth, count], costs[depth, count]
            for i in range(length):
                residuals[depth, place, i] = residuals[depth, count, i]
                duals[depth, place, i] = duals[depth, count, i]

        useful = cheap = place = 0
        for j in range(1, count):
            useful = j if gains[depth, j] > gains[depth, useful] else useful
            cheap = j if costs[depth, j] < costs[depth, cheap] else cheap
            place = j if costs[depth, j] > costs[depth, place] else place
        rss = rss_fixed[depth] - gains[depth, useful]
        if rss < to_beat[depth + 1]:
            _record(stack, records, depth, useful, True, rss)
        rss = rss_all[depth] + costs[depth, cheap]
        if depth + count - 1 <= top and rss < to_beat[depth + count - 1]:
            _record(stack, records, depth, cheap, False, rss)
        if not _promising(costs, to_beat, depth, count, rss_all[depth], top):
            depth -= 1
            continue

        if costs[depth, place] < 1e-6 * gains[depth, useful]:  # any column of S can be spared
            place = useful
        split[depth], below = place, depth + 1
        rss_fixed[below] = _fix(residuals, gains, depth, count, place)
        free[below], rss_all[below], split[below] = count - 1, rss_all[depth], _UNSPLIT
        for j in range(count - 1):
            source = count - 1 if j == place else j
            columns[below, j], slopes[below, j] = columns[depth, source], slopes[depth, source]
            costs[below, j] = costs[depth, source]
            for i in range(length if below + 2 <= top else 0):  # else it will not be split
                duals[below, j, i] = duals[depth, source, i]
        depth = below
    return depth


def _root(R: Floats, y: Floats, top: int) -> _Stack:
    p = len(R)
    length = -(-p // 8) * 8  # whole vector registers
    free, split = np.full(top, p), np.full(top, _UNSPLIT)
    residuals, duals = np.zeros((top, p + 1, length)), np.zeros((top, p, length))
    slopes, gains, costs = np.zeros((3, top, p))
    residuals[0, :, :p] = np.vstack([R.T, y])
    duals[0, :, :p] = linalg.solve_triangular(R, np.eye(p), check_finite=False)
    slopes[0] = linalg.solve_triangular(R, y, check_finite=False)
    gains[0] = (y @ R) ** 2 / (R**2).sum(axis=0)
    costs[0] = slopes[0] ** 2 / (duals[0] ** 2).sum(axis=1)
    columns, fixed = np.tile(np.arange(p), (top, 1)), np.full(top, y @ y)
    return _Stack(
        free, columns, residuals, duals, slopes, gains, costs, fixed, np.zeros(top), split
    )


def search(
    R: Floats, y: Floats, records: Records, top: int, deadline: float, stop: Callable[[], bool]
) -> bool:
    """Improve `records` up to size `top`, for a triangular R of full rank. True if it finished."""
    stack, depth = _root(R, y, top), 0
    while True:
        depth = _explore(stack, records, depth, top, _WORK_BETWEEN_LOOKS)
        if depth < 0 or time.monotonic() > deadline or stop():
            return depth < 0

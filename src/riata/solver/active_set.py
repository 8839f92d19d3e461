"""The active-set method: exact minimisers of a quadratic plus the penalty, from a Gram matrix.

Each round frees the resting variables that are pulled, takes a Newton step in the free ones, and
rests those that the step carries past their limit. The objective never rises. See `membership`.
"""

import numpy as np

from riata.arrays import Array, Bools, Floats, Ints
from riata.runtime.jit import kernel
from riata.solver.factor import backward, forward
from riata.solver.membership import (
    CAUTION,
    MEMBER,
    OUT,
    PARKED,
    PIVOT,
    SHIFT,
    SIZE,
    WASTE,
    examine,
    free_pulled,
    limit_of,
    refit,
    update_scores,
)
from riata.solver.optimality import LASSO, LOWER, RIDGE, ROUNDING, UPPER, dot, largest, pull

_TRUSTED_PIVOT = 1e-7  # below it the Gram matrix may have too few digits for the coefficients
_BOLD_ROUNDS = 8  # after these, variables are freed only at a minimum, which rules out cycling
_MOST_ITERATIONS = 30


@kernel
def _newton_step(R: Floats, k: int, excess: Floats, left: Floats, step: Floats, tol: float) -> int:
    """Solve `(R'R + diag(excess)) step = left` by conjugate gradients, leaving the residual there.

    With `z = (R'R)^-1 left` the matrix times z is `left + excess z`, so G itself is never read.
    Returns the number of iterations that it took to bring the residual within `tol`.
    """
    z, direction, image = np.empty(k), np.empty(k), np.empty(k)
    for i in range(k):
        step[i] = direction[i] = image[i] = 0.0
    before = np.inf
    for iteration in range(1, _MOST_ITERATIONS):
        for i in range(k):
            z[i] = left[i]
        forward(R, k, z)
        energy = dot(z, z, k)
        backward(R, k, z)
        for i in range(k):
            direction[i] = z[i] + energy / before * direction[i]
            image[i] = left[i] + excess[i] * z[i] + energy / before * image[i]
        length = energy / dot(direction, image, k)
        if not 0 < length < np.inf:
            return iteration
        for i in range(k):
            step[i] += length * direction[i]
            left[i] -= length * image[i]
        before = energy
        if largest(left, k) <= tol:
            return iteration
    return _MOST_ITERATIONS


@kernel
def _search(
    G: Floats, order: Ints, k: int, step: Floats, room: Floats, pulls: Floats, left: Floats,
    ridge: Floats, l2: float,
) -> float:  # fmt: skip
    """The share of `step` to take so that, with each variable stopped after its `room`, we descend.

    Returns 0 where some newly freed variables head the wrong way, and should first rest again.
    """
    first = 1.0
    for i in range(k):
        if abs(step[i]) > abs(room[i]):
            first = min(first, room[i] / step[i])
    gain = dot(pulls, step, k)
    cut, cut_variable = np.empty(k), np.empty(k, np.int64)
    share = 1.0
    while share > first:
        change, count = (share * share / 2 - share) * gain, 0
        for i in range(k):
            if share * abs(step[i]) > abs(room[i]):
                j, excess = order[i], share * step[i] - room[i]
                change += excess * (pulls[i] - share * (pulls[i] - left[i]))
                change += excess * excess * (G[j, j] + l2 * ridge[j]) / 2
                for other in range(count):
                    change += excess * cut[other] * G[j, cut_variable[other]]
                cut[count], cut_variable[count] = excess, j
                count += 1
        if change < -0.05 * share * gain:
            return share
        if first == 0 or share < 1e-3:
            break
        share /= 2
    return first


@kernel
def _catch_up(
    G: Floats, b: Floats, scores: Floats, known_b: Floats, known_scores: Floats, role: Array, k: int
) -> None:
    """Update the scores outside the factor from those at `known_b`, reading the fewer rows of G."""
    m, moved = len(b), known_b
    for j in range(m):
        moved[j] = b[j] - known_b[j]
    if 2 * k > m:
        for j in range(m):
            if role[j] != MEMBER:
                scores[j] = known_scores[j] - dot(G[j], moved, m)
        return
    for j in range(m):
        if moved[j] != 0:
            update_scores(G, known_scores, j, moved[j])
    for j in range(m):
        scores[j] = known_scores[j]


@kernel
def _minimise(
    G: Floats, terms: Floats, R: Floats, order: Ints, state: Floats, b: Floats, scores: Floats,
    l1: float, l2: float, l2_ahead: float, tol: float,
) -> bool:  # fmt: skip
    """Move `b` and its `scores` to the minimiser. Returns False if its digits are in doubt."""
    m, lasso, ridge = len(b), terms[LASSO], terms[RIDGE]
    role, work = np.empty(m, np.int8), np.empty((8, m))
    side, pulls, left, step = work[0], work[1], work[2], work[3]
    room, excess, known_b, known_scores = work[4], work[5], work[6], work[7]
    noise = ROUNDING
    for j in range(m):
        free = terms[LOWER, j] < b[j] < terms[UPPER, j] and (b[j] != 0 or l1 * lasso[j] == 0)
        side[j], role[j] = (1.0 if b[j] >= 0 else -1.0) if free else 0.0, OUT
        noise += ROUNDING * abs(b[j])
    if (
        l1 + l2 > 0
    ):  # under a faint penalty even faint pulls matter, at some risk of chasing rounding
        noise = max(min(noise, 1e-8 * l1 + 1e-6 * l2), noise / 30)
    faintest = max(noise, tol if tol > 1e-6 else 0.0)  # a rough solution leaves weak pulls alone
    for i in range(int(state[SIZE])):
        role[order[i]] = MEMBER
    # Freeing variables before the first step saves a round, but among correlated columns an
    # extrapolated start pulls many that are not wanted. After such a round, wait for a while.
    may_free, at_minimum, trusted = state[CAUTION] <= 0, False, True
    state[CAUTION] -= 1
    for rounds in range(200 + 20 * m):
        k, shift, new_shift = int(state[SIZE]), state[SHIFT], -1.0
        if k == 0 or not shift / 8 <= l2 <= shift * 8 or state[WASTE] > 3 + k / 16:
            new_shift = l2_ahead if rounds == 0 else l2
        freed = 0
        if may_free:
            freed = free_pulled(terms, b, scores, l1, l2, side, role, faintest, 8 + k // 2, pulls)
        if at_minimum and freed == 0:
            parked, hardest = -1, noise
            for j in range(m):
                if role[j] == PARKED and abs(pull(terms, j, b[j], scores[j], l1, l2)) > hardest:
                    parked, hardest = j, abs(pull(terms, j, b[j], scores[j], l1, l2))
            if parked < 0:
                break
            if shift != l2:
                new_shift = l2
            elif not examine(
                G, terms, R, order, state, b, scores, l1, l2, side, role, noise, parked
            ):
                trusted = False
        for j in range(m if may_free or rounds == 0 else 0):  # every score is now up to date
            known_b[j], known_scores[j] = b[j], scores[j]
        changed = refit(G, ridge, R, order, state, side, role, new_shift)

        k = int(state[SIZE])
        for i in range(k):
            j = order[i]
            pulls[i] = left[i] = scores[j] - l2 * ridge[j] * b[j] - l1 * lasso[j] * side[j]
            excess[i] = (l2 - state[SHIFT]) * ridge[j]
        # While the free set is still changing, a rough step tells as much as an exact one.
        coefficient_tol = 1e-6 * largest(b, m) * max(1.0, 1e7 * tol)
        needed = max(min(tol, coefficient_tol * state[PIVOT]), noise / 10)
        rough = changed and rounds < _BOLD_ROUNDS
        aim = max(needed, 0.2 * largest(left, k)) if rough else needed
        iterations = _newton_step(R, k, excess, left, step, aim)
        accurate = iterations < _MOST_ITERATIONS and (aim == needed or largest(left, k) <= needed)
        if state[SHIFT] != l2 and not state[SHIFT] / 1.3 < l2 < state[SHIFT] * 1.3:
            state[WASTE] += max(iterations - 2, 0)
        if iterations == _MOST_ITERATIONS:
            state[WASTE] = np.inf
        for i in range(k):
            room[i] = limit_of(terms, order[i], side[order[i]], l1, step[i] > 0) - b[order[i]]
        share = _search(G, order, k, step, room, pulls, left, ridge, l2)

        # The members' scores follow from the step's residual. The others need G, and can wait.
        rested = 0
        for i in range(k):
            scores[order[i]] -= share * (pulls[i] - left[i] - l2 * ridge[order[i]] * step[i])
        for i in range(k):
            j, length = order[i], share * step[i]
            if step[i] != 0 and abs(length) >= abs(room[i]) * (1 - 1e-15):
                update_scores(G, scores, j, room[i] - length)
                b[j], side[j] = limit_of(terms, j, side[j], l1, step[i] > 0), 0.0
                rested += 1
            else:
                b[j] += length
        if rounds == 0 and rested > 4 + freed / 2 and freed and state[CAUTION] > -np.inf:
            state[CAUTION] = 10
        at_minimum = accurate and rested == 0
        may_free = at_minimum or (share == 1 and rested == 0 and rounds < _BOLD_ROUNDS)
        if may_free:
            _catch_up(G, b, scores, known_b, known_scores, role, k)
    else:
        return False

    for i in range(int(state[SIZE])):
        if R[i, i] ** 2 < _TRUSTED_PIVOT * G[order[i], order[i]]:
            return False
    for j in range(m):  # with next to no penalty, a tiny score may hide a large coefficient
        weak = l1 * lasso[j] + l2 * ridge[j] + abs(scores[j]) < 1e-9
        if weak and role[j] != MEMBER and terms[LOWER, j] < terms[UPPER, j]:
            return False
    return trusted


@kernel
def solve_points(
    G: Floats, terms: Floats, R: Floats, order: Ints, state: Floats, B: Floats, scores: Floats,
    l1: Floats, l2: Floats, tol: Floats, positions: Floats,
) -> Bools:  # fmt: skip
    """Minimise at each `(l1, l2)`, in place, and say for each whether its digits can be trusted.

    Each row of B starts from itself. Or B opens with two solutions already known, and each later
    row starts from the two before it, extrapolated by the rows' `positions` on the path.
    """
    trusted = np.empty(len(l1), np.bool_)
    known = len(B) - len(l1)
    for point in range(len(l1)):
        row = known + point
        b, own = B[row], scores[row]
        if known:
            gap = positions[row - 2] - positions[row - 1]
            lead = min((positions[row - 1] - positions[row]) / gap, 2.0) if gap > 0 else 0.0
            for j in range(len(b)):
                b[j] = B[row - 1, j] + lead * (B[row - 1, j] - B[row - 2, j])
                own[j] = scores[row - 1, j] + lead * (scores[row - 1, j] - scores[row - 2, j])
            for j in range(len(b)):
                last, guess = B[row - 1, j], b[j]
                if guess != last:
                    rising = guess > last
                    limit = limit_of(
                        terms, j, last if last != 0 else last - guess, l1[point], rising
                    )
                    if (guess > limit) == rising:
                        update_scores(G, own, j, limit - guess)
                        b[j] = limit
        ahead = min(max(np.sqrt(l2[point] * l2[-1]), l2[point] / 2), l2[point] * 2)
        trusted[point] = _minimise(
            G, terms, R, order, state, b, own, l1[point], l2[point], ahead, tol[point]
        )
    return trusted

"""The active-set method: exact minimisers of a quadratic plus the penalty, from a Gram matrix.

A variable is *free* on one side of zero, where the objective is smooth, or *rests* at zero or at a
bound. Each round frees the resting variables that are pulled, takes a Newton step in the free
ones, and rests those that the step carries past their limit. The objective never rises.

The factor R is of `G + shift diag(ridge)` on the variables `order[:k]`. It outlives a change of
l2 as a preconditioner, and `state` holds its size k, its shift, the iterations so wasted,
and its least pivot, over which a violation estimates the error in the coefficients.
"""

import numpy as np

from riata.arrays import Array, Bools, Floats, Ints
from riata.runtime.jit import kernel
from riata.solver.factor import append, backward, forward, remove
from riata.solver.optimality import LASSO, LOWER, RIDGE, ROUNDING, UPPER, dot, largest, pull

SIZE, SHIFT, WASTE, PIVOT, CAUTION = range(5)

_SAFE_PIVOT = 1e-6  # columns below it are parked, then examined one at a time
_TRUSTED_PIVOT = 1e-7  # below it the Gram matrix may have too few digits for the coefficients
_BOLD_ROUNDS = 8  # after these, variables are freed only at a minimum, which rules out cycling
_MOST_ITERATIONS = 30
_OUT, _MEMBER, _PARKED, _HARMLESS = range(4)


@kernel
def _limit(terms: Floats, j: int, side: float, l1: float, rising: bool) -> float:
    """How far free variable j can rise or fall before it must rest."""
    kinked = l1 * terms[LASSO, j] > 0
    if rising:
        return 0.0 if kinked and side < 0 < terms[UPPER, j] else float(terms[UPPER, j])
    return 0.0 if kinked and side > 0 > terms[LOWER, j] else float(terms[LOWER, j])


@kernel
def _move(G: Floats, scores: Floats, j: int, step: float) -> None:
    """Update the scores for a step in variable j."""
    row = G[j]
    for i in range(len(scores)):
        scores[i] -= step * row[i]


@kernel
def _extend(
    G: Floats, ridge: Floats, R: Floats, order: Ints, k: int, count: int, shift: float, pivot: float
) -> int:
    """Offer `order[k:k + count]` to the factor; return how many of them, from the first, joined."""
    if count > k:
        for i in range(k + count):
            row = G[order[i]]
            for new in range(max(i, k), k + count):
                R[i, new] = row[order[new]]
    else:  # the same numbers, from fewer rows of G
        for first in range(k, k + count, 8):
            for i in range(k + count):
                for new in range(first, min(first + 8, k + count)):
                    R[i, new] = G[order[new], order[i]]
    for new in range(k, k + count):
        R[new, new] += shift * ridge[order[new]]
    return append(R, k, count, pivot)


@kernel
def _refit(
    G: Floats, ridge: Floats, R: Floats, order: Ints, state: Floats, side: Floats, role: Array,
    new_shift: float,
) -> bool:  # fmt: skip
    """Make the factor hold the free variables, afresh if `new_shift` >= 0. Say if they changed."""
    k = size = int(state[SIZE])
    leaving = np.empty(len(side), np.bool_)
    kept, rotations = 0, 0.0
    for i in range(k):
        j = order[i]
        leaving[i] = side[j] == 0
        if leaving[i]:
            role[j] = _OUT
            rotations += (k - i) ** 2
        else:
            order[kept] = j
            kept += 1
    end = kept
    for j in range(len(side)):
        if side[j] != 0 and role[j] == _OUT:
            order[end], role[j] = j, _MEMBER
            end += 1
    if new_shift >= 0:
        size, state[SHIFT], state[WASTE] = 0, new_shift, 0.0
    elif rotations > kept**3 / 25 + 1e4:
        size = 0
    elif kept < k:
        size = remove(R, k, leaving)
    changed, block = kept < k or end > kept, end - size
    while size < end:
        count = min(block, end - size)
        joined = _extend(G, ridge, R, order, size, count, state[SHIFT], _SAFE_PIVOT)
        size += joined
        block = 2 * count if joined == count else joined // 2 + 1
        if joined < count:
            role[order[size]] = _PARKED
            end -= 1
            order[size] = order[end]
    if changed or new_shift >= 0:
        state[PIVOT] = 1.0
        for i in range(size):
            state[PIVOT] = min(state[PIVOT], R[i, i] ** 2)
    state[SIZE] = size
    return changed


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
def _free_pulled(
    terms: Floats, b: Floats, scores: Floats, l1: float, l2: float, side: Floats, role: Array,
    noise: float, most: int, pulls: Floats,
) -> int:  # fmt: skip
    """Free about the `most` resting variables that are pulled hardest; return their number."""
    for j in range(len(b)):
        force = pull(terms, j, b[j], scores[j], l1, l2)
        pulls[j] = force if (side[j] == 0) & (role[j] < _PARKED) else 0.0
    hardest, threshold, count = largest(pulls, len(b)), noise, 0
    if hardest <= noise:
        return 0
    for _ in range(12):
        count = 0
        for j in range(len(b)):
            count += abs(pulls[j]) > threshold
        if count <= most:
            break
        threshold += (hardest - threshold) / 5
    for j in range(len(b)):
        if abs(pulls[j]) > threshold:
            side[j] = 1.0 if (b[j] if b[j] != 0 else pulls[j]) > 0 else -1.0
    return max(count, 1)


@kernel
def _examine(
    G: Floats, terms: Floats, R: Floats, order: Ints, state: Floats, b: Floats, scores: Floats,
    l1: float, l2: float, side: Floats, role: Array, noise: float, j: int,
) -> bool:  # fmt: skip
    """At a minimum over the members, deal with parked variable j, which is pulled.

    If its column is not quite in the members' span, it joins them. If it is, `G_AA u = G_Aj`, and
    trading `b_A` for `b_j` along u changes only the penalty: go on until a variable must rest, as
    the simplex method does. Returns False if the Gram matrix cannot tell what to do.
    """
    k, ridge = int(state[SIZE]), terms[RIDGE]
    force = pull(terms, j, b[j], scores[j], l1, l2)
    sign = 1.0 if force > 0 else -1.0
    side[j] = sign if b[j] == 0 else b[j] / abs(b[j])
    order[k], role[j] = j, _MEMBER
    joined = _extend(G, ridge, R, order, k, np.int64(1), state[SHIFT], 0.0)
    trade = np.empty(k + 1)
    for i in range(k):
        trade[i] = -sign * R[i, k]
    pivot = G[j, j] + l2 * ridge[j] - dot(trade, trade, k)
    backward(R, k, trade)
    trade[k] = sign
    slope, spread, total, share, blocker, stop = 0.0, 0.0, 0.0, np.inf, j, 0.0
    for i in range(k + 1):
        v = order[i]
        slope += trade[i] * (scores[v] - l2 * ridge[v] * b[v] - l1 * terms[LASSO, v] * side[v])
        spread += trade[i] ** 2 * G[v, v]
        total += abs(trade[i])
        limit = _limit(terms, v, side[v], l1, trade[i] > 0)
        if abs(trade[i]) > 1e-10 and (limit - b[v]) / trade[i] < share:
            share, blocker, stop = (limit - b[v]) / trade[i], v, limit
    if joined and pivot > 1e-13 * spread:
        state[SIZE], state[PIVOT] = k + 1, min(state[PIVOT], pivot)
        return True
    if slope <= noise * total or not share * max(pivot, 0.0) < slope:
        role[j] = _HARMLESS
        return slope <= noise * total
    for i in range(k + 1):
        v = order[i]
        limit, new = _limit(terms, v, side[v], l1, trade[i] > 0), b[v] + share * trade[i]
        new = stop if v == blocker else min(new, limit) if trade[i] > 0 else max(new, limit)
        _move(G, scores, v, new - b[v])
        b[v] = new
    side[blocker], role[j] = 0.0, _OUT
    return True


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
            if role[j] != _MEMBER:
                scores[j] = known_scores[j] - dot(G[j], moved, m)
        return
    for j in range(m):
        if moved[j] != 0:
            _move(G, known_scores, j, moved[j])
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
        side[j], role[j] = (1.0 if b[j] >= 0 else -1.0) if free else 0.0, _OUT
        noise += ROUNDING * abs(b[j])
    if (
        l1 + l2 > 0
    ):  # under a faint penalty even faint pulls matter, at some risk of chasing rounding
        noise = max(min(noise, 1e-8 * l1 + 1e-6 * l2), noise / 30)
    faintest = max(noise, tol if tol > 1e-6 else 0.0)  # a rough solution leaves weak pulls alone
    for i in range(int(state[SIZE])):
        role[order[i]] = _MEMBER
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
            freed = _free_pulled(terms, b, scores, l1, l2, side, role, faintest, 8 + k // 2, pulls)
        if at_minimum and freed == 0:
            parked, hardest = -1, noise
            for j in range(m):
                if role[j] == _PARKED and abs(pull(terms, j, b[j], scores[j], l1, l2)) > hardest:
                    parked, hardest = j, abs(pull(terms, j, b[j], scores[j], l1, l2))
            if parked < 0:
                break
            if shift != l2:
                new_shift = l2
            elif not _examine(
                G, terms, R, order, state, b, scores, l1, l2, side, role, noise, parked
            ):
                trusted = False
        for j in range(m if may_free or rounds == 0 else 0):  # every score is now up to date
            known_b[j], known_scores[j] = b[j], scores[j]
        changed = _refit(G, ridge, R, order, state, side, role, new_shift)

        k = int(state[SIZE])
        for i in range(k):
            j = order[i]
            pulls[i] = left[i] = scores[j] - l2 * ridge[j] * b[j] - l1 * lasso[j] * side[j]
            excess[i] = (l2 - state[SHIFT]) * ridge[j]
        # While the free set is still changing, a rough step tells as much as an exact one.
        coefficient_tol = 2e-6 * largest(b, m) * max(1.0, 1e7 * tol)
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
            room[i] = _limit(terms, order[i], side[order[i]], l1, step[i] > 0) - b[order[i]]
        share = _search(G, order, k, step, room, pulls, left, ridge, l2)

        # The members' scores follow from the step's residual. The others need G, and can wait.
        rested = 0
        for i in range(k):
            scores[order[i]] -= share * (pulls[i] - left[i] - l2 * ridge[order[i]] * step[i])
        for i in range(k):
            j, length = order[i], share * step[i]
            if step[i] != 0 and abs(length) >= abs(room[i]) * (1 - 1e-15):
                _move(G, scores, j, room[i] - length)
                b[j], side[j] = _limit(terms, j, side[j], l1, step[i] > 0), 0.0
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
        if weak and role[j] != _MEMBER and terms[LOWER, j] < terms[UPPER, j]:
            return False
    return trusted


@kernel
def solve_points(
    G: Floats, terms: Floats, R: Floats, order: Ints, state: Floats, B: Floats, scores: Floats,
    l1: Floats, l2: Floats, tol: Floats, lead: Floats,
) -> Bools:  # fmt: skip
    """Minimise at each `(l1, l2)`, in place, and say for each whether its digits can be trusted.

    Each row of B starts from itself. Or, given `lead`, B opens with two solutions already known,
    and each later row starts from the two before it, extrapolated by its `lead` times their gap.
    """
    trusted = np.empty(len(l1), np.bool_)
    known = len(B) - len(l1)
    state[CAUTION] = max(state[CAUTION], 0.0) if known else -np.inf
    for point in range(len(l1)):
        row = known + point
        b, own = B[row], scores[row]
        if known:
            for j in range(len(b)):
                b[j] = B[row - 1, j] + lead[point] * (B[row - 1, j] - B[row - 2, j])
                own[j] = scores[row - 1, j] + lead[point] * (
                    scores[row - 1, j] - scores[row - 2, j]
                )
            for j in range(len(b)):
                last, guess = B[row - 1, j], b[j]
                if guess != last:
                    rising = guess > last
                    limit = _limit(terms, j, last if last != 0 else last - guess, l1[point], rising)
                    if (guess > limit) == rising:
                        _move(G, own, j, limit - guess)
                        b[j] = limit
        ahead = min(max(np.sqrt(l2[point] * l2[-1]), l2[point] / 2), l2[point] * 2)
        trusted[point] = _minimise(
            G, terms, R, order, state, b, own, l1[point], l2[point], ahead, tol[point]
        )
    return trusted

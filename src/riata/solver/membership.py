"""Which variables the active-set method moves, and the Cholesky factor that follows them.

A variable is *free* on one `side` of zero, where the objective is smooth, or *rests* at zero or at
a bound (side 0). A free one is a *member* of the factor, or is *parked* outside it because its
column lies in the members' span, or nearly so.

The factor R is of `G + shift diag(ridge)` on the members `order[:k]`. It outlives a change of l2,
as a preconditioner. `state` holds its size k, its shift, the iterations so wasted, and its least
pivot, over which a violation estimates the error in the coefficients.
"""

import numpy as np

from riata.arrays import Array, Floats, Ints
from riata.runtime.jit import kernel
from riata.solver.factor import append, backward, remove
from riata.solver.optimality import LASSO, LOWER, RIDGE, UPPER, dot, largest, pull

SIZE, SHIFT, WASTE, PIVOT, CAUTION = range(5)
OUT, MEMBER, PARKED, HARMLESS = range(4)  # roles; the last is parked with no real pull

_SAFE_PIVOT = 1e-6  # columns below it are parked, then examined one at a time


@kernel
def limit_of(terms: Floats, j: int, side: float, l1: float, rising: bool) -> float:
    """How far free variable j can rise or fall before it must rest."""
    kinked = l1 * terms[LASSO, j] > 0
    if rising:
        return 0.0 if kinked and side < 0 < terms[UPPER, j] else float(terms[UPPER, j])
    return 0.0 if kinked and side > 0 > terms[LOWER, j] else float(terms[LOWER, j])


@kernel
def update_scores(G: Floats, scores: Floats, j: int, step: float) -> None:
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
def refit(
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
            role[j] = OUT
            rotations += (k - i) ** 2
        else:
            order[kept] = j
            kept += 1
    end = kept
    for j in range(len(side)):
        if side[j] != 0 and role[j] == OUT:
            order[end], role[j] = j, MEMBER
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
            role[order[size]] = PARKED
            end -= 1
            order[size] = order[end]
    if changed or new_shift >= 0:
        state[PIVOT] = 1.0
        for i in range(size):
            state[PIVOT] = min(state[PIVOT], R[i, i] ** 2)
    state[SIZE] = size
    return changed


@kernel
def least_curvature(R: Floats, k: int) -> float:
    """About the least eigenvalue of H: the curvature along the direction of its least pivot."""
    if k == 0:
        return np.inf
    direction, least = np.empty(k), 0
    for i in range(k):
        direction[i], least = 0.0, i if R[i, i] < R[least, least] else least
    direction[least] = 1.0
    backward(R, k, direction)
    return 1 / dot(direction, direction, k)


@kernel
def free_pulled(
    terms: Floats, b: Floats, scores: Floats, l1: float, l2: float, side: Floats, role: Array,
    noise: float, most: int, pulls: Floats,
) -> int:  # fmt: skip
    """Free about the `most` resting variables that are pulled hardest; return their number."""
    for j in range(len(b)):
        force = pull(terms, j, b[j], scores[j], l1, l2)
        pulls[j] = force if (side[j] == 0) & (role[j] < PARKED) else 0.0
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
def examine(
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
    order[k], role[j] = j, MEMBER
    one = int(np.int64(1))  # a literal would compile `_extend` a second time
    joined = _extend(G, ridge, R, order, k, one, state[SHIFT], 0.0)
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
        limit = limit_of(terms, v, side[v], l1, trade[i] > 0)
        if abs(trade[i]) > 1e-10 and (limit - b[v]) / trade[i] < share:
            share, blocker, stop = (limit - b[v]) / trade[i], v, limit
    if joined and pivot > 1e-13 * spread:
        state[SIZE], state[PIVOT] = k + 1, min(state[PIVOT], pivot)
        return True
    if slope <= noise * total or not share * max(pivot, 0.0) < slope:
        role[j] = HARMLESS
        return slope <= noise * total
    for i in range(k + 1):
        v = order[i]
        limit, new = limit_of(terms, v, side[v], l1, trade[i] > 0), b[v] + share * trade[i]
        new = stop if v == blocker else min(new, limit) if trade[i] > 0 else max(new, limit)
        update_scores(G, scores, v, new - b[v])
        b[v] = new
    side[blocker], role[j] = 0.0, OUT
    return True

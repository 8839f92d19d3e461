"""Safeguards and acceleration for a batch of Newton steps: kernels, as they run so often."""

import numpy as np

from riata.arrays import Floats, Ints
from riata.runtime.jit import kernel
from riata.solver.optimality import LOWER, UPPER, dot, largest, measure

SECANTS = 4  # that Anderson's method remembers
_COEFFICIENT_TOL = 3e-6  # of the largest; 1e-5 is promised, and this is an estimate
_PATIENCE = 12  # iterations without progress

# What `review` remembers of each solution, and what it decides.
OBJECTIVE, KKT, RATE, IDLE, LEAST, BEND = range(6)
GO_ON, TOO_FAR, EXACT, STUCK = range(4)


@kernel
def review(
    terms: Floats, B: Floats, last: Floats, scores: Floats, loss: Floats,
    l1: Floats, l2: Floats, bound: Floats, slopes: Floats, memory: Floats,
    pivot: float, logistic: bool,
) -> Ints:  # fmt: skip
    """Judge the step from `last` to B: copy a good one to `last`, and cut a bad one short."""
    verdicts = np.empty(len(B), np.int64)
    measured = measure(terms, B, scores, l1, l2)
    for point in range(len(B)):
        known, kkt, rounding = memory[point], measured[0, point], measured[2, point]
        objective = loss[point] + measured[1, point]
        if logistic:  # its residuals, and so their rounding, are no larger than its losses
            rounding *= min(1.0, 3 * loss[point])
        blur = 1e-13 * abs(objective) + rounding
        first = known[KKT] == np.inf
        known[IDLE] += 1
        if known[OBJECTIVE] < np.inf and not objective + 0 * kkt <= known[OBJECTIVE] + blur:
            for j in range(B.shape[1]):
                B[point, j] = last[point, j] + (
                    0.0 if first else (B[point, j] - last[point, j]) / 4
                )
            known[OBJECTIVE] = np.inf if first else known[OBJECTIVE]
            known[RATE] = 1.0
            verdicts[point] = TOO_FAR if known[IDLE] < 4 * _PATIENCE else STUCK
            continue
        step, biggest, level = 0.0, 0.0, 0.0
        for j in range(B.shape[1]):
            moved, size = abs(B[point, j] - last[point, j]), abs(B[point, j]) * slopes[j]
            step, biggest = max(step, moved), max(biggest, size)
            last[point, j] = B[point, j]
            level += scores[point, j] * (1 - slopes[j])
        kkt = max(kkt, abs(level))  # the score of the last class's intercept, which is held at 0
        if objective < known[OBJECTIVE] - blur or kkt < 0.9 * known[LEAST]:
            known[IDLE] = 0
        rate = kkt / known[KKT]
        known[OBJECTIVE], known[KKT], known[LEAST] = objective, kkt, min(kkt, known[LEAST])
        known[RATE] = rate
        # If each step is `rate` times the one before, this much of the way is left.
        left = np.inf if first else step * min(rate, 0.99) / (1 - min(rate, 0.99))
        allowed = _COEFFICIENT_TOL * max(biggest, 1e-4) * max(1.0, 1e7 * bound[point])
        if kkt <= max(bound[point], rounding) and max(left, kkt / pivot) <= allowed:
            verdicts[point] = EXACT
        elif kkt <= rounding / 30 and (first or rate > 0.5 or kkt == 0):  # it can get no better
            sound = kkt / pivot <= max(allowed, 1e-5 * largest(B[point], B.shape[1]))
            verdicts[point] = EXACT if sound else STUCK
        else:
            verdicts[point] = GO_ON if known[IDLE] < _PATIENCE and kkt < np.inf else STUCK
    return verdicts


@kernel
def accelerate(
    terms: Floats,
    B: Floats,
    last: Floats,
    verdicts: Ints,
    lanes: Ints,
    secants: Floats,
    learned: Ints,
) -> None:
    """Anderson's method: move B to where the last few steps, combined, say that the step is 0.

    Each secant pairs a change in the step, orthonormal to the others, with the change in its end.
    """
    m = B.shape[1]
    for point in range(len(B)):
        lane, b = lanes[point], B[point]
        if verdicts[point] != GO_ON:
            for j in range(m if learned[lane] > 1 else 0):  # it misled: take the plain step instead
                b[j] = secants[lane, SECANTS, 1, j]
            learned[lane] = 0
            continue
        known, count = secants[lane], learned[lane]
        step, end = known[SECANTS, 0], known[SECANTS, 1]
        new, held = (count - 1) % SECANTS, min(count, SECANTS)
        change, shift = known[new, 0], known[new, 1]
        for j in range(m):
            change[j], shift[j] = (b[j] - last[point, j]) - step[j], b[j] - end[j]
            step[j], end[j] = b[j] - last[point, j], b[j]
        learned[lane] += 1
        if count == 0:
            continue
        before = dot(change, change, m)
        for other in range(held):
            if other != new:
                overlap = dot(change, known[other, 0], m)
                for j in range(m):
                    change[j] -= overlap * known[other, 0, j]
                    shift[j] -= overlap * known[other, 1, j]
        length = dot(change, change, m)
        if not length > 1e-8 * before:
            learned[lane] = 1
            continue
        factor = 1 / np.sqrt(length)
        for j in range(m):
            change[j], shift[j] = change[j] * factor, shift[j] * factor
        for other in range(held):
            share = dot(step, known[other, 0], m)
            for j in range(m):
                b[j] -= share * known[other, 1, j]
        for j in range(m):  # what rests stays at rest, and nothing changes its sign
            moves = (terms[LOWER, j] < end[j]) & (end[j] < terms[UPPER, j]) & (b[j] * end[j] > 0)
            b[j] = min(max(b[j], terms[LOWER, j]), terms[UPPER, j]) if moves else end[j]


@kernel
def shorten(B: Floats, last: Floats) -> None:
    """Where the loss is nearly straight, Newton's step is wildly long: at most triple the size."""
    for point in range(len(B)):
        step, size = 0.0, largest(last[point], B.shape[1])
        for j in range(B.shape[1]):
            step = max(step, abs(B[point, j] - last[point, j]))
        if step > 4 + 2 * size:
            for j in range(B.shape[1]):
                B[point, j] = (
                    last[point, j] + (B[point, j] - last[point, j]) * (4 + 2 * size) / step
                )

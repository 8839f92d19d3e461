"""The steps of LARS-EN, on the correlation matrix C of some standardised columns.

Between knots the active columns A keep their signs s and their gradients at `l1 v s`, where v holds
the penalty's units. So `b` moves along `d = (C_AA + l2 v^2)^-1 v s` as `l1` falls, and every other
gradient moves linearly too. The segment ends where a gradient reaches its bound or a coefficient 0.

Events that coincide are taken one at a time, lowest column first, with steps of length 0. That is
Murty's rule for the complementarity problem which decides the next direction, and cannot cycle. A
column in the span of A never has to enter: its gradient shrinks in proportion to `l1`.
"""

from collections.abc import Iterator

import numpy as np

from riata.arrays import Bools, Floats, Ints
from riata.design.rank import EPSILON
from riata.runtime.jit import kernel
from riata.solver.factor import append, backward, forward, remove

_LEAST_PIVOT = 1e-13
_TIE = 1e-10  # a gradient within this share of its bound has reached it
_MAX_EXITS = 64  # of one column at one knot; more can only be rounding going round in circles


@kernel
def _rounding(norm: float) -> float:
    """The size below which a gradient is noise, at coefficients of L1 norm `norm`."""
    return 1e-12 + 4e-15 * norm


@kernel
def _join(
    R: Floats, active: Ints, k: int, j: int, gram: Floats, diagonal: Floats, least_pivot: float
) -> bool:
    """Put column j after the k in the factor, unless it lies in their span."""
    row = gram[j]
    for i in range(k):
        R[i, k] = row[active[i]]
    R[k, k] = diagonal[j]
    active[k] = j
    return append(R, k, 1, least_pivot) == 1


@kernel
def _gradient_slopes(
    gram: Floats, active: Ints, k: int, signs: Floats, direction: Floats, slopes: Floats
) -> None:
    """`C d` for the idle columns, from whichever are fewer: their rows of C or the active ones."""
    m = len(slopes)
    if 2 * k < m:
        slopes[:] = 0.0
        for i in range(k):
            row, rate = gram[active[i]], direction[active[i]]
            for j in range(m):
                slopes[j] += rate * row[j]
        return
    for idle in range(m):
        if signs[idle] == 0:
            row, total = gram[idle], 0.0
            for j in range(m):
                total += row[j] * direction[j]
            slopes[idle] = total


@kernel
def _next_event(
    l1: float,
    units: Floats,
    diagonal: Floats,
    signs: Floats,
    barred: Ints,
    coef: Floats,
    direction: Floats,
    gradient: Floats,
    slopes: Floats,
    positive: bool,
    noise: float,
) -> tuple[int, float]:
    """The first column to enter or leave (or -1), and the share of `l1` left when it does.

    Each has some `slack` now, and would be out of bounds by `excess` if the segment ran to 0.
    """
    first, latest = -1, 0.0
    for j in range(len(coef)):
        if signs[j] != 0:
            slack = signs[j] * coef[j] * diagonal[j]
            excess = -slack - signs[j] * l1 * direction[j] * diagonal[j]
            if slack == 0 and excess > -noise / 2:
                return j, 1.0
        elif barred[j] < _MAX_EXITS:
            final = gradient[j] - l1 * slopes[j]
            excess = final if positive else abs(final)
            slack = l1 * units[j] - (gradient[j] if final > 0 else -gradient[j])
            if excess > noise and slack <= _TIE * l1 * units[j] + noise / 8:
                return j, 1.0
        else:
            continue
        if excess > noise and excess > latest * (excess + slack):
            first, latest = j, excess / (excess + slack)
    return first, latest


@kernel
def follow(
    gram: Floats,
    units: Floats,
    l2: float,
    positive: bool,
    rank: int,
    R: Floats,
    active: Ints,
    k: int,
    start: Floats,
    gradient: Floats,
    l1: float,
    min_l1: float,
    l1s: Floats,
    coefs: Floats,
    conditions: Floats,
) -> tuple[int, int]:
    """From the solution `start` at `l1`, write the next knots until `l1s` is full or at `min_l1`.

    `R` is the factor of `active[:k]`, which are among the nonzeros of `start`; at most `rank`
    columns can be active. `conditions` gets a rough condition number of each segment. Returns the
    number of knots, and the new k.
    """
    m = len(units)
    coef, signs, diagonal = start.copy(), np.zeros(m), np.empty(m)
    direction, slopes = np.zeros(m), np.zeros(m)
    half, solved = np.empty(m), np.empty(m)  # R'^-1 v s, and d in the factor's order
    barred, leaving = np.zeros(m, np.int64), np.zeros(m, np.bool_)
    for i in range(k):
        signs[active[i]] = 1.0
    for j in range(m):
        diagonal[j] = gram[j, j] + l2 * units[j] ** 2
        if coef[j] != 0:
            if signs[j] == 0 and _join(R, active, k, j, gram, diagonal, 0.0):
                k += 1
            signs[j] = 1.0 if coef[j] > 0 else -1.0
    count, known = 0, 0  # the first `known` entries of `half` are up to date
    while True:
        if known == k - 1:
            half[known] = units[active[known]] * signs[active[known]]
            for i in range(known):
                half[known] -= R[i, known] * half[i]
            half[known] /= R[known, known]
        else:
            for i in range(k):
                half[i] = units[active[i]] * signs[active[i]]
            forward(R, k, half)
        known = k
        for i in range(k):
            solved[i] = half[i]
        backward(R, k, solved)
        norm, reach, condition, largest_unit = 0.0, 0.0, 0.0, 1e-300
        for i in range(k):
            j = active[i]
            direction[j] = solved[i]
            norm += abs(coef[j])
            reach += abs(solved[i])
            condition = max(condition, diagonal[j] / R[i, i] ** 2)
            largest_unit = max(largest_unit, units[j])
        _gradient_slopes(gram, active, k, signs, direction, slopes)

        noise = _rounding(norm + l1 * reach)
        while True:
            event, share = _next_event(
                l1,
                units,
                diagonal,
                signs,
                barred,
                coef,
                direction,
                gradient,
                slopes,
                positive,
                noise,
            )
            if event < 0 or signs[event] != 0:
                break
            if k < rank and _join(R, active, k, event, gram, diagonal, _LEAST_PIVOT):
                break
            barred[event] = 2 * _MAX_EXITS  # in the span, until a column leaves
        entering = event >= 0 and signs[event] == 0
        sign = 1.0 if gradient[event] > l1 * slopes[event] else -1.0

        if share < 1:
            arrival = max(share * l1, min_l1)
            step = l1 - arrival
            for j in range(m):
                gradient[j] -= step * slopes[j]
                if barred[j] <= _MAX_EXITS:
                    barred[j] = 0
            noise = _rounding(norm)
            for i in range(k):
                j = active[i]
                coef[j] += step * direction[j]
                falling = signs[j] * direction[j] < 0
                if falling and signs[j] * coef[j] * diagonal[j] <= noise:
                    coef[j] = 0.0
            if event >= 0 and arrival > min_l1:
                coef[event] = 0.0
            l1 = l1s[count] = arrival
            conditions[count] = max(condition, reach / largest_unit / max(k, 1))
            for j in range(m):
                coefs[count, j] = coef[j]
            count += 1
            if count == len(l1s) or l1 <= min_l1:
                return count, k

        if entering:
            signs[event] = sign
            k += 1
            continue
        for i in range(k):
            leaving[i] = active[i] == event
        remove(R, k, leaving)
        for i in range(k - 1):
            if leaving[i]:
                active[i], leaving[i + 1] = active[i + 1], True
        k, known = k - 1, -2
        gradient[event] = l1 * units[event] * signs[event]
        signs[event] = direction[event] = 0.0
        for j in range(m):
            if barred[j] > _MAX_EXITS:
                barred[j] = 0
        barred[event] += 1


@kernel
def outside_breaches(
    products: Floats, l1s: Floats, factors: Floats, units: Floats, positive: bool
) -> Floats:
    """For each knot, how far the gradients `products * factors` pass their bounds, at worst."""
    breaches, floor = np.zeros(len(l1s)), 0.0 if positive else -1.0
    for knot in range(len(l1s)):
        l1, row, count = l1s[knot], products[knot], 0
        for j in range(len(units)):  # a count vectorises where a maximum does not, and is mostly 0
            count += max(row[j], floor * row[j]) * factors[j] > l1 * units[j]
        for j in range(len(units) if count else 0):
            breach = max(row[j], floor * row[j]) * factors[j] - l1 * units[j]
            breaches[knot] = max(breaches[knot], breach)
    return breaches


@kernel
def entry_delays(
    products: Floats, trend: Floats, l1: float, factors: Floats, units: Floats, positive: bool
) -> Floats:
    """About how far `l1` can fall before each column enters, if `products` keep their trend."""
    delays = np.empty(len(units))
    for j in range(len(units)):
        gradient, slope = products[j] * factors[j] / units[j], trend[j] * factors[j] / units[j]
        # A gradient that is moving away may turn, so every one is taken to close in.
        up = (l1 - gradient) / (max(1 - slope, 0.0) + 1)
        down = np.inf if positive else (l1 + gradient) / (max(1 + slope, 0.0) + 1)
        delays[j] = min(up, down) if factors[j] > 0 else np.inf
    return delays


class RootPath:
    """The lasso's path for `|target - S b|^2 / 2` by QR: slower, with twice the digits.

    Each segment heads for the least-squares fit on the active columns, and coefficients, gradients
    and `l1` all go the same share of the way. `noise` is the rounding in each column of S, and
    `target_noise` that in the target.
    """

    Q: Floats
    R: Floats  # with Q, the full factor of the `active` columns
    fit: Floats

    def __init__(
        self,
        S: Floats,
        target: Floats,
        units: Floats,
        positive: bool,
        noise: Floats,
        target_noise: float,
    ) -> None:
        self.S, self.target, self.units, self.positive = S, target, units, positive
        self.noise, self.target_noise = noise, target_noise
        self._factor([])

    def overlooks(self, used: Bools, faint: float) -> bool:
        """Whether a column that is not `used` would lower the loss, by a pull below `faint`."""
        self._factor(used.nonzero()[0].tolist())
        final = self._aim()
        pulls = final if self.positive else np.abs(final)
        suspects = ~used & (pulls > 0) & (pulls < faint)
        return any(self._helps(j, np.sign(final[j])) for j in suspects.nonzero()[0].tolist())

    def knots(self, l1: float, min_l1: float) -> Iterator[tuple[Floats, float]]:
        """The coefficients and `l1` at each knot after the null model, which holds at `l1`."""
        from scipy.linalg import qr_delete, qr_insert

        self._factor([])
        (coef, signs), gradient = np.zeros((2, len(self.units))), self.target @ self.S
        exits = np.zeros(len(coef), np.int64)
        while True:
            final, goal, idle = self._aim(), np.zeros(len(coef)), signs == 0
            goal[self.active] = self.fit
            sides = np.where(idle, 1.0 if self.positive else np.sign(final), signs)
            # As in `_next_event`: the slack now, and the excess if the segment ran to 0.
            slack = np.where(idle, l1 * self.units - sides * gradient, sides * coef)
            slack[slack < 64 * EPSILON * l1 * self.units * idle] = 0.0
            excess = np.where(idle, sides * final * (exits < _MAX_EXITS), -sides * goal)
            candidates = (excess > ~idle * self.target_noise).nonzero()[0]
            ranked = candidates[np.argsort(slack[candidates] / excess[candidates], kind="stable")]
            event = next((j for j in ranked if not idle[j] or self._helps(j, sides[j])), -1)
            gone, left = (1.0, 0.0) if event < 0 else (slack[event], excess[event])
            if last := left * l1 <= min_l1 * (gone + left):
                gone, left = l1 - min_l1, min_l1
            gone, left = gone / (gone + left), left / (gone + left)
            coef, gradient = left * coef + gone * goal, left * gradient + gone * final
            coef[signs * coef < 0] = 0.0  # by rounding, where events tie
            if last:
                yield coef, min_l1
                return
            coef[event] = 0.0
            if left * l1 < l1:
                l1, exits[:] = left * l1, 0
                yield coef.copy(), l1
            if idle[event]:
                k, signs[event] = len(self.active), sides[event]
                self.Q, self.R = qr_insert(self.Q, self.R, self.S[:, event], k, "col")
                self.active.append(event)
            else:
                self.Q, self.R = qr_delete(self.Q, self.R, self.active.index(event), 1, "col")
                self.active.remove(event)
                gradient[event], signs[event] = l1 * self.units[event] * signs[event], 0.0
                exits[event] += 1

    @property
    def rounding(self) -> float:
        """About the relative error of the latest least-squares fit."""
        inverse = self._solve(np.eye(len(self.active)))
        return EPSILON * float(np.linalg.norm(inverse, axis=1).max(initial=0.0))

    def _factor(self, active: list[int]) -> None:
        self.active = active
        self.Q, self.R = np.linalg.qr(self.S[:, active], mode="complete")

    def _solve(self, rotated: Floats) -> Floats:
        from scipy.linalg import solve_triangular

        k = len(self.active)
        return np.asarray(solve_triangular(self.R[:k], rotated[:k], check_finite=False))

    def _aim(self) -> Floats:
        """Fit the active columns by least squares. Returns every column's gradient there."""
        k, rotated = len(self.active), self.target @ self.Q
        self.fit, self.residual = self._solve(rotated), rotated[k:]
        return np.asarray((self.Q[:, k:] @ self.residual) @ self.S)

    def _helps(self, j: int, side: float) -> bool:
        """Whether column j leaves the active ones' span, and lowers the loss, beyond rounding."""
        rotated, noise = self.S[:, j] @ self.Q, self.noise[self.active]
        outside = rotated[len(self.active) :]
        length = float(np.linalg.norm(outside))
        if length <= self.noise[j] + noise @ np.abs(self._solve(rotated)):
            return False
        # The fitted values would move by `gain`, and the coefficient by `gain / length`.
        gain = side * (outside @ self.residual) / length
        rounding = self.target_noise + float(noise @ np.abs(self.fit))
        return bool(gain > min(rounding, 1e-7) + 1e-9 * length)

"""The one Newton loop: improve a batch of solutions on a working set until each is exact."""

from dataclasses import dataclass

import numpy as np

from riata.arrays import Bools, Floats, Ints
from riata.errors import SeparationError
from riata.runtime.jit import kernel
from riata.solver import precise
from riata.solver.engine import Engine, GramEngine, History, Points
from riata.solver.optimality import LOWER, UPPER, dot, largest, measure
from riata.solver.problem import Steps
from riata.solver.view import Evaluation

_COEFFICIENT_TOL = 3e-6  # of the largest; the promise is 1e-5, and the error is only estimated
_SECANTS = 4
_PATIENCE = 12  # iterations without progress


@dataclass
class Solved:
    B: Floats
    kkt: Floats
    missed: Bools
    at: Evaluation

    def record(
        self, which: Ints, chosen: Bools | slice, B: Floats, kkt: Floats, at: Evaluation
    ) -> None:
        self.B[which], self.kkt[which] = B[chosen], kkt[chosen]
        self.at.loss[which], self.at.scores[which] = at.loss[chosen], at.scores[chosen]
        if at.residuals is not None:
            if self.at.residuals is None:
                self.at.residuals = np.empty((len(self.B), *at.residuals.shape[1:]))
            self.at.residuals[which] = at.residuals[chosen]


def minimise(engine: Engine, start: Floats | History, points: Points) -> Steps[Solved]:
    """Solve at `points`, from a start for each or from a guess that follows a history."""
    guessed = isinstance(start, History)
    B = (yield from engine.guess(start, points)) if isinstance(start, History) else start.copy()
    if engine.exact:
        return (yield from _least_squares(engine, B, points, guessed))
    blank = Evaluation(np.zeros(len(B)), np.zeros_like(B))
    solved = Solved(B.copy(), np.full(len(B), np.inf), np.ones(len(B), bool), blank)
    last, ceiling = B.copy(), np.full(len(B), np.inf)
    if isinstance(start, History):  # a guess must do better than the solution before it
        last[:] = start.B[1]
        ceiling = start.loss + measure(engine.terms, last, last, points.l1, points.l2)[1]
    yield from _iterate(engine, solved, np.arange(len(B)), B, last, ceiling, points)
    if not points.position[0] and not engine.view.quadratic:
        yield from _refuse_separation(engine, solved.B[0])
    return solved


def _least_squares(engine: Engine, B: Floats, points: Points, guessed: bool) -> Steps[Solved]:
    """The model is the loss, so one step is enough, and any more only refine its rounding."""
    view, terms = engine.view, engine.terms
    at = None if guessed else (yield from view.evaluate(B))
    for _ in range(3):
        if at is not None:
            B = yield from engine.step(B, at, points, points.bound / 2)
        doubted = engine.untrusted
        if (
            doubted.any()
            and isinstance(engine, GramEngine)
            and (root := view.square_root()) is not None
        ):
            columns, scaling = view.variables, view.scaling
            noise = float(np.abs(scaling.centres[columns] / scaling.scales[columns]).max())
            for point in np.flatnonzero(doubted):
                b = precise.minimise(
                    *root, terms, points.l1[point], points.l2[point], B[point], noise
                )
                if b is not None:
                    B[point], doubted[point] = b, False
                yield None
        else:
            root = None
        at = yield from view.evaluate(B)
        kkt, _, rounding = measure(terms, B, at.scores, points.l1, points.l2)
        missed = ~(kkt <= np.maximum(points.bound, rounding))
        if root is not None or not missed.any():
            break
    return Solved(B, kkt, missed | doubted, at)


# What `_review` remembers of each solution, and what it decides.
_OBJECTIVE, _KKT, _RATE, _STEP, _IDLE, _LEAST = range(6)
_GO_ON, _TOO_FAR, _EXACT, _STUCK = range(4)


@kernel
def _review(
    terms: Floats, B: Floats, last: Floats, scores: Floats, loss: Floats,
    l1: Floats, l2: Floats, bound: Floats, slopes: Floats, memory: Floats, pivot: float,
) -> Ints:  # fmt: skip
    """Judge the step from `last` to B: a good one is copied to `last`, and one too far is halved."""
    verdicts = np.empty(len(B), np.int64)
    measured = measure(terms, B, scores, l1, l2)
    for point in range(len(B)):
        known, kkt, rounding = memory[point], measured[0, point], measured[2, point]
        objective = loss[point] + measured[1, point]
        blur = 1e-13 * abs(objective) + rounding
        first = known[_KKT] == np.inf
        known[_IDLE] += 1
        if known[_OBJECTIVE] < np.inf and not objective + 0 * kkt <= known[_OBJECTIVE] + blur:
            for j in range(B.shape[1]):
                B[point, j] = last[point, j] + (
                    0.0 if first else (B[point, j] - last[point, j]) / 4
                )
            known[_OBJECTIVE] = np.inf if first else known[_OBJECTIVE]
            known[_RATE] = 1.0
            verdicts[point] = _TOO_FAR if known[_IDLE] < 4 * _PATIENCE else _STUCK
            continue
        step, biggest, level = 0.0, 0.0, 0.0
        for j in range(B.shape[1]):
            moved, size = abs(B[point, j] - last[point, j]), abs(B[point, j]) * slopes[j]
            step, biggest = max(step, moved), max(biggest, size)
            last[point, j] = B[point, j]
            level += scores[point, j] * (1 - slopes[j])
        kkt = max(kkt, abs(level))  # the score of the last class's intercept, which is held at 0
        if objective < known[_OBJECTIVE] - blur or kkt < 0.9 * known[_LEAST]:
            known[_IDLE] = 0
        rate = kkt / known[_KKT]
        known[_OBJECTIVE], known[_KKT], known[_LEAST] = objective, kkt, min(kkt, known[_LEAST])
        known[_RATE], known[_STEP] = rate, step
        # If each step is `rate` times the one before, this much of the way is left.
        left = np.inf if first else step * min(rate, 0.99) / (1 - min(rate, 0.99))
        left = max(left, kkt / pivot / 2)
        close = left <= _COEFFICIENT_TOL * max(biggest, 1e-4) * max(1.0, 1e7 * bound[point])
        at_floor = kkt <= rounding / 30 and (first or rate > 0.5 or kkt == 0)
        if at_floor or (kkt <= max(bound[point], rounding) and close):
            verdicts[point] = _EXACT
        else:
            verdicts[point] = _GO_ON if known[_IDLE] < _PATIENCE and kkt < np.inf else _STUCK
    return verdicts


@kernel
def _accelerate(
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
        if verdicts[point] != _GO_ON:
            for j in range(m if learned[lane] > 1 else 0):  # it misled: take the plain step instead
                b[j] = secants[lane, _SECANTS, 1, j]
            learned[lane] = 0
            continue
        known, count = secants[lane], learned[lane]
        step, end = known[_SECANTS, 0], known[_SECANTS, 1]
        new, held = (count - 1) % _SECANTS, min(count, _SECANTS)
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


STATS = {"aa": 0, "it": 0, "lanes": 0, "split": 0}


def _iterate(
    engine: Engine,
    solved: Solved,
    live: Ints,
    B: Floats,
    last: Floats,
    ceiling: Floats,
    points: Points,
) -> Steps[None]:
    view = engine.view
    slopes = (view.variables % (view.p + 1) < view.p).astype(np.float64)
    memory = np.zeros((len(B), 6))
    memory[:, _OBJECTIVE], memory[:, _KKT], memory[:, _LEAST] = ceiling, np.inf, np.inf
    # With a Hessian that is not the solution's own, convergence is linear and can be extrapolated.
    first, learned, secants = live[0], np.zeros(live[-1] + 1 - live[0], np.int64), None
    if STATS["aa"] == 0 and (
        view.outputs > 1 if engine.own_curvature else bool(points.position[0])
    ):
        secants = np.empty((len(learned), _SECANTS + 1, 2, B.shape[1]))
    for iteration in range(2000):
        at = yield from view.evaluate(B)
        STATS["it"] += 1
        STATS["lanes"] += len(B)
        arguments = points.l1, points.l2, points.bound, slopes, memory, engine.pivot
        verdicts = _review(engine.terms, B, last, at.scores, at.loss, *arguments)
        unpenalised = not points.position[0]
        if verdicts.max() >= _EXACT:
            ended, going = verdicts >= _EXACT, verdicts < _EXACT
            solved.record(live[ended], ended, last, memory[:, _KKT], at)
            solved.missed[live[ended]] = verdicts[ended] == _STUCK
            if not going.any():
                return
            live, B, last, memory = live[going], B[going], last[going], memory[going]
            at, points, verdicts = at[going], points[going], verdicts[going]
        if not engine.own_curvature:
            rate = memory[:, _RATE].max()
            if len(B) > 1 and rate > 0.4 and iteration > 1:  # too far apart to share a Hessian
                STATS["split"] += 1
                for half in slice(len(B) // 2), slice(len(B) // 2, None):
                    yield from engine.refresh(last[half][len(last[half]) // 2], None)
                    yield from _iterate(
                        engine,
                        solved,
                        live[half],
                        last[half].copy(),
                        last[half],
                        np.full(len(B), np.inf)[half],
                        points[half],
                    )
                return
            if len(B) == 1 and (rate > 0.15 or unpenalised) and verdicts[0] == _GO_ON:
                yield from engine.refresh(B[0], None if at.eta is None else at.eta[0])
                learned[:] = 0
        if engine.exhausted:
            break
        kkt = memory[:, _KKT]
        tol = np.maximum(np.minimum(points.bound / 4, kkt / 30), engine.forcing * kkt)
        if not verdicts.any():
            B = yield from engine.step(B, at, points, tol)
        elif (good := verdicts == _GO_ON).any():
            B[good] = yield from engine.step(B[good], at[good], points[good], tol[good])
        if secants is not None:
            _accelerate(engine.terms, B, last, verdicts, live - first, secants, learned)
        if not view.quadratic:
            _shorten(B, last)
    at = yield from view.evaluate(last)
    solved.record(live, slice(None), last, memory[:, _KKT], at)


@kernel
def _shorten(B: Floats, last: Floats) -> None:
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


def _refuse_separation(engine: Engine, b: Floats) -> Steps[None]:
    """With no penalty, look for a direction that only moves rows which are already certain.

    Along it, the curvature at b is a vanishing share of the curvature at the null model.
    """
    view, terms = engine.view, engine.terms
    intercepts = view.variables % (view.p + 1) == view.p
    free = np.flatnonzero((terms[LOWER] < b) & (b < terms[UPPER]))
    if intercepts[free].all() or len(b) > 10_000:
        return
    null = np.zeros_like(b)
    null[intercepts] = view.null_intercepts()
    values, vectors = np.linalg.eigh((yield from view.hessian(null, None))[np.ix_(free, free)])
    real = values > 1e-7 * values[-1]
    whitened = vectors[:, real] / np.sqrt(values[real])
    H = (yield from view.hessian(b, None))[np.ix_(free, free)]
    if real.any() and np.linalg.eigvalsh(whitened.T @ H @ whitened)[0] < 1e-8:
        raise SeparationError(
            "the data are separated: columns that have no penalty predict some rows perfectly "
            "(a class, or counts of zero), so their coefficients have no finite optimum; "
            "use a lambda above 0, and give those columns a positive penalty_factor"
        )

"""The one Newton loop: improve a batch of solutions on a working set until each is exact."""

from dataclasses import dataclass

import numpy as np

from riata.arrays import Bools, Floats, Ints
from riata.errors import SeparationError
from riata.runtime.jit import kernel
from riata.solver import precise
from riata.solver.engine import Engine, GramEngine, Points
from riata.solver.optimality import measure
from riata.solver.problem import Steps
from riata.solver.view import Evaluation

_COEFFICIENT_TOL = 3e-6  # of the largest; the promise is 1e-5, and the error is only estimated
_PATIENCE = 12  # iterations without progress


@dataclass
class Solved:
    B: Floats
    kkt: Floats
    missed: Bools
    scores: Floats
    residuals: Floats | None = None

    def record(
        self, which: Ints, chosen: Bools | slice, B: Floats, kkt: Floats, at: Evaluation
    ) -> None:
        self.B[which], self.kkt[which], self.scores[which] = (
            B[chosen],
            kkt[chosen],
            at.scores[chosen],
        )
        if at.residuals is not None:
            if self.residuals is None:
                self.residuals = np.empty((len(self.B), *at.residuals.shape[1:]))
            self.residuals[which] = at.residuals[chosen]


def minimise(engine: Engine, B: Floats, points: Points, guessed: bool) -> Steps[Solved]:
    """Solve at `points` from B, which `guessed` says came from `engine.guess`."""
    if isinstance(engine, GramEngine) and engine.exact:
        return (yield from _least_squares(engine, B, points, guessed))
    solved = Solved(B.copy(), np.full(len(B), np.inf), np.ones(len(B), bool), np.zeros_like(B))
    yield from _iterate(engine, solved, np.arange(len(B)), B, points)
    return solved


def _least_squares(engine: GramEngine, B: Floats, points: Points, guessed: bool) -> Steps[Solved]:
    """The model is the loss, so one step is enough, and any more only refine its rounding."""
    view, terms = engine.view, engine.terms
    at = None if guessed else (yield from view.evaluate(B))
    for _ in range(3):
        if at is not None:
            B = yield from engine.step(B, at, points, points.bound / 2)
        doubted = engine.untrusted
        if doubted.any() and (root := view.square_root()) is not None:
            for point in np.flatnonzero(doubted):
                b = precise.minimise(*root, terms, points.l1[point], points.l2[point], B[point])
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
    return Solved(B, kkt, missed | doubted, at.scores, at.residuals)


# What `_review` remembers of each solution, and what it decides.
_OBJECTIVE, _KKT, _RATE, _STEP, _IDLE, _LEAST = range(6)
_GO_ON, _TOO_FAR, _EXACT, _STUCK = range(4)


@kernel
def _review(
    terms: Floats, B: Floats, last: Floats, scores: Floats, loss: Floats,
    l1: Floats, l2: Floats, bound: Floats, slopes: Floats, memory: Floats,
) -> Ints:  # fmt: skip
    """Judge the step from `last` to B: a good one is copied to `last`, and one too far is halved."""
    verdicts = np.empty(len(B), np.int64)
    measured = measure(terms, B, scores, l1, l2)
    for point in range(len(B)):
        known, kkt, rounding = memory[point], measured[0, point], measured[2, point]
        objective = loss[point] + measured[1, point]
        blur = 1e-13 * abs(objective) + rounding
        first = known[_OBJECTIVE] == np.inf
        known[_IDLE] += 1
        if not first and not (objective <= known[_OBJECTIVE] + blur and kkt < np.inf):
            for j in range(B.shape[1]):
                B[point, j] = (3 * last[point, j] + B[point, j]) / 4
            known[_RATE] = 1.0
            verdicts[point] = _TOO_FAR if known[_IDLE] < 4 * _PATIENCE else _STUCK
            continue
        step, largest = 0.0, 0.0
        for j in range(B.shape[1]):
            moved, size = abs(B[point, j] - last[point, j]), abs(B[point, j]) * slopes[j]
            step, largest = moved if moved > step else step, size if size > largest else largest
            last[point, j] = B[point, j]
        if objective < known[_OBJECTIVE] - blur or kkt < 0.9 * known[_LEAST]:
            known[_IDLE] = 0
        rate = kkt / known[_KKT]
        known[_OBJECTIVE], known[_KKT], known[_LEAST] = objective, kkt, min(kkt, known[_LEAST])
        known[_RATE], known[_STEP] = rate, step
        # If each step is `rate` times the one before, this much of the way is left.
        left = np.inf if first else step * min(rate, 0.99) / (1 - min(rate, 0.99))
        close = left <= _COEFFICIENT_TOL * max(largest, 1e-4) * max(1.0, 1e7 * bound[point])
        if kkt <= rounding / 10 or (kkt <= max(bound[point], rounding) and close):
            verdicts[point] = _EXACT
        else:
            verdicts[point] = _GO_ON if known[_IDLE] < _PATIENCE and kkt < np.inf else _STUCK
    return verdicts


STATS = {"it": 0, "lanes": 0, "split": 0}


def _iterate(engine: Engine, solved: Solved, live: Ints, B: Floats, points: Points) -> Steps[None]:
    view, last = engine.view, B.copy()
    slopes = (view.variables % (view.p + 1) < view.p).astype(np.float64)
    memory = np.zeros((len(B), 6))
    memory[:, [_OBJECTIVE, _KKT, _LEAST]] = np.inf
    for iteration in range(2000):
        at = yield from view.evaluate(B)
        STATS["it"] += 1
        STATS["lanes"] += len(B)
        arguments = points.l1, points.l2, points.bound, slopes, memory
        verdicts = _review(engine.terms, B, last, at.scores, at.loss, *arguments)
        unpenalised = not points.position[0]
        if unpenalised and not view.quadratic:
            _refuse_separation(memory[0], B[0])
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
                    yield from _iterate(engine, solved, live[half], last[half].copy(), points[half])
                return
            if len(B) == 1 and (rate > 0.15 or unpenalised) and verdicts[0] == _GO_ON:
                yield from engine.refresh(B[0], None if at.eta is None else at.eta[0])
        tol = np.maximum(points.bound / 4, engine.forcing * memory[:, _KKT])
        if not verdicts.any():
            B = yield from engine.step(B, at, points, tol)
        elif (good := verdicts == _GO_ON).any():
            B[good] = yield from engine.step(B[good], at[good], points[good], tol[good])
    at = yield from view.evaluate(last)
    solved.record(live, slice(None), last, memory[:, _KKT], at)


def _refuse_separation(known: Floats, b: Floats) -> None:
    """Near a true minimum, Newton's steps shrink fast. Towards infinity they keep their length."""
    if known[_KKT] < 1e-10 and 0.1 < known[_RATE] < 1 and known[_STEP] > 1e-4 * np.abs(b).max():
        raise SeparationError(
            "the data are separated: columns that have no penalty predict some rows perfectly "
            "(a class, or counts of zero), so their coefficients have no finite optimum; "
            "use a lambda above 0, and give those columns a positive penalty_factor"
        )

"""The one Newton loop: improve a batch of solutions on a working set until each is exact."""

from copy import copy
from dataclasses import dataclass

import numpy as np

from riata.arrays import Bools, Floats, Ints
from riata.solver import dependence, precise, steps
from riata.solver.engine import Engine, GramEngine, History, Points
from riata.solver.optimality import measure
from riata.solver.problem import Steps
from riata.solver.rows import RowView
from riata.solver.separation import refuse_separation
from riata.solver.view import Evaluation, View

_MOST_ITERATIONS = 2000


@dataclass
class Solved:
    B: Floats
    kkt: Floats
    missed: Bools
    at: Evaluation

    def enter(self, which: Ints, again: "Solved") -> None:
        """Replace some of the solutions. Their scores, which are of a working set, go stale."""
        self.B[which], self.kkt[which], self.missed[which] = again.B, again.kkt, again.missed
        self.at.loss[which] = again.at.loss
        if self.at.residuals is not None:
            self.at.residuals[which] = again.at.residuals


def minimise(engine: Engine, start: Floats | History, points: Points) -> Steps[Solved]:
    """Solve at `points`, from a start for each or from a guess that follows a history."""
    B = (yield from engine.guess(start, points)) if isinstance(start, History) else start.copy()
    if engine.exact:
        return (yield from _least_squares(engine, B, points, isinstance(start, History)))
    solved = yield from _iterate(engine, B, start, points)
    if not points.position[0] and not engine.view.quadratic:
        yield from refuse_separation(engine.view, engine.terms, solved.B[0])
    if isinstance(engine, GramEngine) and dependence.may_be_unshared(engine, points):
        yield from _share_weight(engine, solved, points)
    return solved


def _iterate(engine: Engine, B: Floats, start: Floats | History, points: Points) -> Steps[Solved]:
    """Run the loop from B, on a thread for each run of points that the engine sets `apart`."""
    blank = Evaluation(np.zeros(len(B)), np.zeros_like(B))
    solved = Solved(B.copy(), np.full(len(B), np.inf), np.ones(len(B), bool), blank)
    view, runs, every = engine.view, engine.apart(len(B)), np.arange(len(B))
    if isinstance(view, RowView):
        blank.residuals = np.empty((len(B), view.outputs, view.n))
    engines = [engine, *(copy(engine) for _ in runs[1:])]
    loops = [
        _Loop(own, solved, every[run], B[run], points[run])
        for own, run in zip(engines, runs, strict=True)
    ]
    if isinstance(start, History):
        for loop in loops:
            loop.must_beat(start)
    if isinstance(view, RowView) and len(loops) > 1:
        workers = view.source.workers
        workers.map(lambda loop: all(not workers.failed for _ in loop.run()), loops)
    else:
        yield from loops[0].run()
    return solved


def _share_weight(engine: GramEngine, solved: Solved, points: Points) -> Steps[None]:
    """Replace solutions by `dependence.shared` ones, where those are still exact."""
    B = yield from dependence.shared(engine, solved.B)
    at = yield from engine.view.evaluate(B)
    kkt, _, rounding = measure(engine.terms, B, at.scores, points.l1, points.l2)
    # Columns that are only nearly dependent show themselves by a violation.
    good = np.flatnonzero(kkt <= np.maximum(points.bound, rounding))
    residuals = None if at.residuals is None else at.residuals[good]
    at = Evaluation(at.loss[good], at.scores[good], None, residuals)
    solved.enter(good, Solved(B[good], kkt[good], solved.missed[good], at))


def _least_squares(engine: Engine, B: Floats, points: Points, stepped: bool) -> Steps[Solved]:
    """The model is the loss, so one step is enough, and any more only refine its rounding."""
    view, terms = engine.view, engine.terms
    at = None if stepped else (yield from view.evaluate(B))
    for _ in range(3):
        if at is not None:
            B = yield from engine.step(B, at, points, points.bound / 2)
        doubted = engine.untrusted
        root = view.square_root() if isinstance(engine, GramEngine) and doubted.any() else None
        if root is not None:
            yield from _redo_precisely(view, root, terms, B, points, doubted)
        at = yield from view.evaluate(B)
        kkt, _, rounding = measure(terms, B, at.scores, points.l1, points.l2)
        missed = ~(kkt <= np.maximum(points.bound, rounding))
        if root is not None or not missed.any():
            break
    assert at is not None
    return Solved(B, kkt, missed | doubted, at)


def _redo_precisely(
    view: View,
    root: tuple[Floats, Floats],
    terms: Floats,
    B: Floats,
    points: Points,
    doubted: Bools,
) -> Steps[None]:
    columns, scaling = view.variables, view.scaling
    noise = float(np.abs(scaling.centres[columns] / scaling.scales[columns]).max())
    for point in np.flatnonzero(doubted):
        b = precise.minimise(*root, terms, points.l1[point], points.l2[point], B[point], noise)
        if b is not None:
            B[point], doubted[point] = b, False
        yield None


class _Loop:
    """Proximal Newton on rows `live` of `solved`. B is on trial; `last` is the best accepted."""

    def __init__(
        self, engine: Engine, solved: Solved, live: Ints, B: Floats, points: Points
    ) -> None:
        self.engine, self.solved, self.live, self.points = engine, solved, live, points
        self.B, self.last, self.memory = B, B.copy(), np.zeros((len(B), 6))
        self.memory[:, [steps.OBJECTIVE, steps.KKT, steps.LEAST]] = np.inf
        self.borrowed = len(B) > 1 and not engine.own_curvature  # the middle solution's Hessian
        # With a Hessian not its own, a solution converges linearly: that can be extrapolated.
        linear = engine.takes_turns if engine.own_curvature else points.position[0] > 0
        self.learned = np.zeros(len(solved.B), np.int64)
        self.secants = (
            np.empty((len(solved.B), steps.SECANTS + 1, 2, B.shape[1])) if linear else None
        )

    def must_beat(self, history: History) -> None:
        """A guess that is worse than the solution before it gives way to that solution."""
        self.last[:], points = history.B[1], self.points
        penalties = measure(self.engine.terms, self.last, self.last, points.l1, points.l2)[1]
        self.memory[:, steps.OBJECTIVE] = history.loss + penalties

    def run(self) -> Steps[None]:
        engine, view = self.engine, self.engine.view
        slopes = (view.variables % (view.p + 1) < view.p).astype(np.float64)
        logistic = view.family.name == "binomial"
        for iteration in range(_MOST_ITERATIONS):
            at, points = (yield from view.evaluate(self.B)), self.points
            verdicts = steps.review(
                engine.terms, self.B, self.last, at.scores, at.loss,
                points.l1, points.l2, points.bound, slopes, self.memory, engine.pivot, logistic,
            )  # fmt: skip
            if steps.STUCK in (listed := verdicts.tolist()) or steps.EXACT in listed:
                going = verdicts < steps.EXACT
                self._record(~going, at, verdicts == steps.STUCK)
                if not going.any():
                    return
                self.live, self.B, self.last = self.live[going], self.B[going], self.last[going]
                self.memory, self.points = self.memory[going], points[going]
                at, verdicts = at[going], verdicts[going]
            if engine.allowance < 0:
                break
            if not engine.own_curvature:
                rate = self.memory[:, steps.RATE].max()
                if len(self.B) > 1 and rate > 0.4 and iteration > 1:
                    return (yield from self._in_halves())
                slow = rate > 0.15 or not points.position[0]
                if len(self.B) == 1 and slow and verdicts[0] == steps.GO_ON:
                    yield from engine.refresh(self.B[0], None if at.eta is None else at.eta[0])
                    self.learned[:], self.borrowed = 0, False
            yield from self._step(at, verdicts, iteration == 0)
        every = np.ones(len(self.B), bool)
        self._record(every, (yield from view.evaluate(self.last)), every)

    def _record(self, ended: Bools, at: Evaluation, missed: Bools) -> None:
        solved, which = self.solved, self.live[ended]
        solved.B[which], solved.kkt[which] = self.last[ended], self.memory[ended, steps.KKT]
        solved.at.loss[which], solved.at.scores[which] = at.loss[ended], at.scores[ended]
        solved.missed[which] = missed[ended]
        if at.residuals is not None and solved.at.residuals is not None:
            solved.at.residuals[which] = at.residuals[ended]

    def _in_halves(self) -> Steps[None]:
        """The solutions are too far apart to share a Hessian."""
        for half in slice(len(self.B) // 2), slice(len(self.B) // 2, None):
            B = self.last[half]
            yield from self.engine.refresh(B[len(B) // 2], None)
            yield from _Loop(self.engine, self.solved, self.live[half], B, self.points[half]).run()

    def _step(self, at: Evaluation, verdicts: Ints, first: bool) -> Steps[None]:
        engine, points, kkt = self.engine, self.points, self.memory[:, steps.KKT]
        tol = np.maximum(np.minimum(points.bound / 4, kkt / 30), engine.forcing * kkt)
        if self.borrowed and at.eta is not None:
            # Scaling the Hessian to each solution's mean curvature is dividing all else by it.
            if first:
                self.memory[:, steps.BEND] = _bends(engine.view, at.eta)
            bends = self.memory[:, steps.BEND]
            points, tol = Points(points.l1 / bends, points.l2 / bends, tol), tol / bends
            at.scores /= bends[:, None]
        if steps.TOO_FAR not in verdicts.tolist():
            self.B = yield from engine.step(self.B, at, points, tol)
        elif (good := verdicts == steps.GO_ON).any():
            self.B[good] = yield from engine.step(self.B[good], at[good], points[good], tol[good])
        if self.secants is not None:
            steps.accelerate(
                engine.terms, self.B, self.last, verdicts, self.live, self.secants, self.learned
            )
        if not engine.view.quadratic:
            steps.shorten(self.B, self.last)


def _bends(view: View, eta: Floats) -> Floats:
    """Each solution's mean curvature over the middle one's."""
    assert isinstance(view, RowView)
    diagonal, coupling = view.family.curvature(eta)
    bends: Floats = (diagonal if coupling is None else diagonal - coupling**2).sum(
        axis=1
    ) @ view.weights
    return np.clip(bends / float(bends[len(bends) // 2]), 0.2, 5.0)

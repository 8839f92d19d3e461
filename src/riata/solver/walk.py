"""The state that one batch of a path hands to the next: working set, engine and last solutions."""

import numpy as np

from riata.arrays import Array, Floats, Ints
from riata.solver import strategy
from riata.solver.engine import Engine, GramEngine, History, Points
from riata.solver.newton import Solved, minimise
from riata.solver.optimality import LASSO, LOWER, UPPER
from riata.solver.problem import Fits, Problem, Steps, to_solver_units
from riata.solver.rows import RowView
from riata.solver.screening import SINGLE_ROUNDING, Screen, arranged, moved, strongest
from riata.solver.view import View

_NULL_BOUND = 1e-12  # the grid is laid out from the null model's scores
_SHORT_BATCH = 10  # a crowded forecast shortens no batch below this
_TREND = 3  # the path's direction is taken over this many steps


class Walk:
    """Start with `begin` or `resume`; then `prepare` and `advance` each batch in turn."""

    null: Solved
    scores: Array  # when screening, of all variables at the two solutions in `history`

    def __init__(self, view: View, problem: Problem) -> None:
        self.view, self.penalty, self.likely = view, problem.penalty, problem.likely
        self.screen: Screen | None = None
        if isinstance(view, RowView) and strategy.screens(view, problem):
            self.screen = Screen(view, self.penalty)
            self.unavoidable = self._variables_of(self.penalty.unavoidable(view.scaling))
        self.engine: Engine = GramEngine(view)
        self.failures: list[type[Engine]] = []
        self.reach = 100  # how far ahead the forecasts have lately been good, in points
        self.top = np.inf  # the least l1 at which no penalised variable moves, once it is known
        self._work_on(self.unavoidable if self.screen else self._everything())
        nearest_zero = np.minimum(np.maximum(self.terms[LOWER], 0.0), self.terms[UPPER])
        self.history = History(np.array([nearest_zero, nearest_zero]), np.zeros(2))

    def _variables_of(self, columns: Ints) -> Ints:
        """Every output's coefficient on these columns, and the intercepts, in order."""
        view, width = self.view, self.view.p + 1
        if view.outputs == 1 and not view.intercepts:
            return columns
        every: Ints = np.add.outer(np.arange(view.outputs) * width, np.append(columns, view.p))
        return every[(every % width < view.p) | (every < view.intercepts * width)]

    def _everything(self) -> Ints:
        return self._variables_of(self.penalty.eligible(self.view.scaling).nonzero()[0])

    def _work_on(self, variables: Ints) -> None:
        self.variables = variables
        self.view.restrict(variables)
        self.terms = self.penalty.terms(variables, self.view.scaling)

    def _change_to(self, variables: Ints) -> None:
        earlier, history = self.variables, self.history
        if variables is not earlier:
            self._work_on(variables)
            history.B = self._moved(history.B, earlier)

    def _moved(self, B: Floats, earlier: Ints) -> Floats:
        """B, given on the variables `earlier`, on the working set instead."""
        return moved(B, earlier, self.variables, self.view.outputs * (self.view.p + 1))

    def _minimise(self, terms: Floats, start: Floats | History, points: Points) -> Steps[Solved]:
        """Solve on the working set with the cheapest engine; if that fails, with the next."""
        latest = start.B[1] if isinstance(start, History) else start[-1]
        costs = strategy.engines(self.view, terms, points, int(np.count_nonzero(latest)))
        others = sorted(costs, key=lambda kind: costs[kind] * 3 ** self.failures.count(kind))
        while True:
            kind = others.pop(0)
            self.engine = self.engine if type(self.engine) is kind else kind(self.view)
            # An iterative engine may crawl: allow it a few times the cost of the next best.
            self.engine.allowance = 3 * costs[others[0]] if others else np.inf
            self.engine.use(terms)
            solved = yield from minimise(self.engine, start, points)
            if not others or kind is GramEngine or not solved.missed.any():
                return solved
            self.failures.append(kind)
            start = solved.B

    def begin(self) -> Steps[None]:
        """Fit the null model, in which only what has no penalty may move, and find `top`."""
        view, terms, B = self.view, self.terms, self.history.B[:1]
        if view.intercepts:
            B[0, self.variables % (view.p + 1) == view.p] = view.null_intercepts()
        penalised = terms[LASSO] > 0
        if penalised.all():
            self.null = Solved(B, np.zeros(1), np.zeros(1, bool), (yield from view.evaluate(B)))
        else:
            pinned = terms.copy()
            pinned[LOWER:, penalised] = B[0, penalised]
            points = Points(np.zeros(1), np.zeros(1), np.full(1, _NULL_BOUND))
            self.null = yield from self._minimise(pinned, B, points)
        at, self.top = self.null.at, 0.0
        if penalised.any():
            b, scores = self.null.B[0], at.scores[0]
            up, down = (b >= 0) & (b < terms[UPPER]), (b <= 0) & (b > terms[LOWER])
            pulls = np.maximum(scores * up, -scores * down)[penalised]
            self.top = float((pulls / terms[LASSO, penalised]).max(initial=0.0))
        if self.screen:
            assert at.residuals is not None
            rough = yield from self.screen.scores(at)
            self.top = max(self.top, self.screen.hardest(rough, at.residuals))
            self.scores = rough.repeat(2, axis=0)
        self.history = History(self.null.B.repeat(2, axis=0), np.array([self.top] * 2), at.loss[0])

    def resume(self, start: Fits) -> Steps[None]:
        """Start from a known solution."""
        variables, values = to_solver_units(start, self.view.scaling, self.view.intercepts)
        if self.screen:
            self._change_to(np.union1d(self.unavoidable, variables))
        B = np.clip(self._moved(values[None], variables), self.terms[LOWER], self.terms[UPPER])
        at = yield from self.view.evaluate(B)
        self.history = History(B.repeat(2, axis=0), np.zeros(2), at.loss[0])
        if self.screen:
            self.scores = (yield from self.screen.scores(at)).repeat(2, axis=0)

    def prepare(self, points: Points) -> int:
        """Decide how many of the coming points make the next batch, and choose its working set."""
        screen, history = self.screen, self.history
        active = int(np.count_nonzero(history.B[1]))
        size = strategy.batch_size(self.engine, points, active, screened=bool(screen))
        size = size if self.engine.own_curvature else min(size, self.reach)
        if not screen:
            return min(size, len(points))
        held = (history.B[0] != 0) | (history.B[1] != 0)
        held[self.engine.members] = True
        needed = np.concatenate([self.variables[held], self.unavoidable])
        if points.l1[0] == 0 and (points.l2[0] > 0 or self.view.p < screen.view.n):
            more = self._everything()
        elif self.likely is not None:
            usable = self.penalty.eligible(self.view.scaling)[self.likely]
            more, size = self.likely[usable], min(len(points), 100)
        else:
            most = strategy.most_new(screen.view, len(needed))
            leads = history.lead(points.position[:size])
            while True:
                l1 = points.l1[size - 1]
                shrink = l1 / points.l1[0] if l1 else 1.0
                lead = leads[size - 1]
                if self.engine.own_curvature:  # spare columns cost little, and a miss a whole batch
                    lead, shrink = 0.75 * lead, shrink**0.9
                priority, count = screen.forecast(self.scores, lead, l1, shrink, needed)
                wanted = strategy.with_margin(count, len(needed))
                if wanted <= most or size <= _SHORT_BATCH or self.engine.own_curvature:
                    break
                size = max(2 * size // 3, _SHORT_BATCH)
            more = strongest(priority, min(wanted, most))
        self._change_to(arranged(self.variables, needed, more, screen.view))
        return size

    def advance(self, points: Points, checked: bool) -> Steps[Solved]:
        """Solve at the next points. Unless they are `checked`, other columns may still pull."""
        solved = yield from self._minimise(self.terms, self.history, points)
        kept = np.array([max(len(points) - 1 - _TREND, 0), len(points) - 1])
        if self.screen:
            scores = yield from self.screen.scores(solved.at)
            latest, self.scores = self.scores[1], scores.take(kept, axis=0)
            if len(points) == 1:
                self.scores[0] = latest
            pending, self.reach = np.arange(len(points) if checked else 0), self.reach * 4 // 3 + 1
            while len(pending := self._widen(self.screen, scores, solved, points, pending)):
                del scores  # they are part of an array that all folds share
                if self.view.quadratic and len(pending) > 1 and len(self.variables) > 500:
                    self.reach = max(len(points) // 2, 3)
                again = yield from self._minimise(self.terms, solved.B[pending], points[pending])
                solved.enter(pending, again)
                scores = yield from self.screen.scores(again.at)
        B, position = solved.B.take(kept, axis=0), points.position[kept]
        residuals = None if solved.at.residuals is None else solved.at.residuals.take(kept, axis=0)
        if len(points) == 1:
            B[0], position[0], residuals = self.history.B[1], self.history.position[1], None
        self.history = History(B, position, solved.at.loss[-1], residuals)
        return solved

    def _widen(
        self, screen: Screen, scores: Array, solved: Solved, points: Points, pending: Ints
    ) -> Ints:
        """Take in the columns that are pulled at the `pending` points; return those points."""
        if not len(pending):
            return pending
        allowed = points.l1[pending] * (1 - SINGLE_ROUNDING)
        if points.l1[-1] == 0 and self.view.quadratic:  # a perfect fit leaves only rounding to pull
            allowed[(allowed == 0) & (solved.at.loss[pending] < 1e-24)] = np.inf
        assert solved.at.residuals is not None
        failed, excess = screen.check(scores, solved.at.residuals.take(pending, axis=0), allowed)
        if excess is not None:
            earlier = self.variables
            more = strongest(excess, strategy.most_new(screen.view, len(earlier)))
            self._change_to(arranged(earlier, earlier, more, screen.view))
            solved.B = self._moved(solved.B, earlier)
        return pending[failed]

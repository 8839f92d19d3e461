"""Follows one problem along its penalties, a batch of points at a time."""

from collections.abc import Callable

import numpy as np

from riata.arrays import Array, Bools, Floats, Ints
from riata.solver import strategy
from riata.solver.engine import Engine, GramEngine, History, Points
from riata.solver.newton import Solved, minimise
from riata.solver.optimality import LASSO, LOWER, ROUNDING, UPPER
from riata.solver.problem import Fits, Problem, Steps, to_solver_units, to_user_units
from riata.solver.rows import RowView
from riata.solver.screening import Screen, strongest
from riata.solver.view import View

_TIGHTEST = 1e-11
_LONGEST_STRIDE = 0.5  # the least ratio of one l1 to the last, without a stepping stone between
STATS = {"retries": 0, "batches": 0, "m": []}
TUNE = {"batch": 10}


class Walk:
    """The state that one batch hands to the next."""

    def __init__(self, view: View, problem: Problem) -> None:
        self.view, self.problem, self.penalty = view, problem, problem.penalty
        width, eligible = view.p + 1, np.flatnonzero(self.penalty.eligible(view.scaling))
        firsts = np.arange(view.outputs)[:, None] * width
        self.intercepts = firsts[: view.intercepts, 0] + view.p
        self.unavoidable = self._joined((firsts + self.penalty.unavoidable(view.scaling)).ravel())
        self.screen: Screen | None = None
        if isinstance(view, RowView) and strategy.screens(view, view.outputs * len(eligible)):
            self.screen = Screen(view, self.penalty)
        self.engine: Engine = GramEngine(view)
        self.variables = np.empty(0, np.int64)
        self.history = History(np.empty((2, 0)), np.full(2, np.inf))
        self.scores: Array = np.empty((2, 0))  # of all variables, at the two solutions in history
        self.top = np.inf  # the least l1 at which no penalised variable moves
        self._restrict(
            self.unavoidable if self.screen else self._joined((firsts + eligible).ravel())
        )

    def _joined(self, slopes: Ints) -> Ints:
        return (
            np.sort(np.concatenate([slopes, self.intercepts])) if len(self.intercepts) else slopes
        )

    def _restrict(self, variables: Ints, kind: type[Engine] | None = None) -> None:
        self.history = History(
            _moved(self.history.B, self.variables, variables), self.history.position
        )
        self.variables = variables
        self.view.restrict(variables)
        self.terms = self.penalty.terms(variables, self.view.scaling)
        kind = kind or strategy.engine_kind(self.view)
        self.engine = self.engine if type(self.engine) is kind else kind(self.view)
        self.engine.use(self.terms)

    def begin(self) -> Steps[None]:
        """Start from the null model, in which only what has no penalty is fitted, and find `top`."""
        view, terms = self.view, self.terms
        B = np.minimum(np.maximum(terms[LOWER], 0.0), terms[UPPER])[None]
        B[0, self.variables.searchsorted(self.intercepts)] = view.null_intercepts()
        penalised = terms[LASSO] > 0
        if penalised.all():
            at = yield from view.evaluate(B)
            self.null = Solved(B, np.zeros(1), np.zeros(1, bool), at.scores, at.residuals)
        else:
            pinned = terms.copy()
            pinned[LOWER:, penalised] = B[0, penalised]
            self.engine.use(pinned)
            points = Points(np.zeros(1), np.zeros(1), np.full(1, _TIGHTEST / 10))
            self.null = yield from minimise(self.engine, B, points, guessed=False)
            self.engine.use(terms)
        b, scores = self.null.B[0], self.null.scores[0]
        up, down = (b >= 0) & (b < terms[UPPER]), (b <= 0) & (b > terms[LOWER])
        pulls = np.maximum(scores * up, -scores * down)[penalised]
        self.top = float((pulls / terms[LASSO, penalised]).max(initial=0.0))
        if self.screen:
            assert self.null.residuals is not None
            check = yield from self.screen.check(self.null.residuals, 0.0)
            self.top, self.scores = max(self.top, check.strongest[0]), check.scores[[0, 0]]
        self.history = History(self.null.B[[0, 0]], np.full(2, self.top))

    def resume(self, start: Fits) -> Steps[None]:
        """Start from a known solution."""
        variables, values = to_solver_units(start, self.view.scaling, self.view.intercepts)
        if self.screen:
            self._restrict(np.union1d(self.unavoidable, variables))
        B = np.clip(
            _moved(values[None], variables, self.variables), self.terms[LOWER], self.terms[UPPER]
        )
        self.history = History(B[[0, 0]], np.zeros(2))
        if self.screen:
            residuals = (yield from self.view.evaluate(B)).residuals
            assert residuals is not None
            self.scores = (yield from self.screen.check(residuals, 0.0)).scores[[0, 0]]

    def points(self) -> tuple[Points, Bools]:
        """The problem's points with stepping stones across long gaps, and which are its own."""
        problem, scaling = self.problem, self.view.scaling
        l1 = problem.l1 / scaling.response
        l2 = problem.actual_l2(scaling) * (scaling.unit / scaling.response)
        # The bound must stay well below the least penalty that it is judged against.
        least = 1.0 if self.penalty.standardize else 1 / max(scaling.scales.max(), 1e-100)
        if self.penalty.factors is not None:
            least *= self.penalty.factors.min(initial=1.0, where=self.penalty.factors > 0)
        bound = np.minimum(np.maximum(1e-3 * least * (l1 + l2 * least), _TIGHTEST), problem.tol)
        own = np.ones(len(l1), bool)
        if len(self.variables) > 60 or self.screen:
            before = np.minimum(
                np.concatenate([[self.top if self.top < np.inf else 0], l1[:-1]]), self.top
            )
            for gap in np.flatnonzero(l1 < before * _LONGEST_STRIDE)[::-1]:
                if l1[gap] > 0 or l2[gap] == 0:
                    stones = before[gap] * _LONGEST_STRIDE ** np.arange(1, 14)
                    stones = stones[stones > 1.2 * l1[gap]]
                    place = np.full(len(stones), gap)
                    l1, l2 = np.insert(l1, place, stones), np.insert(l2, place, l2[gap])
                    bound, own = (
                        np.insert(bound, place, 1e-2 * stones),
                        np.insert(own, place, False),
                    )
        return Points(l1, l2, bound), own

    def batch_size(self, points: Points) -> int:
        view = self.view
        if view.quadratic and not self.screen and isinstance(self.engine, GramEngine):
            return 100 if len(self.variables) < 200 else 10
        if points.position[0] == 0 and not view.quadratic:
            return 1
        most, span = (16, 0.2) if self.engine.own_curvature else (TUNE["batch"], 0.35)
        return max(1, int(np.count_nonzero(points.position[:most] > span * points.position[0])))

    def advance(self, points: Points, exact: bool) -> Steps[Solved]:
        """Solve at the next points. If they need not be `exact`, other columns may still pull."""
        screen, history = self.screen, self.history
        if screen:
            needed = self.variables[history.B.any(axis=0)]
            spare = self.variables[:0]
            if isinstance(self.engine, GramEngine) and self.engine.exact:
                needed, spare = np.concatenate([needed, self.engine.members]), self.variables
            needed = np.unique(np.concatenate([needed, self.unavoidable]))
            if points.l1[0] == 0 and (points.l2[0] > 0 or self.view.p < screen.view.n):
                eligible = np.append(self.penalty.eligible(self.view.scaling), False)
                chosen = np.union1d(needed, np.flatnonzero(np.tile(eligible, self.view.outputs)))
            else:
                lead = float(history.lead(points.position[-1:])[0])
                chosen = screen.choose(self.scores, lead, points, needed, spare)
            if not np.array_equal(chosen, self.variables):
                self._restrict(chosen)
        STATS["batches"] += 1
        B = yield from self.engine.guess(self.history, points)
        solved = yield from minimise(self.engine, B, points, guessed=True)
        remembered = [max(len(points) - 4, 0), len(points) - 1]
        if screen:
            scores = yield from self._widen(screen, solved, points, exact, remembered)
            self.scores = scores if len(points) > 1 else np.array([self.scores[1], scores[1]])
        B, position = solved.B[remembered], points.position[remembered]
        if len(points) == 1:
            B[0], position[0] = self.history.B[1], self.history.position[1]
        self.history = History(B, position)
        STATS["m"].append((len(self.variables), int(np.count_nonzero(B[1]))))
        return solved

    def _widen(
        self, screen: Screen, solved: Solved, points: Points, exact: bool, remembered: list[int]
    ) -> Steps[Array]:
        """Check all other columns, and solve again with those that are pulled, until none is."""
        pending, residuals, kept = np.arange(len(points)), solved.residuals, {}
        while True:
            assert residuals is not None
            l1 = points.l1[pending]
            check = yield from screen.check(residuals, float(l1[-1]))
            kept |= {
                at: check.scores[row] for row, at in enumerate(pending.tolist()) if at in remembered
            }
            allowed = l1 - check.error + ROUNDING * (1 + np.abs(solved.B[-1]).sum()) * screen.finest
            failed = check.strongest > (allowed if exact else 1.2 * allowed)
            if not failed.any():
                return np.array([kept[at] for at in remembered])
            STATS["retries"] += 1
            # Those that are close will likely follow those that are pulled.
            excess = (check.pulls[failed] - 0.95 * allowed[failed, None]).max(axis=0)
            earlier, pending = self.variables, pending[failed]
            self._restrict(np.union1d(earlier, strongest(excess, max(100, len(earlier)))))
            solved.B = _moved(solved.B, earlier, self.variables)
            again = yield from minimise(
                self.engine, solved.B[pending], points[pending], guessed=False
            )
            solved.B[pending], solved.kkt[pending], residuals = again.B, again.kkt, again.residuals
            solved.missed[pending] = again.missed


def _moved(B: Floats, variables: Ints, others: Ints) -> Floats:
    """B, given on `variables`, on `others` instead."""
    if not len(variables):
        return np.zeros((len(B), len(others)))
    places = variables.searchsorted(others)
    return B.take(places, axis=1, mode="clip") * (variables.take(places, mode="clip") == others)


def largest_penalty(view: View, problem: Problem) -> Steps[float]:
    """The least l1, in the user's units, that keeps every penalised coefficient at rest."""
    walk = Walk(view, problem)
    yield from walk.begin()
    return walk.top * view.scaling.response


def follow(view: View, problem: Problem, report: Callable[[int], None]) -> Steps[Fits]:
    """Solve the problem at all its points, and `report` how many more are done."""
    walk = Walk(view, problem)
    yield from walk.begin() if problem.start is None else walk.resume(problem.start)
    points, own = walk.points()
    pieces, kkt, missed = [], [], []
    done = int(np.count_nonzero(points.l1 >= walk.top * (1 - 1e-12)))
    if nulls := done + problem.with_null:
        first = np.zeros(nulls, np.int64)
        pieces, kkt = [(walk.variables, walk.null.B[first])], [walk.null.kkt[first]]
        missed = [walk.null.missed[first]]
    if done:
        walk.history.position[:] = walk.top + points.l2[done - 1]
    while done < len(points):
        batch = slice(done, done + walk.batch_size(points[done:]))
        solved = yield from walk.advance(points[batch], exact=bool(own[batch].any()))
        wanted, done = own[batch], batch.stop
        pieces.append((walk.variables, solved.B[wanted]))
        kkt.append(solved.kkt[wanted])
        missed.append(solved.missed[wanted])
        report(len(kkt[-1]))
        if problem.max_features is not None:
            columns = np.unique(walk.variables[solved.B[-1] != 0] % (view.p + 1))
            if np.count_nonzero(columns < view.p) > problem.max_features and wanted[-1]:
                break
        yield None
    columns, coefs, intercepts = to_user_units(pieces, view.outputs, view.scaling, problem.penalty)
    violations = np.concatenate(kkt)
    l2 = np.concatenate([[0.0] * problem.with_null, problem.actual_l2(view.scaling)])[: len(coefs)]
    short = np.concatenate(missed) | (violations > problem.tol)
    fits = Fits(columns, coefs, intercepts, violations, short, l2, view.scaling)
    if problem.max_features is not None and (over := fits.sizes > problem.max_features).any():
        return fits[: int(over.argmax())]
    return fits

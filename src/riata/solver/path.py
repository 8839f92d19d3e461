"""Follows one problem along its penalties, a batch of points at a time."""

from collections.abc import Callable

import numpy as np

from riata.arrays import Array, Bools, Floats, Ints
from riata.solver import strategy
from riata.solver.engine import Engine, GramEngine, History, Points
from riata.solver.newton import Solved, minimise
from riata.solver.optimality import LASSO, LOWER, UPPER
from riata.solver.problem import Fits, Problem, Steps, to_solver_units, to_user_units
from riata.solver.rows import RowView
from riata.solver.screening import SINGLE_ROUNDING, Screen, arranged, strongest
from riata.solver.view import View

_SHORT_BATCH = 10  # a crowded forecast shortens no batch below this
_TIGHTEST = 1e-11
_LONGEST_STRIDE = 0.5  # the least ratio of one l1 to the last, without a stepping stone between
STATS = {"retries": 0, "redone": 0, "batches": 0, "m": []}


class Walk:
    """The state that one batch hands to the next."""

    def __init__(self, view: View, problem: Problem) -> None:
        self.view, self.problem, self.penalty = view, problem, problem.penalty
        self.unavoidable = self._variables_of(self.penalty.unavoidable(view.scaling))
        self.eligible = self.penalty.eligible(view.scaling)
        self.screen: Screen | None = None
        if isinstance(view, RowView) and strategy.screens(view, problem):
            self.screen = Screen(view, self.penalty)
        self.engine: Engine = GramEngine(view)
        self.failures: list[type[Engine]] = []
        self.variables = np.empty(0, np.int64)
        self.history = History(np.empty((2, 0)), np.full(2, np.inf))
        self.scores: Array = np.empty((2, 0))  # of all variables, at the two solutions in history
        self.top = np.inf  # the least l1 at which no penalised variable moves
        everything = self.screen is None
        self._restrict(
            self._variables_of(self.eligible.nonzero()[0]) if everything else self.unavoidable
        )

    def _variables_of(self, columns: Ints) -> Ints:
        """Every output's coefficient on these columns, and the intercepts, in order."""
        view = self.view
        if view.outputs == 1 and not view.intercepts:
            return columns
        variables = (
            np.arange(view.outputs)[:, None] * (view.p + 1) + np.append(columns, view.p)
        ).ravel()
        return variables[
            (variables % (view.p + 1) < view.p) | (variables < view.intercepts * (view.p + 1))
        ]

    def _restrict(self, variables: Ints) -> None:
        if variables is not self.variables:
            history = self.history
            B = self._moved(history.B, self.variables, variables)
            self.history, self.variables = History(B, history.position, history.loss), variables
            self.view.restrict(variables)
            self.terms = self.penalty.terms(variables, self.view.scaling)

    def _moved(self, B: Floats, variables: Ints, others: Ints) -> Floats:
        """B, given on `variables`, on `others` instead."""
        if not len(variables):
            return np.zeros((len(B), len(others)))
        places = np.zeros(self.view.outputs * (self.view.p + 1), np.int32)
        places[variables] = np.arange(len(variables))
        places = places[others]
        return B.take(places, axis=1) * (variables[places] == others)

    def _minimise(self, terms: Floats, B: Floats | None, points: Points) -> Steps[Solved]:
        """Solve on the working set from B, or on from the history; if one engine fails, try another."""
        active = int(np.count_nonzero(self.history.B[1] if B is None else B[-1]))
        costs = strategy.engines(self.view, terms, points, active)
        others = sorted(costs, key=lambda kind: costs[kind] * 3 ** self.failures.count(kind))
        while True:
            kind = others.pop(0)
            self.engine = self.engine if type(self.engine) is kind else kind(self.view)
            # An iterative engine may crawl: allow it a few times the cost of the next best.
            self.engine.allowance = 3 * costs[others[0]] if others else np.inf
            self.engine.use(terms)
            solved = yield from minimise(self.engine, self.history if B is None else B, points)
            if not others or kind is GramEngine or not solved.missed.any():
                return solved
            self.failures.append(kind)
            B = solved.B

    def begin(self) -> Steps[None]:
        """Start from the null model, in which only what has no penalty is fitted, and find `top`."""
        view, terms = self.view, self.terms
        B = np.minimum(np.maximum(terms[LOWER], 0.0), terms[UPPER])[None]
        if view.intercepts:
            B[0, self.variables % (view.p + 1) == view.p] = view.null_intercepts()
        penalised = terms[LASSO] > 0
        if penalised.all():
            at = yield from view.evaluate(B)
            self.null = Solved(B, np.zeros(1), np.zeros(1, bool), at)
        else:
            pinned = terms.copy()
            pinned[LOWER:, penalised] = B[0, penalised]
            points = Points(np.zeros(1), np.zeros(1), np.full(1, _TIGHTEST / 10))
            self.null = yield from self._minimise(pinned, B, points)
        self.top = _first_move(terms, self.null.B[0], self.null.at.scores[0])
        if self.screen:
            assert self.null.at.residuals is not None
            (scores,) = yield from self.screen.scores(self.null.at.residuals, exact=True)
            pulls = self.screen.pulls(scores)
            pulls[self.variables] = 0.0
            self.top, self.scores = (
                max(self.top, pulls.max()),
                np.array([scores, scores], np.float32 if self.screen.rough else np.float64),
            )
        self.history = History(
            self.null.B.repeat(2, axis=0), np.array([self.top, self.top]), self.null.at.loss[0]
        )

    def resume(self, start: Fits) -> Steps[None]:
        """Start from a known solution."""
        variables, values = to_solver_units(start, self.view.scaling, self.view.intercepts)
        if self.screen:
            self._restrict(np.union1d(self.unavoidable, variables))
        B = self._moved(values[None], variables, self.variables)
        B = np.clip(B, self.terms[LOWER], self.terms[UPPER])
        at = yield from self.view.evaluate(B)
        self.history = History(B.repeat(2, axis=0), np.zeros(2), at.loss[0])
        if self.screen:
            assert at.residuals is not None
            self.scores = (yield from self.screen.scores(at.residuals)).repeat(2, axis=0)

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
        if self.screen or (len(self.variables) > 60 and self.view.quadratic):
            before = np.concatenate([[self.top if self.top < np.inf else 0], l1[:-1]]).clip(
                max=self.top
            )
            for gap in np.flatnonzero(l1 < before * _LONGEST_STRIDE)[::-1]:
                if l1[gap] > 0 or l2[gap] == 0:
                    stones = before[gap] * strategy.TUNE["stride"] ** np.arange(1, 40)
                    stones = stones[stones > max(1.1 * l1[gap], 1e-4 * before[gap])]
                    place = np.full(len(stones), gap)
                    l1, l2 = np.insert(l1, place, stones), np.insert(l2, place, l2[gap])
                    bound, own = (
                        np.insert(bound, place, 1e-2 * stones),
                        np.insert(own, place, False),
                    )
        return Points(l1, l2, bound), own

    def prepare(self, points: Points) -> int:
        """Decide how many of the coming points make the next batch, and choose its working set."""
        screen, history = self.screen, self.history
        size = strategy.batch_size(
            self.engine, points, np.count_nonzero(history.B[1]), bool(screen)
        )
        if not screen:
            return size
        held = history.B.any(axis=0)
        held[self.engine.members] = True
        needed = np.concatenate([self.variables[held], self.unavoidable])
        if points.l1[0] == 0 and (points.l2[0] > 0 or self.view.p < screen.view.n):
            more = self._variables_of(self.eligible.nonzero()[0])
        else:
            most, leads = (
                strategy.most_new(screen.view, len(needed)),
                history.lead(points.position[:size]),
            )
            while True:
                l1 = points.l1[size - 1]
                shrink = l1 / points.l1[0] if l1 else 1.0
                priority, count = screen.forecast(self.scores, leads[size - 1], l1, shrink, needed)
                wanted = strategy.with_margin(count, len(needed))
                if wanted <= most or size <= _SHORT_BATCH:
                    break
                size = max(2 * size // 3, _SHORT_BATCH)
            more = strongest(priority, min(wanted, most))
        self._restrict(arranged(self.variables, np.concatenate([needed, more]), screen.view))
        return size

    def advance(self, points: Points, exact: bool) -> Steps[Solved]:
        """Solve at the next points. If they need not be `exact`, other columns may still pull."""
        screen = self.screen
        STATS["batches"] += 1
        solved = yield from self._minimise(self.terms, None, points)
        remembered = [max(len(points) - 4, 0), len(points) - 1]
        if screen:
            scores = yield from self._widen(screen, solved, points, exact, remembered)
            self.scores = scores if len(points) > 1 else np.array([self.scores[1], scores[1]])
        B, position = solved.B[remembered], points.position[remembered]
        if len(points) == 1:
            B[0], position[0] = self.history.B[1], self.history.position[1]
        self.history = History(B, position, solved.at.loss[-1])
        STATS["m"].append(
            (
                len(points),
                len(self.variables),
                int(np.count_nonzero(B[1])),
                type(self.engine).__name__[:2],
            )
        )
        return solved

    def _widen(
        self, screen: Screen, solved: Solved, points: Points, exact: bool, remembered: list[int]
    ) -> Steps[Array]:
        """Check all other columns, and solve again with those that are pulled, until none is."""
        pending, residuals, kept = np.arange(len(points)), solved.at.residuals, None
        while True:
            assert residuals is not None
            scores = yield from screen.scores(residuals)
            kept = scores[remembered] if kept is None else kept
            if not exact:
                return kept
            allowed = points.l1[pending] * (1 - SINGLE_ROUNDING)
            if points.l1[-1] == 0:  # an exact fit leaves nothing but rounding to pull
                allowed[(allowed == 0) & (np.abs(residuals).sum(axis=(1, 2)) < 1e-12)] = np.inf
            failed = screen.violations(scores, allowed) > 0
            if not failed.any():
                return kept
            STATS["retries"] += 1
            STATS["redone"] += int(failed.sum())
            # Those that are close will likely follow those that are pulled.
            earlier, pending = self.variables, pending[failed]
            excess = np.zeros(scores.shape[1])
            for point in np.flatnonzero(failed):
                np.maximum(excess, screen.pulls(scores[point]) - 0.97 * allowed[point], out=excess)
            excess[earlier], scores = 0.0, kept  # lets go of the scores, which all folds share
            more = strongest(excess, strategy.most_new(screen.view, len(earlier)))
            self._restrict(arranged(earlier, np.concatenate([earlier, more]), screen.view))
            solved.B = self._moved(solved.B, earlier, self.variables)
            again = yield from self._minimise(self.terms, solved.B[pending], points[pending])
            solved.B[pending], solved.kkt[pending], residuals = (
                again.B,
                again.kkt,
                again.at.residuals,
            )
            solved.missed[pending], solved.at.loss[pending] = again.missed, again.at.loss


def _first_move(terms: Floats, b: Floats, scores: Floats) -> float:
    """The l1 below which some penalised variable moves away from b."""
    up, down = (b >= 0) & (b < terms[UPPER]), (b <= 0) & (b > terms[LOWER])
    penalised = terms[LASSO] > 0
    pulls = np.maximum(scores * up, -scores * down)[penalised]
    return float((pulls / terms[LASSO, penalised]).max(initial=0.0))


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
        # A stepping stone is a batch by itself, so that each widens the working set for the next.
        run = own[done:].argmin() or (len(own) if own[done] else 1)
        batch = slice(done, done + walk.prepare(points[done : done + run]))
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

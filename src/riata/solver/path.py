"""Follows one problem along its penalties, a batch of points at a time."""

from collections.abc import Callable

import numpy as np

from riata.arrays import Bools
from riata.solver import strategy
from riata.solver.engine import Points
from riata.solver.problem import Fits, Problem, Steps, to_user_units
from riata.solver.view import View
from riata.solver.walk import Walk

_TIGHTEST = 1e-11  # the bound follows a tiny penalty down to here
_LONGEST_STRIDE, _STRIDE = 0.5, 0.65  # ratios of one l1 to the last: allowed, and between stones


def largest_penalty(view: View, problem: Problem) -> Steps[float]:
    """The least l1, in the user's units, that keeps every penalised coefficient at rest."""
    walk = Walk(view, problem)
    yield from walk.begin()
    return walk.top * view.scaling.response


def follow(view: View, problem: Problem, report: Callable[[int], None]) -> Steps[Fits]:
    """Solve the problem at all its points, and `report` how many more are done."""
    walk, points = Walk(view, problem), _points(problem, view)
    own = np.ones(len(points), bool)
    # On a few columns, least squares goes straight to any penalty from anywhere.
    gradual = bool(walk.screen) or (view.quadratic and len(walk.variables) > 60)
    if problem.start is not None:
        yield from walk.resume(problem.start)
    elif gradual or problem.with_null or not view.quadratic:
        yield from walk.begin()
    if gradual:
        points, own = _with_stepping_stones(points, walk.top)

    pieces, kkt, missed = [], [], []
    done = int(np.count_nonzero(points.l1 >= walk.top * (1 - 1e-12)))
    if nulls := done + problem.with_null:
        pieces.append((walk.variables, walk.null.B.repeat(nulls, axis=0)))
        kkt.append(walk.null.kkt.repeat(nulls))
        missed.append(walk.null.missed.repeat(nulls))
    if done:
        walk.history.position[:] = walk.top + points.l2[done - 1]
        report(done)
    while done < len(points):
        # A stepping stone is a batch by itself, so that each widens the working set for the next.
        wanted = bool(own[done])
        run = (int(own[done:].argmin()) or len(own)) if wanted else 1
        first, done = done, done + walk.prepare(points[done : done + run])
        solved = yield from walk.advance(points[first:done], checked=wanted)
        if wanted:
            pieces.append((walk.variables, solved.B))
            kkt.append(solved.kkt)
            missed.append(solved.missed)
            report(len(solved.B))
            if problem.max_features is not None:
                columns = np.unique(walk.variables[solved.B[-1] != 0] % (view.p + 1))
                if np.count_nonzero(columns < view.p) > problem.max_features:
                    break
        yield None

    columns, coefs, intercepts = to_user_units(pieces, view.outputs, view.scaling, problem.penalty)
    violations, l2 = np.concatenate(kkt), problem.actual_l2(view.scaling)
    l2 = (np.append(0.0, l2) if problem.with_null else l2)[: len(coefs)]
    short = np.concatenate(missed) | (violations > problem.tol)
    fits = Fits(columns, coefs, intercepts, violations, short, l2, view.scaling)
    if problem.max_features is not None and (over := fits.sizes > problem.max_features).any():
        return fits[: int(over.argmax())]
    return fits


def _points(problem: Problem, view: View) -> Points:
    """The penalties in the solver's units, each with a bound well below its least penalty."""
    scaling, penalty = view.scaling, problem.penalty
    tol = problem.tol / 5000 if strategy.affords_more_digits(view) else problem.tol
    l1 = problem.l1 / scaling.response
    l2 = problem.actual_l2(scaling) * (scaling.unit / scaling.response)
    least = 1.0 if penalty.standardize else 1 / max(scaling.scales.max(), 1e-100)
    if penalty.factors is not None:
        least *= penalty.factors.min(initial=1.0, where=penalty.factors > 0)
    bound = np.maximum(1e-3 * least * (l1 + l2 * least), _TIGHTEST)
    return Points(l1, l2, np.minimum(bound, max(tol, min(problem.tol, _TIGHTEST))))


def _with_stepping_stones(points: Points, top: float) -> tuple[Points, Bools]:
    """The points with roughly solved ones across long gaps in l1, and which are the given ones."""
    l1, l2, bound, own = points.l1, points.l2, points.bound, np.ones(len(points), bool)
    before = np.minimum(np.concatenate([[top if top < np.inf else 0], l1[:-1]]), top)
    for gap in (l1 < before * _LONGEST_STRIDE).nonzero()[0][::-1]:
        if l1[gap] > 0 or l2[gap] == 0:
            stones = before[gap] * _STRIDE ** np.arange(1, 22)
            stones = stones[stones > 1.1 * l1[gap]]
            place = np.full(len(stones), gap)
            l1, l2 = np.insert(l1, place, stones), np.insert(l2, place, l2[gap])
            bound, own = np.insert(bound, place, 1e-2 * stones), np.insert(own, place, False)
    return Points(l1, l2, bound), own

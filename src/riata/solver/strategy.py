"""Every choice between ways of solving, made from estimated costs.

Costs are rough seconds on one core. Only their ratios matter, and a poor choice costs only time.
"""

import numpy as np

from riata.arrays import Floats, Matrix
from riata.design.columns import DenseColumns
from riata.runtime.lanes import LANES
from riata.solver.dual import DualEngine, SpectralEngine
from riata.solver.engine import Engine, GramEngine, Points
from riata.solver.optimality import LOWER, RIDGE, UPPER
from riata.solver.problem import Problem
from riata.solver.rows import RowView
from riata.solver.view import View

_FLOP = 2e-11  # in a matrix product
_CALLS = 2e-4  # the interpreter's share of a batch
_MOST_BYTES = 3 << 30  # for square matrices
FORCE = [None]
TUNE = {"most": 200, "more": 1.5, "plus": 30, "share": 0.15, "c": 5.0, "glm": 10, "span": 0.35}


def prefers_summaries(X: Matrix, family: str, outputs: int, folds: int, solutions: int) -> bool:
    """Whether to work with all columns at once, as opposed to screening them."""
    n, p = X.shape
    if not isinstance(X, np.ndarray) or 8 * p * p * (folds + 8) > _MOST_BYTES:
        return False
    if family == "gaussian":
        # One Gram matrix costs n p^2; checking a solution against all columns, some 30 n p.
        return bool(p <= n and p <= 150 + 30 * solutions and folds <= 20 + n // p)
    return bool(n * p > 1e6 and n > 10 * p and outputs * p <= 1000 and folds <= 100)


def screens(view: View, problem: Problem) -> bool:
    """Whether a working set pays for its bookkeeping. It cannot in ridge, which keeps everything."""
    ridge = not problem.l1.any() and problem.l2.all() and len(problem.l1) > 0
    return view.outputs * view.p > (150 if view.outputs > 1 else 80) and not ridge


def most_new(view: RowView, held: int) -> int:
    """How many variables may join a working set at once: sparse ones cost little."""
    design = view.source.design
    return max(
        TUNE["most"], held * (4 if design.stored < design.shape[0] * design.shape[1] / 10 else 1)
    )


def with_margin(view: RowView, expected: int, held: int) -> int:
    """How many variables to add to a working set, when `expected` are forecast to enter."""
    return int(TUNE["more"] * expected + TUNE["plus"] + TUNE["share"] * held)


def batch_size(engine: Engine, points: Points, active: int, screened: bool) -> int:
    """How many of the coming points to solve together."""
    view, position = engine.view, points.position
    if not view.quadratic:
        most, span = (LANES, 0.2) if engine.own_curvature else (TUNE["glm"], TUNE["span"])
    elif engine.own_curvature:
        most, span = LANES, 0.2
    elif screened and isinstance(view, RowView):
        # Longer batches spread the cost of a check, but need a larger working set at every point.
        check = _CALLS + 4e-10 * view.source.design.stored
        most, span = (
            int(min(max(TUNE["c"] * (check / (4e-6 + 5e-9 * active**2)) ** 0.5, 4), 50)),
            0.09,
        )
    else:
        return 100 if len(view.variables) < 200 or not points.l1[0] else 10
    if isinstance(view, RowView) and view.source.shares_passes:
        most = min(
            most, max(view.n // 20, 8)
        )  # so that all the folds' scores take less room than X
    most = len(position) if len(position) <= 1.25 * most and not engine.own_curvature else most
    return max(1, int(np.count_nonzero(position[:most] > span * position[0])))


def engines(
    view: View, terms: Floats, points: Points, active: int, ruled_out: set[type[Engine]]
) -> list[type[Engine]]:
    """The engines that can solve these points on the view's working set, cheapest first."""
    m, count = terms.shape[1], len(points)
    costs: dict[type[Engine], float] = {}
    ridge = not points.l1[0]
    if ridge and view.quadratic and points.l2[-1] > 0 and m and terms[RIDGE].all():
        dense = not isinstance(view, RowView) or isinstance(view.columns, DenseColumns)
        if (
            (terms[LOWER] == -np.inf).all()
            and (terms[UPPER] == np.inf).all()
            and (dense or m < 1000)
        ):
            costs[SpectralEngine] = 0.0 if count > 4 else 1e9
    if not isinstance(view, RowView) or m <= 60 or (not points.position[0] and m < 5000):
        costs[GramEngine] = 1.0
    else:
        costs |= _costs_on_rows(view, m, m if ridge else max(active, m // 3), points)
    ranked = sorted(costs, key=costs.__getitem__)
    if FORCE[0] and m > 60:
        ranked.sort(key=lambda kind: kind.__name__[:2] != FORCE[0])
    return [kind for kind in ranked if kind not in ruled_out] or ranked[:1]


def _costs_on_rows(view: RowView, m: int, active: int, points: Points) -> dict[type[Engine], float]:
    n, stored, count = view.n, view.columns.stored, len(points)
    dense, costs = isinstance(view.columns, DenseColumns), dict[type[Engine], float]()
    gram = gram_seconds(view, active, count)
    if 16 * m * m < _MOST_BYTES:
        costs[GramEngine] = gram
    size = n * view.outputs
    if dense and points.l2[-1] > 1e-7 and active > size and 24 * size * size < _MOST_BYTES:
        kernel = n * n * active * _FLOP
        each = _CALLS + size**3 * _FLOP + 1e-9 * stored + (kernel if points.l1[0] else 0.0)
        costs[DualEngine] = kernel + count * each * (4 if view.quadratic else 8)
    # Dense columns are more alike than sparse ones, and classes take turns: both need more sweeps.
    sweeps = (300 if view.quadratic else 150) if dense else 60
    descent = (
        -(-count // LANES) * view.outputs * (20 * _CALLS + 1.5e-9 * sweeps * stored * active / m)
    )
    if descent < 30 * gram and gram > 20 * _CALLS:
        from riata.solver.descent import DescentEngine

        costs[DescentEngine] = descent
    return costs


def gram_seconds(view: RowView, active: int, count: int) -> float:
    """The active-set method's cost for `count` points."""
    m, stored = len(view.variables), view.columns.stored
    dense = isinstance(view.columns, DenseColumns)
    matrix = stored * m * _FLOP if dense else 1e-8 * (m * m + stored * stored / view.n)
    if view.quadratic:  # most of the matrix is left from the last batch
        return 0.3 * matrix + active**3 * _FLOP / 2 + 2.5e-9 * count * active * m
    return matrix + active**3 * _FLOP / 2 + 6e-9 * count * active * m

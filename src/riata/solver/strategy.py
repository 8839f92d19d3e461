"""Every choice between ways of solving, made from estimated costs.

Costs are rough seconds on one core. Only their ratios matter, and a poor choice costs only time.
"""

from itertools import pairwise

import numpy as np

from riata.arrays import Floats, Matrix
from riata.design.columns import DenseColumns
from riata.runtime.lanes import FEW_LANES, LANES
from riata.runtime.memory import is_mapped
from riata.solver.conjugate import ConjugateEngine, product_seconds
from riata.solver.descent import ENTRY_SECONDS, DescentEngine
from riata.solver.dual import DualEngine, SpectralEngine
from riata.solver.engine import Engine, GramEngine, Points
from riata.solver.optimality import LOWER, RIDGE, UPPER
from riata.solver.problem import Fits, Problem
from riata.solver.rows import RowView
from riata.solver.summaries import SummarySource
from riata.solver.view import Source, View

_FLOP = 1.5e-11  # in a matrix product
_CALLS = 2e-4  # the interpreter's share of a batch
_MOST_BYTES = 3 << 30  # for square matrices
_CHUNK_CELLS = 1e6
_FEW_VARIABLES = 60  # on which nothing beats the active-set method


def prefers_summaries(X: Matrix, family: str, outputs: int, folds: int, solutions: int) -> bool:
    """Whether to work with all columns at once, as opposed to screening them."""
    n, p = X.shape
    if 8 * p * p * (folds + 8) > _MOST_BYTES:
        return False
    if not isinstance(X, np.ndarray):
        gram = 1.5e-9 * X.nnz**2 / n + folds * (2.5e-8 * p * p + p**3 * _FLOP)
        by_rows = folds * (10 + solutions) * (1e-4 + 1.5e-8 * n + 1.3e-9 * X.nnz)
        return bool(family == "gaussian" and p <= n and gram < by_rows)
    if family == "gaussian":
        # One Gram matrix costs n p^2, and each solution's check about 30 n p. Even a lone
        # solution takes a few dozen checks' worth, for the moments and the way down to it.
        return bool(p <= n and p <= 30 * (35 + solutions) and folds <= 20 + n // p)
    return bool(n * p > _CHUNK_CELLS and n > 10 * p and outputs * p <= 1000 and folds <= 100)


def sketches(X: Matrix) -> bool:
    """Whether a 16-bit copy of X would speed up its checks, and take little room."""
    if not isinstance(X, np.ndarray) or is_mapped(X):
        return False
    room = min(max(X.nbytes // 2, 1 << 26), 1 << 30)
    return X.shape[1] > 500 and 2e5 < 2 * X.size <= room


def segments(source: Source, problem: Problem) -> list[slice]:
    """Parts of a lone path for threads to follow side by side, each from a cold start.

    That pays only where the whole Gram matrix is at hand: otherwise a cold start costs too much.
    """
    count, threads = len(problem.l1), min(source.workers.free, 4)
    if threads == 1 or count < 40 or problem.max_features is not None or not problem.l1[0]:
        return [slice(None)]
    pays = isinstance(source, SummarySource) and source.quadratic and source.p > 500
    # Later points cost more, so later segments are shorter.
    cuts = [round(count * (i / threads) ** 0.55) for i in range(threads + 1)]
    return [slice(*ends) for ends in pairwise(cuts)] if pays else [slice(None)]


def is_steady(fits: Fits, rows: int) -> bool:
    """Whether so few columns come and go that other folds will use nearly the same ones."""
    most = int(fits.sizes.max(initial=0))
    return 0 < most <= 0.6 * rows and len(fits.columns) <= 1.5 * most


def screens(view: View, problem: Problem) -> bool:
    """Whether a working set pays for its bookkeeping. It cannot in ridge, which keeps all."""
    ridge = len(problem.l1) > 0 and not problem.l1[0] and problem.l2[-1] > 0
    return view.outputs * view.p > (150 if view.outputs > 1 else 80) and not ridge


def most_new(view: RowView, held: int) -> int:
    """How many variables may join a working set at once: sparse ones cost little."""
    design = view.source.design
    thin = design.stored < design.shape[0] * design.shape[1] / 10
    return max(400, 8 * held) if thin else max(200, view.n // 3, held)


def affords_more_digits(view: View) -> bool:
    """Whether data are small and tall, so that further Newton steps cost little.

    Such data are solved by rows in memory but by chunks in a stream, and the extra digits make the
    two agree. Larger tall data go by chunks either way, through the very same steps.
    """
    return not view.quadratic and view.n > 5 * view.p and view.n * view.p <= _CHUNK_CELLS


def with_margin(expected: int, held: int) -> int:
    """How many variables to add to a working set, when `expected` are forecast to enter."""
    return int(1.3 * expected + 10 + 0.2 * held)


def batch_size(engine: Engine, points: Points, active: int, screened: bool) -> int:
    """How many of the coming points to solve together."""
    view, position = engine.view, points.position
    most, span = LANES, 0.2  # the last lambda is at least `span` times the first
    if view.quadratic and not screened and not isinstance(engine, DescentEngine | DualEngine):
        return 100 if len(view.variables) < 600 or (not points.l1[0] and engine.exact) else 10
    if isinstance(view, RowView) and not engine.own_curvature:
        # Longer batches spread the cost of a check, but need a larger working set at every point,
        # and fit a shared Hessian less well.
        if view.quadratic:
            design = view.source.design
            check = _CALLS + (1e-10 if design.sketch else 4e-10) * design.stored
            most, span = int(min(max(7 * (check / (3e-6 + 5e-9 * active**2)) ** 0.5, 4), 50)), 0.09
        else:
            most, span = LANES if active < 90 and view.outputs == 1 else 10, 0.3
        most = len(position) if len(position) <= 1.25 * most else most
    if isinstance(view, RowView) and view.source.design.shares_products:
        most = min(most, max(view.n // 20, 8))  # so that all folds' scores take less room than X
    if isinstance(engine, DescentEngine) and len(position) > LANES:
        # Lanes cost the same empty or full: let the short batch come now, while columns are few.
        most = min(most, (len(position) - 1) % LANES + 1)
    return max(1, int(np.count_nonzero(position[:most] > span * position[0])))


def engines(view: View, terms: Floats, points: Points, active: int) -> dict[type[Engine], float]:
    """The engines that can solve these points on the view's working set, with their costs."""
    m, costs = terms.shape[1], dict[type[Engine], float]()
    ridge = not points.l1[0] and points.l2[-1] > 0 and m > 0
    smooth = ridge and terms[LOWER].max() == -np.inf and terms[UPPER].min() == np.inf
    dense = not isinstance(view, RowView) or isinstance(view.columns, DenseColumns)
    if (
        not isinstance(view, RowView)
        or m <= _FEW_VARIABLES
        or (not points.position[0] and m < 5000)
    ):
        costs[GramEngine] = len(points) * m**3 * _FLOP
    else:
        costs = _costs_on_rows(view, m if ridge else max(active, m // 3), points, dense, smooth)
    if smooth and view.quadratic and terms[RIDGE].all() and (dense or m < 1000):
        side = min(m, view.n) if isinstance(view, RowView) and dense else m
        if 24 * side * side < _MOST_BYTES:
            costs[SpectralEngine] = (
                0.0 if len(points) > 4 else (10 * side + m) * side * side * _FLOP
            )
    return costs


def _costs_on_rows(
    view: RowView, active: int, points: Points, dense: bool, smooth: bool
) -> dict[type[Engine], float]:
    m, n, stored, count = len(view.variables), view.n, view.columns.stored, len(points)
    linear, costs = view.quadratic, dict[type[Engine], float]()
    if 16 * m * m < _MOST_BYTES:
        matrix = stored * m * _FLOP if dense else 1e-8 * (m * m + stored * stored / n)
        # A Gram matrix is mostly left from the last batch; a lone solution needs several Hessians.
        afresh = 0.3 if linear else 1.0 if count > 1 else 4.0
        sweeping = (2.5e-9 if linear else 4e-9) * count * active * m
        costs[GramEngine] = afresh * (matrix + active**3 * _FLOP) + sweeping
    size = n * view.outputs
    if dense and points.l2[-1] > 1e-7 and active > size and 24 * size * size < _MOST_BYTES:
        kernel = n * n * active * _FLOP
        each = _CALLS + 2 * size**3 * _FLOP + 1e-9 * stored + (kernel if points.l1[0] else 0.0)
        costs[DualEngine] = kernel + count * each * (4 if linear else 8)
    if smooth:
        costs[ConjugateEngine] = 100 * product_seconds(view, count)
    # Dense columns are more alike than sparse ones, and classes take turns: both need more sweeps.
    sweeps = ((300 if linear else 150) if dense else 60) * (4 if view.outputs > 1 else 1)
    each = 10 * _CALLS * view.outputs + ENTRY_SECONDS * sweeps * (stored + 30 * m) * active / m
    costs[DescentEngine] = -(-count // FEW_LANES) * each
    return costs

"""Every choice between ways of solving, made from estimated costs."""

import numpy as np

from riata.arrays import Matrix
from riata.solver.engine import Engine, GramEngine
from riata.solver.rows import RowView
from riata.solver.view import View

_SUMMARY_BYTES = 3 << 30
FORCE = [None]


def prefers_summaries(X: Matrix, family: str, outputs: int, folds: int, solutions: int) -> bool:
    """Whether to work with all columns at once, as opposed to screening them."""
    n, p = X.shape
    if not isinstance(X, np.ndarray) or 8 * p * p * (folds + 8) > _SUMMARY_BYTES:
        return False
    if family == "gaussian":
        # One Gram matrix costs n p^2; checking a solution against all columns, some 30 n p.
        return bool(p <= n and p <= 150 + 30 * solutions and folds <= 20 + n // p)
    return bool(n * p > 1e6 and n > 10 * p and outputs * p <= 1000 and folds <= 100)


def screens(view: View, variables: int) -> bool:
    """Whether a working set pays for its bookkeeping."""
    return isinstance(view, RowView) and variables > (150 if view.outputs > 1 else 80)


def engine_kind(view: View) -> type[Engine]:
    """The cheaper engine for the view's working set."""
    if not isinstance(view, RowView):
        return GramEngine
    m, n, stored = len(view.variables), view.n, view.columns.stored
    descend = stored < n * m and m > 100 and view.outputs == 1
    if FORCE[0] is not None:
        descend = FORCE[0] and m > 10
    if not descend:
        return GramEngine
    from riata.solver.descent import DescentEngine

    return DescentEngine

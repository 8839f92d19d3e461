"""Refits solutions without the penalty, each on the variables that it keeps."""

from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np

from riata.arrays import Bools, Floats, Ints
from riata.design.chunks import Chunk
from riata.errors import SeparationError
from riata.families import FAMILIES
from riata.methods.fitter import Fitter, adjusted
from riata.methods.options import Options
from riata.solver.basis import Basis
from riata.solver.engine import GramEngine, Points
from riata.solver.newton import Solved, minimise
from riata.solver.optimality import LOWER, measure
from riata.solver.problem import ALL_ROWS, Fits, Scaling, Steps, to_solver_units, to_user_units
from riata.solver.rows import RowSource, RowView
from riata.solver.view import View

Result = TypeVar("Result")
Solution: TypeAlias = tuple[Ints, Floats]  # variables, and their values in the solver's units

# The bound is tight enough to tell a minimum from a slope that only flattens out.
_NO_PENALTY = Points(np.zeros(1), np.zeros(1), np.full(1, 1e-11))
# With terms that charge nothing this is the same problem, but the solver may keep its Hessian.
_NOMINAL_PENALTY = replace(_NO_PENALTY, l1=np.ones(1))
_CERTAIN = 1e-9  # of a row's weighted curvature; at that bound, a separated row has less


def row_view(fitter: Fitter, scaling: Scaling, weights: Floats | None) -> RowView:
    """The rows under these weights, standardised as a fit to them was."""
    data = fitter.data
    rows = Chunk(adjusted(data.X, scaling.adjustment), data.y, weights, data.offset)
    source = RowSource(rows, FAMILIES[data.family], fitter.fit_intercept, fitter.workers)
    return RowView(source, scaling, source.weights(ALL_ROWS))


def refit(view: View, options: Options, fits: Fits, n_rows: int) -> Fits:
    """The refits of `fits`, ending before the first that has no finite optimum or too few rows.

    The view must need no passes over the data. Bounds still hold. Dependent columns share their
    effect in the way that makes the standardised coefficients shortest.
    """
    kept = fits.coefs != 0
    count = int(np.append(kept.sum(axis=2).max(axis=1) >= n_rows, True).argmax())
    changed = np.append(True, (kept[1:] != kept[:-1]).any(axis=(1, 2)))[:count]
    intercepts = np.arange(view.intercepts) * (view.p + 1) + view.p
    starts = [
        to_solver_units(fits[[k]], view.scaling, view.intercepts)
        for k in changed.nonzero()[0].tolist()
    ]
    supports = [np.union1d(variables, intercepts) for variables, _ in starts]
    refitter, pieces, kkt = _Refitter(view, options), [], []
    if view.quadratic and supports:  # one Gram matrix and its factor serve every support
        refitter.restrict(np.unique(np.concatenate(supports)))
    last = None
    for support, start in zip(supports, starts, strict=True):
        if not view.quadratic:
            refitter.restrict(support)
        solved = refitter.solve(support, last, start)
        if solved is None:
            break
        last = view.variables, solved[0]
        pieces.append((view.variables, solved[0][None]))
        kkt.append(solved[1])
    which = np.cumsum(changed) - 1
    which = which[which < len(pieces)]
    columns, coefs, levels = to_user_units(pieces, view.outputs, view.scaling, options.penalty)
    own = fits[: len(which)]
    found = {"coefs": coefs[which], "intercepts": levels[which], "kkt": np.array(kkt)[which]}
    return replace(own, columns=columns, **found)


class _Refitter:
    def __init__(self, view: View, options: Options) -> None:
        self.view, self.options, self.engine = view, options, GramEngine(view)
        self.basis: Basis | None = None

    def restrict(self, variables: Ints) -> None:
        self.view.restrict(variables)
        self.terms, self.basis = self.options.penalty.terms(variables, self.view.scaling), None

    def _placed(self, variables: Ints, values: Floats) -> Floats:
        b = np.zeros(len(self.view.variables))
        known = np.isin(variables, self.view.variables, assume_unique=True)
        b[self.view.variables.searchsorted(variables[known])] = values[known]
        return b

    def _start(self, terms: Floats, last: Solution | None, penalised: Solution) -> Floats:
        """The last refit, unless the penalised solution is better: a variable may have left."""
        if last is not None and self.view.quadratic:
            return last[1].clip(*terms[LOWER:])[None]
        B = np.array([self._placed(*start) for start in (penalised, last) if start is not None])
        B = B.clip(*terms[LOWER:])
        return B[[_finish(self.view.evaluate(B)).loss.argmin()]]

    def _dependent(self, wanted: Bools, b: Floats) -> tuple[Basis, Ints]:
        """A basis of the wanted variables, and the rest of them. The engine is left ready at b."""
        view, m = self.view, len(b)
        _finish(self.engine.refresh(b, None))
        assert self.engine.G is not None
        self.basis = basis = self.basis or Basis(self.engine.G[:m, :m])
        basis.keep(wanted)
        dependent = basis.extend(wanted)
        if len(dependent) and not view.quadratic:  # rows fitted with certainty may hide a column
            basis = Basis(_finish(view.hessian(np.zeros(m), None))[:m, :m])
            dependent = basis.extend(wanted)
        return basis, dependent

    def _minimise(self, B: Floats) -> Solved:
        """Plain Newton steps, and their test for separation, only if the quick way is in doubt."""
        view = self.view
        if not view.quadratic:
            assert isinstance(view, RowView)
            solved = _finish(minimise(self.engine, B, _NOMINAL_PENALTY))
            curvatures = view.family.curvature(view.predictors(B := solved.B))[0] * view.weights
            if not solved.missed[0] and curvatures.min() > _CERTAIN:
                return solved
        return _finish(minimise(self.engine, B, _NO_PENALTY))

    def solve(
        self, support: Ints, last: Solution | None, penalised: Solution
    ) -> tuple[Floats, float] | None:
        """The minimiser on `support`, and its violation."""
        view, engine, terms = self.view, self.engine, self.terms.copy()
        wanted = np.zeros(len(view.variables), bool)
        if not len(support):
            return np.zeros(len(wanted)), 0.0
        wanted[view.variables.searchsorted(support)] = True
        terms[:LOWER] = terms[LOWER:, ~wanted] = 0.0
        B = self._start(terms, last, penalised)
        engine.use(terms)
        basis, dependent = self._dependent(wanted, B[0])
        if len(dependent):
            pinned = terms.copy()
            pinned[LOWER:, dependent] = B[0, dependent]
            engine.use(pinned)
        try:
            solved = self._minimise(B)
        except SeparationError:
            return None
        B, kkt = solved.B, solved.kkt[0]
        if len(dependent):
            B = _shortest(basis, dependent, B[0]).clip(*terms[LOWER:])[None]
            scores = _finish(view.evaluate(B)).scores
            kkt = measure(terms, B, scores, _NO_PENALTY.l1, _NO_PENALTY.l2)[0, 0]
        return None if solved.missed[0] or not kkt <= self.options.tol else (B[0], float(kkt))


def _shortest(basis: Basis, dependent: Ints, b: Floats) -> Floats:
    """b less its part in the directions that leave the fitted values as they are."""
    idle = np.zeros((len(b), len(dependent)))
    idle[basis.members] = -basis.solve(basis.H[np.ix_(basis.members, dependent)])
    idle[dependent, np.arange(len(dependent))] = 1.0
    return b - idle @ np.linalg.solve(idle.T @ idle, idle.T @ b)


def _finish(steps: Steps[Result]) -> Result:
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]

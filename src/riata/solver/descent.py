"""Coordinate descent on the columns themselves, for working sets too large for a Gram matrix.

Eight points of the path are solved together, one in each lane of the vector registers, so that
every entry of X fetched serves them all. The unknown is the *step* from each current solution:
single precision is ample for that, and the Newton loop corrects what is left in double.
"""

from collections.abc import Iterator

import numpy as np

from riata.arrays import Floats
from riata.runtime.lanes import FEW_LANES, aligned_zeros
from riata.runtime.threads import even_runs
from riata.solver import sweeps
from riata.solver.conjugate import ConjugateEngine
from riata.solver.engine import Points, least_ridge
from riata.solver.optimality import LOWER, RIDGE
from riata.solver.problem import Steps
from riata.solver.view import Evaluation

ENTRY_SECONDS = 1e-9  # to visit one entry of X in a sweep
_PATIENT_SWEEPS, _FEW_SWEEPS = 120, 10  # in a step, before and after descent has proved slow
_PATIENT_STEPS = 10
_UNBROKEN_SECONDS = 0.02  # between chances for Ctrl-C


class DescentEngine(ConjugateEngine):
    """Sweeps find which variables are free; if those then settle slowly, CG finishes the step."""

    def use(self, terms: Floats) -> None:
        view = self.view
        self.terms, self.matrix = terms, view.columns.compressed()
        self.forcing = 1e-5 if view.quadratic else 0.03 if view.outputs == 1 else 0.2
        self.is_intercept = view.variables % (view.p + 1) == view.p
        self.takes_turns, self.steps, self.slow = view.outputs > 1, 0, False

    def apart(self, count: int) -> list[slice]:
        threads = self.view.source.workers.free if self.view.columns.stored > 2e4 else 1
        return even_runs(count, min(threads, -(-count // FEW_LANES)))

    def step(self, B: Floats, at: Evaluation, points: Points, tol: Floats) -> Steps[Floats]:
        start, B, self.steps, slow = B, B.copy(), self.steps + 1, self.slow
        self.most_sweeps = _FEW_SWEEPS if slow else _PATIENT_SWEEPS
        for some in even_runs(len(B), -(-len(B) // FEW_LANES)):
            for seconds, unsettled in self._step_lanes(B[some], at[some], points[some], tol[some]):
                self.allowance, self.slow = self.allowance - seconds, self.slow or unsettled
            yield None
        self.pivot = self._least_curvature(B, at, points)
        if self.slow or self.steps > _PATIENT_STEPS:
            B = yield from self.polish(start, at, B, points, tol)
        return B

    def _least_curvature(self, B: Floats, at: Evaluation, points: Points) -> float:
        """With no factor to tell, an estimate of how much error a violation may hide."""
        view = self.view
        if points.l2[-1] > 0:  # between duplicated columns, only the ridge penalty has curvature
            return 0.7 * least_ridge(self.terms, points)
        # The least eigenvalue of independent columns, by Marchenko and Pastur.
        assert at.eta is not None
        filled = min(np.count_nonzero(B[-1]) / (view.n * view.outputs), 0.95)
        bend = float((view.family.curvature(at.eta[-1])[0] @ view.weights).mean())
        return bend * float(1 - np.sqrt(filled)) ** 2

    def _step_lanes(
        self, B: Floats, at: Evaluation, points: Points, tol: Floats
    ) -> Iterator[tuple[float, bool]]:
        view, whole = self.view, self.view.parts[0]
        assert at.eta is not None
        if view.quadratic:
            yield self._descend(
                whole, B, at.scores, np.zeros(len(B)), view.weights[None], points, tol
            )
            return
        diagonal, coupling = view.family.curvature(at.eta)
        shifts = np.zeros((len(B), view.outputs))  # the intercepts' scores, and then their steps
        shifts[:, : view.intercepts] = at.scores[:, self.is_intercept]
        if coupling is None:
            yield self._descend(
                whole, B, at.scores, shifts[:, 0], diagonal[:, 0] * view.weights, points, tol
            )
        else:  # the classes take turns, each seeing the steps of those before it
            shifts[:, -1], moved = -shifts.sum(axis=1), np.zeros((len(B), view.n))
            for c, part in enumerate(view.parts):
                share, before = coupling[:, c], B[:, part].copy()
                pushed = share * moved * view.weights
                scores = at.scores[:, part] + view.columns.transposed_times(pushed, part)
                shifts[:, c] += pushed.sum(axis=1) * view.centred
                h = (diagonal[:, c] - share * share) * view.weights
                yield self._descend(part, B, scores, shifts[:, c], h, points, tol)
                moved += share * (
                    view.columns.times(B[:, part] - before, part)
                    + shifts[:, c, None] * view.centred
                )
            shifts -= shifts[:, -1:]
        B[:, self.is_intercept] += shifts[:, : view.intercepts]

    def _descend(
        self,
        part: slice,
        B: Floats,
        scores: Floats,
        shift: Floats,
        h: Floats,
        points: Points,
        tol: Floats,
    ) -> tuple[float, bool]:
        """Step in one output's slopes. `shift` holds its intercept's score, and then its step.

        Returns the estimated cost, and whether the sweeps ran out before the step settled.
        """
        k, m, matrix = len(B), part.stop - part.start, self.matrix
        terms, own, fixed = self.terms[:, part].copy(), B[:, part].copy(), self.is_intercept[part]
        terms[LOWER:, fixed] = own[:, fixed] = 0.0
        table, shared = (
            aligned_zeros((m, sweeps.FIELDS), np.float32),
            aligned_zeros((sweeps.SHARED,), np.float32),
        )
        u, weight = aligned_zeros((h.shape[1],), np.float32), h.sum(axis=1) + 1e-30
        shared[sweeps.WEIGHT], shared[sweeps.TOL] = 1.0, np.inf
        shared[sweeps.L2, :k], shared[sweeps.TOL, :k], shared[sweeps.WEIGHT, :k] = (
            points.l2,
            tol,
            weight,
        )
        if len(h) == 1:
            weights = np.ascontiguousarray(h.T, np.float32)
        else:
            weights = aligned_zeros((h.shape[1],), np.float32)
            weights[:, :k] = h.T
        limits = np.ascontiguousarray(terms[RIDGE:].T.clip(-1e30, 1e30), np.float32)
        columns = matrix.starts[part.start : part.stop + 1], matrix.rows, matrix.values, weights
        sweeps.find_curvatures(*columns, table, shared, limits, self.view.centred)
        offsets, intercept = matrix.offsets[part], shift.copy()
        sweeps.fill(
            terms,
            own,
            np.ascontiguousarray(scores),
            points.l1,
            points.l2,
            intercept,
            offsets,
            table,
        )
        entries = (matrix.starts[part.stop] - matrix.starts[part.start]) / max(m, 1) + 30
        visit, earlier_u = np.empty(m, np.int64), aligned_zeros((h.shape[1],), np.float32)
        # Early steps move far enough to pull other columns: look at them all now and then.
        # Any that are missed, the next step's exact scores bring in.
        looks = self.steps <= (1 if self.view.quadratic else 2)
        tally = np.array([0, sweeps.in_play(table, visit), 0, not self.slow])
        spent, settled, most = 0.0, False, self.most_sweeps
        while not (settled or tally[sweeps.SWEEPS] == most or self.view.source.workers.failed):
            until = min(self.allowance, spent + _UNBROKEN_SECONDS) / (entries * ENTRY_SECONDS)
            settled = sweeps.run(
                *columns, u, earlier_u, table, shared, limits, visit, tally, looks, most, until
            )
            if (spent := tally[sweeps.VISITS] * entries * ENTRY_SECONDS) > self.allowance:
                break
        intercept /= weight
        sweeps.apply(terms, own, intercept, offsets, table, limits)
        np.copyto(B[:, part], own, where=~fixed)
        shift[:] = intercept
        return spent, not settled

"""Conjugate gradients on the columns themselves, for a ridge penalty alone and no bounds."""

import numpy as np

from riata.arrays import Floats
from riata.solver.engine import Engine, Points
from riata.solver.optimality import RIDGE
from riata.solver.problem import Steps
from riata.solver.rows import RowView
from riata.solver.view import Evaluation

_MOST_ITERATIONS = 300


def product_seconds(view: RowView, count: int) -> float:
    """The cost of multiplying `count` vectors by the Hessian."""
    each = 3e-11 if view.columns.stored == view.n * len(view.variables) else 2e-10
    return 5e-5 + view.columns.stored * each * (12 + count) + 5e-9 * count * view.n * view.outputs


class ConjugateEngine(Engine):
    own_curvature = True
    view: RowView

    def use(self, terms: Floats) -> None:
        self.terms, self.forcing = terms, 1e-8 if self.view.quadratic else 0.05

    def step(self, B: Floats, at: Evaluation, points: Points, tol: Floats) -> Steps[Floats]:
        view, ridge = self.view, np.multiply.outer(points.l2, self.terms[RIDGE])
        assert at.eta is not None
        diagonal, coupling = curvature = view.family.curvature(at.eta)
        # Columns have variance 1, so each one's curvature is near the mean over the rows.
        means = (diagonal if coupling is None else diagonal - coupling**2) @ view.weights
        reach = 1 / (means[:, view.variables // (view.p + 1)] + ridge)
        B, left = B.copy(), at.scores - ridge * B
        direction, before = np.zeros_like(B), np.full(len(B), np.inf)
        for _ in range(_MOST_ITERATIONS):
            z = left * reach
            energy = np.einsum("ij,ij->i", left, z) + 1e-300
            direction *= (energy / before)[:, None]
            direction += z
            image = (
                view.scores_of(view.curved(curvature, view.changes(direction))) + ridge * direction
            )
            length = (energy / (np.einsum("ij,ij->i", direction, image) + 1e-290))[:, None]
            B += length * direction
            left -= length * image
            before = energy
            self.allowance -= product_seconds(view, len(B))
            if self.allowance < 0 or (np.abs(left).max(axis=1) <= tol).all():
                break
            yield None
        return B

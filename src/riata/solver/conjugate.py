"""Conjugate gradients on the columns themselves, in variables where the objective is smooth."""

import numpy as np

from riata.arrays import Bools, Floats
from riata.solver.engine import Engine, Points, ridge_pivot
from riata.solver.optimality import LASSO, LOWER, RIDGE, UPPER
from riata.solver.problem import Steps
from riata.solver.rows import RowView
from riata.solver.view import Evaluation

_MOST_ITERATIONS = 300


def product_seconds(view: RowView, count: int) -> float:
    """The cost of multiplying `count` vectors by the Hessian."""
    each = 3e-11 if view.columns.stored == view.n * len(view.variables) else 2e-10
    return 5e-5 + view.columns.stored * each * (12 + count) + 5e-9 * count * view.n * view.outputs


class ConjugateEngine(Engine):
    """By itself, for a ridge penalty alone and no bounds."""

    own_curvature = True
    view: RowView

    def use(self, terms: Floats) -> None:
        self.terms, self.forcing = terms, 1e-8 if self.view.quadratic else 0.05

    def step(self, B: Floats, at: Evaluation, points: Points, tol: Floats) -> Steps[Floats]:
        model, self.pivot = _Model(self, at, points), ridge_pivot(self.terms, points, self.view.n)
        return B + (yield from self._solve(model, at.scores - model.ridge * B, True, tol))

    def polish(
        self, start: Floats, at: Evaluation, B: Floats, points: Points, tol: Floats
    ) -> Steps[Floats]:
        """Improve B in the model about `start`, moving only what is free and changing no sign."""
        model, terms = _Model(self, at, points), self.terms
        kinks = np.multiply.outer(points.l1, terms[LASSO]) * np.sign(B)
        free = ((B != 0) | (terms[LASSO] == 0)) & (terms[LOWER] < B) & (terms[UPPER] > B)
        pulls = (at.scores - model.times(B - start) - model.ridge * start - kinks) * free
        step = yield from self._solve(model, pulls.copy(), free, tol)
        lower = np.where(kinks > 0, np.maximum(terms[LOWER], 0.0), terms[LOWER])
        upper = np.where(kinks < 0, np.minimum(terms[UPPER], 0.0), terms[UPPER])
        best, lowest = B.copy(), np.zeros(len(B))
        for share in 1.0, 0.3, 0.1, 0.01:  # stopping variables at their limits may undo the gain
            trial = np.clip(B + share * step, lower, upper)
            change = np.einsum("ij,ij->i", trial - B, model.times(trial - B) / 2 - pulls)
            better = change < lowest
            best[better], lowest[better] = trial[better], change[better]
            if (change <= 0).all():
                break
        return best

    def _solve(
        self, model: "_Model", left: Floats, free: Bools | bool, tol: Floats
    ) -> Steps[Floats]:
        """The step in the `free` variables that the model's Hessian takes to `left`."""
        reach, step = free / model.diagonal, np.zeros_like(left)
        direction, before = np.zeros_like(left), np.full(len(left), np.inf)
        for _ in range(_MOST_ITERATIONS):
            going = np.abs(left).max(axis=1) > tol
            if self.allowance < 0 or (before[0] < np.inf and not going.any()):
                break
            z = left * reach
            energy = np.einsum("ij,ij->i", left, z) + 1e-300
            direction *= (energy / before)[:, None]
            direction += z
            image = model.times(direction) * free
            bend = np.einsum("ij,ij->i", direction, image)
            # With dependent columns a direction may have no curvature: that solution stops here.
            sound = bend > 1e-10 * np.einsum("ij,ij,ij->i", direction, direction, model.diagonal)
            length = np.divide(energy, bend, out=np.zeros(len(left)), where=sound)[:, None]
            step += length * direction
            left -= length * image
            left[~sound], before = 0.0, energy
            self.allowance -= product_seconds(self.view, len(left))
            yield None
        return step


class _Model:
    """The Hessian of the loss and the ridge penalty, at each of several solutions."""

    def __init__(self, engine: ConjugateEngine, at: Evaluation, points: Points) -> None:
        assert at.eta is not None
        self.view, self.ridge = engine.view, np.multiply.outer(points.l2, engine.terms[RIDGE])
        diagonal, coupling = self.curvature = self.view.family.curvature(at.eta)
        # Columns have variance 1, so each one's curvature is near the mean over the rows. With one
        # mean for all classes, steps never stir the direction that moves every class alike.
        means = (diagonal if coupling is None else diagonal - coupling**2) @ self.view.weights
        self.diagonal = means.mean(axis=1, keepdims=True) + self.ridge

    def times(self, V: Floats) -> Floats:
        view = self.view
        image = view.scores_of(view.curved(self.curvature, view.changes(V)))
        image += self.ridge * V
        return image

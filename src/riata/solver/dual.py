"""Engines for a ridge penalty, which can keep far more columns than there are rows."""

import numpy as np

from riata.arrays import Bools, Floats
from riata.design.columns import DenseColumns
from riata.solver.engine import Engine, History, Points, ridge_pivot
from riata.solver.optimality import LASSO, LOWER, RIDGE, UPPER
from riata.solver.problem import Steps
from riata.solver.rows import RowView
from riata.solver.spectral import Spectrum
from riata.solver.view import Evaluation, View

_ANCHORING = 1e-6  # the share of its own curvature that ties an unpenalised variable to its start


class SpectralEngine(Engine):
    """Least squares with only a ridge penalty: every point from one eigendecomposition."""

    exact = True

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.variables = np.empty(0, np.int64)

    def guess(self, history: History, points: Points) -> Steps[Floats]:
        view = self.view
        if self.variables is not view.variables:
            yield from self._decompose()
            self.variables = view.variables
        self.untrusted = points.l2 < self.spectrum.floor
        solutions = self.spectrum.solve(self.right_side, points.l2)
        if self.dual:
            assert isinstance(view, RowView)
            solutions = view.columns.transposed_times(
                solutions * np.sqrt(view.weights), view.parts[0]
            )
        solutions *= self.units**2 if self.dual else self.units
        return solutions

    def step(self, B: Floats, at: Evaluation, points: Points, tol: Floats) -> Steps[Floats]:
        return (yield from self.guess(History(B, points.position), points))

    def _decompose(self) -> Steps[None]:
        view, m = self.view, self.terms.shape[1]
        self.units = 1 / np.sqrt(self.terms[RIDGE])  # in which every variable has the same penalty
        self.dual = (
            isinstance(view, RowView) and m >= view.n and isinstance(view.columns, DenseColumns)
        )
        if self.dual:
            assert isinstance(view, RowView)
            roots = np.sqrt(view.weights)
            products = _kernel(view, slice(0, m), self.units**2) * np.multiply.outer(roots, roots)
            if view.centred:  # the one direction that centring empties is of no account
                products += np.multiply.outer(roots, roots * products.diagonal().max())
            self.right_side = roots * view.y[0]
        else:
            zero = np.zeros((1, m))
            products = (yield from view.hessian(zero[0], None))[:m, :m] * self.units
            products *= self.units[:, None]
            self.right_side = (yield from view.evaluate(zero)).scores[0] * self.units
        self.spectrum = Spectrum.of_products(products)


def _kernel(view: RowView, part: slice, weights: Floats) -> Floats:
    """`Z diag(weights) Z'` over some of the working columns."""
    assert isinstance(view.columns, DenseColumns)
    Z, used, total = view.columns.Z[part], np.flatnonzero(weights), np.zeros((view.n, view.n))
    step = max((1 << 17) // view.n, 2 * view.n)
    for start in range(0, len(used), step):
        block = Z[used[start : start + step]]
        block *= np.sqrt(weights[used[start : start + step], None])
        total += block.T @ block
    return total


class DualEngine(Engine):
    """Newton's method on the n changes u in the linear predictor, in place of the m coefficients.

    Given u, the model's scores are `scores - Z'H u`, and each coefficient follows from its score by
    thresholding. What remains is `u = Z (b(u) - start)`, whose Jacobian is `I + Z_A D^-1 Z_A' H`.
    """

    own_curvature = True
    view: RowView

    def use(self, terms: Floats) -> None:
        if terms is not getattr(self, "terms", None):
            self.terms = terms
            self.held: Bools | None = None

    def step(self, B: Floats, at: Evaluation, points: Points, tol: Floats) -> Steps[Floats]:
        assert at.eta is not None
        stepped, self.pivot = np.empty_like(B), ridge_pivot(self.terms, points, self.view.n)
        for i in range(len(B)):
            stepped[i] = self._solve(B[i], at.scores[i], at.eta[i], points.l1[i], points.l2[i])
            yield None
        return stepped

    def _solve(self, start: Floats, scores: Floats, eta: Floats, l1: float, l2: float) -> Floats:
        view, terms = self.view, self.terms
        diagonal, coupling = view.family.curvature(eta)

        unpenalised = terms[RIDGE] == 0
        anchoring = unpenalised * (_ANCHORING * float(diagonal.max(axis=0) @ view.weights) + 1e-300)
        stiffness, kinks = l2 * terms[RIDGE] + anchoring, l1 * terms[LASSO]

        def respond(pulls: Floats) -> Floats:
            b: Floats = (pulls - np.clip(pulls, -kinks, kinks)) / stiffness
            return b.clip(terms[LOWER], terms[UPPER], out=b)

        pulls, u, before = scores + anchoring * start, np.zeros_like(eta), None
        b = respond(pulls)
        for _ in range(50):
            free = ((b != 0) | (kinks == 0)) & (terms[LOWER] < b) & (b < terms[UPPER])
            gap = view.changes((b - start)[None])[0] - u
            if before is not None and np.array_equal(
                before, free * np.where(kinks > 0, np.sign(b), 1)
            ):
                break
            before = free * np.where(kinks > 0, np.sign(b), 1)
            jacobian = self._jacobian(free, stiffness, l2, diagonal, coupling)
            direction = np.linalg.solve(jacobian, gap.ravel()).reshape(gap.shape)
            bent = view.curved((diagonal, coupling), direction)
            fall = view.scores_of(bent[None])[0]
            # The dual objective's slope along the direction rises with the share: find its zero.
            constant, growth = (
                float(np.vdot(bent, u) + fall @ start),
                float(np.vdot(bent, direction)),
            )
            low, high, share, steepest = 0.0, 1.0, 1.0, float(np.vdot(bent, gap))
            for _ in range(40):
                b = respond(pulls - share * fall)
                slope = constant + share * growth - fall @ b
                if abs(slope) <= 0.1 * steepest or (slope < 0 and share == 1) or not steepest > 0:
                    break
                low, high = (low, share) if slope > 0 else (share, high)
                share = (low + high) / 2
            pulls, u = pulls - share * fall, u + share * direction
            before = before if share == 1 else None
        return b

    def _jacobian(
        self, free: Bools, stiffness: Floats, l2: float, diagonal: Floats, coupling: Floats | None
    ) -> Floats:
        view, ridge = self.view, self.terms[RIDGE]
        n, outputs, penalised = view.n, view.outputs, free & (ridge > 0)
        if self.held is None:
            self.held, self.kernels = np.zeros(len(free), bool), np.zeros((outputs, n, n))
        shares = np.divide(1.0, ridge, out=np.zeros(len(ridge)), where=penalised != self.held)
        jacobian = np.zeros((outputs, n, outputs, n))
        for c, part in enumerate(view.parts):
            if shares[part].any():
                self.kernels[c] += _kernel(view, part, (shares * penalised)[part])
                self.kernels[c] -= _kernel(view, part, (shares * self.held)[part])
            K = self.kernels[c] / l2 + _kernel(view, part, ((free & ~penalised) / stiffness)[part])
            K *= view.weights
            if coupling is not None:
                jacobian[c] -= (K * coupling[c])[:, None, :] * coupling
            jacobian[c, :, c] += K * diagonal[c]
        self.held = penalised
        return jacobian.reshape(outputs * n, -1) + np.eye(outputs * n)

"""Ridge on sparse data too large to factor: conjugate gradients, for one penalty or for all."""

import warnings

import numpy as np

from riata.arrays import Bools, Floats, Sparse
from riata.design.dealing import DEFAULT_SEED, deal
from riata.design.rows import SparseRows
from riata.errors import AccuracyWarning
from riata.methods.ridge_forms import OnRows
from riata.runtime.threads import Workers

FOLDS = 10
_TOLERANCE = 1e-7  # on the relative error of the coefficients, and so on `kkt`
_ROUNDING = 1e-13
_MOST_STEPS = 20_000
_HELD_OUT_TOLERANCE = 1e-5
_STEPS_BETWEEN_LOOKS = 16


class Iterative(OnRows):
    """Conjugate gradients for least squares (CGLS), which never forms `A'A`."""

    rows: SparseRows

    def __init__(self, rows: SparseRows, y: Floats, weight: float, n_jobs: int | None) -> None:
        super().__init__(rows, y, weight)
        self.n_jobs, self.live = n_jobs, np.flatnonzero(rows.factors)
        A = rows.uncentred if len(self.live) == rows.shape[1] else rows.uncentred[:, self.live]
        self.A = A.tocsr() if A.shape[0] < A.shape[1] else A  # fewer, longer runs of entries
        self.variances = (rows.spreads * rows.factors)[self.live] ** 2
        self._known: tuple[float, Floats] | None = None

    def converges(self, l2: float, steps: int) -> bool:
        """Try to solve within so many steps, and keep the answer."""
        solutions, converged = self._each_output(l2, steps, None)
        self._known = (l2, solutions) if converged else None
        return converged

    def slopes(self, l2: Floats) -> tuple[Floats, Floats]:
        both = np.zeros((2, len(l2), len(self.z), self.rows.shape[1]))
        solutions = None
        for index, penalty in enumerate(l2.tolist()):
            if self._known is not None and self._known[0] == penalty:
                solutions = self._known[1]
            else:
                start = solutions if penalty > 0 else None  # from 0, the limit is the shortest
                solutions, converged = self._each_output(penalty, _MOST_STEPS, start)
                if not converged:
                    message = (
                        f"ridge did not converge at lambda2={penalty:.3g}; "
                        "raise lambda2, or standardise"
                    )
                    warnings.warn(message, AccuracyWarning, stacklevel=5)
            for output, b in enumerate(solutions):
                residual = self.rows.project(self.z[output] - self.A @ b)
                both[:, index, output, self.live] = b, self.A.T @ residual - penalty * b
        return both[0], both[1]

    def _each_output(self, l2: float, steps: int, start: Floats | None) -> tuple[Floats, bool]:
        solutions = np.zeros((len(self.z), len(self.live))) if start is None else start.copy()
        with Workers(self.n_jobs) as workers:
            converged = workers.map(
                lambda j: self._descend(self.z[j], solutions[j], l2, steps, workers),
                range(len(self.z)),
            )
        return solutions, all(converged)

    def _descend(self, z: Floats, b: Floats, l2: float, steps: int, workers: Workers) -> bool:
        """Improve b in place, until `|gradient| / l2`, which bounds its error, is small."""
        A, transposed, project = self.A, self.A.T, self.rows.project
        # Scaling the columns helps tall data; on wide data it would lead b out of the rows' span.
        scaled = l2 > 0 and A.shape[0] > A.shape[1]
        preconditioner = 1 / (self.variances + l2) if scaled else 1.0
        floor = _ROUNDING * float(np.linalg.norm(z) * np.sqrt(self.variances.max(initial=0.0)))
        residual, direction, previous = project(z - A @ b), np.zeros_like(b), np.inf
        for _ in range(steps):
            gradient = transposed @ residual - l2 * b
            if np.linalg.norm(gradient) <= max(_TOLERANCE * l2 * float(np.linalg.norm(b)), floor):
                return True
            if workers.failed:
                break
            descent = preconditioner * gradient
            slope = float(descent @ gradient)
            direction *= slope / previous
            direction += descent
            image = project(A @ direction)
            step = (direction @ gradient) / (image @ image + l2 * (direction @ direction))
            b += step * direction
            residual -= step * image
            previous = slope
        return False

    def grid(self, count: int) -> Floats:
        """From far above the largest eigenvalue to far below a typical one."""
        top = 100 * self.variances.sum() if len(self.live) else 1.0
        return np.geomspace(top, 1e-8 * self._typical_eigenvalue(), count)

    def _typical_eigenvalue(self) -> float:
        if not len(self.live):
            return 1.0
        return float(np.median(self.variances)) * max(len(self.live) / self.A.shape[0], 1.0)

    def held_out_errors(self, l2: Floats, *, whole: bool) -> Floats:
        """The (k, outputs) errors of tenfold CV, holding the scales and `n l2` fixed.

        Unless the `whole` grid is wanted, it ends a decade after the error has stopped falling.
        """
        count = min(FOLDS, len(self.rows.roots))
        labels = deal(len(self.rows.roots), count, DEFAULT_SEED)
        folds = [_Fold(self, z, labels == fold, l2) for z in self.z for fold in range(count)]
        with Workers(self.n_jobs) as workers:
            for _ in range(_MOST_STEPS // _STEPS_BETWEEN_LOOKS):
                settled = min(workers.map(_Fold.advance, folds))
                errors = np.array([fold.errors[:settled] for fold in folds])
                errors = errors.reshape(len(self.z), count, settled).sum(axis=1).T
                if settled == len(l2) or (not whole and self._has_turned(l2, errors.mean(axis=1))):
                    return np.asarray(errors)
        message = f"cross-validation did not converge for lambda2 of {l2[settled]:.3g} and below"
        warnings.warn(message, AccuracyWarning, stacklevel=5)
        return np.asarray(errors)

    def _has_turned(self, l2: Floats, errors: Floats) -> bool:
        """Whether the last decade brought no gain, and the penalties below are unlikely to."""
        last = l2[len(errors) - 1]
        earlier = errors[l2[: len(errors)] >= 10 * last]
        if not len(earlier) or errors.min() < 0.999 * earlier.min():
            return False
        clear_minimum = 1.02 * errors.min() < min(errors[0], errors[-1])
        return bool(clear_minimum or last < self._typical_eigenvalue() / 10)


class _Fold:
    """One fold at every penalty, for the products that one penalty alone would need.

    Lanczos's vectors for `A'A + l2 I` do not depend on l2 (Frommer and Maass, 1999), and the rest
    of conjugate gradients is a recurrence, which need be followed only on the held-out rows.
    """

    def __init__(self, form: Iterative, z: Floats, held_out: Bools, l2: Floats) -> None:
        self.A: Sparse = form.A
        self.transposed, self.l2, self.held_out = form.A.T, l2, np.flatnonzero(held_out)
        roots = form.rows.roots
        self.roots = roots * form.rows.centred
        self.averager = roots * ~held_out / (roots[~held_out] @ roots[~held_out])
        training, test = self._split(z.copy())
        self.vector = self.transposed @ training
        self.residuals = np.tile(test, (len(l2), 1))
        self.directions, self.earlier = np.zeros_like(self.residuals), np.zeros_like(self.vector)
        self.beta = float(np.linalg.norm(self.vector))
        self.start, self.gradients = self.beta, np.full(len(l2), self.beta)
        self.ratios, self.errors = np.zeros(len(l2)), (self.residuals**2).sum(axis=1)
        self.settled = 0 if self.beta else len(l2)

    def _split(self, weighted: Floats) -> tuple[Floats, Floats]:
        """Centre on the training rows; return those, with the others 0, and the held-out rows."""
        weighted -= (self.averager @ weighted) * self.roots
        test = weighted[self.held_out]
        weighted[self.held_out] = 0.0
        return weighted, test

    def advance(self) -> int:
        """Take some steps. Returns how many penalties, from the largest, have converged."""
        first = self.settled
        for _ in range(_STEPS_BETWEEN_LOOKS):
            if self.settled == len(self.l2):
                break
            self._step(slice(self.settled, None))
            small = np.abs(self.gradients) <= _HELD_OUT_TOLERANCE * self.start
            self.settled = len(small) if small.all() else max(self.settled, int(small.argmin()))
        self.errors[first:] = (self.residuals[first:] ** 2).sum(axis=1)
        return self.settled

    def _step(self, open_: slice) -> None:
        unit = self.vector / self.beta
        training, test = self._split(self.A @ unit)
        alpha = float(training @ training)
        ratios, directions = self.ratios[open_], self.directions[open_]
        pivots = alpha + self.l2[open_] - ratios * self.beta
        directions *= -ratios[:, None]
        directions += test
        self.residuals[open_] -= (self.gradients[open_] / pivots)[:, None] * directions
        self.vector = self.transposed @ training - alpha * unit - self.beta * self.earlier
        self.earlier, self.beta = unit, float(np.linalg.norm(self.vector))
        ratios[:] = self.beta / pivots
        self.gradients[open_] *= -ratios

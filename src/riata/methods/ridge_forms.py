"""Ridge in its primal and dual forms, both on the standardised matrix A and response z.

A and z are centred and carry the roots of the weights, so ridge minimises `|z - A b|^2 + l2 |b|^2`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riata.arrays import Floats
from riata.design.moments import Moments
from riata.design.qr import Triangle, column_lengths
from riata.design.rank import EPSILON, basis_of
from riata.design.rows import Rows, inverse_scales
from riata.solver.spectral import Cholesky, Spectrum

_NULL_BLOCK = 64
_ORTHOGONAL = 1e-12  # a cosine


@dataclass(frozen=True)
class Scaling:
    """How A and z come from the user's X and y. Without an intercept the centres are 0."""

    count: int
    weight: float
    centred: bool
    centres: Floats
    spreads: Floats  # root mean squares about the centres
    factors: Floats  # A is X times these; 0 for a column that does not vary
    y_centres: Floats
    y_spreads: Floats
    remainders: Floats  # of the columns' means, which `centres` hold rounded

    @classmethod
    def of_summary(
        cls, summary: Moments | Triangle, spreads: Floats, p: int, centred: bool, standardize: bool
    ) -> "Scaling":
        centres = summary.mean * centred
        columns = centres[:p], spreads[:p], inverse_scales(spreads[:p], standardize)
        remainders = ((summary.anchor - centres) + summary.drift)[:p] * centred
        responses = centres[p:], spreads[p:]
        return cls(summary.count, summary.weight, centred, *columns, *responses, remainders)


class Form:
    """A ridge problem, ready to be solved for any penalty."""

    scaling: Scaling

    def slopes(self, l2: Floats) -> tuple[Floats, Floats]:
        """The (k, outputs, p) solutions b, and what is left of `A'(z - A b) - l2 b` at each."""
        raise NotImplementedError

    def solve(self, l2: Floats) -> tuple[Floats, Floats, Floats]:
        """In the user's units, intercepts (k, outputs) and slopes (k, outputs, p); and `kkt`."""
        scaling = self.scaling
        coefs, gradients = self.slopes(l2)
        coefs *= scaling.factors
        gradients *= inverse_scales(scaling.spreads * scaling.factors, True)
        worst = np.abs(gradients).max(axis=2) * inverse_scales(scaling.y_spreads, True)
        return scaling.y_centres - coefs @ scaling.centres, coefs, worst.max(axis=1)


class Direct(Form):
    """A form that solves `(products + l2 I) x = right_side`."""

    products: Floats
    right_side: Floats
    cholesky: Cholesky | None = None

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of_products(self.products)

    @cached_property
    def rotated(self) -> Floats:
        return self.spectrum.vectors.T @ self.right_side

    @property
    def components(self) -> Floats:
        """z along each left singular vector of A: (rank, outputs)."""
        raise NotImplementedError

    @property
    def unexplained(self) -> Floats:
        """The squared length of what lies outside the span of A, for each output."""
        raise NotImplementedError

    def is_accurate(self, least: float, only: bool) -> bool:
        """Whether penalties from `least` up, or `only` that one, get all their digits."""
        if only and (cholesky := Cholesky.of(self.products, least)):
            self.cholesky = cholesky
            return True
        return self.spectrum.floor <= least

    def _solutions(self, l2: Floats) -> tuple[Floats, Floats]:
        if self.cholesky is not None and l2.tolist() == [self.cholesky.l2]:
            x = self.cholesky.solve(self.right_side)[None]
        else:
            x = self.spectrum.solve_rotated(self.rotated, l2)
        return x, self.right_side.T - self._times(x) - l2[:, None, None] * x

    def _times(self, x: Floats) -> Floats:
        return np.tensordot(x, self.products, 1)


class Primal(Direct):
    """For tall data: `b = (A'A + l2 I)^-1 A'z`, over the `live` columns, which vary."""

    def __init__(self, moments: Moments, p: int, centred: bool, standardize: bool) -> None:
        cross = moments.cross / moments.weight
        if not centred:
            cross += np.outer(moments.mean, moments.mean)
        spreads = np.sqrt(cross.diagonal())
        self.moments = moments.mean[:p], np.sqrt(moments.cross.diagonal()[:p] / moments.weight)
        self.scaling = Scaling.of_summary(moments, spreads, p, centred, standardize)
        self.live = np.flatnonzero(self.scaling.factors)
        factors = self.scaling.factors[self.live]
        self.right_side = cross[self.live, p:] * factors[:, None]
        every = len(self.live) == p
        self.products = (cross[:p, :p] if every else cross[np.ix_(self.live, self.live)]) * factors
        self.products *= factors[:, None]

    @property
    def components(self) -> Floats:
        return self.rotated / np.sqrt(self.spectrum.values)[:, None]

    @property
    def unexplained(self) -> Floats:
        left: Floats = self.scaling.y_spreads**2 - (self.components**2).sum(axis=0)
        return left

    def slopes(self, l2: Floats) -> tuple[Floats, Floats]:
        both = np.zeros((2, len(l2), len(self.scaling.y_centres), len(self.scaling.factors)))
        both[0][..., self.live], both[1][..., self.live] = self._solutions(l2)
        return both[0], both[1]


class Factored(Primal):
    """The same from the SVD of a triangular factor: slower, but right for every penalty."""

    def __init__(self, triangle: Triangle, p: int, centred: bool, standardize: bool) -> None:
        root = np.sqrt(triangle.weight)
        spreads = column_lengths(triangle.R) / root
        self.moments = triangle.mean[:p], spreads[:p]
        if not centred:
            spreads, triangle = np.hypot(spreads, triangle.mean), triangle.uncentred()
        self.scaling = Scaling.of_summary(triangle, spreads, p, centred, standardize)
        self.live = np.flatnonzero(self.scaling.factors)
        basis = basis_of(triangle, p)
        self.factor = basis.X[:, self.live] * (self.scaling.factors[self.live] / root)
        self.right_side = self.factor.T @ (basis.target / root)
        self.spectrum, self.rotated = Spectrum.of_factor(self.factor, basis.target / root)
        self._outside: Floats = basis.residual / root

    @property
    def unexplained(self) -> Floats:
        return np.square(self._outside)

    def _times(self, x: Floats) -> Floats:
        return np.tensordot(np.tensordot(x, self.factor.T, 1), self.factor, 1)


class OnRows(Form):
    """A form that keeps the rows, all of which have positive weight."""

    def __init__(self, rows: Rows, y: Floats, weight: float) -> None:
        self.rows = rows
        anchor = y[rows.shares.argmax()] * rows.centred
        drift = rows.shares @ (y - anchor) * rows.centred
        self.z = (y - anchor - drift).T * rows.roots
        columns = rows.centres, rows.spreads, rows.factors
        responses = anchor + drift, column_lengths(self.z.T)
        unused = np.zeros(rows.shape[1])  # rows are centred by projection
        self.scaling = Scaling(len(y), weight, rows.centred, *columns, *responses, unused)


class Dual(OnRows, Direct):
    """For wide data: `b = A'(A A' + l2 I)^-1 z`.

    Centring makes `A A'` singular along the roots of the weights. A reflection turns that direction
    into the first coordinate, which is then left out, so that l2 may go all the way to 0.
    """

    def __init__(self, rows: Rows, y: Floats, weight: float) -> None:
        super().__init__(rows, y, weight)
        self.first, kernel = int(rows.centred), rows.kernel()
        self.normal = np.zeros(len(y))
        if rows.centred:
            self.normal += rows.roots
            self.normal[0] += 1
            self.normal /= np.sqrt(self.normal[0])  # so that the reflection is I - normal normal'
            image = kernel @ self.normal
            image -= (self.normal @ image / 2) * self.normal
            kernel -= np.column_stack([self.normal, image]) @ np.vstack([image, self.normal])
        self.products = np.ascontiguousarray(kernel[self.first :, self.first :])
        self.right_side = self._reflected(self.z)[:, self.first :].T

    @property
    def components(self) -> Floats:
        return self.rotated

    @property
    def unexplained(self) -> Floats:
        outside = self.right_side - self.spectrum.vectors @ self.rotated
        return column_lengths(outside) ** 2 * (len(self.rotated) < len(outside))

    def drop_null_space(self) -> None:
        """Drop the eigenvalues lost in rounding, if they are true zeros, as repeated rows give."""
        values, vectors = self.spectrum.values, self.spectrum.vectors
        lost = int(np.searchsorted(values, len(values) * EPSILON * values[-1]))
        lengths = self.scaling.spreads * self.scaling.factors
        for start in range(0, lost, _NULL_BLOCK):
            null = self.on_rows(vectors.T[start : min(start + _NULL_BLOCK, lost)])
            if (np.abs(self.rows.transposed_times(null)) > _ORTHOGONAL * lengths).any():
                return
        self.spectrum = Spectrum.of_pairs(values[lost:], vectors[:, lost:])
        self.rotated = self.spectrum.vectors.T @ self.right_side

    def on_rows(self, vectors: Floats) -> Floats:
        """From the reflected coordinates back to one for each row of A."""
        return self._reflected(np.hstack([np.zeros((len(vectors), self.first)), vectors]))

    def slopes(self, l2: Floats) -> tuple[Floats, Floats]:
        stacked = np.array(self._solutions(l2))
        flat = stacked.reshape(2 * len(l2) * len(self.z), stacked.shape[-1])
        both = self.rows.transposed_times(self.on_rows(flat)).reshape(*stacked.shape[:-1], -1)
        return both[0], both[1]

    def _reflected(self, vectors: Floats) -> Floats:
        return vectors - np.outer(vectors @ self.normal, self.normal)

"""Least squares from a triangular factor, refined in doubled precision where that gains digits."""

import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from riata.arrays import Floats, Ints
from riata.design.chunks import Chunk, Chunks, Edited
from riata.design.qr import Triangle, column_lengths
from riata.design.rank import EPSILON, Basis
from riata.errors import AccuracyWarning

_TOLERANCE = 1e-10  # the relative error in any coefficient, above which it is refined
_ROOT_TOLERANCE = 1e-9  # the same for standard errors, whose refinement costs much more
_WELL_CONDITIONED = 100.0
_MOST_PASSES = 6


@dataclass(frozen=True)
class Fit:
    """The fit of one response on the columns `kept`. `root root'` is the inverse of `X'WX`."""

    kept: Ints
    intercept: float
    slopes: Floats
    residual: float  # its weighted length
    root: Floats

    def coef(self, p: int) -> Floats:
        coef = np.zeros(p)
        coef[self.kept] = self.slopes
        return coef


def solved(triangle: Triangle, basis: Basis) -> list[Fit]:
    """The fit of each response, by back-substitution."""
    R, p = basis.square, basis.X.shape[1]
    slopes = linalg.solve_triangular(R, basis.target, check_finite=False)
    root = linalg.lapack.dtrtri(R)[0] if len(R) else R
    intercepts = triangle.mean[p:] - triangle.mean[basis.kept] @ slopes
    parts = zip(intercepts.tolist(), slopes.T, basis.residual.tolist(), strict=True)
    return [Fit(basis.kept, *part, root) for part in parts]


class Refinement:
    """Judges a fit by the perturbation theory of least squares (Higham 2002, chapter 20).

    A step adds `(R'R)^-1 X'W r`. With r and that product both in doubled precision, it multiplies
    the error by about epsilon times the condition number, however large the residual is.
    """

    def __init__(self, triangle: Triangle, basis: Basis, root: Floats) -> None:
        self.triangle, self.basis = triangle, basis
        self.lengths = column_lengths(basis.square)
        self.reach = column_lengths(root.T)  # how far a unit change in y can move each slope
        self.means = triangle.mean[basis.kept]
        self.intercept_reach = float(
            np.hypot.reduce(self.means @ root, initial=triangle.weight**-0.5)
        )
        self.condition = float((self.reach * self.lengths).max(initial=1.0))
        self.contraction = EPSILON * self.condition ** (2 if triangle.squared else 1)

    def is_needed(self, fit: Fit) -> bool:
        """Whether a slope, or the residual's length, may be short of digits."""
        size = self._size(fit)
        moved = self.contraction * (size / self.condition + fit.residual)
        spare = self.triangle.count - self.triangle.centred > len(fit.kept)
        nearly_exact = spare and EPSILON * size > _TOLERANCE * fit.residual
        return nearly_exact or self._relative(fit, moved) > _TOLERANCE

    def improved(self, fit: Fit, chunks: Chunks | None, output: int) -> Fit:
        """`fit`, after as many passes over `chunks` as it needs; None cannot be read again."""
        if not self.is_needed(fit):
            return fit
        if chunks is None:
            if self.contraction * (1 + self.condition * fit.residual / self._size(fit)) > 1e-7:
                warnings.warn(
                    "X is ill-conditioned and can be read only once, so the coefficients may have "
                    "under 7 correct digits; pass a list or files in place of an iterator",
                    AccuracyWarning,
                    stacklevel=4,
                )
            return fit
        chunks = Edited(chunks, partial(_one_output, output))
        # The corrections are summed apart, since adding them to the coefficients would round them.
        terms = np.array([np.append(fit.slopes, fit.intercept), np.zeros(len(fit.slopes) + 1)])
        previous = np.inf
        for _ in range(_MOST_PASSES):
            change, moved, residual = self._step(fit, terms, chunks)
            if not moved < previous:
                break
            terms[1] += change
            total, previous = terms.sum(axis=0), moved
            fit = replace(fit, intercept=float(total[-1]), slopes=total[:-1], residual=residual)
            if self._relative(fit, 1e3 * self.contraction * moved) <= _TOLERANCE:
                break
        return fit

    def improved_root(self, root: Floats, chunks: Chunks | None) -> Floats:
        """`X root` should be orthonormal; the factor of what it really is corrects `root`."""
        if self.contraction <= _ROOT_TOLERANCE or chunks is None:
            return root
        from riata.design.doubled import whitened

        kept = self.basis.kept
        factor = whitened(chunks, kept, self.triangle.anchor[kept], root)
        R = (factor if self.triangle.centred else factor.uncentred()).R[: len(kept), : len(kept)]
        return np.asarray(linalg.solve_triangular(R, root.T, trans="T").T)

    def _size(self, fit: Fit) -> float:
        return float(np.hypot.reduce(fit.slopes * self.lengths, initial=fit.residual))

    def _relative(self, fit: Fit, moved: float) -> float:
        """The worst relative change in a coefficient, when the fitted values move by so much."""
        # One that is nearly 0 needs no more decimals than the others, unless terms cancel.
        least = self._size(fit) * (1e-2 if self.condition < _WELL_CONDITIONED else EPSILON)
        if not least:
            return 0.0
        terms = np.maximum(np.abs(fit.slopes) * self.lengths, least)
        worst = float((moved / terms * (self.reach * self.lengths)).max(initial=0.0))
        if not self.triangle.centred:
            return worst
        term = max(abs(fit.intercept) / self.intercept_reach, least / self.condition)
        return max(worst, moved / term)

    def _step(self, fit: Fit, terms: Floats, chunks: Chunks) -> tuple[Floats, float, float]:
        """The change in the slopes and intercept, that in the fitted values, and the residual."""
        from riata.design.doubled import residual_products

        triangle, kept = self.triangle, fit.kept
        unit = float(np.ldexp(1.0, np.frexp(self._size(fit))[1]))
        products, total, rss = residual_products(chunks, kept, terms, triangle.anchor[kept], unit)
        shift = total / triangle.weight if triangle.centred else 0.0
        move = (products - triangle.drift[kept] * total) @ fit.root
        slopes, gain = fit.root @ move, float(move @ move)
        change = unit * np.append(slopes, shift - self.means @ slopes)
        return change, unit * gain**0.5, unit * max(rss - shift * total - gain, 0.0) ** 0.5


def _one_output(output: int, chunk: Chunk) -> Chunk:
    if chunk.y.ndim == 1:
        return chunk
    offset = None if chunk.offset is None else chunk.offset[:, output]
    return replace(chunk, y=chunk.y[:, output], offset=offset)

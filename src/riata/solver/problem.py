"""What is asked of the solver and what it returns, and the scaling between those and its own units.

Inside, columns have variance 1 and so has a Gaussian response. Variable `c (p + 1) + j` is output
c's coefficient on column j, where column p is the intercept's column of ones.
"""

from collections.abc import Generator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from riata.arrays import Bools, Floats, Ints, Matrix, Sparse
from riata.solver.optimality import LASSO, LOWER, RIDGE, UPPER

Result = TypeVar("Result")

# Work that pauses whenever it needs a pass over the data: it yields a request and is sent the
# answer, so that one pass can serve every fold. It yields None just to let others run.
Steps: TypeAlias = Generator[Any, Any, Result]

ALL_ROWS = -1  # in place of the fold to leave out


@dataclass(frozen=True)
class Scaling:
    centres: Floats
    scales: Floats  # 0 for a constant column
    response: float  # the response scale
    level: float | None = None  # the centre of a Gaussian response, which is scaled too
    adjustment: Sparse | None = None  # T, if these rows encode a table as X @ T

    @property
    def unit(self) -> float:
        """What the linear predictor was divided by."""
        return 1.0 if self.level is None else self.response


@dataclass(frozen=True)
class Penalty:
    """Each column's share of the penalty, and its bounds in the user's units."""

    standardize: bool = True
    factors: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None

    def eligible(self, scaling: Scaling) -> Bools:
        """The columns that may have a coefficient."""
        varying = scaling.scales > 0
        return varying if self.factors is None else varying & (self.factors < np.inf)

    def unavoidable(self, scaling: Scaling) -> Ints:
        """The columns that no penalty removes."""
        if self.factors is None and self.lower is None and self.upper is None:
            return np.empty(0, np.int64)
        kept = np.zeros(len(scaling.scales), bool) if self.factors is None else self.factors == 0
        if self.lower is not None:
            kept |= self.lower > 0
        if self.upper is not None:
            kept |= self.upper < 0
        return np.flatnonzero(kept & self.eligible(scaling))

    def terms(self, variables: Ints, scaling: Scaling) -> Floats:
        """The solver's description of these variables' penalties: see `optimality`."""
        p = len(scaling.scales)
        columns, terms = variables % (p + 1), np.empty((4, len(variables)))
        terms[:LOWER] = 1.0 if self.factors is None else self.factors.take(columns, mode="clip")
        terms[LOWER], terms[UPPER] = -np.inf, np.inf
        if not self.standardize or self.lower is not None or self.upper is not None:
            scales = np.append(scaling.scales, 1.0)[columns]
            if not self.standardize:
                terms[LASSO] /= scales
                terms[RIDGE] /= scales * scales
            for row, bounds in (LOWER, self.lower), (UPPER, self.upper):
                if bounds is not None:
                    terms[row] = bounds.take(columns, mode="clip") * scales / scaling.unit
        if scaling.level is None:  # otherwise no variable is an intercept
            terms[:, columns == p] = [[0.0], [0.0], [-np.inf], [np.inf]]
        return terms


@dataclass(frozen=True)
class Fits:
    """Solutions in the user's units, on the columns that any of them uses."""

    columns: Ints
    coefs: Floats  # (k, outputs, columns)
    intercepts: Floats  # (k, outputs)
    kkt: Floats
    missed: Bools  # the accuracy bound
    l2: Floats
    scaling: Scaling

    def __len__(self) -> int:
        return len(self.kkt)

    def __getitem__(self, points: slice | list[int]) -> "Fits":
        each = self.coefs, self.intercepts, self.kkt, self.missed, self.l2
        parts: list[Any] = [part[points] for part in each]
        return Fits(self.columns, parts[0], parts[1], parts[2], parts[3], parts[4], self.scaling)

    @property
    def sizes(self) -> Ints:
        return np.count_nonzero(self.coefs.any(axis=1), axis=1)  # type: ignore[no-any-return]

    def on(self, columns: Ints) -> Floats:
        """The coefficients on more columns, which include their own."""
        coefs = np.zeros((*self.coefs.shape[:2], len(columns)))
        coefs[:, :, np.searchsorted(columns, self.columns)] = self.coefs
        return coefs

    def followed_by(self, later: "Fits") -> "Fits":
        columns = np.union1d(self.columns, later.columns)
        coefs = np.concatenate([self.on(columns), later.on(columns)])
        pairs = [(fits.intercepts, fits.kkt, fits.missed, fits.l2) for fits in (self, later)]
        intercepts, kkt, missed, l2 = map(np.concatenate, zip(*pairs, strict=True))
        return Fits(columns, coefs, intercepts, kkt, missed, l2, self.scaling)

    def corrected(self) -> "Fits":
        """Zou and Hastie's estimate: slopes times `1 + l2`, still through the mean of the data."""
        factors, level = 1 + self.l2[:, None], self.scaling.level or 0.0
        intercepts = level + (self.intercepts - level) * factors
        return replace(self, coefs=self.coefs * factors[:, :, None], intercepts=intercepts)

    def unadjusted(self) -> "Fits":
        """Coefficients that predict the same from X as these do from `X @ T`."""
        if self.scaling.adjustment is None:
            return self
        T = self.scaling.adjustment.tocsc()[:, self.columns]
        columns = np.unique(T.indices).astype(np.int64)
        flat = self.coefs.reshape(len(self) * self.coefs.shape[1], -1)
        coefs = (T[columns] @ flat.T).T.reshape(*self.coefs.shape[:2], len(columns))
        return replace(
            self, columns=columns, coefs=coefs, scaling=replace(self.scaling, adjustment=None)
        )

    def predictors(self, X: Matrix, rows: Ints) -> Floats:
        """The linear predictors (k, outputs, rows) of some rows of X, without any offset."""
        if not isinstance(X, np.ndarray):
            block = X[:, self.columns][rows]
        elif 4 * len(self.columns) > X.shape[1]:
            block = X[rows].take(self.columns, axis=1)
        else:
            block = X[np.ix_(rows, self.columns)]
        flat = self.coefs.reshape(len(self) * self.coefs.shape[1], -1) @ block.T
        return flat.reshape(*self.coefs.shape[:2], len(rows)) + self.intercepts[:, :, None]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Problem:
    """A sequence of falling penalties, on all rows but those of one fold."""

    penalty: Penalty
    l1: Floats
    l2: Floats
    left_out: int = ALL_ROWS
    l2_over_response: bool = False  # l2 is still to be divided by these rows' response scale
    tol: float = 1e-7
    max_features: int | None = None
    start: Fits | None = field(default=None, repr=False)  # a nearby solution
    with_null: bool = False  # put the null model before the solutions
    likely: Ints | None = None  # the columns that a similar problem used

    def actual_l2(self, scaling: Scaling) -> Floats:
        return self.l2 / scaling.response if self.l2_over_response else self.l2


def to_solver_units(fit: Fits, scaling: Scaling, intercepts: int) -> tuple[Ints, Floats]:
    """The variables and values of the last solution in `fit`."""
    p, outputs = len(scaling.scales), fit.coefs.shape[1]
    levels = fit.intercepts[-1] + fit.coefs[-1] @ scaling.centres[fit.columns]
    levels = levels - levels[-1] if outputs > 1 else levels
    slopes = fit.coefs[-1] * scaling.scales[fit.columns] / scaling.unit
    values = np.column_stack([slopes, np.where(np.arange(outputs) < intercepts, levels, 0.0)])
    variables = np.arange(outputs)[:, None] * (p + 1) + np.append(fit.columns, p)
    return variables[values != 0], values[values != 0]


def to_user_units(
    pieces: list[tuple[Ints, Floats]], outputs: int, scaling: Scaling, penalty: Penalty
) -> tuple[Ints, Floats, Floats]:
    """Columns, coefficients and intercepts, from runs of solutions each on its own variables."""
    p = len(scaling.scales)
    used = np.zeros(p + 1, bool)
    used[p] = True
    parts = [
        (*np.divmod(variables[moved := B.any(axis=0)], p + 1), B[:, moved])
        for variables, B in pieces
    ]
    for _, columns, _ in parts:
        used[columns] = True
    if penalty.lower is not None or penalty.upper is not None:  # constant columns obey bounds too
        used[:p] |= np.clip(np.zeros(p), penalty.lower, penalty.upper) != 0
    every = used.nonzero()[0]
    values, row = np.zeros((sum(len(B) for _, B in pieces), outputs, len(every))), 0
    for output, columns, B in parts:
        values[row : (row := row + len(B)), output, every.searchsorted(columns)] = B
    columns = every[:-1]
    scales = scaling.scales[columns]
    coefs = values[:, :, :-1] * (scaling.unit / np.where(scales > 0, scales, 1.0))
    for bounds, inwards in (penalty.lower, 1.0), (penalty.upper, -1.0):
        if bounds is not None:  # land on a bound exactly, whatever the scaling's rounding
            limit = bounds[columns]
            reached = np.isfinite(limit) & (inwards * (coefs - limit) <= 1e-15 * np.abs(limit))
            np.copyto(coefs, limit, where=reached)
    intercepts = values[:, :, -1] + (scaling.level or 0.0) - coefs @ scaling.centres[columns]
    return columns, coefs, intercepts

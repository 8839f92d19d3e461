"""Leave-one-out and generalised cross-validation of ridge, for all penalties from one spectrum.

Without row i, the residual there is `r_i / (1 - h_i)`. With `A = U diag(sqrt d) V'`, `c = U'z` and
`keep = l2 / (d + l2)`, both parts are those of least squares plus what the penalty adds:

    r = r0 + U (keep c)        1 - h = (1 - h0) + U^2 keep

No difference of nearly equal numbers then spoils the ratio as l2 goes to 0 and h goes to 1. But
`1 - h0` is itself such a difference, and U is orthogonal only to some digits. Where that would
show, one more pass sets the rows of high leverage apart and condenses the others into a triangular
factor. That leaves the former's leverages as they were, in a matrix small enough for QR.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from riata.arrays import Floats, Ints
from riata.design.chunks import Chunk
from riata.design.qr import triangularised
from riata.design.rank import EPSILON
from riata.methods.ridge_forms import Direct, Dual, Factored, Primal, Scaling

_BLOCK_CELLS = 1 << 17
_TAME_MEAN = 30.0  # in spreads
_LITTLE_SLACK = 0.5  # leverages add up to the rank, so at most twice as many rows have less
_ACCURACY = 1e-6


def _kept_shares(values: Floats, l2: Floats) -> Floats:
    """(rank, k). A penalty of 0 is taken as the limit."""
    positive: Floats = np.maximum(l2, 1e-30 * values.min(initial=1.0))
    return positive / (values[:, None] + positive)


def generalised_errors(form: Direct, l2: Floats) -> Floats:
    """GCV, `(RSS / n) / (1 - trace(H) / n)^2`, averaged over the outputs."""
    keep, n = _kept_shares(form.spectrum.values, l2), form.scaling.count
    spare = n - form.scaling.centred - len(keep)
    rss = (keep**2).T @ form.components**2 + (form.unexplained if spare > 0 else 0.0)
    errors: Floats = rss.clip(0).mean(axis=1) / ((spare + keep.sum(axis=0)) / n) ** 2
    return errors


@dataclass(frozen=True)
class Condensed:
    """Rows of the intercept's column, U from the last column back, and z. Summing joins them."""

    count: int
    places: Ints  # of the rows of high leverage, among all `count`
    shares: Floats  # their shares of the weight
    high: Floats  # those rows themselves
    factor: Floats  # of the other rows
    errors: Floats  # what those others add to the leave-one-out error

    def __add__(self, later: "Condensed") -> "Condensed":
        return Condensed(
            self.count + later.count,
            np.append(self.places, self.count + later.places),
            np.append(self.shares, later.shares),
            np.vstack([self.high, later.high]),
            triangularised(np.vstack([self.factor, later.factor])),
            self.errors + later.errors,
        )


@dataclass(frozen=True)
class LeaveOneOut:
    """All that a chunk of rows needs, and no more, so that it can travel to a worker."""

    scaling: Scaling
    values: Floats
    components: Floats
    keep: Floats
    shrunk: Floats  # keep c, as (rank, k * outputs)
    rounding: float  # a row with 1 - h0 and r0 below this is fitted exactly by least squares
    projection: Floats  # from centred rows of X to rows of U / sqrt(w), in the primal form
    least_room: float  # a smaller 1 - h has too few digits, and gives NaN: then use `carefully`

    @classmethod
    def of(cls, form: Direct, l2: Floats) -> "LeaveOneOut":
        values, scaling = form.spectrum.values, form.scaling
        keep, components = _kept_shares(values, l2), form.components
        shrunk = keep[:, :, None] * components[:, None]
        shrunk = shrunk.reshape(len(values), len(l2) * components.shape[1])
        projection = np.empty((0, len(values)))
        if isinstance(form, Primal):
            projection = np.zeros((len(scaling.factors), len(values)))
            projection[form.live] = form.spectrum.vectors / np.sqrt(values)
            projection *= scaling.factors[:, None]
        condition = values[-1] / (values[0] + l2.min()) if len(values) else 1.0
        condition = np.sqrt(condition) if isinstance(form, Factored) else condition
        rounding = float(np.clip(16 * EPSILON * condition, 1e-14, 1e-8))
        if len(values) == scaling.count - scaling.centred and not form.spectrum.floor:
            rounding = np.inf
        least_room = rounding / _ACCURACY if isinstance(form, Primal) else 0.0
        return cls(scaling, values, components, keep, shrunk, rounding, projection, least_room)

    def residuals(self, scores: Floats, y: Floats, shares: Floats) -> Floats:
        """(rows, k, outputs), from rows of `U / sqrt(w)`, which are overwritten, and centred y."""
        plain, residuals = y - scores @ self.components, scores @ self.shrunk
        squares = np.square(scores, out=scores)
        slack = 1 - shares * (self.scaling.centred + squares @ np.ones(squares.shape[1]))
        exact = np.flatnonzero((np.abs(slack) < self.rounding) & (shares > 0))
        misfits = np.abs(plain[exact]) * np.sqrt(shares[exact, None])
        exact = exact[(misfits / self.rounding <= self.scaling.y_spreads).all(axis=1)]
        slack[exact], plain[exact] = 0.0, 0.0
        room = squares @ self.keep
        room *= shares[:, None]
        room += slack[:, None]
        residuals = residuals.reshape(*room.shape, y.shape[1])
        residuals += plain[:, None]
        residuals /= room[:, :, None]
        close = np.flatnonzero((slack < self.least_room) & (shares > 0))
        residuals[close[room[close, -1] < self.least_room]] = np.nan
        return residuals

    def blocks(self, chunk: Chunk) -> Iterator[tuple[Floats, Floats]]:
        """In the primal form, a few rows at a time: their shares of the weight, and residuals."""
        for scores, y, shares in self._scores(chunk):
            yield shares, self.residuals(scores, y, shares)

    def _scores(self, chunk: Chunk, least: int = 0) -> Iterator[tuple[Floats, Floats, Floats]]:
        scaling, dense = self.scaling, isinstance(chunk.X, np.ndarray)
        X, y = chunk.X if dense else chunk.X.tocsr(), chunk.target.reshape(len(chunk.y), -1)
        shares = (np.ones(len(y)) if chunk.weights is None else chunk.weights) / scaling.weight
        step = max(_BLOCK_CELLS // max(X.shape[1], self.shrunk.shape[1]), 256, least)
        # Large means are taken off in two parts, since even their rounding would show in 1 - h.
        large = (np.abs(scaling.centres) > _TAME_MEAN * scaling.spreads)[scaling.factors > 0].any()
        remainder = (scaling.remainders if dense or large else scaling.centres) @ self.projection
        for rows in (slice(start, start + step) for start in range(0, len(y), step)):
            block = X[rows].toarray() if large and not dense else X[rows]
            scores = (block - scaling.centres if dense or large else block) @ self.projection
            if large or not dense:
                scores -= remainder
            yield scores, y[rows] - scaling.y_centres, shares[rows]

    def condensed(self, chunk: Chunk) -> Condensed:
        blocks = self._scores(chunk, 4 * len(self.values))  # each costs a merge of two factors
        return reduce(Condensed.__add__, (self._condensed(*block) for block in blocks))

    def _condensed(self, scores: Floats, y: Floats, shares: Floats) -> Condensed:
        # The best-known vectors go first, so that their errors are taken out of the others.
        rows = np.hstack([np.ones((len(y), int(self.scaling.centred))), scores[:, ::-1], y])
        rows *= np.sqrt(shares[:, None])
        slack = 1 - np.square(rows[:, : -y.shape[1]]).sum(axis=1)
        high = (slack < max(_LITTLE_SLACK, self.least_room)) & (shares > 0)
        others = shares[~high], self.residuals(scores[~high], y[~high], shares[~high])
        factor, errors = triangularised(rows[~high]), weighted_squares([others])
        return Condensed(len(y), np.flatnonzero(high), shares[high], rows[high], factor, errors)

    def carefully(self, rows: Condensed) -> Floats:
        """`residuals` for the rows of high leverage, once `rows` covers all the data."""
        first, count = int(self.scaling.centred), len(rows.high)
        width = first + len(self.values)
        # Rows of zeros change nothing, and give Q all its columns where the data are wide.
        zeros = np.zeros((max(width - count - len(rows.factor), 0), rows.high.shape[1]))
        A, z = np.hsplit(np.vstack([rows.high, rows.factor, zeros]), [width])
        Q = np.linalg.qr(A)[0]
        U = Q[:, first:][:, ::-1]
        plain, slack = _outside(Q, z), 1 - np.square(Q[:count]).sum(axis=1)
        close = np.flatnonzero(slack < 1e-2)
        # 1 - h0 is also the squared length of what the row's indicator has outside the span.
        outside = _outside(Q, np.equal.outer(np.arange(len(Q)), close).astype(np.float64))
        growth = np.sqrt(self.values.max(initial=0.0) / self.values)  # of rounding, in each of U
        outside *= np.linalg.norm(outside, axis=0) > 16 * EPSILON * (1 + np.abs(U[close]) @ growth)
        plain[close], slack[close] = outside.T @ plain, np.square(outside).sum(axis=0)
        shrunk = self.keep[:, :, None] * (U.T @ z)[:, None]
        room = (slack[:, None] + np.square(U[:count]) @ self.keep) * np.sqrt(rows.shares[:, None])
        residuals: Floats = plain[:count, None] + np.tensordot(U[:count], shrunk, 1)
        residuals /= room[:, :, None]
        return residuals

    def of_dual(self, form: Dual) -> Iterator[tuple[Floats, Floats]]:
        """The same in the dual form, whose eigenvectors are U."""
        roots, shares = form.rows.roots[:, None], form.rows.shares
        scores = form.on_rows(form.spectrum.vectors.T).T / roots
        yield shares, self.residuals(scores, form.z.T / roots, shares)

    def errors(self, chunk: Chunk) -> Floats:
        return weighted_squares(self.blocks(chunk))


def _outside(Q: Floats, vectors: Floats) -> Floats:
    """What lies outside the span of Q. A second projection removes the first one's rounding."""
    for _ in range(2):
        vectors = vectors - Q @ (Q.T @ vectors)
    return vectors


def weighted_squares(blocks: Iterable[tuple[Floats, Floats]]) -> Floats:
    """(k, outputs)."""
    return np.asarray(sum(np.tensordot(w, np.square(r, out=r), 1) for w, r in blocks))

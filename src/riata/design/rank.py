"""Which columns add nothing to those before them, whatever their units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from riata.arrays import Bools, Floats, Ints
from riata.design.qr import Triangle, column_lengths, triangularised

EPSILON = float(np.finfo(np.float64).eps)

_SUSPECT = 1e-3  # a column with more of its length left than this is not examined
_FEW_DELETIONS = 8


@dataclass(frozen=True)
class Basis:
    """The columns of X and the target, in an orthonormal basis of the span of X.

    `X[:, kept]` is square and upper triangular.
    """

    kept: Ints
    X: Floats  # (rank, p)
    target: Floats  # (rank, outputs)
    residual: Floats  # (outputs,) the length of what lies outside the span

    @cached_property
    def square(self) -> Floats:
        return self.X[:, self.kept]


def _redundant(factor: Floats, noise: Floats, rank: int, candidates: Ints) -> Bools:
    """Whether what is left of each candidate, after the first `rank` columns, is only rounding.

    If `x = A u` but for rounding, that rounding is up to `noise(x) + |u| . noise(A)`. Unlike a
    fixed tolerance, this keeps the tenth power in Filip, of which a billionth is left.
    """
    allowed = noise[candidates]
    if rank:
        leading = factor[:rank, :rank]
        u = linalg.solve_triangular(leading, factor[:rank, candidates], check_finite=False)
        allowed = allowed + noise[:rank] @ np.abs(u)
    return column_lengths(factor[rank:, candidates]) <= allowed


def _first_redundant(factor: Floats, lengths: Floats, noise: Floats, start: int, end: int) -> int:
    pivots = np.abs(factor.diagonal()[start:end])
    suspects = start + np.flatnonzero(pivots <= _SUSPECT * lengths[start:end] + noise[start:end])
    found = (j for j in suspects.tolist() if _redundant(factor, noise, j, np.array([j]))[0])
    return int(next(found, end))


def _without(factor: Floats, columns: Ints, rank: int) -> Floats:
    """The triangular factor without `columns`, none of which is among the first `rank`."""
    trailing = factor[rank:, rank:]
    if len(columns) <= _FEW_DELETIONS and len(trailing) > 100:
        for column in columns[::-1] - rank:
            identity = np.eye(len(trailing))
            _, trailing = linalg.qr_delete(identity, trailing, column, 1, "col", check_finite=False)
    else:
        trailing = triangularised(np.delete(trailing, columns - rank, axis=1))
    factor = np.delete(factor[: rank + len(trailing)], columns, axis=1)
    factor[rank:, rank:] = trailing
    return factor


def basis_of(triangle: Triangle, p: int) -> Basis:
    """Keep, from the left, each of the first `p` columns that adds to those already kept."""
    factor, live = triangle.R, np.arange(p)
    lengths = column_lengths(factor[:, :p])
    # The data were rounded at the size of their values, the factor at that of their spread.
    noise = EPSILON * (64 * lengths + np.sqrt(triangle.weight) * np.abs(triangle.mean[:p]))
    most = min(triangle.count - triangle.centred, len(factor))
    X = np.zeros((min(most, p), p))
    rank = 0
    while True:
        end = min(most, len(live))
        rank = _first_redundant(factor, lengths[live], noise[live], rank, end)
        if rank == end:
            break
        later = live[rank:]
        left = column_lengths(factor[rank:, rank : len(live)])
        suspects = rank + np.flatnonzero(left <= _SUSPECT * lengths[later] + noise[later])
        dropped = np.union1d(rank, suspects[_redundant(factor, noise[live], rank, suspects)])
        X[:rank, live[dropped]] = factor[:rank, dropped]
        factor, live = _without(factor, dropped, rank), np.delete(live, dropped)
    if len(live) == p:
        X = factor[:, :p]
    else:
        X[:rank, live] = factor[:rank, : len(live)]
    target = factor[:, len(live) :]
    outside = target[rank:] if rank < triangle.count - triangle.centred else target[:0]
    return Basis(live[:rank], X[:rank], target[:rank], column_lengths(outside))

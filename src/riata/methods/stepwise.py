"""Forward stepwise selection: each step adds the column that lowers the RSS most."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from riata.arrays import Floats, Ints

_REDUNDANT = 1e-22  # a column with no more of its squared length left than this adds nothing
_CANCELLED = 1e-6
_TIE = 1e-9  # of gains this close, the first column's wins, whatever the rounding
_BLOCK = 256


class Products(Protocol):
    """A matrix whose columns have length 1 or 0."""

    def transposed_times(self, R: Floats) -> Floats: ...

    def columns(self, columns: Ints) -> Floats: ...


@dataclass(frozen=True)
class Explicit:
    A: Floats

    def transposed_times(self, R: Floats) -> Floats:
        return R @ self.A

    def columns(self, columns: Ints) -> Floats:
        return self.A.T[columns]


def forward_order(
    A: Products, y: Floats, steps: int, forced: Sequence[int] = ()
) -> tuple[list[int], Floats]:
    """The columns in order of entry, `forced` first, and the RSS before each step and after all.

    Adding column j gains `(a_j'r)^2 / |what is left of a_j|^2`: one product with A gives both.
    """
    basis, residual = np.empty((steps, len(y))), y.copy()
    scores = A.transposed_times(residual[None])[0]
    left, exact = np.ones(len(scores)), np.ones(len(scores))  # exact: when last computed in full
    order: list[int] = []
    rss = [float(y @ y)]
    while len(order) < steps:
        step = len(order)
        gains = np.divide(scores**2, left, out=np.full(len(left), -1.0), where=left > _REDUNDANT)
        if step >= len(forced) and gains.max() < 0:
            break
        column = (
            forced[step]
            if step < len(forced)
            else int(np.argmax(gains >= gains.max() * (1 - _TIE)))
        )
        (vector,) = _orthogonal(A.columns(np.array([column])), basis[:step])
        square, left[column], exact[column] = vector @ vector, 0.0, 0.0
        if square <= _REDUNDANT and step >= len(forced):
            continue
        basis[step] = vector / np.sqrt(square) if square > _REDUNDANT else 0.0
        residual -= (basis[step] @ residual) * basis[step]
        order.append(column)
        rss.append(float(residual @ residual))
        if len(order) == steps:
            break
        shares, scores = A.transposed_times(np.array([basis[step], residual]))
        left -= shares**2
        stale = np.flatnonzero((left < _CANCELLED * exact) & (exact > _REDUNDANT))
        for start in range(0, len(stale), _BLOCK):
            some = stale[start : start + _BLOCK]
            remains = _orthogonal(A.columns(some), basis[: step + 1])
            left[some] = exact[some] = np.einsum("ij,ij->i", remains, remains)
            scores[some] = remains @ residual
    return order, np.array(rss)


def _orthogonal(vectors: Floats, basis: Floats) -> Floats:
    """Gram-Schmidt, twice: once leaves errors as large as the condition number."""
    for _ in range(2):
        vectors = vectors - (vectors @ basis.T) @ basis
    return vectors

"""Weighted means and centred cross-products, which add up over rows without losing digits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from riata.arrays import Array, Floats, Ints, Matrix, Sparse
from riata.design.chunks import ArrayChunks, Chunk, Chunks
from riata.design.products import Squares, add_outer, read_only
from riata.runtime.jit import kernel

_BLOCK_CELLS = 1 << 16
UNBUFFERED = 256  # stops NumPy from copying long rows to a buffer, until an `errstate` ends
_ANCHOR_PLACES = np.array([1, 3, 5]) / 6


def typical_row(X: Matrix, rows: Ints, weights: Floats | None) -> Floats:
    """For each column, the median of three of `rows`, spread evenly over their weight.

    Being a value of the column, it leaves a constant column exactly zero when subtracted; being
    a middle one, it leaves any other with a mean of the size of its spread.
    """
    if weights is None:
        picked = (_ANCHOR_PLACES * len(rows)).astype(np.int64)
    else:
        running = np.cumsum(weights[rows])
        picked = np.searchsorted(running, _ANCHOR_PLACES * running[-1])
    a, b, c = X[rows[picked]].astype(np.float64, copy=False)
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Moments:
    """The moments of the columns of X followed by those of the target.

    The mean is kept as `anchor + drift`, so that a mean of 1e12 costs its differences no digits.
    A column is constant exactly when its entry on the diagonal of `cross` is 0.
    """

    count: int  # rows of positive weight
    weight: float
    anchor: Floats
    drift: Floats
    cross: Floats  # sum of w (x - mean)(x - mean)'

    @property
    def mean(self) -> Floats:
        return self.anchor + self.drift

    @staticmethod
    @np.errstate(all="ignore")  # callers name the cause of sums that are not finite
    def of(chunk: Chunk, rows: Ints, less_anchor: Floats | None = None) -> "Moments":
        """The moments of `rows`, which ascend and have positive weight.

        `less_anchor` is all their rows of X less their `typical_row`, with room for the rest.
        """
        X, weights = chunk.X, chunk.weights
        target = chunk.target.reshape(len(chunk.y), -1)
        p, width = X.shape[1], X.shape[1] + target.shape[1]
        anchor = np.concatenate([typical_row(part, rows, weights) for part in (X, target)])
        step = max(_BLOCK_CELLS // width, 256) if less_anchor is None else len(rows)
        order: Literal["C", "F"] = "F" if X.strides[0] < X.strides[1] else "C"
        buffer = (
            np.empty(min(step, len(rows)) * (width + 1)) if less_anchor is None else less_anchor
        )
        squares = Squares(width + 1)
        np.setbufsize(UNBUFFERED)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            block = buffer[: len(part) * (width + 1)].reshape(len(part), -1, order=order)
            which = slice(part[0], part[-1] + 1) if part[-1] - part[0] < len(part) else part
            if less_anchor is None:
                np.subtract(X[which], anchor[:p], out=block[:, :p])
            np.subtract(target[which], anchor[p:], out=block[:, p:width])
            block[:, width] = 1.0
            if weights is not None:
                block *= np.sqrt(weights[which])[:, None]
            squares.add(block)
        sums = squares.total(roomy=True)
        weight, cross = float(sums[width, width]), np.empty((width, width))
        drift = sums[width, :width] / weight
        add_outer(sums, drift, -weight, cross)
        return Moments(len(rows), weight, anchor, drift, cross)

    @staticmethod
    @np.errstate(all="ignore")
    def combine(parts: Sequence["Moments"]) -> "Moments":
        """The moments of the rows of all `parts`: those within each, plus those between them."""
        if len(parts) == 1:
            return parts[0]
        weights = np.array([part.weight for part in parts])
        anchor = parts[int(weights.argmax())].anchor
        means = np.array([(part.anchor - anchor) + part.drift for part in parts])
        drift = weights @ means / weights.sum()
        between = (means - drift) * np.sqrt(weights)[:, None]
        cross = between.T @ between
        for part in parts:
            cross += part.cross
        return Moments(
            sum(part.count for part in parts), float(weights.sum()), anchor, drift, cross
        )

    def without(self, part: "Moments") -> "Moments | None":
        """The moments of the other rows, or None where subtracting would lose digits."""
        weight = self.weight - part.weight
        if weight < 0.1 * self.weight:
            return None
        gap = (part.anchor - self.anchor) + (part.drift - self.drift)
        cross = self.cross - part.cross
        add_outer(cross, gap, -self.weight * part.weight / weight, cross)
        if (cross.diagonal() < 0.01 * self.cross.diagonal()).any():
            return None
        drift = self.drift - gap * (part.weight / weight)
        return Moments(self.count - part.count, weight, self.anchor, drift, cross)

    def mapped(self, T: Sparse) -> "Moments":
        """The moments once X is replaced by `X @ T`."""
        p = T.shape[0]
        cross, drift = self.cross.copy(), self.drift.copy()
        cross[:p] = T.T @ cross[:p]
        cross[:, :p] = cross[:, :p] @ T
        drift[:p] = drift[:p] @ T + (self.anchor[:p] @ T - self.anchor[:p])
        cancelled = cross.diagonal() <= 1e-13 * self.cross.diagonal()
        cross[cancelled] = cross[:, cancelled] = 0.0
        return Moments(self.count, self.weight, self.anchor, drift, cross)

    def mean_squared_error(self, intercepts: Floats, columns: Ints, coefs: Floats) -> Floats:
        """For each row of `coefs`, on `columns`, the error of its predictions of the target."""
        used = np.append(columns, len(self.anchor) - 1)
        residual = np.column_stack([-coefs, np.ones(len(coefs))])
        cross = self.cross if len(used) == len(self.anchor) else self.cross[np.ix_(used, used)]
        variance = np.einsum("ij,ij->i", residual @ cross, residual) / self.weight
        bias = residual @ self.mean[used] - intercepts
        return np.maximum(variance, 0.0) + bias**2  # type: ignore[no-any-return]


def _narrow(labels: Ints) -> Array:
    """Small keys sort in linear time."""
    return labels.astype(np.int16) if labels.max() < 1 << 15 else labels


def _rows_by_fold(chunk: Chunk) -> dict[int, Ints]:
    usable = np.arange(len(chunk.y)) if chunk.weights is None else np.flatnonzero(chunk.weights)
    if chunk.folds is None or not len(usable):
        return {0: usable} if len(usable) else {}
    labels = chunk.folds[usable]
    groups = np.split(
        usable[np.argsort(_narrow(labels), kind="stable")], np.cumsum(np.bincount(labels))[:-1]
    )
    return {fold: rows for fold, rows in enumerate(groups) if len(rows)}


@kernel
def _deal(
    columns: Floats, rows: Ints, ends: Ints, anchors: Floats, width: int, out: Floats
) -> None:
    """Lay out each run of `rows`, less its anchors, as a block of `width` columns in `out`."""
    for j in range(len(columns)):
        start = 0
        for run, end in enumerate(ends):
            own, target = rows[start:end], out[start * width + j * (end - start) :]
            anchor, start = anchors[run, j], end
            for i in range(len(own)):
                target[i] = columns[j, np.uint64(own[i])] - anchor


def _by_columns(chunk: Chunk, groups: dict[int, Ints]) -> dict[int, Moments]:
    """Picking out each fold in turn would read all the rows once for every fold."""
    X, runs, width = chunk.X, list(groups.values()), chunk.X.shape[1] + chunk.y[0].size + 1
    anchors = np.array([typical_row(X, rows, chunk.weights) for rows in runs])
    ends = np.cumsum([len(rows) for rows in runs])
    dealt = np.empty(ends[-1] * width)
    columns = read_only(X.T if X.dtype in (np.float64, np.float32) else X.T.astype(np.float64))
    _deal(columns, np.concatenate(runs), ends, anchors, width, dealt)
    blocks = zip(groups.items(), np.split(dealt, ends[:-1] * width), strict=True)
    return {fold: Moments.of(chunk, rows, block) for (fold, rows), block in blocks}


def _summarise(chunk: Chunk) -> dict[int, Moments]:
    X, groups = chunk.X, _rows_by_fold(chunk)
    if not isinstance(X, np.ndarray):
        from riata.design.sparse_moments import moments_of

        return {fold: moments_of(chunk, rows) for fold, rows in groups.items()}
    mixed = chunk.folds is not None and groups and (np.diff(chunk.folds) < 0).any()
    if mixed and X.strides[0] < X.strides[1]:
        return _by_columns(chunk, groups)
    return {fold: Moments.of(chunk, rows) for fold, rows in groups.items()}


def _merge(left: dict[int, Moments], right: dict[int, Moments]) -> dict[int, Moments]:
    both = {fold: Moments.combine([left[fold], right[fold]]) for fold in left.keys() & right.keys()}
    return left | right | both


def fold_moments(chunks: Chunks) -> dict[int, Moments]:
    """In one pass, the moments of each fold that has rows. Rows without folds are fold 0."""
    if isinstance(chunks, ArrayChunks) and chunks.whole.folds is not None:
        whole = chunks.whole
        by_rows = isinstance(whole.X, np.ndarray) and whole.X.strides[0] >= whole.X.strides[1]
        if by_rows and len(whole.y) < 1000 * chunks.n_columns:
            # Few rows for their width: a thread for each fold saves merging large matrices.
            groups = _rows_by_fold(whole)
            parts = chunks.workers.map(lambda rows: Moments.of(whole, rows), list(groups.values()))
            return dict(zip(groups, parts, strict=True))
    return dict(sorted(chunks.reduce(_summarise, _merge).items()))

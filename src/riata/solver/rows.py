"""Views of a design that keeps its rows: solve on a few columns, then check against them all."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from riata.arrays import Array, Floats, Ints
from riata.design.chunks import Chunk
from riata.design.columns import Columns, DenseColumns, stale_slots
from riata.design.dense import DenseDesign
from riata.families import Family
from riata.runtime.jit import kernel
from riata.runtime.threads import Workers
from riata.solver.problem import ALL_ROWS, Scaling, Steps
from riata.solver.view import Evaluation, Source, View, hessian_of, room_for, spread

if TYPE_CHECKING:
    from riata.design.sparse import SparseDesign

_GROUP_BYTES = 1 << 30
_FLOPS_WORTH_A_THREAD = 2e7


class RowSource(Source):
    def __init__(
        self, data: Chunk, family: Family, centred: bool, workers: Workers, sketched: bool = False
    ) -> None:
        self.data, self.family, self.centred, self.workers = data, family, centred, workers
        self.design: DenseDesign | SparseDesign
        if isinstance(data.X, np.ndarray):
            self.design = DenseDesign(data.X, data.weights, centred, workers, sketched)
        else:
            from riata.design import sparse

            self.design = sparse.SparseDesign(data.X, data.weights, centred, workers)
        # Each problem holds its scores, its working columns, their Gram matrix and its factor.
        (n, p), outputs = self.design.shape, data.y[0].size
        working = min(p, 2 * n)
        self._problems_in_memory = _GROUP_BYTES // (
            8 * (10 * outputs * p + working * (n + 2 * working))
        )
        self.worth_threads = self.design.stored > 1e5
        self._scalings: dict[int, Scaling] = {}

    @property
    def in_step(self) -> bool:
        return self.design.shares_products and self._problems_in_memory >= 6

    def weights(self, left_out: int) -> Floats:
        weights = np.ones(len(self.data.y)) if self.data.weights is None else self.data.weights
        if left_out != ALL_ROWS:
            weights = weights * (self.data.folds != left_out)
        return weights / weights.sum()  # type: ignore[no-any-return]

    def expect(self, left_out: Sequence[int]) -> None:
        self._scalings = {k: s for k, s in self._scalings.items() if k in (*left_out, ALL_ROWS)}
        new = sorted({*left_out, ALL_ROWS} - self._scalings.keys())
        if not new:
            return
        weightings = np.array([self.weights(fold) for fold in new])
        moments = self.design.column_moments(weightings)
        for fold, weights, centres, scales in zip(new, weightings, *moments, strict=True):
            level, response = None, 1.0
            if self.family.name == "gaussian":
                level, response = spread(self.data.target, weights, self.centred)
            elif self.family.name == "poisson":
                response = spread(self.data.y, weights, self.centred)[1]
            self._scalings[fold] = Scaling(centres, scales, response, level)

    def scaling(self, left_out: int) -> Scaling:
        if left_out not in self._scalings:
            self.expect([left_out, *self._scalings])
        return self._scalings[left_out]

    def view(self, left_out: int) -> "RowView":
        return RowView(self, self.scaling(left_out), self.weights(left_out))

    def group_size(self) -> int:
        return max(min(self._problems_in_memory, 12), self.workers.count) if self.in_step else 64

    @cached_property
    def factors(self) -> Floats:
        """What rough products are multiplied by, so that they fit single precision."""
        scales, sketch = self.scaling(ALL_ROWS).scales, self.design.sketch
        return sketch.factors if sketch else 1 / np.where(scales > 0, scales, 1.0)

    def answer(self, requests: list[tuple[Floats, bool]]) -> list[Any]:
        R = np.concatenate([vectors for vectors, _ in requests]) if requests[1:] else requests[0][0]
        rough = requests[0][1]
        if any(other != rough for _, other in requests):
            return [self.answer([request])[0] for request in requests]
        out = np.empty((len(R), self.design.shape[1] + 1), np.float32 if rough else np.float64)
        self.design.transposed_times(R, out, self.factors if rough else None)
        out[:, -1] = 0.0
        ends = accumulate((len(vectors) for vectors, _ in requests), initial=0)
        return [out[start:stop] for start, stop in pairwise(ends)]


class RowView(View):
    screens = True
    columns: Columns
    parts: list[slice]  # the variables of each output

    def __init__(self, source: RowSource, scaling: Scaling, weights: Floats) -> None:
        data, self.source = source.data, source
        self.rows = None if weights.all() else np.flatnonzero(weights)
        kept = slice(None) if self.rows is None else self.rows
        self.shares = weights[kept]
        self.n = len(self.shares)

        def by_output(values: Floats) -> Floats:
            return np.ascontiguousarray(values[kept].reshape(self.n, -1).T)

        self.offset = None
        if scaling.level is None:
            self.y, self.weights = by_output(data.y), self.shares / scaling.response
            self.offset = None if data.offset is None else by_output(data.offset)
        else:
            self.y = (by_output(data.target) - scaling.level) / scaling.response
            self.weights = self.shares
        super().__init__(source.family, scaling, self.y @ self.shares, source.centred)
        self._gram: tuple[Ints, Floats] = np.empty(0, np.int64), np.empty((0, 0))

    def null_intercepts(self) -> Floats:
        levels = super().null_intercepts()
        if self.offset is None or not self.intercepts:
            return levels
        typical = self.offset @ self.shares
        if self.family.name == "poisson":  # then this is exact
            typical = self.offset.max() + np.log(
                np.exp(self.offset - self.offset.max()) @ self.shares
            )
        return levels - (typical[:-1] - typical[-1] if self.outputs > 1 else typical)

    def restrict(self, variables: Ints) -> None:
        self.variables, scaling = variables, self.scaling
        self.parts = [slice(0, len(variables))]
        if self.outputs > 1:
            edges = (variables // (self.p + 1)).searchsorted(np.arange(self.outputs + 1)).tolist()
            self.parts = [slice(*edge) for edge in pairwise(edges)]
        columns, earlier = variables % (self.p + 1), getattr(self, "columns", None)
        first = columns[: self.parts[0].stop]
        # Where every output has the same columns, but for the last's intercept, one product serves.
        self.alike = (
            self.outputs > 1
            and len(first) > 0
            and np.array_equal(
                np.tile(first, self.outputs)[: -1 if self.intercepts else None], columns
            )
        )
        self.columns = self.source.design.columns(
            columns, self.rows, scaling.centres, scaling.scales, earlier
        )

    def changes(self, B: Floats) -> Floats:
        """What the coefficients add to the linear predictors: (k, outputs, n)."""
        if self.outputs == 1:
            return self.columns.times(B, self.parts[0])[:, None]
        if self.alike:
            padded = np.zeros((len(B), self.outputs * self.parts[0].stop))
            padded[:, : B.shape[1]] = B
            flat = self.columns.times(padded.reshape(len(B) * self.outputs, -1), self.parts[0])
            return flat.reshape(len(B), self.outputs, self.n)
        return np.stack([self.columns.times(B[:, part], part) for part in self.parts], axis=1)

    def predictors(self, B: Floats) -> Floats:
        eta = self.changes(B)
        return eta if self.offset is None else np.add(eta, self.offset, out=eta)

    def curved(self, curvature: tuple[Floats, Floats | None], changes: Floats) -> Floats:
        """Changes in the predictors times each row's weighted second derivative."""
        diagonal, coupling = curvature
        bent = diagonal * changes
        if coupling is not None:
            bent -= coupling * (coupling * changes).sum(axis=-2, keepdims=True)
        bent *= self.weights
        return bent

    def scores_of(self, residuals: Floats) -> Floats:
        if self.outputs == 1 or self.alike:
            flat = self.columns.transposed_times(residuals.reshape(-1, self.n), self.parts[0])
            return np.ascontiguousarray(flat.reshape(len(residuals), -1)[:, : len(self.variables)])
        each = [
            self.columns.transposed_times(residuals[:, c], part)
            for c, part in enumerate(self.parts)
        ]
        return np.concatenate(each, axis=1)

    def evaluate(self, B: Floats) -> Steps[Evaluation]:
        yield from ()
        eta = self.predictors(B)
        losses, residuals = self.family.evaluate(self.y, eta)
        residuals *= self.weights
        return Evaluation(losses[:, 0].dot(self.weights), self.scores_of(residuals), eta, residuals)

    def hessian(self, b: Floats, eta: Floats | None, shared_as: object = None) -> Steps[Floats]:
        yield from ()
        if not self.quadratic:
            eta = self.predictors(b[None])[0] if eta is None else eta
            return hessian_of(self.columns, self.parts, self.family, eta, self.weights)
        # A Gram matrix never changes: only the rows of columns in a new position are computed.
        (earlier, G), m = self._gram, len(self.variables)
        shared, new = min(m, len(earlier)), stale_slots(self.variables, earlier)
        if m > len(G):
            G, old = np.empty((room_for(m, self.p),) * 2), G
            G[:shared, :shared] = old[:shared, :shared]
        workers = self.source.workers
        threads = workers.free if len(new) * self.columns.stored > _FLOPS_WORTH_A_THREAD else 1
        if 2 * len(new) > m * threads and m * self.columns.stored > _FLOPS_WORTH_A_THREAD:
            G[:m, :m] = self.columns.gram(np.sqrt(self.weights)[None], self.parts)
        elif len(new):
            pieces = np.array_split(new, threads) if threads > 1 else [new]
            blocks = workers.map(partial(self.columns.gram_rows, self.weights), pieces)
            for which, rows in zip(pieces, blocks, strict=True):
                _enter(G, which, rows)
        self._gram = self.variables, G
        return G

    def square_root(self) -> tuple[Floats, Floats]:
        from riata.design.qr import triangularised

        m, roots = len(self.variables), np.sqrt(self.weights)
        columns = self.columns
        Z = (
            columns.Z
            if isinstance(columns, DenseColumns)
            else columns.times(np.eye(m), slice(0, m))
        )
        R = triangularised((np.concatenate([Z, self.y]) * roots).T)
        return R[:, :m], R[:, m]

    def levelled(self, residuals: Floats) -> Floats:
        """Residuals that give the raw columns the same products as centred ones: (k outputs, n)."""
        R = residuals.reshape(-1, self.n)
        return R - np.multiply.outer(R.sum(axis=1), self.shares) if self.centred else R

    def all_scores(self, residuals: Floats, rough: bool = False) -> Steps[Array]:
        """The raw columns times the residuals: (k, outputs, p + 1).

        If `rough`, they are times the source's `factors`, in single precision, and from any sketch.
        """
        R = self.levelled(residuals)
        if self.rows is not None:
            R, compact = np.zeros((len(R), len(self.source.data.y))), R
            R[:, self.rows] = compact
        source, request = self.source, (R, rough)
        products: Array = (
            (yield request) if source.design.shares_products else source.answer([request])[0]
        )
        return products.reshape(len(residuals), self.outputs, self.p + 1)

    def some_scores(self, residuals: Floats, variables: Ints) -> Floats:
        """What `all_scores` would give these variables: (k, variables)."""
        (outputs, columns), scaling = np.divmod(variables, self.p + 1), self.scaling
        picked = self.source.design.columns(columns, self.rows, scaling.centres, np.ones(self.p))
        scores = picked.transposed_times(residuals.reshape(-1, self.n), slice(0, len(columns)))
        return scores.reshape(len(residuals), self.outputs, -1)[:, outputs, np.arange(len(columns))]


@kernel
def _enter(G: Floats, which: Ints, rows: Floats) -> None:
    """Make `rows` those rows, and those columns, of G."""
    for i in range(len(which)):
        target = G[which[i]]
        for j in range(rows.shape[1]):
            target[j] = rows[i, j]
    for first in range(0, rows.shape[1], 8):
        for i in range(len(which)):
            for j in range(first, min(first + 8, rows.shape[1])):
                G[j, which[i]] = rows[i, j]

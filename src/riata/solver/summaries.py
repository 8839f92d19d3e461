"""Views of tall data, whose rows are only ever summarised: every column is in the working set."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from riata.arrays import Floats, Ints, Sparse
from riata.design.chunks import Chunk, Chunks, Edited
from riata.design.moments import UNBUFFERED, Moments, fold_moments
from riata.design.products import Squares, product
from riata.families import Family
from riata.runtime.threads import Workers
from riata.solver.problem import ALL_ROWS, Scaling, Steps
from riata.solver.view import Evaluation, Source, View

Adjustment = Callable[[Floats], Sparse | None]  # from the columns' means to the encoding's T

_BLOCK_CELLS = 1 << 18


class SummarySource(Source):
    """Begins with one pass for each fold's moments, which is all that least squares ever needs."""

    def __init__(
        self,
        chunks: Chunks,
        family: Family,
        centred: bool,
        workers: Workers,
        adjustment: Adjustment | None = None,
        *,
        repeatable: bool = True,
        moments: Moments | None = None,
    ) -> None:
        self.chunks, self.family, self.centred, self.workers = chunks, family, centred, workers
        self.adjustment, self.repeatable = adjustment, repeatable
        self.quadratic = family.name == "gaussian"
        summarised = chunks if self.quadratic else Edited(chunks, partial(replace, offset=None))
        self.folds = fold_moments(summarised) if moments is None else {0: moments}
        self.total = Moments.combine(list(self.folds.values()))
        self.p = chunks.n_columns
        self.worth_threads = self.p > 60
        self.origin = self.total.mean[: self.p] if centred else np.zeros(self.p)
        self._scalings: dict[int, Scaling] = {}
        self._hessians: dict[object, Floats] = {}

    @property
    def in_step(self) -> bool:
        return not self.quadratic

    def _training(self, left_out: int) -> tuple[Moments, Scaling]:
        moments: Moments | None = self.total
        if left_out in self.folds:
            moments = self.total.without(self.folds[left_out])
        moments = moments or Moments.combine([m for k, m in self.folds.items() if k != left_out])
        T = (
            self.adjustment(moments.mean[: self.p])
            if self.adjustment and left_out != ALL_ROWS
            else None
        )
        moments = moments if T is None else moments.mapped(T)
        means, variances = moments.mean, moments.cross.diagonal() / moments.weight
        with np.errstate(all="ignore"):
            scales = np.sqrt(variances if self.centred else variances + means**2)
        centres = means if self.centred else np.zeros_like(means)
        response = float(scales[-1]) if self.family.name in ("gaussian", "poisson") else 1.0
        level = float(centres[-1]) if self.quadratic else None
        scaling = Scaling(centres[: self.p], scales[: self.p], response or 1.0, level, T)
        return moments, self._scalings.setdefault(left_out, scaling)

    def scaling(self, left_out: int) -> Scaling:
        return self._scalings.get(left_out) or self._training(left_out)[1]

    def view(self, left_out: int) -> View:
        return (GramView if self.quadratic else ChunkView)(
            self, left_out, *self._training(left_out)
        )

    def answer(self, requests: list["_Request"]) -> list[Any]:
        # Folds that name the same Hessian all get the one that the first of them asked for.
        work: dict[object, _Request] = {}
        for index, request in enumerate(requests):
            if request.shared_as not in self._hessians:
                work.setdefault(index if request.shared_as is None else request.shared_as, request)
        totals: list[Floats] = []
        if work:
            scales = self.scaling(ALL_ROWS).scales
            tame = bool(((np.abs(self.origin) <= 100 * scales) | (scales == 0)).all())
            summarise = partial(_summarise, self.family, self.origin, tame, list(work.values()))
            totals = self.chunks.reduce(summarise, _add)
        results = dict(zip(work, totals, strict=True))
        self._hessians |= {key: H for key, H in results.items() if work[key].shared_as is not None}
        answers = [results.get(i, self._hessians.get(r.shared_as)) for i, r in enumerate(requests)]
        self._hessians = dict(list(self._hessians.items())[-4:])
        return answers


class GramView(View):
    """Least squares from moments: the loss is a quadratic form in the coefficients."""

    def __init__(self, source: SummarySource, left_out: int, moments: Moments, scaling: Scaling):
        super().__init__(source.family, scaling, np.zeros(1), source.centred)
        self.source, self.left_out, self.moments = source, left_out, moments
        self.n = moments.count

    def restrict(self, variables: Ints) -> None:
        self.variables, moments = variables, self.moments
        cross, p = moments.cross, self.p
        if not self.centred:
            cross = cross + np.multiply.outer(moments.mean, moments.weight * moments.mean)
        factors = 1 / (self.scaling.scales[variables] * np.sqrt(moments.weight))
        last = 1 / (self.scaling.response * np.sqrt(moments.weight))
        inner = cross[:p, :p] if len(variables) == p else cross[np.ix_(variables, variables)]
        self.G = inner * factors
        self.G *= factors[:, None]
        self.null_scores = cross[p, variables] * factors * last

    def evaluate(self, B: Floats) -> Steps[Evaluation]:
        yield from ()
        scores = self.null_scores - product(B, self.G)
        return Evaluation(np.einsum("ij,ij->i", B, scores + self.null_scores) / -2, scores)

    def hessian(self, b: Floats, eta: Floats | None, shared_as: object = None) -> Steps[Floats]:
        yield from ()
        return self.G  # type: ignore[no-any-return]

    def square_root(self) -> tuple[Floats, Floats] | None:
        from riata.design.qr import triangle_of

        if not self.source.repeatable:
            return None
        training = Edited(self.source.chunks, partial(_leave_out, self.left_out))
        triangle = triangle_of(training, centre=self.centred)
        R, T = triangle.R / np.sqrt(triangle.weight), self.scaling.adjustment
        S = (R[:, :-1] if T is None else R[:, :-1] @ T)[:, self.variables]
        return S / self.scaling.scales[self.variables], R[:, -1] / self.scaling.response


@dataclass(frozen=True)
class _Request:
    """For the loss and scores at each of `coefs` (k, outputs, p + 1), or the Hessian at the one."""

    left_out: int
    coefs: Floats  # on the columns less the source's origin, and a column of ones
    hessian: bool = False
    shared_as: object = None


class ChunkView(View):
    """Any other family: each evaluation and each Hessian is a request for a pass."""

    def __init__(self, source: SummarySource, left_out: int, moments: Moments, scaling: Scaling):
        super().__init__(source.family, scaling, moments.mean[source.p :], source.centred)
        self.source, self.left_out, self.n = source, left_out, moments.count
        self.share = 1 / (moments.weight * scaling.response)

    def restrict(self, variables: Ints) -> None:
        # The standardised columns are ((X - origin) T + origin T - centres) / scales.
        self.variables, scaling, p = variables, self.scaling, self.p
        self.to_raw = np.eye(p + 1)
        if scaling.adjustment is not None:
            self.to_raw[:p, :p] = scaling.adjustment.toarray()
        self.to_raw[p, :p] = self.source.origin @ self.to_raw[:p, :p] - scaling.centres
        self.to_raw[:, :p] /= np.where(scaling.scales > 0, scaling.scales, 1.0)

    def _raw(self, B: Floats) -> Floats:
        every = np.zeros((len(B), self.outputs * (self.p + 1)))
        every[:, self.variables] = B
        return (every.reshape(-1, self.p + 1) @ self.to_raw.T).reshape(len(B), self.outputs, -1)

    def _own(self, raw: Floats) -> Floats:
        """Rows of derivatives by the raw coefficients, as derivatives by the variables."""
        every: Floats = raw.reshape(-1, self.p + 1) @ self.to_raw
        return every.reshape(len(raw), -1).take(self.variables, axis=1)

    def evaluate(self, B: Floats) -> Steps[Evaluation]:
        totals = (yield _Request(self.left_out, self._raw(B))) * self.share
        return Evaluation(totals[:, -1].copy(), self._own(totals[:, :-1]))

    def hessian(self, b: Floats, eta: Floats | None, shared_as: object = None) -> Steps[Floats]:
        left_out, share = self.left_out, self.share
        if shared_as is not None:
            left_out, share = ALL_ROWS, 1 / (self.source.total.weight * self.scaling.response)
        H = yield _Request(left_out, self._raw(b[None]), True, shared_as)
        return self._own(self._own(H).T) * share


@np.errstate()
def _summarise(
    family: Family, origin: Floats, tame: bool, requests: list[_Request], chunk: Chunk
) -> list[Floats]:
    """Each request's sums over one chunk, taken in blocks that stay in cache."""
    np.setbufsize(UNBUFFERED)
    chunk = chunk if isinstance(chunk.X, np.ndarray) else replace(chunk, X=chunk.X.tocsr())
    evaluations = [request for request in requests if not request.hessian]
    totals = iter(_scores(family, origin, tame, evaluations, chunk) if evaluations else [])
    return [
        _hessian(family, origin, request, chunk) if request.hessian else next(totals)
        for request in requests
    ]


def _blocks(chunk: Chunk, rows: int) -> Iterator[Chunk]:
    """Dense blocks, with y and any offset as (outputs, rows)."""
    for start in range(0, len(chunk.y), rows):
        block = chunk.take(slice(start, start + rows))
        X, size = block.X if isinstance(block.X, np.ndarray) else block.X.toarray(), len(block.y)
        offset = None if block.offset is None else block.offset.reshape(size, -1).T
        y = np.ascontiguousarray(block.y.reshape(size, -1).T)
        yield Chunk(
            X, y, np.ones(size) if block.weights is None else block.weights, offset, block.folds
        )


def _scores(
    family: Family, origin: Floats, tame: bool, requests: list[_Request], chunk: Chunk
) -> list[Floats]:
    """For each request, a row for each solution: its scores, then its loss."""
    coefs = np.concatenate([request.coefs for request in requests])
    ends = np.cumsum([len(request.coefs) for request in requests])
    (k, outputs), p = coefs.shape[:2], len(origin)
    # Tame columns are read where they lie, and the origin is taken off the sums instead.
    later = origin if tame else np.zeros(p)
    slopes = np.ascontiguousarray(coefs[:, :, :p]).reshape(-1, p)
    intercepts = coefs[:, :, p:] - (slopes @ later).reshape(k, outputs, 1)
    losses, scores, sums = np.zeros(k), np.zeros(slopes.shape), np.zeros((k, outputs))
    for block in _blocks(chunk, max(_BLOCK_CELLS // max(p, 4 * len(slopes)), 128)):
        X = block.X if tame else block.X - origin
        X = X if X.flags.forc and X.dtype == np.float64 else X.astype(np.float64)
        eta = product(slopes, X.T).reshape(k, outputs, -1)
        eta += intercepts if block.offset is None else intercepts + block.offset
        loss, residuals = family.evaluate(block.y, eta)
        for request, end in zip(requests, ends, strict=True):
            own, weights = slice(end - len(request.coefs), end), _weights(block, request.left_out)
            losses[own] += loss[own, 0] @ weights
            residuals[own] *= weights
        sums += residuals.sum(axis=2)
        scores += product(residuals.reshape(len(slopes), -1), X)
    scores = scores.reshape(k, outputs, p) - sums[:, :, None] * later
    every = np.concatenate([scores, sums[:, :, None]], axis=2).reshape(k, -1)
    return np.split(np.column_stack([every, losses]), ends[:-1])


def _hessian(family: Family, origin: Floats, request: _Request, chunk: Chunk) -> Floats:
    (outputs, width), coefs = request.coefs.shape[1:], request.coefs[0]
    each, coupled = [Squares(width) for _ in range(outputs)], Squares(outputs * width)
    height = max(_BLOCK_CELLS // (2 * outputs * width), 256)
    room = np.empty(height * width)  # made once: Dask's workers pay dearly for fresh memory
    for block in _blocks(chunk, height):
        by_column = block.X.strides[0] < block.X.strides[1]
        Z = room[: len(block.X) * width].reshape(-1, width, order="F" if by_column else "C")
        Z[:, -1] = 1.0
        np.subtract(block.X, origin, out=Z[:, :-1])
        eta, weights = coefs @ Z.T, _weights(block, request.left_out)
        diagonal, coupling = family.curvature(eta if block.offset is None else eta + block.offset)
        if coupling is not None:
            coupled.add(
                (Z[:, None] * (coupling * np.sqrt(weights)).T[:, :, None]).reshape(len(Z), -1)
            )
        for squares, root in zip(each, np.sqrt(diagonal * weights), strict=True):
            squares.add(np.multiply(Z, root[:, None], out=Z if outputs == 1 else None))
    H = -coupled.total()
    for c, squares in enumerate(each):
        H[c * width : (c + 1) * width, c * width : (c + 1) * width] += squares.total()
    return H


def _weights(chunk: Chunk, left_out: int) -> Floats:
    weights = np.ones(len(chunk.y)) if chunk.weights is None else chunk.weights
    return weights if left_out == ALL_ROWS else weights * (chunk.folds != left_out)


def _leave_out(fold: int, chunk: Chunk) -> Chunk:
    return replace(chunk, weights=_weights(chunk, fold))


def _add(left: list[Floats], right: list[Floats]) -> list[Floats]:
    return [a + b for a, b in zip(left, right, strict=True)]

"""Joins checked data to the solver: the one place that turns options and lambdas into solutions."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riata.arrays import Bools, Floats, Ints, Matrix, Sparse
from riata.design.chunks import ArrayChunks, Chunk
from riata.design.moments import Moments
from riata.errors import AccuracyWarning
from riata.families import FAMILIES
from riata.methods.data import Data
from riata.methods.options import Options
from riata.runtime.threads import Workers
from riata.solver import batch, strategy
from riata.solver.problem import ALL_ROWS, Fits, Problem
from riata.solver.rows import RowSource
from riata.solver.summaries import SummarySource
from riata.solver.view import Source
from riata.tables.inputs import blocks, canonical_csc

Report = Callable[[int], None]  # hears how many more points are solved


class Fitter:
    """Fits `data` whole, or with one fold left out. Use it inside the context of its `workers`.

    `folds` labels the rows in memory; for data in batches it is their chunks, already dealt.
    `solutions` is about how many will be asked for, and `moments` spares a pass if they are known.
    `screened` is False where `solve` will not be called, which spares getting ready for it.
    """

    def __init__(
        self,
        data: Data,
        fit_intercept: bool,
        workers: Workers,
        solutions: int,
        folds: Any = None,
        moments: Moments | None = None,
        screened: bool = True,
    ) -> None:
        self.data, self.workers, self.fit_intercept, self.folds = (
            data,
            workers,
            fit_intercept,
            folds,
        )
        family = FAMILIES[data.family]
        self.source: Source
        if data.chunks is not None:
            chunks = data.chunks if folds is None else folds
            self.chunks: Any = chunks.using(workers) if hasattr(chunks, "using") else chunks
            summarised = True
        else:
            self.chunks = ArrayChunks(
                Chunk(data.X, data.y, data.weights, data.offset, folds), workers
            )
            count = 1 if folds is None else int(folds.max()) + 1
            shape = data.X, data.family, data.y[0].size, count, solutions
            summarised = moments is not None or strategy.prefers_summaries(*shape)
        if summarised:
            known: dict[str, Any] = {
                "repeatable": getattr(data, "repeatable", True),
                "moments": moments,
            }
            self.source = SummarySource(
                self.chunks, family, fit_intercept, workers, self._adjustment, **known
            )
        else:
            sketched = screened and strategy.sketches(data.X)
            self.source = RowSource(self.chunks.whole, family, fit_intercept, workers, sketched)
            if folds is not None and count < 12:
                self.source.expect([ALL_ROWS, *range(count)])
        self.scaling = self.source.scaling(ALL_ROWS)
        self._refuse_extremes()
        self._tops: dict[int, float] = {}

    def _adjustment(self, means: Floats) -> Any:
        encoding = self.data.encoding
        return None if encoding is None or encoding.is_plain else encoding.adjustment(means)

    def _refuse_extremes(self) -> None:
        data, scales = self.data, self.scaling.scales
        response = self.scaling.response
        if response == 1 and data.chunks is None and 0 < np.abs(data.y).max() < 1e-140:
            response = 0.0  # its squares underflowed
        if scales.max() < 1e140 and 1e-140 < response < 1e140 and scales.min() > 1e-140:
            return
        if data.chunks is None and not np.isfinite(scales).all():
            data.check_finite()
        wrong = ~(scales < 1e140) | ((scales < 1e-140) & (scales > 0))
        if data.chunks is None and (flat := np.flatnonzero(scales == 0)).size:
            wrong[flat] = _underflows(data, flat)
        if wrong.any():
            name = data.feature_names[wrong.argmax()] if data.names else int(wrong.argmax())
            raise ValueError(f"X column {name!r} has a spread outside 1e-140 to 1e140; rescale it")
        if not 1e-140 < response < 1e140:
            raise ValueError("y has a spread outside 1e-140 to 1e140; rescale it")

    @property
    def moments(self) -> Moments | None:
        return self.source.total if isinstance(self.source, SummarySource) else None

    def grid(self, options: Options, count: int) -> Floats:
        """The automatic lambdas for all the rows."""
        key = id(options.penalty)
        if key not in self._tops:
            self._tops[key] = batch.top_penalty(self.source, options.problem(np.empty(0), ""))
        # With nothing to explain, any grid gives the null model.
        top = self._tops[key] if self._tops[key] > 0 else self.scaling.response
        return options.grid(top, count, self.data.n_rows < self.data.n_columns)

    def solve(self, problems: Sequence[Problem], report: Report = lambda _: None) -> list[Fits]:
        """The solutions of each problem, on the columns as its own rows encode them."""
        source, encoding = self.source, self.data.encoding
        if not isinstance(source, RowSource) or encoding is None or encoding.is_plain:
            return batch.solve(source, problems, report)
        return self.solve_apart(problems, source.weights, report)

    def solve_apart(
        self, problems: Sequence[Problem], weights_of: Callable[[int], Floats], report: Report
    ) -> list[Fits]:
        """Solve each problem on its own, under the row weights of the split that it leaves out."""

        def solve_split(split: int) -> list[Fits]:
            own = [replace(each, left_out=ALL_ROWS) for each in problems if each.left_out == split]
            if split == ALL_ROWS:
                return batch.solve(self.source, own, report)
            X, weights = self.data.X, weights_of(split)
            T = self._adjustment(X.T @ (weights / weights.sum())) if self.data.encoding else None
            data = replace(self.data, X=adjusted(X, T), weights=weights, encoding=None)
            fitter = Fitter(data, self.fit_intercept, self.workers, len(own) * len(own[0].l1))
            solved = fitter.solve(own, report)
            return [replace(fits, scaling=replace(fits.scaling, adjustment=T)) for fits in solved]

        splits = sorted({problem.left_out for problem in problems})
        results = dict(zip(splits, map(iter, self.workers.map(solve_split, splits)), strict=True))
        return [next(results[problem.left_out]) for problem in problems]


def adjusted(X: Matrix, T: Sparse | None) -> Matrix:
    """X as some training rows alone would encode it, given their `Encoding.adjustment`."""
    if T is None:
        return X
    return X @ T if isinstance(X, np.ndarray) else canonical_csc(X @ T)


def warn_of_misses(missed: Bools, kkt: Floats, lambdas: Floats, where: str = "") -> None:
    if missed.any():
        points = np.flatnonzero(missed)
        listed = ", ".join(f"{point} (lambda {lambdas[point]:.3g})" for point in points[:8])
        more = f" and {len(points) - 8} more" if len(points) > 8 else ""
        warnings.warn(
            f"the accuracy bound was not met{where} at point {listed}{more}: the worst KKT "
            f"violation is {kkt[missed].max():.1e}. Columns may be nearly dependent; "
            "a larger lambda, or some ridge penalty, would help",
            AccuracyWarning,
            stacklevel=3,
        )


def _underflows(data: Data, columns: Ints) -> Any:
    """Which of these columns, whose squared deviations are all 0, are too small to be squared."""
    X, sizes = data.X, np.zeros(len(columns))
    used = np.ones(len(data.y), bool) if data.weights is None else data.weights > 0
    if not isinstance(X, np.ndarray):
        sizes = abs(X[:, columns][used]).max(axis=0).toarray().ravel()
    elif X.dtype.kind == "f" and X.dtype.itemsize >= 8:  # nothing else holds numbers so small
        for rows in blocks(len(X), len(columns)):
            block = np.abs(X[rows, columns])
            sizes = np.maximum(sizes, block.max(axis=0, where=used[rows, None], initial=0.0))
    return (sizes > 0) & (sizes < 1e-140)

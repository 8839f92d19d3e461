"""Fits problems with each fold left out, and scores them on the rows that they did not see."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from riata.arrays import Floats, Ints
from riata.design.chunks import Chunk
from riata.errors import SeparationError
from riata.methods.data import Data
from riata.methods.fitter import Fitter, Report
from riata.runtime.threads import Workers
from riata.selection.folds import Folds, folds_for
from riata.selection.metrics import Metric
from riata.solver.problem import ALL_ROWS, Fits, Problem
from riata.solver.summaries import SummarySource

_BLOCK_CELLS = 1 << 19


class Validator:
    """The folds of `data`, and a `Fitter` that serves them all. Use it inside its `workers`."""

    def __init__(
        self, data: Data, cv: Any, groups: Any, seed: int, metric: Metric,
        fit_intercept: bool, workers: Workers, solutions: int,
    ) -> None:  # fmt: skip
        self.data, self.metric, self.workers = data, metric, workers
        self.folds: Folds | None = None
        if data.chunks is None:
            self.folds = folds_for(data, cv, groups, seed, metric)
            self.count, labels = self.folds.count, self.folds.labels
        elif metric.additive:
            labels = data.dealt(cv, seed, groups)  # type: ignore[attr-defined]
        else:
            raise ValueError(f"metric {metric.name!r} needs all rows in memory; use 'deviance'")
        self.fitter = Fitter(data, fit_intercept, workers, solutions, labels)
        source = self.fitter.source
        if self.folds is None:
            assert isinstance(source, SummarySource)
            self.count = len(source.folds)
            self.labels = list(source.folds)
            self.weights = np.array([moments.weight for moments in source.folds.values()])
            return
        self.labels = list(range(self.count))
        if labels is None:
            self.held_out = [test for _, test in self.folds.pairs]
        else:
            self.held_out = [np.flatnonzero(labels == fold) for fold in self.labels]
        if data.weights is not None:
            self.held_out = [rows[data.weights[rows] > 0] for rows in self.held_out]
        each = np.ones(len(data.y)) if data.weights is None else data.weights
        self.weights = np.array([each[rows].sum() for rows in self.held_out])

    def in_folds(self, problem: Problem) -> list[Problem]:
        return [replace(problem, left_out=fold, max_features=None) for fold in self.labels]

    def solve(self, problems: Sequence[Problem], report: Report = lambda _: None) -> list[Fits]:
        # Problems of one fold run side by side, so that they share its moments.
        order = sorted(range(len(problems)), key=lambda index: problems[index].left_out)
        ordered = [problems[index] for index in order]
        try:
            if self.folds is None or self.folds.labels is not None:
                solved = self.fitter.solve(ordered, report)
            else:
                solved = self.fitter.solve_apart(ordered, self.training_weights, report)
        except SeparationError as error:
            raise SeparationError(f"in the training rows of some fold, {error}") from None
        return [
            fits for _, fits in sorted(zip(order, solved, strict=True), key=lambda pair: pair[0])
        ]

    def training_weights(self, split: int) -> Floats:
        """The weight of each row in the fit that leaves out this split."""
        assert self.folds is not None
        counts: Any
        if split == ALL_ROWS:
            counts = np.ones(len(self.data.y))
        elif self.folds.labels is not None:
            counts = self.folds.labels != split
        else:
            counts = np.bincount(self.folds.pairs[split][0], minlength=len(self.data.y))
        weights: Floats = counts * (1.0 if self.data.weights is None else self.data.weights)
        return weights

    def score(self, by_fold: Sequence[Fits]) -> Floats:
        """The metric (folds, k) of each fold's solutions on its held-out rows."""
        by_fold, source = [fits.unadjusted() for fits in by_fold], self.fitter.source
        summarised = isinstance(source, SummarySource) and (
            self.folds is None or self.folds.labels is not None
        )
        if summarised and (self.data.family, self.metric.name) == ("gaussian", "mse"):
            assert isinstance(source, SummarySource)

            def score_fold(index: int) -> Floats:
                fits, moments = by_fold[index], source.folds[self.labels[index]]
                return moments.mean_squared_error(
                    fits.intercepts[:, 0], fits.columns, fits.coefs[:, 0]
                )

        elif self.folds is None:
            summarise = partial(
                _chunk_totals, self.metric, dict(zip(self.labels, by_fold, strict=True))
            )
            return self.fitter.chunks.reduce(summarise, np.add) / self.weights[:, None]  # type: ignore[no-any-return]
        else:

            def score_fold(index: int) -> Floats:
                whole, rows = self.fitter.chunks.whole, self.held_out[index]
                return _total(self.metric, by_fold[index], whole, rows) / self.weights[index]  # type: ignore[no-any-return]

        return np.array(
            self.workers.map(score_fold, range(self.count), worthwhile=source.worth_threads)
        )


def held_out_predictors(fits: Fits, chunk: Chunk, rows: Ints) -> Floats:
    """Linear predictors with their offsets, (k, rows), or (k, rows, classes) for several."""
    eta = fits.predictors(chunk.X, rows)
    eta = eta[:, 0] if eta.shape[1] == 1 else eta.swapaxes(1, 2)
    return eta if chunk.offset is None else eta + chunk.offset[rows]


def _total(metric: Metric, fits: Fits, chunk: Chunk, rows: Ints) -> Floats:
    """The score on `rows` times their weight."""
    step = max(_BLOCK_CELLS // (fits.intercepts.size + len(fits.columns)), 16)
    step = step if metric.additive and isinstance(chunk.X, np.ndarray) else len(rows) + 1
    total = np.zeros(len(fits))
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        weights = None if chunk.weights is None else chunk.weights[some]
        score = metric.score(chunk.y[some], held_out_predictors(fits, chunk, some), weights)
        total += score * (len(some) if weights is None else weights.sum())
    return total


def _chunk_totals(metric: Metric, by_fold: dict[int, Fits], chunk: Chunk) -> Floats:
    usable = True if chunk.weights is None else chunk.weights > 0
    return np.array(
        [
            _total(metric, fits, chunk, np.flatnonzero((chunk.folds == fold) & usable))
            for fold, fits in by_fold.items()
        ]
    )

"""How well predictions did, in the figures that people quote."""

from collections.abc import Sequence
from functools import partial
from operator import add

import numpy as np

from riata.arrays import Floats
from riata.design.chunks import Chunk, Chunks
from riata.model import Model
from riata.model.links import MEANS, exponential
from riata.selection.metrics import Metric
from riata.selection.validation import held_out_predictors
from riata.solver.problem import Fits


def scores(model: Model, y: Floats, eta: Floats, weights: Floats | None) -> dict[str, float]:
    """Figures for the linear predictor `eta` against `y`, coded as in `Data`.

    Rows where `eta` is NaN do not count. After `log_target`, errors are in the original units.
    """
    weights = np.ones(len(y)) if weights is None else weights
    used = (weights > 0) & ~np.isnan(eta.reshape(len(eta), -1)).any(axis=1)
    y, eta, weights = y[used], eta[used], weights[used]

    def score(metric: str, family: str, observed: Floats, predicted: Floats) -> float:
        return float(Metric(metric, family).score(observed, predicted[None], weights)[0])

    names = [] if model.family == "gaussian" else ["deviance"]
    if model.classes is not None:
        names += ["misclassification", *(["auc"] if y.ndim == 1 and np.ptp(y) else [])]
    figures = {name: score(name, model.family, y, eta) for name in names}
    if model.classes is not None:
        return figures
    observed, predicted = y, MEANS[model.family](eta)
    if model.log_target:
        observed, predicted = exponential(y), exponential(eta)
    mse, mae = (score(name, "gaussian", observed, predicted) for name in ("mse", "mae"))
    spread = score(
        "mse", "gaussian", observed, np.full(len(y), np.average(observed, weights=weights))
    )
    figures |= {"mse": mse, "rmse": mse**0.5, "mae": mae}
    return figures | ({"r_squared": 1 - mse / spread} if np.ptp(observed) else {})


def unlogged_scores(
    model: Model, chunks: Chunks, fold_fits: Sequence[Fits] | None = None
) -> dict[str, float]:
    """`scores` after `log_target`, in one pass; out of fold, if given the folds' fits."""
    assert model.means is not None
    typical = model.intercept + model.means @ model.coef  # about which the spread cancels little
    centre = float(exponential(np.array([typical]))[0])
    totals: Floats = chunks.reduce(partial(_unlogged_totals, model, fold_fits, centre), add)
    mse, mae, shift, square = map(float, totals[1:] / totals[0])
    figures, spread = {"mse": mse, "rmse": mse**0.5, "mae": mae}, square - shift**2
    return figures | ({"r_squared": 1 - mse / spread} if spread > 0 else {})


def _unlogged_totals(
    model: Model, fold_fits: Sequence[Fits] | None, centre: float, chunk: Chunk
) -> Floats:
    if fold_fits is None:
        eta = chunk.X @ model.coef + model.intercept + (0 if chunk.offset is None else chunk.offset)
    else:
        eta = np.empty(len(chunk.y))
        for fold, fits in enumerate(fold_fits):
            if (rows := np.flatnonzero(chunk.folds == fold)).size:
                eta[rows] = held_out_predictors(fits, chunk, rows)[0]
    observed, ones = exponential(chunk.y), np.ones(len(eta))
    errors, deviations = exponential(eta) - observed, observed - centre
    terms = np.array([ones, errors**2, abs(errors), deviations, deviations**2])
    return terms @ (ones if chunk.weights is None else chunk.weights)

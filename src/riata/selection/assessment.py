"""How well predictions did, in the figures that people quote."""

from collections.abc import Sequence
from functools import partial
from operator import add

import numpy as np

from riata.arrays import Bools, Floats, Ints
from riata.design.chunks import Chunk, Chunks
from riata.model import Model
from riata.model.links import exponential
from riata.selection.metrics import Metric, summarise
from riata.selection.validation import held_out_predictors
from riata.solver.problem import Fits
from riata.tables.tidy import format_value

_FIGURES = {
    "rmse": ("root mean squared error", None),
    "mae": ("mean absolute error", None),
    "r_squared": ("R²", ".3f"),
    "misclassification": ("misclassified", ".1%"),
    "auc": ("AUC", ".3f"),
}
_FEW_ROWS, _AMONG = 3, 100  # among fewer rows, three may well hold half of the squared error


def scored_rows(eta: Floats, weights: Floats | None = None) -> Bools:
    """The rows with a weight and a prediction: forward-only folds never hold out the first."""
    predicted = ~np.asarray(np.isnan(eta.reshape(len(eta), -1)).any(axis=1))
    return predicted if weights is None else predicted & (weights > 0)


def in_original_units(model: Model, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """The observed and the predicted values of a numeric response."""
    return exponential(y) if model.log_target else y, model.from_linear(eta)


def spread(y: Floats, weights: Floats | None) -> float:
    """The mean squared error of predicting the mean."""
    mean = np.full((1, len(y)), np.average(y, weights=weights))
    return float(Metric("mse", "gaussian").score(y, mean, weights)[0])


def scores(model: Model, y: Floats, eta: Floats, weights: Floats | None) -> dict[str, float]:
    """Figures for the linear predictor `eta` against `y`, coded as in `Data`.

    Rows where `eta` is NaN do not count. After `log_target`, errors are in the original units.
    """
    weights = np.ones(len(y)) if weights is None else weights
    used = scored_rows(eta, weights)
    y, eta, weights = y[used], eta[used], weights[used]

    def score(metric: str, family: str, observed: Floats, predicted: Floats) -> float:
        return float(Metric(metric, family).score(observed, predicted[None], weights)[0])

    names = [] if model.family == "gaussian" else ["deviance"]
    if model.classes is not None:
        names += ["misclassification", *(["auc"] if y.ndim == 1 and np.ptp(y) else [])]
    figures = {name: score(name, model.family, y, eta) for name in names}
    if model.classes is not None:
        return figures
    observed, predicted = in_original_units(model, y, eta)
    mse, mae = (score(name, "gaussian", observed, predicted) for name in ("mse", "mae"))
    figures |= {"mse": mse, "rmse": mse**0.5, "mae": mae}
    return figures | (
        {"r_squared": 1 - mse / spread(observed, weights)} if np.ptp(observed) else {}
    )


def in_words(figures: dict[str, float]) -> dict[str, str]:
    """The label and the text of each of `scores` that is worth quoting."""
    return {
        label: format(figures[name], form) if form else format_value(figures[name])
        for name, (label, form) in _FIGURES.items()
        if name in figures
    }


def dominant_errors(
    model: Model, y: Floats, eta: Floats, weights: Floats | None
) -> tuple[Ints, float] | None:
    """The few rows, if there are such, that hold most of the squared error; and their share."""
    rows = np.flatnonzero(scored_rows(eta, weights))
    if model.classes is not None or len(rows) < _AMONG:
        return None
    errors = np.abs(np.subtract(*in_original_units(model, y[rows], eta[rows])))
    if not errors.any():
        return None
    squares = (errors / errors.max()) ** 2 * (1.0 if weights is None else weights[rows])
    worst = np.argpartition(-squares, range(_FEW_ROWS))[:_FEW_ROWS]
    shares = squares[worst].cumsum() / squares.sum()
    count = int(np.searchsorted(shares, 0.5, side="right")) + 1
    return (rows[worst[:count]], float(shares[count - 1])) if count <= _FEW_ROWS else None


def leave_one_out_se_and_null(
    y: Floats, residuals: Floats, weights: Floats | None
) -> tuple[float, float]:
    """The standard error of leave-one-out, whose folds are rows, and its error for the mean."""
    weights = np.ones(len(y)) if weights is None else weights
    shares = weights / weights.sum()
    se = summarise(residuals[weights > 0, None] ** 2, weights[weights > 0])[1][0]
    return float(se), float(shares @ ((y - shares @ y) / (1 - shares)) ** 2)


def unlogged_scores(
    model: Model, chunks: Chunks, fold_fits: Sequence[Fits] | None = None
) -> dict[str, float]:
    """`scores` after `log_target`, in one pass; out of fold, if given the folds' fits."""
    assert model.means is not None
    typical = model.intercept + model.means @ model.coef  # about which the spread cancels little
    centre = float(exponential(np.array([typical]))[0])
    totals: Floats = chunks.reduce(partial(_unlogged_totals, model, fold_fits, centre), add)
    mse, mae, shift, square = map(float, totals[1:] / totals[0])
    figures, variance = {"mse": mse, "rmse": mse**0.5, "mae": mae}, square - shift**2
    return figures | ({"r_squared": 1 - mse / variance} if variance > 0 else {})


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

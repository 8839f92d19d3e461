"""How well predictions did, in the figures that people quote."""

import numpy as np

from riata.arrays import Floats
from riata.model import Model
from riata.model.links import MEANS, exponential
from riata.selection.metrics import Metric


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

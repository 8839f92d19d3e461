"""How predictions meet the responses: residuals for numbers, the ROC curve for two classes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from numpy.typing import ArrayLike

from riata.plots import canvas

_ROWS_PER_BAND = 30
_MAX_BANDS = 20
_MAX_POINTS = 20_000
_DENSITY = LinearSegmentedColormap.from_list("density", ["#8FC7E8", canvas.BLUE, "#00263D"])


def residuals(predicted: ArrayLike, observed: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw `observed - predicted` against `predicted`, and its local mean to show any curve."""
    predicted, observed = canvas.vectors(predicted=predicted, observed=observed)
    errors = observed - predicted
    ax = canvas.axes(ax, "predicted", "observed minus predicted")
    if len(errors) > _MAX_POINTS:  # points would be one blot; cells keep both density and outliers
        ax.hexbin(predicted, errors, gridsize=80, bins="log", cmap=_DENSITY, rasterized=True)
    else:
        alpha = float(np.clip(15 / np.sqrt(len(errors)), 0.3, 0.8))
        points = ax.scatter(predicted, errors, s=14, color=canvas.BLUE, alpha=alpha, linewidths=0)
        points.set_rasterized(len(errors) > canvas.MAX_MARKS)
    ax.axhline(0, color="black", linewidth=0.6)
    count = min(len(errors) // _ROWS_PER_BAND, _MAX_BANDS)
    if count >= 3:
        bands = np.array_split(np.argsort(predicted), count)
        centres = np.array([(predicted[rows].mean(), errors[rows].mean()) for rows in bands])
        ax.plot(*centres.T, color=canvas.RED, linewidth=1.5, label="local mean")
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax


def roc(
    scores: ArrayLike,
    is_positive: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the true against the false positive rate, over every cut of `scores`."""
    scores, is_positive = canvas.vectors(scores=scores, is_positive=is_positive)
    if not np.isin(is_positive, (0, 1)).all():
        raise ValueError("is_positive must hold only 0 and 1, or False and True")
    weights = 1.0 if weights is None else canvas.vectors(scores=scores, weights=weights)[1]
    cuts = np.unique(-scores, return_inverse=True)[1] + 1  # tied scores pass a cut together
    false = np.bincount(cuts, weights * (1 - is_positive)).cumsum()
    true = np.bincount(cuts, weights * is_positive).cumsum()
    if not (false[-1] > 0 and true[-1] > 0):
        raise ValueError("is_positive must hold both classes")
    false, true = false / false[-1], true / true[-1]
    ax = canvas.axes(ax, "false positive rate", "true positive rate")
    ax.plot(false, true, color=canvas.BLUE, label=f"area {np.trapezoid(true, false):.3f}")
    ax.plot([0, 1], [0, 1], color=canvas.GREY, linestyle="--", linewidth=0.8, label="chance")
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    ax.legend(loc="lower right", frameon=False)
    return ax

"""Pictures of arrays. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from riata.plots.curves import bias_variance, cv_curve
from riata.plots.diagnostics import residuals, roc
from riata.plots.paths import coefficient_paths
from riata.plots.rankings import coefficients, comparison

__all__ = [
    "bias_variance",
    "coefficient_paths",
    "coefficients",
    "comparison",
    "cv_curve",
    "residuals",
    "roc",
]

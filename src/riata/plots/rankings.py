"""Named things in order: the largest coefficients, and the methods of a comparison."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from riata.plots import canvas


def coefficients(
    values: ArrayLike,
    names: Sequence[str] | None = None,
    *,
    xlabel: str = "coefficient",
    intervals: ArrayLike | None = None,
    max_bars: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw the `max_bars` largest nonzero `values` as bars, with (low, high) `intervals`."""
    (values,) = canvas.vectors(values=values)
    canvas.check_length("names", names, len(values))
    canvas.check_length("intervals", intervals, len(values))
    shown = canvas.largest(np.abs(values), max_bars)
    rows = np.arange(len(shown))
    ax = canvas.axes(ax, xlabel)
    colours = [canvas.BLUE if value > 0 else canvas.RED for value in values[shown]]
    ax.barh(rows, values[shown], height=0.7, color=colours)
    if intervals is not None:
        low, high = np.asarray(intervals, dtype=float)[shown].T
        ax.hlines(rows, low, high, color="black", linewidth=1)
    ax.axvline(0, color="black", linewidth=0.6)
    _name_rows(ax, canvas.labels(names, shown))
    nonzero = np.count_nonzero(values)
    if nonzero == 0:
        canvas.note(ax, "all are zero")
    elif nonzero > len(shown):
        canvas.note(ax, f"the {len(shown)} largest of {nonzero:,}")
    return ax


def comparison(
    methods: Sequence[str],
    errors: ArrayLike,
    se: ArrayLike,
    *,
    tied: ArrayLike | None = None,
    xlabel: str = "held-out error",
    ax: Axes | None = None,
) -> Axes:
    """Draw each method's error with a bar of one `se`; those `tied` with the best stand out."""
    errors, se = canvas.vectors(errors=errors, se=se)
    canvas.check_length("methods", methods, len(errors))
    canvas.check_length("tied", tied, len(errors))
    leading = np.ones(len(errors), bool) if tied is None else np.asarray(tied, dtype=bool)
    ax = canvas.axes(ax, xlabel)
    kinds = [(leading, canvas.BLUE, "best, or tied with it"), (~leading, canvas.GREY, "worse")]
    for members, colour, label in kinds:
        if len(rows := np.flatnonzero(members)):
            ax.errorbar(errors[rows], rows, xerr=se[rows], fmt="o", color=colour, label=label)
    _name_rows(ax, canvas.labels(methods, range(len(errors))))
    ax.grid(axis="x", linewidth=0.4, alpha=0.5)
    if tied is not None:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize=9)
    return ax


def _name_rows(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), names, fontsize=9, **canvas.literal())
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)

"""Coefficient paths, with the largest labelled in the margin."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import isotonic_regression

from riata.arrays import Floats, Ints, Matrix
from riata.plots import canvas

_MAX_LINES = 1000  # more would only fill in the band around zero
_LABEL_HEIGHT = 12.5  # points


def coefficient_paths(
    x: ArrayLike,
    coefs: Matrix,
    names: Sequence[str] | None = None,
    *,
    xlabel: str = "lambda",
    log_x: bool = False,
    scales: ArrayLike | None = None,
    marks: Mapping[str, float] | None = None,
    max_labels: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Draw each column of `coefs` (points by columns, dense or sparse) against `x`.

    `scales` multiplies the columns, to compare them in standard units. `marks` names values
    of `x` to draw as vertical lines. The `max_labels` largest paths get a colour and a name.
    """
    (x,) = canvas.vectors(x=x)
    matrix = sparse.csc_array(coefs, dtype=float)
    if matrix.shape[0] != len(x):
        raise ValueError(f"coefs has {matrix.shape[0]} rows for the {len(x)} values of x")
    canvas.check_length("names", names, matrix.shape[1])
    canvas.check_length("scales", scales, matrix.shape[1])
    if scales is not None:
        matrix = matrix @ sparse.diags_array(np.asarray(scales, dtype=float))
    # The mean size along the path favours columns that enter early and stay.
    sizes = abs(matrix).sum(axis=0)
    columns = _thin(canvas.largest(sizes, len(sizes)))
    paths = matrix[:, columns].toarray().T

    ax = canvas.axes(ax, xlabel, "coefficient" if scales is None else "standardised coefficient")
    canvas.path_axis(ax, x, log_x)
    ax.axhline(0, color="black", linewidth=0.6)
    height = ax.bbox.height * 72 / ax.figure.dpi
    named = min(max_labels, len(columns), int(height / _LABEL_HEIGHT))
    _draw_crowd(ax, x, paths[named:])
    ax.update_datalim(np.column_stack([x, np.zeros_like(x)]))
    ax.margins(x=0)
    _draw_named(ax, x, paths[:named], canvas.labels(names, columns[:named]), height)
    _draw_marks(ax, marks or {})
    used = np.count_nonzero(sizes)
    if used > named:
        drawn = f", {len(columns):,} drawn" if used > len(columns) else ""
        canvas.note(ax, f"{used:,} columns enter{drawn}; the {named} largest are named")
    return ax


def _thin(ranked: Ints) -> Ints:
    """The largest paths, and an even sample of the rest."""
    if len(ranked) <= _MAX_LINES:
        return ranked
    half = _MAX_LINES // 2
    return ranked[np.r_[:half, np.linspace(half, len(ranked) - 1, half).astype(int)]]


def _draw_crowd(ax: Axes, x: Floats, paths: Floats) -> None:
    lines = np.stack([np.broadcast_to(x, paths.shape), paths], axis=-1)
    crowd = LineCollection(list(lines), colors=canvas.GREY, linewidths=0.6, alpha=0.45, zorder=1)
    crowd.set_rasterized(paths.size > canvas.MAX_MARKS)
    ax.add_collection(crowd)


def _draw_named(ax: Axes, x: Floats, paths: Floats, names: list[str], height: float) -> None:
    # Colours go round in the order of the lines' ends, so that neighbours never share one.
    order: Ints = np.argsort(paths[:, -1], kind="stable")
    colours = [colour for colour, _ in zip(cycle(canvas.PALETTE), order, strict=False)]
    for j, colour in zip(order, colours, strict=True):
        ax.plot(x, paths[j], color=colour, linewidth=1.5, marker="o" if len(x) == 1 else "")
    ax.autoscale_view()
    bottom, top = ax.get_ylim()
    places = _spread((paths[order, -1] - bottom) / (top - bottom), _LABEL_HEIGHT / height)
    for j, colour, place in zip(order, colours, places, strict=True):
        leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.6, "relpos": (0, 0.5)}
        ax.annotate(
            names[j],
            (x[-1], paths[j, -1]),
            xytext=(1.05, place),
            textcoords="axes fraction",
            arrowprops={**leader, "patchA": None, "shrinkA": 0, "shrinkB": 1},
            annotation_clip=False,
            color=colour,
            fontsize=9,
            verticalalignment="center",
            **canvas.literal(),
        )


def _spread(wanted: Floats, gap: float) -> Floats:
    """The places in [0, 1] nearest to the rising `wanted` that lie at least `gap` apart."""
    if not len(wanted):
        return wanted
    steps = gap * np.arange(len(wanted))
    return np.asarray(np.clip(isotonic_regression(wanted - steps).x, 0, 1 - steps[-1]) + steps)


def _draw_marks(ax: Axes, marks: Mapping[str, float]) -> None:
    for label, at in marks.items():
        ax.axvline(at, color="#333333", linewidth=0.9, linestyle="--")
        # The label goes on the side with more room, away from the paths' names.
        left = (ax.transScale + ax.transLimits).transform((at, 0))[0] > 0.5
        ax.annotate(
            label,
            (at, 1),
            xycoords=ax.get_xaxis_transform(),
            xytext=(-3 if left else 3, 0),
            textcoords="offset points",
            horizontalalignment="right" if left else "left",
            verticalalignment="top",
            fontsize="small",
            **canvas.literal(),
        )

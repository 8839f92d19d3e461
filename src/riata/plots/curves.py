"""Error along a path: cross-validated, or split into bias and variance."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from riata.arrays import Floats
from riata.plots import canvas

_SIZE_TICKS = 9


def cv_curve(
    x: ArrayLike,
    mean: ArrayLike,
    se: ArrayLike | None = None,
    *,
    best: int | None = None,
    one_se: int | None = None,
    sizes: ArrayLike | None = None,
    xlabel: str = "lambda",
    ylabel: str = "cross-validated error",
    log_x: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw `mean` with bars of one `se`, marking the points at indices `best` and `one_se`.

    `sizes`, the number of columns kept at each point, goes along the top.
    """
    x, mean = canvas.vectors(x=x, mean=mean)
    ax = canvas.axes(ax, xlabel, ylabel)
    canvas.path_axis(ax, x, log_x)
    if se is not None:
        se = canvas.vectors(x=x, se=se)[1]
        ax.vlines(x, mean - se, mean + se, color=canvas.GREY, linewidth=0.8, alpha=0.6)
    ax.plot(x, mean, "o-", color=canvas.BLUE, markersize=2.5, linewidth=1)
    if sizes is not None:
        sizes = canvas.vectors(x=x, sizes=sizes)[1]
        _size_axis(ax, x, sizes)
    rules = [("best", best, canvas.RED, "--"), ("one-SE rule", one_se, canvas.GREEN, ":")]
    for rule, index, colour, style in rules:
        if index is not None:
            kept = "" if sizes is None else f" ({sizes[index]:,.0f} kept)"
            label = f"{rule}: {x[index]:.3g}{kept}"
            ax.axvline(x[index], color=colour, linestyle=style, linewidth=1.3, label=label)
    if best is not None or one_se is not None:
        ax.legend(fontsize="small", edgecolor="none", framealpha=0.9)
    return ax


def _size_axis(ax: Axes, x: Floats, sizes: Floats) -> None:
    """Tick the points nearest to even steps across the picture, however `x` is spaced."""
    across = ax.xaxis.get_transform().transform(x).ravel()
    steps = np.linspace(across.min(), across.max(), _SIZE_TICKS)
    distances = np.abs(across[:, None] - steps)
    near = distances.min(axis=0) <= (steps[1] - steps[0]) / 3
    ticked = np.unique(distances.argmin(axis=0)[near])
    top = ax.secondary_xaxis("top")
    top.set_xticks(x[ticked], [f"{size:,.0f}" for size in sizes[ticked]], fontsize="small")
    top.minorticks_off()
    top.set_xlabel("columns kept", fontsize="small")


def bias_variance(
    x: ArrayLike,
    bias2: ArrayLike,
    variance: ArrayLike,
    noise: float = 0.0,
    *,
    xlabel: str = "lambda",
    log_x: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw squared bias, variance, noise, and the expected error that they sum to."""
    x, bias2, variance = canvas.vectors(x=x, bias2=bias2, variance=variance)
    total = bias2 + variance + noise
    ax = canvas.axes(ax, xlabel, "expected squared error")
    canvas.path_axis(ax, x, log_x)
    ax.plot(x, total, "o-", color="black", markevery=[int(total.argmin())], label="total")
    ax.plot(x, bias2, color=canvas.BLUE, label="bias²")
    ax.plot(x, variance, color=canvas.RED, label="variance")
    ax.plot(x, np.full_like(x, noise), color=canvas.GREY, linestyle="--", label="noise")
    ax.set_ylim(bottom=0)
    ax.legend(frameon=False, fontsize="small")
    return ax

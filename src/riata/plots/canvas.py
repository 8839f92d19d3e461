"""What every picture shares: its Axes, its colours, and users' names as safe, short labels."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from riata.arrays import Floats, Ints

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, RED, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#8A8F98"
PALETTE = (BLUE, RED, GREEN, "#CC79A7", "#E69F00", "#56B4E9", "#333333")

MAX_MARKS = 5000  # beyond this many points or lines, vector files hold them as one image
_LABEL_WIDTH = 28
_WIDE_SCRIPT_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Arial Unicode MS",
)


def axes(ax: Axes | None, xlabel: str, ylabel: str = "") -> Axes:
    """The caller's Axes or a new one, labelled."""
    if ax is None:
        from matplotlib import pyplot  # chooses a backend, so only when a figure is needed

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set_xlabel(xlabel, **literal())
    ax.set_ylabel(ylabel, **literal())
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal() -> dict[str, Any]:
    """Text options under which `$` is a dollar sign, and Chinese has a font if one is installed."""
    families = [*rcParams["font.family"], *_installed_wide_fonts()]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


@cache
def _installed_wide_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _WIDE_SCRIPT_FONTS if name in installed][:1]


def labels(names: Sequence[str] | None, columns: Iterable[int]) -> list[str]:
    return [f"x{j}" if names is None else _shorten(str(names[j])) for j in columns]


def _shorten(name: str) -> str:
    """One line without its middle, since long names mostly differ at their ends."""
    name = " ".join("".join(c if c.isprintable() else " " for c in name).split())
    width = sum(2 if east_asian_width(c) in "WF" else 1 for c in name)
    if width <= _LABEL_WIDTH:
        return name
    half = len(name) * (_LABEL_WIDTH - 1) // width // 2
    return f"{name[:half]}…{name[-half:]}"


def vectors(**named: ArrayLike) -> list[Floats]:
    """The arguments as one-dimensional arrays of one length."""
    arrays = [np.asarray(values, dtype=float) for values in named.values()]
    for name, array in zip(named, arrays, strict=True):
        if array.ndim != 1 or not array.size:
            raise ValueError(f"{name} must be a non-empty vector, but has shape {array.shape}")
        check_length(name, array, len(arrays[0]))
    return arrays


def check_length(name: str, values: Any, expected: int) -> None:
    if values is not None and len(values) != expected:
        raise ValueError(f"{name} has {len(values)} entries where {expected} are needed")


def largest(sizes: Floats, count: int) -> Ints:
    """Where the `count` largest positive sizes are, largest first."""
    order = np.argsort(-sizes, kind="stable")[:count]
    return order[sizes[order] > 0]


def path_axis(ax: Axes, x: Floats, log_x: bool) -> None:
    """Scale the x axis, and turn it so that the path runs from left to right."""
    positive = x[x > 0]
    if log_x and len(positive) == len(x):
        ax.set_xscale("log")
    elif log_x and len(positive):  # a path may end at no penalty at all
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())), linscale=0.5)
    ax.xaxis.set_inverted(bool(x[0] > x[-1]))


def note(ax: Axes, text: str) -> None:
    """A remark above the top right corner, where it covers no data."""
    ax.set_title(text, loc="right", fontsize="small", color="#555555")

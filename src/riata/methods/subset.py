"""The best subset of columns of each size, and forward stepwise selection."""

import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from riata.arrays import Bools, Floats
from riata.design.qr import Triangle, column_lengths
from riata.design.rank import Basis, basis_of
from riata.design.rows import inverse_scales, rows_of, squares_in_range
from riata.errors import AccuracyWarning
from riata.methods import passes
from riata.methods.data import Data, prepare
from riata.methods.options import number, whole_number
from riata.methods.stepwise import Explicit, forward_order
from riata.methods.subsets import Subsets, nested_fits, separate_fits
from riata.runtime.threads import blas_threads

MOST_COLUMNS = 2_000  # for the exact search
_MOST_STACK_BYTES = 2e9
_WIDE_STEPS = 200
_SHARE_FOR_ALL_SIZES = 0.8  # of the time; the rest goes on proving the small sizes one by one
_NUDGE = 1e-7


def best_subset(
    X: Any,
    y: Any = None,
    max_size: int | None = None,
    *,
    forced: Any = (),
    time_limit: float | None = 60.0,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
) -> Subsets:
    """The columns with the least residual sum of squares, for each size up to `max_size`.

    `forced` columns, by name or number, are in every subset and count towards its size. After
    `time_limit` seconds (None for no limit) the search warns, and returns the best that it found,
    with `proven` false. `sample_weight`, `offset`, `fit_intercept` and `n_jobs` are as in `ols`.
    """
    seconds = checked_time_limit(time_limit)
    data = subset_data(X, y, sample_weight, offset, fit_intercept, n_jobs, chunked=True)
    result = searched(data, max_size, forced_columns(data, forced), fit_intercept, n_jobs, seconds)
    warn_if_unproven(result, "best_subset", seconds)
    return result


def forward_stepwise(
    X: Any,
    y: Any = None,
    max_size: int | None = None,
    *,
    forced: Any = (),
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
) -> Subsets:
    """Nested subsets, each adding the column that lowers the residual sum of squares most.

    It takes any number of columns, but proves nothing. On wide data `max_size` is by default half
    the rows, and at most 200. The other arguments are those of `best_subset`.
    """
    data = subset_data(X, y, sample_weight, offset, fit_intercept, n_jobs, chunked=True)
    return stepped(data, max_size, forced_columns(data, forced), fit_intercept, n_jobs)


def subset_data(
    X: Any, y: Any, weights: Any, offset: Any, intercept: bool, n_jobs: int | None, *, chunked: bool
) -> Data:
    passes.check_flags(fit_intercept=intercept)
    data = prepare(X, y, sample_weight=weights, offset=offset, chunked=chunked, n_jobs=n_jobs)
    passes.require_gaussian(data, "subset selection")
    if data.chunks is None and data.y.ndim != 1:
        raise ValueError("y has several columns, but subsets are chosen for one response at a time")
    return data


def checked_time_limit(time_limit: Any) -> float:
    return np.inf if time_limit in (None, np.inf) else number(time_limit, "time_limit")


def forced_columns(data: Data, forced: Any) -> list[int]:
    """Positions in X. The name of a category stands for all its levels."""
    given = (
        list(forced) if isinstance(forced, Iterable) and not isinstance(forced, str) else [forced]
    )
    if any(isinstance(column, bool | np.bool_) for column in given):
        raise TypeError("forced must list column names or numbers, not a mask")
    places = [data.positions(column, "forced") for column in given if column is not None]
    return sorted({column for place in places for column in range(place.start, place.stop)})


def warn_if_unproven(result: Subsets, method: str, seconds: float) -> None:
    if not result.proven.all():
        sizes = result.sizes[~result.proven]
        warnings.warn(
            f"{method} reached its time_limit of {seconds:g} s: the subsets of sizes {sizes[0]} to "
            f"{sizes[-1]} are the best found, but unproven; raise time_limit or lower max_size",
            AccuracyWarning,
            stacklevel=3,
        )


def _largest_size(max_size: Any, default: int, most: int, forced: int) -> int:
    if max_size is None:
        return max(min(default, most), forced)
    if whole_number(max_size, "max_size", 0) < forced:
        raise ValueError(f"max_size is {max_size}, but forced has {forced} columns")
    return max(min(int(max_size), most), forced)


def _factored(
    data: Data, fit_intercept: bool, n_jobs: int | None
) -> tuple[Triangle, dict[str, Floats]]:
    centred = passes.factored(data, n_jobs, quick=True)
    facts = passes.column_facts(centred, data.n_columns)
    return centred if fit_intercept else centred.uncentred(), facts


def _unit_columns(triangle: Triangle, basis: Basis) -> tuple[Floats, Floats]:
    """X and y scaled to length 1."""
    (length,) = column_lengths(triangle.R[:, -1:]).tolist()
    X = basis.X * inverse_scales(column_lengths(basis.X), True)
    return X, basis.target[:, 0] / (length or 1.0)


def stepped(
    data: Data, max_size: int | None, forced: list[int], fit_intercept: bool, n_jobs: int | None
) -> Subsets:
    """`forward_stepwise`, for checked arguments."""
    with blas_threads(n_jobs):
        rows = None
        if data.chunks is None and data.n_columns >= min(data.n_rows - 1, MOST_COLUMNS):
            rows = rows_of(data.X, data.weights, fit_intercept, True, n_jobs)
        if rows is not None and squares_in_range(data.X, rows.spreads):
            target = data.y if data.offset is None else data.y - data.offset
            y = rows.project((target - target[rows.shares.argmax()] * fit_intercept) * rows.roots)
            order, _ = forward_order(
                rows, y / (np.abs(y).max() or 1.0), _steps(data, max_size, forced), forced
            )
            triangle = passes.factored(data, n_jobs, quick=False, columns=np.array(order, np.int64))
            triangle, sigma = triangle if fit_intercept else triangle.uncentred(), np.nan
            means, scales = (rows.centres, rows.spreads) if fit_intercept else data.moments
            facts = {"means": means, "scales": scales}
        else:
            triangle, facts = _factored(data, fit_intercept, n_jobs)
            basis = basis_of(triangle, data.n_columns)
            X, y = _unit_columns(triangle, basis)
            order, _ = forward_order(Explicit(X), y, _steps(data, max_size, forced), forced)
            sigma, triangle = _sigma(triangle, basis), triangle.select(np.array([*order, -1]))
        entered = np.array(order, dtype=np.int64)
        subsets = [np.sort(entered[:size]) for size in range(len(forced), len(order) + 1)]
        fits = nested_fits(triangle, entered, len(forced), data.n_columns)
    proven = np.zeros(len(subsets), dtype=bool)
    return Subsets(data, "forward_stepwise", subsets, proven, fit_intercept, *fits, sigma, facts)


def _steps(data: Data, max_size: int | None, forced: list[int]) -> int:
    n, p = data.n_rows, data.n_columns
    default = p if p < min(n - 1, MOST_COLUMNS) else min(n // 2, _WIDE_STEPS)
    return _largest_size(max_size, default, min(n + len(forced), p), len(forced))


def _sigma(triangle: Triangle, basis: Basis) -> float:
    """From the fit on all the columns, if that leaves a residual."""
    spare = triangle.count - triangle.centred - len(basis.kept)
    return float(basis.residual[0] / np.sqrt(spare)) if spare > 0 else np.nan


def searched(
    data: Data,
    max_size: int | None,
    forced: list[int],
    fit_intercept: bool,
    n_jobs: int | None,
    seconds: float,
    stop: Callable[[], bool] = lambda: False,
) -> Subsets:
    """`best_subset`, for checked arguments and without its warning; it may be told to `stop`."""
    if data.chunks is None:
        _require_room(data.n_columns, 1)
    with blas_threads(n_jobs):
        triangle, facts = _factored(data, fit_intercept, n_jobs)
        p, spare = data.n_columns, triangle.count - fit_intercept
        order = np.concatenate([forced, np.delete(np.arange(p), forced), [p]]).astype(np.int64)
        basis = basis_of(triangle.select(order) if forced else triangle, p)
        X, y = _unit_columns(triangle, basis)
        given = int((basis.kept < len(forced)).sum())  # the rank of the forced columns
        rank, unused = len(basis.kept), len(forced) - given
        top = _largest_size(max_size, spare - 1 + unused, rank + unused, len(forced)) - len(forced)
        _require_room(p, top)
        aliased = np.setdiff1d(np.flatnonzero(X[given:].any(axis=0)), basis.kept)
        free = np.concatenate([basis.kept[given:], aliased])
        members, proven = _best_of_each_size(X[given:, free], y[given:], top, seconds, stop)
        subsets = [np.union1d(order[: len(forced)], order[free[chosen]]) for chosen in members]
        fits, sigma = separate_fits(triangle, subsets), _sigma(triangle, basis)
    return Subsets(data, "best_subset", subsets, proven, fit_intercept, *fits, sigma, facts)


def _require_room(p: int, top: int) -> None:
    if p > MOST_COLUMNS:
        raise ValueError(
            f"X has {p:,} columns, over the limit of {MOST_COLUMNS:,}; use forward_stepwise"
        )
    if top > (most := int(_MOST_STACK_BYTES / (16 * p * p))):
        raise ValueError(
            f"max_size can be at most {most} with {p:,} columns; set it, or use forward_stepwise"
        )


def _best_of_each_size(
    X: Floats, y: Floats, top: int, seconds: float, stop: Callable[[], bool]
) -> tuple[Bools, Bools]:
    """The members of each size from 0 to `top`, and whether they are proven best."""
    rank, p = X.shape
    members, proven = np.zeros((p + 1, p), dtype=bool), np.ones(top + 1, dtype=bool)
    if not top:
        return members[:1], proven
    from riata.methods.subset_search import Records, search

    # A dependent column gets a tiny row of its own, so that every subset has full rank. That adds
    # at most (nudge b)^2 to a sum of squares, of which the total is 1.
    R, y = np.vstack([X, _NUDGE * np.eye(p)[rank:]]), np.append(y, np.zeros(p - rank))
    rounding = 1e-28 if rank == p else 10 * _NUDGE**2
    records = Records(members, np.full(p + 1, np.inf), rounding)
    lengths = column_lengths(R)
    order, rss = forward_order(Explicit(R / lengths), y, top)
    for size, value in enumerate(rss):
        members[size, order[:size]], records.to_beat[size] = True, value * (1 - 1e-11) - rounding

    search(R, y, records, 1, np.inf, stop)  # compiling takes none of the time allowed
    start = time.monotonic()
    if not search(R, y, records, top, start + _SHARE_FOR_ALL_SIZES * seconds, stop):
        size = 2
        while size <= top and search(R, y, records, size, start + seconds, stop):
            size += 1
        proven[size:p] = False
    return members[: top + 1], proven

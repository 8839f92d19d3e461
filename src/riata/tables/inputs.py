"""Checks users' arrays, and says where they are wrong. Nothing here changes its input."""

import inspect
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from riata.arrays import Array, Bools, Floats, Matrix, Sparse
from riata.errors import DataWarning

_REAL = "fiub"
_BLOCK_CELLS = 1 << 17  # a megabyte of float64, which stays in the processor's cache


def is_sparse(X: Any) -> bool:
    scipy_sparse = sys.modules.get("scipy.sparse")
    return scipy_sparse is not None and bool(scipy_sparse.issparse(X))


def is_frame(X: Any) -> bool:
    """Whether X is a table with named columns (asking imports no frame library)."""
    if isinstance(X, np.ndarray):
        return False
    return hasattr(type(X), "columns") or hasattr(type(X), "column_names")


def blocks(count: int, cells_each: int) -> Iterator[slice]:
    """Slices of `count` rows or columns, small enough to convert or copy at no risk."""
    step = max(1, _BLOCK_CELLS // max(cells_each, 1))
    return (slice(start, start + step) for start in range(0, count, step))


def tiles(X: Array) -> Iterator[tuple[slice, slice]]:
    """Rows and columns of small pieces that cover X, each in long runs of its memory."""
    n, p = X.shape
    if abs(X.strides[0]) >= abs(X.strides[1]):
        return ((rows, slice(None)) for rows in blocks(n, p))
    height = min(n, _BLOCK_CELLS)
    return ((rows, columns) for columns in blocks(p, height) for rows in blocks(n, 1))


def as_array(values: Any, name: str) -> Array:
    """A plain NumPy array of the values, whatever they are; masked entries become missing."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        hidden = np.ma.getmaskarray(values)
        plain = np.asarray(values)
        if not hidden.any():
            return plain
        plain = plain.astype(plain.dtype if plain.dtype.kind in "fc" else object)
        plain[hidden] = np.nan
        return plain
    if is_sparse(values):
        return np.asarray(values.toarray())
    if getattr(values, "num_chunks", 0) and values.null_count:
        values = values.combine_chunks()  # in chunks, Arrow turns a null category into a real one
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: its rows differ in length") from error
    # NumPy would spell a NaN among words as the word 'nan'.
    mixed = array.dtype.kind == "U" and isinstance(values, list | tuple)
    return np.array(values, dtype=object) if mixed else array


def missing_entries(values: Array) -> Bools:
    """Where the values are None, NaN or pandas' NA."""
    if values.dtype.kind == "f":
        return np.isnan(values)
    if values.dtype.kind != "O":
        return np.zeros(values.shape, bool)
    # NA compared with itself is NA, which is not True either.
    flags = (v is None or not ((same := v == v) is True or same is np.True_) for v in values.flat)
    return np.fromiter(flags, bool, values.size).reshape(values.shape)


def as_real(values: Any, name: str) -> Array:
    """An array of real numbers, uncopied where the values already are one."""
    array = as_array(values, name)
    if array.dtype.kind in _REAL:
        return array
    if array.dtype.kind not in "OUST":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        pass
    numbers = np.full(array.shape, np.nan)
    for place in map(tuple, np.argwhere(~missing_entries(array))):
        value = array.item(place)
        try:
            numbers[place] = float(value)
        except (TypeError, ValueError, OverflowError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{name} must hold numbers, but has {value!r}{_place(place)}") from None
    return numbers


def as_floats(values: Any, name: str) -> Floats:
    """Contiguous float64 values, which may still include NaN."""
    return np.asarray(as_real(values, name), dtype=np.float64, order="C")


def as_matrix(X: Any, name: str = "X") -> Matrix:
    """X as a two-dimensional real array, or the sparse matrix that it is."""
    if not is_sparse(X):
        X = as_real(X, name)
    elif X.dtype.kind not in _REAL:
        raise TypeError(f"{name} must hold real numbers, not {X.dtype}")
    if X.ndim != 2:
        hint = "; reshape(-1, 1) makes one column, and reshape(1, -1) one row" * (X.ndim == 1)
        raise ValueError(f"{name} must have rows and columns, but has shape {X.shape}{hint}")
    return X


def canonical_csc(X: Sparse) -> Sparse:
    """Float64 columns with sorted, distinct, narrow indices, sharing X's memory if they can."""
    from scipy import sparse

    X = sparse.csc_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    index = np.int32 if max(X.nnz, *X.shape) < 2**31 else np.int64
    parts = (X.data, np.float64), (X.indices, index), (X.indptr, index)
    X = sparse.csc_array(tuple(np.ascontiguousarray(*part) for part in parts), shape=X.shape)
    X.has_canonical_format = True
    return X


def require_finite(values: Matrix, name: str, columns: Sequence[Any] | None = None) -> None:
    """Raise a ValueError that names the row and column of a NaN or infinity, if there is one."""
    if values.dtype.kind != "f":
        return
    place: tuple[Any, ...]
    if not isinstance(values, np.ndarray):
        if values.format in ("csr", "csc") and np.isfinite(values.data).all():
            return
        entries = values.tocoo()
        bad = np.flatnonzero(~np.isfinite(entries.data))
        if not bad.size:
            return
        value, place = entries.data[bad[0]], (entries.row[bad[0]], entries.col[bad[0]])
    else:
        large = values.ndim == 2 and values.size > _BLOCK_CELLS
        pieces = (values[tile] for tile in tiles(values)) if large else (values,)
        if all(np.isfinite(piece).all() for piece in pieces):
            return
        place = np.unravel_index(np.argmin(np.isfinite(values)), values.shape)
        value = values[place]
    if columns is not None:
        place = (place[0], columns[int(place[1])])
    what = "a missing value (NaN)" if np.isnan(value) else f"an infinite value ({value})"
    raise ValueError(f"{name} has {what}{_place(place)}")


def finite_numbers(values: Any, name: str) -> Floats:
    """Numbers read from a file, where text or null must not pass for one."""
    array = np.array(values)
    if array.dtype.kind not in "fi" or not np.isfinite(array).all():
        raise ValueError(f"{name} holds something other than finite numbers")
    return array.astype(np.float64)


def column_sums(X: Array) -> Array:
    """NaN or infinite for a column that has such a value: the quickest way to find those."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(np.ones(len(X), X.dtype) @ X)


def notify(message: str) -> None:
    """Raise a DataWarning that points at the user's own line."""
    level, caller = 1, inspect.currentframe()
    while caller is not None and caller.f_globals.get("__name__", "").startswith("riata."):
        level, caller = level + 1, caller.f_back
    warnings.warn(message, DataWarning, stacklevel=level)


def require_rows(values: Array, count: int, name: str) -> None:
    if values.ndim == 0:
        raise ValueError(f"{name} must have a value for each of X's {count} rows, not {values}")
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} rows, but X has {count}")


def as_vector(values: Array, name: str) -> Array:
    """One value a row, from shape (n,) or (n, 1)."""
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must have one value a row, but has shape {values.shape}")
    return values


def row_index(values: Any) -> Any:
    """The index of a pandas frame or series; None for anything else."""
    index = getattr(values, "index", None)
    return index if hasattr(index, "equals") else None


def per_row(values: Any, name: str, count: int, index: Any = None) -> Array:
    """Values that go with X's `count` rows, and with its pandas `index` if both have one."""
    array = as_array(values, name)
    require_rows(array, count, name)
    own = None if index is None else row_index(values)
    if own is not None and not own.equals(index):
        raise ValueError(
            f"X and {name} have different indexes, so their rows may not match: "
            f"reindex {name} like X, or pass {name}.to_numpy() to pair the rows by position"
        )
    return array


def shaped_offset(offset: Array, outputs: int | None) -> Floats:
    """The offset as (n,), or as (n, outputs), where one column serves for all."""
    offset = as_floats(offset, "offset")
    if outputs is None:
        return as_vector(offset, "offset")
    if offset.shape[1:] not in ((), (1,), (outputs,)):
        raise ValueError(f"offset must have {outputs} columns, but has shape {offset.shape}")
    return np.broadcast_to(offset[:, None] if offset.ndim == 1 else offset, (len(offset), outputs))


def _place(place: tuple[Any, ...]) -> str:
    words = (repr(at) if isinstance(at, str) else str(at) for at in place)
    where = ", ".join(f"{axis} {at}" for axis, at in zip(("row", "column"), words, strict=False))
    return f" in {where}" if where else ""

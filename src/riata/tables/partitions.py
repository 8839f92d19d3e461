"""Dask arrays and data frames as aligned blocks of whole rows. Needs the `dask` extra."""

from collections.abc import Callable
from math import isnan
from typing import Any

import dask
import dask.array as da
import numpy as np

from riata.arrays import Array
from riata.tables.batches import is_dask
from riata.tables.inputs import as_array, is_frame

_BLOCK_CELLS = 1 << 24


def row_blocks(X: Any, others: dict[str, Any]) -> list[tuple[Any, ...]]:
    """For each block of X, its delayed value and those of `others` for the same rows.

    Of `others`, None and column names are passed on as they are.
    """
    X = _whole_rows(X)
    blocks = _delayed(X)
    parts = [
        [value] * len(blocks) if isinstance(value, str | None) else _blocks_like(X, value, name)
        for name, value in others.items()
    ]
    return list(zip(blocks, *parts, strict=True))


def map_partitions(
    call: Callable[..., Array], predict: Callable[..., Array], X: Any, offset: Any
) -> Any:
    """The Dask array of `call(predict, block, its offset)`."""
    X = _whole_rows(X)
    # Predicting no rows gives the result's type, and finds a missing column at once.
    no_rows = X._meta if is_frame(X) else np.empty((0, X.shape[1]))
    like = call(predict, no_rows, offset if isinstance(offset, str | None) else np.empty(0))
    shared = dask.delayed(predict, traverse=False)
    results = [dask.delayed(call)(shared, *block) for block in row_blocks(X, {"offset": offset})]
    return da.concatenate(
        [
            da.from_delayed(result, (length, *like.shape[1:]), dtype=like.dtype)
            for result, length in zip(results, _stated_lengths(X), strict=True)
        ]
    )


def _whole_rows(X: Any) -> Any:
    if not is_frame(X) and getattr(X, "ndim", None) != 2:
        raise ValueError("X must be a Dask data frame, or a Dask array with rows and columns")
    if is_frame(X) or X.numblocks[1] == 1:
        return X
    # Blocks that are joined side by side are cut shorter, so that they still fit in memory.
    height = max(1, _BLOCK_CELLS // X.shape[1])
    return X.rechunk({0: height, 1: -1} if max(X.chunks[0]) > height else {1: -1})


def _delayed(collection: Any) -> list[Any]:
    blocks = collection.to_delayed()
    return list(blocks.ravel() if isinstance(blocks, np.ndarray) else blocks)


def _stated_lengths(collection: Any) -> tuple[float, ...]:
    """The rows in each block, NaN where Dask does not know."""
    if isinstance(collection, da.Array):
        return tuple(collection.chunks[0])
    return (np.nan,) * int(collection.npartitions)


def _lengths(collection: Any) -> tuple[int, ...]:
    stated = _stated_lengths(collection)
    if any(map(isnan, stated)):
        stated = dask.compute(*map(dask.delayed(len), _delayed(collection)))
    return tuple(map(int, stated))


def _blocks_like(X: Any, value: Any, name: str) -> list[Any]:
    if is_dask(value):
        if isinstance(value, da.Array) and value.ndim == 2:
            value = value.rechunk({1: -1})
        ours, theirs = _stated_lengths(X), _stated_lengths(value)
        if len(ours) == len(theirs) and (ours == theirs or isnan(sum(ours + theirs))):
            return _delayed(value)  # lengths and indexes are compared block by block
        if not isinstance(value, da.Array):
            if is_frame(X):
                raise ValueError(f"{name} has {len(theirs)} partitions, but X has {len(ours)}")
            value = value.to_dask_array(lengths=True)
        elif isnan(sum(theirs)):
            value = value.copy().compute_chunk_sizes()
    else:
        value = as_array(value, name)
    lengths = _lengths(X)
    if value.shape[:1] != (sum(lengths),):
        raise ValueError(f"{name} has shape {value.shape}, but X has {sum(lengths)} rows")
    chunks = (lengths, *value.shape[1:])
    return _delayed(value.rechunk(chunks) if is_dask(value) else da.from_array(value, chunks))

"""Recognises data that come in batches, and maps a function over them without gathering them."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from riata.arrays import Array
from riata.tables.inputs import is_frame


def is_dask(value: object) -> bool:
    return type(value).__module__.startswith("dask")


def is_batched(X: Any) -> bool:
    """Whether X is a Dask collection, a path or an iterable of batches, and not one matrix."""
    if isinstance(X, np.ndarray):
        return False
    if isinstance(X, str | os.PathLike) or is_dask(X):
        return True
    if isinstance(X, list | tuple):
        first = X[0] if X else None
        first = first[0] if isinstance(first, list | tuple) and first else first
        return len(getattr(first, "shape", ())) == 2
    return isinstance(X, Iterable) and not any(hasattr(X, name) for name in ("shape", "keys"))


def column_of(batch: Any, column: str, argument: str) -> Any:
    """The column of a table that `argument` names."""
    if not is_frame(batch):
        raise TypeError(f"{argument} names a column ({column!r}), so X must consist of tables")
    from riata.tables.frames import Frame

    return Frame(batch).pop(column, argument)[0]


def map_batches(predict: Callable[..., Array], X: Any, offset: Any = None) -> Any:
    """`predict` of each batch, lazily: a Dask array for Dask data, and otherwise an iterator.

    `offset` names a column or, for Dask data, is a collection; a batch that is a tuple
    (X, y, sample_weight, offset) brings its own.
    """
    if is_dask(X):
        from riata.tables.partitions import map_partitions

        return map_partitions(_predict_batch, predict, X, offset)
    if isinstance(X, str | os.PathLike):
        from riata.tables.files import ReadOptions, TableFiles, find_files

        X = TableFiles(find_files(X), ReadOptions(keep_empty_rows=True)).batches()
    if not isinstance(offset, str | None):
        raise TypeError("with batches, offset must name a column or be each batch's fourth item")
    return _predictions(predict, X, offset)


def _predict_batch(predict: Callable[..., Array], X: Any, offset: Any) -> Array:
    return predict(X, column_of(X, offset, "offset") if isinstance(offset, str) else offset)


def _predictions(predict: Callable[..., Array], batches: Any, offset: Any) -> Iterator[Array]:
    for batch in batches:
        items = batch if isinstance(batch, tuple | list) else (batch,)
        yield _predict_batch(predict, items[0], items[3] if len(items) > 3 else offset)

"""Passes over the rows of any data, whether in memory, in files or on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from riata.arrays import Floats, Ints
from riata.design.chunks import ArrayChunks, Chunk, Chunks
from riata.design.qr import Triangle, column_lengths, triangle_of
from riata.methods.data import Data
from riata.runtime.threads import Workers

MOST_FACTOR_CELLS = 400_000_000  # 3.2 GB, of which a fit holds a few at a time


def repeatable(data: Data) -> bool:
    """Whether the rows can be read more than once, unlike those of a generator."""
    return bool(getattr(data, "repeatable", True))


def whole_chunk(data: Data) -> Chunk:
    """Data in memory as one chunk, whose rows are cheap to slice."""
    X = data.X if isinstance(data.X, np.ndarray) else data.X.tocsr()
    return Chunk(X, data.y, data.weights, data.offset)


@contextmanager
def chunks_of(data: Data, n_jobs: int | None) -> Iterator[Chunks]:
    with Workers(n_jobs) as workers:
        if data.chunks is None:
            yield ArrayChunks(whole_chunk(data), workers)
        else:
            yield data.chunks.using(workers) if hasattr(data.chunks, "using") else data.chunks


def require_finite_sums(data: Data, *sums: Floats) -> None:
    """Name the entry of X that is to blame, if there is one."""
    if not all(np.isfinite(part).all() for part in sums):
        if data.chunks is None:
            data.check_finite()
        raise ValueError("X or y has values too large to add up; rescale them")


def check_unused_rows(data: Data) -> None:
    """Rows of weight 0 enter no sum, so no sum would show a fault in them."""
    if data.chunks is None and data.n_rows < len(data.y):
        data.check_finite()


def factored(
    data: Data, n_jobs: int | None, *, quick: bool, columns: Ints | None = None
) -> Triangle:
    """The centred triangular factor of X, or some of its columns, and y."""
    if (
        data.chunks is None
        and columns is None
        and min(data.X.shape) * data.n_columns > MOST_FACTOR_CELLS
    ):
        n, p = data.X.shape
        raise ValueError(
            f"X has {n:,} rows and {p:,} columns, so its factor would take "
            f"{min(n, p) * p * 8 / 1e9:,.1f} GB; use ridge or fit_path, which need none"
        )
    check_unused_rows(data)
    with chunks_of(data, n_jobs) as chunks:
        triangle = triangle_of(chunks, columns, quick=quick)
    require_finite_sums(data, triangle.R, triangle.mean)
    return triangle


def column_facts(triangle: Triangle, p: int) -> dict[str, Floats]:
    """A Model's `means` and `scales`, from a centred factor."""
    scales = column_lengths(triangle.R[:, :p]) / np.sqrt(triangle.weight)
    return {"means": triangle.mean[:p], "scales": scales}


def check_flags(**flags: object) -> None:
    for name, flag in flags.items():
        if not isinstance(flag, bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {flag!r}")


def require_gaussian(data: Data, method: str) -> None:
    if data.family != "gaussian":
        raise ValueError(
            f"{method} minimises squared error, but X was prepared for {data.family!r}"
        )


def has_one_response(data: Data, outputs: int) -> bool:
    """Whether y is a vector: a matrix of one column gives a matrix of coefficients."""
    return outputs == 1 and (data.chunks is not None or data.y.ndim == 1)

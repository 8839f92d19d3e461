"""Tenfold cross-validation of rows that come in pieces. For gigabytes, see ../large_data.py."""

import inputs
from harness import Job, case

import riata


def _job(pieces, X, y, *arguments):
    expected = riata.cv_path(X, y).mean
    return Job(
        lambda: riata.cv_path(pieces, *arguments),
        error=lambda cv: inputs.relative_error(cv.mean, expected),
        measure="curve vs in memory",
        input_bytes=X.nbytes,
    )


@case(small=50_000)
def parquet_file(n):
    import polars as pl

    X, y = inputs.regression(n, 50)
    pl.DataFrame(X).with_columns(y=y).write_parquet("rows.parquet")
    return _job("rows.parquet", X, y, "y")


@case(small=50_000)
def small_batches(n):
    X, y = inputs.regression(n, 50)
    return _job([(X[i : i + 500], y[i : i + 500]) for i in range(0, n, 500)], X, y)


@case(small=50_000)
def dask_array(n):
    import dask.array as da

    X, y = inputs.regression(n, 50)
    return _job(da.from_array(X, chunks=(25_000, -1)), X, y, da.from_array(y, chunks=25_000))

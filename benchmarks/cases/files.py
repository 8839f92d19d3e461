"""Reading files with every check, beside parsers that are told the format and check nothing."""

import warnings
from pathlib import Path

import inputs
import numpy as np
from harness import Job, case

MEASURE = "numbers read vs written"


def reading(frame, transpose=False):
    import polars as pl

    from riata.tables.files import ReadOptions, read_table

    written = frame.transpose(include_header=True) if transpose else frame
    written.write_csv("table.csv")
    numbers = [name for name, dtype in frame.schema.items() if dtype.is_float()]

    def ours():
        with warnings.catch_warnings(action="ignore"):
            return read_table("table.csv", ReadOptions(transpose=transpose))

    def polars():
        table = pl.read_csv("table.csv")
        return table[:, 1:].transpose(column_names=table[:, 0]) if transpose else table

    def error(table):
        read, truth = (np.nan_to_num(f[numbers].to_numpy()) for f in (table, frame))
        return inputs.relative_error(read, truth)

    size = Path("table.csv").stat().st_size
    return Job(ours, error, MEASURE, input_bytes=size, floors={"polars.read_csv": polars})


def numbers(n, p):
    import polars as pl

    return pl.DataFrame(inputs.regression(n, p)[0].round(6), orient="row")


@case(small=30_000, unit="rows")
def csv_of_numbers(n):
    return reading(numbers(n, 50))


@case(small=30_000, unit="rows")
def csv_with_text_and_gaps(n):
    import polars as pl

    return reading(pl.DataFrame(inputs.table(n)[0], nan_to_null=True))


@case(small=2_000, unit="columns")
def wide_csv(p):
    return reading(numbers(72, p))


@case(small=2_000, unit="genes")
def genes_in_rows(p):
    return reading(numbers(72, p), transpose=True)

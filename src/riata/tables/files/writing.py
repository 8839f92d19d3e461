"""Writes results as CSV, whole or not at all."""

import gzip
import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from io import BufferedIOBase
from typing import BinaryIO

import polars as pl

from riata.runtime.files import atomic_write

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".pq", ".json")


def _as_text(cells: pl.Series) -> pl.Series:
    """An apostrophe before what a spreadsheet would run as a formula. -1 and + are harmless."""
    cell = pl.first()
    formula = cell.str.contains(r"^\s*[=+\-@\uff1d]|^[\t\r]")
    harmless = cell.str.contains(r"^[-+]\d*\.?\d*$")
    return cells.to_frame().select(pl.when(formula & ~harmless).then("'" + cell).otherwise(cell))[
        :, 0
    ]


def write_table(frames: Iterable[pl.DataFrame], path: str | os.PathLike[str] | None) -> None:
    """Write the frames' rows under one header, to a .csv, .tsv or .gz file or standard output."""
    name = os.fspath(path or "").lower()
    if name.endswith(_OTHER_FORMATS):
        raise ValueError(f"{path}: the output is CSV, so give it a name that ends in .csv")
    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    with ExitStack() as stack:
        file: BinaryIO | BufferedIOBase
        file = sys.stdout.buffer if path is None else stack.enter_context(atomic_write(path))
        if name.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file))
        for count, frame in enumerate(frames):
            safe = pl.DataFrame(
                [_as_text(c).alias(c.name) if c.dtype == pl.String else c for c in frame]
            )
            safe.columns = _as_text(pl.Series(frame.columns)).to_list()
            text = memoryview(
                safe.write_csv(include_header=not count, separator=separator).encode()
            )
            while text:  # an unbuffered standard output may take only a part
                text = text[file.write(text) :]

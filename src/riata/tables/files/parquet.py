"""A Parquet file as blocks. Its numbers and dates are plain; its text is typed like any other."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from riata.tables.files.names import choose_columns, name_columns
from riata.tables.files.options import Block, ReadOptions
from riata.tables.files.partitioned import Partition

BLOCK_CELLS = 3_900_000  # under 31 MB, so that each block reuses the memory of the last
_PART_CELLS = 16 << 20
_PANDAS_INDEX = "__index_level_0__"


def _plain_type(name: str, dtype: pl.DataType) -> pl.DataType:
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise ValueError(f"column {name!r} holds {dtype}, not numbers or text; use --drop")
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time):
        return pl.Float64()
    return (
        pl.Datetime("us") if dtype.is_temporal() else dtype if dtype == pl.Boolean else pl.String()
    )


class Parquet:
    unit = "row"
    delimiter: str | None = None
    decimal: str | None = None

    def __init__(self, path: Path, options: ReadOptions, partition: Partition) -> None:
        if options.transpose:
            raise ValueError("--transpose needs a text file or a spreadsheet")
        self.path = path
        codes = pl.Series(options.missing, dtype=pl.String).cast(pl.Float64, strict=False)
        self._codes = codes.drop_nulls().to_list()  # such as -999
        self.notices: dict[str, None] = {}
        with pq.ParquetFile(path) as file:
            metadata, stored = file.metadata, pl.Schema(file.schema_arrow)
        stored.pop(_PANDAS_INDEX, None)
        self._partition = {key: value for key, value in partition.items() if key not in stored}
        stored.update(dict.fromkeys(self._partition, pl.String()))
        names = name_columns(list(stored), options)
        self.names = choose_columns(names, options)
        self._stored = dict(zip(names, stored.items(), strict=True))
        types = {name: _plain_type(*self._stored[name]) for name in self.names}
        self.plain = {name: dtype for name, dtype in types.items() if dtype != pl.String}
        self._sizes = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
        self.n_bytes = 8 * len(self.names) * metadata.num_rows

    def parts(self) -> list[range | None]:
        """Runs of row groups."""
        parts: list[range | None] = []
        start = rows = 0
        for end, size in enumerate(self._sizes, 1):
            rows += size
            if rows * len(self.names) >= _PART_CELLS or end == len(self._sizes):
                parts.append(range(start, end))
                start, rows = end, 0
        return parts

    def blocks(
        self, names: Sequence[str], as_text: Iterable[str] = (), part: range | None = None
    ) -> Iterator[Block]:
        plain = self.plain.keys() - set(as_text)
        wanted = {name: self.plain[name] if name in plain else pl.String() for name in names}
        casts = {name: dtype for name, dtype in wanted.items() if dtype != self._stored[name][1]}
        stored = {name: self._stored[name][0] for name in names}
        in_file = {name: key for name, key in stored.items() if key not in self._partition}
        row = 1 + sum(self._sizes[: part.start if part else 0])
        with pq.ParquetFile(self.path, pre_buffer=False, buffer_size=1 << 20) as file:
            size = max(BLOCK_CELLS // max(len(names), 1), 1)
            for batch in file.iter_batches(size, part, list(in_file.values())):
                frame = pl.DataFrame(batch.rename_columns([str(j) for j in range(len(in_file))]))
                frame.columns = list(in_file)
                if len(in_file) < len(names):
                    frame = pl.DataFrame(
                        {
                            name: frame[name]
                            if name in in_file
                            else self._repeated(key, len(batch))
                            for name, key in stored.items()
                        }
                    )
                if casts or self._codes:
                    frame = pl.DataFrame([self._cast(column, casts) for column in frame])
                yield Block(frame, np.arange(row, row + frame.height))
                row += frame.height

    def _repeated(self, key: str, rows: int) -> pl.Series:
        return pl.repeat(self._partition[key], rows, dtype=pl.String, eager=True)

    def _cast(self, column: pl.Series, casts: dict[str, pl.DataType]) -> pl.Series:
        if column.name in casts:
            column = column.cast(casts[column.name])
        return (
            column.replace(self._codes, None) if self._codes and column.dtype.is_float() else column
        )

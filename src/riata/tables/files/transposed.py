"""Expression data as biologists hold it: a row for each gene, a column for each sample."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from riata.tables.files.cells import readings
from riata.tables.files.delimited import Delimited
from riata.tables.files.names import choose_columns, name_columns, number_repeats
from riata.tables.files.options import Block, ReadOptions
from riata.tables.tidy import listing


def _annotations(frame: pl.DataFrame, columns: list[int]) -> list[int]:
    """Leading columns that describe the genes (symbol, description) and are no samples."""

    def is_numeric(j: int) -> bool:
        values = readings(frame[:1000, j].cast(pl.String).drop_nulls().str.strip_chars())
        return 2 * values.select(pl.coalesce("point", "comma")).to_series().count() > len(values)

    first = next((place for place, j in enumerate(columns[:10]) if is_numeric(j)), 0)
    return columns[:first] if first and is_numeric(columns[-1]) else []


class Transposed:
    """A text file with a column for each case, and the names of the variables in its first."""

    unit = "column"
    decimal: str | None = None

    def __init__(self, path: Path, options: ReadOptions, content: bytes | None = None) -> None:
        file = Delimited(path, replace(options.restricted(()), columns=None), content)
        frames = [block.frame for block in file.blocks(file.names)]
        if not frames or len(file.names) < 2:
            raise ValueError("it has no rows of data")
        frame, header = pl.concat(frames), file.layout.header
        self.path, self.delimiter, self.notices = path, file.delimiter, file.notices
        self.n_bytes = 0  # it is in memory already
        self.plain: dict[str, pl.DataType] = {}
        labels = frame.to_series().fill_null("").str.strip_chars().to_list()
        numbered = number_repeats(labels)
        if repeats := [old for old, new in zip(labels, numbered, strict=True) if old != new]:
            self.notices[f"repeated names are numbered: {listing(dict.fromkeys(repeats))}"] = None
        kept = [j for j in range(1, frame.width) if header[j].strip() or frame[:, j].count()]
        if notes := _annotations(frame, kept):
            self.notices[
                f"left out, as describing the rows: {listing(header[j] for j in notes)}"
            ] = None
            kept = kept[len(notes) :]
        names = name_columns([options.case_column, *numbered], options)
        self.names = choose_columns(names, options)
        self._frame = frame[:, kept].transpose(column_names=names[1:])
        self._frame.insert_column(0, pl.Series(names[0], [header[j].strip() for j in kept]))
        self._places = np.array(kept) + 1

    def parts(self) -> list[range | None]:
        return [None]

    def blocks(
        self, names: Sequence[str], as_text: Iterable[str] = (), part: range | None = None
    ) -> Iterator[Block]:
        whole = list(names) == self._frame.columns
        yield Block(self._frame if whole else self._frame[list(names)], self._places)

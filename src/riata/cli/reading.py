"""From flags to tables: the rows to train on, and new rows read as a model's were."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from riata.model import Model
from riata.tables.files import ReadOptions, TableFiles, find_files, join_samples, open_with_samples
from riata.tables.files.cells import to_text

_WHOLE_BYTES = 256 << 20  # new rows are read at once up to this size, and in batches past it


@dataclass
class Input:
    """A table's files, and the sample sheet that goes with them."""

    files: TableFiles
    samples: TableFiles | None
    key: str

    @classmethod
    def open(cls, paths: list[Path], args: Namespace, options: ReadOptions) -> "Input":
        if args.samples is None:
            return cls(TableFiles(paths, options), None, "")
        return cls(*open_with_samples(paths, args.samples, args.id, options), args.id)

    def read(self) -> pl.DataFrame:
        if self.samples is None:
            return self.files.read()
        return join_samples(self.files, self.samples, self.key)

    def frames(self) -> Iterator[pl.DataFrame]:
        if self.samples is None and self.files.n_bytes > _WHOLE_BYTES:
            return self.files.batches()
        return iter([self.read()])


def paths_of(patterns: Sequence[str]) -> list[Path]:
    return list(dict.fromkeys(path for pattern in patterns for path in find_files(pattern)))


def named(*columns: str | None) -> list[str]:
    return [column for column in columns if column is not None]


def present(values: pl.Series) -> pl.Series:
    """Which values are not missing."""
    return (values.fill_nan(None) if values.dtype.is_float() else values).is_not_null()


def without_gaps(values: pl.Series) -> pl.Series:
    return values.filter(present(values))


def as_labels(y: pl.Series) -> pl.Series:
    """Whole numbers as integers, so that the class 1 does not come back as 1.0."""
    whole = (
        y.dtype.is_float() and ((without_gaps(y) % 1 == 0) & (without_gaps(y).abs() < 1e15)).all()
    )
    return y.fill_nan(None).cast(pl.Int64) if whole else y


def read_options(args: Namespace) -> ReadOptions:
    return ReadOptions(
        encoding=args.encoding,
        delimiter=args.delimiter,
        decimal=args.decimal,
        date_order=args.date_order,
        missing=args.missing,
        not_missing=args.not_missing,
        sheet=args.sheet,
        skip_rows=args.skip_rows,
        transpose=args.transpose,
        case_column=args.id or "",
        lenient=args.numeric,
        verbatim=named(args.id),
    )


def habits(args: Namespace, files: TableFiles | None) -> dict[str, Any]:
    """What a model remembers of how its table was read, so that new rows are read alike."""
    decimal = files.types.decimal if files else None
    return {
        "missing": args.missing,
        "not_missing": args.not_missing,
        "lenient": args.numeric,
        "decimals": {files.delimiter: decimal} if files and files.delimiter and decimal else {},
        "offset": args.offset,
    }


def typed_options(
    args: Namespace, remembered: dict[str, Any], numeric: list[str], text: list[str]
) -> ReadOptions:
    """Options that read only these columns, as these types and with the `remembered` habits."""
    options = read_options(args)
    lenient = set(remembered.get("lenient", ())).intersection(numeric)
    return replace(
        options,
        columns=[*numeric, *text, *options.verbatim],
        verbatim=[name for name in options.verbatim if name not in (*numeric, *text)],
        numeric=numeric,
        categorical=text,
        lenient=[*options.lenient, *lenient],
        missing=[*options.missing, *remembered.get("missing", ())],
        not_missing=[*options.not_missing, *remembered.get("not_missing", ())],
        usual_decimals=remembered.get("decimals", {}),
    )


def with_stored_levels(frame: pl.DataFrame, model: Model, options: ReadOptions) -> pl.DataFrame:
    """Levels as the model spells them. Fitted in Python, it may have "WD " where we read "WD"."""
    if model.encoding is None or not model.encoding.levels or "reading" in model.settings:
        return frame
    columns = []
    for source, levels in model.encoding.levels.items():
        stored = pl.Series(levels.labels, dtype=pl.String)
        pairs = zip(to_text(stored, options), stored, strict=True)
        if spelling := {read: label for read, label in pairs if read not in levels.labels}:
            columns.append(frame[model.encoding.columns[source]].replace(spelling))
    return frame.with_columns(columns)

"""Joins a sample sheet to a table of measurements, by the samples' ids."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from riata.tables.files.names import folded
from riata.tables.files.options import ReadOptions
from riata.tables.files.table import TableFiles
from riata.tables.inputs import notify
from riata.tables.tidy import listing


def _with_ids(files: TableFiles, key: str) -> pl.DataFrame:
    frame, path = files.read(), files.paths[0]
    ids = frame[key].str.strip_chars()
    if absent := (ids.fill_null("") == "").sum():
        raise ValueError(f"{path}: {absent} of its samples have no id")
    if repeated := ids.filter(ids.is_duplicated()).unique(maintain_order=True).to_list():
        raise ValueError(f"{path}: ids must be unique, but these repeat: {listing(repeated)}")
    return frame.replace_column(frame.get_column_index(key), ids)


def open_with_samples(
    paths: list[Path], sheet: Path, key: str, options: ReadOptions
) -> tuple[TableFiles, TableFiles]:
    """The measurements and the sheet. Columns that `options` names may be in either."""
    habits = ReadOptions(
        decimal=options.decimal, missing=options.missing, not_missing=options.not_missing
    )
    known = {folded(name) for name in TableFiles([sheet], habits).names}
    in_sheet = {name for name in options.named if folded(name) in known}

    def share(whole: ReadOptions, names: set[str]) -> ReadOptions:
        part = whole.restricted(names - {key})
        columns = None if part.columns is None else [*part.columns, key]
        return replace(part, columns=columns, verbatim=[*part.verbatim, key], case_column=key)

    found = replace(options, encoding=None, delimiter=None, sheet=None, skip_rows=None)
    samples = TableFiles([sheet], share(replace(found, transpose=False), in_sheet))
    try:
        return TableFiles(paths, share(options, set(options.named) - in_sheet)), samples
    except ValueError as error:
        if options.transpose or f"no column {key!r}" not in str(error):
            raise
        raise ValueError(f"{error}. If its samples are columns, add --transpose") from None


def join_samples(measurements: TableFiles, samples: TableFiles, key: str) -> pl.DataFrame:
    """The measurements' rows, in their order, beside the sheet's columns (null if unmatched)."""
    data, sheet = _with_ids(measurements, key), _with_ids(samples, key)
    data_path, sheet_path = measurements.paths[0], samples.paths[0]
    if both := sorted(set(data.columns) & set(sheet.columns) - {key}):
        raise ValueError(f"{data_path} and {sheet_path} both have the columns {listing(both)}")
    row_of = {name: row for row, name in enumerate(sheet[key])}
    rows = [row_of.pop(name, None) for name in data[key]]
    unmatched = [name for name, row in zip(data[key], rows, strict=True) if row is None]
    if len(unmatched) == len(rows):
        raise ValueError(
            f"no id matches: {data_path} has {listing(unmatched, 3)}, "
            f"and {sheet_path} has {listing(row_of, 3)}"
        )
    if unmatched:
        notify(f"Samples of {data_path} that {sheet_path} lacks: {listing(unmatched, 20)}")
    if row_of:
        notify(f"Samples of {sheet_path} that {data_path} lacks: {listing(row_of, 20)}")
    return data.hstack(sheet.drop(key)[pl.Series(rows, dtype=pl.UInt32)].get_columns())

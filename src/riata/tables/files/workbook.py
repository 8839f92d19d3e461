"""A spreadsheet as text, so that titles, blanks and stray words are treated in one way."""

from pathlib import Path
from typing import Any

import polars as pl

from riata.tables.files import cells
from riata.tables.files.options import ReadOptions
from riata.tables.tidy import listing


def _cells(book: Any, sheet: str, dtype: str) -> tuple[pl.Series, list[str]]:
    frame = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
    stacked = cells.stack(frame, frame.columns) if frame.width else pl.Series(dtype=pl.String)
    return stacked, frame.columns


def _find_sheet(book: Any, options: ReadOptions) -> tuple[str, pl.Series, list[str]]:
    """The sheet asked for, or else the first to hold a wanted column's name, with its text."""
    if options.sheet is not None and options.sheet not in book.sheet_names:
        raise ValueError(f"no sheet {options.sheet!r}; it has {listing(book.sheet_names)}")
    wanted, first = [name.lower() for name in options.named], None
    for sheet in [options.sheet] if options.sheet else book.sheet_names:
        words, columns = _cells(book, sheet, "string")
        if words.count():
            first = first or (sheet, words, columns)
            if not wanted or words.str.strip_chars().str.to_lowercase().is_in(wanted).any():
                return sheet, words, columns
    if first is None:
        raise ValueError("it is empty")
    return first


def sheet_as_text(path: Path, options: ReadOptions) -> tuple[bytes, str | None]:
    """A worksheet as tab-separated text, and its name if the workbook has others."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        sheet, words, columns = _find_sheet(book, options)
        numbers, _ = _cells(book, sheet, "float")
        is_number = words.str.contains(r"^-?(0|[1-9]\d*)(\.\d*[1-9])?$") & (numbers.abs() < 1e15)
        if words.str.contains(cells.EITHER_MARK).any():  # typed as text, 1.234 may be thousands
            is_number &= _cells(book, sheet, "boolean")[0].is_not_null()  # null for text only
    except fastexcel.FastExcelError as error:
        raise ValueError(
            f"it cannot be read as a workbook ({str(error).splitlines()[0]})"
        ) from error
    # As text, numbers come rounded to nine places, so take their digits from the floats. A
    # fourth decimal keeps the number 1.234 from looking like thousands.
    digits = numbers.cast(pl.String).str.strip_suffix(".0").str.replace(r"\.\d{3}$", "${0}0")
    frame = pl.DataFrame(cells.unstack(digits.zip_with(is_number.fill_null(False), words), columns))
    content = frame.write_csv(include_header=False, separator="\t").encode()
    return content, sheet if len(book.sheet_names) > 1 else None

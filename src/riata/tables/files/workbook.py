"""A spreadsheet as text, so that titles, blanks and stray words are treated in one way."""

from pathlib import Path
from typing import Any

import polars as pl

from riata.tables.files import cells
from riata.tables.files.names import folded
from riata.tables.files.options import ReadOptions
from riata.tables.tidy import listing


def _cells(book: Any, sheet: str, dtype: str) -> tuple[pl.Series, list[str]]:
    frame = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
    stacked = cells.stack(frame, frame.columns) if frame.width else pl.Series(dtype=pl.String)
    return stacked, frame.columns


def _heads_data(column: pl.Series, wanted: list[str]) -> bool:
    """Whether a wanted name stands above values, and not in a list of names as in a codebook."""
    places = column.is_in(wanted).arg_true()
    below = column[places[0] + 1 :].drop_nulls() if len(places) else column[:0]
    return below.n_unique() < len(below) or 2 * below.str.contains(r"^\s*\pL").sum() < len(below)


def _find_sheet(book: Any, options: ReadOptions) -> tuple[str, pl.Series, list[str]]:
    """The sheet asked for, or else the first to have a wanted column, with its text."""
    if options.sheet is not None and options.sheet not in book.sheet_names:
        raise ValueError(f"no sheet {options.sheet!r}; it has {listing(book.sheet_names)}")
    sheets = [options.sheet] if options.sheet else book.sheet_names
    wanted, first, mentions = set(map(folded, options.named)), None, None
    for sheet in sheets:
        words, columns = _cells(book, sheet, "string")
        if not words.count():
            continue
        found = sheet, words, columns
        if not wanted or len(sheets) == 1:
            return found
        first = first or found
        texts = words.filter(words.cast(pl.Float64, strict=False).is_null() | words.is_in(wanted))
        spellings = [text for text in texts.drop_nulls().unique() if folded(text) in wanted]
        if spellings:
            mentions = mentions or found
            filled = cells.unstack(words, columns).values()
            if options.transpose or any(_heads_data(column, spellings) for column in filled):
                return found
    if first is None:
        raise ValueError("it is empty")
    return mentions or first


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

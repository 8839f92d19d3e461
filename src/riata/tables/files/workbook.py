"""A spreadsheet as text, so that titles, blanks and stray words are treated in one way."""

from pathlib import Path

import polars as pl

from riata.tables.files import cells
from riata.tables.tidy import listing


def sheet_as_text(path: Path, sheet: str | None) -> tuple[bytes, str | None]:
    """A worksheet as tab-separated text, and its name if the workbook has others."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"no sheet {sheet!r}; it has {listing(book.sheet_names)}")
        sheet = sheet or book.sheet_names[0]
        shown, exact = (
            book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
            for dtype in ("string", "float")
        )
    except fastexcel.FastExcelError as error:
        raise ValueError(f"it cannot be read as a workbook ({error})") from error
    if shown.is_empty():
        raise ValueError(f"its sheet {sheet!r} is empty; --sheet picks another")
    # As text, numbers come rounded to nine places, so take their digits from the floats. A
    # fourth decimal keeps 1.234 from looking like thousands.
    words, numbers = (cells.stack(frame, frame.columns) for frame in (shown, exact))
    digits = numbers.cast(pl.String).str.strip_suffix(".0").str.replace(r"\.\d{3}$", "${0}0")
    is_number = words.str.contains(r"^-?(0|[1-9]\d*)(\.\d*[1-9])?$") & (numbers.abs() < 1e15)
    stacked = digits.zip_with(is_number.fill_null(False), words)
    frame = pl.DataFrame(cells.unstack(stacked, shown.columns))
    content = frame.write_csv(include_header=False, separator="\t").encode()
    return content, sheet if len(book.sheet_names) > 1 else None

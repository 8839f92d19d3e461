"""Where the table stands in a text: its delimiter, its header, and what is above and below."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, takewhile, zip_longest

import numpy as np
import polars as pl

from riata.tables.files import cells
from riata.tables.files.options import ReadOptions

_HEAD_BYTES = 1 << 16
_TITLE_ROWS = 200  # the header is looked for this far down
_TOTAL = re.compile(r"(grand )?totals?( geral)?:?|totais|sum|soma|合计|总计", re.IGNORECASE)
_LIKE_TOTAL = re.compile(rf"\W*(sub-?)?({_TOTAL.pattern})(?!\w).*|.* totals?:?", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(average|avg|mean|m[eé]dia|median|count|min|max|平均值?):?", re.IGNORECASE
)
_LEAST_ROWS = 3  # above a row of totals
_NOTE = re.compile(r"[^\d]+[:\uff1a]\s*\S|[*#] ?\w+ ")  # "Source: ...", "* estimated ..."
_NUMBER = re.compile(r"\W*\d[\d.,\s]*([eE][-+]?\d+)?\W*")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escape: str | None = None

    def split(self, text: str, first_line: int, *, strict: bool = True) -> dict[int, list[str]]:
        """The cells of each row, by the line on which it starts."""
        if self.quote + " " in text:  # padding after a closing quote
            end = re.escape(self.delimiter)
            text = re.sub(rf"{self.quote} +(?={end}|\n|$)", self.quote, text)
        reader = csv.reader(
            io.StringIO(text, newline="\n"),
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=strict,
        )
        rows, line = {}, first_line
        try:
            for row in reader:
                rows[line], line = row, first_line + reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"line {line}: a quoted cell is not closed ({error}); is the file cut short?"
            ) from error
        return rows


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    header: list[str]
    skipped: int  # lines before the first row of data
    head: list[list[str]]  # the first rows of data
    notices: list[str]

    def footer_label(self, line: str, above: str) -> tuple[str, bool] | None:
        """What a line at the table's end says ("" if blank), and whether it is surely a note or
        total; None if it is data like any other. `above` is the line before it."""
        if line.count(self.dialect.quote) % 2:
            return None
        row = self._cells(line)
        filled = [(j, cell) for j, cell in enumerate(row) if cell]
        if not filled:
            return "", True
        first, label = filled[0]
        if len(row) == 1:  # a file that was cut short ends without a line end
            is_note = label == "```" or (line.endswith("\n") and not _has_number(row))
            return (label, True) if is_note else None
        if len(filled) == 1 and first == 0 and len(row) > 2 and _NOTE.match(label):
            return label, True
        for j, label in filled if len(self.head) > _LEAST_ROWS else ():
            if not (is_total(label) or _STATISTIC.fullmatch(label)):
                continue
            # "Total" may also be a level like any other.
            others = [*takewhile(lambda other: other != row[: len(other)], self._stripped_head())]
            if any(other[j : j + 1] == [label] for other in [*others, self._cells(above)]):
                continue
            plain = bool(_TOTAL.fullmatch(label))
            sure = plain and (j == first or j >= len(self.header) or _stands_out(row, j, others))
            return label, sure or (is_total(label) and _holds_a_sum(row, others))
        return None

    def _cells(self, line: str) -> list[str]:
        return [cell.strip() for cell in self.dialect.split(line, 0, strict=False).get(0, [])]

    def _stripped_head(self) -> Iterator[list[str]]:
        return ([cell.strip() for cell in row] for row in self.head)


def is_total(label: str) -> bool:
    return bool(_LIKE_TOTAL.fullmatch(label))


def _stands_out(row: list[str], j: int, others: list[list[str]]) -> bool:
    """Whether the row has its label in a column of numbers, or a gap where no other row has."""
    columns = list(zip(*others, strict=True))
    among_numbers = j < len(columns) and all(map(_NUMBER.fullmatch, filter(None, columns[j])))
    pairs = zip_longest(row[: len(columns)], columns, fillvalue="")
    return among_numbers or any(not cell and all(column) for cell, column in pairs)


def _holds_a_sum(row: list[str], others: list[list[str]]) -> bool:
    """Whether a cell could be its column's sum. `others` may be only the first of the rows."""
    width = len(others[0]) if others else len(row) + 1
    if len(row) < width:
        return False
    stacked = pl.Series([cell for each in (*others, row[:width]) for cell in each], dtype=pl.String)
    for reading in cells.readings(stacked).select("point", "comma"):
        values = reading.to_numpy().reshape(-1, width)
        terms, last = np.nan_to_num(values[:-1], posinf=0.0, neginf=0.0), values[-1]
        sums = terms.sum(axis=0)
        found = np.isclose(last, sums, rtol=1e-4, atol=0) | (
            (terms >= 0).all(axis=0) & (last > sums)
        )
        if (found & (np.count_nonzero(terms, axis=0) >= _LEAST_ROWS)).any():
            return True
    return False


def head_bytes(text: bytes) -> int:
    """How much of a text shows its layout: some hundreds of short lines, or six long ones."""
    longest = max(map(len, text.split(b"\n", _TITLE_ROWS)[:_TITLE_ROWS]))
    return max(_HEAD_BYTES, 6 * longest)


def is_blank(row: list[str]) -> bool:
    return not any(map(str.strip, row))


def _dialect(text: str, options: ReadOptions) -> Dialect:
    if options.delimiter:
        return Dialect(options.delimiter)
    import clevercsv

    lines = [line for line in text.split("\n") if line.strip()]
    lines = [line for line in lines if not line.startswith(("#", "!", "sep="))] or lines
    sample = "\n".join(lines[: 60 if len(text) < 2 * _HEAD_BYTES else 3])
    found = clevercsv.Detector().detect(sample, delimiters=",;\t|")
    if found is None:
        raise ValueError("its delimiter is not clear; give it with --delimiter")
    quote = "'" if found.quotechar == "'" else '"'
    return Dialect(found.delimiter or ",", quote, "\\" if found.escapechar == "\\" else None)


def _has_number(row: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, row))


def _header_index(rows: list[list[str]]) -> int:
    """The first row that is about as full as any, unless a fuller row of names follows it."""
    rows = rows[:_TITLE_ROWS]
    # An empty corner counts as filled: R leaves the name of its first column out.
    filled = [1 + sum(map(bool, map(str.strip, row[1:]))) for row in rows]
    header = next(i for i, count in enumerate(filled) if 2 * count > max(filled))
    names = min(len(set(rows[header])), filled[header])
    for i in range(header + 1, len(rows) - 1):
        if filled[i] > names:
            fuller = len(set(rows[i])) > names and filled[i] == max(filled)
            if fuller and not _has_number(rows[i]) and _has_number(rows[i + 1]):
                return i
            if filled[i] > filled[header]:
                break
    return header


def _is_units(rows: list[list[str]], options: ReadOptions) -> bool:
    """Whether the first row has only labels above the columns of numbers."""
    first, below = rows[0], rows[1:6]
    if len(below) < 2 or _has_number([cell for cell in first if cell.strip() != "%"]):
        return False
    numeric = np.array([_has_number([row[j] for row in below]) for j in range(len(first))])
    labels = cells.tidy(pl.Series(first), options)
    filled = labels.is_not_null().to_numpy()
    words = filled & ~cells.is_no_number(labels, options).fill_null(True).to_numpy()
    only_there = filled.sum() > 1 and not filled[~numeric].any() and (words.any() or "" in first)
    return bool(only_there or words[numeric].sum() > max(1, numeric.sum() / 2))


def find_layout(text: str, options: ReadOptions) -> Layout:
    """The layout of a file that begins with `text`."""
    above = options.skip_rows or 0
    text = "\n".join(text.removeprefix("\ufeff").split("\n")[above:])
    if not text.strip():
        raise ValueError("it is empty" + (f" below line {above}" if above else ""))
    dialect = _dialect(text, options)
    numbered = dialect.split(text, above + 1, strict=False)
    lines = [line for line, row in numbered.items() if not is_blank(row)]
    if options.skip_rows is None and text.startswith("!Series_"):  # GEO's annotations
        lines = list(dropwhile(lambda line: numbered[line][0].startswith("!"), lines))
        if not lines:
            raise ValueError("its first lines all begin with '!'; give --skip-rows")
    if options.skip_rows is None:  # comments, unless they are as wide as the table ("#id,x,y")
        width = max((len(numbered[line]) for line in lines[-3:]), default=0)
        while lines and numbered[lines[0]][0].startswith("#") and len(numbered[lines[0]]) != width:
            del lines[0]
    rows = [numbered[line] for line in lines]
    if not rows:
        raise ValueError("it is empty")
    index = _header_index(rows) if options.skip_rows is None else 0
    header, head = rows[index], rows[index + 1 :]
    if index and all(map(_NUMBER.fullmatch, header)):
        raise ValueError(
            f"line {lines[index]} has more cells than the lines above, but is no header. If its "
            "commas are decimal marks, use --delimiter ';'; else give --skip-rows"
        )
    notices = [f"the header is on line {lines[index]} (--skip-rows changes that)"] if index else []
    # R's write.table has no header cell for its row names.
    if len(header) > 1 and {len(row) for row in head[:5]} == {len(header) + 1}:
        if is_blank([row[-1] for row in head]):
            header = [*header, ""]
        elif options.transpose or len({row[0] for row in head}) == len(head):
            header = ["", *header]
    head = [row for row in head if len(row) == len(header)]
    if head and not options.transpose and _is_units(head, options):
        index, head = index + 1, head[1:]
        notices.append(f"line {lines[index]} is left out, as a row of units")
    skipped = lines[index] + sum(cell.count("\n") for cell in rows[index])
    return Layout(dialect, header, skipped, head, notices)

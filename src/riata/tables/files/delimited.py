"""Delimited text, and spreadsheets, as blocks of raw cells."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from riata.tables.files import cells, text
from riata.tables.files.census import Census
from riata.tables.files.layout import find_layout, head_bytes, is_blank, is_total
from riata.tables.files.names import choose_columns, name_columns, number_repeats
from riata.tables.files.options import Block, ReadOptions

_FOOTER_LINES = 20
_GZIP_RATIO = 4
_WIDE = 1000
_CLEARLY_TEXT = 100  # words at the top of a column, after which its cells are not examined


def _stacked(rows: list[list[str]]) -> pl.Series:
    columns = chain.from_iterable(zip(*rows, strict=True))
    return pl.Series(list(columns), dtype=pl.String).replace("", None)


class Delimited:
    """A text file with a row for each case. `content`, if given, stands for the file's own."""

    unit = "line"

    def __init__(self, path: Path, options: ReadOptions, content: bytes | None = None) -> None:
        self.path, self._options, self._content = path, options, content
        self.notices: dict[str, None] = {}
        self._piece_bytes, self._has_gaps = text.PIECE_BYTES, False
        self.layout = find_layout(self._head(), options)
        self.notices |= dict.fromkeys(self.layout.notices)
        self.delimiter: str | None = self.layout.dialect.delimiter
        names = name_columns(self.layout.header, options)
        self.names, self._all_names = choose_columns(names, options), number_repeats(names)
        self._piece_bytes *= min(1 + len(names) // _WIDE, 16)  # each piece costs by the column
        census, head = Census(self._all_names, options), self.layout.head
        if head and not options.transpose:
            census.add_text(_stacked(head), np.arange(len(names)), np.arange(len(head)))
        self.plain, self.decimal = self._plain_numbers(census)
        worded = (census["word"] >= _CLEARLY_TEXT) & census.several_words
        worded &= census["number"] + census["date"] + census["truth"] == 0
        worded &= ~census.among([*options.numeric, *options.lenient])
        self._worded = frozenset(self._all_names[j] for j in np.flatnonzero(worded))
        size = path.stat().st_size * (_GZIP_RATIO if text.is_compressed(path) else 1)
        row_bytes = np.mean([len(",".join(row)) + 1 for row in self.layout.head] or [1])
        self.n_bytes = int(8 * len(self.names) * size / row_bytes)

    def _pieces(self) -> Iterator[bytes]:
        if self._content is not None:
            return iter([self._content])
        chunks = text.utf8_chunks(
            self.path, self._options.encoding, self._piece_bytes, self.notices
        )
        return text.whole_rows(chunks)

    def _head(self) -> str:
        head, size = b"", 0
        for piece in self._pieces():
            head += piece
            size = head_bytes(head) + len(head) - len(_below(head, self._options.skip_rows or 0))
            if len(head) > size:
                break
        return head[: head.find(b"\n", size) + 1 or None].decode()

    def _plain_numbers(self, census: Census) -> tuple[dict[str, pl.DataType], str | None]:
        """The columns that the first rows show to be numbers, and their decimal mark."""
        options, head = self._options, self.layout.head
        if options.transpose or not head:
            return {}, None
        count = census["number"]
        numbers = (count > 0) & (census["word"] + census["padded"] == 0)
        numbers &= ~census.among([*options.categorical, *options.verbatim])
        decimal = options.decimal or census.decimal(numbers)
        if decimal is None and self.delimiter == "," and not any("," in "".join(r) for r in head):
            decimal = options.usual_decimals.get(",", ".")
        # Digits of one width may be codes, whose leading zeros only come further down.
        widths = np.array([list(map(len, row)) for row in head])
        narrowest = np.where(widths > 0, widths, widths.max()).min(axis=0)
        codes = (census["digits"] == count) & (narrowest == widths.max(axis=0)) & (narrowest > 1)
        numbers &= census.among(options.numeric) | ~codes
        if decimal is None:
            numbers &= census["digits"] == count
        else:
            numbers &= census["comma" if decimal == "." else "point"] == 0
        return {self._all_names[j]: pl.Float64() for j in np.flatnonzero(numbers)}, decimal

    def parts(self) -> list[range | None]:
        return [None]

    def blocks(
        self, names: Sequence[str], as_text: Iterable[str] = (), part: range | None = None
    ) -> Iterator[Block]:
        plain, line = self.plain.keys() - set(as_text), self.layout.skipped + 1
        for piece, lines in self._data():
            block = self._regular(piece, line, lines, plain) or self._irregular(piece, line)
            line += lines
            if not block.frame.is_empty():
                frame = block.frame if list(names) == self._all_names else block.frame[list(names)]
                yield Block(frame, block.places, self._worded)

    def _data(self) -> Iterator[tuple[bytes, int]]:
        """The text between header and footer, in pieces, each with its count of lines."""
        above, held = self.layout.skipped, b""
        for piece in self._pieces():
            if above:
                piece, above = _below(piece, above), max(above - text.count(piece, "\n"), 0)
            if len(piece) < self._piece_bytes // 2:  # keeps the footer in one piece
                held += piece
                continue
            if held:
                yield held, text.count(held, "\n")
            held = piece
        if held := self._without_footer(held):
            yield held, text.count(held, "\n")

    def _without_footer(self, piece: bytes) -> bytes:
        """The last piece, less blank rows, notes and a row of totals at its end."""
        end, head = self._footer_start(piece), self.layout.head
        if len(self._all_names) == 1:
            end = len(piece.rstrip())
        if not end and not head and self._options.keep_empty_rows:
            end = len(piece.rstrip(b"\n "))  # an empty row that stands alone is a row
        return piece[:end] if piece.endswith(b"\n", 0, end) or not end else piece[:end] + b"\n"

    def _footer_start(self, piece: bytes) -> int:
        end = start = len(piece)
        notes = 0
        doubtful: list[str] = []  # such as "Average": these go only with a total above them
        while start and len(self._all_names) > 1 and notes < _FOOTER_LINES:
            start, stop = _line_start(piece, start), start
            above = piece[_line_start(piece, start) : start]
            found = self.layout.footer_label(piece[start:stop].decode(), above.decode())
            if found is None:
                break
            label, sure = found
            notes += bool(label)
            if sure and (is_total(label) or not doubtful):
                for each in filter(None, [*doubtful, label]):
                    self.notices[f"the row {each[:60]!r} below the table is left out"] = None
                end, doubtful = start, []
            else:
                doubtful.append(label)
        for label in filter(is_total, doubtful):
            notice = f"the row {label[:60]!r} at the table's end is read as data"
            self.notices[f"{notice}; if it holds totals, delete it"] = None
        return end

    def _regular(self, piece: bytes, line: int, lines: int, plain: set[str]) -> Block | None:
        """The piece as Polars reads it, if each of its lines is exactly one full row."""
        options, dialect = self._options, self.layout.dialect
        if (dialect.escape and b"\\" in piece) or not dialect.delimiter.isascii():
            return None
        # From fastest to most patient: bare numbers (no "NaN"), numbers and "NA", then all text.
        attempts: list[tuple[set[str], list[str] | None]] = []
        if plain and (self.decimal == "." or b"." not in piece):  # else 1.234 may be thousands
            if not (options.missing or self._has_gaps or (b"a" in piece and not options.verbatim)):
                attempts.append((plain, None))
            if not options.verbatim:
                attempts.append((plain, cells.missing_words(options)))
        attempts.append((set(), None))
        for numbers, nulls in attempts:
            try:
                frame = pl.read_csv(
                    piece,
                    has_header=False,
                    separator=dialect.delimiter,
                    quote_char=dialect.quote,
                    schema={n: pl.Float64 if n in numbers else pl.String for n in self._all_names},
                    null_values=nulls,
                    decimal_comma=self.decimal == ",",
                )
            except pl.exceptions.PolarsError:
                self._has_gaps = not options.verbatim
                continue
            if frame.height == lines and self._is_exact(frame, piece, numbers):
                return Block(frame, np.arange(line, line + lines))
            break
        return None

    def _is_exact(self, frame: pl.DataFrame, piece: bytes, numbers: set[str]) -> bool:
        """Polars pads short rows, keeps blank ones, and keeps a quote that follows padding."""
        dialect, inside = self.layout.dialect, 0
        blank = np.ones(frame.height, bool)
        if texts := [name for name in self._all_names if name not in numbers]:
            stacked = cells.stack(frame, texts)
            bare = stacked.str.strip_chars()
            if dialect.quote.encode() in piece:
                if bare.str.starts_with(dialect.quote).any() or bare.str.ends_with('"').any():
                    return False
                inside = int(stacked.str.count_matches(dialect.delimiter, literal=True).sum())
            blank &= (bare.fill_null("") == "").to_numpy().reshape(len(texts), -1).all(axis=0)
        for name in numbers:
            if not blank.any():
                break
            blank &= frame[name].is_null().to_numpy()
        between = frame.height * (frame.width - 1)
        return not blank.any() and text.count(piece, dialect.delimiter) == between + inside

    def _irregular(self, piece: bytes, first_line: int) -> Block:
        """The piece row by row: slower, but it can pass over blank rows and name a faulty one."""
        width, rows = len(self._all_names), {}
        for line, row in self.layout.dialect.split(piece.decode(), first_line).items():
            if is_blank(row):
                if self._options.keep_empty_rows and (len(row) > 1 or width == 1):
                    rows[line] = [""] * width
            elif len(row) < width or not is_blank(row[width:]):
                cause = "is it cut short" if len(row) < width else "is a cell's quoting missing"
                raise ValueError(
                    f"line {line} has {len(row):,} cells where the header has {width:,}: {cause}? "
                    f"(The delimiter was taken to be {self.delimiter!r}; see --delimiter.)"
                )
            else:
                rows[line] = row[:width]
        columns = cells.unstack(_stacked(list(rows.values())), self._all_names)
        return Block(pl.DataFrame(columns), np.array(list(rows)))


def _line_start(piece: bytes, end: int) -> int:
    """Where the line begins that ends just before `end`."""
    return piece.rfind(b"\n", 0, max(end - 1, 0)) + 1


def _below(piece: bytes, lines: int) -> bytes:
    return b"".join(piece.split(b"\n", lines)[lines:])

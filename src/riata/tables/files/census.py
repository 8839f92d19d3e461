"""Counts what each column's cells look like, and settles its type from the counts.

Counts add up over blocks, so the types do not depend on how a file is cut.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from riata.arrays import Bools, Ints
from riata.tables.files import cells
from riata.tables.files.names import UNNAMED
from riata.tables.files.options import Block, ReadOptions, Source
from riata.tables.inputs import notify
from riata.tables.tidy import listing

_SHAPES = (
    "number",
    "word",  # neither a number nor a spelling of "no number"
    "blank",  # "None" or "-": missing among numbers, a level among words
    "point",  # a number only with a decimal point,
    "comma",  # only with a decimal comma,
    "either",  # or with both
    "digits",
    "padded",  # 007
    "small",  # whole, from 0 to 30: could be a grade or a chromosome
    "truth",
    "date",
    "dmy",
    "mdy",
)
_DECIMAL = r"^-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})$"  # all of these have the same shapes


def _shapes(raw: pl.Series, options: ReadOptions) -> dict[str, Bools]:
    """Which of the cells have each shape."""
    text = cells.tidy(raw, options)
    point, comma, either = cells.readings(text).get_columns()
    number = point.is_not_null() | comma.is_not_null()
    blank = cells.is_no_number(text, options)
    digits = text.str.contains(r"^[0-9]+$")
    dmy = mdy = text.str.contains(cells.DATE)
    if dmy.any():
        dmy, mdy = (cells.to_dates(text, order, options).is_not_null() for order in ("dmy", "mdy"))
    found = {
        "number": number,
        "word": ~number & ~blank,
        "blank": blank,
        "point": number & comma.is_null(),
        "comma": number & point.is_null(),
        "either": either,
        "digits": digits,
        "padded": text.str.contains(r"^0[0-9]+$"),
        "small": digits & (point <= 30),
        "truth": text.str.to_lowercase().is_in([*cells.TRUE, *cells.FALSE]),
        "date": dmy | mdy,
        "dmy": dmy & ~mdy,
        "mdy": mdy & ~dmy,
    }
    return {shape: mask.fill_null(False).to_numpy() for shape, mask in found.items()}


class Census:
    """For each column, how many cells have each shape; and the first cells worth quoting."""

    def __init__(self, names: list[str], options: ReadOptions) -> None:
        self.names, self.options = names, options
        self.index = {name: j for j, name in enumerate(names)}
        self.counts = {shape: np.zeros(len(names), np.int64) for shape in _SHAPES}
        self.examples: dict[tuple[str, int], tuple[str, str]] = {}  # a cell, and its place
        self.several_words = np.zeros(len(names), bool)

    def __getitem__(self, shape: str) -> Ints:
        return self.counts[shape]

    def add(self, block: Block, where: str = "") -> None:
        """Count a block's cells; `where` goes before a row's number in messages."""
        frame, names = block.frame, block.frame.columns
        columns = np.array([self.index[name] for name in names], np.int64)
        is_text = np.array([isinstance(dtype, pl.String) for dtype in frame.dtypes], bool)
        if not is_text.all():
            filled = frame.height - np.array(frame.null_count().row(0))
            self["number"][columns[~is_text]] += filled[~is_text]
        if block.worded:
            worded = np.array([name in block.worded for name in names])
            self["word"][columns[worded]] += frame.height
            self.several_words[columns[worded]] = True
            is_text &= ~worded
            for j in np.flatnonzero(worded).tolist():
                first = (frame.item(0, j) or "", f"{where}{block.places[0]}")
                self.examples.setdefault(("word", int(columns[j])), first)
        if is_text.any() and frame.height:
            stacked = cells.stack(frame, [names[j] for j in np.flatnonzero(is_text)])
            self.add_text(stacked, columns[is_text], block.places, where)

    def add_text(self, stacked: pl.Series, columns: Ints, places: Ints, where: str = "") -> None:
        """Count the cells of some columns, laid end to end."""
        cell, position = pl.col("cell"), pl.int_range(pl.len(), dtype=pl.Int64)
        distinct = (  # each different cell of a column is looked at once
            stacked.to_frame("cell")
            .select(
                pl.when(cell.str.contains(_DECIMAL))
                .then(pl.lit("0.5"))
                .otherwise(cell)
                .alias("cell"),
                column=position // len(places),
                row=position % len(places),
            )
            .group_by("column", "cell", maintain_order=True)
            .agg(pl.col("row").first(), count=pl.len())
        )
        owner = columns[distinct["column"].to_numpy()]
        count, shapes = distinct["count"].to_numpy(), _shapes(distinct["cell"], self.options)
        for shape, mask in shapes.items():
            self[shape][:] += np.bincount(owner[mask], count[mask], len(self.names)).astype(int)
        for shape in ("word", "either"):
            found = np.flatnonzero(shapes[shape])
            owners, first, many = np.unique(owner[found], return_index=True, return_counts=True)
            examples = distinct[found[first]].select("cell", "row").rows()
            for j, (text, row), n in zip(owners.tolist(), examples, many, strict=True):
                known = self.examples.setdefault((shape, j), (text, f"{where}{places[row]}"))
                self.several_words[j] |= shape == "word" and (n > 1 or known[0] != text)

    def add_stored(self, dtypes: Mapping[str, pl.DataType], where: str) -> None:
        """Count one cell for each column whose type a file declares."""
        for name, dtype in dtypes.items():
            j = self.index[name]
            if dtype == pl.Float64:
                self["number"][j] += 1
            else:
                self["word"][j] += 1
                self["truth" if dtype == pl.Boolean else "date"][j] += 1
                self.examples.setdefault(("word", j), (str(dtype.base_type()), where))

    def among(self, names: Iterable[str]) -> Bools:
        mask = np.zeros(len(self.names), bool)
        mask[[self.index[name] for name in names if name in self.index]] = True
        return mask

    def decimal(self, columns: Bools) -> str | None:
        """The decimal mark that these columns show, if they agree."""
        point, comma = self["point"][columns].any(), self["comma"][columns].any()
        return None if point == comma else "." if point else ","

    def quote(self, shape: str, j: int) -> str:
        cell, place = self.examples[shape, j]
        return f"{place}: column {self.names[j]!r} holds {cell.strip()[:60]!r}"


@dataclass
class Types:
    """The columns to keep, and what each is: ".", "," (numbers with that decimal mark), "text",
    "verbatim", "boolean", "dmy" or "mdy"."""

    kinds: dict[str, str] = field(default_factory=dict)
    decimal: str | None = None  # of the whole table, where it is known


def settle(census: Census, source: Source) -> Types:
    """Each column's type, or an error that names the cell in doubt and the flag that decides."""
    options, names = census.options, np.array(census.names, object)
    numbers, words = census["number"], census["word"]
    plain = census.among(name for name, dtype in source.plain.items() if dtype == pl.Float64)
    lenient, verbatim = census.among(options.lenient), census.among(options.verbatim)
    declared = census.among(options.numeric) | lenient
    words = words - declared * census["truth"]  # true and false are then 1 and 0
    free = ~(declared | verbatim | census.among(options.categorical))
    codes = free & ~plain & (census["padded"] > 0) & (census["digits"] == numbers)
    # Small whole numbers beside a fair share of words are levels: 1, 2, "3+", or 1 to 22, X, Y.
    grades = free & ~plain & (census["small"] == numbers) & (20 * words > numbers) & (words > 1)
    # One word, however common ("<LOD"), does not make many numbers into levels.
    mostly = (numbers >= words) | (~census.several_words & (numbers > 20))
    worded = (numbers == 0) & (words + census["blank"] > 0)
    numeric = declared | (free & mostly & ~codes & ~grades & ~worded)
    dates = free & ~numeric & (2 * census["date"] > words + numbers)

    for j in np.flatnonzero(numeric & ~lenient & (words > 0))[:1].tolist():
        more = f" ({words[j]:,} such cells)" if words[j] > 1 else ""
        fixes = "--numeric COLUMN reads every word as missing"
        fixes += "" if declared[j] else "; --categorical COLUMN or --drop COLUMN also settle it"
        raise ValueError(
            f"{census.quote('word', j)}, which is not a number{more}. Correct it, or: "
            f"--missing WORD reads that word as missing; {fixes}"
        )
    for j in np.flatnonzero(lenient & (words > 0)).tolist():
        notify(f"{census.quote('word', j)}; {words[j]:,} such cells are read as missing")
    if (mixed := free & ~numeric & ~codes & ~dates & (numbers > 0)).any():
        notify(f"Read as categories, for mixing numbers and words: {listing(names[mixed])}")
    if codes.any():
        notify(f"Read as codes, not numbers, for their leading zeros: {listing(names[codes])}")

    kinds = np.full(len(names), "text", object)
    decimal = _decimal(census, source, numeric, plain)
    own = np.where(census["comma"] > 0, ",", ".")
    shown = ((census["point"] > 0) != (census["comma"] > 0)) & (options.decimal is None) & ~plain
    kinds[numeric] = np.where(shown, own, decimal or ".")[numeric]
    kinds[free & (words > 0) & (census["truth"] == words) & (numbers == 0)] = "boolean"
    kinds[dates] = [_date_order(census, j) for j in np.flatnonzero(dates).tolist()]
    kinds[verbatim] = "verbatim"
    empty = free & (numbers + words + census["blank"] == 0)
    kept = {
        name: kind
        for name, kind, unused in zip(census.names, kinds, empty, strict=True)
        if not (unused and name.startswith(UNNAMED))  # a delimiter ends each line
    }
    return Types(kept, decimal)


def _decimal(census: Census, source: Source, numeric: Bools, plain: Bools) -> str | None:
    """The mark for columns that do not show their own."""
    options = census.options
    shown = options.decimal or source.decimal or census.decimal(numeric)
    decimal = shown or options.usual_decimals.get(source.delimiter or "")
    points, commas = census["point"] > 0, census["comma"] > 0
    doubtful = numeric & (census["either"] > 0) & ((points == commas) | plain)
    for j in np.flatnonzero(doubtful).tolist() if options.decimal is None else ():
        mark = "," if "," in census.examples["either", j][0] else "."
        if decimal is None and (mark, source.delimiter) == (".", ","):
            continue  # a program that separates by commas writes decimal points
        if decimal is None or (points[j] and commas[j]):
            raise ValueError(
                f"{census.quote('either', j)}, which is ambiguous: its {mark!r} may be a decimal "
                "mark or separate thousands. Give the decimal mark: --decimal . or --decimal ,"
            )
        if mark != decimal:
            notify(
                f"{census.quote('either', j)}, read as thousands since the decimal mark elsewhere "
                f"is {decimal!r} (--decimal changes that)"
            )
            break
    return decimal


def _date_order(census: Census, j: int) -> str:
    options, name = census.options, census.names[j]
    dmy, mdy = census["dmy"][j], census["mdy"][j]
    if not options.date_order and name in options.ordered and (dmy > 0) == (mdy > 0):
        example = pl.Series([census.examples["word", j][0].strip()])
        if example.str.contains(r"^\d\d?\D\d").item():
            raise ValueError(
                f"{census.quote('word', j)}, and its dates do not show whether day or month comes "
                "first: use --date-order dmy or --date-order mdy"
            )
    return options.date_order or ("mdy" if mdy > dmy else "dmy")


DTYPES: dict[str, pl.DataType] = {
    **dict.fromkeys(".,", pl.Float64()),
    **dict.fromkeys(("text", "verbatim"), pl.String()),
    **dict.fromkeys(("dmy", "mdy"), pl.Datetime("us")),
    "boolean": pl.Boolean(),
}


def convert(frame: pl.DataFrame, types: Types, options: ReadOptions) -> pl.DataFrame:
    """A raw frame with its text turned into the settled types."""
    groups: dict[str, list[str]] = {}
    for name, dtype in zip(frame.columns, frame.dtypes, strict=True):
        if isinstance(dtype, pl.String) and types.kinds[name] != "verbatim":
            groups.setdefault(types.kinds[name], []).append(name)
    if not groups:
        return frame
    columns = frame.to_dict()
    for kind, names in groups.items():
        stacked = cells.stack(frame, names)
        if kind == "text":
            stacked = cells.to_text(stacked, options)
        elif kind == "boolean":
            stacked = cells.to_booleans(stacked, options)
        elif kind in ("dmy", "mdy"):
            stacked = cells.to_dates(stacked, kind, options)
        else:
            stacked = cells.to_numbers(stacked, kind, options)
        columns |= cells.unstack(stacked, names)
    return pl.DataFrame(columns)

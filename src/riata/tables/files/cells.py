"""What a cell of text means. Each function treats a long series of cells, from many columns."""

from collections.abc import Sequence

import polars as pl

from riata.tables.files.options import ReadOptions

# In a column of text only these, letter for letter, are missing: "None" and "-" may be levels.
_MISSING = (
    *("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", "?", ".", "缺失"),
    *("#N/A", "#N/D", "#NULL!", "#DIV/0!", "#VALUE!", "#VALOR!", "#REF!", "#NAME?", "#NUM!"),
)
# Among numbers, these are too, in any letter case.
_NO_NUMBER = (
    *("na", "n/a", "n.a.", "n.a", "nan", "-nan", "nat", "null", "none", "nil", "missing", "#na"),
    *("-", "--", "---", "\u2013", "\u2014", "..", "...", "/", "unknown", "not available"),
    *("nd", "n/d", "n.d.", "n.d", "s/d", "s/i", "nulo", "ausente", "vazio", "não informado"),
    *("无", "空", "空值", "未知", "暂无", "缺失值"),
)
TRUE, FALSE = ("true", "verdadeiro"), ("false", "falso")

_GLYPHS = {chr(0xFF10 + digit): str(digit) for digit in range(10)} | {
    **{"\uff0e": ".", "\uff0c": ",", "\uff0d": "-", "\uff05": "%", "\uff0b": "+"},  # full width
    **{"\u2212": "-", "\u2013": "-", "\u202f": " ", "\u2009": " ", "'": " ", "\u2019": " "},
}
_CURRENCY = r"(?:R\$|US\$|[$€£¥￥元])"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(?:[{0} ]\d{{3}})+(?:[{1}]\d*)?$"
EITHER_MARK = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 215.000: the only form that reads both ways
_UNTIDY = r"^ | $|[^ -~]|[.,]0$"

_CLOCK = r"(?:[T ]+\d{1,2}:\d\d.*)?$"
_DAYS = (
    r"\d{4}[-/.年]\d{1,2}[-/.月]\d{1,2}日?",
    r"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}|\d{1,2}[-/]\d{1,2}[-/]\d\d",
    r"\d{1,2}[- ][A-Za-z]{3,9}[- ]\d\d(?:\d\d)?|[A-Za-z]{3,9} \d{1,2},? \d{4}",
)
DATE = rf"^({'|'.join(_DAYS)}){_CLOCK}"
_TIMES = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z")


def missing_words(options: ReadOptions) -> list[str]:
    return [word for word in (*_MISSING, *options.missing) if word not in options.not_missing]


def _null_where(cells: pl.Series, mask: pl.Series) -> pl.Series:
    return cells.set(mask.fill_null(False), None) if mask.any() else cells


def tidy(cells: pl.Series, options: ReadOptions) -> pl.Series:
    """Cells without padding, in one Unicode form, and null where they spell "missing"."""
    cells = cells.str.replace_all("\u00a0", " ", literal=True).str.strip_chars(" \t\n\u3000")
    cells = cells.str.normalize("NFC")
    return _null_where(cells, cells.is_in(missing_words(options)))


def to_text(cells: pl.Series, options: ReadOptions) -> pl.Series:
    """Cells as levels. 12.0 is the level 12: programs differ in how they write whole numbers."""
    distinct = cells.unique()
    if not (distinct.str.contains(_UNTIDY) | distinct.is_in(missing_words(options))).any():
        return cells
    levels = tidy(distinct, options).str.replace(r"^(-?\d+)[.,]0$", "$1")
    return cells.replace_strict(distinct, levels)


def is_no_number(tidied: pl.Series, options: ReadOptions) -> pl.Series:
    kept = {word.lower() for word in options.not_missing}
    return tidied.str.to_lowercase().is_in([word for word in _NO_NUMBER if word not in kept])


def readings(tidied: pl.Series) -> pl.DataFrame:
    """Each cell's value with a decimal "point" and with a decimal "comma" (null where it has
    none), and whether it reads "either" way, with different values."""
    cell = pl.col("cell")
    bare = (
        cell.str.replace_many(_GLYPHS)
        .str.replace(rf" ?{_CURRENCY} ?", "")
        .str.replace(r"^(?:\(([\d., ]+%?)\)|([\d., ]+)-)$", "-$1$2")  # accountants' negatives
    )
    frame = tidied.to_frame("cell").select(
        cell=bare.str.replace(" ?%$", ""), percent=bare.str.ends_with("%")
    )

    def value(decimal: str, thousands: str) -> pl.Expr:
        digits = (
            pl.when(cell.str.contains(_GROUPED.format(thousands, decimal)))
            .then(cell.str.replace_all(f"[{thousands} ]", ""))
            .when(~cell.str.contains(thousands, literal=True))
            .then(cell)
            .str.replace(",", ".", literal=True)
        )
        scaled = pl.when("percent").then(digits + "e-2").otherwise(digits)
        return scaled.cast(pl.Float64, strict=False).fill_nan(None)

    return frame.select(
        point=value(".", ","), comma=value(",", "."), either=cell.str.contains(EITHER_MARK)
    )


def to_numbers(cells: pl.Series, decimal: str, options: ReadOptions) -> pl.Series:
    """Cells as numbers, null where they are none. `decimal` decides those that read both ways."""
    numbers = cells.cast(pl.Float64, strict=False)
    hard = numbers.is_null() | numbers.is_nan() | cells.is_in(list(options.missing))
    if decimal == ",":
        hard |= cells.str.contains(EITHER_MARK)
    places = (hard & cells.is_not_null()).arg_true()
    if places.is_empty():
        return numbers
    order = ("point", "comma") if decimal == "." else ("comma", "point")
    tidied = tidy(cells.gather(places), options)
    values = readings(tidied).select(pl.coalesce(*order, to_booleans(tidied, options)))
    return numbers.scatter(places, values.to_series())


def to_booleans(cells: pl.Series, options: ReadOptions) -> pl.Series:
    truth = dict.fromkeys(TRUE, True) | dict.fromkeys(FALSE, False)
    words = to_text(cells, options).str.to_lowercase()
    return words.replace_strict(truth, default=None, return_dtype=pl.Boolean)


def to_dates(cells: pl.Series, order: str, options: ReadOptions) -> pl.Series:
    """Cells as moments, null where they are none. `order` is that of 01/02/2024: dmy or mdy."""
    distinct = cells.unique()
    tidied = tidy(distinct, options)
    day = tidied.str.extract(DATE).str.replace_all("[-/., 年月]+", "-").str.strip_suffix("日")
    clock = tidied.str.extract(r"[T ](\d{1,2}:\d\d.*)$")
    text = day + (" " + clock).fill_null("")
    short = "%d-%m" if order == "dmy" else "%m-%d"
    layouts = {
        r"^\d{4}-": "%Y-%m-%d",
        r"^\d\d?-\d\d?-\d{4}$": f"{short}-%Y",
        r"^\d\d?-\d\d?-\d\d$": f"{short}-%y",
        r"^\d\d?-\D+-\d{4}$": "%d-%B-%Y",
        r"^\d\d?-\D+-\d\d$": "%d-%B-%y",
        r"^\D": "%B-%d-%Y",
    }
    moments = pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(tidied))
    for shape, layout in layouts.items():
        for time in _TIMES:
            places = (day.str.contains(shape) & moments.is_null()).arg_true()
            if places.is_empty():
                break
            found = text.gather(places).str.to_datetime(layout + time, time_unit="us", strict=False)
            moments.scatter(places, found.dt.replace_time_zone(None))
    return cells.replace_strict(distinct, moments)


def stack(frame: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    """Columns (named in the frame's order) end to end: a wide table then costs as a tall one."""
    columns = frame.get_columns() if len(names) == frame.width else map(frame.get_column, names)
    return pl.concat(columns, rechunk=True)


def unstack(stacked: pl.Series, names: Sequence[str]) -> dict[str, pl.Series]:
    height = len(stacked) // len(names)
    return {name: stacked.slice(j * height, height) for j, name in enumerate(names)}

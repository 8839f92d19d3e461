"""Tables of results that print well, and convert to the user's own kind of frame."""

import html
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from riata.arrays import Array

_ROWS_SHOWN = 60


class Table:
    """Named columns of equal length. `table["name"]` is a column; `len(table)` counts rows."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self._columns = {name: _as_column(values) for name, values in columns.items()}
        lengths = {name: len(values) for name, values in self._columns.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"columns differ in length: {lengths}")

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            raise KeyError(f"no column {name!r}; the table has {self.columns}")
        return self._columns[name]

    def take(self, rows: Any) -> "Table":
        """The rows that a mask, a slice or a list of positions picks."""
        return Table({name: values[rows] for name, values in self._columns.items()})

    def rows(self) -> list[dict[str, Any]]:
        columns = self.to_dict()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_dict(self) -> dict[str, list[Any]]:
        return {name: values.tolist() for name, values in self._columns.items()}

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.to_dict())

    def to_polars(self) -> Any:
        import polars

        return polars.DataFrame(self.to_dict(), strict=False)

    def to_text(self, max_rows: int | None = None) -> str:
        """Aligned columns, with numbers to the right."""
        columns = []
        for cells, numeric in self._cells(max_rows):
            widths = [_width(cell) for cell in cells]
            gaps = [" " * gap for gap in max(widths) - np.array(widths)]
            pairs = zip(gaps, cells, strict=True)
            columns.append([gap + cell if numeric else cell + gap for gap, cell in pairs])
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return "\n".join(lines + self._remainder(max_rows))

    def to_html(self, max_rows: int | None = None) -> str:
        """A <table> element in which all text is escaped."""
        columns = []
        for cells, numeric in self._cells(max_rows):
            style = f'style="text-align:{"right" if numeric else "left"}"'
            head, *body = map(html.escape, cells)
            columns.append([f"<th {style}>{head}</th>", *(f"<td {style}>{c}</td>" for c in body)])
        rows = [f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True)]
        note = "".join(f"<p>{line}</p>" for line in self._remainder(max_rows))
        top, rest = "".join(rows[:1]), "".join(rows[1:])
        return f"<table><thead>{top}</thead><tbody>{rest}</tbody></table>{note}"

    def __repr__(self) -> str:
        return self.to_text(_ROWS_SHOWN)

    def _repr_html_(self) -> str:
        return self.to_html(_ROWS_SHOWN)

    def _cells(self, max_rows: int | None) -> Iterator[tuple[list[str], bool]]:
        """Each column as text under its heading, and whether it holds numbers."""
        for name, values in self._columns.items():
            shown = values[:max_rows].tolist()
            numeric = not any(isinstance(value, str | bool) for value in shown)
            yield [format_value(value) for value in (name, *shown)], numeric

    def _remainder(self, max_rows: int | None) -> list[str]:
        hidden = 0 if max_rows is None else len(self) - max_rows
        return [f"... and {hidden:,} more"] if hidden > 0 else []


def format_value(value: Any) -> str:
    """A value for people to read: four digits, or all before the point; nothing for a gap."""
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        return f"{value:.0f}" if 1e3 <= abs(float(value)) < 1e12 else f"{value + 0.0:.4g}"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    text = "" if value is None else str(value)
    if text.isprintable():
        return text
    # Line breaks and terminal controls in a name are shown, not obeyed.
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def listing(values: Any, limit: int = 5) -> str:
    """The first few values, quoted, for a message."""
    values = list(values)
    shown = ", ".join(repr(v.item() if isinstance(v, np.generic) else v) for v in values[:limit])
    return shown + (f" and {len(values) - limit:,} more" if len(values) > limit else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _as_column(values: Any) -> Array:
    if isinstance(values, np.ndarray):
        return values
    values = list(values)
    if all(isinstance(value, int | float | np.number | np.bool_) for value in values):
        return np.array(values)
    return np.fromiter(values, dtype=object, count=len(values))


def _width(text: str) -> int:
    """Cells that `text` takes in a terminal, where a Chinese character takes two."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)

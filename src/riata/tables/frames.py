"""One view of pandas, Polars and Arrow tables: columns as numbers, or as labels.

Narwhals says what a column holds. Whole blocks of numbers go through each library's own
conversion, since a step for each of 20,000 columns would cost more than the fit.
"""

import copy
import sys
from collections import Counter
from collections.abc import Callable, Sequence, Sized
from contextlib import suppress
from difflib import get_close_matches
from enum import IntEnum
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from riata.arrays import Array, Bools, Ints
from riata.runtime.threads import Workers, even_runs
from riata.tables.inputs import as_real, require_finite
from riata.tables.labels import Labels, labels_of
from riata.tables.tidy import listing

_TALL = 5000  # rows, from which a step for each column costs little
_WIDE = 1000  # columns
_SMALL_CELLS = 1 << 23
CELLS_WORTH_A_THREAD = 1 << 20


class Kind(IntEnum):
    """What a column holds. Where batches disagree, the later member wins."""

    NUMBER = 0
    BOOLEAN = 1
    TEXT = 2
    CATEGORY = 3
    DATE = 4
    OTHER = 5


def _kind(series: Any) -> Kind:
    dtype = nw.from_native(series, series_only=True).dtype
    if dtype.is_numeric() or str(getattr(series, "type", None) or series.dtype).lower() == "null":
        return Kind.NUMBER
    if dtype == nw.Boolean:
        return Kind.BOOLEAN
    if dtype in (nw.Categorical, nw.Enum):
        return Kind.CATEGORY
    if dtype.is_temporal():
        return Kind.DATE
    return Kind.TEXT if dtype in (nw.String, nw.Object) else Kind.OTHER


def _is_single(value: Any) -> bool:
    return isinstance(value, str) or not isinstance(value, Sized)


class _Library:
    """A native table. `types` holds something hashable for each column's type."""

    names: list[Any]
    types: Sequence[Any]
    workers: Workers

    def __init__(self, table: Any) -> None:
        self.table = table

    def column(self, position: int) -> Any:
        raise NotImplementedError

    def numbers(self, positions: Ints | None) -> Array:
        """Numeric columns (None: all) as one array, with NaN for what is missing."""
        raise NotImplementedError

    def kind(self, position: int) -> Kind:
        return _kind(self.column(position))

    def has_distinct_names(self) -> bool:
        return len(set(self.names)) == len(self.names)

    def _side_by_side(self, shape: tuple[int, int], column: Callable[[int], Array]) -> Array:
        """Long columns as one array. NumPy's huge pages fill faster than the libraries' own."""
        numbers = np.empty(shape, order="F")

        def fill(run: slice) -> None:
            for place in range(run.start, run.stop):
                numbers[:, place] = column(place)

        runs = even_runs(shape[1], self.workers.count)
        self.workers.map(fill, runs, worthwhile=numbers.size > CELLS_WORTH_A_THREAD)
        return numbers

    @cached_property
    def distinct_types(self) -> set[Any]:
        return set(self.types)

    def types_at(self, positions: Ints | None) -> set[Any]:
        if positions is None or len(self.distinct_types) == 1:
            return self.distinct_types
        return set(map(self.types.__getitem__, positions.tolist()))

    def kinds(self) -> Array:
        if len(self.distinct_types) == 1:
            return np.full(len(self.types), self.kind(0))
        examples = dict(zip(self.types, range(len(self.types)), strict=True))
        kinds = {key: self.kind(position) for key, position in examples.items()}
        return np.fromiter(map(kinds.__getitem__, self.types), np.int64, len(self.types))


class _Pandas(_Library):
    def __init__(self, table: Any) -> None:
        super().__init__(table)
        self.names, self.types = table.columns.tolist(), table.dtypes.tolist()
        self._renamed = table.columns.inferred_type != "string" or table.columns.hasnans
        if self._renamed:
            self.names = list(map(str, self.names))
        if np.dtype(object) in self.distinct_types:  # that can hold anything: look inside
            del self.distinct_types
            self.types = [
                self._held(position) if dtype == np.dtype(object) else dtype
                for position, dtype in enumerate(self.types)
            ]

    def has_distinct_names(self) -> bool:
        return super().has_distinct_names() if self._renamed else bool(self.table.columns.is_unique)

    def column(self, position: int) -> Any:
        return self.table.iloc[:, position]

    def kind(self, position: int) -> Kind:
        held = self.types[position]
        if not isinstance(held, str):
            if held.kind == "c":
                raise TypeError(f"X must hold real numbers, but {self.names[position]!r} is {held}")
            if held.kind in "fiu":
                return Kind.NUMBER
            return Kind.DATE if held.name.startswith("period") else super().kind(position)
        if held in ("floating", "integer", "mixed-integer-float", "decimal", "empty"):
            return Kind.NUMBER
        if held.startswith(("date", "time", "period")):
            return Kind.DATE
        if held in ("bytes", "nested"):
            return Kind.OTHER
        return Kind.BOOLEAN if held == "boolean" else Kind.TEXT

    def _held(self, position: int) -> str:
        column = self.column(position)
        held: str = sys.modules["pandas"].api.types.infer_dtype(column)
        mixed = held in ("mixed", "mixed-integer")
        return "nested" if mixed and not all(map(_is_single, column.tolist())) else held

    def numbers(self, positions: Ints | None) -> Array:
        table = self.table if positions is None else self.table.iloc[:, positions]
        types = self.types_at(positions)
        if not all(isinstance(dtype, np.dtype) for dtype in types):
            objects = any(isinstance(held, str) for held in types)
            return as_real(table.to_numpy(object if objects else float, na_value=np.nan), "X")
        return np.asarray(table.to_numpy(None if len(types) == 1 else float))


class _Polars(_Library):
    def __init__(self, table: Any) -> None:
        super().__init__(table)
        polars, self.names = sys.modules["polars"], table.columns
        # `dtypes` would make an object for each column, and so set off the garbage collector.
        others = table.lazy().select(~polars.selectors.by_dtype(polars.Float64)).collect_schema()
        self.types = [polars.Float64] * len(self.names)
        if others:
            types = {name: type(dtype) for name, dtype in others.items()}
            self.types = [types.get(name, polars.Float64) for name in self.names]

    def has_distinct_names(self) -> bool:
        return True

    def column(self, position: int) -> Any:
        return self.table.to_series(position)

    def numbers(self, positions: Ints | None) -> Array:
        polars = sys.modules["polars"]
        table = self.table if positions is None else self.table[:, positions.tolist()]
        types = self.types_at(positions)
        awkward = {"Boolean", "Decimal", "Null", "Int128", "UInt128", "Float16"}
        held = {kind.__name__ for kind in types}
        if held & awkward:
            table = table.cast(polars.Float64)
        if len(table) < _TALL or "Float64" not in held or table.width == 1:
            return np.asarray(table.to_numpy())
        return self._side_by_side(table.shape, lambda place: table.to_series(place).to_numpy())


class _Arrow(_Library):
    def __init__(self, table: Any) -> None:
        super().__init__(table)
        self.names, self._whole = table.schema.names, None
        # On a wide table, asking each column for its type costs more than converting them all.
        if table.num_columns > _WIDE and 0 < table.num_rows * table.num_columns < _SMALL_CELLS:
            with suppress(sys.modules["pyarrow"].ArrowException):  # some column is not numbers
                self._whole = self._joined(table)
        if self._whole is None:
            self.types = [kind.id for kind in table.schema.types]
        else:
            self.types = [table.column(0).type.id] * len(self.names)

    def column(self, position: int) -> Any:
        return self.table.column(position)

    def kind(self, position: int) -> Kind:
        floating = sys.modules["pyarrow"].types.is_floating(self.column(position).type)
        return Kind.NUMBER if floating else super().kind(position)

    def numbers(self, positions: Ints | None) -> Array:
        if self._whole is not None:
            return self._whole if positions is None else self._whole.T[positions].T
        arrow = sys.modules["pyarrow"]
        table = self.table if positions is None else self.table.select(positions.tolist())
        types = self.types_at(positions)
        direct = {arrow.type_for_alias(name).id for name in ("f8", "f4", "i8", "i4", "i2", "i1")}
        if not types <= direct:
            floats = arrow.schema([(name, arrow.float64()) for name in table.schema.names])
            table = table.cast(floats, safe=False)
        if len(table) < _TALL or arrow.float64().id not in types:
            return self._joined(table)
        return self._side_by_side(table.shape, lambda place: table.column(place).to_numpy())

    @staticmethod
    def _joined(table: Any) -> Array:
        parts = [
            batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
            for batch in table.to_batches()
            if batch.num_rows
        ]
        return np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts))


def _library(table: Any) -> _Library:
    if nw.dependencies.is_pandas_dataframe(table):
        return _Pandas(table)
    if nw.dependencies.is_polars_dataframe(table):
        return _Polars(table)
    if nw.dependencies.is_pyarrow_table(table):
        return _Arrow(table)
    if isinstance(table, getattr(sys.modules.get("pyarrow"), "RecordBatch", ())):
        return _Arrow(sys.modules["pyarrow"].table(table))
    try:
        other = nw.from_native(table, eager_only=True)
    except TypeError:
        raise TypeError(
            f"X must be a pandas, Polars or Arrow table in memory, not a {type(table).__name__}"
        ) from None
    return _library(other.to_native() if other is table else other.to_arrow())


class Frame:
    """Some rows and columns of a user's table. Each conversion is made once and shared."""

    def __init__(self, table: Any, workers: Workers | None = None) -> None:
        self._library = _library(table)
        self.workers = self._library.workers = workers or Workers(1)
        self.names: list[str] = self._library.names
        self._columns = np.arange(len(self.names))
        self._rows: Ints | None = None
        self._numbers: dict[bytes, Array] = {}
        self._labels: dict[int, Labels] = {}

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._library.table if self._rows is None else self._rows), len(self.names)

    @cached_property
    def kinds(self) -> Array:
        return self._library.kinds()[self._columns]

    def positions(self, names: Sequence[Any], role: str | None = None) -> Ints:
        """Where the named columns are. `role` is the argument that names them, for messages."""
        if names is self.names or (isinstance(names, list) and names == self.names):
            return np.arange(len(names))
        wanted = [str(names)] if isinstance(names, str) else list(map(str, names))
        if not wanted:
            return np.empty(0, np.int64)
        known = dict(zip(self.names, range(len(self.names)), strict=True))
        absent = [name for name in wanted if name not in known]
        if absent:
            near = get_close_matches(absent[0], sorted(known.keys() - set(wanted)), 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            if role is None:
                raise ValueError(f"X lacks columns that the model needs: {listing(absent)}{hint}")
            raise ValueError(f"{role} names {listing(absent)}, which X has no column for{hint}")
        if len(known) < len(self.names):
            self.require_distinct(set(wanted))
        return np.array([known[name] for name in wanted], dtype=np.int64)

    def require_distinct(self, among: set[str] | None = None) -> None:
        if not self._library.has_distinct_names():
            counts = Counter(name for name in self.names if among is None or name in among)
            if repeated := [name for name, count in counts.items() if count > 1]:
                raise ValueError(f"X has more than one column named {listing(repeated)}")

    def pop(self, name: str, role: str) -> tuple[Any, "Frame"]:
        """A column as the library's own series, and the frame without it."""
        position = int(self.positions([name], role)[0])
        rest = copy.copy(self)
        rest.__dict__.pop("kinds", None)
        rest.names = self.names[:position] + self.names[position + 1 :]
        rest._columns = np.delete(self._columns, position)
        return self._library.column(int(self._columns[position])), rest

    def take(self, mask: Bools) -> "Frame":
        part = copy.copy(self)
        part._rows = np.flatnonzero(mask) if self._rows is None else self._rows[mask]
        return part

    def input_row(self, row: Any) -> int:
        """The number that a row had in the user's table."""
        return int(row if self._rows is None else self._rows[row])

    def numbers(self, positions: Ints) -> Array:
        """Columns of numbers or booleans, NaN where missing. This may be the table's own memory."""
        if not len(positions) or not self.shape[0]:
            return np.empty((self.shape[0], len(positions)))
        columns = self._columns[positions]
        key = columns.tobytes()
        if key not in self._numbers:
            whole = np.array_equal(columns, np.arange(len(self._library.names)))
            self._numbers[key] = self._library.numbers(None if whole else columns)
        numbers = self._numbers[key]
        return numbers if self._rows is None else numbers[self._rows]

    def labels(self, position: int) -> Labels:
        """Any column, as distinct texts and a code for each row."""
        column = int(self._columns[position])
        if column not in self._labels:
            self._labels[column] = labels_of(self._library.column(column))
        labels = self._labels[column]
        return labels if self._rows is None else Labels(labels.texts, labels.codes[self._rows])


def numeric_matrix(table: Any, names: Sequence[str] | None = None) -> Array:
    """The named columns (None: all, in order) for a model that has no encoding."""
    frame = Frame(table)
    positions = frame.positions(frame.names if names is None else names)
    others = positions[frame.kinds[positions] > Kind.BOOLEAN]
    if len(others) and frame.shape[0]:
        raise TypeError(f"X must hold numbers in {listing(frame.names[j] for j in others)}")
    numbers = frame.numbers(positions)
    require_finite(numbers, "X", frame.names if names is None else names)
    return numbers

"""The one door for users' data: checked, encoded, and in the forms that the methods expect."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from riata.arrays import Array, Bools, Floats, Matrix
from riata.methods import response
from riata.model.fitted import Model, default_names, prediction_matrix
from riata.model.links import MEANS
from riata.runtime.threads import Workers
from riata.tables import inputs
from riata.tables.batches import is_batched

if TYPE_CHECKING:
    from riata.tables.encoding import Encoding


@dataclass(eq=False, repr=False)
class Data:
    """Training data. X may be the user's own array, and must never be written to."""

    X: Matrix  # an array of any real dtype and order, or a canonical float64 csc_array
    y: Floats  # (n,); 0 and 1 for two classes; (n, outputs) for several responses or classes
    weights: Floats | None = None  # as given
    offset: Floats | None = None  # shaped like y
    family: str = "gaussian"
    classes: Array | None = None
    encoding: "Encoding | None" = None
    kept: Bools | None = None  # the input's rows that have a response, if any lacks one
    index: Any = None  # of the input's rows, if they came from pandas
    target: str | None = None
    output_names: list[str] | None = None
    glimpse: Array | None = field(default=None, init=False)  # some of X's cells, as they were given
    chunks: ClassVar[Any] = None  # only data that come in batches have these

    def __repr__(self) -> str:
        return f"<riata Data: {self.n_rows:,} rows, {self.n_columns:,} columns, {self.family}>"

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight."""
        return len(self.y) if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def n_columns(self) -> int:
        return int(self.X.shape[1])

    @property
    def names(self) -> list[str] | None:
        """The names of X's columns, if it was a table."""
        return None if self.encoding is None else self.encoding.names

    @property
    def feature_names(self) -> list[str]:
        """`names`, or x0, x1 and so on for an array."""
        return self.names or default_names(self.n_columns)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The weighted mean and standard deviation of each column."""
        return column_moments(self.X, self.weights)

    def check_finite(self) -> None:
        inputs.require_finite(self.X, "X")

    @property
    def is_intact(self) -> bool:
        """Whether X looks as it was given. Rescaling, refilling or shuffling it in place shows."""
        return self.glimpse is None or np.array_equal(self.glimpse, _some_cells(self.X))

    def require_intact(self, unchanged: bool = True) -> None:
        """Call before reading X again for an earlier result; `unchanged` is other evidence."""
        if not (unchanged and self.is_intact):
            raise ValueError(
                "X has been changed since the fit, and this needs its rows as they were: "
                "fit again, or fit on a copy of X"
            )

    def align(self, values: Any, name: str) -> Array:
        """Values given for each row of the input, cut down to the rows that were kept."""
        count = len(self.y if self.kept is None else self.kept)
        array = inputs.per_row(values, name, count, self.index)
        return array if self.kept is None else array[self.kept]

    def positions(self, column: Any, name: str) -> slice:
        """Where in X a column lies, by name or number. A source column covers all its levels."""
        if self.encoding is not None:
            # A bound on a column's slope says nothing about the effect of its being missing.
            found = self.encoding.find(str(column), indicator=name not in ("lower", "upper"))
            if found is not None:
                return found
        elif column in self._numbers:
            column = self._numbers[column]
        if isinstance(column, int | np.integer) and 0 <= column < self.n_columns:
            return slice(int(column), int(column) + 1)
        known = self.feature_names + ([] if self.encoding is None else self.encoding.columns)
        near = "".join(f"; did you mean {m!r}?" for m in get_close_matches(str(column), known, 1))
        raise ValueError(f"{name} names {column!r}, which is not a column of X{near}")

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.feature_names)}

    def per_column(self, value: Any, name: str, default: float) -> Floats:
        """A number for each column of X, from one for all, a sequence, or a dict by column."""
        result = np.full(self.n_columns, default, dtype=np.float64)
        labels = inputs.row_index(value)
        if labels is not None and list(labels) != list(range(len(labels))):
            value = value.to_dict()  # a pandas series, labelled by column
        if isinstance(value, Mapping):
            places = [(self.positions(column, name), item) for column, item in value.items()]
            # What is said of one level outranks what is said of its whole column.
            for place, item in sorted(places, key=lambda entry: entry[0].start - entry[0].stop):
                if np.shape(item) not in ((), result[place].shape):
                    raise ValueError(f"{name} must give one number for a column, not {item!r}")
                result[place] = inputs.as_floats(item, name)
        elif value is not None:
            result[:] = self._in_order(value, name)
        if np.isnan(result).any():
            column = self.feature_names[np.argmax(np.isnan(result))]
            raise ValueError(f"{name} has a missing value (NaN) for column {column!r}")
        return result

    def _in_order(self, value: Any, name: str) -> Floats:
        values, encoding = inputs.as_floats(value, name), self.encoding
        hint = ""
        if encoding is not None and (encoding.left_out or not encoding.is_plain):
            hint = " after encoding; give a dict by column name"
        # A list as long as the table as well as X could mean the columns of either.
        table_width = -1 if encoding is None else len(encoding.columns) + len(encoding.left_out)
        ambiguous = hint and values.shape == (table_width,) and not isinstance(value, np.ndarray)
        if ambiguous or values.shape not in ((), (self.n_columns,)):
            columns = f"{self.n_columns} {'other ' * (values.size == self.n_columns)}columns"
            raise ValueError(f"{name} has shape {values.shape}, but X has {columns}{hint}")
        return values

    def take(self, rows: Any) -> "Data":
        """Some of the rows, by position or mask, still encoded as all the rows were."""
        X = self.X[rows] if isinstance(self.X, np.ndarray) else inputs.canonical_csc(self.X[rows])
        weights, offset = (None if v is None else v[rows] for v in (self.weights, self.offset))
        y = self.y[rows]
        return replace(self, X=X, y=y, weights=weights, offset=offset, kept=None, index=None)

    def split(self, train_rows: Any, test_rows: Any) -> tuple["Data", "Data"]:
        """Training and test rows, both encoded by what the training rows alone show."""
        train, test = self.take(train_rows), self.take(test_rows)
        if self.encoding is None or self.encoding.is_plain:
            return train, test
        encoding = self.encoding.relearned(train.X, train.weights)
        for part in (train, test):
            part.X, part.encoding = self.encoding.convert(part.X, encoding), encoding
        return train, test

    def matrix(self, X: Any) -> Matrix:
        """New rows, checked and encoded like the training rows."""
        X = prediction_matrix(X, self.n_columns, self.encoding)
        if inputs.is_sparse(X) and X.format != "csc":
            X = X.tocsr()  # not every format can pick columns
        inputs.require_finite(X, "X")
        return X

    def model(self, intercept: Any, coef: Floats, **fields: Any) -> Model:
        """A Model of this data. Without `means` and `scales` they are computed, once."""
        if "scales" not in fields:
            fields["means"], fields["scales"] = self.moments
        counts = {"n_rows": self.n_rows}
        if self.kept is not None:
            counts["rows_without_response"] = len(self.kept) - len(self.y)
        known: dict[str, Any] = {
            "family": self.family,
            "classes": self.classes,
            "encoding": self.encoding,
            "needs_offset": self.offset is not None,
            "target": self.target,
            "output_names": self.output_names,
            "statistics": counts | fields.pop("statistics", {}),
        }
        return Model(intercept, coef, **known | fields)


def _some_cells(X: Matrix) -> Array:
    """A few hundred of X's cells, evenly spread."""
    if isinstance(X, np.ndarray):
        return X[:: len(X) // 16 + 1, :: X.shape[1] // 16 + 1]
    return np.asarray(X.data[:: X.nnz // 256 + 1])


def column_moments(X: Matrix, weights: Floats | None) -> tuple[Floats, Floats]:
    """Weighted means and standard deviations, in two passes so that large means cancel nothing."""
    n, p = X.shape
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    if not isinstance(X, np.ndarray):
        means, owners = shares @ X, np.repeat(np.arange(p), np.diff(X.indptr))
        stored = shares[X.indices]
        variances = np.bincount(owners, stored * (X.data - means[owners]) ** 2, p)
        unstored = np.where(np.diff(X.indptr) == n, 0, 1 - np.bincount(owners, stored, p))
        return means, np.sqrt(variances + unstored.clip(0) * means**2)
    means, variances = np.zeros(p), np.zeros(p)
    for rows, columns in inputs.tiles(X):
        means[columns] += shares[rows] @ X[rows, columns]
    for rows, columns in inputs.tiles(X):
        variances[columns] += shares[rows] @ (X[rows, columns] - means[columns]) ** 2
    return means, np.sqrt(variances)


def prepare(
    X: Any,
    y: Any = None,
    *,
    family: str = "gaussian",
    sample_weight: Any = None,
    offset: Any = None,
    several_outputs: bool = False,
    two_classes: bool = False,
    check_finite: bool = True,
    chunked: bool = False,
    categorical: Any = (),
    numeric: Any = (),
    drop: Any = (),
    n_jobs: int | None = None,
) -> Data:
    """Check and encode training data. Every fitting function takes the result in place of X.

    With a table for X, `y` may be the name of one of its columns; `categorical` and `numeric`
    name columns to be treated so whatever they look like, and `drop` columns to leave out.
    `two_classes` reads a Gaussian response as two labels, to be fitted by squared loss.
    `chunked` allows X to come in batches, for the methods that can fit those.
    `n_jobs` is the number of threads that look over a large table.
    X is not copied, but y, the weights and the offset are: the user may go on to change them.
    """
    batched = X.chunks is not None if isinstance(X, Data) else is_batched(X)
    if batched and not chunked:
        raise TypeError("X must be an array or a table in memory for this method")
    if isinstance(X, Data):
        if y is not None or sample_weight is not None or offset is not None:
            raise ValueError("X is prepared data, which already holds y, sample_weight and offset")
        if family not in ("gaussian", X.family):
            raise ValueError(f"family is {family!r}, but X was prepared for {X.family!r}")
        return X
    if not isinstance(family, str) or family not in MEANS:
        raise ValueError(f"family must be one of {', '.join(MEANS)}, not {family!r}")
    choices = {"categorical": categorical, "numeric": numeric, "drop": drop}
    if batched:
        from riata.methods.chunked import prepare_chunked

        given = {"family": family, "sample_weight": sample_weight, "offset": offset, **choices}
        return prepare_chunked(
            X, y, several_outputs=several_outputs, two_classes=two_classes, **given
        )
    if y is None:
        raise ValueError("y is required: the response for each row of X")
    frame, target = None, y if isinstance(y, str) else None
    if inputs.is_frame(X):
        from riata.tables.frames import Frame

        frame = Frame(X, Workers(n_jobs))
        if isinstance(y, str):
            y, frame = frame.pop(y, "y")
    elif len(categorical) or len(numeric) or len(drop):
        raise TypeError("categorical, numeric and drop name columns, so X must be a table")
    else:
        X = inputs.as_matrix(X)
    shape = X.shape if frame is None else frame.shape
    if 0 in shape:
        raise ValueError(f"X is empty: it has {shape[0]} rows and {shape[1]} columns")

    data = Data(X, np.empty(0), family=family, index=inputs.row_index(X), target=target)
    labelled = two_classes or family in ("binomial", "multinomial")
    values = inputs.per_row(y, "y", shape[0], data.index)
    if not several_outputs or labelled or family != "gaussian" or values.ndim != 2:
        values = inputs.as_vector(values, "y")
    _name_outputs(data, y, values)
    data.y = values if labelled else response.numeric_response(values).copy()
    if frame is not None:
        _find_responses(data)
    if sample_weight is not None:
        data.weights = _weights(data, sample_weight)
    _code_response(data, labelled)
    if offset is not None:
        data.offset = _offset(data, offset)

    if frame is not None:
        from riata.tables.learning import encode

        with frame.workers:
            data.encoding, data.X = encode(frame, data.weights, data.kept, **choices)
    elif not isinstance(X, np.ndarray):
        data.X = inputs.canonical_csc(X)
    if check_finite and frame is None:
        data.check_finite()
    data.glimpse = _some_cells(data.X).copy()
    return data


def _name_outputs(data: Data, y: Any, values: Array) -> None:
    if values.size == 0:
        raise ValueError(f"y is empty: it has shape {values.shape}")
    if inputs.is_frame(y):
        names = [str(name) for name in getattr(y, "column_names", y.columns)]
        data.target, data.output_names = (names[0], None) if values.ndim == 1 else (None, names)
    elif isinstance(name := getattr(y, "name", None), str) and name:
        data.target = name


def _find_responses(data: Data) -> None:
    """Leave out the rows of a table that have no response."""
    missing = np.asarray(inputs.missing_entries(data.y).reshape(len(data.y), -1).any(axis=1))
    if missing.all():
        raise ValueError("y is missing in every row")
    if missing.any():
        data.kept, data.y = ~missing, data.y[~missing]


def _at_input_rows(data: Data, values: Floats) -> Floats:
    """The values back in the rows that they came from, so that a message names the right one."""
    if data.kept is None:
        return values
    spread = np.zeros((len(data.kept), *values.shape[1:]))
    spread[data.kept] = values
    return spread


def _weights(data: Data, given: Any) -> Floats:
    name = "sample_weight"
    weights = inputs.as_floats(inputs.as_vector(data.align(given, name), name), name)
    placed = _at_input_rows(data, weights)
    inputs.require_finite(placed, name)
    if weights.min() < 0:
        row = np.argmax(placed < 0)
        raise ValueError(f"{name} has a negative value ({placed[row]:g}) in row {row}")
    if not weights.any():
        raise ValueError(f"{name} is zero in every row; at least one must be positive")
    if weights.max() > np.finfo(float).max / len(weights):
        raise ValueError(f"{name} is too large to add up in row {np.argmax(placed)}; rescale it")
    return weights.copy()


def _code_response(data: Data, labelled: bool) -> None:
    used = slice(None) if data.weights is None else data.weights > 0
    if labelled:
        data.y, data.classes = response.coded_classes(data.y, data.family, used)
        return
    placed = _at_input_rows(data, data.y)
    inputs.require_finite(placed, "y")
    if data.family == "poisson":
        response.check_counts(placed, data.y[used])


def _offset(data: Data, given: Any) -> Floats:
    values = data.align(given, "offset")
    if data.family == "multinomial" and values.shape != data.y.shape:
        raise ValueError(f"offset must have a column for each class, but has shape {values.shape}")
    offset = inputs.shaped_offset(values, data.y.shape[1] if data.y.ndim == 2 else None)
    inputs.require_finite(_at_input_rows(data, offset), "offset")
    return offset.copy()

"""One batch of the user's data, checked and cut down to the rows that count."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from riata.arrays import Array, Floats
from riata.methods import response
from riata.runtime.threads import Workers
from riata.tables import inputs
from riata.tables.frames import Frame
from riata.tables.tidy import listing

Result = TypeVar("Result")
Tally: TypeAlias = Counter[Any]  # usable rows by label; None stands for all, if there are no labels


class Batch(NamedTuple):
    """Some rows as the user gave them. Each part after X is values, a column's name, or None."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    offset: Any = None
    keys: Any = None  # fold labels or groups


@dataclass(frozen=True)
class Form:
    """What all batches must have in common."""

    width: int
    names: list[str] | None
    outputs: tuple[int, ...]
    weighted: bool
    offset: bool

    def require_same(self, other: "Form") -> None:
        if changed := sorted(set(self.names or ()) ^ set(other.names or ())):
            raise ValueError(f"X's columns differ from the first batch's, in {listing(changed)}")
        if other.width != self.width:
            raise ValueError(f"X has {other.width} columns, but {self.width} in the first batch")
        if other.names != self.names:
            raise ValueError("X's columns are in another order than in the first batch")
        if other != self:
            raise ValueError("y, sample_weight and offset must be given as in the first batch")


@dataclass(eq=False)
class Rows:
    """The rows of a batch that have a response and a positive weight."""

    X: Any  # a Frame or a matrix; None where only the response was read
    y: Array  # numbers, or labels
    weights: Floats | None
    offset: Floats | None
    keys: Array | None
    form: Form
    labelled: bool
    given: int  # rows in the batch
    unanswered: int

    @cached_property
    def tally(self) -> Tally:
        if not self.labelled:
            return Counter({None: len(self.y)})
        labels, counts = np.unique(self.y, return_counts=True)
        return Counter(dict(zip(labels.tolist(), counts.tolist(), strict=True)))

    def checksum(self, earlier: int = 0) -> int:
        """Of the responses in their order, to notice data that change between passes."""
        return zlib.crc32(np.ascontiguousarray(self.y).tobytes(), earlier)


@dataclass(frozen=True)
class Reader:
    """How to read a batch. `form` is the first batch's, once that has been seen."""

    family: str
    labelled: bool
    several_outputs: bool
    log_target: bool = False
    choices: dict[str, Any] = field(default_factory=dict)  # categorical, numeric and drop
    form: Form | None = None

    def __call__(self, batch: Batch) -> Rows:
        if batch.y is None:
            raise ValueError("y is required: give (X, y) batches, or the name of y's column")
        X, parts = _separated(batch)
        y = self._response(parts["y"])
        kept: Any = np.ones(len(y), dtype=bool)
        if isinstance(X, Frame) and len(y):
            kept = ~inputs.missing_entries(y).reshape(len(y), -1).any(axis=1)
        unanswered = len(y) - int(np.count_nonzero(kept))

        def checked(values: Floats, name: str, negative: str | None = None) -> Floats:
            if unanswered:  # rows stay in place until the end, so that messages number them rightly
                values = values.copy()
                values[~kept] = 1.0
            inputs.require_finite(values, name)
            if negative and values.min(initial=0) < 0:
                row = np.argmax(values < 0)
                raise ValueError(f"{name} has a negative {negative} ({values[row]:g}) in row {row}")
            return values

        weights, offset, keys = (parts.get(name) for name in Batch._fields[2:])
        if not self.labelled:
            y = checked(y, "y", "count" if self.family == "poisson" else None)
            y = _logarithm(y) if self.log_target else y
        if offset is not None:
            several = self.family == "multinomial" and offset.ndim == 2
            shape = offset.shape if several else y.shape
            offset = inputs.shaped_offset(offset, shape[1] if len(shape) == 2 else None)
            offset = checked(offset, "offset")
        if weights is not None:
            weights = inputs.as_floats(inputs.as_vector(weights, "sample_weight"), "sample_weight")
            weights = checked(weights, "sample_weight", "value")
            kept &= weights > 0
        if X is not None and not isinstance(X, Frame):
            inputs.require_finite(X, "X")
        if not kept.all():
            X = X.take(kept) if isinstance(X, Frame) else None if X is None else X[kept]
            y = y[kept]
            weights, offset, keys = (v if v is None else v[kept] for v in (weights, offset, keys))
        y = response.plain_labels(y) if self.labelled else y
        form = self._form(X, y, weights, offset)
        return Rows(X, y, weights, offset, keys, form, self.labelled, len(kept), unanswered)

    def _response(self, y: Array) -> Array:
        if not self.several_outputs or self.labelled or self.family != "gaussian" or y.ndim != 2:
            y = inputs.as_vector(y, "y")
        return y if self.labelled else response.numeric_response(y)

    def _form(self, X: Any, y: Array, weights: Any, offset: Any) -> Form:
        if X is None and self.form is not None:
            return self.form
        names = X.names if isinstance(X, Frame) else None
        form = Form(X.shape[1], names, y.shape[1:], weights is not None, offset is not None)
        if self.form is not None:
            self.form.require_same(form)
        return form


def _separated(batch: Batch) -> tuple[Any, dict[str, Array]]:
    """X without the columns that play another part, and those parts as arrays."""
    X, index = batch.X, inputs.row_index(batch.X)
    if inputs.is_frame(X):
        X = Frame(X)
    elif X is not None:
        X = inputs.as_matrix(X)
        X = X if isinstance(X, np.ndarray) else X.tocsr()
    parts = {}
    for name, value in zip(Batch._fields[1:], batch[1:], strict=True):
        argument = "cv or groups" if name == "keys" else name
        if isinstance(value, str):
            if not isinstance(X, Frame):
                raise TypeError(f"{argument} names a column ({value!r}), so X must be tables")
            value, rest = X.pop(value, argument)
            X = X if name == "keys" else rest  # fold columns are left out by the encoding
        if value is not None:
            count = len(batch.y) if X is None else X.shape[0]
            parts[name] = inputs.per_row(value, argument, count, index)
    return X, parts


def _logarithm(y: Floats) -> Floats:
    if y.min(initial=1) <= 0:
        row = np.argmax(y <= 0)
        raise ValueError(
            f"y must be positive to take its logarithm, but is {y[row]:g} in row {row}"
        )
    return np.log(y)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say in which batch bad input was found."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if type(error) not in (ValueError, TypeError):
            raise
        raise type(error)(f"{place}: {error}") from error


def changed_between_passes() -> ValueError:
    return ValueError("X gave other rows, or another order, than when it was first read")


class Source(Protocol):
    """Where batches come from."""

    repeatable: bool  # can be read more than once
    sequential: bool  # knows the `Tally` of the earlier batches even in its first pass

    def first(self) -> tuple[str, Batch]:
        """A place, and its batch, which shows the columns but may have no rows."""

    def memory(self) -> int:
        """The bytes that the smallest process involved may use."""

    def reduce(
        self,
        read: Reader,
        work: Callable[[Rows, Tally, Workers], Result],
        merge: Callable[[Result, Result], Result],
        workers: Workers,
        keys: Any = None,
        needs_X: bool = True,
    ) -> Result:
        """One pass: `work` on each batch's rows and the tally of those before, merged in order."""

"""How the columns of a table become the columns of X. It is learned once and kept in the model.

A numeric column stays one column, its gaps filled with the training mean, and is followed by a
0/1 indicator if it had gaps in training. A categorical column becomes a 0/1 column for each level.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from riata.arrays import Array, Bools, Floats, Ints, Matrix, Sparse
from riata.tables.inputs import canonical_csc, finite_numbers

_ALL_MISSING = 1 - 1e-12


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels of a column (None: missing), and their training rows and shares of the weight."""

    labels: list[str | None]
    counts: Ints
    shares: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """The arrays have an entry for each source column, which is 0 for a categorical one."""

    columns: list[str]
    fill: Floats
    low: Floats
    high: Floats
    missing: Ints  # training rows
    levels: dict[int, Levels] = field(default_factory=dict)  # by position in `columns`
    left_out: dict[str, str] = field(default_factory=dict)  # column: reason
    notices: list[str] = field(default_factory=list)
    blank: frozenset[int] = frozenset()  # sources with no value in a fold's training rows

    def __repr__(self) -> str:
        return f"<riata Encoding: {len(self.columns):,} source columns as {self.n_columns:,}>"

    @cached_property
    def starts(self) -> Ints:
        """Where each source column begins in X, and lastly where X ends."""
        widths = 1 + (self.missing > 0)
        for source, levels in self.levels.items():
            widths[source] = len(levels.labels)
        return np.concatenate([[0], np.cumsum(widths)])

    @property
    def n_columns(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def is_plain(self) -> bool:
        """Whether X is just the source columns, so that nothing about it is learned from rows."""
        return not self.levels and not self.missing.any()

    @cached_property
    def sources(self) -> Ints:
        """The source column behind each column of X."""
        return np.repeat(np.arange(len(self.columns)), np.diff(self.starts))

    @cached_property
    def numeric_sources(self) -> Ints:
        return np.delete(np.arange(len(self.columns)), list(self.levels))

    @property
    def numeric(self) -> list[str]:
        """The source columns that are read as numbers (true and false are 1 and 0)."""
        return [self.columns[source] for source in self.numeric_sources]

    @property
    def categorical(self) -> list[str]:
        return [self.columns[source] for source in self.levels]

    def span(self, source: int) -> slice:
        return slice(int(self.starts[source]), int(self.starts[source + 1]))

    @cached_property
    def names(self) -> list[str]:
        """The names of X's columns: `age`, `age (missing)`, `town=Ames`, `town (missing)`."""
        if self.is_plain:
            return self.columns
        names, taken = [], set(self.columns)
        for source, column in enumerate(self.columns):
            labels: list[str | None] = [None] if self.missing[source] else []
            if source in self.levels:
                labels = self.levels[source].labels
            else:
                names.append(column)
            for label in labels:
                name = f"{column} (missing)" if label is None else f"{column}={label}"
                while name in taken:
                    name += "'"
                taken.add(name)
                names.append(name)
        return names

    @cached_property
    def row_counts(self) -> Ints:
        """The training rows that each level or indicator marks; 0 for a numeric column."""
        counts = np.zeros(self.n_columns, np.int64)
        gapped = np.flatnonzero(self.missing)
        counts[self.starts[gapped] + 1] = self.missing[gapped]
        for source, levels in self.levels.items():
            counts[self.span(source)] = levels.counts
        return counts

    @cached_property
    def support(self) -> Floats:
        """The rows that each effect rests on: a level is measured against the rows without it."""
        support = np.where(self.row_counts, self.row_counts, np.inf)
        for source, levels in self.levels.items():
            support[self.span(source)] = np.minimum(
                levels.counts, levels.counts.sum() - levels.counts
            )
        return support

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int]]:
        return {c: j for j, c in enumerate(self.columns)}, {c: j for j, c in enumerate(self.names)}

    def find(self, name: str, *, indicator: bool = True) -> slice | None:
        """The columns of X that a source column, or one of X's own names, stands for."""
        sources, columns = self._places
        if name in sources and (indicator or name not in columns):
            return self.span(sources[name])
        if name in columns:
            return slice(columns[name], columns[name] + 1)
        return slice(0, 0) if name in self.left_out else None

    def transform(self, table: Any, *, quiet: bool = False) -> Matrix:
        """X for the rows of a table, matched by name. It is sparse where dense would be huge.

        What training never saw contributes the training mean, with one warning unless `quiet`.
        """
        X, expansion = self.compact(table, quiet=quiet)
        return X if expansion is None else _times(X, expansion)

    def compact(self, table: Any, *, quiet: bool = False) -> tuple[Matrix, Sparse | None]:
        """`transform` as a product `X @ expansion`, in which an unseen level fills one cell."""
        from riata.tables.applying import compact

        return compact(self, table, quiet)

    def far_outside(self, table: Any) -> tuple[Bools, list[str]]:
        """The rows with a number beyond the training range by over half its width; the columns."""
        from riata.tables.applying import far_outside

        return far_outside(self, table)

    def refilled(self, means: Floats) -> "Encoding":
        """The encoding that some training rows alone would give, from their column means of X."""
        gapped = np.flatnonzero(self.missing)
        absent = means[self.starts[gapped] + 1]
        blank = set(gapped[absent >= _ALL_MISSING].tolist())
        gapped, absent = gapped[absent < _ALL_MISSING], absent[absent < _ALL_MISSING]
        fill = self.fill.copy()
        fill[gapped] += (means[self.starts[gapped]] - fill[gapped]) / (1 - absent)
        levels = {}
        for source, known in self.levels.items():
            shares = means[self.span(source)]
            levels[source] = Levels(known.labels, known.counts * (shares > 0), shares)
            if known.labels[-1] is None and not shares[:-1].any():
                blank.add(source)
        fill = fill.clip(self.low, self.high)
        return replace(self, fill=fill, levels=levels, blank=frozenset(blank))

    def adjustment(self, means: Floats) -> Sparse | None:
        """T such that `X @ T` is X as `refilled(means)` encodes it; None where nothing changes."""
        return None if self.is_plain else self._transition(self.refilled(means))

    def relearned(self, X: Matrix, weights: Floats | None) -> "Encoding":
        """`refilled`, from the rows themselves."""
        weights = np.ones(X.shape[0]) if weights is None else weights
        encoding = self.refilled((weights / weights.sum()) @ X)
        # A fill one rounding away from a constant column would make it vary, on a tiny scale.
        for source in np.flatnonzero(self.missing):
            pair = X[:, self.span(int(source))]
            values, absent = (pair if isinstance(pair, np.ndarray) else pair.toarray()).T
            seen = values[(absent == 0) & (weights > 0)]
            if seen.size:
                encoding.fill[source] = encoding.fill[source].clip(seen.min(), seen.max())
        return encoding

    def convert(self, X: Matrix, other: "Encoding") -> Matrix:
        """X, which this encoding made, exactly as `other` would have made it."""
        emptied = replace(self, fill=np.zeros_like(self.fill))  # by way of 0, nothing is rounded
        for transition in (self._transition(emptied), emptied._transition(other)):
            X = X if transition is None else _times(X, transition)
        return X

    def _transition(self, other: "Encoding") -> Sparse | None:
        from scipy import sparse

        moved = np.flatnonzero((self.missing > 0) & (other.fill != self.fill))
        rows, columns = [self.starts[moved] + 1], [self.starts[moved]]
        values = [(other.fill - self.fill)[moved]]
        diagonal = np.ones(self.n_columns)
        for source, levels in other.levels.items():
            lost = np.flatnonzero((levels.shares == 0) & (self.levels[source].shares > 0))
            held, start = np.flatnonzero(levels.shares), self.starts[source]
            diagonal[start + lost] = 0
            rows.append(start + np.repeat(lost, len(held)))
            columns.append(start + np.tile(held, len(lost)))
            values.append(np.tile(levels.shares[held], len(lost)))
        if other.blank == self.blank and not any(map(len, values)):
            return None
        entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
        change = sparse.csc_array(entries, shape=(self.n_columns, self.n_columns))
        # A fit to those rows alone would leave out a blank column, not gain a column of ones.
        known = sparse.diags_array(1.0 - np.isin(self.sources, list(other.blank)))
        return canonical_csc((change + sparse.diags_array(diagonal)) @ known)

    def to_dict(self) -> dict[str, Any]:
        levels = {
            self.columns[source]: {
                "labels": known.labels,
                "counts": known.counts.tolist(),
                "shares": known.shares.tolist(),
            }
            for source, known in self.levels.items()
        }
        arrays = {name: getattr(self, name).tolist() for name in ("fill", "low", "high", "missing")}
        words = {"left_out": list(self.left_out.items()), "notices": self.notices}
        return {"columns": self.columns, **arrays, "levels": levels, **words}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Encoding":
        columns = _texts(saved["columns"], "columns", str)
        fill, low, high, missing = (
            _vector(saved, name, len(columns)) for name in ("fill", "low", "high", "missing")
        )
        levels = {}
        for source, column in enumerate(columns):
            if (entry := saved["levels"].get(column)) is not None:
                labels = _texts(entry["labels"], "labels", str | None)
                counts, shares = (_vector(entry, key, len(labels)) for key in ("counts", "shares"))
                levels[source] = Levels(labels, counts.astype(np.int64), shares)
        left_out, notices = dict(saved["left_out"]), list(map(str, saved["notices"]))
        return cls(columns, fill, low, high, missing.astype(np.int64), levels, left_out, notices)


def _times(X: Matrix, transition: Sparse) -> Matrix:
    product = X @ transition
    return product if isinstance(product, np.ndarray) else canonical_csc(product)


def _texts(values: Any, name: str, kind: Any) -> list[Any]:
    if not isinstance(values, list) or not all(isinstance(value, kind) for value in values):
        raise ValueError(f"the encoding's {name} are not a list of names")
    if not values or max(Counter(values).values()) > 1:
        raise ValueError(f"the encoding's {name} are empty or repeated")
    return values


def _vector(saved: dict[str, Any], name: str, length: int) -> Array:
    values = finite_numbers(saved[name], name)
    if values.shape != (length,):
        raise ValueError(f"the encoding's {name} has shape {values.shape}, not ({length},)")
    return values

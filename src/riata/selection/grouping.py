"""The highly correlated columns around those that a model kept, and the grouping effect."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from riata.arrays import Floats, Ints
from riata.design.rows import Rows, rows_of
from riata.methods.data import Data, column_moments, prepare
from riata.methods.options import number, whole_number
from riata.model.fitted import Model
from riata.tables import inputs
from riata.tables.tidy import Table, counted

_ROUNDING = 1e-13  # in a correlation
_BATCH = 64  # kept columns correlated with all the others in one product


@dataclass(frozen=True, eq=False, repr=False)
class Groups:
    """Clusters of correlated columns, numbered from 1 by their most important member."""

    threshold: float
    _members: Table
    _pairs: Table

    def __len__(self) -> int:
        return int(self._members["group"].max(initial=0))

    def table(self) -> Table:
        """A row for each member: its group, whether it was kept, and its coefficient."""
        return self._members

    def pairs(self) -> Table:
        """Each correlated pair: the gap between its standardised coefficients, and the bound.

        The bound is NaN where the theorem does not cover the fit, and infinite for the lasso.
        """
        return self._pairs

    def _title(self) -> str:
        return f"{counted(len(self), 'group')} of columns correlated at {self.threshold:g} or more"

    def __repr__(self) -> str:
        return self._title() + (f"\n{self._members!r}" if len(self) else "")

    def _repr_html_(self) -> str:
        return f"<p>{self._title()}</p>" + (self._members._repr_html_() if len(self) else "")


def correlated_groups(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    threshold: float = 0.9,
    sample_weight: Any = None,
    offset: Any = None,
    max_columns: int = 1000,
    n_jobs: int | None = None,
) -> Groups:
    """Link each kept column with every column whose correlation with it reaches `threshold`.

    X, y, sample_weight and offset are what the model was fitted to; only the bound needs y.
    max_columns: links start from at most this many kept columns, the most important ones.
    """
    threshold = number(threshold, "threshold", 1.0)
    data, has_y = _training_data(model, X, y, sample_weight, offset)
    rows = rows_of(data.X, data.weights, True, True, n_jobs)
    coef = np.atleast_2d(model.coef)
    # With several outputs, a column is shown by the one on which it acts most.
    coef = coef[np.abs(coef).argmax(axis=0), np.arange(coef.shape[1])]
    standardised = coef * rows.spreads
    ranking = np.argsort(-np.abs(standardised), kind="stable")
    count = min(int(np.count_nonzero(standardised)), whole_number(max_columns, "max_columns", 1))
    first, second, correlations = _links(rows, ranking, count, threshold)
    if model.encoding is not None:  # levels of one column are correlated by construction
        apart = model.encoding.sources[first] != model.encoding.sources[second]
        first, second, correlations = first[apart], second[apart], correlations[apart]

    members, groups = _clusters(first, second, ranking)
    names = np.array(model.feature_names, dtype=object)
    table = {"group": groups[members], "column": names[members], "kept": coef[members] != 0}
    table |= {"coefficient": coef[members], "standardised": standardised[members]}
    pairs = {"group": groups[first], "first": names[first], "second": names[second]}
    pairs["correlation"] = correlations
    pairs["gap"] = np.abs(standardised[first] - np.sign(correlations) * standardised[second])
    pairs["bound"] = _bounds(model, data if has_y else None, correlations)
    return Groups(
        threshold, Table(table), Table(pairs).take(np.argsort(groups[first], stable=True))
    )


def _training_data(model: Model, X: Any, y: Any, weights: Any, offset: Any) -> tuple[Data, bool]:
    """The rows as the model encodes them, and whether their y is the Gaussian response."""
    if isinstance(X, Data):
        if X.n_columns != model.coef.shape[-1]:
            raise ValueError("X must be the data that the model was fitted to")
        return prepare(X, y, sample_weight=weights, offset=offset), True
    if isinstance(y, str) and inputs.is_frame(X):
        from riata.tables.frames import Frame

        y = Frame(X).pop(y, "y")[0]
    matrix, index = model.matrix(X), inputs.row_index(X)
    n = matrix.shape[0]
    y, weights, offset = (
        None if values is None else inputs.per_row(values, name, n, index)
        for name, values in (("y", y), ("sample_weight", weights), ("offset", offset))
    )
    if y is not None and (gaps := inputs.missing_entries(y).reshape(n, -1).any(axis=1)).any():
        parts = (matrix, y, weights, offset)
        matrix, y, weights, offset = (None if part is None else part[~gaps] for part in parts)
    if y is None or model.family != "gaussian" or model.coef.ndim > 1:
        return prepare(matrix, np.zeros(matrix.shape[0]), sample_weight=weights), False
    y = np.log(inputs.as_floats(y, "y")) if model.log_target else y
    labelled = model.classes is not None
    data = prepare(matrix, y, sample_weight=weights, offset=offset, two_classes=labelled)
    return data, model.needs_offset == (offset is not None)


def _links(rows: Rows, ranking: Ints, count: int, threshold: float) -> tuple[Ints, Ints, Floats]:
    """Each pair once, its more important column first and among the first `count` of `ranking`."""
    ranks = np.argsort(ranking)
    found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    for start in range(0, count, _BATCH):
        batch = ranking[start : min(start + _BATCH, count)]
        products = rows.transposed_times(rows.columns(batch))
        places, others = np.nonzero(np.abs(products) >= max(threshold - _ROUNDING, _ROUNDING))
        later = ranks[others] > ranks[batch[places]]
        places, others = places[later], others[later]
        found.append((batch[places], others, products[places, others].clip(-1, 1)))
    first, second, correlations = map(np.concatenate, zip(*found, strict=True))
    return first, second, correlations


def _clusters(first: Ints, second: Ints, ranking: Ints) -> tuple[Ints, Ints]:
    """The linked columns, group by group; and each column's group, or 0."""
    p = len(ranking)
    graph = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(p, p))
    components = connected_components(graph, directed=False)[1]
    members = ranking[np.isin(ranking, np.union1d(first, second))]
    _, leaders, inverse = np.unique(components[members], return_index=True, return_inverse=True)
    groups = np.zeros(p, np.int64)
    groups[members] = 1 + np.argsort(np.argsort(leaders))[inverse]
    return members[np.argsort(groups[members], stable=True)], groups


def _bounds(model: Model, data: Data | None, correlations: Floats) -> Floats:
    """Zou and Hastie's Theorem 1 on columns of variance 1: `sd(y) sqrt(2 (1 - |r|)) / l2`."""
    settings = model.settings
    covered = (
        model.family == "gaussian"
        and model.coef.ndim == 1
        and model.method in ("lasso", "elastic net", "ridge")
        and all(settings.get(name, True) for name in ("standardize", "fit_intercept"))
        and not any(settings.get(name) for name in ("penalty_factors", "bounded", "screen"))
    )
    if data is None or not covered:
        return np.full(len(correlations), np.nan)
    response = data.y if data.offset is None else data.y - data.offset
    spread = column_moments(response[:, None], data.weights)[1][0]
    l2 = settings.get("lambda2")
    if l2 is None:
        l2 = (1 - settings.get("l1_ratio", 1)) * settings.get("lambda", 0) / (spread or 1.0)
    if l2 == 0:
        return np.full(len(correlations), np.inf)
    stretch = 1 + l2 if settings.get("corrected") else 1.0
    distances = np.sqrt(2 * np.maximum(1 - np.abs(correlations), _ROUNDING))
    return np.asarray(stretch * spread * distances / l2)

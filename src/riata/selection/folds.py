"""Turns every form of `cv` into folds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from riata.arrays import Array, Bools, Floats, Ints
from riata.design.dealing import DEFAULT_SEED as DEFAULT_SEED
from riata.design.dealing import check_count, deal, deal_groups, require_classes, strata_of, tally
from riata.tables.inputs import notify, row_index

if TYPE_CHECKING:
    from riata.methods.data import Data
    from riata.selection.metrics import Metric

Split: TypeAlias = tuple[Ints, Ints]

_FORMS = "a number of folds, a fold label for each row, (train, test) pairs or a splitter"


@dataclass(frozen=True, eq=False, repr=False)
class Folds:
    """`count` splits of the rows: `labels` where they form a partition, and otherwise `pairs`."""

    count: int
    labels: Ints | None = None
    pairs: tuple[Split, ...] = ()

    def splits(self) -> Iterator[Split]:
        """The training rows and the held-out rows of each fold."""
        if self.labels is None:
            yield from self.pairs
            return
        for fold in range(self.count):
            held_out = self.labels == fold
            yield np.flatnonzero(~held_out), np.flatnonzero(held_out)

    def __repr__(self) -> str:
        return f"Folds({self.count} {'splits' if self.labels is None else 'folds'})"


def make_folds(
    cv: Any,
    n_rows: int,
    *,
    weights: Floats | None = None,
    strata: Ints | None = None,
    groups: Any = None,
    seed: int = DEFAULT_SEED,
    X: Any = None,
    y: Any = None,
) -> Folds:
    """Folds from a count, fold labels, (train, test) pairs, a scikit-learn splitter or `Folds`.

    A count is stratified by `strata` (class numbers from 0) and keeps each of `groups` whole.
    Rows of weight 0 count as absent. `X` and `y` are only passed on to a splitter.
    """
    if isinstance(cv, Folds):
        return cv
    if isinstance(cv, Integral):
        if groups is not None:
            codes = _numbered(groups, "groups", n_rows)
            sizes = _cross_tally(codes, int(codes.max()) + 1, weights, strata)
            return Folds(int(cv), deal_groups(sizes, int(cv), seed)[codes])
        totals = tally(n_rows, weights, strata)
        check_count(int(cv), int(totals.sum()))
        labels = deal(n_rows, int(cv), seed, weights=weights, strata=strata, totals=totals)
        return Folds(int(cv), labels)
    if _is_splitter(cv):
        X = np.empty((n_rows, 0)) if X is None else X
        return _from_pairs(cv.split(X, y if strata is None else strata, groups), n_rows, weights)
    if groups is not None:
        raise ValueError("groups needs cv to be a number of folds or a splitter, not given folds")
    cv = _listed(cv)
    if _is_pairs(cv):
        return _from_pairs(cv, n_rows, weights)
    return _from_labels(_numbered(cv, "cv", n_rows), weights)


def folds_for(
    data: "Data",
    cv: Any,
    groups: Any = None,
    seed: int = DEFAULT_SEED,
    metric: "Metric | str | None" = None,
) -> Folds:
    """The folds of `data`, stratified by its classes. `cv` and `groups` follow the input rows."""
    n_rows = len(data.y)
    for name, labels in ("cv", cv), ("groups", groups):
        if row_index(labels) is not None:
            data.align(labels, name)  # refuses a series whose rows are not X's
    if data.kept is not None:
        cv = _without_dropped_rows(cv, data.kept)
        if groups is not None:
            groups = _per_row(groups, "groups", len(data.kept))[data.kept]
    needs_both = getattr(metric, "name", metric) == "auc"
    strata = None if data.classes is None else strata_of(data.y)

    def make(cv: Any) -> Folds:
        given: dict[str, Any] = {"weights": data.weights, "X": data.X, "y": data.y}
        return make_folds(cv, n_rows, strata=strata, groups=groups, seed=seed, **given)

    folds = make(cv)
    if data.family == "poisson":
        _require_counts(folds, data)
    if strata is None or data.classes is None:
        return folds
    training, held_out = _class_counts(folds, strata, data.weights)
    if needs_both and isinstance(cv, Integral) and not held_out.all():
        most = min(folds.count, int(held_out.sum(axis=0).min()))
        for count in range(most, 1, -1):
            folds = make(count)
            training, held_out = _class_counts(folds, strata, data.weights)
            if held_out.all():
                notify(f"AUC needs both classes in every fold: using {count} folds, not {cv}")
                break
    if data.family != "gaussian":
        require_classes(training, data.classes)
    if needs_both:
        require_classes(held_out, data.classes, "held-out")
    return folds


def _require_counts(folds: Folds, data: "Data") -> None:
    counted = _class_counts(folds, (data.y > 0).astype(np.int64), data.weights)[0][:, -1]
    if not counted.all():
        raise ValueError(
            f"cv: y is 0 in every training row of fold {counted.argmin()}, so that fit has no "
            "finite optimum; cross-validation needs counts above 0 in two folds"
        )


def forward_splits(times: Any, count: int) -> list[Split]:
    """`count` (train, test) pairs that train only on rows strictly earlier than those they test.

    The rows are cut by time into `count + 1` periods of about equal size, equal times together.
    """
    codes = _numbered(times, "times", len(times))
    ends = np.cumsum(np.bincount(codes))
    check_count(count, len(ends) - 1, "times after the first")
    steps = np.arange(count)
    cuts = np.searchsorted(ends, (steps + 1) * (len(codes) // (count + 1)))
    # Where one time holds many rows, move the cuts apart so that no period is empty.
    cuts = np.minimum(np.maximum.accumulate(cuts - steps), len(ends) - 1 - count) + steps
    periods = np.searchsorted(cuts, codes)
    return [(np.flatnonzero(periods <= k), np.flatnonzero(periods == k + 1)) for k in steps]


def _is_splitter(cv: Any) -> bool:
    if isinstance(cv, type):
        raise TypeError(f"cv must be an instance, such as {cv.__name__}(), not the class itself")
    return hasattr(cv, "split") and not isinstance(cv, str | bytes)


def _listed(cv: Any) -> Any:
    if isinstance(cv, str | bytes) or not isinstance(cv, Iterable):
        raise TypeError(f"cv must be {_FORMS}, not {cv!r}")
    return cv if hasattr(cv, "__array__") else list(cv)


def _is_pairs(cv: Any) -> bool:
    first = next(iter(cv), None)
    return isinstance(first, tuple | list | np.ndarray) and len(first) == 2


def _per_row(values: Any, name: str, n_rows: int) -> Array:
    if isinstance(values, str):
        raise TypeError(f"{name} must be a label for each row, not the name {values!r}")
    array = np.asarray(values)
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must have one label for each of the {n_rows} rows, not shape {array.shape}"
        )
    return array.ravel()


def _numbered(values: Any, name: str, n_rows: int) -> Ints:
    """Labels of any type as numbers from 0, in sorted order."""
    labels = _per_row(values, name, n_rows)
    try:
        missing = labels != labels
        if labels.dtype == object:
            missing |= np.equal(labels, np.array(None))
        if missing.any():
            raise ValueError(f"{name} is missing at row {missing.argmax()}")
        return np.unique(labels, return_inverse=True)[1].astype(np.int64, copy=False)
    except TypeError:
        raise ValueError(f"{name} has missing labels, or labels of mixed types") from None


def _cross_tally(labels: Ints, count: int, weights: Floats | None, strata: Ints | None) -> Ints:
    """The usable rows under each of `count` labels, in each class."""
    n_classes = 1 if strata is None else int(strata.max()) + 1
    cells = labels if strata is None else labels * n_classes + strata
    return tally(len(cells), weights, cells, count * n_classes).reshape(count, n_classes)


def _from_labels(labels: Ints, weights: Floats | None) -> Folds:
    filled = np.bincount(labels, weights) > 0
    count = int(filled.sum())
    if count < 2:
        raise ValueError(f"cv must give at least 2 folds with usable rows, not {count}")
    return Folds(count, labels if filled.all() else np.maximum(np.cumsum(filled) - 1, 0)[labels])


def _rows(given: Any, n_rows: int, place: str) -> Ints:
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise ValueError(f"cv: {place} must be row numbers, or a mask of all {n_rows} rows")
    if rows.size and (rows.min() < 0 or rows.max() >= n_rows):
        outside = rows[(rows < 0) | (rows >= n_rows)][0]
        raise ValueError(f"cv: {place} include row {outside}, outside 0 to {n_rows - 1}")
    return rows.astype(np.int64, copy=False)


def _checked_pairs(given: Iterable[Any], n_rows: int) -> list[Split]:
    pairs = []
    for number, pair in enumerate(given):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"cv: item {number} is not a (train, test) pair")
        train = _rows(pair[0], n_rows, f"the training rows of split {number}")
        pairs.append((train, _rows(pair[1], n_rows, f"the test rows of split {number}")))
    return pairs


def _from_pairs(given: Iterable[Any], n_rows: int, weights: Floats | None) -> Folds:
    pairs = _checked_pairs(given, n_rows)
    labels = _partition(pairs, n_rows)
    if labels is not None:
        return _from_labels(labels, weights)

    def usable(rows: Ints) -> bool:
        return bool(len(rows) if weights is None else weights[rows].any())

    for number, (train, _) in enumerate(pairs):
        if not usable(train):
            raise ValueError(f"cv: split {number} has no usable training rows")
    scored = tuple(pair for pair in pairs if usable(pair[1]))
    if not scored:
        raise ValueError("cv gives no split with usable test rows")
    return Folds(len(scored), None, scored)


def _partition(pairs: list[Split], n_rows: int) -> Ints | None:
    """Fold labels, if every row is tested once and each split trains on all the other rows."""
    if sum(len(test) for _, test in pairs) != n_rows:
        return None
    labels = np.full(n_rows, -1, dtype=np.int64)
    for fold, (train, test) in enumerate(pairs):
        seen = np.zeros(n_rows, dtype=bool)
        seen[train] = seen[test] = True
        if len(train) + len(test) != n_rows or not seen.all():
            return None
        labels[test] = fold
    return labels if labels.min(initial=0) >= 0 else None


def _without_dropped_rows(cv: Any, kept: Bools) -> Any:
    """`cv` renumbered for the rows that have a response."""
    if hasattr(cv, "test_fold"):  # scikit-learn's PredefinedSplit numbers the rows as given
        cv = cv.split()
    if isinstance(cv, Integral | Folds) or _is_splitter(cv):
        return cv
    cv = _listed(cv)
    if not _is_pairs(cv):
        return _per_row(cv, "cv", len(kept))[kept]
    places = np.cumsum(kept) - 1
    return [[places[rows[kept[rows]]] for rows in pair] for pair in _checked_pairs(cv, len(kept))]


def _class_counts(folds: Folds, strata: Ints, weights: Floats | None) -> tuple[Ints, Ints]:
    """The usable training rows and held-out rows of each class, both (folds, classes)."""
    if folds.labels is not None:
        held_out = _cross_tally(folds.labels, folds.count, weights, strata)
        return held_out.sum(axis=0) - held_out, held_out
    n_classes = int(strata.max()) + 1

    def count(rows: Ints) -> Ints:
        return tally(len(rows), None if weights is None else weights[rows], strata[rows], n_classes)

    counts = np.array([[count(train), count(test)] for train, test in folds.pairs])
    return counts[:, 0], counts[:, 1]

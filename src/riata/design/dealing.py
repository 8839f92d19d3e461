"""The one rule that deals rows into folds, in memory, in streams and on Dask.

Usable rows are dealt in order, within each class, in blocks of as many rows as there are folds;
each block is permuted by a hash of (seed, class, block number). A row's fold thus depends only on
how many rows of its class came before it, and never on how the rows are chunked.
"""

from numbers import Integral

import numpy as np

from riata.arrays import Array, Floats, Ints

DEFAULT_SEED = 0

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _scrambled(keys: Array) -> Array:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014), in place."""
    keys ^= keys >> np.uint64(30)
    keys *= np.uint64(0xBF58476D1CE4E5B9)
    keys ^= keys >> np.uint64(27)
    keys *= np.uint64(0x94D049BB133111EB)
    keys ^= keys >> np.uint64(31)
    return keys


def _run(start: int, length: int, stratum: int, count: int, seed: int) -> Ints:
    """The folds of a class's rows number `start` to `start + length`."""
    first, skipped = divmod(start, count)
    blocks = -(-(skipped + length) // count)
    salt = (seed * 0xD1342543DE82EF95 + stratum + 1) % 2**64
    keys = np.arange(first * count, (first + blocks) * count, dtype=np.uint64) * _GOLDEN
    keys += _scrambled(np.array([salt], dtype=np.uint64))
    order = _scrambled(keys).reshape(blocks, count).argsort(axis=1)
    return order.ravel()[skipped : skipped + length].astype(np.int64, copy=False)


def strata_of(y: Floats) -> Ints:
    """Class numbers from a 0/1 or one-hot response."""
    return (y if y.ndim == 1 else y.argmax(axis=1)).astype(np.int64)


def tally(n_rows: int, weights: Floats | None, strata: Ints | None, n_classes: int = 1) -> Ints:
    """The usable rows, those of positive weight, in each class."""
    if strata is None:
        return np.array([n_rows if weights is None else np.count_nonzero(weights)], dtype=np.int64)
    return np.bincount(strata if weights is None else strata[weights > 0], minlength=n_classes)


def check_count(count: int, usable: int, unit: str = "rows") -> None:
    """Refuse a number of folds that `usable` rows or groups cannot fill."""
    if count < 2:
        raise ValueError(f"cv must be at least 2 folds, not {count}")
    if count > usable:
        raise ValueError(f"cv asks for {count} folds, but there are only {usable} usable {unit}")


def deal(
    n_rows: int,
    count: int,
    seed: int,
    *,
    weights: Floats | None = None,
    strata: Ints | None = None,
    before: Ints | None = None,
    totals: Ints | None = None,
) -> Ints:
    """The fold of each of `n_rows` consecutive rows; rows of weight 0 go to fold 0.

    `before` is the `tally` of all earlier rows, and `totals` that of the whole data, if known.
    """
    if not isinstance(seed, Integral):
        raise TypeError(f"seed must be a whole number, not {seed!r}")
    seed = int(seed)
    if weights is not None and not weights.all():
        usable = np.flatnonzero(weights)
        folds = np.zeros(n_rows, dtype=np.int64)
        strata = None if strata is None else strata[usable]
        folds[usable] = deal(len(usable), count, seed, strata=strata, before=before, totals=totals)
        return folds
    if strata is None:
        return _run(0 if before is None else int(before[0]), n_rows, 0, count, seed)
    folds = np.empty(n_rows, dtype=np.int64)
    for stratum in np.flatnonzero(np.bincount(strata)).tolist():
        rows = np.flatnonzero(strata == stratum)
        start = 0 if before is None else int(before[stratum])
        if totals is not None and totals.max() < count:
            # No class fills a block, which could leave a fold empty: they share one, in turn.
            places = totals[:stratum].sum() + start + np.arange(len(rows))
            folds[rows] = _run(0, count, 0, count, seed)[places % count]
        else:
            folds[rows] = _run(start, len(rows), stratum, count, seed)
    return folds


def deal_groups(sizes: Ints, count: int, seed: int) -> Ints:
    """The fold of each group, from its usable rows in each class: `sizes` is (groups, classes).

    Groups are dealt as rows are, largest first, each under the rarest class that it holds.
    """
    rows = sizes.sum(axis=1)
    order = np.argsort(-rows, kind="stable")[: np.count_nonzero(rows)]
    check_count(count, len(order), "groups")
    rarest_first = np.argsort(sizes.sum(axis=0), kind="stable")
    strata = rarest_first[(sizes[order][:, rarest_first] > 0).argmax(axis=1)]
    folds = np.zeros(len(sizes), dtype=np.int64)
    folds[order] = deal(len(order), count, seed, strata=strata, totals=np.bincount(strata))
    return folds


def require_classes(counts: Ints, classes: Array, side: str = "training") -> None:
    """Refuse folds whose rows on one `side`, counted as (folds, classes), lack a class."""
    if not counts.all():
        fold, stratum = np.argwhere(counts == 0)[0]
        need = "cross-validation needs in two folds" if side == "training" else "AUC needs in each"
        raise ValueError(
            f"cv: the {side} rows of fold {fold} have no row of class '{classes[stratum]}', "
            f"which {need}"
        )

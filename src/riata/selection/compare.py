"""Which method suits these data? Each is tuned on training rows, and all are scored on the rest."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riata.arrays import Array, Floats, Ints
from riata.errors import DataWarning
from riata.methods.data import Data
from riata.methods.lars import squared_loss_data
from riata.methods.options import number, whole_number
from riata.model.links import exponential
from riata.model.product import product
from riata.runtime.progress import Progress, ProgressOption
from riata.selection.compare_tuning import METHODS, Tuned, Tuner, is_large, obstacle
from riata.selection.comparison import Comparison
from riata.selection.cv_lars import squared_loss_metric
from riata.selection.folds import DEFAULT_SEED, folds_for
from riata.selection.metrics import Metric
from riata.tables import inputs
from riata.tables.tidy import counted, listing

_MOST_REPEATS = 1000


def compare(
    X: Any,
    y: Any = None,
    *,
    test: Any = None,
    methods: Sequence[str] | None = None,
    lambda2: float | Mapping[str, float] | None = None,
    fraction: float | Mapping[str, float] | None = None,
    size: int | None = None,
    screen: int | None = None,
    classify: bool | None = None,
    log_target: bool = False,
    cv: Any = 5,
    repeats: int = 1,
    inner_cv: Any = None,
    groups: Any = None,
    metric: str | None = None,
    seed: int = DEFAULT_SEED,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    progress: ProgressOption = None,
) -> Comparison:
    """Least squares, best subset, ridge, lasso, and the naive and corrected elastic net.

    test: the rows to score on: `(X_test, y_test)`, with their weights as a third item if they have
        any; a table that holds the column named by `y`; or a mask that is True for held-out rows.
        Without it, every row is scored by `cv` folds, dealt `repeats` times.
    methods: some of "ols", "subset", "ridge", "lasso", "naive_enet" and "enet".
    lambda2, fraction: fixed for every method that has them, or in a dict by method. `size` fixes
        the best subset's. What is not fixed is tuned on `inner_cv` folds of the training rows:
        by default 10, or 5 on large data.
    screen: the lasso and elastic nets first keep so many columns, by their t statistics.
    classify: by default, a response with two values is two classes, scored by misclassification.
    log_target: y holds logarithms; errors, and the models' predictions, are in the original units.
    metric: "mse", "mae" or "misclassification".
    """
    data = squared_loss_data(X, y, classify, sample_weight=sample_weight, n_jobs=n_jobs)
    data.check_finite()
    if classify is None and not log_target and data.classes is None and len(np.unique(data.y)) == 2:
        data = squared_loss_data(X, y, True, sample_weight=sample_weight, n_jobs=n_jobs)
    if log_target and (data.classes is not None or metric == "misclassification"):
        raise ValueError("log_target is for numbers, not classes")
    scoring = squared_loss_metric(metric, data)
    if not scoring.additive:
        raise ValueError(f"metric {metric!r} has no value for each row, so cannot be paired")
    repeats = whole_number(repeats, "repeats", 1, _MOST_REPEATS)
    if repeats > 1 and (test is not None or not isinstance(cv, int | np.integer)):
        raise ValueError("repeats deals the folds again, so it needs a number for cv, and no test")
    if inner_cv is None:
        inner_cv = 5 if is_large(data) else 10
    elif isinstance(inner_cv, int | np.integer):
        inner_cv = whole_number(inner_cv, "inner_cv", 2)
    elif not hasattr(inner_cv, "split"):
        raise TypeError(f"inner_cv must be a number of folds or a splitter, not {inner_cv!r}")
    labels = None if groups is None else data.align(groups, "groups")

    if test is None:
        outer = groups if np.isscalar(cv) or hasattr(cv, "split") else None  # given folds stand
        dealings = [folds_for(data, cv, outer, seed + repeat) for repeat in range(repeats)]
        train, scored, train_labels, scored_labels = data, data, labels, labels
        splits = [split for folds in dealings for split in folds.splits()]
        fewest = min(int(np.count_nonzero(_weights(data)[rows])) for rows, _ in splits)
    else:
        train, scored, train_labels, scored_labels = _train_and_test(data, y, test, labels)
        splits, fewest = [], train.n_rows
    chosen, skipped = _feasible(methods, fewest, data.n_columns)
    tuner = Tuner(
        chosen,
        _by_method(lambda2, "lambda2", ("ridge", "naive_enet", "enet"), np.inf),
        _by_method(fraction, "fraction", ("lasso", "naive_enet", "enet"), 1.0),
        None if size is None else whole_number(size, "size", 0, data.n_columns),
        screen, inner_cv, seed, n_jobs,
    )  # fmt: skip

    totals, counts = np.zeros((len(chosen), len(scored.y))), np.zeros(len(scored.y))
    with Progress(progress, "comparing", len(splits) + 1) as meter:
        tuned = tuner.fit(train, train_labels)
        meter.advance()
        if test is not None:
            totals, counts = _losses(tuned, scored, scoring, log_target), counts + 1
        for rows, losses in _nested(tuner, data, labels, splits, scoring, log_target):
            totals[:, rows] += losses
            counts[rows] += 1
            meter.advance()
    used = np.flatnonzero(counts * _weights(scored))
    where = counted(len(used), "held-out row")
    if test is None:
        where += f", by nested cross-validation in {counted(len(splits) // repeats, 'fold')}"
        where += f", {repeats} times" if repeats > 1 else ""
    units = used if scored_labels is None else scored_labels[used]
    return Comparison(
        {name: replace(model, log_target=log_target) for name, (model, _) in tuned.items()},
        {name: parameters for name, (_, parameters) in tuned.items()},
        skipped,
        scoring.name,
        where,
        totals[:, used] / counts[used],
        _weights(scored)[used],
        np.unique(units, return_inverse=True)[1],
    )


def _weights(data: Data) -> Floats:
    return np.ones(len(data.y)) if data.weights is None else data.weights


def _feasible(methods: Sequence[str] | None, n: int, p: int) -> tuple[list[str], dict[str, str]]:
    """The methods to run, and why each other that was wanted cannot be."""
    wanted = METHODS if methods is None else [methods] if isinstance(methods, str) else methods
    if not len(wanted) or set(wanted) - set(METHODS):
        raise ValueError(f"methods must be some of {', '.join(METHODS)}, not {methods!r}")
    obstacles = {name: obstacle(name, n, p, methods is not None) for name in wanted}
    skipped = {name: why for name, why in obstacles.items() if why}
    if len(skipped) == len(obstacles):
        raise ValueError(f"methods has none that can be run: {next(iter(skipped.values()))}")
    return [name for name in obstacles if name not in skipped], skipped


def _by_method(given: Any, name: str, methods: Sequence[str], most: float) -> dict[str, float]:
    if given is None:
        return {}
    values = given if isinstance(given, Mapping) else dict.fromkeys(methods, given)
    if others := set(values) - set(methods):
        raise ValueError(f"{name} belongs to {', '.join(methods)}, not to {listing(others)}")
    return {method: number(value, name, most) for method, value in values.items()}


def _nested(
    tuner: Tuner,
    data: Data,
    groups: Array | None,
    splits: list[tuple[Ints, Ints]],
    metric: Metric,
    log_target: bool,
) -> Iterator[tuple[Ints, Floats]]:
    """Each outer fold's rows and their losses, with all tuning done afresh on the other rows."""
    for train_rows, test_rows in splits:
        train, test = data.split(train_rows, test_rows)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # the fit to all the rows has said it
            tuned = tuner.fit(train, None if groups is None else groups[train_rows])
        yield test_rows, _losses(tuned, test, metric, log_target)


def _losses(tuned: dict[str, Tuned], test: Data, metric: Metric, log_target: bool) -> Floats:
    models = [model for model, _ in tuned.values()]
    eta = product(test.X, np.column_stack([model.coef for model in models]))
    eta = (eta + [model.intercept for model in models]).T
    eta = eta if test.offset is None else eta + test.offset
    if log_target:
        return metric.losses(exponential(test.y), exponential(eta))
    return metric.losses(test.y, eta)


def _train_and_test(
    data: Data, y: Any, test: Any, groups: Array | None
) -> tuple[Data, Data, Array | None, Array | None]:
    """The training rows, the test rows encoded like them, and the groups of each."""
    if inputs.is_frame(test):
        from riata.tables.frames import Frame

        if not isinstance(y, str):
            raise TypeError("test may be a table only if y names a column; give (X_test, y_test)")
        test = test, Frame(test).pop(y, "y")[0]
    if isinstance(test, tuple | list) and len(test) in (2, 3) and np.ndim(test[1]):
        return data, _test_rows(data, *test), groups, None
    mask = data.align(test, "test")
    if mask.ndim != 1 or not np.isin(mask, (0, 1)).all():
        raise ValueError("test must be (X_test, y_test), or True or False for each row")
    mask = mask.astype(bool)
    if not (_weights(data)[mask].any() and _weights(data)[~mask].any()):
        raise ValueError("test must leave usable rows on both sides: True to score, False to fit")
    halves = (None, None) if groups is None else (groups[~mask], groups[mask])
    train, scored = data.split(np.flatnonzero(~mask), np.flatnonzero(mask))
    return train, scored, halves[0], halves[1]


def _test_rows(data: Data, X: Any, y: Any, weights: Any = None) -> Data:
    """A separate test set, without its rows that lack a response."""
    if data.offset is not None:
        raise ValueError("with an offset, test must be a mask of the rows")
    index, X = inputs.row_index(X), data.matrix(X)
    y = inputs.as_vector(inputs.per_row(y, "y_test", X.shape[0], index), "y_test")
    rows = np.flatnonzero(~inputs.missing_entries(y))
    if weights is not None:
        weights = inputs.finite_numbers(
            inputs.per_row(weights, "test weights", len(y), index), "test weights"
        )
        if (weights < 0).any():
            raise ValueError(f"test weights has a negative value in row {np.argmax(weights < 0)}")
    test = replace(data, X=X, y=y, weights=weights).take(rows)
    if not test.n_rows:
        raise ValueError("test has no row with a response and a positive weight")
    if data.classes is None:
        return replace(test, y=inputs.finite_numbers(test.y, "y_test"))
    first, second = (test.y.astype(object) == label for label in data.classes.tolist())
    if not (first | second).all():
        row = int(np.argmin(first | second))
        raise ValueError(
            f"y_test has {listing([test.y[row]])} in row {rows[row]}, but the training classes are "
            f"{listing(data.classes)}; classify=False treats them as numbers"
        )
    return replace(test, y=second.astype(np.float64))

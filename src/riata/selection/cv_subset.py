"""The size of a subset, chosen by cross-validating the whole search."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.arrays import Floats, Ints
from riata.errors import AccuracyWarning
from riata.methods import subset
from riata.methods.data import Data
from riata.methods.subsets import Subsets
from riata.model.fitted import Model
from riata.runtime.progress import Progress, ProgressOption
from riata.runtime.threads import Workers
from riata.selection.folds import DEFAULT_SEED, Folds, Split, folds_for
from riata.selection.metrics import Metric, choose, get_metric, summarise
from riata.tables.tidy import Table


def cv_subset(
    X: Any,
    y: Any = None,
    max_size: int | None = None,
    *,
    method: str = "best",
    cv: Any = 10,
    groups: Any = None,
    metric: str | None = None,
    seed: int = DEFAULT_SEED,
    forced: Any = (),
    time_limit: float | None = 60.0,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
    progress: ProgressOption = None,
) -> "SubsetCrossValidation":
    """Cross-validate `best_subset` or, with `method="forward"`, `forward_stepwise`.

    Each fold chooses its own subsets, from its training rows alone. `time_limit` is for all the
    searches together. `cv`, `groups`, `metric`, `seed` and `progress` are as in `cv_path`, and the
    other arguments as in `best_subset`.
    """
    if method not in ("best", "forward"):
        raise ValueError(f"method must be 'best' or 'forward', not {method!r}")
    seconds = subset.checked_time_limit(time_limit)
    data = subset.subset_data(X, y, sample_weight, offset, fit_intercept, n_jobs, chunked=False)
    scorer, columns = get_metric(metric, "gaussian"), subset.forced_columns(data, forced)
    folds = folds_for(data, cv, groups, seed, scorer)

    with Workers(n_jobs) as workers, Progress(progress, "cv_subset", folds.count + 1) as steps:
        each = seconds / (1 + -(-folds.count // workers.count))

        def select(rows: Data, size: int | None, threads: int | None) -> Subsets:
            if method == "forward":
                found = subset.stepped(rows, size, columns, fit_intercept, threads)
            else:
                limits = each, lambda: workers.failed
                found = subset.searched(rows, size, columns, fit_intercept, threads, *limits)
            steps.advance()
            return found

        def held_out(split: Split) -> tuple[Ints, Floats, bool]:
            train, test = data.split(*split)
            found = select(train, int(path.sizes[-1]), 1)
            # A fold of lower rank has no larger subset that fits any better than its last.
            reached = np.minimum(np.arange(len(path.sizes)), len(found.sizes) - 1)
            return split[1], found.predict(test.X, test.offset).T[reached], bool(found.proven.all())

        path = select(data, max_size, n_jobs)
        results = workers.map(held_out, list(folds.splits()))

    if method == "best":
        subset.warn_if_unproven(path, "cv_subset", seconds)
        if path.proven.all() and not all(proven for _, _, proven in results):
            message = f"cv_subset reached its time_limit of {seconds:g} s: some folds are unproven"
            warnings.warn(message, AccuracyWarning, stacklevel=2)
    weights = np.ones(len(data.y)) if data.weights is None else data.weights
    scores = np.array([scorer.score(data.y[rows], eta, weights[rows]) for rows, eta, _ in results])
    mean, se = summarise(scores, np.array([weights[rows].sum() for rows, _, _ in results]))
    best, one_se = choose(mean, se, scorer.greater_is_better)
    predictions = np.full((2, len(data.y)), np.nan)
    for rows, eta, _ in results:
        predictions[:, rows] = eta[[best, one_se]]
    return SubsetCrossValidation(path, mean, se, best, one_se, scorer, folds, predictions)


@dataclass(eq=False, repr=False)
class SubsetCrossValidation:
    """The held-out score of each size in `path`, whose subsets are chosen from all the rows."""

    path: Subsets
    mean: Floats
    se: Floats
    index_min: int
    index_1se: int
    metric: Metric
    folds: Folds
    _predictions: Floats

    @property
    def size_min(self) -> int:
        return int(self.path.sizes[self.index_min])

    @property
    def size_1se(self) -> int:
        """The smallest size within one standard error of the best."""
        return int(self.path.sizes[self.index_1se])

    def best(self, rule: str = "min") -> Model:
        """The model of size `size_min` or, for "1se", `size_1se`."""
        index = (self.index_min, self.index_1se)[_position(rule)]
        scores = {"cv_error": float(self.mean[index]), "cv_se": float(self.se[index])}
        return self.path.model(index, chosen_by=f"cross-validation ({rule})", **scores)

    def out_of_fold(self, rule: str = "min") -> Floats:
        """Each row's prediction by the fold that held it out; NaN if none did."""
        return np.array(self._predictions[_position(rule)])

    def table(self) -> Table:
        columns = self.path.table()["columns"]
        return Table(
            {"size": self.path.sizes, "mean": self.mean, "se": self.se, "columns": columns}
        )

    def plot(self, ax: Any = None) -> Any:
        from riata import plots

        marks: dict[str, Any] = {"best": self.index_min, "one_se": self.index_1se, "ax": ax}
        label = f"cross-validated {self.metric.name}"
        return plots.cv_curve(
            self.path.sizes, self.mean, self.se, xlabel="size", ylabel=label, **marks
        )

    def __repr__(self) -> str:
        return f"size_min {self.size_min}, size_1se {self.size_1se}\n{self.table()!r}"

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def _position(rule: str) -> int:
    if rule not in ("min", "1se"):
        raise ValueError(f"rule must be 'min' or '1se', not {rule!r}")
    return int(rule == "1se")

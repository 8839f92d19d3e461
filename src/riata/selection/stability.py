"""How often each column is kept when the fit is repeated on part of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.arrays import Bools, Floats, Ints
from riata.methods.data import Data, prepare
from riata.methods.options import number, whole_number
from riata.methods.path import fit_path
from riata.model.fitted import Model
from riata.runtime.progress import Progress, ProgressOption
from riata.runtime.threads import Workers
from riata.selection.cv import cv_path
from riata.selection.folds import DEFAULT_SEED
from riata.tables.tidy import Table

MOST_REPEATS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Frequencies:
    """The share of subsamples that kept each column, beside the `model` of all the rows."""

    frequencies: Floats
    model: Model
    lam: float
    n_subsamples: int

    def table(self) -> Table:
        """The columns that any fit kept, most frequent first. `kept` is by all the rows' fit."""
        kept = _kept(self.model)
        shown = np.flatnonzero(kept | (self.frequencies > 0))
        shown = shown[np.argsort(-self.frequencies[shown], stable=True)]
        names = [self.model.feature_names[column] for column in shown]
        return Table({"column": names, "frequency": self.frequencies[shown], "kept": kept[shown]})

    def plot(self, ax: Any = None, **options: Any) -> Any:
        from riata import plots

        shown: dict[str, Any] = {"xlabel": "share of subsamples that keep the column"} | options
        return plots.coefficients(self.frequencies, self.model.feature_names, ax=ax, **shown)

    def __repr__(self) -> str:
        return f"{self.n_subsamples} subsamples at lambda {self.lam:.4g}\n{self.table()!r}"

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def selection_frequencies(
    X: Any,
    y: Any = None,
    family: str = "gaussian",
    *,
    lam: float | None = None,
    rule: str = "min",
    n_subsamples: int = 100,
    fraction: float = 0.5,
    seed: int = DEFAULT_SEED,
    sample_weight: Any = None,
    offset: Any = None,
    n_jobs: int | None = None,
    progress: ProgressOption = None,
    **options: Any,
) -> Frequencies:
    """Refit at one lambda on random subsamples, and count how often each column is kept.

    lam: by default, what tenfold cross-validation on all the rows chooses by `rule`.
    fraction: the share of the rows (of each class) in a subsample, drawn without replacement.
    options: those of `fit_path`. Each subsample is encoded and standardised on its own.
    """
    count = whole_number(n_subsamples, "n_subsamples", 1, MOST_REPEATS)
    if not 0 < number(fraction, "fraction", 1.0) < 1:
        raise ValueError(f"fraction must be above 0 and below 1, not {fraction}")
    if "lambdas" in options:
        raise TypeError("selection_frequencies takes one penalty, as lam, not lambdas")
    data = prepare(X, y, family=family, sample_weight=sample_weight, offset=offset, n_jobs=n_jobs)
    if lam is None:
        search = cv_path(data, cv=min(data.n_rows, 10), seed=seed, n_jobs=n_jobs, **options)
        model = search.best(rule)
        lam, options = model.settings["lambda"], options | search.path.options.mixture
    else:
        model = fit_path(data, lambdas=[number(lam, "lam")], n_jobs=n_jobs, **options).model(0)
    options.pop("max_features", None)  # it steers the choice of lambda, and no more
    strata = _strata(data)

    def refit(draw: int) -> Ints:
        rng = np.random.default_rng([seed, draw])
        parts = [rng.choice(rows, max(round(fraction * len(rows)), 1), False) for rows in strata]
        part = data.split(np.sort(np.concatenate(parts)), slice(0))[0]
        fits = fit_path(part, lambdas=[lam], n_jobs=1, progress=False, **options).fits
        meter.advance()
        return np.asarray(fits.columns[fits.coefs[0].any(axis=0)])

    with Workers(n_jobs) as workers, Progress(progress, "subsampling", count) as meter:
        kept = np.concatenate(workers.map(refit, range(count)))
    return Frequencies(np.bincount(kept, minlength=data.n_columns) / count, model, lam, count)


def _kept(model: Model) -> Bools:
    return np.asarray(np.atleast_2d(model.coef).any(axis=0))


def _strata(data: Data) -> list[Ints]:
    """The rows of positive weight, apart by class, or for counts by being 0: a fit needs some."""
    rows = np.arange(len(data.y)) if data.weights is None else np.flatnonzero(data.weights)
    if data.classes is None and data.family == "gaussian":
        return [rows]
    labels = data.y[rows].argmax(axis=1) if data.y.ndim == 2 else data.y[rows] > 0
    return [rows[labels == label] for label in np.unique(labels)]

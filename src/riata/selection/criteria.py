"""Chooses a point on a path without folds: AIC, BIC and the extended BIC."""

import operator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln

from riata.arrays import Bools, Floats, Ints
from riata.design.chunks import Chunk
from riata.design.rows import inverse_scales, rows_of
from riata.families import FAMILIES
from riata.methods.data import Data
from riata.methods.ols import ols
from riata.methods.options import Options, number
from riata.methods.path import Path
from riata.model.fitted import Model
from riata.selection.cv import cv_path
from riata.selection.freedom import curved_columns, gaussian_freedom, ridge_freedom
from riata.tables.inputs import blocks
from riata.tables.tidy import Table

CRITERIA = {"aic": "AIC", "bic": "BIC", "ebic": "extended BIC"}


@dataclass(frozen=True, eq=False, repr=False)
class Criteria:
    """The criteria at each point of `path`. Lower is better; only differences mean anything."""

    path: Any
    deviance: Floats  # for the Gaussian family, RSS / sigma^2
    df: Floats  # the intercept included
    sigma: float | None  # None outside the Gaussian family
    gamma: float

    @property
    def aic(self) -> Floats:
        return self.deviance + 2 * self.df

    @property
    def bic(self) -> Floats:
        return np.asarray(self.deviance + np.log(self.path.data.n_rows) * self.df)

    @property
    def ebic(self) -> Floats:
        """BIC plus `2 gamma log C(p, size)`, with the size counted in degrees of freedom."""
        p, slopes = self.path.data.n_columns, self.df - self.path.options.fit_intercept
        sizes = np.minimum(self.path.sizes, slopes) * (self.path.l1[0] > 0)  # ridge selects nothing
        choices = gammaln(p + 1) - gammaln(sizes + 1) - gammaln(p - sizes + 1)
        return np.asarray(self.bic + 2 * self.gamma * choices)

    @property
    def looks_like_noise(self) -> bool:
        """Whether the data are wide, and no point beats the null model's BIC by `2 log p`.

        That is about the deviance that the best of p columns of noise explains.
        """
        path, factors = self.path, self.path.options.penalty.factors
        forced = 0 if factors is None else np.count_nonzero(factors == 0)
        if not (_is_wide(path.data) and path.l1[0] > 0 and path.sizes[0] <= forced):
            return False  # ridge selects nothing, and a user's grid may lack the null model
        return bool(self.bic[0] - self.bic.min() < 2 * np.log(path.data.n_columns))

    def index(self, criterion: str = "bic") -> int:
        """The point with the least value; but on what `looks_like_noise`, AIC defers to BIC."""
        if criterion not in CRITERIA:
            raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}, not {criterion!r}")
        # Among so many columns some repay AIC's charge of 2 by chance, even at the true variance.
        if criterion == "aic" and self.looks_like_noise:
            criterion = "bic"
        return int(np.argmin(getattr(self, criterion)))

    def best(self, criterion: str = "bic") -> Model:
        index = self.index(criterion)
        model: Model = self.path.model(index)
        model.settings |= {"chosen_by": criterion}
        model.statistics |= {criterion: float(getattr(self, criterion)[index])}
        model.statistics |= {"df": float(self.df[index])}
        return model

    def table(self) -> Table:
        name, values = self._axis()
        columns = {name: values, "size": self.path.sizes, "df": self.df}
        return Table(columns | {name: getattr(self, name) for name in CRITERIA})

    def plot(self, ax: Any = None, *, criterion: str = "bic") -> Any:
        from riata import plots

        best, (name, values) = self.index(criterion), self._axis()
        shown: dict[str, Any] = {"xlabel": name, "ylabel": CRITERIA[criterion], "best": best}
        shown |= {"sizes": self.path.sizes, "log_x": name == "lambda"}
        return plots.cv_curve(values, getattr(self, criterion), ax=ax, **shown)

    def _axis(self) -> tuple[str, Any]:
        if isinstance(self.path, Path):
            return "lambda", self.path.lambdas
        return "step", np.arange(len(self.df))

    def _choices(self) -> Table:
        chosen = self.table().take([self.index(name) for name in CRITERIA])
        return Table({"chosen by": list(CRITERIA)} | {name: chosen[name] for name in chosen})

    def __repr__(self) -> str:
        return repr(self._choices())

    def _repr_html_(self) -> str:
        return self._choices().to_html()


@dataclass(frozen=True)
class _Solutions:
    """A path's solutions, on the columns that any of them keeps."""

    columns: Ints
    coefs: Floats  # (k, outputs, columns)
    intercepts: Floats  # (k, outputs)

    @staticmethod
    def of(path: Any) -> "_Solutions":
        if isinstance(path, Path):
            return _Solutions(path.fits.columns, path.fits.coefs, path.fits.intercepts)
        columns = np.unique(path.coefs.indices)
        coefs = path.coefs[:, columns].toarray()
        return _Solutions(columns, coefs[:, None], path.intercepts[:, None])


def information_criteria(path: Any, *, sigma: float | None = None, gamma: float = 1.0) -> Criteria:
    """AIC, BIC and the extended BIC at each point of a result of `fit_path` or `lars_en`.

    sigma: the standard deviation of the noise, for the Gaussian family. By default it is that of
        the full least-squares fit if n > 2p, and otherwise comes from cross-validation:
        a model's own residuals would vanish on wide data, and the fullest model would always win.
    gamma: the extended BIC's weight on the size of the search, from 0 (plain BIC) to 1.
    """
    if not all(hasattr(path, name) for name in ("data", "options", "l1", "l2")):
        raise TypeError(f"path must come from fit_path or lars_en, not be a {type(path).__name__}")
    gamma, data, options = number(gamma, "gamma", 1.0), path.data, path.options
    if sigma is not None and (data.family != "gaussian" or number(sigma, "sigma") == 0):
        raise ValueError("sigma must be above 0, and is only for the gaussian family")
    data.require_intact()
    solutions = _Solutions.of(path)
    deviance = _deviances(data, solutions)
    if data.family == "gaussian":
        if sigma is None:
            # A perfect fit leaves only rounding, which must not decide between perfect models.
            sigma = max(_noise_variance(data, options), 1e-20 * deviance.max() / data.n_rows) ** 0.5
        deviance = deviance / (sigma**2 or 1.0)
    return Criteria(path, deviance, _freedom(path, options, solutions), sigma, gamma)


def _predictors(chunk: Chunk, solutions: _Solutions, rows: slice, X: Any) -> Floats:
    """(k, rows), or (k, rows, classes), with the offset."""
    k, outputs, _ = solutions.coefs.shape
    flat = solutions.coefs.reshape(k * outputs, -1) @ X.T
    eta = flat.reshape(k, outputs, -1) + solutions.intercepts[:, :, None]
    eta = eta.swapaxes(1, 2) if outputs > 1 else eta[:, 0]
    return np.asarray(eta if chunk.offset is None else eta + chunk.offset[rows])


def _chunk_deviances(family: str, solutions: _Solutions, chunk: Chunk) -> Floats:
    dense = isinstance(chunk.X, np.ndarray)
    X = chunk.X if dense else chunk.X[:, solutions.columns].tocsr()
    totals = np.zeros(len(solutions.coefs))
    width = solutions.intercepts.size + dense * len(solutions.columns)
    for rows in blocks(len(chunk.y), width // 4):
        eta = _predictors(chunk, solutions, rows, X[rows, solutions.columns] if dense else X[rows])
        each = FAMILIES[family].deviance(chunk.y[rows], eta)
        totals += each.sum(axis=1) if chunk.weights is None else each @ chunk.weights[rows]
    return totals


def _chunk(data: Data) -> Chunk:
    return Chunk(data.X, data.y, data.weights, data.offset)


def _deviances(data: Data, solutions: _Solutions) -> Floats:
    """Each solution's deviance, summed over the rows with their weights as given."""
    summarise = partial(_chunk_deviances, data.family, solutions)
    if data.chunks is None:
        return summarise(_chunk(data))
    return np.asarray(data.chunks.reduce(summarise, operator.add))


def _is_wide(data: Data) -> bool:
    return data.n_rows <= 2 * data.n_columns


def _noise_variance(data: Data, options: Options) -> float:
    n, p = data.n_rows, data.n_columns
    if not _is_wide(data):
        full = ols(data, fit_intercept=options.fit_intercept, minimum_norm=True)
        solution = _Solutions(np.arange(p), full.coef[None, None], np.array([[full.intercept]]))
        rank = full.statistics["rank"] + options.fit_intercept
        return float(_deviances(data, solution)[0] / (n - rank))
    if data.chunks is not None or n < 3:
        raise ValueError(f"sigma is required: {n} rows are too few to estimate it from {p} columns")
    penalty = options.penalty
    same: dict[str, Any] = {**options.mixture, "corrected": options.corrected}
    same |= {"penalty_factor": penalty.factors, "lower": penalty.lower, "upper": penalty.upper}
    same |= {"standardize": penalty.standardize, "fit_intercept": options.fit_intercept}
    curve = cv_path(data, cv=min(n, 10), n_jobs=options.n_jobs, **same).winner
    # The least error is optimistic, and too small a variance lets noise in.
    error = curve.mean[curve.index_min] + curve.se[curve.index_min]
    return float(error * (1.0 if data.weights is None else data.weights.sum() / n))


def _freedom(path: Any, options: Options, solutions: _Solutions) -> Floats:
    penalty, columns, coefs = options.penalty, solutions.columns, solutions.coefs
    moving = coefs != 0
    for bounds in (penalty.lower, penalty.upper):
        if bounds is not None:
            moving &= coefs != bounds[columns]
    outputs = coefs.shape[1]
    intercepts = options.fit_intercept * max(outputs - 1, 1)
    # Adding one number to a column's coefficient in every class changes no probability.
    counts = moving.sum(axis=(1, 2)) - (outputs > 1) * moving.all(axis=1).sum(axis=1)
    most = path.data.n_rows * max(outputs - 1, 1)
    freedom: Floats = np.minimum(counts + intercepts, most).astype(float)
    points = np.flatnonzero((path.l2 > 0) & moving.any(axis=(1, 2)))
    if not points.size:
        return freedom
    factors = np.ones(len(columns)) if penalty.factors is None else penalty.factors[columns]
    if path.data.family != "gaussian":
        freedom[points] = _curved_freedom(path, options, solutions, moving, factors, points)
        return freedom
    A = _gaussian_root(path, options, columns)
    slopes = gaussian_freedom(A, moving[points, 0], factors, path.l2[points])
    freedom[points] = intercepts + slopes * (1 + options.corrected * path.l2[points])
    return freedom


def _scaled_columns(data: Data, options: Options, columns: Ints) -> tuple[Floats, Floats]:
    """The weighted columns as the penalty sees them, and the weighted column of ones."""
    if data.chunks is not None:
        raise TypeError("with a ridge penalty, this family's criteria need X in memory")
    shape = options.fit_intercept, options.standardize
    rows = rows_of(data.X, data.weights, *shape, options.n_jobs)
    return rows.columns(columns).T, rows.roots


def _gaussian_root(path: Any, options: Options, columns: Ints) -> Floats:
    """Any A with the Gram matrix of the scaled columns, and few rows."""
    moments = getattr(path, "moments", None)
    if moments is None:
        A = _scaled_columns(path.data, options, columns)[0]
        return np.asarray(np.linalg.qr(A, mode="r")) if len(A) > 2 * len(columns) else A
    gram = moments.cross[np.ix_(columns, columns)] / moments.weight
    if not options.fit_intercept:
        gram = gram + np.outer(moments.mean[columns], moments.mean[columns])
    spreads = np.sqrt(gram.diagonal())
    unit = inverse_scales(spreads, True)
    values, vectors = np.linalg.eigh(gram * np.outer(unit, unit))
    root: Floats = np.sqrt(values.clip(0))[:, None] * vectors.T
    return root if options.standardize else root * spreads


def _curved_freedom(
    path: Any, options: Options, solutions: _Solutions, moving: Bools, factors: Floats, points: Ints
) -> list[float]:
    """Other families: the same trace, with rows weighted by the curvature of the loss."""
    data = path.data
    A, ones = _scaled_columns(data, options, solutions.columns)
    A, factors = np.column_stack([A, ones]), np.append(factors, 0.0)
    moving = np.dstack([moving, np.full(moving.shape[:2], options.fit_intercept)])
    X, freedom = data.X[:, solutions.columns], []
    for point in points:
        own = _Solutions(solutions.columns, solutions.coefs[[point]], solutions.intercepts[[point]])
        eta = _predictors(_chunk(data), own, slice(None), X)[0]
        root = curved_columns(A, moving[point], data.family, eta)
        own_factors = factors[np.nonzero(moving[point])[1]]
        freedom.append(float(ridge_freedom(root, own_factors, path.l2[[point]])[0]))
    return freedom

"""The lasso and the elastic net along a grid of penalties."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from riata.arrays import Floats, Ints
from riata.design.moments import Moments
from riata.methods.data import Data, prepare
from riata.methods.fitter import Fitter, warn_of_misses
from riata.methods.options import (
    MOST_LAMBDAS,
    Options,
    checked_lambdas,
    checked_options,
    number,
    whole_number,
)
from riata.model.fitted import Model, add_offset
from riata.model.links import MEANS
from riata.runtime.progress import Progress, ProgressOption
from riata.runtime.threads import Workers
from riata.solver.problem import Fits
from riata.tables.batches import is_batched, map_batches
from riata.tables.inputs import row_index
from riata.tables.tidy import Table


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Solutions at falling `lambdas`. It keeps the training data, which `at` needs intact."""

    data: Data
    options: Options
    lambdas: Floats
    naive: Fits
    moments: Moments | None = None  # where the fit had them: `at` then needs no rows

    def __len__(self) -> int:
        return len(self.lambdas)

    def __repr__(self) -> str:
        span = f"{self.lambdas[0]:.3g} to {self.lambdas[-1]:.3g}"
        return (
            f"<riata.Path: {self.data.family} {self.method}, {len(self)} lambdas from {span}, "
            f"up to {self.sizes.max()} of {self.data.n_columns} columns, kkt {self.kkt.max():.0e}>"
        )

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    @cached_property
    def fits(self) -> Fits:
        """The solutions as reported: corrected if that was asked for."""
        fits = self.naive.corrected() if self.options.corrected else self.naive
        if self.data.family != "multinomial":
            return fits
        # Where nothing penalises them, only differences between classes count: centre them.
        penalty, coefs, intercepts = self.options.penalty, fits.coefs, fits.intercepts
        if penalty.lower is None and penalty.upper is None:
            factors = 1.0 if penalty.factors is None else penalty.factors[fits.columns]
            free = ((self.l1 + self.l2)[:, None, None] * factors) == 0
            coefs = coefs - coefs.mean(axis=1, keepdims=True) * free
        return replace(
            fits, coefs=coefs, intercepts=intercepts - intercepts.mean(axis=1, keepdims=True)
        )

    @property
    def method(self) -> str:
        if self.options.l1_ratio == 1 or self.options.lambda2 == 0:
            return "lasso"
        return "ridge" if self.options.l1_ratio == 0 else "elastic net"

    @property
    def l1(self) -> Floats:
        """The objective's l1 at each point."""
        return self.lambdas * (1.0 if self.options.l1_ratio is None else self.options.l1_ratio)

    @property
    def l2(self) -> Floats:
        return self.naive.l2

    @property
    def kkt(self) -> Floats:
        """The worst violation of the optimality conditions, on standardised columns."""
        return self.naive.kkt

    @property
    def sizes(self) -> Ints:
        """The number of columns kept."""
        return self.fits.sizes

    @property
    def intercepts(self) -> Floats:
        """(k,), or (k, classes) for the multinomial family."""
        return self.fits.intercepts if self.fits.coefs.shape[1] > 1 else self.fits.intercepts[:, 0]

    @cached_property
    def coefs(self) -> Any:
        """A (k, p) `scipy.sparse.csr_array`; if multinomial, a list with one for each class."""
        import scipy.sparse as sp

        matrices = []
        for dense in self.fits.coefs.swapaxes(0, 1):
            nonzero = dense != 0
            starts = np.concatenate([[0], np.cumsum(np.count_nonzero(nonzero, axis=1))])
            index = np.int32 if max(starts[-1], self.data.n_columns) < 1 << 31 else np.int64
            columns = np.broadcast_to(self.fits.columns.astype(index), dense.shape)[nonzero]
            parts = dense[nonzero], columns, starts.astype(index)
            matrices.append(sp.csr_array(parts, shape=(len(self), self.data.n_columns)))
        return matrices if len(matrices) > 1 else matrices[0]

    def model(self, index: int) -> Model:
        """The model at `lambdas[index]`."""
        fits, options, scaling = self.fits, self.options, self.naive.scaling
        coef = np.zeros((fits.coefs.shape[1], self.data.n_columns))
        coef[:, fits.columns] = fits.coefs[index]
        own = slice(None) if len(coef) > 1 else 0
        settings = {"lambda": float(self.lambdas[index]), **options.mixture}
        settings |= {"corrected": options.corrected, "standardize": options.standardize}
        settings |= {"fit_intercept": options.fit_intercept}
        if options.penalty.factors is not None:
            settings["penalty_factors"] = True
        if options.penalty.lower is not None or options.penalty.upper is not None:
            settings["bounded"] = True
        moments = (
            {"means": scaling.centres, "scales": scaling.scales} if options.fit_intercept else {}
        )
        if self.moments is not None and not moments:
            p, known = self.data.n_columns, self.moments
            moments = {
                "means": known.mean[:p],
                "scales": np.sqrt(known.cross.diagonal()[:p] / known.weight),
            }
        return self.data.model(
            fits.intercepts[index, own],
            coef[own],
            method=self.method,
            settings=settings,
            statistics={"kkt": float(fits.kkt[index])},
            **moments,
        )

    def at(self, lam: float) -> Model:
        """The model at any lambda, solved exactly from the nearest point: never interpolated."""
        lam = number(lam, "lam")
        above = int(np.count_nonzero(self.lambdas >= lam))
        if above and self.lambdas[above - 1] == lam:
            return self.model(above - 1)
        options, lambdas = replace(self.options, max_features=None), np.array([lam])
        problem = options.problem(lambdas, self.data.family)
        if above and self.lambdas[above - 1] < 2 * lam:
            problem = replace(problem, start=self.naive[above - 1 : above])
        with Workers(options.n_jobs) as workers:
            fitter = Fitter(self.data, options.fit_intercept, workers, 1, moments=self.moments)
            (fits,) = fitter.solve([problem])
        warn_of_misses(fits.missed, fits.kkt, lambdas)
        return Path(self.data, options, lambdas, fits).model(0)

    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """The linear predictors: (n, k), or (n, k, classes) for the multinomial family."""
        if is_batched(X):
            return map_batches(self.decision_function, X, offset)
        matrix, fits = self.data.matrix(X), self.fits
        n, outputs = matrix.shape[0], fits.coefs.shape[1]
        zeros = np.zeros((n, outputs) if outputs > 1 else n)
        offsets = add_offset(zeros, offset, self.data.offset is not None, row_index(X))
        eta = np.empty((len(self), outputs, n))
        step = (
            max((1 << 20) // (len(fits.columns) + 1), 1)
            if isinstance(matrix, np.ndarray)
            else n + 1
        )
        for start in range(0, n, step):
            eta[:, :, start : start + step] = fits.predictors(
                matrix, np.arange(start, min(start + step, n))
            )
        if offset is not None:
            eta += offsets.reshape(n, outputs).T
        return eta.transpose(2, 0, 1) if outputs > 1 else eta[:, 0].T

    def predict(self, X: Any, offset: Any = None) -> Any:
        """(n, k) predictions, a column for each lambda: labels for classes, and means otherwise."""
        if is_batched(X):
            return map_batches(self.predict, X, offset)
        eta, classes = self.decision_function(X, offset), self.data.classes
        if classes is None:
            return MEANS[self.data.family](eta)
        cut = 0.5 if self.data.family == "gaussian" else 0.0
        return np.take(
            classes, eta.argmax(axis=2) if eta.ndim == 3 else (eta > cut).astype(np.intp)
        )

    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        """(n, k, classes) probabilities."""
        if is_batched(X):
            return map_batches(self.predict_proba, X, offset)
        if self.data.family not in ("binomial", "multinomial"):
            raise ValueError(
                f"only binomial and multinomial give probabilities, not {self.data.family}"
            )
        eta = self.decision_function(X, offset)
        return MEANS[self.data.family](eta if eta.ndim == 3 else np.stack([-eta, eta], axis=2))

    def table(self) -> Table:
        """A row for each lambda: the columns kept, their standardised L1 norm, and `kkt`."""
        columns = {"lambda": self.lambdas, "size": self.sizes, "l1_norm": self._l1_norms()}
        return Table(columns | {"kkt": self.kkt})

    def coefficient_table(self) -> Table:
        """A row for each coefficient that is not 0, at each lambda."""
        point, output, place = self.fits.coefs.nonzero()
        columns, values = self.fits.columns[place], self.fits.coefs[point, output, place]
        table = {
            "lambda": self.lambdas[point],
            "column": np.array(self.data.feature_names)[columns],
        }
        if self.data.family == "multinomial":
            table["class"] = np.take(self.data.classes, output)  # type: ignore[arg-type]
        standardised = values * self.naive.scaling.scales[columns]
        return Table(table | {"coefficient": values, "standardised": standardised})

    def _l1_norms(self) -> Floats:
        scales = self.naive.scaling.scales[self.fits.columns]
        return (np.abs(self.fits.coefs) @ scales).sum(axis=1)  # type: ignore[no-any-return]

    def plot(
        self, ax: Any = None, *, against: str = "lambda", label: Any = None, **options: Any
    ) -> Any:
        """Standardised coefficients `against` "lambda", "fraction" (of the last L1 norm) or "step".

        For the multinomial family, those of the class with this `label` (by default, the first).
        """
        from riata import plots

        norms = self._l1_norms()
        axes = {
            "lambda": (self.lambdas, "lambda"),
            "fraction": (norms / (norms[-1] or 1.0), "fraction of the last L1 norm"),
            "step": (np.arange(len(self)), "step"),
        }
        if against not in axes:
            raise ValueError(f"against must be one of {', '.join(axes)}, not {against!r}")
        coefs = self.coefs
        if isinstance(coefs, list):
            labels = np.asarray(self.data.classes).tolist()
            if label is not None and label not in labels:
                raise ValueError(f"label must be one of the classes {labels}, not {label!r}")
            coefs = coefs[0 if label is None else labels.index(label)]
        x, xlabel = axes[against]
        shown: dict[str, Any] = {
            "xlabel": xlabel,
            "log_x": against == "lambda",
            "scales": self.naive.scaling.scales,
        }
        return plots.coefficient_paths(x, coefs, self.data.names, ax=ax, **shown | options)


def path_of(fitter: Fitter, options: Options, lambdas: Floats, fits: Fits) -> Path:
    """The path of all the rows, which `max_features` may have ended early."""
    if not len(fits):
        raise ValueError(
            f"max_features is {options.max_features}, but even the largest lambda keeps more"
        )
    return Path(fitter.data, options, lambdas[: len(fits)], fits, fitter.moments)


def fit_path(
    X: Any,
    y: Any = None,
    family: str = "gaussian",
    l1_ratio: float | None = 1.0,
    lambdas: Any = None,
    n_jobs: int | None = None,
    *,
    lambda2: float | None = None,
    corrected: bool = False,
    n_lambdas: int = 100,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    lower: Any = None,
    upper: Any = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    max_features: int | None = None,
    tol: float = 1e-7,
    progress: ProgressOption = None,
) -> Path:
    """Minimise the weighted mean loss plus `sum v_j (l1 |b_j| + l2 / 2 b_j^2)` at each lambda.

    X: an array, a sparse matrix or a table; or batches of rows, files or a Dask collection.
    y: the response, or the name of its column in a table.
    family: "gaussian", "binomial", "multinomial" or "poisson".
    l1_ratio: `l1 = l1_ratio lambda` and `l2 = (1 - l1_ratio) lambda`; 1 is the lasso, 0 is ridge.
    lambdas: by default `n_lambdas` geometric points down from where the first column enters.
    n_jobs: threads; None uses every core that the process may.
    lambda2: in place of `l1_ratio`, holds l2 at this value while `l1 = lambda`.
    corrected: multiply the slopes by `1 + l2`, as Zou and Hastie do.
    sample_weight, offset: for each row. A model fitted with an offset needs one to predict.
    penalty_factor: v, in column order or by name; 0 is unpenalised and `inf` leaves a column out.
    lower, upper: bounds on the coefficients, in the columns' own units.
    standardize: penalise columns scaled to variance 1. Results are always in their own units.
    max_features: end the path before the first point that keeps more columns.
    tol: the largest violation of the optimality conditions to accept.
    progress: True, False, or a function of the share done; None shows it when work is long.
    """
    given = {"family": family, "sample_weight": sample_weight, "offset": offset}
    data = prepare(X, y, check_finite=False, chunked=True, **given)
    options = checked_options(
        data.family,
        l1_ratio,
        lambda2,
        corrected=corrected,
        standardize=standardize,
        fit_intercept=fit_intercept,
        max_features=max_features,
        tol=tol,
        n_jobs=n_jobs,
    )
    grid = None if lambdas is None else checked_lambdas(lambdas)
    count = whole_number(n_lambdas, "n_lambdas", 1, MOST_LAMBDAS) if grid is None else len(grid)
    with Workers(n_jobs) as workers, Progress(progress, "fitting", count) as meter:
        fitter = Fitter(data, fit_intercept, workers, count)
        options = options.with_columns(data, penalty_factor, lower, upper)
        grid = fitter.grid(options, count) if grid is None else grid
        (fits,) = fitter.solve([options.problem(grid, data.family)], meter.advance)
    warn_of_misses(fits.missed, fits.kkt, grid)
    return path_of(fitter, options, grid, fits)

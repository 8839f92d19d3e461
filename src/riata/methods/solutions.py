"""The result of `fit_path`: solutions along a grid, and the models that come from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from riata.arrays import Floats, Ints
from riata.design.moments import Moments
from riata.methods.data import Data
from riata.methods.fitter import Fitter, warn_of_misses
from riata.methods.options import (
    Options,
    number,
)
from riata.model.fitted import Model, add_offset
from riata.model.links import MEANS, likeliest, probabilities
from riata.runtime.threads import Workers
from riata.solver.problem import Fits
from riata.tables.batches import is_batched, map_batches
from riata.tables.inputs import row_index
from riata.tables.tidy import Table


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Solutions at falling `lambdas`. It refers to the user's X, which `at` needs intact."""

    data: Data
    options: Options
    lambdas: Floats
    naive: Fits
    moments: Moments | None = None  # where the fit had them: `at` then needs no rows

    def __len__(self) -> int:
        return len(self.lambdas)

    def __repr__(self) -> str:
        span = f"lambda {self.lambdas[0]:.3g}"
        if len(self) > 1:
            span = f"{len(self)} lambdas from {self.lambdas[0]:.3g} to {self.lambdas[-1]:.3g}"
        return (
            f"<riata.Path: {self.data.family} {self.method}, {span}, "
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
        if not isinstance(index, int | np.integer):
            raise TypeError(f"index must be a whole number, not {index!r}; `at` takes a lambda")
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
        means, scales = (
            (scaling.centres, scaling.scales) if options.fit_intercept else self._column_moments()
        )
        return self.data.model(
            fits.intercepts[index, own],
            coef[own],
            method=self.method,
            settings=settings,
            statistics={"kkt": float(fits.kkt[index])},
            means=means,
            scales=scales,
        )

    def _column_moments(self) -> tuple[Floats, Floats] | tuple[None, None]:
        """Means and standard deviations, which a fit without an intercept did not need."""
        if self.moments is None:
            return self.data.moments if self.data.is_intact else (None, None)
        p, known = self.data.n_columns, self.moments
        return known.mean[:p], np.sqrt(known.cross.diagonal()[:p] / known.weight)

    def _fitter(self, workers: Workers, reads_rows: bool) -> Fitter:
        """A fitter of the same data. Where it reads the rows again, their moments must agree."""
        data, old = self.data, self.naive.scaling
        data.require_intact()
        moments = None if reads_rows and data.chunks is None else self.moments
        fitter = Fitter(data, self.options.fit_intercept, workers, 1, moments=moments)
        new = fitter.scaling
        shifts = np.abs(new.centres - old.centres) + np.abs(new.scales - old.scales)
        rounding = 1e-6 * old.scales + 1e-9 * np.abs(old.centres)
        data.require_intact(bool(((shifts <= rounding) | (new.scales + old.scales == 0)).all()))
        return fitter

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
            fitter = self._fitter(workers, reads_rows=self.data.family != "gaussian")
            (fits,) = fitter.solve([problem])
        warn_of_misses(fits.missed, fits.kkt, lambdas)
        return Path(self.data, options, lambdas, fits, self.moments).model(0)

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
        return np.take(classes, likeliest(self.data.family, eta, eta.ndim == 3))

    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        """(n, k, classes) probabilities."""
        if is_batched(X):
            return map_batches(self.predict_proba, X, offset)
        return probabilities(self.data.family, self.decision_function(X, offset))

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

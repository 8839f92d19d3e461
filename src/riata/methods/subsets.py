"""A subset of columns for each size, their least-squares fits, and the choice among them."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from riata.arrays import Bools, Floats, Ints
from riata.design.qr import Triangle
from riata.design.rank import basis_of
from riata.methods.data import Data
from riata.methods.least_squares import solved
from riata.methods.options import number, whole_number
from riata.model.fitted import Model, add_offset
from riata.model.product import product
from riata.tables.inputs import notify
from riata.tables.tidy import Table

CRITERIA = ("aic", "bic", "ebic", "cp")


Fits: TypeAlias = tuple[Floats, Floats, Ints, Floats]  # intercepts, coefs, ranks, roots of RSS


def separate_fits(triangle: Triangle, subsets: list[Ints]) -> Fits:
    """Least squares on each subset, from the factor of all the columns."""
    coefs, fits = np.zeros((len(subsets), len(triangle.mean) - 1)), []
    for coef, subset in zip(coefs, subsets, strict=True):
        factor = triangle.select(np.append(subset, -1))
        (fit,) = solved(factor, basis_of(factor, len(subset)))
        coef[subset[fit.kept]] = fit.slopes
        fits.append((fit.intercept, len(fit.kept) + triangle.centred, fit.residual))
    intercepts, ranks, residuals = map(np.array, zip(*fits, strict=True))
    return intercepts, coefs, ranks, residuals


def nested_fits(triangle: Triangle, order: Ints, least: int, p: int) -> Fits:
    """Least squares on the first `least`, `least + 1`, ... of `order`, from their one factor."""
    basis = basis_of(triangle, len(order))
    (fit,), effects = solved(triangle, basis), basis.target[:, 0]
    counts = np.searchsorted(basis.kept, np.arange(least, len(order) + 1))
    # A leading block of the inverse of a triangle is the inverse of its leading block.
    slopes = np.vstack([np.zeros(len(effects)), np.cumsum(fit.root * effects, axis=1).T])[counts]
    residuals = np.hypot.accumulate(np.abs(np.append(effects, fit.residual))[::-1])[::-1]
    coefs = np.zeros((len(counts), p))
    coefs[:, order[basis.kept]] = slopes
    intercepts = triangle.mean[-1] - slopes @ triangle.mean[basis.kept]
    return intercepts, coefs, counts + triangle.centred, residuals[counts]


@dataclass(eq=False, repr=False)
class Subsets:
    """One subset of each size, smallest first. `proven` says which are known to be the best.

    `rss` is the weighted residual sum of squares, and `coefs` is (sizes, p) in the user's units.
    """

    data: Data
    method: str
    subsets: list[Ints]
    proven: Bools
    fit_intercept: bool
    intercepts: Floats
    coefs: Floats
    ranks: Ints  # the parameters that each fit estimates, the intercept among them
    _residuals: Floats  # the roots of `rss`
    _sigma: float  # from the fit on all the columns, where that leaves a residual
    _facts: dict[str, Floats]

    @property
    def sizes(self) -> Ints:
        return np.array([len(subset) for subset in self.subsets])

    @property
    def rss(self) -> Floats:
        return self._residuals**2

    def criterion(self, name: str, sigma: float | None = None) -> Floats:
        """ "aic", "bic", "ebic" or "cp" for each size; the least is best.

        The misfit is `n log(RSS / n)`, or `RSS / sigma^2` for a given `sigma`. Mallows's Cp always
        uses the latter, by default with the sigma of the fit on all the columns.
        """
        if name not in CRITERIA:
            raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}, not {name!r}")
        if sigma is not None and not number(sigma, "sigma") > 0:
            raise ValueError("sigma must be above 0")
        n, p = self.data.n_rows, self.data.n_columns
        # Fits that are exact but for rounding tie, so that the smallest of them wins.
        floor = 1e-12 * self._residuals[0] or 1.0
        residuals = np.maximum(self._residuals, floor)
        if name == "cp":
            unit = np.maximum(self._sigma, floor) if sigma is None else sigma
            return np.asarray((residuals / unit) ** 2 - n + 2 * self.ranks)
        misfit = (
            2 * n * np.log(residuals / np.sqrt(n)) if sigma is None else (residuals / sigma) ** 2
        )
        price = {"aic": 2.0, "bic": np.log(n), "ebic": np.log(n) + 2 * np.log(p)}[name]
        return np.asarray(misfit + price * self.ranks)

    def best(self, criterion: str | None = None, *, sigma: float | None = None) -> Model:
        """The model of the size that a criterion prefers.

        By default that is "bic" or, unless there are twice as many rows as columns, "ebic", which
        also charges for the number of columns searched.
        """
        n, wide = self.data.n_rows, self.data.n_rows <= 2 * self.data.n_columns
        name = ("ebic" if wide else "bic") if criterion is None else criterion
        values = self.criterion(name, sigma)
        if np.isnan(values).all():
            raise ValueError(
                "criterion 'cp' needs sigma here: all the columns together fit y exactly"
            )
        if name == "ebic" and sigma is None:  # log RSS falls without bound as a fit nears n columns
            values[1:][self.ranks[1:] > n / 2 + 1] = np.inf
        elif name != "cp" and sigma is None and self.data.n_columns >= n - 1:
            notify(f"{name} keeps too many columns of wide data; use 'ebic', sigma= or cv_subset")
        return self.model(int(values.argmin()), chosen_by=name)

    def at(self, size: int) -> Model:
        """The least-squares fit on the subset of this size."""
        least, most = len(self.subsets[0]), len(self.subsets[-1])
        return self.model(whole_number(size, "size", least, most) - least)

    def model(self, index: int, **statistics: Any) -> Model:
        """The fit at a position in `sizes`. It has no p values, which selection would spoil."""
        if np.isfinite(rss := self._residuals[index].item() * self._residuals[index].item()):
            statistics["rss"] = rss
        if self.method == "best_subset":
            statistics["proven"] = bool(self.proven[index])
        settings = {"size": len(self.subsets[index]), "fit_intercept": bool(self.fit_intercept)}
        fields: dict[str, Any] = self._facts | {
            "method": self.method,
            "settings": settings,
            "statistics": statistics,
        }
        return self.data.model(self.intercepts[index], self.coefs[index], **fields)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """(n, sizes)."""
        eta = product(self.data.matrix(X), self.coefs.T) + self.intercepts
        return add_offset(eta, offset, self.data.offset is not None)

    def table(self) -> Table:
        names = self.data.feature_names
        criteria = {name: self.criterion(name) for name in CRITERIA}
        proven = {"proven": self.proven} if self.method == "best_subset" else {}
        listed = [", ".join(names[column] for column in subset) for subset in self.subsets]
        return Table({"size": self.sizes, "rss": self.rss, **criteria, **proven, "columns": listed})

    def plot(self, ax: Any = None) -> Any:
        """The standardised coefficients against the size."""
        from riata import plots

        names, scales = self.data.names, self._facts["scales"]
        return plots.coefficient_paths(
            self.sizes, self.coefs, names, xlabel="size", scales=scales, ax=ax
        )

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

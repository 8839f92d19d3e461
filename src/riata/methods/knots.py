"""A LARS-EN path as users hold it: its knots, and the exact solution anywhere between them."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from riata.arrays import Floats, Ints, Sparse
from riata.errors import AccuracyWarning
from riata.methods.data import Data
from riata.methods.fitter import Fitter
from riata.methods.options import Options, number
from riata.model import Model
from riata.model.product import product
from riata.runtime.threads import Workers
from riata.solver.lars import LarsProblem, Trace, trace
from riata.solver.problem import ALL_ROWS
from riata.tables.tidy import Table, counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KKT_BOUND = 1e-7


def expected_knots(data: Data, problem: LarsProblem) -> int:
    """About how many solutions a path has, for the choice of how to hold the data."""
    bounds = problem.max_steps, problem.max_features, problem.screen, data.n_columns
    return min(bound for bound in bounds if bound is not None)


def trace_all(
    data: Data, options: Options, problem: LarsProblem, advance: Callable[[int], object]
) -> Trace:
    with Workers(options.n_jobs) as workers:
        knots = expected_knots(data, problem)
        source = Fitter(data, options.fit_intercept, workers, knots, screened=False).source
        path = trace(source, source.view(ALL_ROWS), data.n_rows, problem, advance)
    warn_if_inexact(path)
    return path


def warn_if_inexact(path: Trace) -> None:
    if path.short:
        warnings.warn(
            "some columns are so nearly dependent that LARS-EN may end short of least squares, or "
            "with under 5 correct digits, and fractions refer to that end. Use ols for that fit, "
            "or a small lambda2",
            AccuracyWarning,
            stacklevel=4,
        )
    if not path.kkt.max() <= KKT_BOUND:
        missed = np.flatnonzero(~(path.kkt <= KKT_BOUND))
        warnings.warn(
            f"LARS-EN misses the optimality conditions by up to {path.kkt.max():.1e} at "
            f"{counted(len(missed), 'knot')}, the first at step {missed[0]}: some columns are "
            "almost, but not exactly, combinations of others. A small lambda2 cures that",
            AccuracyWarning,
            stacklevel=4,
        )


def full_norm(data: Data, options: Options, problem: LarsProblem) -> float:
    """The L1 norm at `lambda1 = 0`, which is ridge's and needs no path if `lambda2` is positive."""
    by_ridge = problem.l2 > 0 and not problem.positive
    stops: dict[str, Any] = {"max_features": None, "min_l1": 0.0, "max_norm": np.inf}
    whole = replace(problem, max_steps=0 if by_ridge else None, **stops)
    path = trace_all(data, options, whole, lambda knots: None)
    if path.complete:
        return float(path.norms[-1])
    from riata.methods.ridge import ridge

    used = slice(None) if problem.screen is None else path.eligible
    bare = Data(
        data.X if problem.screen is None else data.X[:, used], data.y, data.weights, data.offset
    )
    scaled: dict[str, Any] = {
        "standardize": options.standardize,
        "fit_intercept": options.fit_intercept,
    }
    sizes = np.abs(ridge(bare, lambda2=problem.l2, n_jobs=options.n_jobs, **scaled).coef)
    return float(sizes @ path.scaling.scales[used] if options.standardize else sizes.sum())


class Knots:
    """The points at which columns enter or leave; between them, coefficients move in a line.

    Knot 0 is the null model. `l1` is the penalty of riata's objective, and `lambda1` that of the
    paper, `2 sqrt(n) l1`. `l1_norms` and `kkt` describe the naive solutions.
    """

    def __init__(self, data: Data, options: Options, problem: LarsProblem, path: Trace) -> None:
        self.data, self.options, self._problem, self._path = data, options, problem, path
        self.lambda2, self.corrected = problem.l2, options.corrected
        self.l1, self.l1_norms, self.kkt = path.l1, path.norms, path.kkt
        self.complete = path.complete  # whether the path reaches lambda1 = 0

    def __len__(self) -> int:
        return len(self.l1)

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self._table(self.complete)!r}"

    def _repr_html_(self) -> str:
        return f"<p>{self._headline()}</p>{self._table(self.complete)._repr_html_()}"

    def _headline(self) -> str:
        steps = counted(len(self) - 1, "step") + ("" if self.complete else ", stopped early")
        estimate = "corrected" if self.corrected else "naive"
        return f"LARS-EN, lambda2 {self.lambda2:g}, {estimate}: {steps}"

    @property
    def l2(self) -> Floats:
        return np.full(len(self), self.lambda2)

    @property
    def lambda1(self) -> Floats:
        return self.l1 * (2 * self.data.n_rows**0.5)  # type: ignore[no-any-return]

    @cached_property
    def _full_norm(self) -> float:
        if self.complete:
            return float(self.l1_norms[-1])
        self.data.require_intact()
        return full_norm(self.data, self.options, self._problem)

    @property
    def fractions(self) -> Floats:
        """The L1 norms over that at `lambda1 = 0`, wherever the path stopped."""
        return self.l1_norms / (self._full_norm or 1.0)

    @cached_property
    def _slopes(self) -> Floats:
        return self._path.coefs * self._factor(None)

    @cached_property
    def coefs(self) -> Sparse:
        """(knots, columns), in the user's units."""
        from scipy.sparse import csr_array

        used = self._slopes != 0
        starts = np.concatenate([[0], np.cumsum(self.sizes)])
        columns = np.broadcast_to(self._path.columns, used.shape)[used]
        return csr_array((self._slopes[used], columns, starts), (len(self), self.data.n_columns))

    @property
    def intercepts(self) -> Floats:
        return self._path.intercepts(self._slopes)

    @property
    def sizes(self) -> Ints:
        return np.count_nonzero(self._path.coefs, axis=1)  # type: ignore[no-any-return]

    def sizes_at(self, steps: Floats) -> Ints:
        """The number of columns kept at `steps`, which may lie between knots."""
        return np.count_nonzero(self._path.between(steps, self._path.coefs), axis=1)  # type: ignore[no-any-return]

    @property
    def entries(self) -> list[list[int]]:
        """For each knot, the columns that are 0 there and not after it."""
        used = self._path.coefs != 0
        return [*self._listed(used[1:] & ~used[:-1]), []]

    @property
    def exits(self) -> list[list[int]]:
        """For each knot, the columns that are 0 there and not before it."""
        used = self._path.coefs != 0
        return [[], *self._listed(used[:-1] & ~used[1:])]

    def _listed(self, marks: Any) -> list[list[int]]:
        return [self._path.columns[row].tolist() for row in marks]

    def _factor(self, corrected: bool | None) -> float:
        if corrected and not self.options.standardize:
            raise ValueError("corrected=True needs standardize=True")
        return 1 + self.lambda2 if (self.corrected if corrected is None else corrected) else 1.0

    def at(
        self,
        *,
        step: float | None = None,
        fraction: float | None = None,
        l1_norm: float | None = None,
        lambda1: float | None = None,
        l1: float | None = None,
        corrected: bool | None = None,
    ) -> Model:
        """The exact solution at one of: a `step`, a `fraction`, an L1 budget, or a penalty."""
        asked = {
            "step": step,
            "fraction": fraction,
            "l1_norm": l1_norm,
            "lambda1": lambda1,
            "l1": l1,
        }
        given = [(name, value) for name, value in asked.items() if value is not None]
        if len(given) != 1:
            raise ValueError(f"give exactly one of {', '.join(asked)}")
        name, value = given[0][0], number(given[0][1], given[0][0], 1 if fraction else np.inf)
        if name == "step":
            values = np.arange(float(len(self)))
        else:
            values = getattr(self, name if name in ("lambda1", "l1") else f"{name}s")
        sign = -1 if name in ("lambda1", "l1") else 1
        if sign * (value - values[-1]) > 1e-9 * values[-1] and (
            name == "step" or not self.complete
        ):
            advice = "" if self.complete else "; let it run further"
            raise ValueError(f"{name} is {value:g}, but the path ends at {values[-1]:g}{advice}")
        position = float(np.interp(sign * value, sign * values, np.arange(len(self))))
        return self._model(position, corrected, {name: value} if name != "step" else {})

    def model(self, index: int) -> Model:
        """The model at a knot; -1 is the last."""
        return self._model(range(len(self))[index], None, {})

    def _model(self, position: float, corrected: bool | None, asked: dict[str, float]) -> Model:
        path, where = self._path, np.array([position], dtype=np.float64)
        slopes = path.between(where, path.coefs)[0] * self._factor(corrected)
        coef = np.zeros(self.data.n_columns)
        coef[path.columns] = slopes
        l1, norm, kkt = (float(path.between(where, v)[0]) for v in (path.l1, path.norms, path.kkt))
        settings: dict[str, Any] = {
            "lambda2": self.lambda2,
            "step": int(position) if position % 1 == 0 else position,
            "lambda1": l1 * 2 * self.data.n_rows**0.5,
            "l1": l1,
            "l1_norm": norm,
            "corrected": bool(self.corrected if corrected is None else corrected),
            "standardize": self.options.standardize,
            "fit_intercept": self.options.fit_intercept,
        }
        if self.complete:
            settings["fraction"] = norm / (self._full_norm or 1.0)
        if self._problem.positive:
            settings["bounded"] = True
        if self._problem.screen is not None:
            settings["screen"] = self._problem.screen
        fields: dict[str, Any] = {"settings": settings | asked, "statistics": {"kkt": kkt}}
        if self.options.fit_intercept:
            fields |= {"means": path.scaling.centres, "scales": path.scaling.scales}
        method = "elastic net" if self.lambda2 else "lasso"
        return self.data.model(path.intercepts(slopes), coef, method=method, **fields)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """(rows, knots) fitted values; for two classes, those above 0.5 mean the second."""
        null = self.model(0)
        base = null.decision_function(X, offset)[:, None] - null.intercept
        used = self.data.matrix(X)[:, self._path.columns]
        return base + product(used, self._slopes.T) + self.intercepts  # type: ignore[no-any-return]

    def table(self) -> Table:
        """A row for each knot, with the columns that enter and leave there."""
        return self._table(True)

    def _table(self, with_fractions: bool) -> Table:
        names = self.data.feature_names
        columns: dict[str, Any] = {"step": np.arange(len(self)), "lambda1": self.lambda1}
        if with_fractions:  # on a stopped path they cost a fit, too much for a mere display
            columns["fraction"] = self.fractions
        columns |= {"l1_norm": self.l1_norms, "size": self.sizes}
        for heading, events in ("enters", self.entries), ("leaves", self.exits):
            columns[heading] = [", ".join(names[j] for j in event) for event in events]
        return Table(columns | {"kkt": self.kkt})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Standardised coefficients against the fraction; on a stopped path, the L1 norm."""
        from riata import plots

        names, scales = self.data.feature_names, self._path.scaling.scales
        x, label = self.l1_norms, "L1 norm"
        if self.complete:
            x, label = self.fractions, "fraction of the L1 norm at lambda1 = 0"
        return plots.coefficient_paths(x, self.coefs, names, xlabel=label, scales=scales, ax=ax)

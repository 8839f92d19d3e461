"""The knots of LARS-EN: follow the path on a working set, then check it against every column.

The check of some dozens of knots is one matrix product, where the textbook algorithm reads all of X
at every step. Knots after the first that fails are discarded, and the working set is chosen anew.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.arrays import Floats, Ints
from riata.solver.factor import remove
from riata.solver.homotopy import follow, outside_breaches
from riata.solver.optimality import LASSO, measure
from riata.solver.problem import Penalty, Scaling, Steps
from riata.solver.view import Source, View

MAX_ACTIVE = 10_000  # columns: the factor and the coefficients then take about 2 GB

_BATCH = 48  # knots to a check
_SPARE = 192  # idle columns in the working set, at first
_WHOLE_BATCH = 256  # when the working set is everything, and a check cannot fail
_BREACH = 1e-10
_ILL_CONDITIONED = 1e8


@dataclass(frozen=True)
class LarsProblem:
    """Which path to follow, and where it ends if that is before `l1` reaches 0."""

    l2: float
    standardize: bool = True
    positive: bool = False
    screen: int | None = None  # use only so many columns, those most correlated with the response
    max_steps: int | None = None
    max_features: int | None = None  # end at the last knot before one with more
    min_l1: float = 0.0
    max_norm: float = np.inf  # end at the first knot from this L1 norm up


@dataclass(frozen=True)
class Trace:
    """The naive solution at each knot, in the user's units, on the columns that any of them uses."""

    scaling: Scaling
    eligible: Ints  # the columns that vary and passed the screen
    columns: Ints
    coefs: Floats
    l1: Floats
    norms: Floats  # of the coefficients as the penalty sees them
    kkt: Floats

    @property
    def complete(self) -> bool:
        return bool(self.l1[-1] == 0)

    def between(self, positions: Floats, values: Floats) -> Floats:
        """`values`, one entry or row for each knot, at positions that may lie between knots."""
        positions = np.minimum(positions, len(self.l1) - 1)
        before = positions.astype(np.int64)
        share = (positions - before).reshape(-1, *[1] * (values.ndim - 1))
        after = values.take(before + 1, axis=0, mode="clip")
        return (1 - share) * values[before] + share * after  # type: ignore[no-any-return]

    def intercepts(self, coefs: Floats) -> Floats:
        """Those that go with `coefs`, whatever they were multiplied by."""
        return (self.scaling.level or 0.0) - coefs @ self.scaling.centres[self.columns]


def trace(
    source: Source,
    view: View,
    n_rows: int,
    problem: LarsProblem,
    advance: Callable[[int], object] = lambda knots: None,
) -> Trace:
    """The path on `view`, which has `n_rows` rows. `advance` hears of each batch of knots."""
    return _Tracer(source, view, n_rows, problem).run(advance)


class _Tracer:
    """Holds the last knot that passed its check: `coef` and `scores` on `working`, at `l1`."""

    def __init__(self, source: Source, view: View, n_rows: int, problem: LarsProblem) -> None:
        self.source, self.view, self.problem = source, view, problem
        self.l2, self.positive = problem.l2, problem.positive
        lower = np.zeros(view.p) if self.positive else None
        self.penalty, scales = Penalty(problem.standardize, lower=lower), view.scaling.scales
        self.eligible = scales.nonzero()[0]
        self.inverse_scales = 1 / np.where(scales > 0, scales, np.inf)
        self.units = np.ones(view.p)
        if not problem.standardize:
            self.units[self.eligible] = self.inverse_scales[self.eligible]
        if problem.screen is not None and problem.screen < len(self.eligible):
            self._screen(problem.screen)
        self.rank = min(len(self.eligible), n_rows - view.centred if self.l2 == 0 else view.p)
        self.spare = _SPARE
        self.whole = not view.screens or len(self.eligible) <= 2 * _SPARE
        self.R, self.active, self.k = np.empty((0, 0)), np.empty(0, np.int64), 0
        self.working, self.coef = self.eligible[:0], np.empty(0)
        self.root: tuple[Floats, Floats] | None = None

    def run(self, advance: Callable[[int], object]) -> Trace:
        problem, response = self.problem, self.view.scaling.response
        if problem.min_l1 == 0 and problem.max_norm == np.inf:
            _refuse_beyond_limit(self.rank, problem.max_steps, problem.max_features)
        self._begin()
        floor = problem.min_l1 / response
        left = 1 << 62 if problem.max_steps is None else problem.max_steps
        batches = [(self.working, self.coef[None], np.array([self.l1]), np.zeros(1))]
        going = self.l1 > floor
        while going and left and not self.source.workers.failed:
            _refuse_beyond_limit(self.k)
            size = min(_WHOLE_BATCH, 2 * self.rank + 2) if self.whole else _BATCH
            columns, (coefs, l1s, kkt) = self.working, self._batch(min(size, left), floor)
            count = len(l1s)
            if problem.max_features is not None:
                count = _leading(np.count_nonzero(coefs, axis=1) <= problem.max_features)
            going = count == len(l1s) and self.l1 > floor
            if problem.max_norm < np.inf:
                norms = np.abs(coefs[:count]) @ self.units[columns] * response
                short = _leading(norms < problem.max_norm)
                going, count = going and short == count, min(short + 1, count)
            batches.append((columns, coefs[:count], l1s[:count], kkt[:count]))
            left -= count
            advance(count)
        return self._collect(batches, problem.min_l1)

    def _null_products(self) -> Floats:
        self.view.restrict(self.eligible[:1])
        return self._products(self._now(self.view.evaluate(np.zeros((1, 1)))).residuals)

    def _screen(self, count: int) -> None:
        """Keep the largest t statistics, which rise with the size of the correlation."""
        if self.view.screens:
            correlations = (self._null_products()[0, :-1] * self.inverse_scales)[self.eligible]
        else:
            self.view.restrict(self.eligible)
            correlations = self._now(self.view.evaluate(np.zeros((1, len(self.eligible))))).scores[
                0
            ]
        ranked = self.eligible[np.argsort(-np.abs(correlations).round(12), kind="stable")]
        self.eligible = np.sort(ranked[:count])
        self.inverse_scales[ranked[count:]] = 0.0

    def _begin(self) -> None:
        """Start from the null model, at the least `l1` that gives it."""
        if not len(self.eligible):
            self.l1 = 0.0
            return
        if self.whole:
            self._work_on(self.eligible)
            self.scores = self._now(self.view.evaluate(self.coef[None])).scores[0]
        else:
            self._choose(self._null_products(), np.ones(1), self.working)
        pulls = self.scores if self.positive else np.abs(self.scores)
        self.l1 = float((pulls / self.units[self.working]).max()) if pulls.max() > 1e-12 else 0.0

    def _batch(self, size: int, floor: float) -> tuple[Floats, Floats, Floats]:
        """Up to `size` more knots that hold on all columns: coefficients, `l1` and `kkt`."""
        self._prepare_factor()
        l1s, conditions, coefs = np.empty(size), np.empty(size), np.empty((size, len(self.coef)))
        count, self.k = follow(
            self.gram, self.terms[LASSO], self.l2, self.positive, self.rank,
            self.R, self.active, self.k, self.coef, self.scores.copy(), self.l1, floor,
            l1s, coefs, conditions,
        )  # fmt: skip
        l1s, coefs = l1s[:count], coefs[:count]
        for knot in (conditions[:count] > _ILL_CONDITIONED).nonzero()[0]:
            self._solve_by_qr(coefs[knot], l1s[knot])
        evaluation = self._now(self.view.evaluate(coefs))
        kkt = measure(self.terms, coefs, evaluation.scores, l1s, np.full(count, self.l2))[0]
        if not self.whole:
            products = self._products(evaluation.residuals)
            factors = self.inverse_scales.copy()
            factors[self.working] = 0.0
            breaches = outside_breaches(products, l1s, factors, self.units, self.positive)
            # What rounding allows inside the working set, it must be allowed outside.
            count = _leading(breaches <= np.maximum(_BREACH, 4 * kkt))
            kkt = np.maximum(kkt, breaches)
        if count:
            self.coef, self.scores = coefs[count - 1], evaluation.scores[count - 1]
            self.l1 = float(l1s[count - 1])
        if not self.whole and self.l1 > floor:
            self.spare = int(self.spare * (1.5 if count < len(l1s) else 0.95)) + 4
            # The gradients at the discarded knots foretell which columns are about to enter.
            ahead = sorted({min(count, len(l1s) - 1), len(l1s) - 1})
            kept = self.working[self.coef != 0] if count else self.working
            self._choose(products[ahead], l1s[ahead], kept)
        return coefs[:count], l1s[:count], kkt[:count]

    def _products(self, residuals: Floats) -> Floats:
        """The residuals times every unscaled column, in double precision."""
        return self._now(self.view.all_scores(residuals, 0.0))[0][:, 0]  # type: ignore[no-any-return]

    def _choose(self, products: Floats, l1s: Floats, kept: Ints) -> None:
        """Work on `kept`, and on the columns whose gradients came nearest to their bounds."""
        pulls = products[:, :-1] if self.positive else np.abs(products[:, :-1])
        nearness = (pulls * (self.inverse_scales / self.units) - l1s[:, None]).max(axis=0)
        nearness[kept] = np.inf
        size = len(kept) + self.spare
        if size >= len(self.eligible):
            self.whole, chosen = True, self.eligible
        else:
            chosen = self.eligible[np.sort(nearness[self.eligible].argpartition(-size)[-size:])]
        self._work_on(chosen)
        self.scores = self._now(self.view.evaluate(self.coef[None])).scores[0]

    def _work_on(self, columns: Ints) -> None:
        coef, used = np.zeros(len(columns)), self.coef.nonzero()[0]
        if len(self.working):
            self._drop_zeros()
            self.active[: self.k] = columns.searchsorted(self.working[self.active[: self.k]])
            coef[columns.searchsorted(self.working[used])] = self.coef[used]
        self.working, self.coef, self.root = columns, coef, None
        self.view.restrict(columns)
        self.gram = self._now(self.view.hessian(coef, None))
        self.terms = self.penalty.terms(columns, self.view.scaling)

    def _drop_zeros(self) -> None:
        leaving = self.coef[self.active[: self.k]] == 0
        if leaving.any():
            staying = self.active[: self.k][~leaving]
            self.k = remove(self.R, self.k, leaving)
            self.active[: self.k] = staying

    def _prepare_factor(self) -> None:
        """Leave only nonzero columns in the factor, and room for all of the working set."""
        if self.k:
            self._drop_zeros()
        k, needed = self.k, min(self.rank, len(self.working)) + 1
        if needed > len(self.R):
            room = (
                min(self.rank + 1, 2 * needed) | 1
            )  # an odd stride spreads a column over the cache
            R, active = np.zeros((room, room)), np.zeros(room, np.int64)
            R[:k, :k], active[:k] = self.R[:k, :k], self.active[:k]
            self.R, self.active = R, active

    def _solve_by_qr(self, coef: Floats, l1: float) -> None:
        """Solve a knot's equations again from the columns, where their products lost digits."""
        from scipy.linalg import solve_triangular

        self.root = self.root or self.view.square_root()
        used = coef.nonzero()[0]
        if self.root is None or not len(used):
            return
        (S, target), signs, units = self.root, np.sign(coef[used]), self.terms[LASSO, used]
        Q, R = np.linalg.qr(np.vstack([S[:, used], np.diag(np.sqrt(self.l2) * units)]))
        pull = solve_triangular(R, l1 * units * signs, trans="T")
        better = solve_triangular(R, target @ Q[: len(S)] - pull)
        if (np.sign(better) == signs).all():
            coef[used] = better

    def _now(self, steps: Steps[Any]) -> Any:
        """The result of `steps`, whose passes over the data are made at once."""
        answer = None
        try:
            while True:
                request = steps.send(answer)
                answer = None if request is None else self.source.answer([request])[0]
        except StopIteration as finished:
            return finished.value

    def _collect(self, batches: list[tuple[Ints, Floats, Floats, Floats]], floor: float) -> Trace:
        scaling = self.view.scaling
        l1, kkt = (np.concatenate([batch[part] for batch in batches]) for part in (2, 3))
        owns = [batch[1].any(axis=0) for batch in batches]
        used = np.zeros(self.view.p, bool)
        for batch, own in zip(batches, owns, strict=True):
            used[batch[0][own]] = True
        columns = used.nonzero()[0]
        coefs, first = np.zeros((len(l1), len(columns))), 0
        for (working, values, _, _), own in zip(batches, owns, strict=True):
            rows = slice(first, first := first + len(values))
            coefs[rows, columns.searchsorted(working[own])] = values[:, own]
        norms = np.maximum.accumulate(np.abs(coefs) @ self.units[columns]) * scaling.response
        coefs *= scaling.response * self.inverse_scales[columns]
        at_floor = len(l1) > 1 and l1[-1] <= floor / scaling.response
        l1 *= scaling.response
        l1[-1] = floor if at_floor else l1[-1]
        return Trace(scaling, self.eligible, columns, coefs, l1, norms, kkt)


def _refuse_beyond_limit(*bounds: int | None) -> None:
    if min(bound for bound in bounds if bound is not None) > MAX_ACTIVE:
        raise ValueError(
            f"this path would pass the limit of {MAX_ACTIVE:,} columns kept: "
            "stop it earlier with max_steps or max_features"
        )


def _leading(holds: Any) -> int:
    """How many entries are true before the first that is false."""
    return len(holds) if holds.all() else int(holds.argmin())

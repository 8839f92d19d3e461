"""The knots of LARS-EN: follow the path on a working set, then check it against every column.

The check of some dozens of knots is one matrix product, where the textbook algorithm reads all of X
at every step. Knots after the first that fails are discarded, and the working set is chosen anew.
A lasso path for which cross-products had too few digits is followed again on a QR factor.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from riata.arrays import Floats, Ints
from riata.design.rank import EPSILON
from riata.solver.factor import remove
from riata.solver.homotopy import RootPath, entry_delays, follow, outside_breaches
from riata.solver.optimality import LASSO, measure
from riata.solver.problem import Penalty, Scaling, Steps
from riata.solver.view import Source, View

MAX_ACTIVE = 10_000  # columns: the factor and the coefficients then take about 2 GB

_FEW_COLUMNS = 300  # so few are all worked on
_LEAST_BATCH, _MOST_BATCH = 8, 64  # knots to a check
_SPARE = 96  # idle columns in the working set, besides two for each of those knots
_WHOLE_BATCH = 256  # when the working set is everything, and a check cannot fail
_BREACH = 1e-10
_ILL_CONDITIONED = 1e8
_FAINT = 1e-6  # cross-products may miss a pull below this
_SOUND_KKT, _SOUND_COEFS = 1e-8, 1e-5
_MOST_ROOT_COLUMNS = 2000  # a step by QR costs the square of their number
_MOST_ROOT_CELLS = 250_000_000  # of the dense copy that a view of rows factors

_Knots: TypeAlias = tuple[Floats, Floats, Floats]  # coefficients, `l1` and `kkt`
_Batches: TypeAlias = list[tuple[Ints, Floats, Floats, Floats]]  # each with its columns first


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
    """The naive solution at each knot, in the user's units, on the columns that any uses."""

    scaling: Scaling
    eligible: Ints  # the columns that vary and passed the screen
    columns: Ints
    coefs: Floats
    l1: Floats
    norms: Floats  # of the coefficients as the penalty sees them
    kkt: Floats
    short: bool  # whether its end may be off least squares, for want of digits

    @property
    def complete(self) -> bool:
        return bool(self.l1[-1] == 0)

    def between(self, positions: Floats, values: Floats) -> Floats:
        """`values`, one entry or row for each knot, at positions that may lie between knots."""
        positions = np.minimum(positions, len(self.l1) - 1)
        before = positions.astype(np.int64)
        share = (positions - before).reshape(-1, *[1] * (values.ndim - 1))
        after = values.take(before + 1, axis=0, mode="clip")
        return (1 - share) * values[before] + share * after

    def at_norms(self, norms: Any) -> Floats:
        """The positions with these L1 norms; past the end, the end."""
        return np.atleast_1d(np.interp(norms, self.norms, np.arange(len(self.l1))))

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
        self.least = _LEAST_BATCH * (4 if source.in_step else 1)  # passes are dear
        self.size, self.stalled = self.least, False
        self.whole = not view.screens or len(self.eligible) <= _FEW_COLUMNS
        self.R, self.active, self.k = np.empty((0, 0)), np.empty(0, np.int64), 0
        self.working, self.coef = self.eligible[:0], np.empty(0)
        self.root: tuple[Floats, Floats] | None = None
        self.scores: Floats = np.empty(0)
        self.wrong_signs = False

    def run(self, advance: Callable[[int], object]) -> Trace:
        problem = self.problem
        if problem.min_l1 == 0 and problem.max_norm == np.inf:
            _refuse_beyond_limit(self.rank, problem.max_steps, problem.max_features)
        self._begin()
        top, batches, short = self.l1, self._follow(self._batch, advance), False
        if problem.l2 == 0 and not self.source.workers.failed:
            batches, short = self._mended(batches, top)
        return self._collect(batches, problem.min_l1, short)

    def _mended(self, batches: _Batches, top: float) -> tuple[_Batches, bool]:
        """The lasso's knots, found again if digits were lacking; and whether they still are."""
        columns, coefs, l1s, _ = next(batch for batch in reversed(batches) if len(batch[2]))
        used, end = columns[coefs[-1] != 0], l1s[-1]
        wrong = self.wrong_signs or max(batch[3].max(initial=0) for batch in batches) > _SOUND_KKT
        faint = 0 < len(used) < self.rank and end * self.units[self.eligible].min() < _FAINT
        if faint and self.positive and end == 0:  # most idle columns are pushed well below 0
            faint = self.scores[self.coef == 0].max(initial=-1) > -_FAINT
        if not (wrong or faint):
            return batches, False
        affordable = len(self.eligible) <= _MOST_ROOT_COLUMNS
        path = self._root_path(self.eligible if affordable else self.working)
        if path is None:
            return batches, end == 0
        if not (wrong or path.overlooks(np.isin(self.working, used), _FAINT)):
            return batches, False
        if not affordable:
            return batches, end == 0
        self.l1, self.coef, self.whole = top, np.zeros(len(self.working)), True
        knots = path.knots(top, self.problem.min_l1 / self.view.scaling.response)
        batches = self._follow(partial(self._batch_of, knots), lambda knots: None)
        return batches, batches[-1][2][-1:].tolist() == [0] and path.rounding > _SOUND_COEFS

    def _root_path(self, columns: Ints) -> RootPath | None:
        """Work on these columns, through a square root of their cross-products if there is room."""
        view, scaling = self.view, self.view.scaling
        if view.screens and view.n * len(columns) > _MOST_ROOT_CELLS:
            return None
        if not np.array_equal(columns, self.working):
            self._restrict(columns)
        self.root = self.root or view.square_root()
        if self.root is None:
            return None
        # As for `ols`: data are rounded at the size of their values, not at that of their spread.
        means = np.abs(scaling.centres[columns]) * self.inverse_scales[columns]
        noise = EPSILON * (64 + np.append(means, abs(scaling.level or 0) / scaling.response))
        return RootPath(*self.root, self.terms[LASSO], self.positive, noise[:-1], noise[-1])

    def _batch_of(self, knots: Iterator[tuple[Floats, float]], size: int, floor: float) -> _Knots:
        coefs, l1s = map(np.array, zip(*islice(knots, size), strict=True))
        self.l1 = float(l1s[-1])
        return coefs, l1s, self._checked(coefs, l1s)[1]

    def _checked(self, coefs: Floats, l1s: Floats) -> tuple[Any, Floats]:
        """The evaluation of some knots, and their `kkt` on the working set."""
        evaluation, l2s = self._now(self.view.evaluate(coefs)), np.full(len(l1s), self.l2)
        return evaluation, measure(self.terms, coefs, evaluation.scores, l1s, l2s)[0]

    def _follow(
        self, batch: Callable[[int, float], _Knots], advance: Callable[[int], object]
    ) -> _Batches:
        """From the null model to wherever the problem ends."""
        problem, response = self.problem, self.view.scaling.response
        floor = problem.min_l1 / response
        left = 1 << 62 if problem.max_steps is None else problem.max_steps
        batches = [(self.working, self.coef[None], np.array([self.l1]), np.zeros(1))]
        going = self.l1 > floor
        while going and left and not self.source.workers.failed:
            _refuse_beyond_limit(self.k)
            if not self.whole:
                self._choose()
            size = min(_WHOLE_BATCH, 2 * self.rank + 2) if self.whole else self.size
            columns, (coefs, l1s, kkt) = self.working, batch(min(size, left), floor)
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
        return batches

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
            scores = self.scores = self._now(self.view.evaluate(self.coef[None])).scores[0]
        else:
            self.products, self.trend = self._null_products()[0], np.zeros(self.view.p)
            scores = (self.products[:-1] * self.inverse_scales)[self.eligible]
        pulls = scores if self.positive else np.abs(scores)
        self.l1 = float((pulls / self.units[self.eligible]).max()) if pulls.max() > 1e-12 else 0.0

    def _batch(self, size: int, floor: float) -> _Knots:
        """Up to `size` more knots that hold on all columns."""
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
        evaluation, kkt = self._checked(coefs, l1s)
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
        if not self.whole:
            # The segment that failed, or else the last few, foretell which columns enter next.
            other = count if count < len(l1s) else max(count - 4, 0)
            before, other_l1 = products[other], float(l1s[other])
            if count:
                self.products = products[count - 1]
            self.trend = (before - self.products) / (other_l1 - self.l1 or np.inf)
            self.stalled = count == 0
            self.size = min(max(2 * count, (self.size + count) // 2, self.least), _MOST_BATCH)
        return coefs[:count], l1s[:count], kkt[:count]

    def _products(self, residuals: Floats) -> Floats:
        """The residuals times every unscaled column."""
        return self._now(self.view.all_scores(residuals))[:, 0]  # type: ignore[no-any-return]

    def _choose(self) -> None:
        """Work on the active columns and those likely to enter soon; after a stall, on more."""
        delays = entry_delays(
            self.products, self.trend, self.l1, self.inverse_scales, self.units, self.positive
        )
        kept = self.working if self.stalled else self.working[self.coef != 0]
        delays[kept] = -np.inf
        size = len(kept) + _SPARE + max(2 * self.size, len(kept) // 2 if self.stalled else 0)
        size = min(max(size, len(self.working)), len(self.eligible))
        self.whole = size == len(self.eligible)
        wanted = np.zeros(len(delays), bool)
        wanted[delays.argpartition(size - 1)[:size]] = True
        # Columns that stay keep their places, in the Gram matrix and in the factor's list.
        vacant, chosen = np.ones(size, bool), np.empty(size, np.int64)
        vacant[: len(self.working)], chosen[: len(self.working)] = (
            ~wanted[self.working],
            self.working,
        )
        wanted[self.working] = False
        chosen[vacant] = wanted.nonzero()[0]
        self._work_on(chosen)
        self.scores = self.products[chosen] * self.inverse_scales[chosen]

    def _work_on(self, columns: Ints) -> None:
        self.coef = np.concatenate([self.coef, np.zeros(len(columns) - len(self.coef))])
        self._restrict(columns)
        self.gram = self._now(self.view.hessian(self.coef, None))

    def _restrict(self, columns: Ints) -> None:
        self.working, self.root = columns, None
        self.view.restrict(columns)
        self.terms = self.penalty.terms(columns, self.view.scaling)

    def _prepare_factor(self) -> None:
        """Leave only nonzero columns in the factor, and room for all of the working set."""
        if self.k and (leaving := self.coef[self.active[: self.k]] == 0).any():
            staying = self.active[: self.k][~leaving]
            self.k = remove(self.R, self.k, leaving)
            self.active[: self.k] = staying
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
        else:
            self.wrong_signs = True

    def _now(self, steps: Steps[Any]) -> Any:
        """The result of `steps`, whose passes over the data are made at once."""
        answer = None
        try:
            while True:
                request = steps.send(answer)
                answer = None if request is None else self.source.answer([request])[0]
        except StopIteration as finished:
            return finished.value

    def _collect(self, batches: _Batches, floor: float, short: bool) -> Trace:
        scaling = self.view.scaling
        l1 = np.concatenate([batch[2] for batch in batches])
        kkt = np.concatenate([batch[3] for batch in batches])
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
        return Trace(scaling, self.eligible, columns, coefs, l1, norms, kkt, bool(short))


def _refuse_beyond_limit(*bounds: int | None) -> None:
    if min(bound for bound in bounds if bound is not None) > MAX_ACTIVE:
        raise ValueError(
            f"this path would pass the limit of {MAX_ACTIVE:,} columns kept: "
            "stop it earlier with max_steps or max_features"
        )


def _leading(holds: Any) -> int:
    """How many entries are true before the first that is false."""
    return len(holds) if holds.all() else int(holds.argmin())

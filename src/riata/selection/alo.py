"""Approximate leave-one-out: scores a path by one Newton step away from each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from riata.arrays import Floats, Ints
from riata.design.chunks import Chunk
from riata.methods.fitter import Fitter, Report, warn_of_misses
from riata.methods.options import Options
from riata.methods.path import path_of
from riata.methods.refit import row_view
from riata.runtime.threads import Workers
from riata.selection.curves import CrossValidation, Curve
from riata.selection.request import Request
from riata.selection.validation import held_out_predictors
from riata.solver.leverage import left_out
from riata.solver.problem import Fits

# A step of residual / (1 - leverage) is not believed where the divisor is below these.
_LEAST_SLACK = 1e-8  # rounding has taken its digits
_LEAST_SLACK_WITH_KINKS = 1e-4  # so long a step carries coefficients through 0, where they stop
# A wide lasso that uses more than this share of the rows' freedom gets estimates so noisy that
# their minimum is mostly luck. An automatic grid ends there.
_SATURATED = 0.6


def leave_one_out(request: Request) -> CrossValidation:
    """What `cv_path(cv="alo")` returns: each row is a fold."""
    data, options = request.data, request.mixtures[0]
    if data.chunks is not None:
        raise ValueError("cv='alo' needs all rows in memory; give a number of folds")
    if request.groups is not None:
        raise ValueError("cv='alo' leaves out single rows, so groups need a number of folds")
    if data.n_rows < 2:
        raise ValueError(f"cv='alo' needs at least 2 usable rows, not {data.n_rows}")
    with Workers(options.n_jobs) as workers, request.meter(2) as meter:
        fitter = Fitter(data, options.fit_intercept, workers, request.solutions)
        scorer = _Scorer(request, fitter)
        curves = [scorer.search(*plan, meter.advance) for plan in request.plans(fitter)]
    for curve in curves:
        warn_of_misses(curve.path.naive.missed, curve.path.kkt, curve.path.lambdas)
    return CrossValidation(tuple(curves), scorer.null_error)


class _Scorer:
    null_error: float

    def __init__(self, request: Request, fitter: Fitter) -> None:
        self.request, self.fitter, self.data = request, fitter, fitter.data
        self.view = row_view(fitter, fitter.scaling, self.data.weights)
        self.rows: Ints = np.arange(self.view.n) if self.view.rows is None else self.view.rows
        self.y = self.data.y[self.rows]
        self.offset = 0.0 if self.data.offset is None else self.data.offset[self.rows]

    def search(self, options: Options, lambdas: Floats, report: Report) -> Curve:
        """One mixture's curve, on a grid that may grow."""
        fitter, family = self.fitter, self.data.family
        (fits,) = fitter.solve([replace(options.problem(lambdas, family), with_null=True)], report)
        eta = self._predictors(options, fits, np.append(0.0, lambdas), self._guess(options))
        while True:
            path = path_of(fitter, options, lambdas, fits[1 : len(eta)])
            scores = self._scores(eta)
            report(len(eta) - 1)
            curve = Curve(path, self.request.metric, scores[1:].T, self.view.shares)
            ahead = self.request.further(curve) if len(path) == len(lambdas) else lambdas[:0]
            if not len(ahead):
                break
            (more,) = fitter.solve([replace(options.problem(ahead, family), start=fits[-1:])])
            lambdas = np.append(lambdas, ahead)
            if len(more):
                fits = fits.followed_by(more)
                eta = np.concatenate([eta, self._predictors(options, more, ahead, eta[-1])])
        self.null_error = float(scores[0] @ self.view.shares)
        if self.request.metric.name == "auc":  # leaving a row out moves the intercept against it
            self.null_error = max(self.null_error, 0.5)
        if self.view.rows is not None:
            eta, usable = np.full((len(eta), *self.data.y.shape), np.nan), eta
            eta[:, self.rows] = usable
        return replace(curve, left_out=eta[1:])

    def _guess(self, options: Options) -> Floats:
        """Each row's predictor from the other rows' mean response, and no column."""
        if not options.fit_intercept:
            return np.zeros_like(self.y) + self.offset
        view, tiny = self.view, np.finfo(float).eps
        shares = view.shares.reshape(-1, *[1] * (self.y.ndim - 1))

        def others_mean(values: Any) -> Any:
            mean = view.shares @ values
            return mean - shares * (values - mean) / np.maximum(1 - shares, tiny)

        level: Floats = others_mean(self.y)
        if not view.quadratic:
            level = view.family.link(
                level.clip(tiny, None if self.data.classes is None else 1 - tiny)
            )
        if self.data.offset is not None:
            level += self.offset - others_mean(self.offset)
        return level

    def _predictors(self, options: Options, fits: Fits, lambdas: Floats, before: Floats) -> Floats:
        """Leave-one-out predictors at these points, or at those before the fit is saturated.

        A row of leverage near 1 keeps its predictor from the point before, at first `before`.
        """
        data, k, n = self.data, len(fits), len(self.rows)
        fitted = held_out_predictors(fits, Chunk(data.X, data.y, offset=data.offset), self.rows)
        y, by_output = self.y.reshape(n, -1).T, fitted.reshape(k, n, -1).swapaxes(1, 2)
        kinked = options.problem(lambdas[:k], data.family).l1 > 0
        moved, slack = left_out(self.view, options.penalty, fits, y, by_output, bool(kinked.any()))
        eta = moved.swapaxes(1, 2).reshape(fitted.shape)
        if options.corrected:
            level = self._guess(options)
            eta = level + (eta - level) * (1 + fits.l2[:, None])
        believed = slack > np.where(kinked, _LEAST_SLACK_WITH_KINKS, _LEAST_SLACK)[:, None]
        for point in np.flatnonzero(~believed.all(axis=1)):
            doubted = ~believed[point]
            eta[point, doubted] = (eta[point - 1] if point else before)[doubted]
        if self.request.grids is None and data.n_columns >= n:
            freedom = (1 - slack).sum(axis=1)  # well below the size where the ridge part rules
            saturated = kinked & (freedom > _SATURATED * np.maximum(n, fits.sizes))
            return eta[: max(int(np.append(saturated, True).argmax()), 2)]
        return eta

    def _scores(self, eta: Floats) -> Floats:
        """(k, rows), whose weighted mean is the metric, and whose spread gives its se."""
        metric, shares = self.request.metric, self.view.shares
        if metric.additive:
            return metric.losses(self.y, eta)
        areas, positive = metric.score(self.y, eta, shares), self.y == 1
        own_class = np.where(positive, shares @ positive, shares @ ~positive)
        # DeLong's variance: a row counts by the share of the other class that it is ranked beyond.
        placements = np.empty(eta.shape)
        for scores, placed in zip(eta, placements, strict=True):
            placed[positive] = _share_below(scores[positive], scores[~positive], shares[~positive])
            placed[~positive] = 1 - _share_below(
                scores[~positive], scores[positive], shares[positive]
            )
        pseudo_values: Floats = areas[:, None] + (placements - areas[:, None]) / own_class
        return pseudo_values


def _share_below(values: Floats, others: Floats, weights: Floats) -> Floats:
    """The share of the weight of `others` below each value, with ties counting half."""
    order = others.argsort()
    ranked, totals = others[order], np.append(0.0, np.cumsum(weights[order]))
    below, up_to = totals[ranked.searchsorted(values)], totals[ranked.searchsorted(values, "right")]
    return (below + up_to) / (2 * totals[-1])  # type: ignore[no-any-return]

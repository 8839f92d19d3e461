"""Scores for held-out rows, and the rules that choose a point on a curve of them."""

from dataclasses import dataclass

import numpy as np

from riata.arrays import Floats
from riata.families import FAMILIES
from riata.model.links import likeliest

METRICS = ("deviance", "mse", "mae", "misclassification", "auc")

_UNSUITED = {"poisson": ("misclassification", "auc"), "multinomial": ("auc",)}


@dataclass(frozen=True)
class Metric:
    """One of `METRICS`, for the linear predictors of one family."""

    name: str
    family: str

    @property
    def greater_is_better(self) -> bool:
        return self.name == "auc"

    @property
    def additive(self) -> bool:
        """Whether the score is a mean over rows, so that it can be summed chunk by chunk."""
        return self.name != "auc"

    def score(self, y: Floats, eta: Floats, weights: Floats | None = None) -> Floats:
        """The score (k,) of each of k linear predictors, `eta` (k, n) or (k, n, classes)."""
        if self.name == "auc":
            self._require_two_classes(y)
            return auc(y, eta, weights)
        if weights is not None and not weights.all():  # an infinite loss must not meet weight 0
            usable = weights > 0
            y, eta, weights = y[usable], eta[:, usable], weights[usable]
        losses = self.losses(y, eta)
        mean: Floats = losses.mean(axis=-1) if weights is None else losses @ weights / weights.sum()
        return mean

    def losses(self, y: Floats, eta: Floats) -> Floats:
        """The loss (k, n) of each row, for an additive metric."""
        family = FAMILIES[self.family]
        if self.name == "deviance":
            return family.deviance(y, eta)
        if self.name == "misclassification":
            self._require_two_classes(y)
            several = self.family == "multinomial"
            observed = y.argmax(axis=-1) if several else y
            return np.asarray(likeliest(self.family, eta, several) != observed, dtype=np.float64)
        errors: Floats = family.mean(eta) - y
        with np.errstate(over="ignore"):
            (np.square if self.name == "mse" else np.abs)(errors, out=errors)
        return errors.sum(axis=-1) if self.family == "multinomial" else errors

    def _require_two_classes(self, y: Floats) -> None:
        if self.family == "gaussian" and not ((y == 0) | (y == 1)).all():
            raise ValueError(f"metric {self.name!r} needs a response of two classes")


def get_metric(name: "str | Metric | None", family: str) -> Metric:
    """The metric called `name`. The default is the deviance, which for "gaussian" is "mse"."""
    name = name.name if isinstance(name, Metric) else "deviance" if name is None else name
    suited = [metric for metric in METRICS if metric not in _UNSUITED.get(family, ())]
    if name not in suited:
        raise ValueError(
            f"metric must be one of {', '.join(suited)} for the {family} family, not {name!r}"
        )
    return Metric("mse" if (name, family) == ("deviance", "gaussian") else name, family)


def auc(y: Floats, scores: Floats, weights: Floats | None = None) -> Floats:
    """For each row of `scores`, the chance that a 1 outranks a 0, with ties counting half."""
    positive = y if weights is None else y * weights
    negative = 1 - y if weights is None else (1 - y) * weights
    pairs = positive.sum() * negative.sum()
    if pairs == 0:
        raise ValueError("metric 'auc' needs rows of both classes")
    order = scores.argsort(axis=-1)
    ranked = np.take_along_axis(scores, order, axis=-1)
    tied = ranked[..., 1:] == ranked[..., :-1]
    # The weight of the 0s strictly below each score, and up to it: both constant over a tie.
    negative = negative[order]
    up_to = np.cumsum(negative, axis=-1)
    below = up_to - negative
    if tied.any():
        below[..., 1:][tied], up_to[..., :-1][tied] = 0.0, np.inf
        below = np.maximum.accumulate(below, axis=-1)
        up_to = np.minimum.accumulate(up_to[..., ::-1], axis=-1)[..., ::-1]
    area: Floats = np.einsum("...i,...i->...", positive[order], below + up_to) / (2 * pairs)
    return area


def summarise(fold_scores: Floats, fold_weights: Floats) -> tuple[Floats, Floats]:
    """The mean of (folds, k) scores by the folds' weights, and its standard error (0 for one)."""
    shares = fold_weights / fold_weights.sum()
    mean = shares @ fold_scores
    with np.errstate(over="ignore", invalid="ignore"):  # a fold's loss may be infinite
        deviations = fold_scores - mean
        unit = np.abs(deviations).max(axis=0)  # squares of very large or small errors stay in range
        spread = shares @ (deviations / np.where(unit > 0, unit, 1.0)) ** 2
        return mean, unit * np.sqrt(spread / max(len(shares) - 1, 1))


def choose(mean: Floats, se: Floats, greater_is_better: bool = False) -> tuple[int, int]:
    """The best index of a curve that runs from simplest to fullest, and the first within one se."""
    loss = -mean if greater_is_better else mean
    best = int(np.where(np.isnan(loss), np.inf, loss).argmin())
    within = loss <= loss[best] + se[best]
    within[best] = True
    return best, int(within.argmax())

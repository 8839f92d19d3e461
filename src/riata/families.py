"""Losses and their derivatives. A family knows nothing of X.

For the solver, linear predictors `eta` are (solutions, outputs, rows) and `y` is (outputs, rows).
"""

from typing import Any, Protocol

import numpy as np

from riata.arrays import Floats
from riata.model.links import MEANS

_LARGEST_EXPONENT = 300.0  # far past any fit, yet sums and squares of exp() stay finite
_FLATTEST = 32.0  # curvature stops falling here, so that a Newton step always exists


class Family(Protocol):
    name: str

    def mean(self, eta: Floats) -> Floats:
        """The expected response, with any classes on the last axis."""
        return MEANS[self.name](eta)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        """Twice each row's loss above a perfect fit's, with any classes on the last axis."""
        return 2 * self.evaluate(y, eta)[0]

    def evaluate(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Each row's loss, and its residual `y - mean`, which is minus the loss's derivative."""

    def curvature(self, eta: Floats) -> tuple[Floats, Floats | None]:
        """`(d, q)`: a row's second derivative is `diag(d) - q q'`, or just `d` if q is None."""

    def link(self, mean: Floats) -> Floats:
        """The linear predictor with this mean."""


class Gaussian(Family):
    name = "gaussian"

    def evaluate(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        residual = y - eta
        return 0.5 * residual * residual, residual

    def curvature(self, eta: Floats) -> tuple[Floats, None]:
        return np.ones_like(eta), None

    def link(self, mean: Floats) -> Floats:
        return mean


class Binomial(Family):
    name = "binomial"

    def evaluate(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        # With s = 2y - 1 and odds = exp(-s eta) against the row's own class, the loss is
        # log(1 + odds) and the residual s odds / (1 + odds): both exact however small.
        sign = 2 * y - 1
        exponent = eta * -sign
        if exponent.max(initial=0.0) > _LARGEST_EXPONENT:
            odds = np.exp(np.minimum(exponent, _LARGEST_EXPONENT))
            loss = np.logaddexp(0.0, exponent)
        else:
            odds = np.exp(exponent, out=exponent)
            loss = np.log1p(odds)
        odds /= odds + 1
        odds *= sign
        return loss, odds

    def curvature(self, eta: Floats) -> tuple[Floats, None]:
        odds = np.exp(-np.minimum(np.abs(eta), _FLATTEST))
        return odds / (1 + odds) ** 2, None

    def link(self, mean: Floats) -> Floats:
        return np.log(mean / (1 - mean))


class Poisson(Family):
    name = "poisson"

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        perfect = y - y * np.log(np.where(y > 0, y, 1.0))
        return 2 * (self.evaluate(y, eta)[0] - perfect)

    def evaluate(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        mean = np.minimum(eta, _LARGEST_EXPONENT)
        np.exp(mean, out=mean)
        return mean - y * eta, y - mean

    def curvature(self, eta: Floats) -> tuple[Floats, None]:
        return np.exp(eta.clip(-3 * _FLATTEST, _LARGEST_EXPONENT)), None

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)


class Multinomial(Family):
    name = "multinomial"

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return 2 * self.evaluate(y.swapaxes(-1, -2), eta.swapaxes(-1, -2))[0][..., 0, :]

    def evaluate(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        lowered, shares, total = self._softmax(eta)
        lowered *= y
        return np.log(total) - lowered.sum(axis=-2, keepdims=True), y - shares

    def curvature(self, eta: Floats) -> tuple[Floats, Floats]:
        shares = self._softmax(eta)[1]
        return shares + np.exp(-_FLATTEST), shares

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    @staticmethod
    def _softmax(eta: Floats) -> tuple[Any, Any, Any]:
        lowered = eta - eta.max(axis=-2, keepdims=True)
        shares = np.exp(lowered)
        total = shares.sum(axis=-2, keepdims=True)
        shares /= total
        return lowered, shares, total


FAMILIES: dict[str, Family] = {
    family.name: family for family in (Gaussian(), Binomial(), Poisson(), Multinomial())
}

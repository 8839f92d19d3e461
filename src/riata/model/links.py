"""Each family's mean as a function of the linear predictor. None of them overflows."""

from collections.abc import Callable

import numpy as np

from riata.arrays import Floats

_LARGEST_EXPONENT = 709.0  # exp(710) is past the largest float


def identity(eta: Floats) -> Floats:
    return eta


def exponential(eta: Floats) -> Floats:
    return np.exp(np.minimum(eta, _LARGEST_EXPONENT))


def logistic(eta: Floats) -> Floats:
    return 1.0 / (1.0 + exponential(-eta))


def softmax(eta: Floats) -> Floats:
    """Probabilities of the classes, which lie along the last axis."""
    odds: Floats = np.exp(eta - eta.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


MEANS: dict[str, Callable[[Floats], Floats]] = {
    "gaussian": identity,
    "binomial": logistic,
    "multinomial": softmax,
    "poisson": exponential,
}

"""Means, probabilities and classes as functions of the linear predictor. None overflows."""

from collections.abc import Callable

import numpy as np

from riata.arrays import Floats, Ints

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


def likeliest(family: str, eta: Floats, several: bool) -> Ints:
    """The number of the class predicted. `several` predictors lie along the last axis."""
    if several:
        return np.asarray(eta.argmax(axis=-1))
    return (eta > (0.5 if family == "gaussian" else 0.0)).astype(np.int64)


def probabilities(family: str, eta: Floats) -> Floats:
    """The probability of each class, along the last axis."""
    if family not in ("binomial", "multinomial"):
        raise ValueError(f"only binomial and multinomial give probabilities, not {family}")
    return MEANS[family](eta if family == "multinomial" else np.stack([-eta, eta], axis=-1))

"""Seeded problems for the tests of paths, and the assertions that they share."""

import numpy as np
from numpy.testing import assert_allclose
from oracle import Problem, dense, solutions

FAMILIES = ["gaussian", "binomial", "poisson", "multinomial"]
KKT_BOUND = 1e-7
TALL, WIDE = (80, 8), (25, 60)


def design(rng, n, p, kind="normal"):
    if kind == "binary":  # full of ties and of exact dependence
        return (rng.random((n, p)) < rng.uniform(0.15, 0.6)).astype(float)
    if kind == "dummies":  # every level of several factors, so each factor's columns sum to 1
        return np.hstack([np.eye(3)[rng.integers(3, size=n)] for _ in range(-(-p // 3))])[:, :p]
    if kind == "counts":
        return rng.poisson(2, (n, p)) * (rng.random((n, p)) < 0.25) * 1.0
    X = rng.standard_normal((n, p)) + 0.7 * rng.standard_normal((n, 1))
    if kind == "copies":
        X = X[:, rng.integers(max(1, p // 2), size=p)] * rng.choice([-1, 1], p)
    if kind == "sums":
        X = X[:, : max(1, p // 2)] @ rng.integers(-1, 2, (max(1, p // 2), p))
    if kind == "smooth":  # like spectra
        X = X.cumsum(1).cumsum(1)
    if kind == "outliers":
        X /= rng.standard_normal((n, p))
    if kind == "near-copies":
        X = X[:, np.arange(p) // 2] + 1e-3 * rng.standard_normal((n, p))
    return X * rng.uniform(0.3, 3, p) + rng.uniform(-2, 2, p)


def response(rng, X, family="gaussian"):
    n, some = len(X), X[:, :4]
    signal = (some - some.mean(0)) / (some.std(0) + 1e-300) @ rng.standard_normal((len(some.T), 3))
    if family == "gaussian":
        return 5 + 3 * (signal[:, 0] + rng.standard_normal(n))
    if family == "poisson":
        return rng.poisson(np.exp(0.7 + np.tanh(signal[:, 0]))) + (np.arange(n) < 2) * 1.0
    classes = 2 if family == "binomial" else 3
    y = (0.5 * signal + rng.gumbel(size=(n, 3)))[:, :classes].argmax(1)
    y[: 2 * classes] = np.arange(2 * classes) % classes  # every class is there
    return y


def make(shape=TALL, family="gaussian", kind="normal", seed=0):
    rng = np.random.default_rng(seed)
    X = design(rng, *shape, kind)
    return X, response(rng, X, family)


def random_options(rng, n, p, family="gaussian"):
    """Any mixture of fit_path's options for which a finite optimum exists."""
    options = {
        "family": family,
        "standardize": bool(rng.random() < 0.7),
        "fit_intercept": bool(rng.random() < 0.75),
    }
    if rng.random() < 0.3:
        options["lambda2"] = rng.choice([0, 0.01, 1])
    else:
        options["l1_ratio"] = rng.choice([1, 1, 0.5, 0.05, 0])
    if rng.random() < 0.5:
        options["sample_weight"] = rng.uniform(0.2, 3, n)
        options["sample_weight"][6:] *= rng.random(max(n - 6, 0)) > 0.15
    if rng.random() < 0.3:
        options["offset"] = 0.5 * rng.standard_normal((n, 3) if family == "multinomial" else n)
    if rng.random() < 0.4:
        free = [0] * (family == "gaussian")  # elsewhere a free column might separate the classes
        options["penalty_factor"] = np.r_[1, rng.choice([*free, 0.3, 1, 1, 4, np.inf], p - 1)]
    if rng.random() < 0.4:
        options["lower"] = rng.choice([-np.inf, -0.2, 0], p)
        options["upper"] = rng.choice([np.inf, np.inf, 0.3, 0], p)
    return options


def coefs_of(path):
    return np.array([coef for _, _, coef in solutions(path)])


def assert_close(actual, expected, share=1e-5):
    """Equal to within a share of the largest entry: the contract's measure for coefficients."""
    expected = dense(expected)
    assert_allclose(dense(actual), expected, rtol=0, atol=share * abs(expected).max() + 1e-12)


def assert_same_path(path, other):
    assert_allclose(path.lambdas, other.lambdas, rtol=1e-8)
    assert_close(coefs_of(path), coefs_of(other))
    assert_close(path.intercepts, other.intercepts)


def assert_optimal(path, X, y, **options):
    """The optimality conditions hold when recomputed, and `path.kkt` does not flatter them."""
    problem = Problem(X, y, **options)
    violations = np.array([problem.kkt(*point) for point in solutions(path)])
    assert violations.max() <= KKT_BOUND
    assert path.kkt.max() <= KKT_BOUND
    assert np.all(violations <= 2 * path.kkt + 1e-9)
    return problem

"""Seeded inputs for the benchmark's cases."""

import numpy as np
import scipy.sparse as sp


def regression(n, p, family="gaussian", *, density=None, seed=0):
    """(X, y) with up to 20 effects. X is in C order, with correlated neighbours in unequal units,
    or with a `density` a CSC matrix of counts."""
    rng = np.random.default_rng(seed)
    if density is None:
        X = rng.standard_normal((n, p))
        X[:, 1:] += 0.7 * X[:, :-1]
        X *= rng.uniform(0.5, 3, p)
        X += rng.uniform(-2, 2, p)
    else:
        X = sp.random_array((n, p), density=density, format="csc", rng=rng)
        X.data = np.ceil(3 * X.data)
    effects = min(20, max(1, p // 2))
    signal = X[:, rng.choice(p, effects, replace=False)] @ rng.standard_normal((effects, 4))
    signal = (signal - signal.mean(0)) / signal.std(0)
    if family == "gaussian":
        return X, signal[:, 0] + 0.7 * rng.standard_normal(n)
    if family == "poisson":
        return X, rng.poisson(np.exp(1 + 0.5 * signal[:, 0].clip(-6, 6))).astype(float)
    classes = 2 if family == "binomial" else 4
    return X, (1.5 * signal + rng.gumbel(size=(n, 4)))[:, :classes].argmax(1).astype(float)


def table(n, numbers=20, categories=5, seed=0):
    """(columns by name, y): numbers, a few of them missing, and text columns of eight levels."""
    X, y = regression(n, numbers, seed=seed)
    rng = np.random.default_rng(seed + 1)
    X[:, :3][rng.random((n, 3)) < 0.05] = np.nan
    columns = {f"x{j}": X[:, j].copy() for j in range(numbers)}
    for j in range(categories):
        codes = rng.integers(8, size=n)
        columns[f"c{j}"] = np.array(list("abcdefgh"))[codes]
        y += 0.2 * rng.standard_normal(8)[codes]
    return columns, y


def relative_error(values, truth):
    return float(np.max(np.abs(np.subtract(values, truth))) / np.max(np.abs(truth)))

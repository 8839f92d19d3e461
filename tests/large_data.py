"""Problems and comparisons shared by the tests of streams and of Dask."""

from itertools import pairwise

import numpy as np
import polars as pl

CUTS = [0, 0, 1, 8, 8, 250, 253, 600]  # uneven, and two batches are empty


def problem(family="gaussian", shift=1e6):
    """X with a large mean in one column, y, weights (some 0) and an offset, sorted by y."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6)) + rng.normal(size=(600, 1))
    eta = X @ [0.8, -0.5, 0.3, 0, 0, 0]
    noisy = eta + rng.logistic(size=600)
    y = {
        "gaussian": noisy,
        "binomial": np.where(noisy > 1, "yes", "no"),
        "multinomial": np.digitize(noisy, [-1, 1]),
        "poisson": rng.poisson(np.exp(eta / 2)) * 1.0,
    }[family]
    X[:, 1] += shift
    offset = rng.normal(size=(600, 3) if family == "multinomial" else 600) / 5
    order = np.argsort(y, kind="stable")
    return X[order], y[order], rng.integers(0, 4, 600) / 2, offset


def table():
    """Gaps, rows without a response, and levels that only the last rows or one fold has."""
    X, y, *_ = problem()
    row = np.arange(600)
    town = np.where(row > 500, "late", np.array(["north", "south", "east"])[row % 3])
    columns = {
        "large": np.where((row > 300) & (row % 7 == 0), np.nan, X[:, 1]),
        "x": X[:, 0],
        "town": [None if i % 50 == 9 else "once" if i == 400 else town[i] for i in row],
        "flag": row % 4 == 0,
        "y": np.where(row % 97 == 0, np.nan, y),
        "label": [None if i % 97 == 0 else "high" if y[i] + i % 5 > 2 else "low" for i in row],
    }
    return pl.DataFrame(columns, nan_to_null=True)


def batches_of(*parts):
    return [tuple(part[start:stop] for part in parts) for start, stop in pairwise(CUTS)]


def assert_same_model(found, expected):
    np.testing.assert_allclose(found.coef, expected.coef, rtol=0, atol=1e-8)
    # An intercept is the difference of terms as large as the columns' means.
    scale = max(1, np.abs(expected.means if expected.means is not None else 1).max())
    np.testing.assert_allclose(found.intercept, expected.intercept, rtol=0, atol=1e-8 * scale)
    assert found.feature_names == expected.feature_names
    assert found.statistics["n_rows"] == expected.statistics["n_rows"]
    assert found.needs_offset == expected.needs_offset
    np.testing.assert_equal(found.classes, expected.classes)


def assert_same_cv(found, expected):
    np.testing.assert_allclose(found.path.lambdas, expected.path.lambdas, rtol=1e-8)
    np.testing.assert_allclose(found.mean, expected.mean, rtol=1e-8)
    np.testing.assert_allclose(found.se, expected.se, rtol=0, atol=1e-8)
    for index in range(len(expected.path.lambdas)):
        assert_same_model(found.path.model(index), expected.path.model(index))

"""The 16-bit copy of X stays within its stated error, and so never changes a solution."""

import numpy as np
import pytest

import riata
from riata.design.dense import DenseDesign
from riata.runtime.threads import Workers
from riata.solver import strategy


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 40), (71, 1_003), (256, 64), (601, 2_001)], ids=str)
@pytest.mark.parametrize("count", [1, 4, 11])
def test_products_are_within_their_slack(shape, count, order):
    rng, (n, p) = np.random.default_rng(0), shape
    X = rng.standard_t(2, shape) * 10.0 ** rng.integers(-100, 100, p)
    R = rng.standard_normal((count, n))
    X[:, 0], X[:, 1], X[:, 2] = 0.0, np.eye(n)[0], R[0]  # the extremes of the whole numbers
    X = np.asarray(X, order=order)
    with Workers(2) as workers:
        design = DenseDesign(X, None, False, workers, sketched=True)
        design.column_moments(np.full((1, n), 1 / n))
        sketch, out = design.sketch, np.empty((count, p + 1), np.float32)
        design.transposed_times(R, out, sketch.factors)
    slack = sketch.slack(R)
    assert (np.abs(out[:, :p] - R @ X * sketch.factors) <= slack[:, None]).all()
    assert (slack < 1e-3 * np.linalg.norm(R, axis=1)).all()


def hostile(kind):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((90, 1_500))
    y, options = X[:, :8].sum(axis=1) + rng.standard_normal(90), {}
    if kind == "near twins":  # alike in 16 bits, so only the exact products can choose
        X[:, 750:] = X[:, :750] + 1e-5 * rng.standard_normal((90, 750))
    elif kind.startswith("unused row"):  # it dwarfs the rest of each column
        X[0] *= float(kind.split()[-1])
        options = {"sample_weight": np.arange(90.0).clip(0, 1)}
    elif kind == "large units":
        X, options = X * 1e60 * 10.0 ** rng.uniform(-2, 2, 1_500), {"standardize": False}
    elif kind == "classes":
        y, options = np.digitize(y, [-1, 1]), {"family": "multinomial", "l1_ratio": 0.5}
    return X, y, options


@pytest.mark.parametrize(
    "kind", ["near twins", "unused row 1e8", "unused row 1e100", "large units", "classes"]
)
def test_solutions_are_those_without_it(kind, monkeypatch):
    X, y, options = hostile(kind)
    assert strategy.sketches(X)
    sketched = riata.fit_path(X, y, **options)
    monkeypatch.setattr(strategy, "sketches", lambda X: False)
    plain = riata.fit_path(X, y, **options)
    np.testing.assert_allclose(sketched.lambdas, plain.lambdas, rtol=1e-10)
    np.testing.assert_allclose(sketched.predict(X[1:]), plain.predict(X[1:]), atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_penalties_may_pass_the_range_of_single_precision():
    X, y, _ = hostile("large units")
    path = riata.fit_path(X, y > 0, family="binomial", standardize=False, n_lambdas=5)
    assert path.lambdas[0] > 1e40
    assert path.kkt.max() < 1e-7

"""Whichever way the strategy chooses to solve, the answer is the same."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import Problem
from problems import make

import riata
from riata.solver import strategy
from riata.solver.conjugate import ConjugateEngine
from riata.solver.descent import DescentEngine
from riata.solver.dual import DualEngine, SpectralEngine
from riata.solver.engine import GramEngine

FAMILIES = ["gaussian", "binomial", "poisson", "multinomial"]


def solved_by(kind, X, y, **options):
    """The path with no engine but `kind` wherever it is on offer, which must be somewhere."""
    offered, used = strategy.engines, []

    def only(*arguments):
        costs = offered(*arguments)
        used.append(kind in costs)
        return {kind: 1.0} if kind in costs else costs

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strategy, "engines", only)
        path = riata.fit_path(X, y, n_lambdas=20, **options)
    assert any(used)
    return path


def assert_same(found, expected):
    columns = np.arange(expected.data.n_columns)
    for ours, theirs in zip(found.fits.on(columns), expected.fits.on(columns), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max() + 1e-12, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (DescentEngine, {"l1_ratio": 0.7}),
        (DescentEngine, {"l1_ratio": 0.3, "lower": -0.05, "upper": 0.1, "fit_intercept": False}),
        (DualEngine, {"l1_ratio": 0.02}),
        (DualEngine, {"l1_ratio": 0, "lower": -0.01}),
        (DualEngine, {"l1_ratio": 0, "penalty_factor": [0] + [1] * 299}),
        (ConjugateEngine, {"l1_ratio": 0, "standardize": False}),
    ],
)
def test_engines_agree(kind, options, family):
    X, y = make((40, 300), family)
    options = options | {"family": family, "sample_weight": np.arange(40) % 4}
    path = solved_by(kind, X, y, **options)
    assert Problem(X, y, **options).worst_kkt(path) <= 1e-7
    assert_same(path, solved_by(GramEngine, X, y, **options))


@pytest.mark.parametrize("shape", [(30, 200), (200, 30)], ids=str)
def test_ridge_from_one_decomposition(shape):
    X, y = make(shape)
    options = {"l1_ratio": 0, "penalty_factor": 1 + np.arange(shape[1]) % 3}
    assert_same(solved_by(SpectralEngine, X, y, **options), solved_by(GramEngine, X, y, **options))


@pytest.mark.parametrize("family", FAMILIES)
def test_descent_on_sparse_columns_with_duplicates(family):
    _, y = make((400, 3), family)
    words = sp.random_array((400, 500), density=0.01, format="csc", rng=np.random.default_rng(0))
    X, options = sp.hstack([words, words[:, :200]], format="csc"), {"l1_ratio": 0.9}
    path = solved_by(DescentEngine, X, y, family=family, **options)
    assert_same(path, solved_by(GramEngine, X, y, family=family, **options))


@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
def test_summaries_and_rows_agree(sparse, monkeypatch):
    X, y = make((300, 20))
    X, found = sp.csc_array(X * (X > 0.5)) if sparse else X, []
    for choice in True, False:
        monkeypatch.setattr(strategy, "prefers_summaries", lambda *_, choice=choice: choice)
        found.append(riata.cv_path(X, y, l1_ratio=0.5, n_lambdas=20))
    assert_same(found[0].path, found[1].path)
    np.testing.assert_allclose(found[0].mean, found[1].mean, rtol=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_path_in_segments_is_the_same_path(family, monkeypatch):
    X, y = make((60, 200), family)
    whole = riata.fit_path(X, y, family, 0.5)
    monkeypatch.setattr(
        strategy, "segments", lambda *_: [slice(50), slice(50, 80), slice(80, None)]
    )
    assert_same(riata.fit_path(X, y, family, 0.5, n_jobs=3), whole)


def test_folds_that_borrow_a_working_set_score_the_same(monkeypatch):
    X, _ = make((80, 300))
    X[:, 1] = np.arange(80) == 0  # used on all the rows, but constant in one fold
    y = 3 * X[:, 0] + 9 * X[:, 1] + np.random.default_rng(0).normal(0, 0.3, 80)
    curves = []
    for steady in True, False:
        monkeypatch.setattr(strategy, "is_steady", lambda *_, steady=steady: steady)
        curves.append(riata.cv_path(X, y, l1_ratio=[1, 0.5], n_lambdas=20).table()["mean"])
    np.testing.assert_allclose(*curves, rtol=1e-6)

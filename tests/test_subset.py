import _thread
import threading
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import riata

KINDS = ["plain", "noise", "dependent", "binary", "wide", "exact", "sharp", "polynomial", "dummies"]


def problem(kind, n=40, p=9, seed=0):
    rng = np.random.default_rng(seed)
    n = {"wide": 7, "binary": 12}.get(kind, n)
    X = rng.normal(size=(n, p)) + 1.5 * rng.normal(size=(n, 1))
    if kind == "dependent":
        X[:, 1], X[:, 4], X[:, 5], X[:, 8] = X[:, 0], X[:, 2] - X[:, 3], 0.1, X[:, 6] + 2 * X[:, 4]
    elif kind == "binary":
        X = 1.0 * (X > 0.5)
    elif kind == "dummies":
        X[:, :7] = np.hstack(
            [np.eye(3)[rng.integers(3, size=n)], np.eye(4)[rng.integers(4, size=n)]]
        )
    elif kind == "polynomial":
        X = rng.uniform(0.2, 1.5, (n, 1)) ** np.arange(1, p + 1)
    coef = rng.normal(size=p) * (rng.random(p) < 0.5) * (kind != "noise")
    return X, X @ coef + {"exact": 0, "sharp": 1e-7}.get(kind, 1) * rng.normal(size=n), rng


def rss(X, y, columns, weights=None, intercept=True):
    roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
    A = np.column_stack([np.full(len(y), intercept), X[:, list(columns)]]) * roots[:, None]
    return np.sum((y * roots - A @ np.linalg.lstsq(A, y * roots, 1e-13)[0]) ** 2)


def greedy(X, y, steps, order=(), **options):
    order = list(order)
    while len(order) < steps:
        rest = [j for j in range(X.shape[1]) if j not in order]
        order.append(min(rest, key=lambda j: rss(X, y, [*order, j], **options)))
    return order


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_against_every_subset(kind, seed):
    X, y, rng = problem(kind, seed=seed)
    weights = rng.uniform(0.2, 3, len(y)) if seed % 2 else None
    forced, intercept = [(), (), (7,), (0, 1)][seed % 4], seed != 4
    result = riata.best_subset(X, y, forced=forced, sample_weight=weights, fit_intercept=intercept)
    assert result.proven.all()
    assert result.sizes.tolist() == list(range(len(forced), result.sizes[-1] + 1))
    for size, subset, found in zip(result.sizes, result.subsets, result.rss, strict=True):
        candidates = (c for c in combinations(range(9), size) if set(forced) <= set(c))
        least = min(rss(X, y, c, weights, intercept) for c in candidates)
        assert set(forced) <= set(subset)
        assert found == pytest.approx(least, rel=1e-6, abs=1e-22)
        errors = y - result.at(size).predict(X)
        assert np.average(errors**2, weights=weights) * (
            len(y) if weights is None else weights.sum()
        ) == pytest.approx(found, rel=1e-6, abs=1e-22)


@pytest.mark.parametrize(("n", "p", "size"), [(60, 14, 14), (15, 24, 3), (80, 30, 3)])
def test_deeper_searches_against_every_subset(n, p, size):
    X, y, _ = problem("noise", n, p)
    Z = np.column_stack([X, y]) - np.append(X.mean(axis=0), y.mean())
    gram, result = Z.T @ Z, riata.best_subset(X, y, size)
    assert result.sizes[-1] == size
    for subset in result.subsets[1:]:
        every = np.array(list(combinations(range(p), len(subset))))
        sides = gram[every, p][..., None]
        gains = sides * np.linalg.solve(gram[every[:, :, None], every[:, None]], sides)
        assert subset.tolist() == every[gains.sum(axis=(1, 2)).argmax()].tolist()


def test_it_finds_the_pair_that_stepwise_misses():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 35)), rng.normal(size=100)
    X[:, 20] = X[:, 5] + 0.01 * y
    assert riata.best_subset(X, y).subsets[2].tolist() == [5, 20]
    assert riata.forward_stepwise(X, y).rss[2] > 0.5 * y.var() * 100


def test_published_prostate_subset(shared_data):
    table = pd.read_csv(shared_data / "prostate.csv")
    train = table.pop("train").astype(bool)
    model = riata.best_subset(table[train], "lpsa").at(size=2)
    assert sorted(model.table()["term"]) == ["lcavol", "lweight"]
    errors = model.predict(table[~train]) - table.lpsa[~train]
    assert (errors**2).mean() == pytest.approx(0.492482, abs=5e-7)
    assert model.inference is None


def test_criteria():
    X, y, _ = problem("plain", 50)
    result, full = riata.best_subset(X, y), riata.ols(X, y)
    fits = [riata.ols(X[:, subset], y) for subset in result.subsets[1:]]
    for name in ("aic", "bic"):
        expected = [getattr(fit, name) for fit in fits]
        assert_allclose(np.diff(result.criterion(name)[1:]), np.diff(expected))
        assert result.best(name).size == 1 + np.argmin(expected)
    assert_allclose(
        result.criterion("cp"), result.rss / full.sigma**2 - 50 + 2 * (result.sizes + 1)
    )
    assert_allclose(result.criterion("aic", sigma=2), result.rss / 4 + 2 * (result.sizes + 1))
    assert result.best().statistics["chosen_by"] == "bic"
    assert result.table()["columns"][-1] == ", ".join(f"x{j}" for j in range(9))
    assert result.plot().get_xlabel() == "size"
    assert riata.best_subset(X, X[:, 2] - X[:, 6]).best().size == 2


def test_the_default_size_on_wide_data_ignores_noise():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(80, 1000)), rng.normal(size=80)
    assert riata.forward_stepwise(X, noise).best().size <= 1
    result = riata.forward_stepwise(X, noise + 2 * X[:, :3].sum(axis=1), 79)
    assert np.flatnonzero(result.best().coef).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="needs sigma"):
        result.best("cp")
    with pytest.warns(riata.DataWarning, match="too many"):
        result.best("bic")


def test_out_of_time_it_warns_and_keeps_the_best_found():
    X, y, _ = problem("noise", 300, 90)
    with pytest.warns(riata.AccuracyWarning, match="time_limit"):
        result = riata.best_subset(X, y, time_limit=0)
    assert result.proven[:3].all()
    assert not result.at(size=40).statistics["proven"]
    assert (result.rss <= riata.forward_stepwise(X, y).rss * (1 + 1e-9)).all()
    sure = int(result.proven.argmin())
    assert_allclose(result.rss[:sure], riata.best_subset(X, y, sure - 1).rss)
    with pytest.warns(riata.AccuracyWarning, match="time_limit"):
        riata.cv_subset(X, y, 30, cv=2, time_limit=0)


def test_ctrl_c_ends_a_search_with_no_limit():
    X, y, _ = problem("noise", 300, 120)
    riata.best_subset(X, y, 2)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        riata.best_subset(X, y, time_limit=None)
    timer.join()


@pytest.mark.parametrize("shape", [(40, 9), (15, 40)])
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_stepwise_takes_the_best_step_each_time(shape, storage, intercept):
    X, y, rng = problem("plain", *shape)
    X[:, 3] = X[:, 2] + 1e-7 * rng.normal(size=len(y))
    weights, offset = rng.integers(1, 4, len(y)) * (np.arange(len(y)) > 0), rng.normal(size=len(y))
    options = {"sample_weight": weights, "offset": offset, "fit_intercept": intercept}
    result = riata.forward_stepwise(storage(X), y + offset, 8, forced=2, **options)
    order = greedy(X, y, 8, [2], weights=weights, intercept=intercept)
    assert [set(subset) for subset in result.subsets] == [set(order[:k]) for k in range(1, 9)]
    errors = result.predict(X, offset) - (y + offset)[:, None]
    expected = [rss(X, y, subset, weights, intercept) for subset in result.subsets]
    assert_allclose(weights @ errors**2, expected, rtol=1e-6)


@pytest.mark.parametrize("n", [8, 40])
def test_stepwise_stops_at_the_rank(n):
    X, y, _ = problem("plain", n, 3)
    result = riata.forward_stepwise(np.hstack([X, X, X, np.ones((n, 1))]), y, 7)
    assert result.subsets[-1].tolist() == [0, 1, 2]


def test_tables_batches_and_sparse_matrices():
    X, y, rng = problem("plain")
    expected = riata.best_subset(X, y).coefs
    assert_allclose(riata.best_subset(sp.csr_array(X), y).coefs, expected)
    assert_allclose(riata.best_subset(iter([(X[:9], y[:9]), (X[9:], y[9:])])).coefs, expected)
    table = pd.DataFrame({"a": X[:, 0], "g": rng.choice(list("uvw"), 40), "b": X[:, 1]})
    for select in (riata.best_subset, riata.forward_stepwise):
        result = select(table, y, forced=["g"])
        assert result.sizes.tolist() == [3, 4, 5]
        assert_allclose(result.at(5).predict(table), riata.ols(table, y).predict(table))


@pytest.mark.parametrize("select", [riata.best_subset, riata.forward_stepwise])
@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (6, 2), (3, 8)])
def test_nothing_to_choose(select, shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    assert select(np.ones(shape), y).sizes.tolist() == [0]
    assert select(X, y, 0).at(0).intercept == pytest.approx(y.mean())
    assert select(X, np.ones(shape[0])).best().size == 0


@pytest.mark.parametrize("method", ["best", "forward"])
def test_cross_validation_searches_inside_each_fold(method):
    X, y, rng = problem("plain", 45, 6)
    weights, folds = rng.uniform(0.5, 2, 45), np.arange(45) % 3
    result = riata.cv_subset(X, y, method=method, cv=folds, sample_weight=weights)
    predictions = np.empty((7, 45))
    for fold, size in np.ndindex(3, 7):
        train = weights * (folds != fold)
        subset = greedy(X, y, size, weights=train)
        if method == "best":
            subset = min(combinations(range(6), size), key=lambda c: rss(X, y, c, train))
        A = np.column_stack([np.ones(45), X[:, list(subset)]])
        fitted = A @ np.linalg.solve(A.T * train @ A, A.T * train @ y)
        predictions[size, folds == fold] = fitted[folds == fold]
    assert_allclose(result.mean, np.average((predictions - y) ** 2, axis=1, weights=weights))
    assert result.best().size == result.size_min == result.mean.argmin()
    within = result.mean <= result.mean.min() + result.se[result.size_min]
    assert result.best("1se").size == within.argmax()
    assert_allclose(result.out_of_fold(), predictions[result.size_min])
    assert result.table()["mean"].tolist() == result.mean.tolist()
    assert result.plot().get_xlabel() == "size"


def test_bad_input_is_named():
    X, y, _ = problem("plain")
    wrong = {"max_size": -1, "forced": [9], "time_limit": -2, "fit_intercept": None}
    for name, value in wrong.items():
        with pytest.raises((ValueError, TypeError), match=name):
            riata.best_subset(X, y, **{name: value})
    with pytest.raises(ValueError, match="max_size is 1, but forced has 2"):
        riata.best_subset(X, y, 1, forced=[0, "x3"])
    with pytest.raises(ValueError, match="size must be from 0 to 3"):
        riata.best_subset(X, y, 3).at(4)
    with pytest.raises(ValueError, match="method"):
        riata.cv_subset(X, y, method="backward")
    with pytest.raises(ValueError, match="forward_stepwise"):
        riata.best_subset(np.eye(3, 5000), y[:3])

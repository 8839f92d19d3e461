"""Seeded properties of fit_path, judged by the oracle."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import Problem, solutions
from problems import (
    FAMILIES,
    TALL,
    WIDE,
    assert_close,
    assert_optimal,
    assert_same_path,
    coefs_of,
    make,
    random_options,
)

import riata

seeds = st.integers(0, 2**32)
shapes = st.sampled_from([TALL, WIDE, (20, 20)])
kinds = st.sampled_from(["normal", "binary", "dummies", "counts", "copies", "sums", "near-copies"])
stores = st.sampled_from([np.asarray, np.asfortranarray, sp.csc_array])
mixtures = st.sampled_from([1.0, 0.5, 0.0])
every_family = pytest.mark.parametrize("family", FAMILIES)
few = settings(max_examples=12)


@every_family
@given(seed=seeds, store=stores)
def test_tiny_problems_match_the_best_sign_pattern(family, seed, store):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(12, 30), rng.integers(1, 3 if family == "multinomial" else 5)
    X, y = make((n, p), family, seed=seed)
    options = random_options(rng, n, p, family)
    path = riata.fit_path(store(X), y, lambdas=10 ** rng.uniform(-2.5, 0, 2), **options)
    problem = assert_optimal(path, X, y, **options)
    for lam, intercept, coef in solutions(path):
        best = problem.solve(lam)
        assert_close(coef, best[1])
        assert_close(problem.fitted(intercept, coef), problem.fitted(*best))


@every_family
@given(seed=seeds, shape=shapes, kind=kinds, store=stores)
def test_every_mixture_of_options_is_optimal(family, seed, shape, kind, store):
    X, y = make(shape, family, kind, seed)
    options = random_options(np.random.default_rng(seed), *shape, family)
    assert_optimal(riata.fit_path(store(X), y, n_lambdas=8, **options), X, y, **options)


@given(seed=seeds, shape=shapes, kind=kinds, store=stores)
def test_dependent_columns_down_to_tiny_penalties(seed, shape, kind, store):
    X, y = make(shape, kind=kind, seed=seed)
    path = riata.fit_path(store(X), y, lambdas=np.geomspace(1, 1e-8, 9))
    problem = assert_optimal(path, X, y)
    for lam, intercept, coef in solutions(path):
        assert problem.kkt(lam, intercept, coef) * y.std() <= 1e-2 * lam


@every_family
@given(
    seed=seeds,
    shape=st.sampled_from([(9, 6), (14, 30), (40, 100), (120, 16)]),
    kind=st.sampled_from(["normal", "near-copies", "smooth", "outliers"]),
    count=st.sampled_from([2, 3, 20]),
)
def test_coefficients_survive_awkward_columns_and_long_strides(family, seed, shape, kind, count):
    X, y = make(shape, family, kind, seed)
    options = {"family": family, "l1_ratio": 0.5}
    path = riata.fit_path(X, y, n_lambdas=count, **options)
    problem = assert_optimal(path, X, y, **options)
    lam, intercept, coef = solutions(path)[-1]
    assert_close(coef * X.std(0), problem.polish(lam, intercept, coef)[1] * X.std(0))


@given(seed=seeds, shape=shapes, kind=kinds, store=stores, shift=st.sampled_from([0, 1e4]))
def test_no_penalty_gives_the_fitted_values_of_least_squares(seed, shape, kind, store, shift):
    X, y = make(shape, kind=kind, seed=seed)
    full = np.column_stack([np.ones(len(y)), X])
    fitted = riata.fit_path(store(X + shift), y, lambdas=[0]).predict(X + shift)[:, 0]
    assert_close(fitted, full @ np.linalg.lstsq(full, y, rcond=1e-11)[0])


@every_family
@few
@given(seed=seeds, shape=shapes, l1_ratio=mixtures)
def test_no_answer_depends_on_the_units_of_x(family, seed, shape, l1_ratio):
    X, y = make(shape, family, seed=seed)
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-9, 9, shape[1]) * rng.choice([-1, 1], shape[1])
    moved = (X + rng.uniform(-100, 100, shape[1])) * units
    options = {"family": family, "l1_ratio": l1_ratio, "n_lambdas": 5}
    plain, other = riata.fit_path(X, y, **options), riata.fit_path(moved, y, **options)
    assert_allclose(other.lambdas, plain.lambdas, rtol=1e-9)
    assert_close(coefs_of(other) * units, coefs_of(plain))


@given(
    seed=seeds,
    shape=shapes,
    penalty=st.sampled_from([{}, {"l1_ratio": 0.4}, {"l1_ratio": 0}, {"lambda2": 0.5}]),
    unit=st.sampled_from([1e-12, -1e-3, 1e3, 1e12]),
)
def test_no_answer_depends_on_the_units_of_y(seed, shape, penalty, unit):
    X, y = make(shape, seed=seed)
    plain = riata.fit_path(X, y, n_lambdas=5, **penalty)
    other = riata.fit_path(X, (y + 50) * unit, n_lambdas=5, **penalty)
    assert_allclose(other.lambdas, plain.lambdas * abs(unit), rtol=1e-9)
    assert_close(other.coefs / unit, plain.coefs)
    assert_close(other.intercepts / unit, plain.intercepts + 50)


@every_family
@few
@given(seed=seeds, shape=shapes, store=stores, l1_ratio=mixtures, fit_intercept=st.booleans())
def test_whole_weights_equal_repeated_rows(family, seed, shape, store, l1_ratio, fit_intercept):
    X, y = make(shape, family, seed=seed)
    counts = np.r_[np.ones(6, int), np.random.default_rng(seed).integers(4, size=len(y) - 6)]
    options = {"family": family, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    options["lambdas"] = [0.3, 0.1, 0.02]
    repeated = riata.fit_path(X.repeat(counts, axis=0), y.repeat(counts), **options)
    X[counts == 0] = 1e12  # a dropped row's values must not matter
    assert_same_path(riata.fit_path(store(X), y, sample_weight=counts * 1e-9, **options), repeated)


@every_family
@few
@given(seed=seeds, shape=shapes)
def test_sparse_equals_dense(family, seed, shape):
    X, y = make(shape, family, "counts", seed)
    options = {"family": family, "l1_ratio": 0.7, "n_lambdas": 6}
    assert_same_path(riata.fit_path(sp.csr_array(X), y, **options), riata.fit_path(X, y, **options))


@every_family
@few
@given(seed=seeds, shape=shapes)
def test_identical_columns_share_equally_under_any_ridge_penalty(family, seed, shape):
    X, y = make(shape, family, seed=seed)
    twice = np.hstack([X, X])
    coefs = coefs_of(riata.fit_path(twice, y, family=family, l1_ratio=0.99, n_lambdas=6))
    assert_close(*np.split(coefs, 2, axis=-1))


@every_family
@few
@given(seed=seeds, shape=shapes, kind=kinds)
def test_a_point_does_not_depend_on_the_grid_before_it(family, seed, shape, kind):
    X, y = make(shape, family, kind, seed)
    options = {"family": family, "l1_ratio": 0.8}
    lam, _, coef = solutions(riata.fit_path(X, y, n_lambdas=20, **options))[-1]
    assert_close(coefs_of(riata.fit_path(X, y, lambdas=[lam], **options))[0], coef)


@pytest.mark.parametrize("family", FAMILIES[:3])
@few
@given(seed=seeds, store=stores)
def test_bounds_that_exclude_zero(family, seed, store):
    X, y = make((30, 4), family, seed=seed)
    options = {"lower": [0.1, -1, -np.inf, 0.05], "upper": [0.4, -0.2, np.inf, 0.05]}
    options |= {"family": family, "l1_ratio": 0.8}
    path = riata.fit_path(store(X), y, n_lambdas=4, **options)
    problem = Problem(X, y, **options)
    for lam, _, coef in solutions(path):
        assert np.all((options["lower"] <= coef) & (coef <= options["upper"]))
        assert_close(coef, problem.solve(lam)[1])


@pytest.mark.parametrize("store", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("shape", [(6000, 40), (60, 4000)])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_any_number_of_threads_gives_the_same_answer(family, shape, store):
    X, y = make(shape, family, "counts")
    options = {"family": family, "l1_ratio": 0.5, "n_lambdas": 8, "cv": 3}
    one, several = (riata.cv_path(store(X), y, n_jobs=n_jobs, **options) for n_jobs in (1, 3))
    assert_same_path(several.path, one.path)
    assert_allclose(several.mean, one.mean, rtol=1e-5)

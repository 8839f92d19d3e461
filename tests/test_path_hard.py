"""Inputs of the kinds on which other libraries go wrong, each through every way of solving."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracle import Problem, solutions
from problems import FAMILIES, TALL, WIDE, assert_close, assert_optimal, coefs_of, make

import riata

LINES = Path(__file__).with_name("hard-cases.jsonl").read_text().splitlines()
CASES = {case["name"]: case for case in map(json.loads, LINES)}
SOLVED = [name for name, case in CASES.items() if "coef" in case]


def stored(case):
    if not case["storage"].startswith("csc"):
        return np.array(case["X"], dtype=case["storage"])
    X = sp.csc_array(np.array(case["X"]))
    if case["storage"] == "csc-int64":
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize("form", ["as stored", "sparse", "wide", "cross-validated"])
@pytest.mark.parametrize("name", SOLVED)
def test_hard_case(name, form):
    case = CASES[name]
    X, y, options, p = stored(case), np.array(case["y"]), dict(case["options"]), len(case["coef"])
    if form == "sparse":
        X = sp.csr_array(X)
    if form == "wide":  # columns of zeros change the route but not the answer
        X = np.pad(np.array(case["X"]), [(0, 0), (0, 300)])
        options["penalty_factor"] = np.r_[options.get("penalty_factor", np.ones(p)), np.ones(300)]
    if form == "cross-validated":
        path = riata.cv_path(X, y, cv=4, **options).path
    else:
        path = riata.fit_path(X, y, **options)
    assert_allclose(coefs_of(path)[0, :p], case["coef"], rtol=1e-6, atol=0)
    assert path.intercepts[0] == pytest.approx(case["intercept"], rel=1e-6, abs=1e-9)
    assert path.kkt[0] <= 1e-7


def test_the_oracle_agrees_with_the_stored_answers():
    for case in (CASES[name] for name in SOLVED):
        options = dict(case["options"])
        (lam,) = options.pop("lambdas")
        assert_allclose(Problem(case["X"], case["y"], **options).solve(lam)[1], case["coef"], 1e-9)


def test_cross_validation_extends_a_grid_that_is_too_short():
    case = CASES["grid-too-short"]
    assert_allclose(riata.cv_path(case["X"], case["y"]).best().coef, [100, 1, -1], atol=0.05)


def test_separated_classes_are_named_as_the_cause():
    case = CASES["separated-classes"]
    with pytest.raises(riata.SeparationError, match="separat"):
        riata.fit_path(case["X"], case["y"], family="binomial", lambdas=[0])


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sp.csc_array])
@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("family", FAMILIES)
def test_huge_column_means_move_only_the_intercept(family, shape, store):
    X, y = make(shape, family)
    X = np.round(X * 64) / 64  # so that the shift is exact
    shifts = np.resize([2.0**30, 0, -(2.0**20)], shape[1])
    options = {"family": family, "l1_ratio": 0.5, "n_lambdas": 6}
    plain = riata.cv_path(X, y, cv=3, **options)
    shifted = riata.cv_path(store(X + shifts), y, cv=3, **options)
    assert_close(coefs_of(shifted.path), coefs_of(plain.path))
    assert_allclose(shifted.mean, plain.mean, rtol=1e-5)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_a_huge_response_mean_moves_only_the_intercept(shape):
    X, y = make(shape)
    y = np.round(y * 64) / 64
    plain, shifted = (riata.cv_path(X, y + shift, cv=3, n_lambdas=6) for shift in (0, 2.0**36))
    assert_close(shifted.path.coefs, plain.path.coefs)
    assert_allclose(shifted.mean, plain.mean, rtol=1e-5)


@pytest.mark.parametrize("store", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("standardize", [True, False])
def test_constant_columns_get_zero_and_nearly_constant_ones_do_not(shape, store, standardize):
    X, y = make(shape)
    weights = np.random.default_rng(0).uniform(0.1, 1, len(y))
    weights[:3] = 0
    X[:, 4], X[:, 5], X[3:, 6] = 0.1, 1e9 / 3, 0.7
    X[:, 7] = 1 + 2.0**-30 * np.round(y)
    factors = np.r_[np.ones(4), np.zeros(4), np.ones(shape[1] - 8)]
    options = {"sample_weight": weights, "penalty_factor": factors, "standardize": standardize}
    coefs = coefs_of(riata.fit_path(store(X), y, n_lambdas=4, **options))
    assert not coefs[:, 4:7].any()
    assert_allclose(coefs[:, 7], 2.0**30, rtol=0.2)


def exact_slopes(X, y, l1, signs):
    """The lasso's slopes for given signs, by Gauss-Jordan elimination in exact fractions."""
    columns = np.vectorize(Fraction)(np.column_stack([X, y]))
    columns -= columns.sum(0) / len(y)
    system = columns[:, :-1].T @ columns / len(y)
    system[:, -1] -= [Fraction(pull) for pull in l1 * X.std(0) * signs]
    for j in range(len(system)):
        pivot_row = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot_row)
        system[j] = pivot_row
    return system[:, -1].astype(float)


@pytest.mark.parametrize("store", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("lam", [1e-7, 1e-11, 0])
@pytest.mark.parametrize("degree", [5, 8, 10])
def test_polynomial_columns_have_the_right_coefficients(degree, lam, store):
    x = np.linspace(0, 1, 40)
    X = x[:, None] ** np.arange(1, degree + 1)
    y = np.sin(7 * x) + 0.05 * np.random.default_rng(0).standard_normal(40)
    path = riata.fit_path(store(X), y, lambdas=[lam])
    coef = coefs_of(path)[0]
    kept = (coef != 0) | (lam == 0)
    exact = np.zeros(degree)
    exact[kept] = exact_slopes(X[:, kept], y, lam, np.sign(coef[kept]))
    assert_close(coef * X.std(0), exact * X.std(0))
    centred = X - X.mean(0)
    scores = centred.T @ (y - y.mean() - centred @ exact) / len(y) / X.std(0)
    assert np.all(abs(scores[~kept]) <= 1.01 * lam)


def test_spectra_have_the_right_coefficients_far_down_the_path(shared_data):
    with np.load(shared_data / "gasoline.npz") as file:
        X, y = file["X"], file["y"]
    path = riata.fit_path(X, y, lambdas=np.geomspace(1, 1e-5, 12))
    problem = assert_optimal(path, X, y)
    for lam, intercept, coef in solutions(path):
        assert_close(coef, problem.polish(lam, intercept, coef)[1])


@pytest.mark.parametrize("store", [np.asarray, sp.csc_array])
@pytest.mark.parametrize(
    ("shape", "l1_ratio"), [((320, 260), 1), ((150, 700), 0.2), ((200, 500), 1)]
)
def test_hundreds_of_active_columns(shape, l1_ratio, store):
    X, y = make(shape, kind="counts")
    path = riata.fit_path(store(X), y, l1_ratio=l1_ratio, lambdas=np.geomspace(1, 1e-3, 15))
    problem = assert_optimal(path, X, y, l1_ratio=l1_ratio)
    lam, intercept, coef = solutions(path)[-1]
    assert np.count_nonzero(coef) > 180
    assert_close(coef, problem.polish(lam, intercept, coef)[1])

"""Approximate leave-one-out, beside a plain Newton step for each row and beside real refits."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from glmnet.references import public
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Problem, mean, solutions
from problems import FAMILIES, TALL, WIDE, assert_close, make, random_options

import riata


def one_step(X, y, options, lam, intercept, coef):
    """Each usable row's predictors after a Newton step on the objective without it."""
    problem = Problem(X, y, **options)
    theta, outputs = problem.to_theta(intercept, coef), problem.y.shape[1]
    inside = ~np.isclose(theta, problem.lower, 1e-12, 0) & ~np.isclose(
        theta, problem.upper, 1e-12, 0
    )
    free = (inside & ((theta != 0) | (np.arange(theta.shape[1]) == 0))).ravel()
    free[:: theta.shape[1]] = problem.fit_intercept
    eta = problem.Z @ theta.T + problem.offset
    mu = mean(problem.family, eta)
    rows, hessians = [np.kron(np.eye(outputs), z)[:, free] for z in problem.Z], []
    for z, m, w in zip(rows, mu, problem.w, strict=True):
        curvature = {"gaussian": np.eye(1), "poisson": np.diag(m)}.get(
            problem.family, np.diag(m) - np.outer(m, m)
        )
        hessians.append(w * z.T @ curvature @ z)
    H = sum(hessians) + np.diag(np.tile(problem.penalties(lam)[1], outputs)[free])
    residuals = (problem.y - mu) * problem.w[:, None]
    return eta - [
        z @ np.linalg.pinv(H - own, 1e-12, hermitian=True) @ z.T @ r
        for z, own, r in zip(rows, hessians, residuals, strict=True)
    ]


def assert_takes_one_step(X, y, options, every=3, end=0.1):
    top = riata.fit_path(X, y, n_lambdas=1, **options).lambdas[0]
    cv = riata.cv_path(X, y, cv="alo", lambdas=top * np.geomspace(0.9, end, 10), **options)
    usable = options.get("sample_weight", np.ones(len(y))) > 0
    assert np.isnan(cv.out_of_fold()[~usable]).all()
    for point, eta in list(zip(solutions(cv.path), cv.winner.left_out, strict=True))[::every]:
        expected, family = one_step(X, y, options, *point), options["family"]
        assert_close(
            mean(family, eta[usable].reshape(expected.shape)), mean(family, expected), 1e-6
        )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", [TALL, (20, 30)], ids=["tall", "wide"])
@pytest.mark.parametrize("family", FAMILIES)
def test_it_is_one_newton_step_under_any_options(family, shape, seed):
    options = random_options(np.random.default_rng(seed), *shape, family)
    assert_takes_one_step(*make(shape, family, seed=seed), options, end=0.3)


@pytest.mark.parametrize("mixture", [{}, {"lambda2": 0.1}, {"l1_ratio": 0.5}, {"l1_ratio": 0}])
@pytest.mark.parametrize("kind", ["near-copies", "copies", "dummies"])
def test_columns_may_leave_and_depend_on_each_other(kind, mixture):
    assert_takes_one_step(*make((40, 15), kind=kind), {"family": "gaussian"} | mixture, 1, 1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_ridge_with_more_columns_than_rows(family):
    factors = np.r_[0.0 if family == "gaussian" else 1.0, np.linspace(0.5, 2, 29)]
    options = {"family": family, "l1_ratio": 0, "penalty_factor": factors}
    assert_takes_one_step(*make((15, 30), family), options, end=1e-4)


def refitted_without_each_row(X, y, lam, **options):
    """On columns standardised once, and with the penalty on the sum of the losses held."""
    Z, n = (X - X.mean(0)) / X.std(0), len(y)
    options |= {"standardize": False, "lambdas": [lam * n / (n - 1)]}
    paths = (riata.fit_path(np.delete(Z, i, 0), np.delete(y, i), **options) for i in range(n))
    return np.array([path.decision_function(Z[[i]])[0, 0] for i, path in enumerate(paths)])


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_gaussian_ridge_is_exact(shape):
    X, y = make(shape)
    cv = riata.cv_path(X, y, l1_ratio=0, lambdas=[1e-3 * y.std()], cv="alo")
    expected = refitted_without_each_row(X, y, 1e-3, l1_ratio=0)
    assert_close(cv.out_of_fold(), expected)
    assert_allclose(cv.mean, np.mean((y - expected) ** 2), rtol=1e-5)
    assert_allclose(cv.se, np.std((y - expected) ** 2, ddof=1) / np.sqrt(len(y)), rtol=1e-5)
    assert cv.null_error == pytest.approx(y.var() * (len(y) / (len(y) - 1)) ** 2)


@pytest.mark.parametrize("convert", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_a_row_with_a_column_of_its_own_is_predicted_without_it(l1_ratio, convert):
    X, y = make()
    X, y = np.c_[X, np.arange(80) == 40], (y + 20 * (np.arange(80) == 40)) / 1.0
    y /= y.std()
    cv = riata.cv_path(convert(X), y, l1_ratio=l1_ratio, lambdas=[0.01], cv="alo")
    expected = refitted_without_each_row(X, y, 0.01, l1_ratio=l1_ratio)
    assert cv.best().coef[-1] > 1
    assert cv.out_of_fold()[40] == pytest.approx(expected[40], rel=1e-5)
    assert cv.mean[0] == pytest.approx(np.mean((y - expected) ** 2), rel=0.02)


def test_a_fit_through_every_row_does_not_look_good():
    X, y = make(WIDE)
    cv = riata.cv_path(X, y, lambdas=[1.0, 1e-6], cv="alo")
    assert cv.path.sizes[-1] == len(y) - 1
    assert cv.mean[1] == cv.mean[0]
    assert cv.lambda_min == 1
    alone = riata.cv_path(X, y, lambdas=[1e-6], cv="alo")
    assert alone.mean[0] == pytest.approx(alone.null_error)


def test_an_automatic_grid_ends_before_a_wide_lasso_saturates():
    X, y = make((50, 200))
    path, whole = riata.cv_path(X, y, cv="alo").path, riata.fit_path(X, y)
    assert path.sizes.max() + 1 <= 30 <= whole.sizes[len(path)] + 1
    assert len(riata.cv_path(X, y, cv="alo", lambdas=whole.lambdas).path) == 100
    assert len(riata.cv_path(X, y, cv="alo", l1_ratio=0.01).path) >= 100


@pytest.mark.parametrize("family", FAMILIES)
def test_it_is_near_true_leave_one_out_on_tall_data(family):
    X, y = make((120, 5), family)
    cv = riata.cv_path(X, y, family, 0.5, n_lambdas=8, cv="alo")
    true = riata.cv_path(X, y, family, 0.5, cv.path.lambdas, cv=np.arange(120))
    assert_allclose(cv.mean, true.mean, rtol=0.02)
    assert cv.null_error == pytest.approx(true.null_error, rel=1e-3)


def test_saheart(shared_data):
    X, y, options = public("saheart", shared_data)
    cv = riata.cv_path(X, y, n_lambdas=6, cv="alo", **options)
    true = riata.cv_path(X, y, lambdas=cv.path.lambdas, cv=np.arange(len(y)), **options)
    assert_allclose(cv.mean, true.mean, rtol=0.005)


@pytest.mark.parametrize("family", FAMILIES)
def test_sparse_equals_dense(family):
    rng = np.random.default_rng(0)
    X = sp.random_array((600, 150), density=0.02, format="csc", rng=rng)
    y = make((600, 4), family)[1]
    options = {"family": family, "l1_ratio": 0.5, "lambdas": [0.05, 0.01], "cv": "alo"}
    assert_allclose(
        riata.cv_path(X, y, **options).mean, riata.cv_path(X.toarray(), y, **options).mean, 1e-5
    )


def test_corrected_predictions_are_scored():
    X, y = make()
    options = {"lambda2": 1.0, "lambdas": [0.1], "cv": "alo"}
    naive, level = riata.cv_path(X, y, **options).out_of_fold(), (y.sum() - y) / (len(y) - 1)
    corrected = riata.cv_path(X, y, corrected=True, **options).out_of_fold()
    assert_allclose(corrected, level + 2 * (naive - level))


def test_auc_is_pooled_with_delongs_error():
    X, y = make((200, 5), "binomial")
    cv = riata.cv_path(X, y, "binomial", lambdas=[0.01], cv="alo", metric="auc")
    eta = cv.out_of_fold()
    right = eta[y == 1, None] > eta[y == 0]
    variance = sum(right.mean(axis).var(ddof=1) / right.shape[1 - axis] for axis in (0, 1))
    assert cv.mean[0] == pytest.approx(right.mean())
    assert cv.se[0] == pytest.approx(np.sqrt(variance), rel=0.01)
    assert cv.null_error == 0.5


def test_mixtures_tables_and_limits():
    X, y = make()
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=np.array(list("abcd"))[np.arange(80) % 4])
    cv = riata.cv_path(frame, y, l1_ratio=[1, 0.5], cv="alo", metric="mae", max_features=5)
    alone = riata.cv_path(frame, y, l1_ratio=0.5, cv="alo", metric="mae")
    assert cv.curves[1].path.sizes.max() <= 5
    assert_allclose(cv.curves[1].mean, alone.mean[: len(cv.curves[1].mean)], rtol=1e-6)
    assert cv.best().statistics["cv_error"] == pytest.approx(np.abs(y - cv.out_of_fold()).mean())
    assert_array_equal(cv.mixtures()["l1_ratio"], [1, 0.5])


def test_an_automatic_grid_grows():
    X = make()[0]
    y = X[:, :3] @ [100, 1, -1] + 1e-4 * np.random.default_rng(1).standard_normal(80)
    cv = riata.cv_path(X, y, cv="alo", n_lambdas=21)
    assert len(cv.path) > 21
    assert_allclose(cv.mean, riata.cv_path(X, y, cv="alo", lambdas=cv.path.lambdas).mean, 1e-4)
    assert_close(cv.best().coef[:3], [100, 1, -1])


def test_what_it_cannot_do_is_refused():
    X, y = make()
    with pytest.raises(ValueError, match="groups"):
        riata.cv_path(X, y, cv="alo", groups=np.arange(80) // 4)
    with pytest.raises(ValueError, match="in memory"):
        riata.cv_path([(X[:40], y[:40]), (X[40:], y[40:])], cv="alo")
    with pytest.raises(ValueError, match="at least 2"):
        riata.cv_path(X[:1], y[:1], cv="alo")

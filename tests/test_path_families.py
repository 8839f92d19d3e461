"""Classes and counts: labels, predictions, separation and extreme linear predictors."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Problem, solutions
from problems import FAMILIES, TALL, WIDE, assert_close, assert_optimal, coefs_of, make
from scipy.optimize import linprog

import riata

both_stores = pytest.mark.parametrize("store", [np.asarray, sp.csc_array])


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [-1, 1], [2.5, 7.5], ["a", "b", "c"], [10, 20, 30]]
)
def test_labels_come_back_as_given(labels, tmp_path):
    family, labels = "binomial" if len(labels) == 2 else "multinomial", np.array(labels)
    X, codes = make(family=family)
    riata.fit_path(X, labels[codes], family=family, n_lambdas=3).at(0.01).save(tmp_path / "m.json")
    model = riata.load(tmp_path / "m.json")
    chances = Problem(X, codes, family=family).fitted(model.intercept, model.coef)
    chances = np.hstack([1 - chances, chances]) if family == "binomial" else chances
    assert_allclose(model.predict_proba(X), chances, atol=1e-12)
    assert_array_equal(model.predict(X), labels[chances.argmax(1)])
    assert type(model.predict(X).tolist()[0]) is type(labels.tolist()[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_path_predicts_what_its_models_do(family):
    X, y = make(family=family)
    path = riata.fit_path(X, y, family=family, n_lambdas=4)
    each = np.column_stack([path.model(index).predict(X) for index in range(4)])
    assert_allclose(path.predict(X), each, rtol=1e-10)


def test_the_multinomial_has_one_sparse_path_for_each_class():
    path = riata.fit_path(*make(family="multinomial"), family="multinomial", n_lambdas=5)
    assert [(type(one), one.shape) for one in path.coefs] == [(sp.csr_array, (5, TALL[1]))] * 3
    assert_allclose(path.intercepts.sum(axis=1), 0, atol=1e-9)


def test_two_classes_under_the_multinomial_lasso_are_the_binomial():
    X, y = make(family="binomial")
    two, one = (riata.fit_path(X, y, family=f, lambdas=[0.02]) for f in ("multinomial", "binomial"))
    assert_close(two.model(0).predict_proba(X), one.model(0).predict_proba(X))


@pytest.mark.parametrize("l1_ratio", [1, 0.999])
def test_an_even_number_of_classes_where_the_lasso_is_not_unique(l1_ratio):
    X, y = make((120, 6))
    y = np.digitize(y, np.quantile(y, [0.25, 0.5, 0.75]))
    options = {"family": "multinomial", "l1_ratio": l1_ratio}
    assert_optimal(riata.fit_path(X, y, n_lambdas=20, **options), X, y, **options)


def test_the_unit_of_exposure_moves_only_the_intercept():
    X, y = make(family="poisson")
    exposure = np.linspace(1, 5, len(y))
    days, seconds = (
        riata.fit_path(X, y, family="poisson", offset=np.log(exposure * unit)).at(0.05)
        for unit in (1, 86400)
    )
    assert_close(seconds.coef, days.coef)
    means = exposure * np.exp(days.intercept + X @ days.coef)
    assert_close(seconds.predict(X, offset=np.log(exposure * 86400)), means)


@both_stores
@pytest.mark.parametrize("family", FAMILIES[1:])
def test_no_penalty_gives_maximum_likelihood(family, store):
    X, y = make((200, 4), family)
    model = riata.fit_path(store(X), y, family=family, lambdas=[0]).model(0)
    problem = Problem(X, y, family=family)
    assert_close(problem.fitted(model.intercept, model.coef), problem.fitted(*problem.solve(0)))


def separated(kind):
    """(family, X, y) where column 0, or else the columns together, predict some rows perfectly."""
    X, y = make((60, 3), "binomial")
    rare = np.arange(60) >= 55
    if kind == "complete":
        return "binomial", X, X[:, 0] > np.median(X[:, 0])
    if kind == "oblique":
        return "binomial", X, X.sum(1) > np.median(X.sum(1))
    if kind == "wide":
        return "binomial", *make(WIDE, "binomial")
    X[:, 0] = rare
    if kind == "partial":
        return "binomial", X, y | rare
    if kind == "one class of three":
        return "multinomial", X, np.where(rare, 2, y)
    return "poisson", X, (y + np.arange(60) % 3) * ~rare


ONE_COLUMN = ["complete", "partial", "one class of three", "zero counts"]


@both_stores
@pytest.mark.parametrize("kind", [*ONE_COLUMN, "oblique", "wide"])
def test_separation_without_a_penalty_is_an_error_that_names_it(kind, store):
    family, X, y = separated(kind)
    with pytest.raises(riata.SeparationError, match=r"separat|perfectly"):
        riata.fit_path(store(X), y, family=family, lambdas=[0.1, 0])
    with pytest.raises(riata.SeparationError):
        riata.fit_path(store(X), y, family=family, n_lambdas=3).at(0)


@pytest.mark.parametrize("kind", ONE_COLUMN)
def test_an_unpenalised_column_that_separates_is_an_error_unless_bounded(kind):
    family, X, y = separated(kind)
    options = {"family": family, "penalty_factor": [0, 1, 1]}
    with pytest.raises(riata.SeparationError):
        riata.fit_path(X, y, **options)
    options |= {"lower": -3, "upper": 3}
    assert_optimal(riata.fit_path(X, y, n_lambdas=5, **options), X, y, **options)


@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize("kind", [*ONE_COLUMN, "oblique", "wide"])
def test_any_penalty_gives_separated_data_a_true_optimum(kind, l1_ratio):
    family, X, y = separated(kind)
    options = {"family": family, "l1_ratio": l1_ratio}
    path = riata.fit_path(X, y, lambdas=[1e-2, 1e-7], **options)
    problem = assert_optimal(path, X, y, **options)
    lam, intercept, coef = solutions(path)[-1]
    assert_close(coef, problem.polish(lam, intercept, coef)[1])


def can_improve_for_ever(problem):
    """Whether some direction helps a row and harms none, by linear programming."""
    Z, y = problem.Z, problem.y
    if problem.family == "multinomial":
        pairs = product(zip(Z, y, strict=True), np.eye(y.shape[1]))
        gains = np.array([np.kron(own - rival, z) for (z, own), rival in pairs])
    elif problem.family == "binomial":
        gains = Z * (2 * y - 1)
    else:  # a positive count is harmed by a move either way
        gains = np.vstack([-Z, Z[y[:, 0] > 0]])
    return linprog(-gains.sum(0), -gains, np.zeros(len(gains)), bounds=(-1, 1)).fun < -1e-6


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_separation_is_reported_exactly_when_it_exists(family):
    found, expected = [], []
    for seed in range(30):
        X, y = make((10 + seed, 4), family, ["binary", "counts", "sums"][seed % 3], seed)
        y[6::2] *= family != "poisson"
        expected.append(can_improve_for_ever(Problem(X, y, family=family)))
        try:
            assert_optimal(riata.fit_path(X, y, family=family, lambdas=[0]), X, y, family=family)
            found.append(False)
        except riata.SeparationError:
            found.append(True)
    assert found == expected
    assert 0 < sum(expected) < 30


def test_barely_overlapping_classes_are_not_called_separated():
    X, y = np.r_[-5:0, 1e-3, -1e-3, 1:6][:, None], np.repeat([0, 1], 6)
    path = riata.fit_path(X, y, family="binomial", lambdas=[0])
    assert_close(coefs_of(path)[0], Problem(X, y, family="binomial").solve(0)[1])


@both_stores
@pytest.mark.parametrize("family", FAMILIES[1:])
def test_extreme_linear_predictors_do_not_overflow(family, store):
    X, y = make(family=family)
    offset = np.zeros((len(y), 3) if family == "multinomial" else len(y))
    offset.flat[20], offset.flat[30] = -2000, 20 if family == "poisson" else 2000
    options = {"family": family, "offset": offset}
    cv = riata.cv_path(store(X), y, n_lambdas=5, cv=3, **options)
    assert_optimal(cv.path, X, y, **options)
    assert np.isfinite(cv.mean).all()
    if family != "poisson":
        chances = cv.path.model(4).predict_proba(X * 1e6, offset=offset)
        assert_allclose(chances.sum(axis=1), 1)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("size", [1e-6, 1e9])
def test_tiny_and_huge_counts(size, fit_intercept):
    X, y = make(family="poisson")
    options = {"family": "poisson", "fit_intercept": fit_intercept}
    assert_optimal(riata.fit_path(X, y * size, n_lambdas=6, **options), X, y * size, **options)


@pytest.mark.parametrize("unit", [1e3, 1e5, 1e9])
@pytest.mark.parametrize("rows", [300, 150_000])
@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_a_faint_ridge_still_shares_weight_among_dependent_columns(family, rows, unit):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 8))
    noisy = X[:, :3].sum(axis=1) + rng.logistic(size=rows)
    y = noisy > 0 if family == "binomial" else np.digitize(noisy, [-1, 1])
    X[:, :3] *= unit
    X[:, 5], X[:, 6], X[:, 7] = X[:, 0], X[:, 1] + X[:, 2], -2 * X[:, 3]
    path = riata.fit_path(X, y, family, l1_ratio=0, lambdas=[1 / rows], standardize=False)
    b = np.atleast_2d(path.model(0).coef)
    b = b if len(b) == 8 else b.T
    np.testing.assert_allclose(b[5], b[0], rtol=0, atol=1e-6 / unit)
    np.testing.assert_allclose(b[6], b[1] + b[2], rtol=0, atol=1e-6 / unit)
    np.testing.assert_allclose(b[7], -2 * b[3], rtol=0, atol=1e-6)

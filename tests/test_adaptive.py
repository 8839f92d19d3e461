"""The adaptive lasso, beside both of its stages fitted separately on each fold's training rows."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracle import cv_summary
from problems import FAMILIES, TALL, WIDE, assert_close, assert_same_path, make

import riata


def both_stages(X, y, lambdas, first_ratio, power=1, groups=None, **options):
    first = riata.cv_path(X, y, l1_ratio=first_ratio, cv=5, n_lambdas=30, groups=groups, **options)
    model = first.best()
    sizes = np.linalg.norm(np.atleast_2d(model.coef) * model.scales, axis=0)
    with np.errstate(divide="ignore"):
        factors = ((sizes.max() or 1) / sizes) ** power
    return riata.fit_path(X, y, lambdas=lambdas, penalty_factor=factors, **options)


def assert_equals_separate_fits(cv, X, y, first_ratio, by_row=None, **options):
    by_row, lambdas, losses, totals = by_row or {}, cv.path.lambdas, [], []
    weights, rows_of = by_row.get("sample_weight", np.ones(len(y))), getattr(X, "iloc", X)
    assert_same_path(cv.path, both_stages(X, y, lambdas, first_ratio, **options, **by_row))
    for train, test in cv.folds.splits():
        own = {name: values[train] for name, values in by_row.items()}
        path = both_stages(rows_of[train], y[train], lambdas, first_ratio, **options, **own)
        eta = path.decision_function(rows_of[test]).swapaxes(0, 1)
        losses.append(cv.metric.score(cv.path.data.y[test], eta, weights[test]))
        totals.append(weights[test].sum())
    assert_allclose([cv.mean, cv.se], cv_summary(np.array(losses), np.array(totals)), rtol=1e-4)


@pytest.mark.parametrize(("shape", "first_ratio"), [(TALL, 0), ((45, 60), 1)])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_fold_has_its_own_first_stage(family, shape, first_ratio):
    X, y = make(shape, family, seed=2)
    cv = riata.cv_adaptive(X, y, family=family, cv=3, n_lambdas=8)
    assert_equals_separate_fits(cv, X, y, first_ratio, family=family)
    for model in cv.best(), cv.path.at(0.0123):
        assert model.method == "adaptive lasso"
        assert model.settings["first"] == ["ridge", "lasso"][first_ratio]


def test_weights_groups_power_and_a_table_with_gaps():
    X, y = make()
    X[::7, 0] = np.nan
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=np.array(list("abc"))[np.arange(80) % 3])
    by_row = {"sample_weight": np.arange(80) % 4 * 1.0, "groups": np.arange(80) // 5}
    cv = riata.cv_adaptive(frame, y, power=2, cv=3, n_lambdas=8, **by_row)
    assert_equals_separate_fits(cv, frame, y, 0, by_row, power=2)


def test_sparse_columns_and_splits_in_time():
    X, y = make((90, 10), kind="counts")
    splits = [(np.arange(end), np.arange(end, end + 20)) for end in (50, 70)]
    cv = riata.cv_adaptive(sp.csr_array(X), y, first="lasso", cv=splits, n_lambdas=8)
    assert_equals_separate_fits(cv, X, y, 1)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_units_change_nothing(shape):
    X, y = make(shape)
    units = np.geomspace(1e-5, 1e5, shape[1])
    cv, other = (riata.cv_adaptive(*data, cv=4, power=2) for data in [(X, y), (X * units, 1e3 * y)])
    assert_allclose(other.mean, 1e6 * cv.mean, rtol=1e-5)
    assert_close(other.best().coef * units, 1e3 * cv.best().coef)


def test_noise_is_not_taken_for_signal():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((60, 300)), rng.standard_normal(60)
    cv = riata.cv_adaptive(X, y, first="ridge", cv=5, n_lambdas=20)
    leaky = riata.cv_path(X, y, penalty_factor=cv.path.options.penalty.factors, cv=5, n_lambdas=20)
    assert leaky.mean.min() < 0.6 * leaky.null_error
    assert cv.mean.min() > 0.9 * cv.null_error


def test_given_factors_and_bounds_hold():
    X, y = make()
    cv = riata.cv_adaptive(X, y, penalty_factor={7: 0, 0: np.inf}, upper=0.5, cv=3)
    assert_array_equal(cv.path.options.penalty.factors[[0, 7]], [np.inf, 0])
    assert cv.path.model(0).coef.nonzero()[0].tolist() == [7]
    assert cv.path.coefs.max() == 0.5


@pytest.mark.parametrize("positives", [2, 3])
def test_a_rare_class_leaves_too_few_rows_for_inner_folds(positives):
    y = np.arange(40) < positives
    X = make((40, 5))[0] + np.outer(y, [30, 0, 0, 0, 0])
    cv = riata.cv_adaptive(X, y, family="binomial", cv=4, n_lambdas=10)
    assert_array_equal(cv.best().predict(X), y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"first": "ols"}, "first must be"),
        ({"power": -1}, "power must be"),
        ({"standardize": False}, "standardize"),
        ({"cv": "alo"}, "needs folds"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        riata.cv_adaptive(*make(), **options)

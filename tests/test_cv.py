"""cv_path against separate fits on each fold, and its folds, rules and mixtures."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import cv_summary, loss, mean, responses
from problems import (
    FAMILIES,
    TALL,
    WIDE,
    assert_close,
    assert_optimal,
    assert_same_path,
    make,
    random_options,
)
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import riata

both_shapes = pytest.mark.parametrize("shape", [TALL, WIDE], ids=["tall", "wide"])
every_family = pytest.mark.parametrize("family", FAMILIES)


def splits_of(labels):
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in np.unique(labels)]


def class_balanced_labels(y, count):
    return np.argsort(np.argsort(y, kind="stable")) % count


def held_out(X, y, splits, lambdas, sample_weight=None, offset=None, **options):
    """(test rows, linear predictors of shape (lambdas, rows, outputs)) from a fit on each split."""

    def rows(values, chosen):
        return None if values is None else getattr(values, "iloc", values)[chosen]

    for train, test in splits:
        given = {"sample_weight": rows(sample_weight, train), "offset": rows(offset, train)}
        path = riata.fit_path(rows(X, train), y[train], lambdas=lambdas, **given, **options)
        models = map(path.model, range(len(lambdas)))
        eta = [model.decision_function(rows(X, test), rows(offset, test)) for model in models]
        yield test, np.reshape(eta, (len(lambdas), len(test), -1))


def deviance(family, y, eta, w):
    return 2 * loss(family, y, eta) @ w / w.sum()


def assert_equals_separate_fits(cv, X, y, splits, score=deviance, **options):
    family, w = options.get("family", "gaussian"), options.get("sample_weight", np.ones(len(y)))
    folds = list(held_out(X, y, splits, cv.path.lambdas, **options))
    scores = [score(family, responses(family, y)[test], eta, w[test]) for test, eta in folds]
    average, se = cv_summary(scores, [w[test].sum() for test, _ in folds])
    # Squared error may come from a fold's moments, which hold var(y) only to rounding.
    allowed = 1e-5 * average + 2e-15 * np.var(y)
    assert np.max(abs(cv.mean - average) / allowed) <= 1
    assert np.max(abs(cv.se - se) / allowed) <= 1


@every_family
@settings(max_examples=15)
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from([TALL, WIDE]),
    store=st.sampled_from([np.asarray, sp.csc_array]),
)
def test_the_curve_is_that_of_separate_fits(family, seed, shape, store):
    X, y = make(shape, family, seed=seed)
    options = random_options(np.random.default_rng(seed), *shape, family)
    labels = np.r_[[0, 0, 0, 1, 1, 1], np.random.default_rng(seed).integers(3, size=len(y) - 6)]
    labels[:2] = 2  # so each class is in two folds
    cv = riata.cv_path(store(X), y, cv=labels, n_lambdas=5, **options)
    assert_optimal(cv.path, X, y, **options)
    assert_equals_separate_fits(cv, X, y, splits_of(labels), **options)


@both_shapes
@pytest.mark.parametrize("penalty", [{"lambda2": 2}, {"l1_ratio": 0.3}, {"l1_ratio": 0}], ids=str)
def test_corrected_predictions_are_what_is_scored(shape, penalty):
    X, y = make(shape)
    labels, options = np.arange(len(y)) % 4, penalty | {"corrected": True}
    cv = riata.cv_path(X, y, cv=labels, n_lambdas=6, **options)
    assert_equals_separate_fits(cv, X, y, splits_of(labels), **options)


@both_shapes
@pytest.mark.parametrize("store", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("family", FAMILIES[:2])
@pytest.mark.parametrize(("usual", "odd"), [(0, 1), (0.1, 7), (None, 1e9)])
def test_a_column_whose_spread_is_all_in_one_fold(shape, store, family, usual, odd):
    X, y = make(shape, family)
    labels = class_balanced_labels(y, 3)
    if usual is not None:
        X[:, 0] = usual
    X[np.flatnonzero(labels == 1)[-1], 0] = odd
    options = {"family": family, "l1_ratio": 0.9}
    cv = riata.cv_path(store(X), y, cv=labels, n_lambdas=5, **options)
    assert_equals_separate_fits(cv, X, y, splits_of(labels), **options)


@both_shapes
def test_a_response_whose_spread_is_all_in_one_fold(shape):
    X, _ = make(shape)
    y, labels = np.r_[5, np.full(len(X) - 1, 0.1)], np.arange(len(X)) % 3
    cv = riata.cv_path(X, y, cv=labels, l1_ratio=0.5, n_lambdas=5)
    assert_equals_separate_fits(cv, X, y, splits_of(labels), l1_ratio=0.5)


def test_the_error_of_a_nearly_perfect_fit_keeps_its_digits():
    X, noise = make()
    y, labels = X[:, :3].sum(1) + 1e-5 * noise, np.arange(len(X)) % 4
    cv = riata.cv_path(X, y, cv=labels, lambdas=[1e-3, 0])
    assert_equals_separate_fits(cv, X, y, splits_of(labels))


@pytest.mark.filterwarnings("ignore::riata.DataWarning")
@both_shapes
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("family", FAMILIES[:3])
def test_tables_are_encoded_and_imputed_inside_each_fold(shape, family, fit_intercept):
    X, y = make((shape[0] + 20, shape[1]), family)
    rng, labels = np.random.default_rng(1), class_balanced_labels(y, 3)
    frame = pd.DataFrame(X).add_prefix("x")
    frame["x0"] = frame["x0"].mask(rng.random(len(y)) < 0.25)
    frame["x1"] = frame["x1"].mask((labels == 0) & (y > np.median(y) - 1))  # in one fold only
    frame["x2"] = frame["x2"].where(labels == 1)  # known in one fold only
    frame["kind"] = np.where(y + rng.standard_normal(len(y)) > y.mean(), "high", "low")
    frame.loc[[3, 9, 17], "kind"] = None
    frame.loc[np.flatnonzero(labels == 2)[:2], "kind"] = "rare"
    options = {"family": family, "l1_ratio": 0.5, "fit_intercept": fit_intercept}
    options["sample_weight"] = rng.uniform(0.5, 2, len(y))
    cv = riata.cv_path(frame, y, cv=labels, n_lambdas=5, **options)
    assert_equals_separate_fits(cv, frame, y, splits_of(labels), **options)


def absolute_error(family, y, eta, w):
    return abs(y - mean(family, eta)).sum(-1) @ w / w.sum()


def squared_error(family, y, eta, w):
    return ((y - mean(family, eta)) ** 2).sum(-1) @ w / w.sum()


def misclassification(family, y, eta, w):
    wrong = (eta > 0)[..., 0] != y[:, 0] if family == "binomial" else eta.argmax(-1) != y.argmax(-1)
    return wrong @ w / w.sum()


def auc(family, y, eta, w):
    return [roc_auc_score(y[:, 0], scores[:, 0], sample_weight=w) for scores in eta]


@pytest.mark.parametrize(
    ("family", "metric", "score"),
    [
        *[(family, "mae", absolute_error) for family in FAMILIES],
        *[(family, "mse", squared_error) for family in FAMILIES],
        ("binomial", "misclassification", misclassification),
        ("multinomial", "misclassification", misclassification),
        ("binomial", "auc", auc),
    ],
)
def test_metrics(family, metric, score):
    X, y = make(family=family, seed=3)
    labels = class_balanced_labels(y, 3)
    options = {"family": family, "sample_weight": np.linspace(1, 2, len(y))}
    cv = riata.cv_path(X, y, cv=labels, metric=metric, n_lambdas=6, **options)
    assert_equals_separate_fits(cv, X, y, splits_of(labels), score, **options)
    best = cv.mean.argmax() if metric == "auc" else cv.mean.argmin()
    assert cv.lambda_min == cv.path.lambdas[best]
    assert cv.lambda_1se == cv.path.lambdas[abs(cv.mean - cv.mean[best]) <= cv.se[best]].max()


@both_shapes
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    "splitter", [KFold(3), TimeSeriesSplit(3), ShuffleSplit(3, test_size=0.3, random_state=0)]
)
def test_splitters_and_pairs_partition_or_not(shape, family, splitter):
    X, y = make(shape, family)
    options = {"family": family, "l1_ratio": 0.5}
    for given_as in (splitter, splitter.split(X)):
        cv = riata.cv_path(X, y, cv=given_as, n_lambdas=4, **options)
        assert_equals_separate_fits(cv, X, y, splitter.split(X), **options)


def test_leave_one_out_text_labels_and_groups():
    X, y = make((24, 4))
    rows, groups = np.arange(24), np.array(list("abcdef")).repeat(4)
    for folds, labels in [
        ({"cv": 24}, rows),
        ({"cv": groups}, groups),
        ({"cv": 6, "groups": groups}, groups),
        ({"cv": GroupKFold(6), "groups": groups}, groups),
    ]:
        cv = riata.cv_path(X, y, n_lambdas=4, **folds)
        assert_equals_separate_fits(cv, X, y, splits_of(labels))


def test_the_default_is_ten_folds_from_a_fixed_seed():
    X, y = make()
    cv = riata.cv_path(X, y, n_lambdas=4)
    assert_array_equal(np.bincount(cv.folds.labels), [8] * 10)
    assert_equals_separate_fits(cv, X, y, splits_of(cv.folds.labels))
    assert_array_equal(riata.cv_path(X, y, n_lambdas=4).mean, cv.mean)
    assert not np.allclose(riata.cv_path(X, y, n_lambdas=4, seed=123).mean, cv.mean)


def test_rows_of_weight_zero_are_dropped_before_folds_are_dealt():
    X, y = make()
    kept = np.arange(len(y)) % 7 > 0
    weighted = riata.cv_path(X, np.where(kept, y, 1e9), sample_weight=kept, n_lambdas=5)
    assert_allclose(weighted.mean, riata.cv_path(X[kept], y[kept], n_lambdas=5).mean, rtol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_three_positives_in_forty_rows(seed):
    X, _ = make((40, 5), seed=seed)
    y = np.random.default_rng(seed).permutation(40) < 3
    cv = riata.cv_path(X, y, family="binomial", seed=seed, n_lambdas=10)
    assert len(set(cv.folds.labels[y])) == 3
    with pytest.warns(riata.DataWarning, match="3 folds"):
        by_auc = riata.cv_path(X, y, family="binomial", metric="auc", seed=seed, n_lambdas=10)
    assert np.isfinite([cv.mean, cv.se]).all()
    assert np.all((by_auc.mean >= 0) & (by_auc.mean <= 1))


@every_family
@both_shapes
def test_the_rules_pick_models_and_held_out_predictions(family, shape):
    X, y = make(shape, family, seed=2)
    labels, options = class_balanced_labels(y, 4), {"family": family, "l1_ratio": 0.8}
    cv = riata.cv_path(X, y, cv=labels, n_lambdas=15, **options)
    lambdas, best = cv.path.lambdas, cv.mean.argmin()
    assert cv.lambda_min == lambdas[best]
    assert cv.lambda_1se == lambdas[cv.mean <= cv.mean[best] + cv.se[best]].max()
    assert_same_path(cv.path, riata.fit_path(X, y, lambdas=lambdas, **options))
    assert_array_equal(cv.best().coef, cv.best("min").coef)
    for rule, lam in [("min", cv.lambda_min), ("1se", cv.lambda_1se)]:
        assert_close(cv.best(rule).coef, cv.path.at(lam).coef)
        for test, eta in held_out(X, y, splits_of(labels), [lam], **options):
            assert_close(mean(family, cv.out_of_fold(rule)[test]), mean(family, eta.squeeze()))


@pytest.mark.parametrize(
    ("name", "values", "lasso_first"),
    [("l1_ratio", [0.5, 0.01, 1], [2, 0, 1]), ("lambda2", [10, 0, 0.1], [1, 2, 0])],
)
def test_the_most_lasso_like_mixture_within_one_se_of_the_best_wins(name, values, lasso_first):
    rng, winners = np.random.default_rng(0), set()
    shared = rng.standard_normal((30, 1))
    X = shared + 2 * rng.standard_normal((30, 120))
    for y in (X[:, 0] + rng.standard_normal(30), shared[:, 0], X.mean(1)):
        options = {"cv": 5, "n_lambdas": 12}
        alone = [riata.cv_path(X, y, **options, **{name: value}) for value in values]
        best = min(alone, key=lambda cv: cv.mean.min())
        limit = best.mean.min() + best.se[best.mean.argmin()]
        winner = next(index for index in lasso_first if alone[index].mean.min() <= limit)
        together = riata.cv_path(X, y, **options, **{name: values})
        assert_same_path(together.path, alone[winner].path)
        assert_allclose(together.mean, alone[winner].mean, rtol=1e-5)
        assert together.best().settings[name] == values[winner]
        assert len(together.curves) == 3
        winners.add(winner)
    assert len(winners) > 1


def steep(noise, shape=(60, 3)):
    X = np.random.default_rng(0).standard_normal((shape[0], shape[1] + 1))
    return X[:, 1:], X[:, 1:4] @ [100, 1, -1] + noise * X[:, 0]


@pytest.mark.parametrize("shape", [(60, 3), (60, 100)])
def test_an_automatic_grid_grows_by_decades_until_the_error_stops_falling(shape):
    X, y = steep(1e-4, shape)
    cv = riata.cv_path(X, y, cv=4, n_lambdas=21)
    decades = np.log10(cv.path.lambdas[0] / cv.path.lambdas[-1])
    assert decades == pytest.approx(round(decades))
    assert 5 < decades < 9.5
    assert np.all(np.diff(cv.path.lambdas) < 0)
    assert_close(cv.best().coef[:3], [100, 1, -1])
    assert_optimal(cv.path, X, y)
    assert_equals_separate_fits(cv, X, y, cv.folds.splits())


def test_a_grid_grows_to_ten_decades_at_most_and_only_if_automatic_and_needed():
    lambdas = riata.cv_path(*steep(0), metric="mae").path.lambdas
    assert 0.999e-10 < lambdas[-1] / lambdas[0] < 1e-10 * lambdas[0] / lambdas[1]
    assert_array_equal(riata.cv_path(*steep(0), lambdas=[10, 1]).path.lambdas, [10, 1])
    assert len(riata.cv_path(*steep(5)).path.lambdas) == 100


@both_shapes
def test_max_features_limits_the_choice(shape):
    X, y = make(shape)
    cv = riata.cv_path(X, y, cv=4, max_features=2, n_lambdas=30)
    assert cv.path.sizes.max() <= 2
    assert_equals_separate_fits(cv, X, y, cv.folds.splits())


@both_shapes
def test_the_null_model_is_scored_on_the_same_folds(shape):
    X, _ = make(shape)
    noise, labels = np.random.default_rng(5).standard_normal(len(X)), np.arange(len(X)) % 5
    cv = riata.cv_path(X, noise, cv=labels, n_lambdas=10)
    errors = [noise[test] - noise[train].mean() for train, test in splits_of(labels)]
    assert cv.null_error == pytest.approx(np.mean(np.square(errors)))
    assert cv.null_is_plausible
    assert not riata.cv_path(X, X[:, 0] + noise / 10, cv=labels, n_lambdas=10).null_is_plausible


def test_fold_fits_that_miss_their_bound_warn():
    with pytest.warns(riata.AccuracyWarning) as caught:
        riata.cv_path(*make(family="binomial"), family="binomial", tol=1e-30, n_lambdas=3, cv=2)
    assert any("fold" in str(warning.message) for warning in caught)

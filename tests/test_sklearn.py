"""riata.sklearn against scikit-learn itself, run to a tight tolerance."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import riata
import riata.sklearn as ours

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:sklearn")

SHARED = [name for name in ours.__all__ if name != "CorrectedElasticNet"]
SOLVER_STATE = {"n_iter_", "dual_gap_", "solver_"}

rng = np.random.default_rng(0)
X = (rng.normal(size=(63, 6)) + rng.normal(size=(63, 1)) + 1) * [1, 2, 0.5, 1, 3, 1]
X[rng.random(X.shape) < 0.3] = 0
y = X @ [1.5, -1, 0, 0, 0.3, 0] + 2 + rng.normal(size=63)
Y = np.column_stack([y, 0.3 * X[:, 2] + rng.normal(size=63)])
weights = rng.uniform(0.2, 3, 63)
wide = np.column_stack([X, rng.normal(size=(63, 80))])
two = np.where(y + 2 * rng.normal(size=63) > 2, "yes", "no")
three = np.digitize(y + 2 * rng.normal(size=63), [0.5, 3])

REGRESSIONS = {
    "plain": (X, y, {}),
    "weighted": (X, y, {"sample_weight": weights}),
    "sparse": (sparse.csr_array(X), y, {"sample_weight": weights}),
    "wide": (wide, y, {}),
    "column": (X, y[:, None], {}),
    "outputs": (X, Y, {"sample_weight": weights}),
}


def assert_same(mine, other, tolerance, name):
    if isinstance(other, dict):
        assert list(mine) == list(other), name
        mine, other = list(mine.values()), list(other.values())
    if isinstance(other, list):
        for left, right in zip(mine, other, strict=True):
            assert_same(left, right, tolerance, name)
        return
    assert np.shape(mine) == np.shape(other), name
    if np.asarray(other).dtype.kind == "f":
        np.testing.assert_allclose(mine, other, rtol=tolerance, atol=tolerance, err_msg=name)
    else:
        np.testing.assert_array_equal(mine, other, err_msg=name)


def compare(name, options, X, y, fit_options, tolerance=1e-6):
    """Every fitted attribute and prediction agrees, in shape and in value."""
    mine = getattr(ours, name)(**options).fit(X, y, **fit_options)
    other = getattr(theirs, name)(**options)
    if "tol" in other.get_params():
        other.set_params(tol=1e-12)
    if "max_iter" in other.get_params() and name != "LassoLars":
        other.set_params(max_iter=100_000)
    other.fit(X, y, **fit_options)
    for attribute, value in vars(other).items():
        if attribute.endswith("_") and not attribute.startswith("_"):
            assert hasattr(mine, attribute)
            if attribute not in SOLVER_STATE:
                assert_same(getattr(mine, attribute), value, tolerance, attribute)
    for method in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        if hasattr(other, method):
            assert_same(getattr(mine, method)(X), getattr(other, method)(X), 10 * tolerance, method)
    assert mine.score(X, y) == pytest.approx(other.score(X, y), abs=tolerance)


@pytest.mark.parametrize("name", SHARED)
def test_parameters_and_defaults_are_scikit_learns(name):
    mine, other = getattr(ours, name), getattr(theirs, name)
    for method in ("__init__", "fit"):
        have = inspect.signature(getattr(mine, method)).parameters
        for wanted in inspect.signature(getattr(other, method)).parameters.values():
            found = have[wanted.name]
            assert (found.kind, found.default) == (wanted.kind, wanted.default), wanted.name


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("problem", REGRESSIONS)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Lasso", {"alpha": 0.1}),
        ("Lasso", {"alpha": 0.1, "positive": True, "selection": "random", "warm_start": True}),
        ("ElasticNet", {"alpha": 0.2, "l1_ratio": 0.3}),
        ("Ridge", {"alpha": 7.0}),
        ("LinearRegression", {}),
        ("RidgeCV", {"alphas": [30, 0.5, 300, 3], "store_cv_results": True}),
        ("RidgeCV", {"alphas": [30, 0.5, 300, 3], "cv": 3}),
    ],
)
def test_regressors_agree(name, options, problem, fit_intercept):
    compare(name, options | {"fit_intercept": fit_intercept}, *REGRESSIONS[problem])


@pytest.mark.parametrize(
    ("name", "options", "problem"),
    [
        ("Ridge", {"alpha": np.array([1.0, 50.0])}, "outputs"),
        ("Ridge", {"alpha": 5.0, "positive": True}, "outputs"),
        ("Ridge", {"alpha": 0.0}, "plain"),
        ("LinearRegression", {"positive": True}, "outputs"),
        ("RidgeCV", {}, "weighted"),
        ("RidgeCV", {"alphas": [1, 10, 100], "alpha_per_target": True}, "outputs"),
        ("RidgeCV", {"scoring": "r2", "store_cv_results": True}, "outputs"),
        ("RidgeCV", {"scoring": "r2", "alpha_per_target": True}, "outputs"),
        ("RidgeCV", {"scoring": "neg_mean_absolute_error"}, "plain"),
        ("RidgeCV", {"scoring": "neg_mean_absolute_error", "cv": 4}, "weighted"),
        ("LassoCV", {}, "plain"),
        ("LassoCV", {"alphas": 12}, "sparse"),
        ("LassoCV", {"alphas": 8, "eps": 0.05}, "wide"),
        ("LassoCV", {"alphas": 12, "positive": True, "fit_intercept": False}, "weighted"),
        ("LassoCV", {"alphas": [0.1, 1, 0.01, 0.1], "cv": TimeSeriesSplit(3)}, "plain"),
        ("ElasticNetCV", {"alphas": 12, "cv": ShuffleSplit(3, random_state=0)}, "weighted"),
        ("ElasticNetCV", {"alphas": 12, "l1_ratio": [0.2, 1, 0.7]}, "weighted"),
        ("ElasticNetCV", {"alphas": [0.01, 1, 0.1], "l1_ratio": [0.2, 0.9]}, "plain"),
        ("LassoLars", {"alpha": 0.01}, "plain"),
        ("LassoLars", {"alpha": 0.0, "fit_intercept": False}, "column"),
        ("LassoLars", {"alpha": 0.05}, "wide"),
        ("LassoLars", {"alpha": 100.0}, "plain"),
        ("LassoLars", {"alpha": 0.01, "max_iter": 2}, "plain"),
        ("LassoLars", {"alpha": 0.05, "fit_path": False}, "plain"),
        ("LassoLars", {"alpha": 0.05, "jitter": 0.5, "random_state": 0}, "plain"),
    ],
)
def test_regressors_agree_on_their_own_options(name, options, problem):
    compare(name, options, *REGRESSIONS[problem])


def test_lasso_lars_agrees_on_several_outputs():
    compare("LassoLars", {"alpha": 0.05}, X, Y, {})


def test_positive_lasso_lars_is_the_positive_lasso():
    # scikit-learn's own LassoLars misses this optimum, so its Lasso is the reference.
    mine = ours.LassoLars(0.05, positive=True).fit(X, y)
    other = theirs.Lasso(0.05, positive=True, tol=1e-12).fit(X, y)
    np.testing.assert_allclose([mine.coef_, mine.coef_path_[:, -1]], [other.coef_] * 2, atol=1e-9)


def test_the_default_step_limit_never_stops_lasso_lars_short():
    rng = np.random.default_rng(1)
    many, response = rng.normal(size=(700, 510)), rng.normal(size=700)
    model = ours.LassoLars(0.0).fit(many, response)
    assert model.n_iter_ > 500
    np.testing.assert_allclose(
        model.coef_, theirs.LinearRegression().fit(many, response).coef_, atol=1e-8
    )


def test_least_squares_takes_the_minimum_norm_solution_on_dependent_columns():
    compare("LinearRegression", {}, np.column_stack([X, 3 * X[:, 0], np.ones(63)]), y, {})


def test_a_constant_response_gives_the_null_model():
    compare("LassoCV", {"alphas": 3}, X, np.full(63, 2.0), {})


NEWTON = {"solver": "newton-cg"}


@pytest.mark.parametrize("labels", [two, three], ids=["two", "three"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LogisticRegression", NEWTON),
        ("LogisticRegression", NEWTON | {"C": np.inf}),
        ("LogisticRegression", NEWTON | {"penalty": None}),
        ("LogisticRegression", NEWTON | {"C": 0.1, "class_weight": "balanced"}),
        ("LogisticRegression", NEWTON | {"fit_intercept": False}),
        ("LogisticRegression", {"C": 0.2, "l1_ratio": 0.5, "solver": "saga"}),
        ("LogisticRegression", {"C": 0.2, "penalty": "l1", "l1_ratio": 1, "solver": "saga"}),
        ("LogisticRegressionCV", NEWTON | {"Cs": 4, "cv": 3}),
        ("LogisticRegressionCV", NEWTON | {"Cs": [1, 0.01, 0.1], "cv": 3, "refit": False}),
        (
            "LogisticRegressionCV",
            NEWTON | {"Cs": [0.01, 1], "scoring": "neg_log_loss", "class_weight": "balanced"},
        ),
        (
            "LogisticRegressionCV",
            NEWTON | {"Cs": [0.01, 1], "use_legacy_attributes": False, "fit_intercept": False},
        ),
    ],
)
def test_classifiers_agree(name, options, labels):
    compare(name, options, X, labels, {"sample_weight": weights})


@pytest.mark.parametrize("labels", [two, three], ids=["two", "three"])
@pytest.mark.parametrize("Cs", [[0.1, 0.3], [3.0, 1.0, 10.0]])
def test_classifiers_agree_on_several_mixtures(labels, Cs):
    options = {"Cs": Cs, "l1_ratios": [0.8, 0.2], "solver": "saga", "cv": 2, "random_state": 0}
    compare("LogisticRegressionCV", options, X, labels, {})


def test_classifiers_agree_on_sparse_input_and_given_class_weights():
    options = NEWTON | {"class_weight": {"yes": 3.0}}
    compare("LogisticRegression", options, sparse.csr_matrix(X), two, {})


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_class_without_weight_keeps_its_place_and_gets_no_probability(class_weight):
    labels, used = np.where(np.arange(63) < 5, -1, three), np.arange(63) >= 5
    model = ours.LogisticRegression(class_weight=class_weight).fit(X, labels, used * 1.0)
    # Balancing shares the total weight among four classes here, and among three there.
    without = ours.LogisticRegression(class_weight=class_weight, C=0.75 if class_weight else 1)
    expected = np.column_stack([np.zeros(63), without.fit(X[used], labels[used]).predict_proba(X)])
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)


def test_a_class_without_weight_is_fitted_where_there_is_no_intercept():
    options = NEWTON | {"fit_intercept": False, "class_weight": {1: 0.0}}
    compare("LogisticRegression", options, X, three, {})


def test_liblinear_is_honoured_only_without_its_penalised_intercept():
    options = {"solver": "liblinear", "l1_ratio": 1, "C": 0.3}
    through_origin = options | {"fit_intercept": False, "tol": 1e-10, "max_iter": 10_000}
    coefs = [by.LogisticRegression(**through_origin).fit(X, two).coef_ for by in (ours, theirs)]
    np.testing.assert_allclose(*coefs, atol=1e-6)
    with pytest.raises(ValueError, match=r"liblinear.*penalises the intercept"):
        ours.LogisticRegression(**options).fit(X, two)


@pytest.mark.parametrize("name", ours.__all__)
def test_float32_input_gives_float32_coefficients(name):
    labels = two if "Logistic" in name else y
    assert getattr(ours, name)().fit(X.astype(np.float32), labels).coef_.dtype == np.float32


@pytest.mark.parametrize(
    ("name", "options", "labels"),
    [("Lasso", {"alpha": 0.2}, y), ("Ridge", {"alpha": 9.0}, y), ("LogisticRegression", {}, two)],
)
def test_standardize_equals_a_scaler_in_front(name, options, labels):
    direct = getattr(ours, name)(standardize=True, **options).fit(X, labels)
    scaler, scaled = make_pipeline(StandardScaler(), getattr(ours, name)(**options)).fit(X, labels)
    np.testing.assert_allclose(direct.coef_, scaled.coef_ / scaler.scale_, atol=1e-6)


@pytest.mark.parametrize(("name", "power"), [("Lasso", 1), ("Ridge", 0.5)])
def test_penalty_factors_equal_rescaled_columns(name, power):
    factors = np.array([1, 4, 0.5, 1, 9, 2])
    mine = getattr(ours, name)(0.3, penalty_factor=factors).fit(X, y)
    other = getattr(theirs, name)(0.3, tol=1e-12).fit(X / factors**power, y)
    np.testing.assert_allclose(mine.coef_, other.coef_ / factors**power, atol=1e-6)


@pytest.mark.parametrize(
    "model", [ours.Lasso(0.01), ours.LassoCV(), ours.Ridge(), ours.RidgeCV(cv=3)]
)
def test_bounds_and_factors_go_by_column_name(model):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model.set_params(upper={"a": 1.0}, lower={"b": -0.25}, penalty_factor={"e": np.inf})
    assert model.fit(frame, y).coef_[[0, 1, 4]] == pytest.approx([1, -0.25, 0])
    assert list(model.feature_names_in_) == list("abcdef")


def test_the_one_se_rule_takes_the_largest_alpha_within_one_standard_error():
    model = ours.LassoCV(rule="1se").fit(X, y)
    mean, se = model.mse_path_.mean(axis=1), model.mse_path_.std(axis=1, ddof=1) / np.sqrt(5)
    assert model.alpha_ == model.alphas_[mean <= mean.min() + se[mean.argmin()]].max()
    np.testing.assert_allclose(model.coef_, ours.Lasso(model.alpha_).fit(X, y).coef_, atol=1e-6)


def test_the_one_se_rule_penalises_more_in_ridge_and_logistic_regression():
    for cv in (None, 5):
        ridges = [ours.RidgeCV(np.logspace(-1, 3, 20), cv=cv, rule=r) for r in ("1se", "min")]
        assert ridges[0].fit(X, y).alpha_ > ridges[1].fit(X, y).alpha_
    logistic = [
        ours.LogisticRegressionCV(Cs=20, scoring="neg_log_loss", rule=r) for r in ("1se", "min")
    ]
    assert logistic[0].fit(X, two).C_ < logistic[1].fit(X, two).C_


def test_the_corrected_elastic_net_is_the_papers():
    model = ours.CorrectedElasticNet(0.3, lambda2=2.0).fit(X, y)
    naive = theirs.ElasticNet(2.3, l1_ratio=0.3 / 2.3, tol=1e-12).fit(X / X.std(axis=0), y)
    np.testing.assert_allclose(model.coef_, 3 * naive.coef_ / X.std(axis=0), atol=1e-6)
    assert model.predict(X).mean() == pytest.approx(y.mean())
    np.testing.assert_allclose(
        model.coef_, riata.lars_en(X, y, lambda2=2.0).at(l1=0.3).coef, atol=1e-6
    )


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_the_splitter(routing):
    groups = np.arange(63) % 7
    folds = list(GroupKFold(3).split(X, y, groups))
    with sklearn.config_context(enable_metadata_routing=routing):
        model = make_pipeline(ours.LassoCV(alphas=5, cv=GroupKFold(3)))
        model.fit(X, y, **{"groups" if routing else "lassocv__groups": groups})
    assert np.array_equal(model[0].mse_path_, ours.LassoCV(alphas=5, cv=folds).fit(X, y).mse_path_)


def test_grid_search_in_two_processes_selection_and_pickle():
    def search(lasso, n_jobs):
        pipeline = make_pipeline(StandardScaler(), SelectFromModel(lasso), ours.Ridge())
        grid = {"selectfrommodel__estimator__alpha": [0.01, 0.1, 0.5]}
        return GridSearchCV(pipeline, grid, cv=3, n_jobs=n_jobs, error_score="raise").fit(X, y)

    mine, other = search(ours.Lasso(), 2), search(theirs.Lasso(tol=1e-12), 1)
    scores = [found.cv_results_["mean_test_score"] for found in (mine, other)]
    np.testing.assert_allclose(*scores, atol=1e-8)
    assert np.array_equal(pickle.loads(pickle.dumps(mine)).predict(X), mine.predict(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ours.Lasso(-1), "alpha must be finite and at least 0"),
        (ours.Lasso([1, 2]), "alpha must be one number"),
        (ours.ElasticNet(l1_ratio=2), "l1_ratio must be"),
        (ours.ElasticNetCV(l1_ratio=0), "no automatic grid"),
        (ours.LassoCV(rule="best"), "rule must be one of 'min', '1se'"),
        (ours.Ridge([1, 2]), "alpha has 2 entries, but y has 1"),
        (ours.Ridge(solver="magic"), "solver must be one of"),
        (ours.RidgeCV(lower=0), "need folds"),
        (ours.RidgeCV(cv=3, store_cv_results=True), "need cv=None"),
        (ours.LogisticRegression(C=0), "C must be a number above 0"),
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@parametrize_with_checks([getattr(ours, name)() for name in ours.__all__])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)

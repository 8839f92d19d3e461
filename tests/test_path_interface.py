"""Results as users handle them: after X has changed, pickled, printed, and given odd arguments."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from problems import TALL, WIDE, make
from sklearn.model_selection import KFold

import riata

GRID = [0.2, 0.05]
FEW = {"lambdas": GRID, "cv": 3}


def rescale(X):
    X *= 2


def shuffle(X):
    X[:] = X[::-1].copy()


def edit_one_cell(X):
    X[1, 1] += 5


@pytest.mark.parametrize("change", [rescale, shuffle, edit_one_cell])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("fit", [riata.cv_path, riata.cv_relaxed])
def test_at_is_right_or_refused_after_x_has_changed(fit, shape, family, change):
    X, y = make(shape, family)
    path = fit(X, y, family=family, **FEW).curves[0].path
    before, on_grid = path.at(0.19), path.model(0)
    change(X)
    assert np.array_equal(path.model(0).coef, on_grid.coef)
    if (change, shape, family, fit) == (edit_one_cell, TALL, "gaussian", riata.cv_path):
        assert np.array_equal(path.at(0.19).coef, before.coef)  # the moments kept are enough
    else:
        with pytest.raises(ValueError, match="X has been changed"):
            path.at(0.19)


@pytest.mark.parametrize("store", [np.asarray, sp.csc_array])
def test_what_is_left_after_x_has_changed(store):
    X, y = make(WIDE)
    X = store(X)
    cv = riata.cv_path(X, y, fit_intercept=False, **FEW)
    rescale(X)
    assert cv.best().scales is None
    for question in (cv.out_of_fold, lambda: cv.path.at(0.1)):
        with pytest.raises(ValueError, match="X has been changed"):
            question()


def test_y_weights_and_offset_may_change_after_the_fit():
    X, y = make(WIDE)
    weights, offset = np.linspace(1, 2, len(y)), np.linspace(0, 1, len(y))
    path = riata.fit_path(X, y, lambdas=GRID, sample_weight=weights, offset=offset)
    before = path.at(0.1)
    for values in (y, weights, offset):
        shuffle(values)
    assert np.array_equal(path.at(0.1).coef, before.coef)


@pytest.mark.parametrize("kind", [np.float32, ">f8", np.longdouble, np.int32])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_unchanged_x_is_accepted_even_pickled(shape, family, kind):
    X, y = make(shape, family)
    X[:, 0], X[:, 1] = X[:, 0] + 1e6, 0.1
    cv = riata.cv_path(np.asfortranarray(X.astype(kind)), y, family, **FEW)
    restored = pickle.loads(pickle.dumps(cv))
    assert restored.path.at(0.1).coef == pytest.approx(cv.path.at(0.1).coef, rel=1e-5)
    assert restored.out_of_fold() == pytest.approx(cv.out_of_fold())


@pytest.mark.parametrize("store", [np.asarray, sp.csc_array])
def test_a_column_too_small_to_square_is_found_in_any_row(store):
    X, y = make((1500, 3))
    X[:, 1] = 0
    X[1200:, 1] = 1e-200 * y[1200:]
    with pytest.raises(ValueError, match="column 1 has a spread"):
        riata.fit_path(store(X), y)
    path = riata.fit_path(store(X), y, sample_weight=np.arange(1500) < 1200)
    assert path.model(-1).coef[1] == 0


@pytest.mark.parametrize("form", ["coo", "dia", "bsr", "lil", "dok", "csr", "csc"])
def test_a_path_predicts_from_every_sparse_format(form):
    X, y = make((20, 4))
    path = riata.fit_path(X, y, lambdas=GRID)
    assert path.predict(sp.coo_matrix(X).asformat(form)) == pytest.approx(path.predict(X))


def test_one_offset_serves_every_row_in_prediction():
    X, y = make((40, 4), "poisson")
    path = riata.fit_path(X, y, "poisson", lambdas=GRID, offset=np.linspace(0, 1, 40))
    for result in (path, path.model(1)):
        assert np.array_equal(result.predict(X, 0.5), result.predict(X, np.full(40, 0.5)))


def test_a_series_is_never_paired_against_its_index():
    X, y = make((20, 4))
    factors = pd.Series([0, 1, 2, 3], index=[3, 2, 1, 0])
    path = riata.fit_path(X, y, penalty_factor=factors)
    assert path.options.penalty.factors.tolist() == [3, 2, 1, 0]
    frame, labels = pd.DataFrame(X), pd.Series(np.arange(20) // 2)
    for name in ("cv", "groups"):
        assert riata.cv_path(frame, y, **{name: labels}).folds.count == 10
        with pytest.raises(ValueError, match=f"X and {name} have different indexes"):
            riata.cv_path(frame, y, **{name: labels[::-1]})


def test_a_fold_whose_training_counts_are_all_zero_is_refused():
    X, _ = make((20, 4))
    with pytest.raises(ValueError, match="0 in every training row of fold 1"):
        riata.cv_path(X, np.arange(20) == 3, "poisson", cv=np.arange(20) % 2)


def test_slips_get_messages_that_say_what_to_do():
    X, y = make((20, 4))
    path = riata.fit_path(X, y, l1_ratio=np.array(0.5))
    for slip, words in [
        (lambda: path.model(0.1), "`at` takes a lambda"),
        (lambda: riata.fit_path(X, y, l1_ratio=[1, 0.5]), "cv_path takes a list"),
        (lambda: riata.fit_path(X, y, lower={0: [0, 1]}), "lower must give one number"),
        (lambda: riata.cv_path(X, y, cv=KFold), r"such as KFold\(\)"),
        (lambda: riata.cv_path(X, y, groups="site"), "groups must be a label for each row"),
        (lambda: riata.Model(0, [np.nan]).predict([[1]]), "coef has a missing"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            slip()


@pytest.mark.parametrize(
    "damage", [{"classes": [1, 1]}, {"scales": [1, -1]}, {"output_names": ["a", "b"]}]
)
def test_a_file_that_contradicts_itself_is_damaged(tmp_path, damage):
    file = tmp_path / "model.json"
    riata.Model(0, [1, 2], family="binomial").save(file)
    file.write_text(json.dumps(json.loads(file.read_text()) | damage))
    with pytest.raises(ValueError, match=f"damaged: {next(iter(damage))}"):
        riata.load(file)


def test_the_notice_of_fewer_folds_points_at_the_caller():
    X, _ = make((40, 4))
    with pytest.warns(riata.DataWarning, match="using 3 folds") as caught:
        riata.cv_path(X, np.arange(40) < 3, "binomial", lambdas=GRID, metric="auc")
    assert caught[0].filename == __file__


def test_results_print_what_they_are():
    X, y = make((60, 4), "multinomial")
    cv = riata.cv_path(X, y, "multinomial", lambdas=[0.05], cv=3)
    assert "lasso, lambda 0.05," in repr(cv.path)
    assert "l1_ratio 1, lambda_min 0.05" in repr(cv.curves)
    summary = cv.best().summary()
    assert "class  intercept" in summary
    assert "corrected" not in summary


@pytest.mark.parametrize(
    ("fit", "use"),
    [
        (riata.fit_path, riata.information_criteria),
        (riata.ridge_path, lambda path: path.at(0.3)),
        (riata.ridge_path, lambda path: path.loo_residuals()),
        (lambda X, y: riata.lars_en(X, y, max_steps=2), lambda knots: knots.fractions),
    ],
    ids=["criteria", "ridge at", "ridge residuals", "lars fractions"],
)
def test_other_results_notice_a_changed_x_too(fit, use):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 50))
    result = fit(X, rng.standard_normal(30))
    X *= 2
    with pytest.raises(ValueError, match="X has been changed"):
        use(result)

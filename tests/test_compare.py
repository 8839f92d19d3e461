"""`compare`: honest held-out errors, paired."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import riata

METHODS = ["ols", "subset", "ridge", "lasso", "naive_enet", "enet"]


def regression(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X[:, :2] @ [2, -1] + rng.normal(size=n)


def test_the_table_holds_means_and_paired_differences():
    X, y = regression(90, 6)
    result = riata.compare(X[:60], y[:60], test=(X[60:], y[60:]))
    table = result.table()
    assert list(table["method"]) == METHODS
    losses = np.array([(model.predict(X[60:]) - y[60:]) ** 2 for model in result.models.values()])
    gaps = losses - losses[METHODS.index(result.best)]
    for name, values in ("error", "se"), ("difference", "difference_se"):
        each = losses if name == "error" else gaps
        np.testing.assert_allclose(table[name], each.mean(axis=1), atol=1e-12)
        np.testing.assert_allclose(table[values], each.std(axis=1, ddof=1) / 30**0.5, atol=1e-12)
    assert table["difference"].min() == 0
    assert list(table["tied"]) == list(table["difference"] <= table["difference_se"])
    assert json.loads(json.dumps(result.to_dict()))["methods"][0]["columns"][0] == "x0"
    assert result.plot().get_xlabel() == "held-out mse"


@pytest.mark.filterwarnings("ignore:Left out")
def test_held_out_rows_have_no_say_in_the_models():
    X, y = regression(60, 4)
    frame = pd.DataFrame(X, columns=[*"abc", "<d>"]).assign(kind=list("uvw") * 20, y=y)
    frame.loc[[1, 50], "a"] = np.nan
    frame.loc[[2, 51], "y"] = np.nan
    held_out = np.arange(60) >= 40
    spoilt = frame.copy()
    spoilt.loc[held_out, ["a", "y"]] *= 50
    masked, other = (riata.compare(rows, "y", test=held_out) for rows in (frame, spoilt))
    apart = riata.compare(frame[:40], "y", test=frame[40:])
    for method in METHODS:
        np.testing.assert_allclose(*(r.models[method].predict(frame) for r in (masked, other)))
    np.testing.assert_allclose(masked.table()["error"], apart.table()["error"])
    assert "19 held-out rows" in str(apart)
    assert "<d>" not in masked._repr_html_()


def test_nested_cross_validation_tunes_afresh_in_each_fold():
    X, y = regression(45, 5)
    folds, weights = np.arange(45) % 3, np.arange(45) % 4 + 1.0
    options = {"sample_weight": weights, "inner_cv": 4}
    nested = riata.compare(X, y, cv=folds, **options).table()["error"]
    each = [riata.compare(X, y, test=folds == k, **options).table()["error"] for k in range(3)]
    np.testing.assert_allclose(nested, np.bincount(folds, weights) @ each / weights.sum())


def test_repeats_average_over_dealings():
    X, y = regression(40, 3)
    errors = [riata.compare(X, y, methods=["ols"], seed=s).table()["error"] for s in (0, 1)]
    repeated = riata.compare(X, y, methods=["ols"], repeats=2).table()["error"]
    assert errors[0] != errors[1]
    np.testing.assert_allclose(repeated, np.mean(errors, axis=0))


def test_copies_within_a_group_add_no_certainty():
    X, y = regression(30, 4)
    folds, options = np.arange(30) % 3, {"methods": ["ols", "ridge"], "lambda2": 0.2}
    once = riata.compare(X, y, cv=folds, **options).table()
    rows = np.repeat(np.arange(30), 4)
    copied = riata.compare(X[rows], y[rows], cv=folds[rows], groups=rows, **options)
    np.testing.assert_allclose(copied.table()["se"], once["se"])


def test_one_held_out_group_separates_no_methods():
    X, y = regression(60, 5)
    groups = np.arange(60) // 20
    result = riata.compare(X, y, test=groups == 2, groups=groups, methods=["ols", "lasso"])
    assert np.isnan(result.table()["se"]).all()
    assert result.table()["difference"].max() > 0
    assert result.tied == ["ols", "lasso"]
    assert "no standard error" in repr(result)
    assert '"se": null' in json.dumps(result.to_dict(), allow_nan=False)
    assert len(result.plot().containers) == 1


def test_tuning_keeps_groups_together():
    rng, rows = np.random.default_rng(0), np.repeat(np.arange(20), 3)
    X, y = rng.normal(size=(20, 50))[rows], rng.normal(size=20)[rows]
    leaky, grouped = (riata.compare(X, y, methods=["ridge"], groups=g) for g in (None, rows))
    assert grouped.parameters["ridge"]["lambda2"] > 100 * leaky.parameters["ridge"]["lambda2"]


def test_fixed_parameters_are_used_and_the_rest_tuned():
    X, y = regression(50, 5)
    held_out = np.arange(50) > 34
    result = riata.compare(X, y, test=held_out, lambda2={"enet": 3}, fraction=0.5, size=2)
    assert result.parameters["enet"] == {"lambda2": 3, "fraction": 0.5}
    assert result.parameters["naive_enet"]["fraction"] == 0.5
    assert result.columns("subset") == ["x0", "x1"]
    for method in ("enet", "naive_enet"):
        knots = riata.lars_en(X[:35], y[:35], result.parameters[method]["lambda2"])
        expected = knots.at(fraction=0.5, corrected=method == "enet")
        np.testing.assert_allclose(result.models[method].coef, expected.coef)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_wide_data_skips_what_cannot_be_fitted(form):
    X, y = regression(60, 400)
    result = riata.compare(form(X), y, test=np.arange(60) >= 40, inner_cv=3)
    assert list(result.skipped) == ["ols", "subset"]
    assert "ols was skipped: it needs more training rows (40) than columns (400)" in str(result)
    assert "ridge" not in result.tied


@pytest.mark.parametrize("labels", [("no", "yes"), (1, 2), (False, True)])
def test_two_classes_are_scored_by_misclassification(labels):
    X, y = regression(80, 4)
    y = np.array(labels)[(y > 0).astype(int)]
    result = riata.compare(X[:50], y[:50], test=(X[50:], y[50:]), screen=3)
    wrong = [np.mean(model.predict(X[50:]) != y[50:]) for model in result.models.values()]
    np.testing.assert_allclose(result.table()["error"], wrong)
    assert max(wrong) < 0.35


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["forest"]}, "methods"),
        ({"lambda2": {"lasso": 1}}, "lambda2 belongs"),
        ({"fraction": 2}, "fraction"),
        ({"test": np.ones(20, bool)}, "both sides"),
        ({"test": np.arange(20)}, "True or False"),
        ({"test": np.ones(7, bool)}, "test"),
        ({"test": (np.ones((4, 3)), np.ones(5))}, "y_test"),
        ({"test": np.arange(20) > 9, "repeats": 2}, "repeats"),
        ({"inner_cv": 1}, "inner_cv"),
        ({"metric": "auc"}, "paired"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        riata.compare(*regression(20, 3), **options)

"""LARS-EN against the independent oracle."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from oracle import Problem

import riata
from riata.solver import lars


def regression(n, p, seed=0, correlation=0.6):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + correlation * rng.normal(size=(n, 1))
    y = X[:, :3] @ [2, -1, 0.5] + rng.normal(size=n)
    return X * rng.uniform(0.3, 5, p) + rng.normal(size=p), y + 3


def worst_kkt(knots, problem):
    """At every knot and half-way between, where a knot that was missed would show."""
    models = [knots.at(step=s, corrected=False) for s in np.arange(2 * len(knots) - 1) / 2]
    return max(problem.kkt(m.settings["l1"], m.intercept, m.coef) for m in models)


def assert_every_knot_is_an_event(knots):
    events = [a + b for a, b in zip(knots.entries, knots.exits, strict=True)]
    assert all(events[:-1])
    assert (np.diff(knots.l1) < 0).all()


@pytest.mark.parametrize("lambda2", [0, 0.01, 5])
@pytest.mark.parametrize("shape", [(60, 12), (15, 40), (20, 700)])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_whole_path_is_optimal(lambda2, shape, standardize, fit_intercept):
    X, y = regression(*shape)
    weights = np.random.default_rng(1).integers(0, 4, len(y)) if standardize else None
    options = {"standardize": standardize, "fit_intercept": fit_intercept}
    options |= {"lambda2": lambda2, "sample_weight": weights}
    knots = riata.lars_en(X, y, max_steps=130, **options)
    assert worst_kkt(knots, Problem(X, y, **options)) < 1e-10
    assert knots.kkt.max() < 1e-10
    assert knots.complete or len(knots) == 131
    assert_every_knot_is_an_event(knots)


@pytest.mark.parametrize("lambda2", [0, 0.5])
@pytest.mark.parametrize("positive", [False, True])
def test_ties_duplicates_and_rank_loss_on_zero_one_designs(lambda2, positive):
    rng = np.random.default_rng(2)
    for case in range(250):
        n, p = rng.integers(3, 9), rng.integers(2, 5 if case < 40 else 14)
        X, y = rng.integers(0, 2, (n, p)), rng.integers(0, 3, n)
        options = {"lambda2": lambda2, "standardize": bool(case % 2), "fit_intercept": case % 5 > 0}
        knots = riata.lars_en(X, y, corrected=False, positive=positive, **options)
        problem = Problem(X, y, lower=0 if positive else -np.inf, **options)
        assert knots.complete
        assert worst_kkt(knots, problem) < 1e-11
        assert_every_knot_is_an_event(knots)
        assert (np.abs(knots.coefs.data) > 1e-9).all()
        if case < 40:
            l1 = 0.3 * knots.l1[0]
            model = knots.at(l1=l1)
            expected = problem.fitted(*problem.solve(l1))
            np.testing.assert_allclose(model.predict(X), expected[:, 0], atol=1e-9)


@pytest.mark.parametrize("lambda2", [0, 0.1])
def test_ties_across_working_sets(lambda2):
    rng = np.random.default_rng(3)
    X, y = rng.integers(0, 2, (9, 1500), dtype=np.int8), rng.integers(0, 2, 9)
    knots = riata.lars_en(X, y, lambda2, max_steps=60)
    assert worst_kkt(knots, Problem(X, y, lambda2=lambda2)) < 1e-10
    assert_every_knot_is_an_event(knots)


def hard_cases():
    lines = Path(__file__).with_name("hard-cases.jsonl").read_text().splitlines()
    plain = {"family", "l1_ratio", "lambdas", "standardize", "fit_intercept", "sample_weight"}
    for case in map(json.loads, lines):
        options = case.get("options", {})
        lasso = options.get("family") == "gaussian" and options.get("l1_ratio") == 1
        if lasso and set(options) <= plain and "coef" in case and "X" in case:
            yield pytest.param(case, id=case["name"])


@pytest.mark.parametrize("case", list(hard_cases()))
def test_hard_cases(case):
    X, storage = np.array(case["X"]), case.get("storage", "float64")
    X = sp.csc_array(X) if storage.startswith("csc") else X.astype(storage)
    options = {k: v for k, v in case["options"].items() if k not in ("family", "l1_ratio")}
    (l1,) = options.pop("lambdas")
    model = riata.lars_en(X, case["y"], **options).at(l1=l1)
    np.testing.assert_allclose(model.coef, case["coef"], rtol=1e-6, atol=1e-12)
    assert model.intercept == pytest.approx(case["intercept"], rel=1e-6, abs=1e-9)


def test_tied_columns_enter_at_one_knot():
    X = np.array([[a, b, c] for a in (-1, 1) for b in (-1, 1) for c in (-1, 1)])
    knots = riata.lars_en(X, X @ [2, 2, 1])
    assert knots.entries == [[0, 1], [2], []]
    np.testing.assert_allclose(knots.l1, [2, 1, 0])


def test_diabetes_has_the_published_entries_and_exit(shared_data):
    knots = riata.lars_en(pd.read_csv(shared_data / "diabetes.csv"), "y")
    # Efron, Hastie, Johnstone and Tibshirani (2004) number the columns from 1.
    assert [j + 1 for entry in knots.entries for j in entry] == [3, 9, 4, 7, 2, 10, 5, 8, 6, 1, 7]
    assert [step for step, left in enumerate(knots.exits) if left] == [10]
    assert knots.table()["leaves"][10] == knots.data.names[6]


def test_ill_conditioned_columns_keep_their_digits():
    x = np.linspace(0, 1, 60)
    X = np.vander(x, 9, increasing=True)[:, 1:]
    y = np.sin(9 * x)
    exact = np.linalg.lstsq(X - X.mean(0), y - y.mean())[0]
    np.testing.assert_allclose(riata.lars_en(X, y).model(-1).coef, exact, rtol=1e-7)


def nearly_dependent(gap, n=60, p=8):
    X, y = regression(n, p)
    X[:, 5] = X[:, 0] + X[:, 1] + gap * np.random.default_rng(1).normal(size=n)
    X[:, 6] = X[:, 2] + gap * np.random.default_rng(2).normal(size=n)
    return X, y


@pytest.mark.parametrize("gap", [1e-6, 1e-7, 1e-8])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("standardize", [True, False])
def test_nearly_dependent_columns_end_at_least_squares(gap, form, standardize):
    X, y = nearly_dependent(gap)
    knots, exact = riata.lars_en(form(X), y, standardize=standardize), riata.ols(X, y).coef
    np.testing.assert_allclose(knots.model(-1).coef, exact, rtol=1e-5)
    assert worst_kkt(knots, Problem(X, y, lambda2=0, standardize=standardize)) < 1e-7
    assert_every_knot_is_an_event(knots)


def test_a_pull_of_a_trillionth_is_followed():
    X, y = nearly_dependent(1e-10)
    with pytest.warns(riata.AccuracyWarning):  # coefficients of 1e9 cannot meet the bound on kkt
        end = riata.lars_en(X, y).model(-1)
    np.testing.assert_allclose(end.predict(X), riata.ols(X, y).predict(X), atol=1e-4)


def test_fourteen_powers_end_at_least_squares_and_can_stop_on_the_way():
    x = np.linspace(0, 1, 100)
    X, y = np.vander(x, 15)[:, :-1], np.sin(9 * x)
    knots, exact = riata.lars_en(X, y), riata.ols(X, y).coef
    np.testing.assert_allclose(knots.model(-1).coef, exact, atol=1e-5 * abs(exact).max())
    assert worst_kkt(knots, Problem(X, y, lambda2=0)) < 1e-10
    half = knots.at(fraction=0.5)
    for stop in {"max_fraction": 0.5}, {"min_l1": half.settings["l1"]}:
        stopped = riata.lars_en(X, y, **stop)
        assert not stopped.complete
        np.testing.assert_allclose(stopped.at(fraction=0.5).coef, half.coef, rtol=1e-5)


def test_nearly_equal_rows_of_wide_data_are_told_apart():
    X, y = regression(20, 700)
    X[1] = X[0] + 1e-7 * np.random.default_rng(1).normal(size=700)
    np.testing.assert_allclose(riata.lars_en(X, y).model(-1).predict(X), y, atol=1e-6)


def test_a_path_that_runs_out_of_digits_says_so(monkeypatch):
    x = np.linspace(0, 1, 100)
    with pytest.warns(riata.AccuracyWarning, match="short of least squares"):
        riata.lars_en(np.vander(x, 21)[:, :-1], np.sin(9 * x))
    monkeypatch.setattr(lars, "_MOST_ROOT_COLUMNS", 5)
    with pytest.warns(riata.AccuracyWarning, match="short of least squares"):
        riata.lars_en(*nearly_dependent(1e-11))


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("shape", [(5, 12), (8, 30), (12, 12), (40, 10)])
def test_the_path_by_qr_copes_with_ties_and_dependent_columns(shape, positive, monkeypatch):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = rng.integers(2, size=shape), rng.integers(3, size=shape[0])
        X[:, 1], X[:, 2] = X[:, 0], 1 - X[:, 3]
        expected = riata.lars_en(X, y, positive=positive)
        with monkeypatch.context() as patch:
            patch.setattr(lars, "_SOUND_KKT", -1.0)
            knots = riata.lars_en(X, y, positive=positive)
        assert knots.complete
        assert knots.kkt.max() < 1e-10
        for l1 in expected.l1:
            fits = (path.at(l1=l1).predict(X) for path in (knots, expected))
            np.testing.assert_allclose(*fits, atol=1e-9)


@pytest.mark.parametrize("shape", [(200, 30), (40, 900)])
def test_sparse_equals_dense(shape):
    X = sp.random_array(shape, density=0.2, rng=0)
    y = X @ np.arange(shape[1]) % 7
    sparse, dense = (riata.lars_en(form, y, 0.1, max_steps=80) for form in (X, X.toarray()))
    np.testing.assert_allclose(sparse.coefs.toarray(), dense.coefs.toarray(), atol=1e-9)
    np.testing.assert_allclose(sparse.predict(X), dense.predict(X.toarray()), atol=1e-9)


def test_every_way_of_naming_a_point_agrees():
    X, y = regression(40, 8)
    knots = riata.lars_en(X, y, 0.3)
    model = knots.at(fraction=0.4)
    for name in ("step", "l1_norm", "lambda1", "l1"):
        np.testing.assert_allclose(knots.at(**{name: model.settings[name]}).coef, model.coef)
    naive = knots.at(fraction=0.4, corrected=False)
    assert np.abs(naive.coef) @ X.std(0) == pytest.approx(model.settings["l1_norm"])
    assert not knots.at(step=0).coef.any()
    assert not knots.at(lambda1=1e9).coef.any()
    np.testing.assert_array_equal(knots.at(l1_norm=1e9).coef, knots.model(-1).coef)
    np.testing.assert_allclose(knots.predict(X)[:, 3], knots.at(step=3).predict(X))


@pytest.mark.parametrize("shape", [(40, 12), (12, 40)])
@pytest.mark.parametrize(
    "options",
    [
        {"lambda2": 0},
        {"lambda2": 0.5},
        {"lambda2": 0.5, "positive": True},
        {"lambda2": 0.5, "screen": 9},
        {"lambda2": 0.5, "standardize": False, "fit_intercept": False},
    ],
)
def test_stopping_changes_neither_knots_nor_fractions(shape, options):
    X, y = regression(*shape)
    whole = riata.lars_en(X, y, **options)
    stopped = riata.lars_en(X, y, max_steps=2, **options)
    assert not stopped.complete
    np.testing.assert_allclose(stopped.fractions, whole.fractions[:3], rtol=1e-9)
    np.testing.assert_allclose(stopped.coefs.toarray(), whole.coefs.toarray()[:3], rtol=1e-9)
    with pytest.raises(ValueError, match="let it run further"):
        stopped.at(fraction=1)


def test_the_other_stops():
    X, y = regression(30, 50)
    whole = riata.lars_en(X, y, 0.1)
    assert len(riata.lars_en(X, y, 0.1, max_features=7)) == np.argmax(whole.sizes > 7)
    assert len(riata.lars_en(X, y, 0.1, max_fraction=0.5)) == np.argmax(whole.fractions > 0.5) + 1
    l1 = whole.l1[0] / 7
    stopped = riata.lars_en(X, y, 0.1, min_l1=l1)
    assert stopped.l1[-1] == l1
    np.testing.assert_allclose(stopped.model(-1).coef, whole.at(l1=l1).coef)
    assert not riata.lars_en(X, y, min_l1=1e3).at(l1=1e3).coef.any()


@pytest.mark.parametrize("shape", [(80, 20), (30, 600)])
def test_screening_keeps_the_largest_t_statistics(shape):
    from scipy.stats import ttest_ind

    X, y = regression(*shape)
    second = y > np.median(y)
    top = np.sort(np.argsort(-np.abs(ttest_ind(X[second], X[~second]).statistic))[:10])
    screened = riata.lars_en(X, second, 0.1, screen=10).coefs.toarray()
    np.testing.assert_allclose(
        screened[:, top], riata.lars_en(X[:, top], second, 0.1).coefs.toarray()
    )
    assert not np.delete(screened, top, axis=1).any()


def test_two_classes_are_cut_at_one_half():
    X, y = regression(50, 5)
    labels = np.where(y > 3, "high", "low")
    model = riata.lars_en(X, labels, 0.1).at(step=2)
    fitted = riata.lars_en(X, labels == "low", 0.1).at(step=2).predict(X)
    assert list(model.predict(X)) == list(np.where(fitted > 0.5, "low", "high"))


def test_nothing_to_explain_gives_the_null_model():
    X, y = regression(10, 3)
    for knots in (riata.lars_en(X, np.full(10, 2.5)), riata.lars_en(np.ones((10, 3)), y)):
        assert len(knots) == 1
        assert not knots.at(fraction=0.5).coef.any()
        assert knots.at(fraction=0.5).intercept == pytest.approx(knots.data.y.mean())


def test_a_table_is_fitted_shown_and_saved(tmp_path):
    X, y = regression(60, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "<c>"]).assign(kind=list("uvw") * 20, y=y)
    frame.loc[3, "a"] = np.nan
    knots = riata.lars_en(frame, "y")
    assert knots.table()["enters"][0] == "a"
    assert "<c>" not in knots._repr_html_()
    assert "fraction" in knots.plot().get_xlabel()
    knots.at(step=3).save(tmp_path / "model.json")
    loaded = riata.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict(frame), knots.predict(frame)[:, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: riata.lars_en(X, y, -1), "lambda2"),
        (lambda X, y: riata.lars_en(X, y, max_steps=-1), "max_steps"),
        (lambda X, y: riata.lars_en(X, y, screen=0), "screen"),
        (lambda X, y: riata.lars_en(X, y, 1, corrected=True, standardize=False), "standardize"),
        (lambda X, y: riata.lars_en(np.where(X > 4, np.nan, X), y), "row"),
        (lambda X, y: riata.lars_en(X, y, classify=True), "classes"),
        (lambda X, y: riata.lars_en(X, y).at(), "exactly one"),
        (lambda X, y: riata.lars_en(X, y).at(step=1, fraction=1), "exactly one"),
        (lambda X, y: riata.lars_en(X, y).at(fraction=1.1), "between 0 and 1"),
        (lambda X, y: riata.lars_en(X, y).at(step=99), "ends at"),
        (lambda X, y: riata.lars_en(np.tile(X, 3000), y, 1), "max_steps"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(*regression(20, 4))

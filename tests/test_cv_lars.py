"""Cross-validated LARS-EN against the same folds fitted one by one."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import riata


def regression(n, p, seed=0, strong=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X * rng.uniform(0.5, 3, p) + 1, X[:, :strong].sum(axis=1) + rng.normal(size=n)


def by_hand(X, y, splits, by, points, weights, **options):
    scores = []
    for train, test in splits:
        rows = X.iloc if isinstance(X, pd.DataFrame) else X
        knots = riata.lars_en(rows[train], y[train], sample_weight=weights[train], **options)
        last = len(knots) - 1 if by == "step" else 1
        fitted = np.array([knots.at(**{by: min(at, last)}).predict(rows[test]) for at in points])
        scores.append((fitted - y[test]) ** 2 @ weights[test] / weights[test].sum())
    return np.array(scores)


def with_gaps_and_levels(X):
    frame = pd.DataFrame(X).add_prefix("c").assign(kind=["rare", *"uvwuv" * len(X)][: len(X)])
    frame.iloc[[2, 9, 10], 0] = np.nan
    return frame


@pytest.mark.filterwarnings("ignore:Not seen in training")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, with_gaps_and_levels])
@pytest.mark.parametrize("shape", [(60, 6), (24, 40)])
@pytest.mark.parametrize(
    ("by", "options"),
    [
        ("fraction", {"lambda2": 0.5}),
        ("fraction", {"lambda2": 0.5, "max_steps": 4, "corrected": False}),
        ("step", {"lambda2": 0.1, "screen": 4}),
    ],
)
@pytest.mark.parametrize("partition", [True, False])
def test_scores_are_those_of_separate_fits(form, shape, by, options, partition):
    X, y = regression(*shape)
    X, rows, weights = form(X), np.arange(len(y)), np.arange(len(y)) % 4 * 1.0
    splits = [(rows[rows % 3 != k], rows[rows % 3 == k]) for k in range(3 if partition else 2)]
    cv = riata.cv_lars(X, y, by=by, cv=splits, sample_weight=weights, **options)
    points = np.linspace(0, len(cv.grid) - 1, 4).astype(int)
    scores = by_hand(X, y, splits, by, cv.grid[points], weights, **options)
    shares = np.array([weights[test].sum() for _, test in splits])
    np.testing.assert_allclose(cv.mean[points], shares @ scores / shares.sum(), rtol=1e-8)
    best = cv.best()
    again = riata.lars_en(X, y, sample_weight=weights, **options).at(**{by: best.settings[by]})
    np.testing.assert_allclose(best.coef, again.coef, atol=1e-10)


def test_rules_tables_and_out_of_fold_predictions():
    X, y = regression(80, 8)
    cv = riata.cv_lars(X, y)
    assert cv.by == "fraction"
    assert list(cv.mixtures()["lambda2"]) == [0, 0.01, 0.1, 1, 10, 100]
    assert cv.best().settings["fraction"] == cv.grid[cv.mean.argmin()]
    assert cv.best("1se").settings["fraction"] < cv.best().settings["fraction"]
    assert cv.best("1se").coef[:3].all()
    assert np.mean((cv.out_of_fold() - y) ** 2) == pytest.approx(cv.mean.min())
    assert len(cv.table()) == 6 * 101
    assert cv.table()["size"][cv.mean.argmin()] == cv.best().size
    assert cv.plot().get_xlabel() == "fraction"
    assert "fraction" in repr(cv)


def test_steps_are_used_where_fractions_would_not_resolve_the_path():
    x = np.linspace(0, 1, 80)
    y = x + np.random.default_rng(0).normal(size=80)
    assert riata.cv_lars(np.vander(x, 8)[:, :-1], y, 0).by == "step"


@pytest.mark.parametrize("by", ["step", "fraction"])
def test_the_steps_are_extended_while_the_error_falls(by):
    X, y = regression(700, 720, strong=250)
    cv = riata.cv_lars(X, y, 0, cv=3, by=by)
    assert cv.best().settings["step"] > 250
    assert riata.cv_lars(X, y, 0, cv=3, max_steps=50).grid[-1] == 50


def test_screening_inside_the_folds_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(60, 3000)), np.array(["ill", "well"] * 30)
    honest = riata.cv_lars(X, labels, 0.1, screen=20)
    leaked = riata.cv_lars(
        X[:, riata.lars_en(X, labels, 0.1, screen=20).model(-1).coef != 0], labels, 0.1
    )
    assert honest.metric.name == "misclassification"
    assert leaked.mean[-1] < 0.15
    assert honest.mean[-1] > 0.35
    assert set(honest.best().predict(X)) <= {"ill", "well"}


def test_threads_do_not_change_the_answer():
    X, y = regression(40, 3000)
    one, two = (riata.cv_lars(X, y, [0, 1], max_steps=20, cv=14, n_jobs=jobs) for jobs in (1, 2))
    np.testing.assert_allclose(one.table()["mean"], two.table()["mean"], rtol=1e-10)


@pytest.mark.parametrize("bad", [{"by": "norm"}, {"lambda2": []}, {"lambda2": [1, -1]}])
def test_bad_input_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        riata.cv_lars(*regression(20, 3), **bad)

"""The relaxed lasso, beside refits in plain NumPy and beside glmnet."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from glmnet.references import folds_of, generated
from numpy.testing import assert_allclose
from oracle import Problem, cv_summary, mean, solutions
from problems import FAMILIES, TALL, WIDE, assert_close, coefs_of, make
from scipy.optimize import linprog, lsq_linear

import riata

GLMNET = json.loads((Path(__file__).parent / "glmnet" / "relaxed.json").read_text())


def refit(X, y, options, intercept, coef):
    """Newton's method with least-norm steps, from 0, on the coefficients that are not 0."""
    problem = Problem(X, y, **options)
    theta, Z = np.zeros_like(problem.to_theta(intercept, coef)), problem.Z
    free = np.c_[np.full(len(theta), problem.fit_intercept), np.atleast_2d(coef) != 0].ravel()
    for _ in range(25):
        mu = mean(problem.family, Z @ theta.T + problem.offset)
        D = (
            np.eye(len(theta))
            * (1 if problem.family == "gaussian" else mu[:, None])
            * np.ones((len(Z), 1, 1))
        )
        if problem.family in ("binomial", "multinomial"):
            D = D - mu[:, None] * mu[:, :, None]
        H = np.einsum("i,icd,ij,ik->cjdk", problem.w, D, Z, Z).reshape(len(free), -1)
        scores = ((problem.y - mu).T * problem.w @ Z).ravel()
        theta.ravel()[free] += np.linalg.pinv(H[free][:, free], 1e-11) @ scores[free]
    intercept, coef = problem.from_theta(theta)
    return intercept - (intercept.mean() if len(theta) > 1 else 0), coef


def blends(X, y, options, lambdas, gamma):
    pairs = []
    for _, *lasso in solutions(riata.fit_path(X, y, lambdas=lambdas, **options)):
        both = zip(lasso, refit(X, y, options, *lasso), strict=True)
        pairs.append([gamma * own + (1 - gamma) * other for own, other in both])
    return pairs


@pytest.mark.parametrize("extras", [False, True], ids=["plain", "weights-offset-mixture"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_fold_selects_and_refits_by_itself(family, extras):
    X, y = make((120, 6), family)
    rng, by_row = np.random.default_rng(1), {}
    if extras:
        offset = 0.3 * rng.standard_normal((120, 3) if family == "multinomial" else 120)
        by_row = {"sample_weight": rng.integers(0, 4, 120) * 1.0, "offset": offset}
    options = {"family": family, "l1_ratio": 0.6 if extras else 1.0}
    cv = riata.cv_relaxed(X, y, gamma=0.3, cv=3, n_lambdas=6, **options, **by_row)
    lambdas, weights = cv.path.lambdas, by_row.get("sample_weight", np.ones(120))
    assert len(lambdas) == 6
    for (_, *ours), expected in zip(
        solutions(cv.path), blends(X, y, options | by_row, lambdas, 0.3), strict=True
    ):
        assert_close(ours[1], expected[1])
        assert_close(ours[0], expected[0])
    eta, losses, totals = np.empty((6, *cv.path.data.y.shape)), [], []
    for train, test in cv.folds.splits():
        own = options | {name: values[train] for name, values in by_row.items()}
        for point, (intercept, coef) in enumerate(blends(X[train], y[train], own, lambdas, 0.3)):
            eta[point, test] = X[test] @ coef.T + intercept + (offset[test] if extras else 0)
        losses.append(cv.metric.score(cv.path.data.y[test], eta[:, test], weights[test]))
        totals.append(weights[test].sum())
    assert_allclose([cv.mean, cv.se], cv_summary(np.array(losses), np.array(totals)), rtol=1e-5)
    assert_close(mean(family, cv.out_of_fold()), mean(family, eta[cv.winner.index_min]))


def capped_deviance(cv, curve):
    """glmnet keeps held-out probabilities above 1e-5."""
    data, total = curve.path.data, 0
    for fits, (_, rows) in zip(curve.fold_fits, cv.folds.splits(), strict=True):
        losses = cv.metric.losses(data.y[rows], fits.predictors(data.X, rows)[:, 0])
        total += losses.clip(-2 * np.log1p(-1e-5), -2 * np.log(1e-5)) @ data.weights[rows]
    return total / data.weights.sum()


@pytest.mark.parametrize("name", GLMNET)
def test_it_agrees_with_glmnet(name):
    X, y, options = generated(name)
    theirs = GLMNET[name]
    cv = riata.cv_relaxed(X, y, lambdas=theirs["lambdas"], cv=folds_of(y), **options)
    # One fold's classes are separated at the last lambda, where glmnet gives what it had reached.
    count = 5 if name == "binomial" else 6
    for curve, expected in zip(cv.curves, theirs["mean"], strict=True):
        ours = capped_deviance(cv, curve) if name == "binomial" else curve.mean
        assert_allclose(ours, expected[: 6 if curve is cv.curves[-1] else count], rtol=1e-5)
    assert_close(coefs_of(cv.curves[0].path), theirs["refits"][:count])
    assert_allclose([cv.lambda_min, cv.gamma_min], theirs["min"])
    assert_allclose([cv.lambda_1se, cv.gamma_1se], theirs["one_se"])


def test_gamma_1_is_the_plain_path_and_the_rules_look_at_every_gamma():
    X, y = make(WIDE, seed=3)
    cv, plain = riata.cv_relaxed(X, y, cv=5), riata.cv_path(X, y, cv=5)
    assert_allclose(cv.curves[-1].mean, plain.mean)
    table = cv.table().to_pandas()
    best = table.loc[table["mean"].idxmin()]
    close = table[table["mean"] <= best["mean"] + best["se"]]
    for rule, row in ("min", best), ("1se", close.sort_values(["lambda", "gamma"]).iloc[-1]):
        model = cv.best(rule)
        assert model.method == "relaxed lasso"
        assert (model.settings["lambda"], model.settings["gamma"]) == (row["lambda"], row["gamma"])
        assert model.statistics["cv_error"] == row["mean"]
    assert_close(cv.path.at(cv.lambda_min).coef, cv.best().coef)


def separates(X, y):
    margins = (2 * y - 1)[:, None] * np.c_[np.ones(len(y)), X]
    return linprog(-margins.sum(0), -margins, np.zeros(len(y)), bounds=(-1, 1)).fun < -1e-6


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("shape", "kind"), [((40, 60), "normal"), ((60, 12), "counts")])
def test_blends_end_just_where_the_classes_are_separated(shape, kind, seed):
    X, y = make(shape, "binomial", kind, seed)
    cv = riata.cv_relaxed(X, y, family="binomial", gamma=[0, 1], cv=3, n_lambdas=20)
    lambdas, ends = cv.curves[-1].path.lambdas, []
    for rows in [np.arange(len(y)), *(train for train, _ in cv.folds.splits())]:
        coefs = coefs_of(riata.fit_path(X[rows], y[rows], "binomial", lambdas=lambdas))
        ends.append(
            next(
                (k for k, b in enumerate(coefs) if separates(X[rows][:, b != 0], y[rows])),
                len(lambdas),
            )
        )
    assert [len(curve.path) for curve in cv.curves] == [
        end for end in (min(ends), len(lambdas)) if end
    ]


def test_no_refit_has_as_many_columns_as_rows():
    X, y = make(WIDE)
    cv = riata.cv_relaxed(X, y, l1_ratio=0.1, cv=5)
    relaxed, plain = cv.curves[0], cv.curves[-1]
    largest = np.max([fits.sizes for fits in plain.fold_fits], axis=0)
    assert len(relaxed.path) == np.argmax(largest >= 20) > 0
    with pytest.raises(ValueError, match="no unpenalised refit"):
        relaxed.path.at(plain.path.lambdas[-1])
    with pytest.raises(ValueError, match="no unpenalised refit"):
        riata.cv_relaxed(X, y, l1_ratio=0, gamma=0)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["copies", "dummies"])
def test_dependent_columns_share_their_effect(kind, family):
    X, y = make((200, 6), family, kind)
    options = {"family": family, "l1_ratio": 0.2}
    cv = riata.cv_relaxed(X, y, gamma=0, cv=3, n_lambdas=5, **options)
    assert len(cv.path) == 5
    assert_close(coefs_of(cv.path), [b for _, b in blends(X, y, options, cv.path.lambdas, 0)])


def test_refits_keep_to_the_bounds():
    X, y = make()
    options = {"lower": -0.5, "upper": 0.4, "fit_intercept": False, "standardize": False}
    cv = riata.cv_relaxed(X, y, gamma=[0, 1], n_lambdas=10, **options)
    refits, lasso = (coefs_of(curve.path) for curve in cv.curves)
    assert (refits.min(), refits.max()) == (-0.5, 0.4)
    for ours, kept in zip(refits[1:], lasso[1:] != 0, strict=True):
        assert_close(ours[kept], lsq_linear(X[:, kept], y, (-0.5, 0.4), method="bvls").x)
        assert not ours[~kept].any()


@pytest.mark.parametrize("family", FAMILIES)
def test_sparse_equals_dense(family):
    X, y = make((300, 8), family, "counts")
    dense, sparse = (
        riata.cv_relaxed(Z, y, family=family, cv=3, n_lambdas=8) for Z in (X, sp.csr_array(X))
    )
    assert_allclose(sparse.table()["mean"], dense.table()["mean"], rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("partition", [True, False])
def test_tables_are_encoded_inside_each_split(family, partition):
    X, y = make(TALL, family)
    X[::7, 0] = np.nan
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=np.array(list("abc"))[np.arange(80) % 3])
    rows = np.arange(80)
    splits = [
        (rows[:40], rows[40:]),
        (rows[40:], rows[:40]) if partition else (rows[:60], rows[60:]),
    ]
    options = {"family": family, "gamma": 0.5, "lambdas": [0.05], "l1_ratio": 0.5}
    cv = riata.cv_relaxed(frame, y, cv=splits, **options)
    for (train, test), score in zip(splits, cv.winner.fold_scores, strict=True):
        path = riata.cv_relaxed(frame.iloc[train], y[train], cv=10, **options).path
        assert_allclose(
            score, cv.metric.score(y[test], path.decision_function(frame.iloc[test]).T), 1e-5
        )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"gamma": 1.5}, ValueError, "gamma must be between"),
        ({"gamma": []}, ValueError, "gamma is an empty"),
        ({"cv": "alo"}, ValueError, "needs folds"),
        ({"corrected": True}, ValueError, "corrected"),
        ({"alpha": 1}, TypeError, "cv_relaxed.*alpha"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        riata.cv_relaxed(*make(), **options)

"""Information criteria, the grouping effect, selection frequencies, and bias and variance."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import riata


def regression(n, p, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    return X, X[:, :3] @ [3.0, -2.0, 2.0] + noise * rng.normal(size=n)


def divergence(fit, y, step=1e-5):
    """Stein's degrees of freedom: how far each fitted mean follows its own response."""
    nudges = step * np.eye(y.size).reshape(y.size, *y.shape)
    changes = [(fit(y + nudge) - fit(y - nudge)).reshape(y.size, -1) for nudge in nudges]
    return sum(change[place] for place, change in enumerate(changes)) / (2 * step)


@pytest.mark.parametrize("shape", [(30, 6), (15, 40)])
@pytest.mark.parametrize(
    "options",
    [
        {"lambda2": 0.0},
        {"lambda2": 0.5},
        {"lambda2": 0.5, "corrected": True},
        {"lambda2": 0.5, "standardize": False, "fit_intercept": False},
        {"lambda2": 0.5, "penalty_factor": {0: 0, 1: 2.5}, "upper": {2: 0.3}},
        {"l1_ratio": 0.0, "standardize": False},
    ],
    ids=str,
)
def test_degrees_of_freedom_are_the_divergence_of_the_fit(shape, options):
    X, y = regression(*shape)
    X = X * np.linspace(0.5, 2, shape[1]) + 1
    weights = np.arange(shape[0]) % 4

    def fit(y):
        given = {"lambdas": [50, 0.5, 0.05], "sample_weight": weights, "tol": 1e-12}
        return riata.fit_path(X, y, **given, **options)

    expected = divergence(lambda y: fit(y).predict(X), y)
    assert np.allclose(riata.information_criteria(fit(y), sigma=1).df, expected, atol=1e-3)


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_degrees_of_freedom_of_other_families(family, l1_ratio):
    X, y = regression(24, 4, noise=4)
    y = np.digitize(y, [0] if family == "binomial" else [-2, 2])
    path = riata.fit_path(X, y, family, l1_ratio, lambdas=[0.1, 0.02])
    found = riata.information_criteria(path)
    Z = np.column_stack([np.ones(24), X / X.std(axis=0)])
    for index in range(2):
        model = path.model(index)
        if family == "poisson":
            means = model.predict(X)
            curvatures = means[:, None, None]
            deviance = 2 * (special.xlogy(y, y / means) - y + means).sum()
        else:
            chances = model.predict_proba(X)
            curvatures = np.array([np.diag(row) - np.outer(row, row) for row in chances])
            curvatures = curvatures[:, 1:, 1:] if family == "binomial" else curvatures
            deviance = -2 * np.log(chances[np.arange(24), y]).sum()
        moving = np.insert(np.atleast_2d(model.coef) != 0, 0, True, axis=1)
        hessian = sum(map(np.kron, curvatures, Z[:, :, None] * Z[:, None])) / 24
        ridge = np.diag(np.tile([0, 1, 1, 1, 1], len(moving)) * path.l2[index])
        active = np.ix_(moving.ravel(), moving.ravel())
        trace = np.trace(np.linalg.pinv((hessian + ridge)[active], 1e-10) @ hessian[active])
        assert found.df[index] == pytest.approx(trace)
        assert found.deviance[index] == pytest.approx(deviance)


@pytest.mark.parametrize("form", [np.array, sparse.csc_array])
def test_criteria_use_the_full_least_squares_variance(form):
    X, y = regression(80, 8)
    weights, offset = 1.0 + np.arange(80) % 3, X[:, 5] ** 2
    path = riata.fit_path(form(X), y, sample_weight=weights, offset=offset)
    found = riata.information_criteria(path)
    sigma = riata.ols(X, y, sample_weight=weights, offset=offset).sigma
    fit = weights @ (y[:, None] - path.predict(X, offset)) ** 2 / sigma**2
    assert found.sigma == pytest.approx(sigma)
    assert np.allclose(found.aic, fit + 2 * (path.sizes + 1))
    assert np.allclose(found.bic, fit + np.log(80) * (path.sizes + 1))
    assert np.allclose((found.ebic - found.bic)[path.sizes == 3], 2 * np.log(56))
    assert np.array_equal(found.best("aic").coef, path.model(found.aic.argmin()).coef)
    assert found.plot().get_ylabel() == "BIC"
    assert "ebic" in repr(found)


@pytest.mark.parametrize("lambda2", [0.0, 0.3])
def test_knots_are_scored_like_the_same_points_of_a_path(lambda2):
    X, y = regression(60, 10)
    knots = riata.lars_en(X, y, lambda2=lambda2)
    path = riata.fit_path(
        X, y, lambda2=lambda2, lambdas=knots.l1 * (1 + 1e-7), corrected=True, tol=1e-11
    )
    by_knots, by_path = map(riata.information_criteria, (knots, path))
    assert np.allclose(by_knots.bic, by_path.bic, atol=1e-3)
    assert by_knots.best("ebic").coef[:3].all()


def test_batches_give_the_same_criteria():
    X, y = regression(90, 5)
    batches = [(X[at : at + 40], y[at : at + 40]) for at in range(0, 90, 40)]
    whole, streamed = (riata.fit_path(*given, l1_ratio=0.5) for given in ((X, y), (batches,)))
    assert np.allclose(*(riata.information_criteria(path).bic for path in (whole, streamed)))


def test_pure_noise_on_wide_data_selects_almost_nothing_but_signal_is_found():
    sizes = []
    for seed in range(10):
        X, y = regression(50, 500, seed)
        noise = np.random.default_rng(100 + seed).normal(size=50)
        found = riata.information_criteria(riata.fit_path(X, noise))
        sizes.append([found.best(name).size for name in ("aic", "bic", "ebic")])
    assert (np.mean(sizes, axis=0) <= [3, 0.5, 0]).all()
    found = riata.information_criteria(riata.fit_path(X, y))
    assert found.best("ebic").coef[:3].all()
    assert found.best("bic").size < 12


@pytest.mark.parametrize("shape", [(30, 300), (50, 500), (100, 60)])
@pytest.mark.parametrize("kind", ["cross-validated", "given", "classes"])
def test_aic_keeps_almost_no_noise_on_wide_data(shape, kind):
    sizes = []
    for seed in range(30):
        X = regression(*shape, seed)[0]
        noise = np.random.default_rng(100 + seed).normal(size=len(X))
        y, family = (noise > 0, "binomial") if kind == "classes" else (noise, "gaussian")
        path = riata.fit_path(X, y, family=family)
        found = riata.information_criteria(path, sigma=1.0 if kind == "given" else None)
        sizes.append(found.best("aic").size)
    # The check for noise is a statistical test, so it errs now and then.
    assert np.count_nonzero(np.array(sizes) > 3) <= 2
    assert np.median(sizes) == 0
    assert kind == "classes" or np.mean(sizes) < 1


def test_aic_takes_its_own_minimum_on_wide_data_with_signal_and_for_ridge():
    X, y = regression(50, 500)
    noise = np.random.default_rng(100).normal(size=50)
    for path in riata.fit_path(X, y), riata.fit_path(X, noise, l1_ratio=0):
        found = riata.information_criteria(path)
        assert not found.looks_like_noise
        assert found.index("aic") == found.aic.argmin()
    forced = riata.fit_path(X, y, penalty_factor=np.arange(500) > 2)
    assert riata.information_criteria(forced).looks_like_noise


def test_criteria_refuse_what_they_cannot_use():
    path = riata.fit_path(*regression(20, 3))
    with pytest.raises(ValueError, match="sigma must be above 0"):
        riata.information_criteria(path, sigma=0)
    with pytest.raises(ValueError, match="criterion must be"):
        riata.information_criteria(path).best("cp")
    with pytest.raises(TypeError, match="path must come from"):
        riata.information_criteria(path.model(0))
    flat = riata.fit_path(regression(20, 3)[0], np.ones(20))
    assert riata.information_criteria(flat).best().size == 0


def grouped(seed=0, n=60):
    """Three groups of three nearly equal columns, some negated or rescaled, and five of noise."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(n, 3))
    X = np.column_stack(
        [hidden.repeat(3, axis=1) + 0.1 * rng.normal(size=(n, 9)), rng.normal(size=(n, 5))]
    )
    X[:, 1] *= -40
    return X, hidden @ [2.0, 5.0, 0.0] + rng.normal(size=n)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_groups_show_which_members_were_kept(form):
    X, y = grouped()
    model = riata.fit_path(X, y, lambdas=[0.8]).model(0)
    groups = riata.correlated_groups(model, form(X), y)
    table, pairs = groups.table(), groups.pairs()
    assert len(groups) == 2
    assert sorted(table["column"][table["group"] == 1]) == ["x3", "x4", "x5"]
    assert sorted(table["column"][table["group"] == 2]) == ["x0", "x1", "x2"]
    assert table["kept"].sum() == model.size < 6
    for pair in pairs.rows():
        first, second = (X[:, int(pair[end][1:])] for end in ("first", "second"))
        assert pair["correlation"] == pytest.approx(np.corrcoef(first, second)[0, 1])
    assert np.isinf(pairs["bound"]).all()
    assert len(riata.correlated_groups(riata.Model(0, np.zeros(14)), X)) == 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options", [{"lambda2": 5.0}, {"lambda2": 5.0, "corrected": True}, {"l1_ratio": 0.1}], ids=str
)
def test_every_gap_is_within_the_bound_of_the_theorem(seed, options):
    X, y = grouped(seed)
    weights = np.arange(60) % 3
    path = riata.fit_path(X, y, sample_weight=weights, n_lambdas=6, **options)
    spread = y.repeat(weights).std()
    for index in range(1, 6):
        groups = riata.correlated_groups(
            path.model(index), X, y, sample_weight=weights, threshold=0.1
        )
        pairs, l2 = groups.pairs(), path.l2[index]
        bound = spread * np.sqrt(2 * (1 - abs(pairs["correlation"]))) / l2
        assert len(pairs) > 5
        assert np.allclose(pairs["bound"], bound * (1 + l2 * path.options.corrected))
        assert (pairs["gap"] <= pairs["bound"]).all()


def test_identical_columns_share_a_coefficient_along_the_whole_path():
    X, y = regression(30, 5)
    X = np.column_stack([X, X[:, 0]])
    path = riata.fit_path(X, y, lambda2=0.01, n_lambdas=20)
    for index in range(1, 20):
        (pair,) = riata.correlated_groups(path.model(index), path.data, threshold=1).pairs().rows()
        assert {pair["first"], pair["second"]} == {"x0", "x5"}
        assert pair["gap"] < min(1e-5, pair["bound"])


@pytest.mark.parametrize(
    "options", [{"standardize": False}, {"penalty_factor": {0: 3}}, {"upper": 0.5}], ids=str
)
def test_no_bound_is_given_where_the_theorem_does_not_hold(options):
    X, y = grouped()
    model = riata.fit_path(X, y, lambda2=1.0, lambdas=[0.1], **options).model(0)
    bounds = riata.correlated_groups(model, X, y).pairs()["bound"]
    assert len(bounds)
    assert np.isnan(bounds).all()


def test_no_bound_is_given_when_screening_may_have_parted_a_pair():
    X, y = grouped()
    model = riata.lars_en(X, y, 1.0, screen=1).at(fraction=1)
    bounds = riata.correlated_groups(model, X, y).pairs()["bound"]
    assert len(bounds)
    assert np.isnan(bounds).all()


@pytest.mark.filterwarnings("ignore::riata.DataWarning")
def test_groups_of_a_table_do_not_pair_a_column_with_itself():
    X, y = grouped()
    frame = pd.DataFrame({"a": X[:, 3], "b": X[:, 4], "sign": np.where(X[:, 0] > 0, "+", "-")})
    frame["y"] = [np.nan, *y[1:]]
    model = riata.fit_path(frame, "y", l1_ratio=0.5).at(0.1)
    (pair,) = riata.correlated_groups(model, frame, "y").pairs().rows()
    assert model.size == 4
    assert {pair["first"], pair["second"]} == {"a", "b"}
    assert pair["gap"] < pair["bound"] < np.inf


def test_true_columns_are_selected_often_and_noise_seldom():
    X, y = regression(100, 30)
    found = riata.selection_frequencies(X, y, lam=0.4, n_subsamples=30, n_jobs=1)
    assert found.frequencies[:3].tolist() == [1, 1, 1]
    assert 0 < found.frequencies[3:].mean() < 0.1
    assert found.table()["column"][:3].tolist() == ["x0", "x1", "x2"]
    assert "subsamples" in found.plot().get_xlabel()
    padded = np.vstack([X, 50 * X]), np.append(y, -y)
    again = riata.selection_frequencies(
        *padded, lam=0.4, n_subsamples=30, n_jobs=2, sample_weight=np.arange(200) < 100
    )
    assert np.array_equal(again.frequencies, found.frequencies)


def test_the_elastic_net_selects_a_group_more_steadily_than_the_lasso():
    X, y = grouped()
    lasso, net = (
        riata.selection_frequencies(X, y, lam=0.5, n_subsamples=30, lambda2=l2).frequencies[:6]
        for l2 in (0.0, 1.0)
    )
    assert lasso.min() < 0.6 < 0.9 < net.min()


def test_frequencies_choose_lambda_by_cv_and_keep_rare_classes():
    X, y = regression(40, 5)
    labels = np.where(y >= np.sort(y)[-3], "rare", "usual")
    found = riata.selection_frequencies(X, labels, "binomial", n_subsamples=20)
    assert found.lam == riata.cv_path(X, labels, "binomial").lambda_min
    with pytest.raises(ValueError, match="fraction"):
        riata.selection_frequencies(X, y, fraction=1)


def test_bias_and_variance_match_the_closed_forms_of_ridge_and_least_squares():
    X, test, coef = regression(40, 5)[0], regression(30, 5, 1)[0], np.array([3, -2, 1, 0, 0.5])
    found = riata.bias_variance(
        X,
        coef,
        2.0,
        intercept=7,
        X_test=test,
        lambdas=[3, 0.3, 0],
        l1_ratio=0,
        standardize=False,
        n_draws=800,
    )
    centred, new = X - X.mean(axis=0), test - X.mean(axis=0)
    for index, l2 in enumerate(found.lambdas):
        smoother = 1 / 40 + new @ np.linalg.solve(
            centred.T @ centred + 40 * l2 * np.eye(5), centred.T
        )
        bias2 = np.mean((smoother @ X @ coef - test @ coef) ** 2)
        assert found.bias2[index] == pytest.approx(bias2, rel=0.05, abs=2e-3)
        assert found.variance[index] == pytest.approx(4 * np.mean((smoother**2).sum(axis=1)), 0.1)
    assert found.noise == 4
    assert found.plot().get_xlabel() == "lambda"


def test_the_parts_add_up_to_the_error_on_new_responses():
    X, coef, rng = (
        regression(30, 8)[0],
        np.array([2.0, 1, 0, 0, 0, 0, 0, 0]),
        np.random.default_rng(5),
    )
    found = riata.bias_variance(X, coef, 1.5, lambdas=[1, 0.2, 0], n_draws=300, n_jobs=2)
    draws = X @ coef + 1.5 * rng.normal(size=(300, 2, 30))
    errors = [
        (riata.fit_path(X, y, lambdas=found.lambdas).predict(X).T - new) ** 2 for y, new in draws
    ]
    assert np.allclose(found.error, np.mean(errors, axis=(0, 2)), rtol=0.05)
    assert found.variance[-1] == pytest.approx(1.5**2 * 9 / 30, rel=0.1)  # sigma^2 (p + 1) / n
    assert found.error.argmin() == 1
    one, two = (riata.bias_variance(X, {0: 2}, 1, n_draws=9, n_jobs=jobs) for jobs in (1, 2))
    assert np.array_equal(one.error, two.error)

import csv
import json
import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import stats

import riata

NIST = ["filip", "longley", "noint1", "noint2", "norris", "pontius"]
NIST += [f"wampler{number}" for number in range(1, 6)]


def problem(n=60, p=4, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) * rng.uniform(0.5, 5, p) + 3
    return X, X @ rng.normal(size=p) + rng.normal(size=n) + 2, rng


def exact_fit(X, y, weights=None):
    """The normal equations solved in rational arithmetic, intercept first."""
    rational = np.vectorize(Fraction, otypes=[object])
    A = rational(np.column_stack([np.ones(len(y)), X, y]))
    weighted = A if weights is None else A * rational(weights)[:, None]
    system = weighted[:, :-1].T @ A
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system = system - np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


def estimates(model):
    return np.append(model.intercept, model.coef)


def batches(X, y, size):
    return [(X[start : start + size], y[start : start + size]) for start in range(0, len(y), size)]


def nist(folder, name):
    def rows(file):
        with open(folder / "nist" / file) as text:
            return [row for row in csv.DictReader(text) if row["dataset"] == name]

    (fit,), terms = rows("certified_fit.csv"), rows("certified_coefficients.csv")
    table = np.loadtxt(folder / "nist" / f"{name}.csv", delimiter=",", skiprows=1)
    X = table[:, 1:] if name == "longley" else table[:, 1:] ** np.arange(1, int(fit["degree"]) + 1)
    certified = np.array([[float(term["estimate"]), float(term["std_error"])] for term in terms])
    return X, table[:, 0], fit, *certified.T


@pytest.mark.parametrize("storage", ["array", "reversed", "sparse", "batches"])
@pytest.mark.parametrize("name", NIST)
def test_nist_digits(shared_data, name, storage):
    X, y, fit, coef, errors = nist(shared_data, name)
    given = {
        "array": (X, y),
        "reversed": (X[::-1], y[::-1]),
        "sparse": (sp.csr_array(X), y),
        "batches": (batches(X, y, 7),),
    }[storage]
    intercept = fit["intercept"] == "1"
    model = riata.ols(*given, fit_intercept=intercept)
    terms = slice(0 if intercept else 1, None)
    assert model.statistics["aliased"] == []
    assert_allclose(estimates(model)[terms], coef, rtol=1e-7 if name == "filip" else 1e-9)
    found = np.append(model.intercept_std_error, model.std_errors)[terms]
    assert_allclose(found, errors, rtol=1e-7, atol=0 if errors.any() else 1e-7)
    sigma = float(fit["residual_sd"])
    assert model.sigma == pytest.approx(sigma, rel=1e-7, abs=0 if sigma else 1e-7)
    assert model.r_squared == pytest.approx(float(fit["r_squared"]), rel=1e-9)


@pytest.mark.parametrize("degree", [3, 6, 9])
@pytest.mark.parametrize("noise", [1e-6, 1e4])
def test_polynomials_match_rational_arithmetic(degree, noise):
    rng = np.random.default_rng(degree)
    x, weights = rng.uniform(2, 6, 40), rng.uniform(0.1, 3, 40)
    X = x[:, None] ** np.arange(1, degree + 1)
    y = X.sum(axis=1) + noise * rng.normal(size=40)
    model = riata.ols(X, y, sample_weight=weights)
    assert_allclose(estimates(model), exact_fit(X, y, weights), rtol=1e-10)


@pytest.mark.parametrize("n", [30, 400])
@pytest.mark.parametrize("gap", [1e-1, 2e-2, 1e-5])
def test_large_means_and_close_columns_cost_no_digits(n, gap):
    X, y, rng = problem(n, 3)
    X[:, 1] = X[:, 0] + gap * X[:, 0].std() * rng.normal(size=n)
    X += [1e8, 1e8, -1e12]
    assert_allclose(estimates(riata.ols(X, y)), exact_fit(X, y), rtol=1e-9)


@pytest.mark.parametrize("n", [25, 500])
@pytest.mark.parametrize("intercept", [True, False])
def test_inference_matches_the_textbook(n, intercept):
    X, y, rng = problem(n)
    weights, offset = rng.uniform(0.2, 4, n), rng.normal(size=n)
    model = riata.ols(X, y + offset, sample_weight=weights, offset=offset, fit_intercept=intercept)
    A = np.column_stack([np.ones(n), X]) if intercept else X
    inverse = np.linalg.inv(A.T * weights @ A)
    b, df = inverse @ (A.T * weights @ y), n - A.shape[1]
    rss = weights @ (y - A @ b) ** 2
    errors, quantile = np.sqrt(inverse.diagonal() * rss / df), stats.t.ppf(0.95, df)
    assert_allclose(model.coef, b[-4:])
    assert_allclose(model.std_errors, errors[-4:])
    assert_allclose(model.t_values, (b / errors)[-4:])
    assert_allclose(model.p_values, 2 * stats.t.sf(abs(b / errors), df)[-4:])
    assert_allclose(model.conf_int(0.9), (b[:, None] + np.outer(errors, [-1, 1]) * quantile)[-4:])
    assert_allclose([model.sigma, model.sigma_ml], np.sqrt([rss / df, rss / n]))

    likelihood = stats.norm.logpdf(y, A @ b, np.sqrt(rss / n / weights)).sum()
    count = A.shape[1] + 1
    criteria = [likelihood, 2 * count - 2 * likelihood, np.log(n) * count - 2 * likelihood]
    assert_allclose([model.log_likelihood, model.aic, model.bic], criteria)
    total = weights @ (y - intercept * np.average(y, weights=weights)) ** 2
    f = (total - rss) / 4 / (rss / df)
    assert_allclose([model.r_squared, model.f_statistic], [1 - rss / total, f])
    assert_allclose(model.adjusted_r_squared, 1 - rss / df / (total / (n - intercept)))
    assert_allclose(model.f_p_value, stats.f.sf(f, 4, df))

    leverages = np.einsum("ij,jk,ik->i", A, inverse, A)
    for kind, extra in (("confidence", 0), ("prediction", 1 / weights)):
        limits = model.predict_interval(X, offset, level=0.9, kind=kind, weights=weights)
        widths = quantile * np.sqrt((leverages + extra) * rss / df)
        assert_allclose(limits, (A @ b + offset)[:, None] + np.outer(widths, [-1, 1]))


def test_it_maximises_the_likelihood_and_leaves_an_orthogonal_residual():
    X, y, rng = problem()
    model = riata.ols(X, y)
    residual = y - model.predict(X)
    assert_allclose(np.append(residual @ X, residual.sum()), 0, atol=1e-10)
    for change in 1e-3 * rng.normal(size=(50, 6)):
        mean = model.predict(X) + X @ change[:4] + change[4]
        assert stats.norm.logpdf(y, mean, model.sigma_ml + change[5]).sum() < model.log_likelihood


def test_gauss_markov():
    """The estimate is `L y`. Unbiased means `L X = I`, and any other such L has more variance."""
    X, _, rng = problem(20, 3)
    L = np.array([riata.ols(X, unit).coef for unit in np.eye(20)]).T
    assert_allclose(L @ np.column_stack([X, np.ones(20)]), np.eye(3, 4), atol=1e-13)
    for weights in rng.uniform(0.2, 5, size=(3, 20)):
        other = np.array([riata.ols(X, unit, sample_weight=weights).coef for unit in np.eye(20)]).T
        assert_allclose(other @ X, np.eye(3), atol=1e-13)
        assert np.linalg.eigvalsh(other @ other.T - L @ L.T).min() > 0


@pytest.mark.parametrize(
    ("file", "error"), [("prostate", 0.521274), ("prostate_original", 0.586329)]
)
def test_published_prostate_errors(shared_data, file, error):
    table = pd.read_csv(shared_data / f"{file}.csv")
    train = table.pop("train").astype(bool)
    model = riata.ols(table[train], "lpsa")
    errors = model.predict(table[~train]) - table.lpsa[~train]
    assert (errors**2).mean() == pytest.approx(error, abs=5e-7)


@pytest.mark.parametrize("n", [30, 3000])
def test_only_redundant_columns_are_dropped_in_any_units(n):
    X, y, rng = problem(n)
    a, b, c, d = X.T
    close = a + 1e-10 * rng.normal(size=n)
    columns = [1e-150 * a, 1e150 * b, a - 3 * b, np.full(n, 0.1), c + 1e9, c, close, 0 * a, d, d]
    with pytest.warns(riata.DataWarning, match="5 columns aliased.*'x2', 'x3', 'x5', 'x7', 'x9'"):
        model = riata.ols(np.column_stack(columns), y)
    kept = [0, 1, 4, 6, 8]
    reduced = riata.ols(np.column_stack(columns)[:, kept], y)
    assert np.flatnonzero(model.coef).tolist() == kept
    assert np.isnan(np.delete(model.std_errors, kept)).all()
    assert_allclose(model.coef[kept], reduced.coef, rtol=1e-9)
    assert_allclose(model.std_errors[kept], reduced.std_errors, rtol=1e-7)
    assert model.df_residual == n - 6


def test_aliases_among_many_columns():
    X, y, _ = problem(300, 150)
    X[:, 10], X[:, 30] = X[:, 3] + X[:, 7], X[:, 29]
    X[:, 149] = X[:, :100].sum(axis=1)
    with pytest.warns(riata.DataWarning):
        model = riata.ols(X, y)
    assert model.statistics["aliased"] == ["x10", "x30", "x149"]
    A = np.column_stack([np.ones(300), X])
    assert_allclose(model.predict(X), A @ np.linalg.lstsq(A, y)[0], atol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_rank_of_small_binary_designs(seed):
    rng = np.random.default_rng(seed)
    n, p, intercept = rng.integers(1, 9), rng.integers(1, 12), bool(seed % 2)
    X, y = rng.integers(2, size=(n, p)), rng.normal(size=n)
    A = np.column_stack([np.full(n, intercept), X]).astype(float)
    ranks = [np.linalg.matrix_rank(A[:, : j + 1]) for j in range(p + 1)]
    with warnings.catch_warnings(action="ignore", category=riata.DataWarning):
        model = riata.ols(X, y, fit_intercept=intercept)
    assert model.inference.kept.tolist() == np.flatnonzero(np.diff(ranks)).tolist()
    assert_allclose(model.predict(X), A @ np.linalg.lstsq(A, y)[0], atol=1e-11)
    centred = X - intercept * X.mean(axis=0)
    shortest = riata.ols(X, y, fit_intercept=intercept, minimum_norm=True)
    assert_allclose(shortest.coef, np.linalg.pinv(centred, 1e-10) @ y, atol=1e-10)


def test_more_columns_than_rows():
    X, y, _ = problem(10, 25)
    with pytest.warns(riata.DataWarning, match="16 columns aliased.*ridge"):
        model = riata.ols(X, y)
    assert_allclose(model.predict(X), y)
    assert (model.size, model.df_residual) == (9, 0)
    assert np.isnan([model.sigma, *model.p_values]).all()
    assert "aliased" in model.summary()


@pytest.mark.parametrize("shape", [(40, 6), (10, 25)])
@pytest.mark.parametrize("storage", [np.array, sp.csc_array])
@pytest.mark.parametrize("repeat", [False, True])
def test_minimum_norm_for_several_responses(shape, storage, repeat):
    X, _, rng = problem(*shape)
    if repeat:
        X[:, 2], X[1] = 2 * X[:, 0], X[0] * np.where(np.arange(shape[1]) == 2, 0, 1)
        X[1, 2] = 2 * X[1, 0]
    Y = rng.normal(size=(shape[0], 2))
    model = riata.ols(storage(X), Y, minimum_norm=True)
    coef, _, rank, values = np.linalg.lstsq(X - X.mean(axis=0), Y - Y.mean(axis=0), 1e-12)
    assert_allclose(model.coef, coef.T, atol=1e-10)
    assert_allclose(model.intercept, Y.mean(axis=0) - X.mean(axis=0) @ coef)
    if storage is np.array:
        assert model.statistics["rank"] == rank
        assert_allclose(model.statistics["singular_values"], values, atol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_first_level_of_a_category_is_its_baseline(intercept, tmp_path):
    X, y, rng = problem(80, 1)
    table = pd.DataFrame({"g": rng.choice(list("abc"), 80), "x": X[:, 0]})
    table["h"] = rng.choice(list("uv"), 80)
    with warnings.catch_warnings(action="error"):
        model = riata.ols(table, y, fit_intercept=intercept)
    columns = [table.g == "a", table.g == "b", table.g == "c", table.x, table.h == "v"]
    coded = np.column_stack(columns[intercept:]).astype(float)
    plain = riata.ols(coded, y, fit_intercept=intercept)
    kept = [0, 1, 2, 3, 5][intercept:]
    assert_allclose(model.coef[kept], plain.coef)
    assert_allclose(model.std_errors[kept], plain.std_errors)
    assert (model.statistics["aliased"], len(model.statistics["baselines"])) == ([], 1 + intercept)

    model.save(tmp_path / "model.json")
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    loaded = riata.load(tmp_path / "model.json")
    assert_allclose(loaded.predict_interval(table), plain.predict_interval(coded))
    assert np.array_equal(loaded.conf_int(), model.conf_int(), equal_nan=True)
    assert loaded.summary() == model.summary()


def test_weights_repeat_and_drop_rows():
    X, y, rng = problem(300)
    weights = rng.integers(4, size=300)
    model = riata.ols(X, y, sample_weight=weights)
    repeated = riata.ols(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(estimates(model), estimates(repeated), rtol=1e-11)
    used = weights > 0
    dropped = riata.ols(X[used], y[used], sample_weight=weights[used])
    assert_allclose([*model.std_errors, model.aic], [*dropped.std_errors, dropped.aic])


def test_storage_and_threads_change_nothing():
    rng = np.random.default_rng(1)
    X = rng.poisson(0.3, size=(30_000, 20)).astype(np.int8)
    y = X @ rng.normal(size=20) + rng.normal(size=30_000)
    X.flags.writeable = y.flags.writeable = False
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]
    errors = riata.ols(X, y, n_jobs=1).std_errors
    pieces = batches(X, y, 7001)
    forms = [
        (X, y),
        (X.astype("f4", order="F"), y),
        (sp.coo_array(X), y),
        (pieces,),
        (iter(pieces),),
    ]
    for given in forms:
        model = riata.ols(*given, n_jobs=2)
        assert_allclose(estimates(model), expected, atol=1e-12)
        assert_allclose(model.std_errors, errors, rtol=1e-12)


def test_an_iterator_cannot_be_refined_and_says_so():
    x = np.linspace(5, 9, 50)
    X = x[:, None] ** np.arange(1, 10)
    with pytest.warns(riata.AccuracyWarning, match="only once"):
        riata.ols(iter(batches(X, np.sin(7 * x), 20)))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_units_of_y_do_not_matter(unit):
    X, y, _ = problem(300)
    X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    model, scaled = riata.ols(X, y), riata.ols(X, y * unit)
    assert_allclose(scaled.coef / unit, model.coef)
    assert_allclose([*scaled.t_values, scaled.r_squared], [*model.t_values, model.r_squared])


def test_a_constant_response():
    model = riata.ols(problem()[0], np.full(60, 0.1))
    assert (model.intercept, model.size, model.sigma) == (0.1, 0, 0.0)


def test_bad_input_is_named():
    X, y, _ = problem(300)
    model = riata.ols(X, y)
    with pytest.raises(ValueError, match="level"):
        model.conf_int(95)
    with pytest.raises(ValueError, match="kind"):
        model.predict_interval(X, kind="mean")
    with pytest.raises(TypeError, match="fit_intercept"):
        riata.ols(X, y, fit_intercept="no")
    with pytest.raises(ValueError, match=r"GB.*ridge"):
        riata.ols(sp.eye_array(30_000), np.arange(30_000.0))
    X[7, 2] = np.nan
    for weights in (None, 1.0 * (np.arange(300) != 7)):
        with pytest.raises(ValueError, match=r"X .*row 7, column 2"):
            riata.ols(X, y, sample_weight=weights)

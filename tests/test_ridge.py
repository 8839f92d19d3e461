import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import riata
from riata.design.dealing import DEFAULT_SEED, deal
from riata.methods import ridge_solve

SHAPES = [(30, 5), (12, 12), (12, 11), (10, 40)]

rational = np.vectorize(Fraction, otypes=[object])


def problem(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) * rng.uniform(0.5, 5, p) + 3
    return X, X[:, :3] @ [1, -2, 0.5] + 2 * rng.normal(size=n), rng


def scales_of(X, weights, intercept=True):
    centred = X - intercept * np.average(X, axis=0, weights=weights)
    return np.sqrt(np.average(centred**2, axis=0, weights=weights))


def stacked(X, y, weights, penalties, intercept=True):
    """Least squares on X stacked over the roots of the penalties: (intercept, slopes)."""
    A = np.column_stack([np.full(len(X), intercept), X]) * np.sqrt(weights)[:, None]
    A = np.vstack([A, np.diag(np.sqrt(np.append(0, penalties)))])
    return np.linalg.lstsq(A, np.append(y * np.sqrt(weights), np.zeros(X.shape[1] + 1)))[0]


def refitted_residuals(X, y, weights, penalties, intercept=True):
    others = 1 - np.eye(len(y))
    fits = np.array([stacked(X, y, weights * mask, penalties, intercept) for mask in others])
    return y - fits[:, 0] - (fits[:, 1:] * X).sum(axis=1)


def rational_solve(matrix, right_side):
    system = np.column_stack([matrix, right_side])
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system = system - np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, len(system) :]


def rational_ridge(X, y, penalties):
    A = rational(np.column_stack([X, y]))
    A = A - A.sum(axis=0) / len(y)
    products = A[:, :-1].T @ A
    products[np.diag_indices(len(products))] += rational(penalties)
    return rational_solve(products[:, :-1], products[:, -1])[:, 0].astype(float)


def sparse_problem(n, p, per_row=8):
    rng = np.random.default_rng(0)
    places = np.arange(n).repeat(per_row), (p * rng.random(n * per_row) ** 2).astype(int)
    X = sp.csr_array((rng.uniform(0.5, 2, n * per_row), places), shape=(n, p))
    return X, X @ rng.normal(size=p) + rng.normal(size=n) + 5, rng


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
def test_fits_and_leave_one_out_match_refitting(shape, storage, standardize, intercept):
    X, y, rng = problem(*shape)
    weights, offset = rng.uniform(0.2, 3, len(y)), rng.normal(size=len(y))
    weights[3] = 0
    options = {"standardize": standardize, "fit_intercept": intercept}
    options |= {"sample_weight": weights, "offset": offset}
    path = riata.ridge_path(storage(X), y + offset, [1e-7, 0.3, 50], **options)
    assert path.lambda2.tolist() == [50, 0.3, 1e-7]
    units = scales_of(X, weights, intercept) ** (2 * standardize) * weights.sum()
    for k, l2 in enumerate(path.lambda2):
        expected = stacked(X, y, weights, l2 * units, intercept)
        for model in (path.at(l2), riata.ridge(storage(X), y + offset, l2, **options)):
            assert_allclose(np.append(model.intercept, model.coef), expected, rtol=1e-7, atol=1e-9)
            assert_allclose(model.scales, scales_of(X, weights))
            assert model.statistics["kkt"] < 1e-10
        assert_allclose(path.predict(X, offset)[:, k], model.predict(X, offset))
        residuals = refitted_residuals(X, y, weights, l2 * units, intercept)
        assert_allclose(path.loo_residuals()[:, k, 0], residuals, rtol=1e-6)
        assert_allclose(path.loo[k], np.average(residuals**2, weights=weights), rtol=1e-7)


@pytest.mark.parametrize("shape", SHAPES)
def test_degrees_of_freedom_and_gcv_come_from_the_hat_matrix(shape):
    X, y, _ = problem(*shape)
    n, p = shape
    path, Z = riata.ridge_path(X, y, [10, 0.1, 1e-3]), (X - X.mean(axis=0)) / X.std(axis=0)
    for l2, df, gcv in zip(path.lambda2, path.df, path.gcv, strict=True):
        hat = Z @ np.linalg.solve(Z.T @ Z + n * l2 * np.eye(p), Z.T) + 1 / n
        assert df == pytest.approx(hat.trace() - 1)
        assert gcv == pytest.approx(np.mean((y - hat @ y) ** 2) / (1 - hat.trace() / n) ** 2)
    assert path.best("gcv").settings["lambda2"] == path.lambda2[path.gcv.argmin()]


def test_the_papers_formula_on_columns_of_length_one():
    X, y, _ = problem(30, 5)
    X = (X - X.mean(axis=0)) / np.linalg.norm(X - X.mean(axis=0), axis=0)
    assert_allclose(
        riata.ridge(X, y, 0.7).coef, np.linalg.solve(X.T @ X + 0.7 * np.eye(5), X.T @ y)
    )
    orthonormal = np.linalg.qr(X)[0]
    assert_allclose(riata.ridge(orthonormal, y, 0.7).coef, orthonormal.T @ y / 1.7)


def test_it_runs_from_nothing_to_least_squares_and_zeroes_no_coefficient():
    X, y, _ = problem(30, 5)
    path, plain = riata.ridge_path(X, y), riata.ols(X, y).coef
    assert path.coefs.all()
    assert_allclose(path.coefs[-1], plain, rtol=1e-4)
    assert_allclose(path.at(0).coef, plain, rtol=1e-11)
    assert_allclose(path.at(1e15).coef, 0, atol=1e-14)
    assert (np.diff(np.linalg.norm(path.coefs * X.std(axis=0), axis=1)) > 0).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("l2", [1.0, 1e-9, 1e-18, 0.0])
def test_identical_columns_share_a_coefficient_and_a_constant_gets_none(shape, l2):
    X, y, _ = problem(*shape)
    X[:, 3], X[:, 4], X[1] = X[:, 0], 0.1, X[0]
    X[1, 3:5] = X[1, 0], 0.1
    live = np.arange(shape[1]) != 4
    U, s, Vt = np.linalg.svd((X - X.mean(axis=0))[:, live] / X.std(axis=0)[live], False)
    shrunk = np.where(s > 1e-10, s / (s**2 + len(y) * l2 + 1e-300), 0) * (y @ U)
    for model in (riata.ridge(X, y, l2), riata.ridge_path(X, y, [1.0]).at(l2)):
        assert_allclose(model.coef[live], shrunk @ Vt / X.std(axis=0)[live], rtol=1e-8)
        assert model.coef[3] == pytest.approx(model.coef[0], rel=1e-9)
        assert model.coef[4] == 0


@pytest.mark.parametrize("l2", [1e-3, 1e-9, 1e-14])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("kind", ["polynomial", "units", "wide units", "large means"])
def test_hard_designs_match_rational_arithmetic(kind, standardize, l2):
    X, y, rng = problem(*((6, 8) if kind == "wide units" else (25, 7)))
    if kind == "polynomial":
        X = rng.uniform(1, 5, (25, 1)) ** np.arange(1, 8)
    elif kind == "large means":
        X += 1e11
    else:
        X *= 10.0 ** np.array([-3, 9, 0, -8, 4, 0, 1, 12])[: X.shape[1]]
    variances = (X - X[0]).var(axis=0)
    expected = rational_ridge(X, y, len(y) * l2 * variances**standardize)
    options = {"standardize": standardize}
    for model in (riata.ridge(X, y, l2, **options), riata.ridge_path(X, y, **options).at(l2)):
        scaled = np.array([model.coef, expected]) * np.sqrt(variances)
        assert_allclose(*scaled, atol=1e-7 * abs(scaled[1]).max())


@pytest.mark.parametrize("shape", [(20, 4), (8, 20)])
def test_leave_one_out_where_a_row_is_fitted_exactly(shape):
    X, y, _ = problem(*shape)
    X[:, 0] = np.arange(len(y)) == 2
    path, n = riata.ridge_path(X, y, [1e-12, 0]), len(y)
    expected = refitted_residuals(X, y, np.ones(n), 1e-10 * n * X.var(axis=0))
    assert_allclose(path.loo, np.mean(expected**2), rtol=1e-6)


def rational_left_out(X, y, weights, penalty):
    """Each row's residual over one less its leverage, with no rounding."""
    A, w, y = rational(np.column_stack([np.ones(len(y)), X])), rational(weights), rational(y)
    penalties = np.diag(rational(np.append(0, np.full(X.shape[1], penalty))))
    hat = A @ rational_solve((A.T * w) @ A + penalties, A.T * w)
    return ((y - hat @ y) / (1 - hat.diagonal())).astype(float)


@pytest.mark.parametrize("l2", [1e-4, 1e-11])
@pytest.mark.parametrize("kind", ["outlying row", "outlying cell", "square polynomial"])
def test_leave_one_out_where_a_leverage_is_almost_one(kind, l2):
    X, y, rng = problem(10, 7)
    weights = np.append(rng.uniform(0.5, 2, 9), 0)
    if kind == "outlying row":
        X[0] *= 1e7
    elif kind == "outlying cell":
        X[1:, 0] *= 1e-7
    else:
        X = np.vander(rng.random(10), 9)[:, :-1]
    expected = rational_left_out(X, y, weights, l2 * weights.sum())
    path = riata.ridge_path(X, y, [1, l2], sample_weight=weights, standardize=False)
    assert_allclose(path.loo_residuals()[:, 1, 0], expected, rtol=1e-6)
    assert_allclose(path.loo[1], np.average(expected**2, weights=weights), rtol=1e-6)


@pytest.mark.parametrize("l2", [1e-11, 1e-16])
@pytest.mark.parametrize("kind", ["outlying row", "outlying cell", "lone level", "wide"])
@pytest.mark.parametrize("storage", ["batches", "sparse batches", "dask"])
def test_leave_one_out_in_batches_where_a_leverage_is_almost_one(storage, kind, l2):
    X, y, rng = problem(*((6, 9) if kind == "wide" else (24, 6)))
    weights = np.append(rng.uniform(0.5, 2, len(y) - 1), 0)
    if kind == "outlying row":
        X[7] *= 1e7
    elif kind == "outlying cell":
        X[:-2, 0] *= 1e-7
    elif kind == "lone level":
        X = np.column_stack([np.arange(24) == 7, np.vander(1 + rng.random(24), 7)[:, :-1]])
    expected = np.average(rational_left_out(X, y, weights, l2 * weights.sum()) ** 2, 0, weights)
    if storage == "dask":
        blocked = pytest.importorskip("dask.array").from_array(X, (5, -1))
        given = {"X": blocked, "y": y, "sample_weight": weights}
    else:
        form, cuts = np.array if storage == "batches" else sp.csr_array, range(0, len(y), 5)
        given = {"X": [(form(X[a : a + 5]), y[a : a + 5], weights[a : a + 5]) for a in cuts]}
    path = riata.ridge_path(**given, lambda2=[1, l2], standardize=False)
    assert path.loo[1] == pytest.approx(expected, rel=1e-6)


def test_an_outlier_far_down_a_long_array_is_left_out_without_a_copy():
    X, y, _ = problem(200_000, 20)
    X[150_000] *= 1e9
    Y, others = np.column_stack([y, 2 * y]), np.arange(len(y)) != 150_000
    expected = y[150_000] - riata.ols(X[others], y[others]).predict(X[[150_000]])[0]
    tracemalloc.start()
    path = riata.ridge_path(X, Y, [0], n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(path.loo_residuals()[150_000, 0], [expected, 2 * expected], rtol=1e-6)
    assert_allclose(path.loo_by_output[0], np.array([1, 4]) * expected**2 / len(y), rtol=1e-6)
    assert peak < X.nbytes


def test_wide_data_are_not_copied_to_drop_rows_of_no_weight():
    X, y, rng = problem(60, 60_000)
    weights = rng.uniform(0.5, 2, 60) * (np.arange(60) % 9 > 0)
    used = weights > 0
    expected = riata.ridge(X[used], y[used], 0.5, sample_weight=weights[used])
    tracemalloc.start()
    model = riata.ridge(X, y, 0.5, sample_weight=weights, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(model.coef, expected.coef, atol=1e-12)
    assert peak < X.nbytes / 2


def test_leave_one_out_with_large_means_repeated_rows_and_rows_of_no_weight():
    X, y, _ = problem(9, 7)
    X[1], weights = X[0], np.append(np.ones(8), 0)
    X = X + 1e6 - 1e6
    penalties = 8e-7 * scales_of(X, weights) ** 2
    expected = refitted_residuals(X, y, weights, penalties)
    for storage in (np.array, sp.csr_array):
        path = riata.ridge_path(storage(X + 1e6), y, [1e-7], sample_weight=weights)
        assert_allclose(path.loo_residuals().ravel(), expected, rtol=1e-6)
    X, weights[1] = X[:, :6] * [1e5, 1, 1, 1, 1, 1], 0
    without = riata.ridge_path(X[weights > 0], y[weights > 0], [0])
    path = riata.ridge_path(X, y, [0], sample_weight=weights, standardize=False)
    assert_allclose(path.at(0).coef, without.coefs[0])
    assert np.isfinite(path.loo_residuals()).all()


@pytest.mark.parametrize("shape", [(200, 30), (40, 300)])
def test_the_default_penalty_has_the_least_leave_one_out_error(shape):
    X, y, _ = problem(*shape)
    model = riata.ridge(X, y)
    finer = riata.ridge_path(X, y, np.geomspace(1e-10, 1e8, 2000))
    assert model.statistics["loo"] == pytest.approx(finer.loo.min(), rel=2e-3)
    assert_allclose(model.coef, riata.ridge(X, y, model.settings["lambda2"]).coef)
    assert_allclose(riata.ridge(X * 1e3, y / 7).coef * 7e3, model.coef)
    listed = riata.ridge(X, y, finer.lambda2[::100])
    assert listed.statistics["loo"] == pytest.approx(finer.loo[::100].min())


@pytest.mark.parametrize("shape", [(30, 5), (10, 40)])
def test_several_responses(shape, tmp_path):
    X, y, rng = problem(*shape)
    Y = np.column_stack([y, rng.normal(size=len(y)), np.full(len(y), 0.1)])
    path = pickle.loads(pickle.dumps(riata.ridge_path(X, Y, [3, 0.1])))
    for output, column in enumerate(Y.T):
        alone = riata.ridge_path(X, column, [3, 0.1])
        assert_allclose(path.coefs[:, output], alone.coefs)
        assert_allclose(path.loo_by_output[:, output], alone.loo)
        assert_allclose(path.predict(X)[..., output], alone.predict(X))
    riata.ridge(X, Y, 3).save(tmp_path / "model.json")
    assert_allclose(riata.load(tmp_path / "model.json").predict(X), path.predict(X)[:, 0])


@pytest.mark.parametrize("shape", [(30, 5), (10, 40)])
def test_it_is_fit_path_with_no_lasso_part(shape):
    X, y, _ = problem(*shape)
    path = riata.fit_path(X, y, l1_ratio=0, lambdas=[0.4 * y.std()])
    assert_allclose(riata.ridge(X, y, 0.4).coef, path.coefs.toarray()[0])


def test_published_prostate_error(shared_data):
    table = pd.read_csv(shared_data / "prostate_original.csv")
    train = table.pop("train").astype(bool)
    errors = riata.ridge(table[train], "lpsa", 1).predict(table[~train]) - table.lpsa[~train]
    assert (errors**2).mean() == pytest.approx(0.565539, abs=5e-7)


def test_batches_give_the_answer_in_memory():
    X, y, rng = problem(900, 6)
    X, weights = X + 1e6, rng.integers(3, size=900)
    pieces = [(X[a:b], y[a:b], weights[a:b]) for a, b in [(0, 1), (1, 1), (1, 640), (640, 900)]]
    whole, pieced = riata.ridge_path(X, y, sample_weight=weights), riata.ridge_path(pieces)
    for name in ("lambda2", "loo", "gcv", "df", "coefs", "intercepts"):
        assert_allclose(getattr(pieced, name), getattr(whole, name), rtol=1e-8)
    for given in (pieces, iter(pieces)):
        assert_allclose(riata.ridge(given, lambda2=0.2).coef, whole.at(0.2).coef, rtol=1e-8)
    once = riata.ridge(iter(pieces))
    assert once.statistics["chosen_by"] == "GCV"
    assert "loo" not in once.statistics
    assert_allclose(once.coef, whole.best("gcv").coef, rtol=1e-8)


@pytest.mark.parametrize("shape", [(3000, 400), (300, 4000)])
def test_threads_and_dtypes_change_nothing(shape):
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=shape, dtype=np.int8), rng.normal(size=shape[0])
    X.flags.writeable = y.flags.writeable = False
    one = riata.ridge_path(X.astype(float, order="F"), y, [1, 0.1], n_jobs=1)
    two = riata.ridge_path(X, y, [1, 0.1], n_jobs=2)
    assert_allclose(two.coefs, one.coefs, atol=1e-12)
    assert_allclose(two.loo, one.loo)


@pytest.mark.parametrize("shape", [(200, 60), (80, 300)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_iterative_fits_and_their_cross_validation(shape, intercept, standardize, monkeypatch):
    X, y, rng = sparse_problem(*shape)
    X = sp.hstack([X, 1e6 * intercept + rng.normal(size=(len(y), 1))], format="csr")
    dense, weights = X.toarray(), rng.uniform(0.5, 2, len(y))
    options = {"sample_weight": weights, "standardize": standardize, "fit_intercept": intercept}
    exact = riata.ridge_path(dense, y, [5, 0.1, 1e-3, 0], **options)
    monkeypatch.setattr(ridge_solve, "LARGEST_SPARSE_SPECTRUM", 10)
    for l2, coef in zip(exact.lambda2, exact.coefs, strict=True):
        model = riata.ridge(X, y, l2, **options)
        assert_allclose(model.coef, coef, atol=1e-6 * abs(coef).max())
        assert model.statistics["kkt"] < 1e-7

    path, folds = riata.ridge_path(X, y, [5, 0.1], **options), deal(len(y), 10, DEFAULT_SEED)
    assert path.validation == "10-fold cross-validation"
    dense[:, -1] -= 1e6 * intercept
    units = scales_of(dense, weights, intercept) ** (2 * standardize) * weights.sum()
    for l2, error in zip(path.lambda2, path.loo, strict=True):
        fits = [stacked(dense, y, weights * (folds != k), l2 * units, intercept) for k in range(10)]
        fits = np.array(fits)[folds]
        residuals = y - fits[:, 0] - (fits[:, 1:] * dense).sum(axis=1)
        assert error == pytest.approx(np.average(residuals**2, weights=weights), rel=1e-4)

    chosen = riata.ridge(X, y, **options).settings["lambda2"]
    best = riata.ridge_path(dense, y, **options).loo.min()
    assert riata.ridge_path(dense, y, [chosen], **options).loo[0] < 1.1 * best


def test_wide_sparse_data_with_repeated_and_empty_rows(monkeypatch):
    X, y, _ = sparse_problem(30, 200)
    X, y = sp.vstack([X, X[:2], 0 * X[:2]]), np.append(y, [1, 2, 3, 4])
    exact = riata.ridge_path(X.toarray(), y, [1, 1e-10, 0])
    monkeypatch.setattr(ridge_solve, "_DENSE_ENOUGH", 0)
    path = riata.ridge_path(X, y, [1, 1e-10, 0])
    for name in ("coefs", "loo", "gcv", "df"):
        assert_allclose(getattr(path, name), getattr(exact, name), rtol=1e-7, atol=1e-12)


def test_large_sparse_data_are_never_made_dense():
    X, y, _ = sparse_problem(7000, 30_000)
    tracemalloc.start()
    model = riata.ridge(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.03 * 8 * 7000 * 30_000
    assert model.statistics["kkt"] < 1e-7
    assert model.statistics["loo"] < 0.95 * y.var()


@pytest.mark.parametrize("shape", [(2, 1), (5, 2), (3, 6)])
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_nothing_to_fit(shape, storage):
    X, y = storage(np.full(shape, 0.1)), np.arange(shape[0], dtype=float)
    for l2 in (None, 0, 1):
        model = riata.ridge(X, y, l2)
        assert (model.size, model.intercept) == (0, pytest.approx(y.mean()))
    assert riata.ridge(X[:1], [4.0], 1).intercept == 4


@pytest.mark.parametrize("shape", [(30, 5), (10, 40)])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units(shape, unit):
    X, y, _ = problem(*shape)
    assert_allclose(riata.ridge(X * unit, y, 0.5).coef * unit, riata.ridge(X, y, 0.5).coef)
    assert_allclose(riata.ridge(X, y * unit, 0.5).coef / unit, riata.ridge(X, y, 0.5).coef)


def test_table_and_plots():
    path = riata.ridge_path(*problem(30, 5)[:2], n_lambdas=7)
    assert path.table().to_dict()["loo"] == path.loo.tolist()
    assert path.plot().get_ylabel() == "leave-one-out error"
    assert path.plot(coefficients=True).get_xlabel() == "lambda2"


@pytest.mark.parametrize("shape", [(30, 5), (10, 40)])
def test_bad_input_is_named(shape):
    X, y, _ = problem(*shape)
    for l2 in (-1, np.nan, np.inf, [1, -1], [], "big"):
        with pytest.raises((ValueError, TypeError), match="lambda2"):
            riata.ridge(X, y, l2)
    with pytest.raises(ValueError, match="rule"):
        riata.ridge_path(X, y).best("1se")
    X[7, 2] = np.inf
    for given in (X, sp.csr_array(X)):
        for weights in (None, 1.0 * (np.arange(len(y)) != 7)):
            with pytest.raises(ValueError, match=r"X .*row 7, column 2"):
                riata.ridge(given, y, 1, sample_weight=weights)

"""What fit_path promises: the grid, the scaling, its options, and the Path that it returns."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Problem, solutions
from problems import (
    FAMILIES,
    TALL,
    WIDE,
    assert_close,
    assert_optimal,
    assert_same_path,
    coefs_of,
    make,
)
from sklearn.linear_model import ElasticNet

import riata

every_family = pytest.mark.parametrize("family", FAMILIES)
both_shapes = pytest.mark.parametrize("shape", [TALL, WIDE], ids=["tall", "wide"])


@pytest.mark.parametrize(("shape", "end"), [(TALL, 1e-4), ((20, 20), 1e-4), (WIDE, 1e-2)])
def test_the_default_grid(shape, end):
    X, y = make(shape)
    path = riata.fit_path(X, y)
    top = abs((X - X.mean(0)).T @ y / X.std(0)).max() / len(y)
    assert_allclose(path.lambdas, top * np.geomspace(1, end, 100), rtol=1e-9)
    assert isinstance(path.coefs, sp.csr_array)
    assert path.coefs.shape == (100, shape[1])
    assert path.intercepts.shape == path.kkt.shape == (100,)
    assert_array_equal(path.sizes, np.count_nonzero(coefs_of(path), axis=1))
    assert path.coefs.nnz == path.sizes.sum()


def test_the_grid_counts_only_rows_of_positive_weight():
    lambdas = riata.fit_path(*make((30, 20)), sample_weight=np.arange(30) < 15).lambdas
    assert lambdas[-1] / lambdas[0] == pytest.approx(1e-2)


@every_family
@both_shapes
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l1_ratio": 0.2},
        {"lambda2": 1},
        {"standardize": False},
        {"fit_intercept": False},
        {"lower": 0},
    ],
    ids=str,
)
def test_the_grid_starts_where_the_last_penalised_coefficient_vanishes(family, shape, options):
    X, y = make(shape, family)
    X[:, ::2] *= -1  # so that a bound at 0 holds only some columns back
    options = options | {"family": family}
    options["penalty_factor"] = np.r_[np.linspace(0.5, 2, shape[1] - 1), 0]
    path = riata.fit_path(X, y, n_lambdas=1, **options)
    assert_optimal(path, X, y, **options)
    assert not coefs_of(path)[..., :-1].any()
    assert coefs_of(riata.fit_path(X, y, lambdas=path.lambdas * 0.999, **options))[..., :-1].any()


def test_the_grid_takes_l1_ratio_as_at_least_a_thousandth():
    X, y = make()
    tops = [riata.fit_path(X, y, l1_ratio=a, n_lambdas=2).lambdas[0] for a in (1, 1e-5, 0)]
    assert_allclose(tops, np.array([1, 1e3, 1e3]) * tops[0])


@both_shapes
def test_a_given_grid_is_solved_whole_in_descending_order(shape):
    X, y = make(shape)
    grid = [1e-6, 1e6, 0.1, 1e-5, 1e-7]
    path = riata.fit_path(X, y, lambdas=grid)
    assert_array_equal(path.lambdas, sorted(grid, reverse=True))
    assert_optimal(path, X, y)


@both_shapes
@pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": 0}, {"lambda2": 1, "corrected": True}], ids=str
)
def test_nothing_to_explain_gives_zero_slopes(shape, options):
    X, y = make(shape)
    for columns, target in [(X, np.full(len(y), 0.1)), (np.full(shape, 0.1), y), (X[:1], y[:1])]:
        path = riata.fit_path(columns, target, **options)
        assert np.isfinite(path.lambdas).all()
        assert not coefs_of(path).any()
        assert_allclose(path.intercepts, target.mean())


@both_shapes
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_without_standardising_the_numbers_are_scikit_learns(shape, fit_intercept):
    X, y = make(shape)
    options = {"l1_ratio": 0.6, "fit_intercept": fit_intercept}
    theirs = ElasticNet(alpha=0.2, tol=1e-13, max_iter=10**6, **options).fit(X, y)
    ours = riata.fit_path(X, y, lambdas=[0.2], standardize=False, **options).model(0)
    assert_close(ours.coef, theirs.coef_)
    assert_close(ours.intercept, theirs.intercept_)


@both_shapes
def test_ridge_is_the_path_with_no_l1_at_lambda2_times_sd_y(shape):
    X, y = make(shape)
    Z = (X - X.mean(0)) / X.std(0)
    textbook = np.linalg.solve(Z.T @ Z + 0.3 * len(y) * np.eye(shape[1]), Z.T @ y) / X.std(0)
    assert_close(riata.fit_path(X, y, l1_ratio=0).at(0.3 * y.std()).coef, textbook)
    assert_close(riata.fit_path(X, y, lambda2=0.3).at(0).coef, textbook)
    assert_close(riata.ridge(X, y, lambda2=0.3).coef, textbook)


def test_zou_and_hasties_lambda1_is_2_sqrt_n_l1():
    _, y = make()
    noise = np.random.default_rng(1).standard_normal((len(y), 5))
    X = np.linalg.qr(noise - noise.mean(0))[0]  # centred and orthonormal
    z, lambda1 = X.T @ y, 4.0
    soft = np.sign(z) * np.maximum(abs(z) - lambda1 / 2, 0)
    options = {"lambda2": 3, "lambdas": [lambda1 / (2 * np.sqrt(len(y)))]}
    assert_close(coefs_of(riata.fit_path(X, y, **options))[0], soft / 4)
    assert_close(coefs_of(riata.fit_path(X, y, corrected=True, **options))[0], soft)


@both_shapes
@pytest.mark.parametrize(
    "options",
    [{"lambda2": 0.7}, {"l1_ratio": 0.4}, {"l1_ratio": 0}, {"lambda2": 2, "lower": 0}],
    ids=str,
)
def test_the_corrected_estimate_scales_the_slopes_and_refits_the_intercept(shape, options):
    X, y = make(shape)
    w, offset = np.linspace(1, 3, len(y)), np.cos(np.arange(len(y)))
    options = options | {"sample_weight": w, "offset": offset, "n_lambdas": 6}
    naive, corrected = (riata.fit_path(X, y, corrected=flag, **options) for flag in (False, True))
    scale = np.sqrt(np.cov(y - offset, aweights=w, ddof=0))
    l2 = options.get("lambda2") or (1 - options["l1_ratio"]) * naive.lambdas[:, None] / scale
    slopes = coefs_of(naive) * (1 + l2)
    assert_close(corrected.coefs, slopes)
    assert_close(corrected.intercepts, (y - offset - slopes @ X.T) @ w / w.sum())
    assert_close(corrected.at(corrected.lambdas[3] * (1 + 1e-9)).coef, slopes[3])
    assert corrected.kkt.max() <= 1e-7
    assert "corrected" in str(corrected.model(3).summary())


def test_summaries_say_that_the_default_elastic_net_is_naive():
    assert "naive" in str(riata.fit_path(*make(), lambda2=1).at(0.1).summary())


@every_family
@both_shapes
def test_factors_count_as_given_and_infinity_leaves_a_column_out(family, shape):
    X, y = make(shape, family)
    options, grid = {"family": family, "l1_ratio": 0.5}, np.array([0.1, 0.02])
    factors = np.r_[np.inf, np.full(shape[1] - 1, 3.0)]
    coefs = coefs_of(riata.fit_path(X, y, penalty_factor=factors, lambdas=grid, **options))
    assert not coefs[..., 0].any()
    assert_close(coefs[..., 1:], coefs_of(riata.fit_path(X[:, 1:], y, lambdas=3 * grid, **options)))


def test_an_infinite_factor_leaves_a_column_out_even_with_no_penalty():
    X, y = make((30, 3))
    model = riata.fit_path(X, y, penalty_factor=[1, np.inf, 1], lambdas=[0]).model(0)
    assert_close(model.coef, Problem(X, y, penalty_factor=[1, np.inf, 1]).solve(0)[1])


@both_shapes
def test_an_offset_is_subtracted_and_then_needed_at_prediction(shape):
    X, y = make(shape)
    offset = 10 * np.sin(np.arange(len(y)))
    path = riata.fit_path(X, y + offset, offset=offset, l1_ratio=0.5, n_lambdas=5)
    plain = riata.fit_path(X, y, l1_ratio=0.5, n_lambdas=5)
    assert_same_path(path, plain)
    assert_close(path.predict(X, offset=offset), plain.predict(X) + offset[:, None])
    for fitted in (path, path.at(0.1)):
        with pytest.raises(ValueError, match="offset"):
            fitted.predict(X)


@every_family
@both_shapes
def test_at_solves_exactly_between_and_beyond_the_grid(family, shape):
    X, y = make(shape, family)
    options = {"family": family, "l1_ratio": 0.9, "sample_weight": np.linspace(1, 2, len(y))}
    path = riata.fit_path(X, y, lambdas=[0.1, 0.01], upper=0.5, **options)
    problem, before = Problem(X, y, upper=0.5, **options), coefs_of(path)
    for lam in (100, 0.15, 0.1, 0.03, 1e-3):
        model = path.at(lam)
        assert problem.kkt(lam, model.intercept, model.coef) <= 1e-7
        assert model.settings["lambda"] == lam
        assert model.statistics["kkt"] <= 1e-7
    assert_array_equal(coefs_of(path), before)


@both_shapes
@pytest.mark.parametrize("limit", [0, 1, 5])
def test_max_features_ends_the_path_before_it_has_more(shape, limit):
    X, y = make(shape)
    whole, short = riata.fit_path(X, y), riata.fit_path(X, y, max_features=limit)
    end = np.argmax(whole.sizes > limit)
    assert_allclose(short.lambdas, whole.lambdas[:end])
    assert_close(short.coefs, whole.coefs[:end])


@both_shapes
def test_a_tighter_tol_is_met_and_an_impossible_one_warns(shape):
    X, y = make(shape, "binomial")
    path = riata.fit_path(X, y, family="binomial", tol=1e-11, n_lambdas=10)
    assert Problem(X, y, family="binomial").worst_kkt(path) <= 1e-11
    with pytest.warns(riata.AccuracyWarning, match="lambda"):
        riata.fit_path(X, y, family="binomial", tol=1e-30, n_lambdas=3)


def unsorted_with_duplicates(X):
    """Each entry stored as two halves, rows descending."""
    n, p = X.shape
    rows, starts = np.tile(np.arange(n)[::-1], 2 * p), np.arange(p + 1) * 2 * n
    return sp.csc_matrix((np.tile(X[::-1].T / 2, 2).ravel(), rows, starts), shape=X.shape)


def as_columns(X):
    return {f"c{j}": column for j, column in enumerate(X.T)}


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "lists": np.ndarray.tolist,
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ("float16", "float32", "longdouble", ">f8", "uint8", "int64")
    },
    "csr_matrix": sp.csr_matrix,
    "coo_array": sp.coo_array,
    "lil_array": sp.lil_array,
    "sparse uint8": lambda X: sp.csc_array(X.astype("uint8")),
    "sparse duplicates": unsorted_with_duplicates,
    "pandas": lambda X: pd.DataFrame(as_columns(X)),
    "polars": lambda X: pl.DataFrame(as_columns(X)),
    "arrow": lambda X: pa.table(as_columns(X)),
}


@both_shapes
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_x_gives_the_same_path(shape, form):
    X, y = make(shape, kind="counts")
    X *= 20  # squares overflow the narrow types
    path = riata.fit_path(FORMS[form](X), y, l1_ratio=0.5, n_lambdas=6)
    assert_optimal(path, X, y, l1_ratio=0.5)
    assert_close(path.predict(FORMS[form](X)), X @ coefs_of(path).T + path.intercepts, 1e-12)


@both_shapes
def test_boolean_and_memory_mapped_x(shape, tmp_path):
    X, y = make(shape, kind="binary")
    np.save(tmp_path / "X.npy", X)
    for given in (X.astype(bool), np.load(tmp_path / "X.npy", mmap_mode="r")):
        assert_optimal(riata.fit_path(given, y, n_lambdas=6), X, y)


def test_factors_and_bounds_by_column_name():
    X, y = make((40, 3))
    frame = pl.DataFrame(as_columns(X))
    path = riata.fit_path(frame, y, penalty_factor={"c2": 0}, lower={"c0": 0}, upper={"c1": 0.1})
    bounds = {"lower": [0, -np.inf, -np.inf], "upper": [np.inf, 0.1, np.inf]}
    assert_optimal(path, X, y, penalty_factor=[1, 1, 0], **bounds)
    assert list(path.at(0.1).feature_names) == frame.columns


@every_family
def test_a_path_can_be_shown_and_pickled(family):
    X, y = make(family=family)
    path = pickle.loads(pickle.dumps(riata.fit_path(X, y, family=family, n_lambdas=7)))
    assert len(path.table().to_pandas()) == 7
    assert family in repr(path)
    lam, intercept, coef = solutions(path)[4]
    assert_close(path.at(lam * (1 + 1e-9)).coef, coef)
    assert_array_equal(path.model(4).coef, coef)
    assert_array_equal(path.model(4).intercept, intercept)

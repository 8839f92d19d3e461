"""What Zou and Hastie (2005) state about the elastic net and LARS-EN, and their Table 1.

As in the paper, y is centred, and columns are centred and have length 1.
"""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import riata

EXAMPLES = Path(__file__).parents[1] / "examples"


def standardised(n, p, correlation=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + correlation * rng.normal(size=(n, 1))
    y = X[:, :3] @ [3, 2, -2] + rng.normal(size=n)
    X -= X.mean(axis=0)
    return X / np.linalg.norm(X, axis=0), y - y.mean()


def naive(X, y, lambda2, lambda1):
    return riata.lars_en(X, y, lambda2).at(lambda1=lambda1, corrected=False).coef


def soft_threshold(z, by):
    return np.sign(z) * np.maximum(np.abs(z) - by, 0)


def least(loss, p, **options):
    """Minimise `loss(b, |b|_1)` with a general optimiser, over b's positive and negative parts."""
    found = minimize(
        lambda parts: loss(parts[:p] - parts[p:], parts.sum()),
        np.zeros(2 * p),
        method="SLSQP",
        jac="3-point",
        bounds=[(0, None)] * (2 * p),
        tol=1e-13,
        **options,
    ).x
    return found[:p] - found[p:]


def test_the_naive_estimate_minimises_the_penalised_sum_of_squares():
    X, y = standardised(30, 5)
    expected = least(lambda b, norm: np.sum((y - X @ b) ** 2) + 0.7 * b @ b + 14 * norm, 5)
    assert np.abs(expected).min() < 1e-9
    np.testing.assert_allclose(naive(X, y, 0.7, 14), expected, atol=1e-4)


def test_it_is_least_squares_under_a_mixed_bound():
    X, y = standardised(30, 5)
    coef, a = naive(X, y, 0.7, 14), 0.7 / (14 + 0.7)
    bound = (1 - a) * np.abs(coef).sum() + a * coef @ coef

    def room(parts):
        return bound - (1 - a) * parts.sum() - a * np.sum((parts[:5] - parts[5:]) ** 2)

    constraint = {"type": "ineq", "fun": room}
    expected = least(lambda b, norm: np.sum((y - X @ b) ** 2), 5, constraints=constraint)
    np.testing.assert_allclose(coef, expected, atol=1e-4)


def test_lemma_1_it_is_a_lasso_on_stacked_data():
    (X, y), lambda2, lambda1 = standardised(12, 20), 0.5, 1.5
    root = np.sqrt(1 + lambda2)
    stacked = np.vstack([X, np.sqrt(lambda2) * np.eye(20)]) / root
    lasso = riata.lars_en(stacked, np.r_[y, np.zeros(20)], fit_intercept=False)
    np.testing.assert_allclose(
        lasso.at(lambda1=lambda1 / root).coef, root * naive(X, y, lambda2, lambda1)
    )


def test_it_can_keep_more_columns_than_rows_and_the_lasso_cannot():
    X, y = standardised(10, 40)
    assert riata.lars_en(X, y).sizes.max() == 9
    assert riata.lars_en(X, y, 0.1).sizes.max() == 40


def test_the_correction_shrinks_correlations_and_not_variances():
    (X, y), lambda2, lambda1 = standardised(30, 5), 2.0, 14
    coef = riata.lars_en(X, y, lambda2).at(lambda1=lambda1).coef
    np.testing.assert_allclose(coef, (1 + lambda2) * naive(X, y, lambda2, lambda1))
    shrunk = X.T @ X / (1 + lambda2)
    np.fill_diagonal(shrunk, 1)
    expected = least(lambda b, norm: b @ shrunk @ b - 2 * y @ X @ b + lambda1 * norm, 5)
    np.testing.assert_allclose(coef, expected, atol=1e-4)


def test_a_large_lambda2_soft_thresholds_each_column_alone():
    X, y = standardised(30, 8)
    lambda1 = 2 * np.median(np.abs(X.T @ y))
    coef = riata.lars_en(X, y, 1e8).at(lambda1=lambda1).coef
    np.testing.assert_allclose(coef, soft_threshold(X.T @ y, lambda1 / 2), atol=1e-6)


@pytest.mark.parametrize(("lambda2", "lambda1"), [(2, 0), (0, 3), (2, 3)])
def test_orthonormal_columns_have_closed_forms(lambda2, lambda1):
    X, y = standardised(30, 8)
    X = np.linalg.qr(X)[0]
    expected = soft_threshold(X.T @ y, lambda1 / 2) / (1 + lambda2)
    np.testing.assert_allclose(naive(X, y, lambda2, lambda1), expected, atol=1e-12)


@pytest.mark.parametrize("lambda2", [1e-4, 0.1, 10])
def test_identical_columns_get_identical_coefficients_along_the_whole_path(lambda2):
    X, y = standardised(12, 20)
    coefs = riata.lars_en(np.hstack([X, X, -X]), y, lambda2).coefs.toarray()
    first, second, negated = np.split(coefs, 3, axis=1)
    np.testing.assert_array_equal(first != 0, second != 0)
    np.testing.assert_allclose(second, first, atol=1e-9)
    np.testing.assert_allclose(negated, -first, atol=1e-9)


@pytest.mark.parametrize("lambda2", [0.1, 10])
def test_theorem_1_bounds_the_gap_between_correlated_columns(lambda2):
    X, y = standardised(25, 10, correlation=4)
    coefs = riata.lars_en(X, y, lambda2, corrected=False).coefs.toarray()
    bound = np.linalg.norm(y) * np.sqrt(2 * (1 - X.T @ X).clip(0)) / lambda2
    one_sign = coefs[:, :, None] * coefs[:, None] > 0
    assert (np.abs(coefs[:, :, None] - coefs[:, None]) <= bound)[one_sign].all()

    # The same on columns of variance 1, some of them negated.
    Z = X * 5 * np.resize([1, -1], 10)
    r = np.corrcoef(Z.T)
    for b in riata.lars_en(Z, y, lambda2, corrected=False).coefs.toarray():
        aligned = np.sign(r) * b
        bound = y.std() * np.sqrt(2 * (1 - np.abs(r)).clip(0)) / lambda2
        assert (np.abs(b[:, None] - aligned) <= bound)[b[:, None] * aligned > 0].all()


def test_the_path_is_linear_between_knots():
    X, y = standardised(20, 30)
    knots = riata.lars_en(X, y, 0.2)
    halfway = (knots.l1[1:] + knots.l1[:-1]) / 2
    solved = riata.fit_path(X, y, lambda2=0.2, corrected=True, lambdas=halfway, tol=1e-11)
    coefs = knots.coefs.toarray()
    np.testing.assert_allclose(solved.coefs.toarray(), (coefs[1:] + coefs[:-1]) / 2, atol=1e-7)


def test_the_stacked_matrix_is_never_built():
    X, y = standardised(20, 20_000)
    riata.lars_en(X, y, 0.1, max_steps=1)  # compiles
    tracemalloc.start()
    knots = riata.lars_en(X, y, 0.1, max_steps=40)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(knots) == 41
    assert peak < 8 * 20_000**2 / 100


def test_step_0_is_the_null_model_and_fraction_1_is_ridge():
    X, y = standardised(20, 30)
    knots, ridge = riata.lars_en(X, y, 0.5), np.linalg.solve(X.T @ X + 0.5 * np.eye(30), X.T @ y)
    assert knots.lambda1[0] == pytest.approx(2 * np.abs(X.T @ y).max())
    assert knots.at(step=0).size == 0
    np.testing.assert_allclose(knots.at(fraction=1, corrected=False).coef, ridge)
    early = riata.lars_en(X, y, 0.5, max_steps=12).at(fraction=0.1, corrected=False)
    assert np.abs(early.coef).sum() == pytest.approx(0.1 * np.abs(ridge).sum())


@pytest.mark.parametrize(
    ("lambda2", "fraction", "corrected", "error"),
    [
        (0, 1, False, 0.586329),
        (1, 1, False, 0.565539),
        (0, 0.39, True, 0.498737),
        (1000, 0.26, True, 0.380521),
    ],
)
def test_prostate_agrees_with_the_authors_r_package(
    shared_data, lambda2, fraction, corrected, error
):
    frame = pd.read_csv(shared_data / "prostate_original.csv")
    train = frame.pop("train") == 1
    model = riata.lars_en(frame[train], "lpsa", lambda2).at(fraction=fraction, corrected=corrected)
    found = np.mean((model.predict(frame[~train]) - frame["lpsa"][~train]) ** 2)
    assert found == pytest.approx(error, abs=5e-7)


def run_example(name, folder):
    command = [sys.executable, EXAMPLES / name, folder]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_table_1_matches_every_printed_digit(shared_data):
    rows = run_example("table1_prostate.py", shared_data).stdout.splitlines()[3:8]
    published = [
        ("0.586 (0.184)", "all"),
        ("0.566 (0.188)", "all"),
        ("0.499 (0.161)", "lcavol, lweight, lbph, svi, pgg45"),
        ("0.566 (0.188)", "all"),
        ("0.381 (0.105)", "lcavol, lweight, svi, lcp, pgg45"),
    ]
    for row, (error, columns) in zip(rows, published, strict=True):
        assert row.count(error) == 2  # ours, and the paper's beside it
        assert row.rstrip().endswith(f"  {columns}")


def test_table_4_is_printed_beside_the_published_row(shared_data):
    published, *ours = run_example("table4_leukemia.py", shared_data).stdout.splitlines()[3:]
    assert published.split() == ["published", "0.01", "82", "45", "3/38", "0/34"]
    assert len(ours) == 3
    # Eleven guesses at the paper's preprocessing gave these ranges with the authors' R package.
    *_, genes, _, test_errors = ours[0].split()
    assert 48 <= int(genes) <= 66
    assert test_errors in [f"{count}/34" for count in range(5)]


def test_an_example_says_when_its_data_are_missing(tmp_path):
    result = run_example("table4_leukemia.py", tmp_path)
    assert result.returncode == 2
    assert "leukemia.npz is missing" in result.stderr

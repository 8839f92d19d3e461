"""Bad input to fit_path and cv_path is refused, naming the argument and the place."""

import numpy as np
import pytest
import scipy.sparse as sp
from problems import TALL, WIDE, make

import riata

X, y = make((20, 4))
ONES = np.ones(20)
both_functions = pytest.mark.parametrize("fit", [riata.fit_path, riata.cv_path])


def spoiled(array, place, value):
    array = np.array(array, float)
    array[place] = value
    return array


def assert_refused(words, fit, **arguments):
    with pytest.raises((ValueError, TypeError)) as caught:
        fit(**{"X": X, "y": y} | arguments)
    assert [word for word in words.split() if word not in str(caught.value)] == [], caught.value


@both_functions
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("store", [np.asarray, np.float32, sp.csr_array])
@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_a_value_in_x_that_is_not_finite(fit, value, store, shape):
    X, y = make(shape, "binomial")
    X = store(spoiled(X, (13, 6), value))
    for options in ({}, {"family": "binomial"}, {"l1_ratio": 0}):
        assert_refused("X row 13 column 6", fit, X=X, y=y, **options)


@both_functions
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"y": spoiled(y, 13, np.nan)}, "y 13"),
        ({"y": spoiled(y, 13, np.inf)}, "y 13"),
        ({"y": y[:-1]}, "y 19 20"),
        ({"y": y * 1e-200}, "y rescale"),
        ({"X": X * 1e200}, "X rescale"),
        ({"y": None}, "y"),
        ({"y": np.column_stack([y, y])}, "y"),
        ({"X": X[:0], "y": y[:0]}, "X"),
        ({"X": X[:, :0]}, "X"),
        ({"X": X[:, :, None]}, "X"),
        ({"X": X + 1j}, "X"),
        ({"sample_weight": spoiled(ONES, 13, -1)}, "sample_weight 13"),
        ({"sample_weight": spoiled(ONES, 13, np.nan)}, "sample_weight 13"),
        ({"sample_weight": ONES[1:]}, "sample_weight 19 20"),
        ({"sample_weight": 0 * ONES}, "sample_weight"),
        ({"offset": spoiled(ONES, 13, np.inf)}, "offset 13"),
        ({"offset": ONES[1:]}, "offset 19 20"),
        ({"family": "gamma"}, "family gamma binomial"),
        ({"family": "binomial", "y": ONES}, "y class"),
        ({"family": "multinomial", "y": ONES}, "y class"),
        ({"family": "binomial", "y": np.arange(20) % 3}, "y multinomial"),
        ({"family": "binomial", "y": y > 5, "sample_weight": 1.0 * (y > 5)}, "class"),
        ({"family": "poisson", "y": spoiled(ONES, 13, -1)}, "y 13"),
        ({"family": "poisson", "y": 0 * ONES}, "y"),
        ({"l1_ratio": 1.5}, "l1_ratio 1.5"),
        ({"l1_ratio": np.nan}, "l1_ratio"),
        ({"l1_ratio": "half"}, "l1_ratio"),
        ({"l1_ratio": []}, "l1_ratio"),
        ({"lambda2": -1}, "lambda2"),
        ({"lambda2": np.inf}, "lambda2"),
        ({"lambda2": 1, "l1_ratio": 0.5}, "lambda2 l1_ratio"),
        ({"lambdas": [1, -1]}, "lambdas"),
        ({"lambdas": [1, np.nan]}, "lambdas"),
        ({"lambdas": []}, "lambdas"),
        ({"n_lambdas": 0}, "n_lambdas"),
        ({"n_lambdas": 2.5}, "n_lambdas"),
        ({"penalty_factor": [1, 1, -1, 1]}, "penalty_factor 2"),
        ({"penalty_factor": [1, 1, np.nan, 1]}, "penalty_factor 2"),
        ({"penalty_factor": [1, 1]}, "penalty_factor 2 4"),
        ({"lower": [0, 0, 3, 0], "upper": 1}, "lower upper 2"),
        ({"lower": np.nan}, "lower"),
        ({"lower": np.inf}, "lower"),
        ({"upper": [1, 1]}, "upper 2 4"),
        ({"max_features": -1}, "max_features"),
        ({"tol": -1}, "tol"),
        ({"tol": np.nan}, "tol"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"alpha": 1}, "alpha"),
        ({"corrected": True, "standardize": False}, "corrected standardi"),
        ({"corrected": True, "family": "poisson", "y": ONES.cumsum()}, "corrected"),
        ({"corrected": True, "penalty_factor": [1, 2, 1, 1]}, "corrected factor"),
        ({"corrected": True, "upper": 1}, "corrected bound"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments(fit, arguments, words):
    assert_refused(words, fit, **arguments)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"cv": 21}, "cv 21 20"),
        ({"cv": 1}, "cv"),
        ({"cv": 5, "sample_weight": np.arange(20) < 4}, "cv 5 4"),
        ({"cv": np.arange(19) % 2}, "cv 19 20"),
        ({"cv": np.zeros(20, int)}, "cv"),
        ({"cv": [(np.arange(10), np.arange(10, 21))]}, "cv"),
        ({"groups": np.arange(19)}, "groups"),
        ({"metric": "auc"}, "auc"),
        ({"metric": "best"}, "metric"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_of_cross_validation(arguments, words):
    assert_refused(words, riata.cv_path, **arguments)


def test_bad_questions_to_a_result():
    cv = riata.cv_path(X, y, n_lambdas=3, cv=2)
    for lam in (-1, np.nan):
        with pytest.raises(ValueError, match="lam"):
            cv.path.at(lam)
    with pytest.raises(ValueError, match="rule"):
        cv.best("2se")
    with pytest.raises(ValueError, match="column"):
        cv.path.predict(X[:, :3])
    assert_refused("l1_ratio", riata.fit_path, l1_ratio=[1, 0.5])

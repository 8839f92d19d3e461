"""What `prepare` accepts, and what it says about the rest."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from riata.methods.data import prepare

X = np.arange(18.0).reshape(6, 3) ** 2
y = np.array([0.0, 1, 0, 1, 1, 0])


def changed(values, place, value):
    values = np.array(values, dtype=float if isinstance(value, float | int) else object)
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": changed(X, (2, 1), np.nan)}, r"X has a missing value \(NaN\) in row 2, column 1"),
        ({"X": changed(X, (2, 1), None)}, "X has a missing .* row 2, column 1"),
        ({"X": changed(X, (2, 1), pd.NA)}, "X has a missing .* row 2, column 1"),
        ({"X": changed(X, (2, 1), "word")}, "X must hold numbers.*'word' in row 2, column 1"),
        ({"X": np.ma.masked_equal(X.astype(int), 49)}, "X has a missing .* row 2, column 1"),
        ({"X": sparse.csr_array(changed(X, (2, 1), -np.inf))}, "X has an inf.* row 2, column 1"),
        ({"X": X[:0], "y": []}, "X is empty"),
        ({"X": X[:, :0]}, "X is empty"),
        ({"X": X[:, 0]}, "X must have rows and columns"),
        ({"X": [[1, 2], [3]]}, "X is not rectangular"),
        ({"y": None}, "y is required"),
        ({"y": y[:5]}, "y has 5 rows, but X has 6"),
        ({"y": X}, "y must have one value a row"),
        ({"y": changed(y, 3, np.inf)}, "y has an infinite .* row 3"),
        ({"y": list("ababab")}, "y must hold numbers.*binomial"),
        ({"family": "cox"}, "family must be one of"),
        ({"family": "binomial", "y": np.ones(6)}, "y has only one class"),
        ({"family": "binomial", "sample_weight": y}, "y has only one class"),
        ({"family": "binomial", "y": list("abcabc")}, "y has 3 classes.*multinomial"),
        ({"family": "binomial", "y": [*"abab", np.nan, "a"]}, "y has a missing value in row 4"),
        ({"family": "multinomial", "y": X[:, 0] / 7}, "y looks continuous"),
        ({"family": "multinomial", "offset": y}, "offset must have a column for each class"),
        ({"family": "poisson", "y": changed(y, 4, -2)}, r"y has a negative count \(-2\) in row 4"),
        ({"family": "poisson", "y": 0 * y}, "y is 0 in every row"),
        ({"sample_weight": changed(y, 5, -1)}, "sample_weight has a negative .* row 5"),
        ({"sample_weight": changed(y, 5, np.nan)}, "sample_weight has a missing .* row 5"),
        ({"sample_weight": 0 * y}, "sample_weight is zero in every row"),
        ({"sample_weight": y[:2]}, "sample_weight has 2 rows"),
        ({"offset": changed(y, 1, np.inf)}, "offset has an infinite .* row 1"),
    ],
)
def test_bad_values_are_named_and_placed(arguments, message):
    with pytest.raises(ValueError, match=message):
        prepare(**{"X": X, "y": y} | arguments)


@pytest.mark.parametrize("bad", [X + 1j, sparse.csr_array(X + 1j), X.astype("datetime64[D]")])
def test_only_real_numbers_are_taken(bad):
    with pytest.raises(TypeError, match="X must hold real numbers"):
        prepare(bad, y)


def test_arrays_are_not_copied_and_other_forms_agree():
    for given in (X, X.astype(np.float32), np.asfortranarray(X.astype(np.int16)), X[:, ::2]):
        assert prepare(given, y).X is given
    for given in (X.tolist(), X.astype(object), np.ma.array(X)):
        data = prepare(given, y[:, None])
        assert type(data.X) is np.ndarray
        assert np.array_equal(data.X, X)
        assert np.array_equal(data.y, y)
    assert prepare(data) is data


@pytest.mark.parametrize("form", [sparse.csc_array, sparse.csr_matrix, sparse.coo_array])
def test_sparse_input_becomes_canonical_and_is_left_as_it_was(form):
    parts = np.array([1, 2, 3, 4], np.float32), np.array([4, 1, 4, 0]), np.array([0, 3, 3, 4])
    given = form(sparse.csc_array(parts, shape=(6, 3)))
    before = given.data.copy()
    found = prepare(given, y).X
    assert (found.format, found.dtype, found.indices.dtype) == ("csc", np.float64, np.int32)
    assert (found.data.tolist(), found.indices.tolist()) == ([2, 4, 4], [1, 4, 0])
    assert np.array_equal(given.data, before)


@pytest.mark.parametrize("pair", [("no", "yes"), (False, True), (-1, 1), (0.5, 2.5)])
@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical])
def test_labels_come_back_as_given(pair, form):
    labels = [pair[int(value)] for value in y]
    data = prepare(y[:, None], form(labels), family="binomial")
    predicted = data.model(-1.0, [2.0]).predict(y[:, None]).tolist()
    assert np.array_equal(data.y, y)
    assert predicted == labels
    assert type(predicted[0]) is type(pair[0])


def test_a_class_seen_only_at_weight_zero_does_not_exist():
    data = prepare(X, list("abcabz"), family="multinomial", sample_weight=[1, 1, 1, 1, 1, 0])
    assert (data.classes.tolist(), data.n_rows) == (["a", "b", "c"], 5)
    assert np.array_equal(data.y[:3], np.eye(3))


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
def test_moments_weigh_rows_as_repeats_and_survive_large_means(form):
    counts, values = np.array([1, 0, 2, 3, 1, 1]), X % 3 + [0, 0, 1e9]
    means, scales = prepare(form(values), y, sample_weight=counts).moments
    assert np.allclose(means, values.repeat(counts, axis=0).mean(axis=0), rtol=1e-14)
    assert np.allclose(scales, values.repeat(counts, axis=0).std(axis=0), rtol=1e-9, atol=1e-6)


def test_values_by_column():
    data = prepare(X, y)
    assert data.per_column(None, "upper", np.inf).tolist() == [np.inf] * 3
    assert data.per_column({0: 5, "x2": 7}, "upper", 1).tolist() == [5, 1, 7]
    for bad, message in [([1, 2], "X has 3 columns"), ({3: 1}, "names 3"), (np.nan, "missing")]:
        with pytest.raises(ValueError, match=f"upper .*{message}"):
            data.per_column(bad, "upper", 1)

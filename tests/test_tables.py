"""Data frames: what is learned from them, and how it is applied to new rows."""

import datetime
import decimal
import functools
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import riata
from riata import DataWarning
from riata.methods.data import prepare
from riata.tables.learning import learn
from riata.tables.survey import Survey, survey

COLUMNS = {
    "area": [1.0, None, 3.0, 4.0, 8.0, 4.0],
    "town": ["b", "a", None, "b", "b", "a"],
    "rooms": [1, 2, 3, 1, 2, 3],
    "pool": [True, False, None, True, False, False],
    "code": ["020", "030", "020", "020", "030", "020"],
}
y = np.array([1.0, 4, 2, 8, 5, 7])


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"])
def table(request):
    return request.param


def some_model(data):
    return data.model(1.0, np.random.default_rng(0).normal(size=data.n_columns))


def messy(n, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "large": np.where(rng.random(n) < 0.2, np.nan, 1e8 + rng.normal(size=n)),
            "town": rng.choice(["a", "b", "c", None], n),
            "rare": ["x", "y"] * (n // 2 - 1) + ["z", "y"],
            "late": [*rng.normal(size=n - 1), np.nan],
            "count": rng.integers(0, 5, n),
        }
    )
    return frame, rng.normal(size=n), rng.integers(0, 4, n) + (np.arange(n) >= n - 2.0)


def test_every_library_gives_the_same_encoding(table):
    data = prepare(table(COLUMNS), y)
    assert dict(zip(data.names, data.X.T.tolist(), strict=True)) == {
        "area": [1, 4, 3, 4, 8, 4],
        "area (missing)": [0, 1, 0, 0, 0, 0],
        "town=a": [0, 1, 0, 0, 0, 1],
        "town=b": [1, 0, 0, 1, 1, 0],
        "town (missing)": [0, 0, 1, 0, 0, 0],
        "rooms": [1, 2, 3, 1, 2, 3],
        "pool": [1, 0, 0.4, 1, 0, 0],
        "pool (missing)": [0, 0, 1, 0, 0, 0],
        "code=020": [1, 0, 1, 1, 0, 1],
        "code=030": [0, 1, 0, 0, 1, 0],
    }


def test_special_types_mean_what_plain_ones_do():
    plain, frame = prepare(pd.DataFrame(COLUMNS), y), pl.DataFrame(COLUMNS)
    decimals = [None if value is None else decimal.Decimal(value) for value in COLUMNS["area"]]
    typed = frame.cast(
        {"town": pl.Categorical, "code": pl.Enum(["030", "020", "0"]), "rooms": pl.UInt8}
    )
    for given in [
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).convert_dtypes().astype(object),
        pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(COLUMNS | {"area": decimals}).astype({"town": "category"}),
        pl.DataFrame(COLUMNS | {"area": decimals}),
        typed,
        typed.to_arrow(),
        pa.concat_tables([frame[:2].to_arrow(), frame[2:].to_arrow()]),
        pa.record_batch(COLUMNS),
    ]:
        data = prepare(given, y)
        assert data.names == plain.names
        assert np.array_equal(data.X, plain.X)


def test_names_are_not_patterns_and_lists_are_left_out(table):
    with pytest.warns(DataWarning, match="neither numbers nor text: 'lists'"):
        data = prepare(table({"*": y, "^a.*$": list("ababab"), "lists": [[1, 2]] * 6}), y)
    assert data.names == ["*", "^a.*$=a", "^a.*$=b"]


def test_tall_tables_of_mixed_numbers(table):
    counts = np.arange(6000) % 97
    columns = {"a": np.sqrt(counts), "b": counts.astype(np.int8), "c": [None, *[5] * 5999]}
    expected = np.column_stack([np.sqrt(counts), counts, np.full(6000, 5), np.arange(6000) == 0])
    assert np.array_equal(prepare(table(columns), counts).X, expected)


def test_a_numeric_pandas_frame_is_not_copied():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32))
    assert np.shares_memory(prepare(frame, y).X, frame.to_numpy())


def test_a_row_predicts_the_same_alone_in_any_order_and_type(table, tmp_path):
    data = prepare(table(COLUMNS), y)
    some_model(data).save(tmp_path / "model.json")
    model = riata.load(tmp_path / "model.json")
    expected = some_model(data).predict(table(COLUMNS))
    assert np.array_equal(model.predict(table(COLUMNS)), expected)
    assert np.allclose(expected, 1 + data.X @ model.coef)
    as_text = {k: [None if v is None else str(v) for v in vs] for k, vs in COLUMNS.items()}
    as_number = COLUMNS | {"code": [int(code) for code in COLUMNS["code"]]}
    with warnings.catch_warnings(action="error"):
        for columns in (COLUMNS, as_text, as_number):
            for row in range(6):
                alone = {name: columns[name][row : row + 1] for name in reversed(columns)}
                assert np.allclose(model.predict(table(alone | {"extra": ["?"]})), expected[row])
    assert model.predict(table({name: [] for name in COLUMNS})).shape == (0,)
    with pytest.raises(ValueError, match=r"lacks .*'town'.*did you mean 'Town'"):
        model.predict(table({k.replace("to", "To"): v for k, v in COLUMNS.items()}))


def test_what_training_never_saw_gives_its_mean_with_one_warning(table):
    data = prepare(table(COLUMNS), y, sample_weight=y)
    new = table(COLUMNS | {"town": ["new"] * 6, "code": [None] * 6, "rooms": ["many"] * 6})
    expected = data.X.copy()
    expected[:, [2, 3, 4, 5, 8, 9]] = np.average(data.X, axis=0, weights=y)[[2, 3, 4, 5, 8, 9]]
    with pytest.warns(DataWarning, match="'many'.*'town' has 'new' in 6 rows") as caught:
        predicted = some_model(data).predict(new)
    assert [warning.filename for warning in caught] == [__file__]
    assert np.allclose(predicted, 1 + expected @ some_model(data).coef)
    assert np.allclose(data.encoding.transform(new, quiet=True), expected)


def test_rows_without_a_response_are_left_out_and_counted(table):
    given = table(COLUMNS | {"sold": ["y", None, "n", "y", None, "n"]})
    with pytest.warns(DataWarning, match="2 rows without a response"):
        data = prepare(given, "sold", family="binomial", sample_weight=[1, np.nan, 1, 2, 1, 1])
    assert (data.y.tolist(), data.target) == ([1, 0, 1, 0], "sold")
    assert data.align(range(6), "groups").tolist() == [0, 2, 3, 5]
    assert "code=030" not in data.names
    assert some_model(data).statistics == {"n_rows": 4, "rows_without_response": 2}
    with pytest.raises(ValueError, match="row 5"):
        prepare(given, "sold", family="binomial", sample_weight=[1, 1, 1, 1, 1, -1])


@pytest.mark.filterwarnings("ignore::riata.DataWarning")
def test_missing_labels_are_found_in_categorical_responses():
    labels = pl.Series(["y", None, "n", "y", None, "n"], dtype=pl.Categorical)
    arrow = pa.array(labels.to_list()).dictionary_encode()
    for given in (labels, arrow, pa.chunked_array([arrow]), pd.Categorical(labels.to_list())):
        assert prepare(pl.DataFrame(COLUMNS), given, family="binomial").y.tolist() == [1, 0, 1, 0]


def test_bad_tables_are_explained(table):
    with pytest.raises(ValueError, match=r"infinite .* row 4, column 'area'"):
        prepare(table(COLUMNS | {"area": [1.0, 2, 3, 4, np.inf, 6.0]}), [np.nan, *y[1:]])
    with pytest.raises(ValueError, match=r"y names 'rom'.*did you mean 'rooms'"):
        prepare(table(COLUMNS), "rom")
    with pytest.raises(ValueError, match=r"no usable column.*identifiers: 'name'"):
        prepare(table({"name": list("abcdef")}), y)


def test_pandas_indexes_must_match_and_names_must_differ():
    frame = pd.DataFrame(COLUMNS)
    with pytest.raises(ValueError, match="X and y have different indexes"):
        prepare(frame, pd.Series(y)[::-1])
    with pytest.raises(ValueError, match="X and sample_weight have different indexes"):
        prepare(frame, y, sample_weight=pd.Series(y)[::-1])
    with pytest.raises(ValueError, match="more than one column named 'area'"):
        prepare(frame[["area", "area"]], y)
    with pytest.raises(TypeError, match="in memory"):
        prepare(pl.LazyFrame(COLUMNS), y)


def test_identifiers_and_dates_are_left_out_but_a_trend_is_not(table):
    days = [datetime.date(2020, 1, 1 + day % 9) for day in range(30)]
    columns = {
        "": list(range(30)),
        "customer_id": [float(7 * row) for row in range(30)],
        "name": [f"n{row}" for row in range(30)],
        "day": days,
        "written": [str(day) for day in days],
        "nothing": [None] * 30,
        "year": list(range(1990, 2020)),
        "grade": [1, 2, 3] * 10,
    }
    with pytest.warns(DataWarning) as caught:
        data = prepare(table(columns), np.arange(30))
    assert data.names == ["year", "grade"]
    assert [str(warning.message) for warning in caught] == [
        "Left out, as identifiers: '', 'customer_id', 'name'.",
        "Left out, as dates: 'day', 'written'.",
        "Left out, as empty: 'nothing'.",
    ]
    assert "treated as numeric: 'grade'." in data.encoding.notices[-1]
    with pytest.warns(DataWarning):
        data = prepare(
            table(columns), np.arange(30), categorical=["grade"], numeric=[""], drop=["year"]
        )
    assert data.names == ["", "grade=1", "grade=2", "grade=3"]


def test_a_stray_word_does_not_make_categories(table):
    values = [str(3 * (row % 150)) for row in range(300)]
    with pytest.warns(DataWarning, match="'oops' as missing: 'size'"):
        data = prepare(table({"size": [*values, "oops"]}), np.arange(301))
    assert data.X[[1, 300]].tolist() == [[3, 0], [pytest.approx(223.5), 1]]
    with pytest.raises(ValueError, match="'size' holds numbers written as text"):
        prepare(table({"size": [f"{value},5" for value in values]}), np.arange(300))
    with pytest.warns(DataWarning, match="150 levels"):
        prepare(table({"size": [value.zfill(5) for value in values]}), np.arange(300))


def test_weights_equal_repeated_rows():
    frame, response, weights = messy(60)
    frame.loc[np.flatnonzero(weights == 0)[0], ["town", "count"]] = ["only here", np.nan]
    rows = np.repeat(np.arange(60), weights.astype(int))
    weighted = prepare(frame, response, sample_weight=weights)
    repeated = prepare(frame.iloc[rows], response[rows])
    assert weighted.names == repeated.names
    assert np.allclose(weighted.X[rows], repeated.X, rtol=1e-14)


@pytest.mark.parametrize("size", [1, 7, 60])
def test_batches_teach_what_the_whole_does(size):
    frame, _, weights = messy(60)
    frame["id"], frame["stray"] = range(60), [f"{row}.5" for row in range(59)] + ["?"]
    parts = [survey(frame[at : at + size], weights[at : at + size]) for at in range(0, 60, size)]
    with pytest.warns(DataWarning):
        whole = learn(survey(frame, weights))
    with pytest.warns(DataWarning):
        merged = learn(functools.reduce(Survey.merge, pickle.loads(pickle.dumps(parts))))
    assert (merged.names, merged.notices) == (whole.names, whole.notices)
    assert np.array_equal(merged.row_counts, whole.row_counts)
    first, second = (encoding.transform(frame, quiet=True) for encoding in (merged, whole))
    assert np.allclose(first, second, rtol=1e-14)


def test_a_split_is_encoded_as_by_its_training_rows_alone():
    frame, response, weights = messy(60)
    data = prepare(frame, response, sample_weight=weights)
    train, test = data.split(np.arange(40), np.arange(40, 60))
    alone = prepare(frame[:40], response[:40], sample_weight=weights[:40])
    shared = [data.names.index(name) for name in alone.names]
    assert set(data.names) - set(alone.names) == {"rare=z", "late (missing)"}
    assert np.allclose(train.X[:, shared], alone.X, rtol=1e-14)
    assert np.allclose(test.X[:, shared], alone.encoding.transform(frame[40:], quiet=True), 1e-14)
    assert np.allclose(train.encoding.transform(frame[40:], quiet=True), test.X, rtol=1e-14)
    adjustment = data.encoding.adjustment(np.average(data.X[:40], axis=0, weights=weights[:40]))
    assert np.allclose(data.X[40:] @ adjustment, test.X, rtol=1e-14)


def test_a_column_constant_in_training_stays_exactly_so():
    data = prepare(pd.DataFrame({"x": [0.1, 0.1, None, 0.1, 0.1, 7.3]}), y)
    assert data.split(np.arange(5), [5])[0].X[:, 0].tolist() == [0.1] * 5


def test_a_column_with_no_value_in_training_drops_out():
    frame = pd.DataFrame({"x": [None] * 4 + [2.0, 3.0], "t": [None] * 4 + ["a", "b"], "z": y})
    data = prepare(frame, y)
    expected = np.column_stack([np.zeros((6, 5)), y])
    assert np.array_equal(data.split(np.arange(4), np.arange(6))[1].X, expected)
    assert np.array_equal(data.X @ data.encoding.adjustment(data.X[:4].mean(axis=0)), expected)


def test_many_levels_go_sparse():
    codes = np.arange(12_000) % 3000
    frame = pl.DataFrame({"code": codes, "x": np.sqrt(codes)})
    data = prepare(frame, codes, categorical=["code"])
    assert sparse.issparse(data.X)
    model = some_model(data)
    expected = 1 + model.coef[codes] + model.coef[-1] * np.sqrt(codes)
    assert np.allclose(model.predict(frame), expected)
    assert np.allclose(model.predict(frame[:3]), expected[:3])
    assert data.split(np.arange(2990), [2999])[1].X.sum() == pytest.approx(1 + np.sqrt(2999))


def test_importance_is_the_spread_of_a_whole_contribution():
    frame, response, _ = messy(60)
    data = prepare(frame, response, sample_weight=np.arange(1, 61))
    model = some_model(data)
    for row in model.importance().rows():
        span = data.encoding.find(row["column"])
        variance = np.cov(data.X[:, span] @ model.coef[span], aweights=data.weights, ddof=0)
        assert row["importance"] == pytest.approx(np.sqrt(variance))
    assert len(model.importance()) == 5
    assert {row["term"]: row["rows"] for row in model.table().rows()}["rare=x"] == 29
    assert "rare=z" in model.summary().split("Unreliable")[1]
    assert "rare=z" not in model.summary().split("Unreliable")[0]


def test_rows_far_outside_the_training_range(table):
    encoding = prepare(table(COLUMNS), y).encoding
    rows, columns = encoding.far_outside(table(COLUMNS | {"area": [9.0, None, 80, -5, 0, 4.0]}))
    assert (np.flatnonzero(rows).tolist(), columns) == ([2, 3], ["area"])


def test_factors_and_bounds_by_name():
    data = prepare(pd.DataFrame(COLUMNS), y)
    factors = data.per_column({"town=b": 3, "town": 0, "area": 2}, "penalty_factor", 1)
    assert factors.tolist() == [2, 2, 0, 3, 0, 1, 1, 1, 1, 1]
    assert data.per_column(pd.Series({"area": 0}), "lower", -9)[:3].tolist() == [0, -9, -9]
    with pytest.raises(ValueError, match=r"lower names 'are'.*did you mean 'area'"):
        data.per_column({"are": 0}, "lower", 0)
    with pytest.raises(ValueError, match="give a dict"):
        data.per_column([1] * 5, "lower", 0)


def test_ames_needs_no_preparation(shared_data):
    frame = pd.read_csv(shared_data / "ames.csv", keep_default_na=False, na_values=[""])
    with pytest.warns(DataWarning, match="identifiers: 'Order', 'PID'"):
        data = prepare(frame, "SalePrice")
    assert len(data.encoding.columns) == 79
    assert {"Mas Vnr Type=None", "Mas Vnr Type (missing)"} < set(data.names)


def test_likely_slips_are_pointed_out(table):
    columns = {"age": [30.5, -999, 41, 52, -999, 20], "gain": [-999.0, -5, 1, 2, 3, 4.5]}
    columns["town"] = ["Ames", "AMES", "Rio", "Ames", "Rio", "Rio"]
    said = " ".join(prepare(table(columns), y).encoding.notices)
    assert "-999 is read as a number in 'age'." in said
    assert "'AMES' and 'Ames' in 'town'" in said


@pytest.mark.parametrize(
    "odd",
    [
        pa.array([1.5, None, 3, 4, 5, 9], pa.float32()),
        pa.array([2**63, 0, 1, 2, 3, 4], pa.uint64()),
        pa.array([2**24 + 1, None, 1, 2, 3, 4], pa.int32()),
        pa.array(np.arange(6, dtype=np.float16)),
        pa.array([True, False] * 3),
        pa.array(["a", "b"] * 3),
        pa.array([datetime.date(2020, 1, day) for day in range(1, 7)]),
        pa.array([datetime.timedelta(day) for day in range(1, 7)]),
    ],
    ids=lambda column: str(column.type),
)
@pytest.mark.parametrize("rest", [np.float64, np.float32, np.int8])
@pytest.mark.filterwarnings("ignore::riata.errors.DataWarning")
def test_a_column_reads_the_same_in_a_wide_arrow_table(odd, rest):
    numbers = np.random.default_rng(0).normal(0, 9, (1100, 6)).astype(rest)
    wide = pa.table({"odd": odd, "y": y.astype(rest)} | {f"c{j}": c for j, c in enumerate(numbers)})
    whole, narrow = prepare(wide, "y"), prepare(wide.select(range(3)), "y")
    assert whole.names[: narrow.n_columns] == narrow.names
    np.testing.assert_allclose(whole.X[:, : narrow.n_columns], narrow.X, rtol=1e-12)
    np.testing.assert_array_equal(whole.X[:, -1100:], numbers.T)


def test_the_common_level_of_two_is_as_unreliable_as_the_rare_one():
    x = np.random.default_rng(0).normal(size=200)
    table = pl.DataFrame({"x": x, "kind": ["common"] * 199 + ["rare"], "half": ["a", "b"] * 100})
    model = riata.fit_path(table, x + 30 * (np.arange(200) == 199)).at(0.1)
    terms = model.table(zeros=True)
    assert terms["rows"].tolist() == [None, 199, 1, 100, 100]
    assert terms["reliable"].tolist() == [True, False, False, True, True]
    assert "Mostly from unreliable terms: 'kind'." in model.summary()
    assert "kind=" not in model.summary().split("Unreliable")[0]


def test_padding_does_not_make_a_level_unseen():
    model = riata.ols(pl.DataFrame({"sale": ["WD", "New ", "a", "a "] * 2}), [1, 2, 3, 7] * 2)
    padded = pl.DataFrame({"sale": [" WD ", "New", "a", "a "]})
    assert model.predict(padded) == pytest.approx([1, 2, 3, 7])
    with pytest.warns(riata.DataWarning, match="Not seen"):  # it could be either level
        assert model.predict(pl.DataFrame({"sale": [" a"]})) == pytest.approx([3.25])

"""Batches, files and memory-mapped arrays give the answers of the same rows in memory."""

import json
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from large_data import assert_same_cv, assert_same_model, batches_of, problem, table

import riata
from riata.cli import main, streaming
from riata.errors import DataWarning
from riata.methods.chunked import passes, prepare_chunked

FAMILIES = ["gaussian", "binomial", "multinomial", "poisson"]
FEW = {"n_lambdas": 8, "cv": 4}


class Counted:
    """Batches that count the passes over them."""

    def __init__(self, batches):
        self.batches, self.passes = batches, 0

    def __iter__(self):
        self.passes += 1
        return iter(self.batches)


@pytest.fixture(params=["gathered", "apart"])
def _either_size(request, monkeypatch):
    """Small batches wait for each other; large ones are summarised alone."""
    if request.param == "apart":
        monkeypatch.setattr(passes, "_is_small", lambda chunks: False)


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("family", FAMILIES)
def test_uneven_empty_and_sorted_batches_change_nothing(family):
    X, y, weights, offset = problem(family)
    expected = riata.cv_path(X, y, family, 0.7, sample_weight=weights, offset=offset, **FEW)
    found = riata.cv_path(batches_of(X, y, weights, offset), family=family, l1_ratio=0.7, **FEW)
    assert_same_cv(found, expected)
    assert_same_model(found.path.at(0.013), expected.path.at(0.013))


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_an_iterator_is_enough_for_least_squares(fit_intercept):
    X, y, *_ = problem(shift=0)
    options = {"l1_ratio": [1, 0.5], "fit_intercept": fit_intercept, "upper": 1.0}
    found = riata.cv_path(iter(batches_of(X, y)), **options)
    expected = riata.cv_path(X, y, **options)
    assert_same_cv(found, expected)
    assert_same_model(found.path.at(0.013), expected.path.at(0.013))
    assert "x0" in found.best().summary()


def test_an_iterator_may_refill_one_buffer():
    X, y, *_ = problem()

    def refilled():
        rows, responses = np.empty((3, X.shape[1])), np.empty(3)
        for start in range(0, len(y), 3):
            rows[:], responses[:] = X[start : start + 3], y[start : start + 3]
            yield rows, responses

    assert_same_cv(riata.cv_path(refilled(), **FEW), riata.cv_path(X, y, **FEW))


@pytest.mark.parametrize(("method", "options"), [("ols", {}), ("ridge", {"lambda2": 0.1})])
@pytest.mark.parametrize("kind", [list, iter])
def test_ols_and_ridge_take_batches(method, options, kind):
    fit = partial(getattr(riata, method), **options)
    X, y, *_ = problem()
    assert_same_model(fit(kind(batches_of(X, y))), fit(X, y))


def test_ols_inference_and_ridge_leave_one_out_match():
    X, y, *_ = problem()
    found = riata.ols(iter(batches_of(X, y)))
    np.testing.assert_allclose(found.std_errors, riata.ols(X, y).std_errors, rtol=1e-8)
    assert_same_model(riata.ridge(batches_of(X, y)), riata.ridge(X, y))


def test_repeated_entries_of_a_sparse_batch_add_up():
    rng = np.random.default_rng(0)
    X = sp.csr_array(rng.random((500, 60)) * (rng.random((500, 60)) < 0.02))
    y = rng.standard_normal(500) * (rng.random(500) < 0.3)  # so that no column is mostly filled
    halves = sp.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)
    assert_same_model(riata.ols([(halves, y)]), riata.ols(X.toarray(), y))
    assert halves.nnz == 2 * X.nnz


@pytest.mark.usefixtures("_either_size")
def test_sparse_and_narrow_batches():
    X, y, *_ = problem(shift=0)
    X = np.where(X > 0.5, X, 0).astype(np.float32)
    expected = riata.cv_path(X, y, **FEW)
    assert_same_cv(riata.cv_path(batches_of(X, y), **FEW), expected)
    assert_same_cv(riata.cv_path(batches_of(sp.csr_array(X), y), **FEW), expected)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_groups_fold_labels_and_other_metrics(family):
    X, y, *_ = problem(family)
    labels = np.array(list("abcdefg"))[np.arange(len(y)) % 7]
    for options in ({"cv": labels}, {"cv": 3, "groups": labels, "metric": "mae"}):
        found = riata.cv_path(batches_of(X, y), family=family, n_lambdas=5, **options)
        assert_same_cv(found, riata.cv_path(X, y, family, n_lambdas=5, **options))


def test_an_iterator_takes_fold_labels_and_weights_for_all_rows():
    X, y, weights, _ = problem()
    options = {"cv": np.arange(len(y)) % 4, "sample_weight": weights}
    assert_same_cv(riata.cv_path(iter(batches_of(X, y)), **options), riata.cv_path(X, y, **options))


@pytest.mark.parametrize("library", [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, pl.DataFrame])
@pytest.mark.parametrize("target", ["y", "label"])
def test_tables_with_levels_and_gaps(library, target):
    whole = table().drop("label" if target == "y" else "y")
    options = {"family": "gaussian" if target == "y" else "binomial", **FEW}
    options["penalty_factor"] = {"town": 2.0}
    parts = [library(part) for (part,) in batches_of(whole)]
    with pytest.warns(DataWarning, match="without a response"):
        expected = riata.cv_path(whole, target, **options)
    with pytest.warns(DataWarning, match="without a response"):
        found = riata.cv_path(parts, target, **options)
    assert_same_cv(found, expected)
    assert found.best().statistics["rows_without_response"] == whole[target].null_count()
    predictions = np.concatenate(list(found.best().predict(parts)))
    assert predictions.tolist() == pytest.approx(expected.best().predict(whole).tolist())


def test_plain_tables_take_one_pass_and_a_late_gap_one_more():
    X, y, *_ = problem()
    whole = pd.DataFrame(X).add_prefix("x").assign(y=y)
    for expected_passes in (1, 2):
        parts = Counted([part for (part,) in batches_of(whole)])
        assert_same_cv(riata.cv_path(parts, "y", **FEW), riata.cv_path(whole, "y", **FEW))
        assert parts.passes == expected_passes
        whole.iloc[-2, 1] = np.nan
    with pytest.raises(ValueError, match=r"read only once.*'x1'"):
        riata.cv_path((part for (part,) in batches_of(whole)), "y")


def test_an_iterator_may_carry_identifiers_and_dates():
    X, y, *_ = problem()
    whole = pd.DataFrame(X).add_prefix("x").assign(y=y, id=range(600), day=pd.Timestamp(0))
    whole.insert(0, "Unnamed: 0", range(600))
    with pytest.warns(DataWarning, match="Left out"):
        found = riata.cv_path((part for (part,) in batches_of(whole)), "y")
    np.testing.assert_allclose(found.best().coef, riata.cv_path(X, y).best().coef, atol=1e-8)
    assert_same_model(pickle.loads(pickle.dumps(found)).path.at(0.1), found.path.at(0.1))


@pytest.mark.parametrize("target", ["y", "label"])
def test_the_command_line_streams_what_does_not_fit(tmp_path, monkeypatch, capsys, target):
    monkeypatch.chdir(tmp_path)
    whole = table().with_columns(label=(pl.col("label") == "high").cast(pl.Int8))
    for number, (part,) in enumerate(batches_of(whole.drop("y" if target != "y" else "label"))):
        part.write_csv(f"{number}.csv")
    printed = []
    for memory, name in ((1 << 40, "loaded.json"), (10_000, "streamed.json")):
        monkeypatch.setattr(streaming, "memory_limit", lambda memory=memory: memory)
        assert main(["fit", "*.csv", "--target", target, "--save", name, "--method", "lasso"]) == 0
        printed.append("in batches" in "".join(capsys.readouterr()))
    assert printed == [False, True]
    found, expected = riata.load("streamed.json"), riata.load("loaded.json")
    assert found.feature_names == expected.feature_names
    assert json.dumps(np.asarray(found.classes).tolist()) == ("null" if target == "y" else "[0, 1]")
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-8)


def test_a_truncated_file_leaves_no_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    whole = table().drop("label")
    for name in "ab":
        whole.write_csv(f"{name}.csv.gz", compression="gzip")
    assert main(["fit", "a.csv.gz", "--target", "y", "--stream", "--save", "model.json"]) == 0
    (tmp_path / "b.csv.gz").write_bytes((tmp_path / "a.csv.gz").read_bytes()[:-200])
    for command in (
        ["fit", "*.gz", "--target", "y", "--stream", "--save", "out.json"],
        ["predict", "model.json", "*.gz", "--output", "out.csv"],
    ):
        assert main(command) != 0
        assert "b.csv.gz" in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv.gz", "b.csv.gz", "model.json"}


@pytest.mark.filterwarnings("ignore::riata.errors.DataWarning")
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_a_glob_and_a_folder(tmp_path, suffix):
    whole = table().drop("label").with_columns(w=np.arange(600) % 3, site=np.arange(600) % 11)
    for number, (part,) in enumerate(batches_of(whole)):
        getattr(part, f"write_{suffix}")(tmp_path / f"{number}.{suffix}")
    single = tmp_path / f"_all.{suffix}"
    getattr(whole, f"write_{suffix}")(single)
    given = {"sample_weight": whole["w"], "groups": whole["site"]}
    expected = riata.cv_path(whole.drop("w", "site"), "y", **given, **FEW)
    for path in (single, tmp_path, str(tmp_path / f"?.{suffix}")):
        assert_same_cv(riata.cv_path(path, "y", sample_weight="w", groups="site", **FEW), expected)
    predictions = np.concatenate(list(expected.best().predict(single)))
    np.testing.assert_allclose(predictions, expected.best().predict(whole))


@pytest.mark.parametrize("fault", ["truncated", "corrupt", "renamed", "text", "infinite"])
def test_a_bad_file_is_named(tmp_path, fault):
    good = pl.DataFrame({"x": np.arange(500.0), "y": np.sin(np.arange(500.0))})
    bad = {
        "renamed": good.rename({"x": "z"}),
        "text": good.with_columns(x=pl.lit("word")),
        "infinite": good.with_columns(x=1 / pl.col("x")),
    }.get(fault, good)
    good.write_parquet(tmp_path / "a.parquet")
    bad.write_parquet(path := tmp_path / "b.parquet")
    content = path.read_bytes()
    if fault in ("truncated", "corrupt"):
        path.write_bytes(content[:-40] if fault == "truncated" else bytes(300) + content[300:])
    with pytest.raises(ValueError, match=r"b\.parquet"):
        riata.cv_path(tmp_path, "y")


def test_bad_batches_are_refused_with_their_place():
    X, y = np.arange(12.0).reshape(6, 2) ** 2, np.arange(6.0)
    gapped = np.where(X == 25, np.nan, X)
    for batches, options, message in [
        ([(X, y), (gapped, y)], {}, r"batch 1: X has a missing value \(NaN\) in row 2, column 1"),
        ([(X, y), (X[:, :1], y)], {}, "batch 1: X has 1 columns, but 2"),
        ([(X, y), (X, y[1:])], {}, "batch 1: y has 5 rows"),
        ([(X, y, y), (X, y)], {}, "batch 1: y, sample_weight and offset must be given as"),
        ([(X, y, -y)], {}, r"sample_weight has a negative value \(-1\) in row 1"),
        ([(X, y, 0 * y)], {}, "sample_weight is zero in every row"),
        ([(X, y)], {"sample_weight": np.ones(7)}, "sample_weight has 7 rows, but X has 6"),
        ([(X, y)], {"cv": 7}, "only 6 usable rows"),
        ([(X[:0], y[:0])], {}, "X is empty"),
        (iter([]), {}, "X is empty"),
        ([X], {}, "y is required"),
        ([(X, 0 * y)], {"family": "binomial"}, "only one class"),
        ([(X, y == 0)], {"family": "binomial"}, "no row of class 'True'"),
        ([(X, 0 * y)], {"family": "poisson"}, "y is 0 in every row"),
        (iter([(X, y)]), {"family": "poisson"}, "read only once"),
        (iter([(X, y)]), {"metric": "mae"}, "read only once"),
    ]:
        with pytest.raises(ValueError, match=message):
            riata.cv_path(batches, **{"cv": 2} | options)
    with pytest.raises(TypeError, match="y must be in each batch"):
        riata.fit_path(iter([X]), iter([y]))
    with pytest.raises(TypeError, match="in memory"):
        riata.lars_en([(X, y)])


def test_batches_that_change_between_passes_are_refused():
    X, y, *_ = problem("binomial")
    rng = np.random.default_rng(0)

    class Shuffled:
        def __iter__(self):
            order = rng.permutation(len(y))
            return iter(batches_of(X[order], y[order]))

    with pytest.raises(ValueError, match="another order"):
        riata.cv_path(Shuffled(), family="binomial")


def test_summaries_that_cannot_fit_are_refused_after_one_batch():
    def endless():
        yield np.zeros((2, 1_000_000)), np.arange(2.0)
        pytest.fail("a second batch was read")

    with pytest.raises(ValueError, match=r"1,000,000 columns.*10 folds need 248,000\.5 GB"):
        riata.cv_path(endless())


def test_a_logged_target_is_stored():
    X, y, *_ = problem("poisson")
    model = riata.ols(prepare_chunked(batches_of(X, y + 1), log_target=True))
    np.testing.assert_allclose(model.predict(X), np.exp(riata.ols(X, np.log(y + 1)).predict(X)))


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_the_stream():
    X, y, *_ = problem()
    X, y = np.tile(X, (20, 1)), np.tile(y, 20)
    riata.cv_path([(X, y)])
    peaks = [peak_of(lambda n=n: riata.cv_path((X, y) for _ in range(n)))[1] for n in (10, 100)]
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize("shape", [(200_000, 60), (400, 40_000)])
@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "C"), (np.float32, "F")])
def test_mapped_arrays_are_never_copied_whole(tmp_path, shape, dtype, order):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "X.npy", np.asarray(rng.random(shape), dtype, order))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    y = X[:, :3].sum(axis=1) + 0.1 * rng.normal(size=len(X))
    fits = {
        "cv_path": lambda X, y: riata.cv_path(X, y, cv=3, lambdas=[0.2, 0.1], n_jobs=1).best(),
        "ridge": lambda X, y: riata.ridge(X, y, lambda2=0.1, n_jobs=1),
    }
    if shape[0] > shape[1]:
        fits["ols"] = lambda X, y: riata.ols(X, y, n_jobs=1)
    for name, fit in fits.items():
        fit(X[:100, : shape[1] // 10], y[:100])  # imports and compilation
        predictions, peak = peak_of(lambda fit=fit: fit(X, y).predict(X))
        assert peak < 0.6 * X.nbytes, name
        assert np.corrcoef(predictions, y)[0, 1] > 0.9

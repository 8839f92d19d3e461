"""Predictions, descriptions and the file of a Model."""

import dataclasses
import json
import os
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import riata
from riata import Model
from riata.model.links import MEANS
from riata.runtime.files import atomic_write
from riata.tables.tidy import Table

X = np.random.default_rng(0).normal(size=(20, 3))
COEF = np.array([1.5, 0.0, -2.0])
COEFS = np.array([COEF, -COEF / 3, [0.1, 0.0, 0.7]])
SAMPLE = Path(__file__).with_name("model-format-1.json")


def test_each_family_predicts_its_mean_or_label():
    eta = 0.3 + X @ COEF
    assert np.array_equal(Model(0.3, COEF).predict(X), eta)
    assert np.allclose(Model(0.3, COEF, family="poisson").predict(X), np.exp(eta))
    assert np.allclose(Model(0.3, COEF, log_target=True).predict(X), np.exp(eta))
    binomial = Model(0.3, COEF, family="binomial", classes=["no", "yes"])
    assert np.array_equal(binomial.predict(X), np.where(eta > 0, "yes", "no"))
    assert np.allclose(binomial.predict_proba(X), special.expit(np.column_stack([-eta, eta])))
    assert np.array_equal(Model(0.3, COEF, classes=[False, True]).predict(X), eta > 0.5)
    etas = [1, 2, 3] + X @ COEFS.T
    assert np.allclose(Model([1, 2, 3], COEFS).predict(X), etas)
    multinomial = Model([1, 2, 3], COEFS, family="multinomial", classes=[5, 7, 9])
    assert np.allclose(multinomial.predict_proba(X), special.softmax(etas, axis=1))
    assert np.array_equal(multinomial.predict(X), 5 + 2 * etas.argmax(axis=1))
    with pytest.raises(ValueError, match="probabilities"):
        Model(0.3, COEF).predict_proba(X)


@pytest.mark.parametrize("family", MEANS)
def test_means_do_not_overflow(family):
    assert np.isfinite(MEANS[family](np.array([[-1e300, -800, 0, 800, 1e300]]))).all()


def test_offset_is_required_once_fitted_with_one():
    model = Model(0.0, COEF, family="poisson", needs_offset=True)
    assert np.allclose(model.predict(X, np.log(np.full(20, 3))), 3 * np.exp(X @ COEF))
    for offset, message in [
        (None, "required"),
        (np.ones(3), "3 rows"),
        (X[:, 0] * np.nan, "row 0"),
    ]:
        with pytest.raises(ValueError, match=f"offset.*{message}"):
            model.predict(X, offset)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, sparse.csr_matrix, sparse.coo_array, sparse.lil_array, pd.DataFrame, list],
)
def test_any_form_of_x_predicts_alike_and_a_nan_is_placed(form):
    assert np.allclose(Model(1, COEF).predict(form(X)), 1 + X @ COEF)
    broken = X.copy()
    broken[4, 1] = np.nan  # in a column that the model does not keep
    with pytest.raises(ValueError, match=r"NaN\) in row 4, column '?1"):
        Model(1, COEF).predict(form(broken))


def test_wrong_shapes_are_refused_and_no_rows_are_fine():
    with pytest.raises(ValueError, match="2 columns, but the model has 3"):
        Model(0, COEF).predict(X[:, :2])
    with pytest.raises(ValueError, match="reshape"):
        Model(0, COEF).predict(X[0])
    assert Model(0, COEF).predict(X[:0]).shape == (0,)


@pytest.mark.parametrize("kept", [0, 3, 600])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_large_x_is_never_copied(kept, order, dtype):
    rng = np.random.default_rng(1)
    large = rng.integers(0, 9, (4000, 600), np.int8).astype(dtype, order=order)
    coef = rng.normal(size=600) * (np.arange(600) < kept)
    tracemalloc.start()
    predicted = Model(0, coef).predict(large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5e6
    assert np.allclose(predicted, large.astype(float) @ coef)
    if kept and dtype != np.int8:
        large[3000, 2] = np.inf
        with pytest.raises(ValueError, match=r"inf\) in row 3000, column 2"):
            Model(0, coef).predict(large)


def test_names_given_by_hand_match_columns_and_made_up_ones_do_not():
    frame = pd.DataFrame(X, columns=list("abc"))
    assert np.allclose(Model(0, COEF, list("abc")).predict(frame[list("cab")]), X @ COEF)
    unnamed = Model(0, COEF)
    assert unnamed.feature_names == ["x0", "x1", "x2"]
    for copy in (dataclasses.replace(unnamed, method="m"), pickle.loads(pickle.dumps(unnamed))):
        assert np.allclose(copy.predict(frame), X @ COEF)


def test_descriptions_put_the_important_first_and_keep_names_as_text():
    names = ["<script>", "b", "c\x1b[2J"]
    model = Model(1, COEF, names, scales=np.array([10.0, 1, 1]), settings={"corrected": True})
    assert model.table().to_dict() == {
        "term": [names[0], names[2]],
        "coefficient": [1.5, -2.0],
        "standardised": [15.0, -2.0],
    }
    assert model.importance()["importance"].tolist() == [15.0, 2.0]
    assert len(model.table(zeros=True)) == 3
    assert "2 of 3 columns" in repr(model)
    assert "estimate corrected" in model.summary()
    assert "\x1b" not in model.summary()
    assert "&lt;script&gt;" in model._repr_html_()
    assert "0 of 3 columns" in Model(1, np.zeros(3), scales=np.ones(3)).summary()
    with pytest.raises(AttributeError, match=r"only riata\.ols"):
        _ = model.p_values


def test_tables_print_and_convert():
    table = Table({"name": ["价格", "b"], "value": [1234.56, np.nan], "rows": [None, 3]})
    assert repr(table) == "name  value  rows\n价格   1235\nb               3"
    assert table.to_text(1).endswith("... and 1 more")
    assert table.to_pandas().shape == table.to_polars().shape == (2, 3)
    assert table.take([1]).rows()[0]["rows"] == 3


@pytest.mark.parametrize(
    "model",
    [
        Model(np.pi, COEF / 7e-200, settings={"upper": np.inf, "factors": np.array([1, np.inf])}),
        Model(0.1, COEF / 3, ["é", "价格", '"'], family="binomial", classes=[False, True]),
        Model([0.1, 0.2, 0.3], COEFS, family="multinomial", classes=["1", "b", "c"]),
        Model([0.1, 0.2, 0.3], COEFS, output_names=list("uvw"), log_target=True),
        Model(0.1, COEF / 3, family="poisson", needs_offset=True, statistics={"kkt": np.nan}),
    ],
)
def test_the_file_restores_predictions_bit_for_bit(model, tmp_path):
    model.save(tmp_path / "model.json")
    json.loads((tmp_path / "model.json").read_bytes(), parse_constant=pytest.fail)
    loaded = riata.load(tmp_path / "model.json")
    before, after = (m.predict(X, X[:, 0]) for m in (model, loaded))
    assert (before.dtype, before.tobytes()) == (after.dtype, after.tobytes())
    assert loaded.summary() == model.summary()


def test_a_file_of_format_1_still_loads():
    rows = pd.DataFrame({"town": ["Ames", None], "area": [100.0, None]})
    assert riata.load(SAMPLE).predict(rows).tolist() == [10 + 0.5 * 100 + 2, 10 + 0.5 * 80 - 4 + 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "newer riata.*upgrade"),
        ('"riata-model"', '"other"', "not a riata model"),
        ('"inference": null\n}', '"infer', "damaged"),
        ('"coef"', '"cof"', "damaged: it lacks the field 'coef'"),
        ("[0.5, -4.0, 2.0,", "[0.5, 2.0,", "damaged"),
        ("[0.5, -4.0,", "[0.5, NaN,", "damaged: coef"),
        ("[0.5, -4.0,", "[0.5, null,", "damaged: coef"),
        ('"gaussian"', '"cox"', "damaged: family"),
        ('"log_target": false', '"log_target": "no"', "damaged: log_target"),
        ('"fill": [80.0, 0.0]', '"fill": [80.0]', "damaged: the encoding's fill"),
    ],
)
def test_a_damaged_or_newer_file_is_explained(old, new, message, tmp_path):
    text = SAMPLE.read_text()
    assert old in text
    (tmp_path / "model.json").write_text(text.replace(old, new))
    with pytest.raises(ValueError, match=rf"model\.json .*{message}"):
        riata.load(tmp_path / "model.json")


@pytest.mark.parametrize("content", [b"", b"[]", b"[" * 100_000, pickle.dumps({"a": 1})], ids=len)
def test_other_files_are_refused(content, tmp_path):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(ValueError, match="not a riata model file"):
        riata.load(tmp_path / "other")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def interrupted():
        with atomic_write(tmp_path / "file") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    with pytest.raises(ValueError, match="coef"):
        Model(0, COEF * np.nan).save(tmp_path / "file")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        Model(0, COEF).save(tmp_path / "absent" / "model.json")


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_writing_keeps_links_and_permissions(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    Model(0, COEF).save(tmp_path / "link")
    assert riata.load(tmp_path / "file").size == 2
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600


def test_predicting_needs_neither_numba_nor_scipy():
    script = (
        f"import sys, riata; riata.load({str(SAMPLE)!r}).predict([[1, 0, 1, 0, 0]]);"
        "sys.exit('numba' in sys.modules or 'scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0

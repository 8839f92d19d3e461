"""The command line gives the library's answers, in users' terms."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import riata
from riata.cli import main, reading
from riata.selection.folds import forward_splits
from riata.tables.files import text

N = 90
RNG = np.random.default_rng(1)
X = pl.DataFrame(RNG.normal(size=(N, 4)).round(4), ["a", "b", "c", "d"])
Y = (3 + 2 * X["a"] - X["b"] + RNG.normal(size=N)).alias("y")
TOWN = pl.Series("town", RNG.choice(["Ames", "None", "São Paulo"], N))
COMMAND = [sys.executable, "-m", "riata"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RIATA_DEBUG", raising=False)
    save()


def save(*columns, name="t.csv", rows=slice(None), **named):
    frame = X.with_columns(Y).with_columns(*columns, **named)[rows]
    frame.write_csv(name)
    return frame


@pytest.fixture
def run(capsys):
    """Standard output and error of a command, which must end with `status`."""

    def run(command, status=0):
        try:
            code = main(command.split())
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        return out, "".join(line for line in err.splitlines(True) if "compiling" not in line)

    return run


@pytest.fixture
def fit(run):
    return lambda flags="": json.loads(run(f"fit t.csv --target y --json {flags}")[0])


@pytest.fixture
def predict(run):
    return lambda rest: pl.read_csv(run(f"predict m.json {rest}")[0].encode())


def assert_same(result, model):
    assert list(result["coefficients"]) == model.feature_names
    assert_allclose(list(result["coefficients"].values()), model.coef, atol=1e-9)
    assert_allclose(result["intercept"], model.intercept, atol=1e-9)


MIXTURES, GRID = [1, 0.5, 0.1], [0, 0.01, 0.1, 1, 10, 100]
CALLS = {
    "": lambda: riata.cv_path(X, Y, l1_ratio=MIXTURES).best(),
    "--rule 1se --cv 5 --seed 3 --metric mae": lambda: riata.cv_path(
        X, Y, l1_ratio=MIXTURES, cv=5, seed=3, metric="mae"
    ).best("1se"),
    "--method lasso --max-features 1": lambda: riata.cv_path(X, Y, max_features=1).best(),
    "--method lasso --cv alo": lambda: riata.cv_path(X, Y, cv="alo").best(),
    "--lambda 0.3": lambda: riata.fit_path(X, Y).at(0.3),
    "--lambda 9 --force c": lambda: riata.fit_path(X, Y, penalty_factor={"c": 0}).at(9),
    "--lambda 0.3 --l1-ratio 0.4": lambda: riata.fit_path(X, Y, l1_ratio=0.4).at(0.3),
    "--lambda 0.3 --lambda2 2 --corrected": lambda: riata.fit_path(
        X, Y, lambda2=2, corrected=True
    ).at(0.3),
    "--method corrected-enet": lambda: riata.cv_path(X, Y, lambda2=GRID, corrected=True).best(),
    "--criterion bic": lambda: riata.information_criteria(riata.fit_path(X, Y)).best("bic"),
    "--method ols": lambda: riata.ols(X, Y),
    "--method ridge": lambda: riata.ridge(X, Y),
    "--method ridge --lambda2 0.5": lambda: riata.ridge(X, Y, lambda2=0.5),
    "--method ridge --cv 4": lambda: riata.cv_path(X, Y, l1_ratio=0, cv=4).best(),
    "--method subset": lambda: riata.cv_subset(X, Y).best(),
    "--method best_subset --size 3": lambda: riata.best_subset(X, Y).at(3),
    "--method stepwise --criterion aic": lambda: riata.forward_stepwise(X, Y).best("aic"),
    "--method lars --screen 3": lambda: riata.cv_lars(X, Y, screen=3).best(),
    "--fraction 0.4 --lambda2 1": lambda: riata.lars_en(X, Y, lambda2=1).at(fraction=0.4),
    "--method lasso --step 2": lambda: riata.lars_en(X, Y).at(step=2),
    "--method relaxed": lambda: riata.cv_relaxed(X, Y).best(),
    "--method adaptive": lambda: riata.cv_adaptive(X, Y).best(),
}


@pytest.mark.parametrize("flags", CALLS)
def test_flags_mean_the_library_call(run, fit, predict, flags):
    model = CALLS[flags]()
    assert_same(fit(f"{flags} --save m.json"), model)
    assert_allclose(predict("t.csv")["prediction"], model.predict(X), atol=1e-9)
    assert f"keeps {model.size} of 4 terms" in run(f"fit t.csv --target y {flags}")[0]


def test_the_example_as_a_person_reads_it(run):
    out = run("fit --example diabetes")[0]
    for phrase in ("442 rows", "l1_ratio", "slightly optimistic", "null model", "standardised"):
        assert phrase in out
    bmi = next(line.split() for line in out.splitlines() if line.startswith("bmi"))
    assert 5 < float(bmi[1]) < 6  # for each kg/m², not for a scaled column
    assert bmi[-1] == "*"
    assert "no clear evidence" not in out


def test_noise_and_leakage_are_called_out(run):
    save(y=np.random.default_rng(0).normal(size=N))
    assert "no clear evidence" in run("fit t.csv --target y")[0]
    save(copy=2 * Y + X["d"] / 100)
    assert "mostly from 'copy'." in run("fit t.csv --target y")[0]


@pytest.mark.filterwarnings("ignore:Left out 2 rows")
def test_weights_offsets_groups_and_time(fit, predict):
    w, o, g = RNG.uniform(1, 2, N), RNG.normal(size=N), np.arange(N) % 6
    y = Y.clone().scatter([3, 40], None)
    save(y, w=w, o=o, g=g)
    given = {"sample_weight": w, "offset": o}
    flags = "--method lasso --weights w --offset o"
    model = riata.cv_path(X, y, groups=g, cv=6, **given).best()
    assert_same(fit(f"{flags} --groups g --save m.json"), model)
    assert_allclose(predict("t.csv")["prediction"], model.predict(X, o))
    kept = y.is_not_null().to_numpy()
    data = X.filter(kept), y.filter(kept)
    cv = riata.cv_path(*data, cv=forward_splits(g[kept], 5), sample_weight=w[kept], offset=o[kept])
    assert_same(fit(f"{flags} --time g"), cv.best())


def test_log_target_answers_in_the_original_units(fit, predict):
    price = save(y=Y.exp())["y"].to_numpy()
    result = fit("--log-target --method lasso --save m.json --test t.csv --out-of-fold held.csv")
    cv = riata.cv_path(X, Y)
    predicted, held_out = np.exp(cv.best().predict(X)), np.exp(cv.out_of_fold())
    assert_allclose(predict("t.csv")["prediction"], predicted)
    assert_allclose(pl.read_csv("held.csv")["prediction"], held_out)
    assert_allclose(result["test"]["mae"], np.abs(predicted - price).mean())
    assert_allclose(result["out_of_fold"]["mse"], ((held_out - price) ** 2).mean())


@pytest.mark.parametrize("marks", [("train", "test"), (1, 0), (True, False)])
def test_a_split_column_is_a_test_file(fit, marks):
    save(part=pl.Series([marks[0]] * 60 + [marks[1]] * 30))
    result, model = fit("--method ols --split-column part"), riata.ols(X[:60], Y[:60])
    assert_same(result, model)
    assert_allclose(
        result["test"]["mse"], ((model.predict(X[60:]) - Y[60:].to_numpy()) ** 2).mean()
    )


@pytest.mark.parametrize(
    ("labels", "flags", "family"),
    [
        ([0, 1], "", "binomial"),
        (["ill", "well"], "", "binomial"),
        (["x", "y", "z"], "", "multinomial"),
        ([1, 2, 3], "--family multinomial", "multinomial"),
        (["ill", "well"], "--method ols", "gaussian"),
    ],
)
def test_classes_are_inferred_and_come_back_as_given(fit, predict, labels, flags, family):
    y = save(y=pl.Series(labels)[(Y.rank() - 1).cast(int) * len(labels) // N])["y"]
    result = fit(f"{flags or '--lambda 0.01'} --save m.json --test t.csv")
    assert (result["family"], result["classes"]) == (family, labels)
    assert "--family" in flags or "classes" in result["notices"][0]
    predicted = predict("t.csv")
    wrong = (predicted["prediction"] != y).mean()
    assert wrong == pytest.approx(result["test"]["misclassification"])
    assert wrong < 0.35
    if family != "gaussian":
        assert_allclose(predicted[:, 1:].sum_horizontal(), 1)


def test_counts(fit):
    y = save(y=Y.abs().round())["y"]
    assert_same(
        fit("--family poisson --lambda 0.1"),
        riata.fit_path(X, y, "poisson", lambdas=[0.1]).model(0),
    )


def test_a_row_predicts_the_same_alone_as_in_its_file(run, predict, tmp_path):
    frame = save(TOWN, code=pl.Series(["020", "120", "190"] * 30), flag=X["c"] > 0)
    frame = frame.with_columns(size=pl.Series([f"{i + 1}.000" for i in range(N)]))
    frame[2, "a"] = None
    frame.write_csv("t.csv", separator=";", decimal_comma=True)
    run("fit t.csv --target y --lambda 0.001 --save m.json")
    together = predict("t.csv")["prediction"]
    assert predict("t.csv --id size").rows() == list(
        zip(range(1000, 90_001, 1000), together, strict=True)
    )
    for row in (0, 1, 2):
        alone = frame[row : row + 1, ::-1].drop("y")
        (tmp_path / "one.csv").write_bytes(
            alone.write_csv(separator=";", decimal_comma=True).encode("cp1252")
        )
        assert_allclose(predict("one.csv")["prediction"], together[row], rtol=1e-12)
    (tmp_path / "bare.csv").write_text("a;b;c;d;town;code;flag;size\n1;1;1;1;Ames;120;TRUE;2.000\n")
    (tmp_path / "plain.csv").write_text("a,b,c,d,town,code,flag,size\n1,1,1,1,Ames,120,1,2000\n")
    assert predict("bare.csv").equals(predict("plain.csv"))


def test_a_model_from_python_predicts_from_a_file(predict):
    frame = save(sale=pl.Series(["WD ", "NA", "New"] * 30)).drop("y")
    for table in (frame, X.to_numpy()):
        model = riata.fit_path(table, Y).at(1e-4)
        model.save("m.json")
        pl.DataFrame(table).write_csv("new.csv")
        assert_allclose(predict("new.csv")["prediction"], model.predict(table))


def test_predict_keeps_rows_and_ids_and_warns_once(run, monkeypatch):
    frame = save(TOWN, who=pl.Series(["=1+1", "007", *map(str, range(N - 2))]))
    run("fit t.csv --target y --id who --lambda 0.01 --save m.json")
    frame[4, "a"], frame[5, "town"], frame[80, "town"] = 1e3, "Oslo", "Rome"
    frame.write_csv("new.csv")
    for whole_bytes, piece in ((1 << 20, 1 << 20), (0, 500)):
        monkeypatch.setattr(reading, "_WHOLE_BYTES", whole_bytes)
        monkeypatch.setattr(text, "PIECE_BYTES", piece)
        out, err = run("predict m.json new.csv --id who --output p.csv")
        written = pl.read_csv("p.csv")
        assert written["who"].to_list() == ["'=1+1", *frame["who"][1:]]
        with pytest.warns(riata.DataWarning):
            assert_allclose(written["prediction"], riata.load("m.json").predict(frame))
        assert (out, err.count("Not seen in training")) == ("", 1)
        assert "range in 'a', so predicted by extrapolation: 1 row (data row 5)" in err


def test_genes_in_rows_with_a_sample_sheet(run, predict):
    ids = [f"S{i}" for i in range(N)]
    X.transpose(include_header=True, header_name="gene", column_names=ids).write_csv("genes.csv")
    pl.DataFrame({"sample": ids, "y": Y})[::-1].write_csv("sheet.csv")
    flags = "--transpose --samples sheet.csv --id sample --target y --method ols --save m.json"
    assert_same(json.loads(run(f"fit genes.csv {flags} --json")[0]), riata.ols(X, Y))
    assert predict("genes.csv --transpose")["sample"].to_list() == ids


@pytest.mark.parametrize(
    ("above", "corner", "below"),
    [
        ("", "", ""),
        ('!Series_title\t"x"\n!Sample_title' + "\tt" * N + "\n!begin\n", "ID_REF\t", "!end\n"),
    ],
    ids=["R", "GEO"],
)
def test_expression_files_with_a_repeated_gene(run, tmp_path, above, corner, below):
    ids, genes = (
        [f"S{i}" for i in range(N)],
        X.transpose().insert_column(0, pl.Series("g", list("abcc"))),
    )
    body = genes.write_csv(separator="\t", include_header=False)
    (tmp_path / "genes.txt").write_text(above + corner + "\t".join(ids) + "\n" + body + below)
    pl.DataFrame({"sample": ids, "y": Y, "town": TOWN}).write_csv("sheet.csv")
    command = "fit genes.txt --samples sheet.csv --id sample --target y --method ols --json"
    out, err = run(f"{command} --transpose")
    assert_same(json.loads(out), riata.ols(X.rename({"d": "c (2)"}).with_columns(TOWN), Y))
    assert "from the sample sheet (see --drop): 'town'" in err
    assert "add --transpose" in run(command, 1)[1]


@pytest.mark.parametrize("how", ["--stream", "--no-stream"])
def test_the_folders_of_partitioned_parquet_are_columns(run, predict, how):
    frame = save(
        TOWN.clone().scatter([1, 2, 3], None), year=2020 + np.arange(N) % 3, y=Y + (TOWN == "Ames")
    )
    frame.to_pandas().to_parquet("lake", partition_cols=["town", "year"], index=False)
    run(f"fit lake --target y --method ols --save m.json {how}")
    expected = riata.ols(frame, "y")
    assert_allclose(predict("t.csv")["prediction"], expected.predict(frame))
    part = frame.filter(town="Ames", year=2021)
    assert_allclose(predict("lake/town=Ames/year=2021")["prediction"], expected.predict(part))
    result = json.loads(run(f"fit lake --target year --method ols --json {how}")[0])
    assert result["coefficients"]["y"] == pytest.approx(riata.ols(frame, "year").coef[4])


def test_streaming_gives_the_answer_in_memory(fit):
    save(TOWN, who=pl.Series([f"n{i}" for i in range(N)]), y=Y.exp())
    streamed, whole = (fit(f"--id who --log-target {how}") for how in ("--stream", "--no-stream"))
    assert streamed["coefficients"] == pytest.approx(whole["coefficients"], abs=1e-8)
    assert streamed["cv"]["error"] == pytest.approx(whole["cv"]["error"])


@pytest.mark.parametrize(
    ("flags", "figures"),
    [("--seed 3 --cv 4 --rule 1se", "out_of_fold"), ("--method ols", "in_sample")],
)
def test_streamed_log_target_errors_are_in_the_original_units(fit, flags, figures):
    rng = np.random.default_rng(2)
    w, o = rng.integers(0, 3, N), rng.normal(size=N) / 9
    save(TOWN, X["a"].clone().scatter([5, 9], None), y=Y.exp(), w=w, o=o)
    flags += " --log-target --weights w --offset o"
    streamed, whole = (fit(f"{flags} {how}")[figures] for how in ("--stream", "--no-stream"))
    assert streamed == pytest.approx(whole)


def test_compared_log_target_errors_are_in_the_original_units(run):
    save(y=Y.exp(), train=np.arange(N) < 60)
    out = run("compare t.csv --target y --log-target --split-column train --methods ols --json")[0]
    errors = np.exp(riata.ols(X[:60], Y[:60]).predict(X[60:])) - np.exp(Y[60:].to_numpy())
    assert json.loads(out)["methods"][0]["error"] == pytest.approx(np.mean(errors**2))


@pytest.mark.parametrize("name", ["enet", "corrected-enet", "naive_enet", "elastic-net"])
def test_a_method_has_one_meaning(run, fit, name):
    corrected = name in ("enet", "corrected-enet")
    assert fit(f"--method {name} --lambda2 1 --fraction 0.5")["settings"]["corrected"] == corrected
    out = run(f"compare t.csv --target y --methods {name} --lambda2 {name}=1 --fraction 0.5 --json")
    assert json.loads(out[0])["best"] == ("enet" if corrected else "naive_enet")


def test_ridge_is_set_beside_the_null_model(run, fit):
    y, w = Y.to_numpy(), np.arange(N) % 3
    others = ~np.eye(N, dtype=bool)
    plain = np.mean((y - others @ y / (N - 1)) ** 2)
    for how in ("--stream", "--no-stream"):
        assert fit(f"--method ridge {how}")["cv"]["null_error"] == pytest.approx(plain)
    save(w=w)
    weighted = np.average((y - others @ (w * y) / (others @ w)) ** 2, weights=w)
    assert fit("--method ridge --weights w")["cv"]["null_error"] == pytest.approx(weighted)
    save(y=np.random.default_rng(0).normal(size=N))
    assert "no clear evidence" in run("fit t.csv --target y --method ridge")[0]


def test_a_streamed_fit_is_one_pass_and_shows_its_progress(run, monkeypatch):
    monkeypatch.setattr("riata.runtime.progress._PATIENCE", 0.0)
    assert not run("fit t.csv --target y --stream")[1]
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = run("fit t.csv --target y --stream")[1]
    assert "pass 1 over the rows: 100%" in shown
    assert "pass 2" not in shown


def test_the_example_is_scikit_learns_table_without_its_import():
    from sklearn.datasets import load_diabetes

    code = (
        "import sys; from riata.cli import main\n"
        "main('fit --example diabetes --method ols --json'.split())\n"
        "assert not {'sklearn', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    result = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    expected = riata.ols(*load_diabetes(return_X_y=True, scaled=False))
    assert_allclose(list(result["coefficients"].values()), expected.coef)


def test_compare(run):
    save(train=np.arange(N) < 60)
    flags = "--split-column train --methods ols,ridge,enet --lambda2 ridge=1,enet=10 --fraction 0.5"
    result = json.loads(run(f"compare t.csv --target y {flags} --json")[0])
    expected = riata.compare(
        X[:60],
        Y[:60],
        test=(X[60:], Y[60:]),
        methods=["ols", "ridge", "enet"],
        lambda2={"ridge": 1, "enet": 10},
        fraction=0.5,
    )
    del result["notices"]
    assert result == json.loads(json.dumps(expected.to_dict()))


@pytest.mark.parametrize("command", ["fit", "compare --methods ols,ridge"])
def test_reports(run, tmp_path, command):
    save(**{"<b>": Y + RNG.normal(size=N)})
    name, *flags = command.split()
    out = run(" ".join([name, "t.csv --target y --report r.html", *flags]))[0]
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Wrote r.html" in out
    assert f"riata {name} t.csv" in page
    assert "&lt;b&gt;" in page


def test_a_test_file_needs_no_id(fit):
    save(name="held.csv", rows=slice(60, None))
    save(rows=slice(60), who=pl.Series([f"n{i}" for i in range(N)]))
    errors = riata.ols(X[:60], Y[:60]).predict(X[60:]) - Y[60:].to_numpy()
    assert_allclose(fit("--method ols --id who --test held.csv")["test"]["mse"], (errors**2).mean())


FIT = "fit t.csv --target y"


@pytest.mark.parametrize("how", ["--stream", "--no-stream"])
def test_a_forced_column_may_have_a_gap(fit, how):
    frame = save(X["c"].clone().scatter([4], None), y=Y > 3)
    factors = {"c": 0, "c (missing)": 1}
    model = riata.fit_path(frame, "y", "binomial", penalty_factor=factors).at(9)
    assert model.coef.nonzero()[0].tolist() == [2]
    assert_same(fit(f"--force c --lambda 9 {how}"), model)


def test_what_cannot_be_forced_is_named(run):
    save(y=Y > 3, sure=Y, who=pl.Series([f"n{i}" for i in range(N)]))
    assert "'who' is left out, as identifiers" in run(f"{FIT} --force who", 1)[1]
    assert run(f"{FIT} --force sure", 1)[1].endswith("; do not --force all of 'sure'\n")


def test_rows_that_give_most_of_the_error_are_named(run):
    frame = pl.concat([save(), save()]).with_columns(who=pl.int_range(2 * N) + 1001)
    frame.write_csv("t.csv")
    assert "squared error comes from" not in run(f"{FIT} --id who")[0]
    frame[2, "y"], frame[7, "y"] = None, 30.0
    frame.write_csv("t.csv")
    out = run(f"{FIT} --id who --out-of-fold held.csv")[0]
    held = pl.read_csv("held.csv")
    squares = (held["observed"] - held["prediction"]) ** 2
    share = squares.max() / squares.sum()
    assert f"{share:.0%} of the out-of-fold squared error comes from 1 row ('1008')" in out


def test_slips_in_predict_are_named(run, fit):
    fit("--lambda 0.1 --save m.json")
    assert "give the model first" in run("predict t.csv m.json", 1)[1]
    assert "--method ols" in run("predict m.json t.csv --interval 0.9", 1)[1]


def test_a_dash_is_standard_output(predict):
    riata.ols(X, Y).save("m.json")
    assert predict("t.csv --output -").equals(predict("t.csv"))


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "give a command"),
        ("fit t.csv", 2, "--target"),
        (f"{FIT} --max-feature-s 3", 2, "did you mean --max-features?"),
        (f"{FIT} --l1-ratio 1,2", 2, "from 0 to 1"),
        (f"{FIT} --samples t.csv", 2, "needs --id"),
        ("fit absent.csv --target y", 1, "absent.csv: no such file"),
        ("fit t.csv --target twon", 1, "did you mean 'town'?"),
        (f"{FIT} --drop y", 1, "both --drop and --target"),
        (f"{FIT} --method ols --rule 1se", 1, "--rule cannot be used with --method ols"),
        (f"{FIT} --method ols --family poisson", 1, "squared loss only"),
        (f"{FIT} --method subset --cv alo", 1, "--cv alo cannot be used with --method subset"),
        (f"{FIT} --method enet --force a", 1, "--force cannot be used with the corrected"),
        (f"{FIT} --id town --force town", 1, "--force needs a predictor, but 'town'"),
        ("fit t.csv --target town --offset a", 1, "--offset has no effect on several classes"),
        (f"{FIT} --log-target", 1, "--log-target needs a number above 0"),
        (f"{FIT} --weights a", 1, "not negative"),
        (f"{FIT} --time town", 1, "numbers or dates"),
        (f"{FIT} --split-column town", 1, "train or test"),
        (f"{FIT} --stream --groups town", 1, "--groups needs the rows in memory"),
        (f"{FIT} --save ./t.csv", 1, "would overwrite an input"),
        (f"{FIT} --report link.csv", 1, "would overwrite an input"),
        (f"{FIT} --save x --report x", 1, "would overwrite the file of --save"),
        (f"{FIT} --save absent/m.json", 1, "no folder absent"),
        ("predict m.json t.csv --output m.json", 1, "would overwrite an input"),
        ("predict m.json short.csv", 1, "no column 'c'"),
        ("predict t.csv t.csv", 1, "t.csv"),
    ],
)
def test_errors_are_one_line_and_harm_nothing(run, tmp_path, command, status, message):
    save(TOWN).drop("c").write_csv("short.csv")
    riata.ols(X, Y).save("m.json")
    os.link("t.csv", "link.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    out, err = run(command, status)
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("riata: error: ")
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "riata", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in done.stdout
    assert "numpy" not in done.stderr
    assert "polars" not in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("status", [130, 141])
def test_ctrl_c_and_a_closed_pipe_are_quiet(status):
    riata.ols(X, Y).save("m.json")
    pl.concat([X] * 3000).write_csv("long.csv")
    with subprocess.Popen(
        [*COMMAND, "predict", "m.json", "long.csv"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        assert process.stdout.readline() == b"prediction\n"
        if status == 130:
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", status)


@pytest.mark.parametrize(
    ("name", "target", "phrase"),
    [
        ("hitters", "Salary", "as identifiers: 'Player'"),
        ("ames", "SalePrice", "as identifiers: 'Order', 'PID'"),
        ("saheart", "chd", "the family is binomial"),
        ("bikeshare", "bikers", "mostly from 'registered', 'casual'"),
    ],
)
def test_real_tables_need_no_flags(run, shared_data, monkeypatch, name, target, phrase):
    monkeypatch.chdir(shared_data)
    assert phrase in run(f"fit {name}.csv --target {target}")[0]

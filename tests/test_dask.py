"""Dask collections and files on a real cluster of two worker processes."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from large_data import CUTS, assert_same_cv, assert_same_model, batches_of, problem, table

import riata
from riata.cli import main
from riata.methods.chunked import prepare_chunked

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

pytestmark = [
    pytest.mark.filterwarnings("ignore::riata.errors.DataWarning"),
    pytest.mark.xdist_group("cluster"),
]

BLOCKS = tuple(np.diff(CUTS).tolist())
FEW = {"lambdas": [0.05, 0.04], "cv": 3}


@pytest.fixture(scope="module")
def cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "memory_limit": "2GB",
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


def blocked(X):
    return da.from_array(X, chunks=(BLOCKS, 4))


def partitioned(whole):
    parts = [part.to_pandas() for (part,) in batches_of(whole)]
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[-1][:0])


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_arrays_give_the_answer_in_memory(client, family):
    X, y, weights, offset = problem(family)
    expected = riata.cv_path(X, y, family, 0.7, sample_weight=weights, offset=offset, **FEW)
    given = {"sample_weight": weights, "offset": da.from_array(offset, chunks=77)}
    found = riata.cv_path(
        blocked(X), da.from_array(y, chunks=(BLOCKS,)), family, 0.7, **given, **FEW
    )
    assert_same_cv(found, expected)
    predicted = found.best().predict(blocked(X), given["offset"])
    assert predicted.shape == (600,)
    assert predicted.compute().tolist() == pytest.approx(
        expected.best().predict(X, offset).tolist(), abs=1e-8
    )


def test_fit_path_ols_and_ridge(client):
    X, y, *_ = problem()
    for fit in (riata.ols, riata.ridge, lambda X, y: riata.fit_path(X, y).at(0.05)):
        assert_same_model(fit(blocked(X), y), fit(X, y))


def test_frames_with_levels_and_gaps(client):
    whole = table().drop("label")
    frame, expected = partitioned(whole), riata.cv_path(whole, "y", **FEW)
    assert_same_cv(riata.cv_path(frame, "y", **FEW), expected)
    found = riata.cv_path(frame.drop(columns="y"), frame["y"], **FEW)
    assert_same_cv(found, expected)
    assert found.best().target == "y"
    np.testing.assert_allclose(
        found.best().predict(frame).compute(), expected.best().predict(whole), atol=1e-8
    )


def test_the_command_line_uses_a_running_cluster(cluster, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)  # which is not the workers' folder
    for number, (part,) in enumerate(batches_of(table().drop("label"))):
        part.write_parquet(f"{number}.parquet", row_group_size=100)

    def coefficients(*flags):
        assert main(["fit", "*.parquet", "--target", "y", "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)["coefficients"]

    tasks = cluster.scheduler.n_tasks
    found = coefficients("--scheduler", cluster.scheduler_address)
    assert cluster.scheduler.n_tasks > tasks + 10
    assert found == pytest.approx(coefficients(), abs=1e-8)


def test_a_worker_killed_in_the_middle_changes_nothing(client, tmp_path):
    def marked_block(block, marker):
        """Kills the first worker to get the large block. Nested, so it travels by value."""
        if len(block) > 300 and not os.path.exists(marker):
            Path(marker).write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    X, y, *_ = problem()
    marker, before = tmp_path / "killed", client.run(os.getpid).values()
    blocks = da.from_array(X, chunks=(BLOCKS, -1))
    deadly = blocks.map_blocks(marked_block, str(marker), meta=X[:0])
    assert_same_cv(riata.cv_path(deadly, y, **FEW), riata.cv_path(X, y, **FEW))
    assert int(marker.read_text()) in before
    assert int(marker.read_text()) not in client.run(os.getpid).values()


def test_only_summaries_travel(client, tmp_path):
    X = np.random.default_rng(0).normal(size=(200_000, 20))
    for number, part in enumerate(pl.DataFrame(X).with_columns(y=X[:, 0]).iter_slices(25_000)):
        part.write_parquet(tmp_path / f"{number}.parquet", compression="uncompressed")

    def received(dask_worker):
        return sum(entry["total"] for entry in dask_worker.transfer_incoming_log)

    before = sum(client.run(received).values())
    model = riata.cv_path(prepare_chunked(tmp_path, "y", on_cluster=True)).best()
    assert model.coef[0] == pytest.approx(1, abs=1e-3)
    assert sum(client.run(received).values()) - before < X.nbytes / 20


def test_summaries_too_large_for_a_worker_are_refused_at_once(client):
    def never(block):
        raise AssertionError("a block was computed")

    X = da.zeros((10**9, 4000), chunks=(10**7, -1))
    X = X.map_blocks(never, meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match=r"4,000 columns.*need 4\.0 GB.*only 2\.0 GB"):
        riata.cv_path(X, X[:, 0])


def test_without_a_cluster_dask_uses_its_threads():
    X, y, *_ = problem("multinomial")
    groups = np.arange(600) % 13
    unknown = blocked(X).rechunk({1: -1})[da.from_array(groups >= 0, chunks=(BLOCKS,))]
    found = riata.cv_path(unknown, y, "multinomial", groups=da.from_array(groups), **FEW)
    assert_same_cv(found, riata.cv_path(X, y, "multinomial", groups=groups, **FEW))
    assert found.best().predict_proba(blocked(X)).shape == (600, 3)
    np.testing.assert_allclose(found.path.predict_proba(blocked(X)), found.path.predict_proba(X))


def test_every_kind_of_prediction_stays_lazy():
    X, y, *_ = problem(shift=0)
    for predict in (riata.ols(X, y).predict_interval, riata.ridge_path(X, y).predict):
        np.testing.assert_allclose(predict(blocked(X)).compute(), predict(X), atol=1e-10)


def test_bad_collections_are_refused():
    X, y, *_ = problem()
    with pytest.raises(ValueError, match=r"y has shape \(599,\), but X has 600 rows"):
        riata.fit_path(blocked(X), y[1:])
    X[10, 2] = np.inf
    with pytest.raises(ValueError, match=r"block 4: X has an infinite value .* row 2, column 2"):
        riata.fit_path(blocked(X), y)
    frame = dd.from_pandas(table().to_pandas(), npartitions=2)
    shifted = frame["x"].map_partitions(lambda part: part.iloc[::-1])
    with pytest.raises(ValueError, match="different indexes"):
        riata.fit_path(frame, shifted)

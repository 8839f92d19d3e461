"""Fitting as a good guest: inputs, memory, threads, forks, read-only disks, Ctrl-C, progress."""

import os
import shutil
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import FAMILIES, TALL, WIDE, make
from threadpoolctl import threadpool_info, threadpool_limits

import riata

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes")
both_functions = pytest.mark.parametrize("fit", [riata.fit_path, riata.cv_path])


def run_python(script, **options):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("writeable", [True, False])
@pytest.mark.parametrize("store", [np.array, np.asfortranarray, sp.csc_array])
@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("family", FAMILIES[:2])
def test_inputs_are_never_modified_and_may_be_read_only(family, shape, store, writeable):
    (X, y), (n, p) = make(shape, family), shape
    X, y = store(X), y.astype(float)
    options = {
        "sample_weight": np.linspace(0, 2, n),
        "offset": np.linspace(-1, 1, n),
        "penalty_factor": np.r_[np.inf, np.linspace(1, 2, p - 1)],
        "lower": np.full(p, -1.0),
        "upper": np.full(p, 1.0),
        "lambdas": np.array([0.01, 0.1, 0.05]),
    }
    folds = np.arange(n) % 3 + 1
    arrays = [*([X.data, X.indices, X.indptr] if sp.issparse(X) else [X]), y, folds]
    arrays += options.values()
    copies = [array.copy() for array in arrays]
    for array in arrays:
        array.flags.writeable = writeable
    riata.fit_path(X, y, family=family, **options).at(0.02).predict(X, offset=options["offset"])
    riata.cv_path(X, y, family=family, cv=folds, **options).out_of_fold()
    for array, copy in zip(arrays, copies, strict=True):
        assert_array_equal(array, copy)
        assert array.flags.writeable == writeable


def peak_bytes(function):
    function()  # imports and compilation aside
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("shape", "share"), [((100_000, 100), 0.5), ((200, 50_000), 1)])
def test_cross_validation_needs_less_memory_than_x(shape, share):
    rng = np.random.default_rng(0)
    X = rng.random(shape)
    y = X[:, :5].sum(1) + 0.1 * rng.standard_normal(len(X))
    grid = np.geomspace(0.3, 0.03, 20)
    assert peak_bytes(lambda: riata.cv_path(X, y, lambdas=grid, n_jobs=2)) < share * X.nbytes


@pytest.mark.parametrize("options", [{}, {"family": "binomial"}, {"l1_ratio": 0}], ids=str)
def test_sparse_x_is_never_made_dense(options):
    X = sp.random_array((8000, 10_000), density=4e-4, format="csr", rng=0)
    y = 1.0 * (X[:, :500].sum(1) > 0)
    grid = [0.02 if options.get("l1_ratio", 1) else 10]
    peak = peak_bytes(lambda: riata.cv_path(X, y, lambdas=grid, cv=2, n_jobs=2, **options))
    assert peak < 8000 * 10_000 * 8 / 10


def test_fits_from_several_threads_agree_and_leave_blas_as_it_was():
    def curve(job):
        shape, family = job
        return riata.cv_path(*make(shape, family), family=family, n_lambdas=8, cv=3, n_jobs=2).mean

    jobs = [(shape, family) for shape in (TALL, WIDE) for family in FAMILIES]
    alone = [curve(job) for job in jobs]
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        for together, expected in zip(pool.map(curve, jobs * 2), alone * 2, strict=True):
            assert_allclose(together, expected, rtol=1e-6)
        assert threadpool_info() == before


@both_functions
def test_one_job_means_one_blas_thread(fit):
    counts = set()

    def look(_share):
        counts.update(lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas")

    with threadpool_limits(2, "blas"):
        fit(*make(), n_lambdas=3, n_jobs=1, progress=look)
    assert 1 in counts


@posix_only
def test_fitting_after_a_fork():
    run_python("""
        import multiprocessing, numpy as np, riata
        X = np.random.default_rng(0).standard_normal((60, 2000))
        def best(_):
            return riata.cv_path(X, X[:, 0] + X[:, 1], n_lambdas=5, cv=3, n_jobs=2).lambda_min
        expected = best(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert np.allclose(pool.map(best, range(2)), expected)
    """)


@posix_only
def test_fitting_with_nowhere_to_write(tmp_path):
    # Permissions do not bind root, so a file stands wherever a cache folder would go.
    package = tmp_path / "riata"
    shutil.copytree(Path(riata.__file__).parent, package, ignore=shutil.ignore_patterns("__pyc*"))
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    script = """
        import riata
        print(riata.__file__, riata.fit_path([[0], [1], [2]], [1, 3, 5]).at(0).coef.round(6))
    """
    done = run_python(script, cwd=tmp_path, env=env | {"HOME": str(tmp_path / "home")})
    assert done.stdout.strip().endswith(f"{package / '__init__.py'} [2.]")
    assert done.stderr.count("compiling") == 1


@posix_only
def test_ctrl_c_stops_the_work_and_leaves_no_thread_behind():
    run_python("""
        import os, signal, threading, numpy as np, riata
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        X, y = rng.standard_normal((200, 600)), rng.integers(2, size=200)
        for family in ("gaussian", "binomial"):
            shares = []
            def interrupt_once(share):
                shares.append(share)
                if len(shares) == 1:
                    os.kill(os.getpid(), signal.SIGINT)
            try:
                riata.cv_path(X, y, family=family, l1_ratio=0.5, n_jobs=2, progress=interrupt_once)
            except KeyboardInterrupt:
                assert max(shares) < 0.5, shares
                assert threading.active_count() == 1
            else:
                raise SystemExit("not interrupted")
        assert riata.fit_path(X, y, n_lambdas=3).kkt.max() <= 1e-7
    """)


@both_functions
@pytest.mark.parametrize("options", [{}, {"family": "binomial"}, {"max_features": 3}], ids=str)
def test_progress_rises_to_one(fit, options):
    shares = []
    fit(*make((60, 2000), "binomial"), n_lambdas=30, progress=shares.append, **options)
    assert shares == sorted(shares)
    assert 0 <= shares[0] < shares[-1] == 1


@both_functions
def test_progress_goes_to_standard_error_and_only_when_wanted(fit, capsys):
    fit(*make(), progress=True)
    shown = capsys.readouterr()
    assert shown.out == ""
    assert shown.err.endswith("100%\n")
    fit(*make())
    assert capsys.readouterr() == ("", "")

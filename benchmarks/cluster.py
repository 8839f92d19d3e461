"""One lasso fit on two Dask workers, against dask-glm run until it has the same objective value.

python benchmarks/cluster.py [--peer-python PYTHON] [--rows 1000000]

PYTHON is an interpreter that has dask-glm. Each contender gets its own cluster, with the same
array already in its workers' memory. Each of dask-glm's solvers is given ever more iterations
until it is within `GAP` of the minimum, and only that last run counts.
"""

import argparse
import itertools
import subprocess
import sys
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

COLUMNS, BLOCK_ROWS, PENALTY = 50, 125_000, 0.01
GAP = 1e-6  # relative
PATIENCE = 20.0  # seconds for one run


def simulated(client, rows, family):
    rng = da.random.default_rng(0)
    mixing = np.eye(COLUMNS) + 0.7 * np.eye(COLUMNS, k=1)
    X = rng.standard_normal((rows, COLUMNS), chunks=(BLOCK_ROWS, -1)) @ mixing
    truth = np.where(np.arange(COLUMNS) % 5 == 0, np.linspace(1, 0.1, COLUMNS), 0.0)
    y = X @ truth + rng.logistic(size=rows, chunks=BLOCK_ROWS)
    data = client.persist([X, y if family == "gaussian" else (y > 0) * 1.0])
    wait(data)
    return data


def objective(X, y, family, coef):
    eta = X @ coef
    loss = (y - eta) ** 2 / 2 if family == "gaussian" else da.logaddexp(0, eta) - y * eta
    return float(loss.mean().compute() + PENALTY * np.abs(coef).sum())


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def run_riata(X, y, family):
    import riata

    def fit():
        options = {"lambdas": [PENALTY], "standardize": False, "fit_intercept": False}
        return riata.fit_path(X, y, family, **options).coefs.toarray()[0]

    fit()  # imports, on the workers too
    seconds, coef = timed(fit)
    return seconds, objective(X, y, family, coef)


def run_dask_glm(X, y, family, least):
    from dask_glm import algorithms, families

    # Its losses are sums over the rows, and its squared error is not halved.
    kind, factor = (families.Normal, 2) if family == "gaussian" else (families.Logistic, 1)
    common = {"family": kind, "regularizer": "l1", "lamduh": factor * len(y) * PENALTY}
    solvers = {  # its L-BFGS refuses an L1 penalty
        "proximal_grad": {"tol": 0.0},
        "admm": {"abstol": 0.0, "reltol": 0.0, "rho": factor * BLOCK_ROWS / 10},
    }
    for name, options in solvers.items():

        def fit(iterations, solve=getattr(algorithms, name), options=options):  # noqa: B008
            return solve(X, y, max_iter=iterations, normalize=False, **common, **options)

        fit(1)
        for step in itertools.count():
            iterations = round(3 * 1.4**step)
            seconds, coef = timed(lambda iterations=iterations: fit(iterations))
            gap = objective(X, y, family, np.asarray(coef)) / least - 1
            if gap <= GAP or seconds > PATIENCE or iterations > 500:
                break
        verdict = "" if gap <= GAP else ", not reached"
        label = f"dask-glm {name}"
        print(f"  {label:24}{seconds:6.2f} s  {iterations} iterations, gap {gap:.0e}{verdict}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--families", nargs="+", default=["gaussian", "binomial"])
    parser.add_argument("--least", type=float, help="run only dask-glm, to this objective value")
    args = parser.parse_args()
    for family in args.families:
        local = {
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
            "scheduler_kwargs": {"dashboard": False},
            "threads_per_worker": 1,
        }
        with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
            X, y = simulated(client, args.rows, family)
            if args.least is not None:
                run_dask_glm(X, y, family, args.least)
                continue
            seconds, least = run_riata(X, y, family)
        print(f"{family}, {args.rows:,} rows by {COLUMNS} columns")
        print(f"  {'riata':24}{seconds:6.2f} s  objective {least:.10f}", flush=True)
        same = ["--rows", str(args.rows), "--families", family, "--least", repr(least)]
        subprocess.run([args.peer_python, __file__, *same], check=True)


if __name__ == "__main__":
    main()

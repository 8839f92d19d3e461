"""How near cv="alo" comes to true leave-one-out on public data, and its cost beside one fit.

python benchmarks/leave_one_out.py
"""

import sys
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from harness import SHARED_DATA

import riata

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from glmnet.references import public


def cpu_seconds(run):
    return min(timeit.repeat(run, timer=time.process_time, number=1, repeat=5))


def compare(name, l1_ratio):
    X, y, options = public(name, SHARED_DATA)
    options |= {"l1_ratio": l1_ratio, "n_jobs": 1}
    tune = partial(riata.cv_path, X, y, **options)
    alo = tune(cv="alo")
    lambdas = alo.path.lambdas
    true = tune(cv=np.arange(len(y)), lambdas=lambdas).mean
    gaps = np.abs(alo.mean / true - 1)
    picks = alo.winner.index_min, tune(lambdas=lambdas).winner.index_min, true.argmin()
    fit = partial(riata.fit_path, X, y, lambdas=lambdas, **options)
    cost = cpu_seconds(partial(tune, cv="alo", lambdas=lambdas)) / cpu_seconds(fit)
    errors = (f"{true[pick]:.3f}" for pick in picks)
    return name, l1_ratio, f"{np.median(gaps):.1%}", f"{gaps.max():.1%}", *errors, f"{cost:.1f}"


if __name__ == "__main__":
    print("| data | l1_ratio | median gap | worst gap | at ALO's | at 10-fold's | least | fits |")
    for name in "saheart", "riboflavin", "leukemia":
        for l1_ratio in 1, 0.5, 0.1:
            print("|", " | ".join(map(str, compare(name, l1_ratio))), "|", flush=True)

"""The problems on which riata is compared with glmnet. Run this to store glmnet's answers again:

PYTHONPATH=tests python tests/glmnet/references.py RSCRIPT DATA_FOLDER [NAME ...]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from oracle import Problem

HERE = Path(__file__).parent
STORE = HERE / "answers.json"
ROWS_KEPT = 3
_WEIGHTS = 1.0 + np.arange(60) % 4
_OFFSET = np.sin(np.arange(60)) / 2
_FACTORS = [0, 2, 0.5, 1.5, 1, 1]  # they sum to p, so glmnet's rescaling changes nothing

# name: (columns, options)
GENERATED = {
    "lasso": (6, {}),
    "elastic-net": (6, {"l1_ratio": 0.3}),
    "ridge": (6, {"l1_ratio": 0.0}),
    "wide": (150, {"l1_ratio": 0.5}),
    "weights-offset": (6, {"l1_ratio": 0.5, "sample_weight": _WEIGHTS, "offset": _OFFSET}),
    "factors": (6, {"l1_ratio": 0.7, "penalty_factor": _FACTORS}),
    "bounds": (6, {"lower": -0.2, "upper": 0.5}),
    "raw-lasso": (6, {"standardize": False}),
    "binomial": (6, {"family": "binomial", "l1_ratio": 0.5, "sample_weight": _WEIGHTS}),
    "poisson": (6, {"family": "poisson", "l1_ratio": 0.5, "offset": _OFFSET}),
    "multinomial": (6, {"family": "multinomial", "l1_ratio": 0.5}),
}
# name: (family, l1_ratio, the grid's end as a share of its top)
PUBLIC = {
    "saheart": ("binomial", 1.0, 1e-3),
    "leukemia": ("binomial", 0.5, 3e-2),
    "vowel": ("multinomial", 1.0, 3e-2),
    "srbct": ("multinomial", 0.5, 3e-2),
    "bikeshare": ("poisson", 1.0, 1e-3),
    "imdb5000": ("binomial", 0.5, 1e-1),
    "riboflavin": ("gaussian", 1.0, 1e-2),
    "gasoline": ("gaussian", 0.5, 1e-2),
}


def generated(name):
    p, options = GENERATED[name]
    rng = np.random.RandomState(1)  # its stream is the same in every version of NumPy
    X = (rng.randn(60, p) + rng.randn(60, 1)) * rng.uniform(0.5, 3, p) + rng.randn(p)
    signal = X[:, :3] @ [0.8, -0.5, 0.3] + 1.5 * rng.randn(60)
    y = {
        "gaussian": 3 * signal,
        "binomial": 1.0 * (signal > np.median(signal)),
        "poisson": 1.0 * rng.poisson(np.exp(signal / 3)),
        "multinomial": 1.0 * np.digitize(signal, np.quantile(signal, [0.3, 0.7])),
    }[options.get("family", "gaussian")]
    return X, y, options


def public(name, folder):
    family, l1_ratio, _ = PUBLIC[name]
    if (folder / f"{name}.csv").exists():
        table = pd.read_csv(folder / f"{name}.csv", dtype={"hr": str})
        y = table.pop({"saheart": "chd", "vowel": "y", "bikeshare": "bikers"}[name])
        table = table.drop(columns=["train", "casual", "registered"], errors="ignore")
        X = pd.get_dummies(table, drop_first=True).to_numpy(float)
    else:
        with np.load(folder / f"{name}.npz") as file:
            y = file["y"]
            parts = tuple(file.get(part) for part in ("data", "indices", "indptr"))
            X = file["X"] if "X" in file else sp.csc_array(parts, shape=tuple(file["shape"]))
    return X, np.asarray(y), {"family": family, "l1_ratio": l1_ratio}


def folds_of(y):
    return np.arange(len(y)) % 4


def digest(X, y, options, points):
    """The little that is stored of each (lam, intercept, coef): objective and some fitted means."""
    if sp.issparse(X):  # too large to make dense, and columns out of every model change neither
        used = np.flatnonzero(np.any([coef != 0 for _, _, coef in points], axis=0))
        X, points = X[:, used], [(lam, b0, coef[used]) for lam, b0, coef in points]
    problem = Problem(X, y, **options)
    return {
        "objectives": [problem.objective(*point) for point in points],
        "fitted": [problem.fitted(*point[1:])[:ROWS_KEPT, -1].tolist() for point in points],
    }


def ask_glmnet(rscript, X, y, options, end):
    spelling = {
        "l1_ratio": "alpha",
        "sample_weight": "weights",
        "penalty_factor": "penalty.factor",
        "lower": "lower.limits",
        "upper": "upper.limits",
    }
    job = {"shape": X.shape, "sparse": sp.issparse(X), "y": y, "folds": folds_of(y)}
    job["shares"] = np.geomspace(0.9, end, 6)
    job["options"] = {spelling.get(name, name): value for name, value in options.items()}
    with tempfile.TemporaryDirectory() as scratch:
        folder, entries = Path(scratch), sp.coo_array(X)
        for part in ("row", "col", "data"):
            getattr(entries, part).astype(float).tofile(folder / part)
        (folder / "job.json").write_text(json.dumps(job, default=np.ndarray.tolist))
        subprocess.run([rscript, HERE / "fit.R", folder], check=True)
        answer = json.loads((folder / "result.json").read_text())
        intercepts = np.fromfile(folder / "intercepts").reshape(6, -1).squeeze()
        coefs = np.fromfile(folder / "coefs").reshape(-1, 6, X.shape[1]).swapaxes(0, 1).squeeze()
    answer |= digest(X, y, options, list(zip(answer["lambdas"], intercepts, coefs, strict=True)))
    return answer | ({"coefs": coefs.tolist()} if X.shape == (60, 6) else {})


def main(rscript, data_folder, *names):
    answers = json.loads(STORE.read_text()) if names else {}
    for name in names or [*GENERATED, *PUBLIC]:
        if name in PUBLIC:
            answers[name] = ask_glmnet(rscript, *public(name, Path(data_folder)), PUBLIC[name][2])
        else:
            X, y, options = generated(name)
            end = 1e-2 if name == "wide" or "family" in options else 1e-3
            answers[name] = ask_glmnet(rscript, X, y, options, end)
        lines = [f"{json.dumps(key)}: {json.dumps(answer)}" for key, answer in answers.items()]
        STORE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

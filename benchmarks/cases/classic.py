"""Least squares, ridge and best subset, beside scikit-learn, statsmodels and R's leaps."""

import inputs
import numpy as np
from harness import Job, PeerPython, R, case

import riata


@case(small=5000, unit="rows")
def ols(n):
    from sklearn.linear_model import LinearRegression

    X, y = inputs.regression(n, 100)
    truth = np.linalg.lstsq(X - X.mean(0), y - y.mean())[0]
    call = "sm.OLS(y, sm.add_constant(X)).fit().pvalues"
    return Job(
        lambda: riata.ols(X, y),
        error=lambda model: inputs.relative_error(model.coef, truth),
        measure="coef vs lstsq",
        input_bytes=X.nbytes,
        peers={
            "scikit-learn": lambda: LinearRegression().fit(X, y),
            "statsmodels": PeerPython(call, "import statsmodels.api as sm", X=X, y=y),
        },
    )


def ridge_job(X, y, count):
    """One fit if `count` is 1; otherwise the best of so many penalties by leave-one-out."""
    from sklearn.linear_model import Ridge, RidgeCV

    alphas = np.geomspace(0.1, 1e6, count) if count > 1 else 10.0
    peer = RidgeCV(alphas) if count > 1 else Ridge(alphas)

    def error(model):
        alpha = model.settings["lambda2"] * len(y)
        return inputs.relative_error(model.coef, Ridge(alpha).fit(X, y).coef_)

    return Job(
        lambda: riata.ridge(X, y, alphas / len(y), standardize=False),
        error=error,
        measure="coef vs scikit-learn",
        input_bytes=X.nbytes,
        peers={"scikit-learn": lambda: peer.fit(X, y)},
    )


@case(small=10_000, unit="rows")
def ridge_one_penalty(n):
    return ridge_job(*inputs.regression(n, 100), 1)


@case(small=2000, unit="rows")
def ridge_100_penalties_tall(n):
    return ridge_job(*inputs.regression(n, 100), 100)


@case(small=2000, unit="columns")
def ridge_100_penalties_wide(p):
    return ridge_job(*inputs.regression(200, p), 100)


def subset_job(p):
    """Every size, with each pair of columns correlated at 0.5."""
    rng = np.random.default_rng(p)
    X = rng.normal(size=(200, p)) + rng.normal(size=(200, 1))
    y = X[:, ::4].sum(axis=1) + 3 * rng.normal(size=200)
    call = "regsubsets(X, y, nvmax=ncol(X), really.big=TRUE)"
    return Job(
        lambda: riata.best_subset(X, y),
        error=lambda subsets: float(np.mean(~subsets.proven)),
        measure="share of sizes unproven",
        peers={"leaps": R(call, "library(leaps)", X=X, y=y)},
    )


@case()
def best_subset_30():
    return subset_job(30)


@case()
def best_subset_40():
    return subset_job(40)

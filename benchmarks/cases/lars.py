"""LARS-EN beside scikit-learn's lars_path and R's lars and elasticnet, and `compare`."""

import inputs
import numpy as np
from harness import Job, R, case, shared

import riata


def lasso_knots(X, y, steps):
    """riata starts from the raw columns; scikit-learn is handed them standardised."""
    from sklearn.linear_model import lars_path

    Z, centred = (X - X.mean(0)) / X.std(0), y - y.mean()
    peers = {"scikit-learn": lambda: lars_path(Z, centred, method="lasso", max_iter=steps)}
    if len(X) > X.shape[1]:
        peers["scikit-learn, Gram"] = lambda: lars_path(
            Z, centred, Gram="auto", method="lasso", max_iter=steps
        )
    call = f"lars(X, y, max.steps={steps}, use.Gram=ncol(X) < 500)"
    peers["lars"] = R(call, "library(lars)", X=X, y=y)
    return knots_job(lambda: riata.lars_en(X, y, max_steps=steps), X, peers)


def knots_job(run, X, peers):
    def error(knots):
        """Optimality, computed afresh from the naive coefficients."""
        Z, y = (X - X.mean(0)) / X.std(0), knots.data.y
        B = knots.coefs.toarray() * X.std(0) / (1 + knots.lambda2)
        gradients = (y - y.mean() - B @ Z.T) @ Z / len(y) - knots.lambda2 * B
        l1 = knots.l1[:, None]
        breaches = np.where(B == 0, np.abs(gradients) - l1, np.abs(gradients - l1 * np.sign(B)))
        return float(breaches.max() / y.std())

    return Job(run, error=error, measure="KKT violation", input_bytes=X.nbytes, peers=peers)


@case()
def lars_small():
    return lasso_knots(*inputs.regression(442, 10), 500)


@case(small=1000, unit="rows")
def lars_tall(n):
    return lasso_knots(*inputs.regression(n, 200), 500)


@case(small=1000, unit="columns")
def lars_wide(p):
    return lasso_knots(*inputs.regression(100, p), 500)


@case()
def lars_en_leukemia():
    stored = np.load(shared("leukemia.npz"))
    X, y = stored["X"][stored["train"]].astype(float), stored["y"][stored["train"]]
    enet = R("enet(X, y, lambda=0.01, max.steps=200)", "library(elasticnet)", X=X, y=y)
    return knots_job(lambda: riata.lars_en(X, y, 0.01, max_steps=200), X, {"elasticnet": enet})


@case(small=200, unit="rows")
def compare_methods(n):
    X, y = inputs.regression(n, 15)
    return Job(
        lambda: riata.compare(X, y),
        error=lambda result: float(result.table()["error"].min() / 0.7**2 - 1),
        measure="best error over the noise, less 1",
        input_bytes=X.nbytes,
    )

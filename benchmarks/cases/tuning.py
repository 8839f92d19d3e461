"""The relaxed and adaptive lasso beside glmnet, and approximate leave-one-out beside folds."""

import inputs
import numpy as np
from harness import Job, R, case

import riata


def relaxed(X, y, family):
    """Five folds and 30 lambdas for both, which keeps glmnet's time within the budget."""
    folds = np.arange(len(y)) % 5

    def error(cv):
        """The largest score of the last refit's own columns, standardised."""
        model = cv.curves[0].path.model(-1)
        fitted = model.predict(X) if family == "gaussian" else model.predict_proba(X)[:, 1]
        kept = X[:, model.coef != 0]
        return np.abs((y - fitted) @ kept / kept.std(0)).max() / len(y)

    call = f'cv.glmnet(X, y, family="{family}", foldid=folds + 1, nlambda=30, relax=TRUE)'
    return Job(
        lambda: riata.cv_relaxed(X, y, family=family, cv=folds, n_lambdas=30),
        error,
        "score of the refit",
        {"glmnet": R(call, "library(glmnet)", X=X, y=y, folds=folds)},
        X.nbytes,
    )


@case()
def relaxed_wide():
    return relaxed(*inputs.regression(100, 2_000), "gaussian")


@case(small=500)
def relaxed_logistic(n):
    return relaxed(*inputs.regression(n, 30, "binomial"), "binomial")


@case(small=500, unit="columns")
def adaptive(p):
    X, y = inputs.regression(100, p)
    folds = np.arange(len(y)) % 5
    two_stages = """
    weigh <- function(rows) {
      b <- abs(coef(cv.glmnet(X[rows, ], y[rows], nfolds=5, nlambda=30), s="lambda.min")[-1])
      1 / pmax(b * sqrt(colMeans(X[rows, ]^2) - colMeans(X[rows, ])^2), 1e-10)
    }
    whole <- glmnet(X, y, penalty.factor=weigh(folds >= 0))
    for (k in 0:4) predict(glmnet(X[folds != k, ], y[folds != k], lambda=whole$lambda,
                                  penalty.factor=weigh(folds != k)), X[folds == k, ])"""
    return Job(
        lambda: riata.cv_adaptive(X, y, cv=folds),
        lambda cv: cv.path.kkt.max(),
        "kkt as reported",
        {"glmnet, fold by fold": R(two_stages, "library(glmnet)", X=X, y=y, folds=folds)},
        X.nbytes,
    )


def leave_one_out(X, y, family):
    def error(cv):
        lam = [cv.lambda_min]
        true = riata.cv_path(X, y, family, lambdas=lam, cv=np.arange(len(y))).mean
        return inputs.relative_error(cv.mean.min(), true)

    peers = {
        "our 10 folds": lambda: riata.cv_path(X, y, family),
        "glmnet, 10 folds": R(f'cv.glmnet(X, y, family="{family}")', "library(glmnet)", X=X, y=y),
    }
    return Job(lambda: riata.cv_path(X, y, family, cv="alo"), error, "vs leave-one-out", peers)


@case(small=500, unit="columns")
def alo_wide(p):
    return leave_one_out(*inputs.regression(150, p), "gaussian")


@case()
def alo_logistic():
    return leave_one_out(*inputs.regression(400, 40, "binomial"), "binomial")

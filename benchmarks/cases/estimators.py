"""riata.sklearn beside scikit-learn, with the same parameters and each one's default accuracy."""

import inputs
import numpy as np
from harness import Job, case

MEASURE = "coef vs scikit-learn at tol 1e-10"
NEXT_DEFAULTS = {"scoring": "neg_log_loss", "l1_ratios": (0,), "use_legacy_attributes": False}

# For each estimator: rows, columns, family and parameters.
PROBLEMS = {
    "Lasso": (20_000, 200, "gaussian", {"alpha": 0.001}),
    "ElasticNet": (200, 5_000, "gaussian", {"alpha": 0.1}),
    "LassoCV": (20_000, 200, "gaussian", {}),
    "ElasticNetCV": (100, 500, "gaussian", {"l1_ratio": [0.5, 1], "eps": 0.01}),
    "LassoLars": (500, 2_000, "gaussian", {"alpha": 0.04}),
    "LinearRegression": (20_000, 200, "gaussian", {}),
    "Ridge": (20_000, 200, "gaussian", {}),
    "RidgeCV": (10_000, 200, "gaussian", {"alphas": np.logspace(-1, 5, 30)}),
    "LogisticRegression": (20_000, 100, "binomial", {}),
    "LogisticRegressionCV": (5_000, 50, "binomial", NEXT_DEFAULTS),
}


def tight(estimator):
    """The estimator, set to converge."""
    wanted = {"tol": 1e-10, "max_iter": 100_000}
    if "C" in estimator.get_params() or "Cs" in estimator.get_params():
        wanted["solver"] = "newton-cholesky"
    return estimator.set_params(**{k: v for k, v in wanted.items() if k in estimator.get_params()})


def beside_scikit_learn(name, n, p, family, options, fits=1):
    from sklearn import linear_model

    import riata.sklearn

    X, y = inputs.regression(n, p, family)
    ours, theirs = getattr(riata.sklearn, name), getattr(linear_model, name)

    def fitting(estimator):
        return lambda: [estimator(**options).fit(X, y) for _ in range(fits)][-1]

    def error(model):
        return inputs.relative_error(model.coef_, tight(theirs(**options)).fit(X, y).coef_)

    return Job(fitting(ours), error, MEASURE, {"scikit-learn": fitting(theirs)}, X.nbytes)


for name, problem in PROBLEMS.items():

    @case(name=name)
    def estimator(name=name, problem=problem):
        return beside_scikit_learn(name, *problem)


@case()
def thousand_small_lassos():
    return beside_scikit_learn("Lasso", 100, 10, "gaussian", {"alpha": 0.1}, fits=1000)


@case(name="CorrectedElasticNet")
def corrected():
    from sklearn.linear_model import ElasticNet

    from riata.sklearn import CorrectedElasticNet

    X, y = inputs.regression(200, 5_000)

    def by_hand(**options):
        scales = X.std(axis=0)
        return 2 * ElasticNet(1.1, l1_ratio=0.1 / 1.1, **options).fit(X / scales, y).coef_ / scales

    return Job(
        lambda: CorrectedElasticNet(0.1, lambda2=1.0).fit(X, y),
        lambda model: inputs.relative_error(model.coef_, by_hand(tol=1e-10)),
        MEASURE,
        {"scikit-learn": by_hand},
    )

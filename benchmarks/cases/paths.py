"""fit_path and cv_path: each family, option and form of X, beside glmnet and scikit-learn."""

import sys
from pathlib import Path

import inputs
import numpy as np
import scipy.sparse as sp
from harness import Job, R, case, shared

import riata

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))  # for the oracle

GLMNET_NAMES = {
    "l1_ratio": "alpha",
    "sample_weight": "weights",
    "penalty_factor": "penalty.factor",
    "lower": "lower.limits",
    "upper": "upper.limits",
}


def recomputed_kkt(path, X, y, options):
    """At every tenth point, by the tests' oracle; as reported, where X is too large for that."""
    from oracle import Problem, solutions

    if X.shape[0] * X.shape[1] > 3e7:
        return path.kkt.max()
    problem = Problem(X, y, **options)
    return max(problem.kkt(*point) for point in solutions(path)[::-10])


def glmnet(X, y, lambdas, folds=None, family="gaussian", **options):
    """glmnet on the same grid, and the same folds if any."""
    arrays = {GLMNET_NAMES.get(name, name): value for name, value in options.items()}
    arrays |= {"lambda": lambdas} | ({} if folds is None else {"foldid": folds + 1})
    arguments = ", ".join(f"{name}={name}" for name in arrays)
    call = f"{'' if folds is None else 'cv.'}glmnet(X, y, family='{family}', {arguments})"
    return R(call, "library(glmnet)", X=X, y=y, **arrays)


def scikit_learn(X, y, lambdas, folds=None):
    from sklearn.linear_model import LassoCV, lasso_path
    from sklearn.model_selection import PredefinedSplit

    def run():
        Z = np.subtract(X, X.mean(0), order="F")
        Z /= np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(y))
        if folds is None:
            return lasso_path(Z, (y - y.mean()).astype(Z.dtype), alphas=lambdas, copy_X=False)
        return LassoCV(alphas=lambdas, cv=PredefinedSplit(folds), n_jobs=-1).fit(Z, y)

    return run


def job(X, y, peer=glmnet, cv=False, **options):
    lambdas = riata.fit_path(X, y, **options).lambdas
    folds = np.argsort(np.argsort(y, kind="stable")) % 10 if cv else None

    def run():
        if cv:
            return riata.cv_path(X, y, lambdas=lambdas, cv=folds, **options).path
        return riata.fit_path(X, y, **options)

    name = peer.__name__.replace("_", "-") if peer else None
    return Job(
        run,
        lambda path: recomputed_kkt(path, X, y, options),
        "kkt",
        {name: peer(X, y, lambdas, folds, **options)} if peer else {},
        X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes,
    )


FORMS = {
    "c-order": np.asarray,
    "fortran-order": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
}
for label, form in FORMS.items():

    @case(small=5_000, name=f"tall-{label}")
    def tall(n, form=form):
        X, y = inputs.regression(n, 120)
        return job(form(X), y, scikit_learn)

    @case(small=1_500, unit="columns", name=f"wide-{label}")
    def wide(p, form=form):
        X, y = inputs.regression(120, p)
        return job(form(X), y)


for family in ("binomial", "poisson", "multinomial"):

    @case(small=1_000, name=f"tall-{family}")
    def tall_family(n, family=family):
        return job(*inputs.regression(n, 40, family), family=family)

    @case(small=600, unit="columns", name=f"wide-{family}")
    def wide_family(p, family=family):
        return job(*inputs.regression(120, p, family), family=family, l1_ratio=0.5)


@case(small=4_000)
def csr(n):
    X, y = inputs.regression(n, 1_000, density=0.01)
    return job(X.tocsr(), y)


@case(small=3_000)
def weights_and_offset(n):
    options = {"sample_weight": np.linspace(0.2, 3, n), "offset": np.sin(np.arange(n))}
    return job(*inputs.regression(n, 120), **options)


@case(small=1_500, unit="columns")
def bounds(p):
    return job(*inputs.regression(120, p), lower=0.0, upper=0.05)


@case(small=1_500, unit="columns")
def penalty_factors(p):
    factors = np.r_[np.zeros(5), np.linspace(0.5, 2, p - 5)]
    return job(*inputs.regression(120, p), penalty_factor=factors / factors.mean())


@case(small=1_500, unit="columns")
def fixed_lambda2(p):
    return job(*inputs.regression(120, p), peer=None, lambda2=0.1)


@case(small=10_000)
def cv_tall(n):
    return job(*inputs.regression(n, 100), scikit_learn, cv=True)


@case(small=2_000, unit="columns")
def cv_wide(p):
    return job(*inputs.regression(100, p), cv=True)


def public(name):
    """(X, y, family) of a public data set."""
    import polars as pl

    if name == "srbct":
        with np.load(shared("srbct.npz")) as file:
            return file["X"].astype(float), file["y"].astype(float), "multinomial"
    if name == "vowel":
        table = pl.read_csv(shared("vowel.csv")).filter(pl.col("train") == 1)
        return table.drop("y", "train").to_numpy(), table["y"].to_numpy(), "multinomial"
    table = pl.read_csv(shared("bikeshare.csv"))
    X = table.drop("bikers", "casual", "registered").to_dummies(["mnth", "hr", "weathersit"])
    return X.to_numpy().astype(float), table["bikers"].to_numpy(), "poisson"


for name in ("srbct", "vowel", "bikeshare"):
    for cv in (False, True):

        @case(name=f"cv-{name}" if cv else name)
        def real(name=name, cv=cv):
            X, y, family = public(name)
            return job(X, y, cv=cv, family=family)


def single_fit(X, y, share, repeats=1):
    from sklearn.linear_model import Lasso

    options = {"standardize": False}
    lam = share * riata.fit_path(X, y, n_lambdas=1, **options).lambdas[0]
    return Job(
        lambda: [riata.fit_path(X, y, lambdas=[lam], **options) for _ in range(repeats)][-1],
        lambda path: recomputed_kkt(path, X, y, options),
        "kkt",
        {"scikit-learn": lambda: [Lasso(alpha=lam).fit(X, y) for _ in range(repeats)]},
    )


@case(small=5_000)
def single_fit_tall(n):
    return single_fit(*inputs.regression(n, 120), share=0.01)


@case(small=1_500, unit="columns")
def single_fit_wide(p):
    return single_fit(*inputs.regression(120, p), share=0.1)


@case(name="thousand-fits-of-100-by-10")
def many_small_fits():
    return single_fit(*inputs.regression(100, 10), share=0.05, repeats=1_000)


@case(small=5_000)
def frame(n):
    import pandas as pd
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import OneHotEncoder

    columns, y = inputs.table(n)
    table = pd.DataFrame(columns)
    lambdas = riata.fit_path(table, y).lambdas
    encoder = make_column_transformer(
        (SimpleImputer(add_indicator=True), make_column_selector("^x")),
        (OneHotEncoder(sparse_output=False), make_column_selector("^c")),
    )
    return Job(
        lambda: riata.fit_path(table, y),
        lambda path: path.kkt.max(),
        "kkt",
        {"scikit-learn": lambda: scikit_learn(encoder.fit_transform(table), y, lambdas)()},
    )


@case(small=5_000)
def predict_path(n):
    X, y = inputs.regression(n, 120)
    path = riata.fit_path(X[:2_000], y[:2_000])
    coefs = path.coefs.toarray()
    setup = "library(glmnet); fit <- glmnet(X[1:2000, ], y[1:2000], lambda=lambdas)"
    return Job(
        lambda: path.predict(X),
        lambda predicted: inputs.relative_error(predicted, X @ coefs.T + path.intercepts),
        peers={"glmnet": R("predict(fit, X)", setup, X=X, y=y, lambdas=path.lambdas)},
    )


@case(small=20_000)
def predict_model(n):
    from sklearn.linear_model import Lasso

    X, y = inputs.regression(n, 120)
    ours = riata.fit_path(X[:2_000], y[:2_000], lambdas=[0.01], standardize=False).model(0)
    theirs = Lasso(alpha=0.01).fit(X[:2_000], y[:2_000])
    return Job(
        lambda: ours.predict(X),
        lambda predicted: inputs.relative_error(predicted, X @ ours.coef + ours.intercept),
        peers={"scikit-learn": lambda: theirs.predict(X)},
    )

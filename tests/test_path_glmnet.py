"""Paths and CV curves beside glmnet's at thresh=1e-20, on the same grid and folds."""

import json

import pytest
from glmnet.references import GENERATED, PUBLIC, STORE, digest, folds_of, generated, public
from numpy.testing import assert_allclose
from oracle import solutions
from problems import assert_close, coefs_of

import riata

ANSWERS = json.loads(STORE.read_text())


def compare(name, X, y, options):
    theirs = ANSWERS[name]
    cv = riata.cv_path(X, y, lambdas=theirs["lambdas"], cv=folds_of(y), **options)
    for path in (cv.path, riata.fit_path(X, y, lambdas=theirs["lambdas"], **options)):
        ours = digest(X, y, options, solutions(path))
        assert_allclose(ours["objectives"], theirs["objectives"], rtol=1e-9)
        assert_close(ours["fitted"], theirs["fitted"])
        if "coefs" in theirs:
            assert_close(coefs_of(path), theirs["coefs"])
    assert_allclose(cv.mean, theirs["mean"], rtol=1e-5)
    assert_allclose(cv.se, theirs["se"], rtol=1e-4)
    assert_allclose([cv.lambda_min, cv.lambda_1se], [theirs["lambda_min"], theirs["lambda_1se"]])
    top = riata.fit_path(X, y, n_lambdas=1, **options).lambdas[0]
    assert top == pytest.approx(theirs["top"], rel=1e-3 if "penalty_factor" in options else 1e-6)


@pytest.mark.parametrize("name", GENERATED)
def test_generated_data(name):
    compare(name, *generated(name))


@pytest.mark.parametrize("name", PUBLIC)
def test_public_data(name, shared_data):
    compare(name, *public(name, shared_data))

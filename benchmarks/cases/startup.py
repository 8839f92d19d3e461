"""What a new process pays before its first answer."""

from pathlib import Path

from harness import Command, Job, case

DATA = "import numpy; X = numpy.random.default_rng(0).random((100, 10)); y = X.sum(1)"
SMALL_FIT = f"{DATA}; import riata; riata.fit_path(X, y)"


@case(name="import")
def importing():
    return Job(Command("python", "-c", "import riata"))


@case(name="help")
def asking_for_help():
    return Job(Command("riata", "--help"))


@case()
def first_fit_compiling():
    empty_cache = {"NUMBA_CACHE_DIR": str(Path.cwd())}
    return Job(Command("python", "-c", SMALL_FIT, env=empty_cache, repeat=False))


@case()
def small_fit():
    theirs = f"{DATA}; from sklearn.linear_model import lasso_path; lasso_path(X, y)"
    peers = {"scikit-learn": Command("python", "-c", theirs)}
    return Job(Command("python", "-c", SMALL_FIT), peers=peers)

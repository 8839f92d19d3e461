"""The form of a benchmark case, and how one contender is timed.

A case is a function of a size, in any file of benchmarks/cases:

    @case(small=10_000, unit="rows")
    def ridge_tall(n):
        X, y = inputs.regression(n, 100)
        return Job(
            lambda: riata.ridge(X, y, lambda2=0.1),
            error=lambda model: ...,
            peers={"scikit-learn": lambda: Ridge().fit(X, y), "MASS": R("...", X=X, y=y)},
        )

Only the contenders are timed, so make the data and import the peers before them. The working
folder is a temporary one.
"""

import ctypes
import gc
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

PEERS = Path(os.environ.get("RIATA_PEERS", Path.home() / ".cache" / "riata-peers"))
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
BUDGET = 0.4  # seconds: a contender is repeated until it has used this, and its best time counts


class Skip(Exception):
    """A case or a peer cannot run here; the message says why."""


@dataclass
class Case:
    name: str
    build: Callable[..., "Job"]
    small: int | None
    unit: str
    growth: float


CASES: dict[str, Case] = {}


def case(small=None, unit="rows", growth=10.0, name=None):
    """Register a function that builds a Job, to run at `small` and at ten times that.

    `growth` is how much more work the larger job is by its nature. With no `small` the function
    takes no size and runs once.
    """

    def register(build):
        label = name or build.__name__.replace("_", "-")
        label = f"{build.__module__.rpartition('.')[2]}/{label}"
        CASES[label] = Case(label, build, small, unit, growth)
        return build

    return register


@dataclass
class Job:
    """`run` and each of `peers` is a function of no arguments, a Command, an R or a PeerPython.

    `floors` are timed like peers, but do only a part of the work, so cannot be beaten.
    """

    run: Any
    error: Callable[[Any], float] | None = None  # of what `run` returns; smaller is better
    measure: str = "error"  # what `error` gives: "kkt", "coef vs lstsq"
    peers: dict[str, Any] = field(default_factory=dict)
    input_bytes: int | None = None  # printed beside the peak memory
    floors: dict[str, Any] = field(default_factory=dict)


@dataclass
class Timing:
    seconds: float
    peak_bytes: int | None = None
    result: Any = None


def shared(name):
    """The path of a public data set."""
    if not (SHARED_DATA / name).exists():
        raise Skip(f"{name} is not in ../shared/data")
    return SHARED_DATA / name


def _memory(kind):
    line = next(line for line in Path("/proc/self/status").read_text().split("\n") if kind in line)
    return int(line.split()[1]) * 1024


def _reset_peak():
    """The memory in use now, from which the peak then counts; None except on Linux with glibc."""
    gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        return _memory("VmRSS")


def _once(function):
    start = time.perf_counter()
    result = function()
    return Timing(time.perf_counter() - start, result=result)


def _best(attempt):
    deadline = time.perf_counter() + BUDGET
    best = attempt()
    while time.perf_counter() < deadline:
        best = min(best, attempt(), key=lambda timing: timing.seconds)
    return best


def time_ours(run):
    """The best time after a warm-up, with the peak memory beyond inputs and imports."""
    if not callable(run):
        return run.time()
    run()
    before = _reset_peak()
    first = _once(run)
    peak = None if before is None else _memory("VmHWM") - before
    again = _best(lambda: _once(run)) if first.seconds < BUDGET else first
    return Timing(min(first.seconds, again.seconds), peak, first.result)


def time_peer(run):
    if not callable(run):
        return run.time()
    with warnings.catch_warnings(action="ignore"):
        first = _once(run)
        if first.seconds > 5 * BUDGET:  # a warm-up would change little
            return first
        return Timing(min(first.seconds, _best(lambda: _once(run)).seconds))


def _output(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise RuntimeError(done.stderr.strip()[-300:])
    return done.stdout


class Command:
    """A whole process. "riata" and "python" are this environment's; the result is its output."""

    # A child starts with its parent's peak memory, so a small process stands in between.
    LAUNCHER = (
        "import os, sys, time; start = time.perf_counter()\n"
        "_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)\n"
        "print(f'\\n{time.perf_counter() - start} {usage.ru_maxrss}'); sys.exit(status != 0)"
    )

    def __init__(self, program, *arguments, env=None, repeat=True):
        programs = {"riata": [sys.executable, "-m", "riata"], "python": [sys.executable]}
        self.command = [*programs.get(program, [program]), *map(str, arguments)]
        self.env, self.repeat = os.environ | (env or {}), repeat

    def _attempt(self):
        output = _output([sys.executable, "-S", "-c", self.LAUNCHER, *self.command], env=self.env)
        printed, _, figures = output.rstrip("\n").rpartition("\n")
        seconds, peak = map(float, figures.split())
        return Timing(seconds, int(peak) * (1 if sys.platform == "darwin" else 1024), printed)

    def time(self):
        attempts = [self._attempt(), *([_best(self._attempt)] if self.repeat else [])]
        return min(attempts, key=lambda timing: timing.seconds)


class _Script:
    """A peer in an interpreter of its own: `setup`, then `code` timed, with arrays by name."""

    def __init__(self, code, setup="", **arrays):
        self.code, self.setup, self.arrays = code, setup, arrays

    def time(self):
        if not self.interpreter.exists():
            raise Skip(f"no {self.interpreter.relative_to(PEERS)} under $RIATA_PEERS")
        with tempfile.TemporaryDirectory() as folder:
            loads = [self.store(name, array, Path(folder)) for name, array in self.arrays.items()]
            script = self.template.format(
                loads="\n".join(loads), setup=self.setup, code=self.code, budget=BUDGET
            )
            Path(folder, "script").write_text(script)
            return Timing(float(_output([self.interpreter, "script"], cwd=folder).split()[-1]))


class R(_Script):
    """R("glmnet(X, y)", "library(glmnet)", X=X, y=y); arrays may be sparse."""

    interpreter = PEERS / "R/bin/Rscript"
    template = """
read <- function(name) readBin(name, "double", file.size(name) / 8)
{loads}
{setup}
times <- c()
while (sum(times) < {budget} || (length(times) < 2 && sum(times) < 5 * {budget})) {{
  start <- Sys.time()
  {code}
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}}
cat("\\n", min(times))
"""

    def store(self, name, array, folder):
        def vector(part, values):
            np.asarray(values, float).ravel("F").tofile(folder / f"{name}.{part}")
            return f'read("{name}.{part}")'

        if sp.issparse(array):
            X = sp.csc_array(array)
            parts = f"i={vector('i', X.indices)}, p={vector('p', X.indptr)}"
            parts += f", x={vector('x', X.data)}, dims=c{X.shape}, index1=FALSE"
            return f"{name} <- Matrix::sparseMatrix({parts})"
        values = vector("x", array)
        return f"{name} <- " + (f"matrix({values}, {len(array)})" if np.ndim(array) > 1 else values)


class PeerPython(_Script):
    """One statement for the peers' own Python, which has statsmodels, glum and celer."""

    interpreter = PEERS / "python/bin/python"
    template = """
import time, numpy, scipy.sparse
{loads}
{setup}
times = []
while sum(times) < {budget} or (len(times) < 2 and sum(times) < 5 * {budget}):
    start = time.perf_counter()
    {code}
    times.append(time.perf_counter() - start)
print(min(times))
"""

    def store(self, name, array, folder):
        if sp.issparse(array):
            sp.save_npz(folder / f"{name}.npz", array, compressed=False)
            return f"{name} = scipy.sparse.load_npz('{name}.npz')"
        np.save(folder / f"{name}.npy", array)
        return f"{name} = numpy.load('{name}.npy')"

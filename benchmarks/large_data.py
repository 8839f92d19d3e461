"""Tenfold cross-validation on Parquet files, in a process of its own, against just reading them.

python benchmarks/large_data.py FOLDER [--rows 2000000 20000000] [--compression snappy]

FOLDER gets 0.4 GB for each million rows, which later runs reuse. Reading alone is timed with
PyArrow and with Polars, and the faster counts. Times leave out imports, except for `riata fit`.
Everything runs twice: from the disk, as data larger than memory must, and from the page cache.
"""

import argparse
import glob
import itertools
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Command

COLUMNS, FILE_ROWS, GROUP_ROWS = 50, 1_000_000, 125_000
TRUTH = np.where(np.arange(COLUMNS) % 5 == 0, np.linspace(1, 0.1, COLUMNS), 0.0)

TIMED = """
import glob, sys, time
{setup}
paths = sorted(glob.glob(sys.argv[1]))
start = time.perf_counter()
{work}
print(time.perf_counter() - start, *result)
"""
CONTENDERS = {
    "read, PyArrow": (
        "import pyarrow.parquet as pq",
        "result = [sum(len(b) for p in paths for b in pq.ParquetFile(p).iter_batches())]",
    ),
    "read, Polars": (
        "import polars as pl",
        "result = [sum(len(pl.read_parquet(path)) for path in paths)]",
    ),
    "riata.cv_path": (
        "import numpy, riata, riata.methods.chunked, riata.tables.files.parquet\n"
        "X = numpy.random.default_rng(0).random((1000, 9)); riata.cv_path(X, X[:, 0] ** 2)",
        "result = riata.cv_path(sys.argv[1], 'y', l1_ratio=[1, 0.5, 0.1]).best().coef",
    ),
}


def write_files(folder, rows, compression):
    """A glob for `rows` rows of correlated columns with large means, written if need be."""
    folder = folder / f"{rows}-{compression}"
    folder.mkdir(parents=True, exist_ok=True)
    for number, start in enumerate(range(0, rows, FILE_ROWS)):
        path = folder / f"{number:04}.parquet"
        if not path.exists():
            rng = np.random.default_rng(number)
            X = rng.standard_normal((COLUMNS, min(FILE_ROWS, rows - start)))
            X[1:] += 0.7 * X[:-1]
            X += 100.0 * np.arange(COLUMNS)[:, None]
            columns = {f"x{j}": column for j, column in enumerate(X)}
            table = pa.table(columns | {"y": TRUTH @ X + rng.standard_normal(X.shape[1])})
            partial = path.with_suffix(".partial")
            pq.write_table(
                table, partial, GROUP_ROWS, use_dictionary=False, compression=compression
            )
            partial.rename(path)
    return str(folder / "*.parquet")


def evict(pattern):
    """Drop these files from the page cache."""
    for path in glob.glob(pattern):
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(pattern, cached):
    """For each contender: its seconds, its peak bytes and a remark."""

    def run(*command):
        if not cached:
            evict(pattern)
        return Command(*command, repeat=False).time()

    for name, (setup, work) in CONTENDERS.items():
        timing = run("python", "-c", TIMED.format(setup=setup, work=work), pattern)
        seconds, *result = map(float, timing.result.split())
        remark = ""
        if name.startswith("riata"):
            remark = f"coefficients within {np.abs(result - TRUTH).max():.0e} of those simulated"
        yield name, seconds, timing.peak_bytes, remark
    timing = run("riata", "fit", pattern, "--target", "y")
    yield "riata fit", timing.seconds, timing.peak_bytes, "the whole process"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--compression", default="snappy", choices=["snappy", "zstd"])
    args = parser.parse_args()
    states = [False, True] if hasattr(os, "posix_fadvise") else [True]
    for rows, cached in itertools.product(args.rows, states):
        results = list(measure(write_files(args.folder, rows, args.compression), cached))
        reading = min(seconds for name, seconds, *_ in results if name.startswith("read"))
        place = "the page cache" if cached else "disk"
        print(f"{rows:,} rows by {COLUMNS} columns, {args.compression}, from {place}")
        for name, seconds, peak, remark in results:
            figures = f"{seconds:6.2f} s {seconds / reading:5.2f}x reading {peak / 1e9:5.2f} GB"
            print(f"  {name:14}{figures}  {remark}", flush=True)


if __name__ == "__main__":
    main()

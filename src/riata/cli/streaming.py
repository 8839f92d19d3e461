"""Decides when files are read in batches, and connects to a Dask cluster if one is named."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import polars as pl

from riata.cli.arguments import flag
from riata.cli.reading import as_labels, without_gaps
from riata.methods.data import Data
from riata.runtime.memory import memory_limit
from riata.tables.files import TableFiles

_IN_MEMORY = ("example", "samples", "transpose", "groups", "time", "split_column")
_LOADED_COPIES = 4  # of the table, while it is read, encoded and fitted in memory
_WORTH_STREAMING = 500_000_000  # bytes; past this, one pass is no slower than loading
_SUMMARIES = 32  # p-by-p matrices that a tenfold fit holds
_PATIENCE = 30  # seconds


def should_stream(files: TableFiles, args: Namespace, can_stream: bool) -> bool:
    """Whether to read in batches: as the flags say, or else by the table's size and shape."""
    reasons = [flag(name) for name in _IN_MEMORY if getattr(args, name)]
    reasons += ["--out-of-fold"] if can_stream and args.out_of_fold else []
    reasons += [] if can_stream else ["this method"]
    if reasons and (args.stream or args.scheduler):
        raise ValueError(f"{reasons[0]} needs the rows in memory: not --stream or --scheduler")
    if args.stream is False and args.scheduler:
        raise ValueError("give --scheduler or --no-stream, not both")
    if reasons or args.stream is False:
        return False
    needs_rows = args.report or args.log_target or args.cv == "alo" or args.criterion
    one_pass = args.family in (None, "gaussian") and args.metric in (None, "mse", "deviance")
    if args.stream or args.scheduler is not None or _tall_and_large(files):
        return True
    worthwhile = one_pass and not needs_rows and _tall_and_large(files, single_pass=True)
    if not worthwhile or files.schema[args.target] != pl.Float64:
        return False
    return bool(args.family) or len(first_values(files, args.target)) > 2


def first_values(files: TableFiles, name: str) -> pl.Series:
    """A column's distinct values, as far as it takes to see whether there are more than two."""
    values = pl.Series(name, dtype=files.schema[name])
    for part in files.column(name):
        values = pl.concat([values, without_gaps(part)]).unique()
        if len(values) > 2:
            break
    return values


def _tall_and_large(files: TableFiles, single_pass: bool = False) -> bool:
    """Whether the table is tall, and either too large for memory or large and read only once."""
    room = memory_limit() // _LOADED_COPIES
    tall = _SUMMARIES * 8 * len(files.names) ** 2 < _LOADED_COPIES * files.n_bytes
    return tall and files.n_bytes > (min(room, _WORTH_STREAMING) if single_pass else room)


@contextmanager
def streamed_data(
    files: TableFiles, *, target: str, weights: str | None, scheduler: str | None, **options: Any
) -> Iterator[Data]:
    """The files as data in batches. `options` are those of `prepare_chunked`."""
    from riata.methods.chunked import prepare_chunked

    options["categorical"] = [name for name in options.get("categorical", ()) if name != target]
    with ExitStack() as stack:
        if scheduler is not None:
            stack.enter_context(_connected(scheduler))
        on_cluster = scheduler is not None
        data = prepare_chunked(
            files, target, sample_weight=weights, on_cluster=on_cluster, **options
        )
        if data.classes is not None and data.classes.dtype.kind == "f":
            data.classes = as_labels(pl.Series(data.classes)).to_numpy()
        yield data


@contextmanager
def _connected(address: str) -> Iterator[None]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ValueError(
            "--scheduler needs Dask: install riata with its extra, riata[dask]"
        ) from None
    if not address.strip():
        raise ValueError("--scheduler needs an address, such as tcp://HOST:8786")
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise ValueError(f"--scheduler: cannot reach {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise ValueError(f"--scheduler: {address} has no workers") from None
        try:
            yield
        except KilledWorker:
            raise ValueError(
                "workers died repeatedly on one piece of the data, perhaps for lack of memory"
            ) from None

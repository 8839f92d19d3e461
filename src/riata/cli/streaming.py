"""Decides when files are read in batches, and connects to a Dask cluster if one is named."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import polars as pl

from riata.cli.reading import as_labels
from riata.methods.data import Data
from riata.runtime.memory import memory_limit
from riata.tables.files import TableFiles

_LOADED_COPIES = 4  # of the table, while it is read, encoded and fitted in memory
_WORTH_STREAMING = 500_000_000  # bytes; past this, one pass is no slower than loading
_SUMMARIES = 32  # p-by-p matrices that a tenfold fit holds
_PATIENCE = 30  # seconds


def should_stream(files: TableFiles, scheduler: str | None, single_pass: bool = False) -> bool:
    """Whether the table is tall, and either too large for memory or large and read only once."""
    if scheduler is not None:
        return True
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

"""Data that are never in memory together: batches, files and Dask collections.

A source (`stream`, `cluster`) hands each batch to `rows`, which checks it. The first pass takes a
`census`; `passes` turns checked rows into the chunks that a design summarises; `data` runs both.
"""

from riata.methods.chunked.data import ChunkedData, prepare_chunked

__all__ = ["ChunkedData", "prepare_chunked"]

"""Users' files: text, spreadsheets and Parquet in, as typed frames; CSV out.

A source (`delimited`, `parquet`) gives blocks of raw cells. `census` counts what each column's
cells look like and settles its type; `cells` converts them; `table` runs those steps.
"""

from riata.tables.files.options import ReadOptions
from riata.tables.files.samples import join_samples, open_with_samples
from riata.tables.files.table import TableFiles, find_files, read_table
from riata.tables.files.writing import write_table

__all__ = [
    "ReadOptions",
    "TableFiles",
    "find_files",
    "join_samples",
    "open_with_samples",
    "read_table",
    "write_table",
]

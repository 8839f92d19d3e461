"""Columns that Spark, pandas and Polars keep in the names of folders: sales/year=2024/0.parquet."""

import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

Partition: TypeAlias = dict[str, str | None]

_MISSING = "__HIVE_DEFAULT_PARTITION__"


def _partition(path: Path) -> Partition:
    folders = takewhile(lambda name: "=" in name, Path(os.path.abspath(path)).parent.parts[::-1])
    pairs = [map(unquote, name.split("=", 1)) for name in folders]
    return {key: None if value == _MISSING else value for key, value in reversed(pairs)}


def partitions(paths: Sequence[Path], asked: Sequence[str]) -> list[Partition]:
    """Each file's values, for the keys that are asked for or that vary among the files."""
    found = [_partition(path) for path in paths]
    shared = [key for key in found[0] if all(key in each for each in found)]
    keys = [key for key in shared if key in asked or len({each[key] for each in found}) > 1]
    return [{key: each[key] for key in keys} for each in found]

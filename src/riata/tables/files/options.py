"""What a caller may say about a file, and the raw blocks that every kind of file is read into."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from riata.arrays import Ints

_LISTS = ("required", "columns", "drop", "categorical", "numeric", "lenient", "verbatim", "ordered")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. What is left as None is found from the file.

    A column that is named here must exist. Where only letter case or word breaks differ, it is
    read under the spelling given here.
    """

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    usual_decimals: Mapping[str, str] = field(default_factory=dict)  # by delimiter; a last resort
    date_order: str | None = None  # "dmy" or "mdy"
    missing: Sequence[str] = ()  # further spellings of "missing"
    not_missing: Sequence[str] = ()  # usual spellings that are values here
    sheet: str | None = None
    skip_rows: int | None = None  # lines above the header
    transpose: bool = False
    case_column: str = "sample"  # the name given to the header of a transposed file
    keep_empty_rows: bool = False  # rows of bare delimiters between others
    columns: Sequence[str] | None = None  # read only these
    required: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()  # a word in these is an error ...
    lenient: Sequence[str] = ()  # ... and in these it is a missing number
    verbatim: Sequence[str] = ()  # text exactly as written, for identifiers
    ordered: Sequence[str] = ()  # dates here must not be ambiguous
    progress: bool | None = False  # a line for each pass; None: on a terminal, if it proves long

    @property
    def named(self) -> list[str]:
        """Every column that these options name."""
        return list(dict.fromkeys(name for key in _LISTS for name in getattr(self, key) or ()))

    def restricted(self, names: Container[str]) -> "ReadOptions":
        """These options, saying nothing of columns other than `names`."""
        lists: dict[str, Any] = {
            key: [name for name in value if name in names]
            for key in _LISTS
            if (value := getattr(self, key)) is not None
        }
        return replace(self, **lists)


@dataclass(frozen=True)
class Block:
    """Some rows of a file. Columns are text, but for those that the file makes plain."""

    frame: pl.DataFrame
    places: Ints  # where each row stands in the file, from 1
    worded: frozenset[str] = frozenset()  # columns that the first rows show to be text


class Source(Protocol):
    """One file."""

    path: Path
    names: list[str]  # of the columns that are read
    plain: dict[str, pl.DataType]  # columns whose type is known without reading them all
    delimiter: str | None
    decimal: str | None  # the mark that the first rows show
    unit: str  # what `Block.places` count
    n_bytes: int  # about what the table takes in memory
    notices: dict[str, None]  # an ordered set, complete once the blocks have been read

    def parts(self) -> list[range | None]:
        """Runs of rows that can be read apart from each other; None is the whole file."""

    def blocks(
        self, names: Sequence[str], as_text: Iterable[str] = (), part: range | None = None
    ) -> Iterator[Block]:
        """The named columns, block by block; `as_text` overrules `plain`."""

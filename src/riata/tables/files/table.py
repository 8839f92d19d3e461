"""One table, in one file or several, read whole or in batches with the same types."""

import copy
import glob
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl

from riata.runtime.progress import Progress
from riata.tables.files.census import DTYPES, Census, Types, convert, settle
from riata.tables.files.delimited import Delimited
from riata.tables.files.options import ReadOptions, Source
from riata.tables.files.partitioned import Partition, partitions
from riata.tables.files.transposed import Transposed
from riata.tables.files.workbook import sheet_as_text
from riata.tables.inputs import notify
from riata.tables.tidy import listing

_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_IN_FOLDERS = (*_PARQUET, ".csv", ".tsv", ".csv.gz", ".tsv.gz")
_DEFAULTS = ReadOptions()


def find_files(pattern: str | os.PathLike[str]) -> list[Path]:
    """The files that a name, a glob or a folder stands for, in order of name."""
    path = Path(pattern).expanduser()
    if path.is_dir():
        found = [
            file
            for file in path.rglob("*")
            if file.name.lower().endswith(_IN_FOLDERS)
            and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
        ]
    elif path.exists():
        if not path.is_file():
            raise ValueError(f"{pattern}: a pipe cannot be read twice; save it as a file first")
        return [path]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]
    if not (files := sorted(file for file in found if file.is_file())):
        absent = "no CSV, TSV or Parquet file in this folder" if path.is_dir() else "no such file"
        raise FileNotFoundError(f"{pattern}: {absent}")
    return files


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Whatever goes wrong with a file is said with its name."""
    try:
        yield
    except (ValueError, LookupError, OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as e:
        raise ValueError(f"{path}: {getattr(e, 'strerror', None) or e}") from e


def _open(path: Path, options: ReadOptions, partition: Partition) -> Source:
    with _naming(path):
        if path.suffix.lower() in _PARQUET:
            from riata.tables.files.parquet import Parquet

            return Parquet(path, options, partition)
        content = sheet = None
        if path.suffix.lower() in _WORKBOOKS:
            content, sheet = sheet_as_text(path, options)
            options = replace(options, delimiter="\t")
        reader = Transposed if options.transpose else Delimited
        chosen = sheet and not options.sheet and f"the sheet {sheet!r} (--sheet picks another)"
        try:
            source: Source = reader(path, options, content)
        except ValueError as error:
            if chosen:
                error.args = (f"{error}, in {chosen}",)
            raise
        if chosen:
            source.notices[f"read from {chosen}"] = None
        return source


class TableFiles:
    """A table whose rows lie in the given files, one after another.

    Columns come as Float64, String, Boolean or Datetime; null (or NaN) is missing. Their types
    are settled over all rows, which for text costs a pass before the first batch.
    """

    def __init__(
        self, paths: Iterable[str | os.PathLike[str]], options: ReadOptions = _DEFAULTS
    ) -> None:
        self.paths, self.options = [Path(path) for path in paths], options
        folders = partitions(self.paths, options.named)
        pairs = zip(self.paths, folders, strict=True)
        self._sources = [_open(path, options, partition) for path, partition in pairs]
        self._types: Types | None = None
        first = self._sources[0]
        self.names, self.delimiter = first.names, first.delimiter
        if first.delimiter and (unread := [key for key in folders[0] if key not in self.names]):
            notify(
                f"The folders' names hold {listing(unread)}, which only Parquet takes as columns"
            )
        for source in self._sources[1:]:
            if different := sorted(set(source.names) ^ set(self.names)):
                raise ValueError(
                    f"{source.path}: its columns differ from those of {first.path}, "
                    f"in {listing(different)}"
                )

    @property
    def n_bytes(self) -> int:
        """About what the table would take in memory, at eight bytes a cell."""
        return sum(source.n_bytes for source in self._sources)

    @property
    def types(self) -> Types:
        if self._types is None:
            self._types = self._survey(None)
        return self._types

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        return {name: DTYPES[kind] for name, kind in self.types.kinds.items()}

    def read(self) -> pl.DataFrame:
        """The whole table. Text is parsed once, unless its first rows misled."""
        kept: list[pl.DataFrame] = []
        if self._types is None and all(source.delimiter for source in self._sources):
            self._types = self._survey(kept)
        kinds = self.types.kinds
        misled = any(
            kinds.get(name, ".") not in ".," for source in self._sources for name in source.plain
        )
        if kept and not misled:
            frames = []
            while kept:  # each raw block is let go as it is converted
                frame = kept.pop(0)
                frame = frame if frame.width == len(kinds) else frame[list(kinds)]
                frames.append(convert(frame, self.types, self.options))
        else:
            frames = list(self.batches())
        return frames[0] if len(frames) == 1 else pl.concat(frames, rechunk=False)

    def batches(self, rows: int | None = None) -> Iterator[pl.DataFrame]:
        """The table's rows in order, at most `rows` at a time."""
        empty = True
        for path in self.paths:
            for frame in self.batches_of(path):
                empty = False
                yield from frame.iter_slices(rows) if rows else [frame]
        if empty:
            raise ValueError(f"{self.paths[0]}: it has a header but no rows of data")

    def batches_of(self, path: Path) -> Iterator[pl.DataFrame]:
        """The rows of one of the files."""
        return _typed(self._sources[self.paths.index(path)], None, self.types, self.options)

    def column(self, name: str) -> Iterator[pl.Series]:
        """One column, batch by batch, without the cost of the others."""
        types = replace(self.types, kinds={name: self.types.kinds[name]})
        for source in self._sources:
            for frame in _typed(source, None, types, self.options):
                yield frame[name]

    def meter(self, label: str) -> Progress:
        """The progress of one pass, which is to be advanced by its rows."""
        return Progress(self.options.progress, label, self.n_bytes // (8 * len(self.names) or 1))

    def pieces_by_file(self) -> list[tuple[str, Callable[[], pl.DataFrame]]]:
        """Small picklable functions that each read some of the rows, in order, with their place."""
        return [
            (
                f"{source.path}"
                + (f", from row group {part.start}" if part and part.start else ""),
                partial(_piece, _anywhere(source), part, self.types, self.options),
            )
            for source in self._sources
            for part in source.parts()
        ]

    def _survey(self, kept: list[pl.DataFrame] | None) -> Types:
        """Settle the types from every cell that is in doubt; keep the raw blocks if asked."""
        with self.meter("reading") as meter:
            census = self._census(kept, meter)
        return settle(census, self._sources[0])

    def _census(self, kept: list[pl.DataFrame] | None, meter: Progress) -> Census:
        options, census = self.options, Census(self.names, self.options)
        as_text = [*options.categorical, *options.verbatim]
        free = ~census.among([*as_text, *options.lenient])
        for source in self._sources:
            numbers, words = census["number"].copy(), census["word"].copy()
            stored = {} if source.delimiter else source.plain
            census.add_stored(stored, str(source.path))
            doubtful = [name for name in self.names if name not in stored]
            with _naming(source.path):
                for block in source.blocks(doubtful, as_text) if doubtful else ():
                    census.add(block, f"{source.path}, {source.unit} ")
                    meter.advance(block.frame.height)
                    if kept is not None:
                        kept.append(block.frame)
            for notice in source.notices:
                notify(f"{source.path}: {notice}")
            # +1 for only numbers, -1 for only words: in the files before, and in this one.
            before = np.sign(numbers) - np.sign(words)
            here = np.sign(census["number"] - numbers) - np.sign(census["word"] - words)
            if (changed := free & (before * here < 0)).any():
                raise ValueError(
                    f"{source.path}: column {self.names[changed.argmax()]!r} changes between "
                    "numbers and text from the files before this one"
                )
        return census


def _typed(
    source: Source, part: range | None, types: Types, options: ReadOptions
) -> Iterator[pl.DataFrame]:
    as_text = [name for name, kind in types.kinds.items() if DTYPES[kind] != source.plain.get(name)]
    with _naming(source.path):
        for block in source.blocks(list(types.kinds), as_text, part):
            yield convert(block.frame, types, options)


def _anywhere(source: Source) -> Source:
    """The source for a worker, whose working folder may be another."""
    source = copy.copy(source)
    source.path = source.path.absolute()
    return source


def _piece(source: Source, part: range | None, types: Types, options: ReadOptions) -> pl.DataFrame:
    empty = pl.DataFrame(schema={name: DTYPES[kind] for name, kind in types.kinds.items()})
    return pl.concat([empty, *_typed(source, part, types, options)], rechunk=False)


def read_table(path: str | os.PathLike[str], options: ReadOptions = _DEFAULTS) -> pl.DataFrame:
    """The table in a file, a glob or a folder. What was decided is said in DataWarnings."""
    return TableFiles(find_files(path), options).read()

"""Training data that offer passes over their rows in place of X and y."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from riata.arrays import Array, Floats
from riata.design.chunks import Chunk, Summary
from riata.design.dealing import DEFAULT_SEED, check_count, deal_groups, require_classes
from riata.design.moments import fold_moments
from riata.methods.chunked.census import Census, add_key_tallies, by_class, key_tally
from riata.methods.chunked.passes import ByKey, Dealer, Gathered, Hopeful, InOrder, Summariser
from riata.methods.chunked.rows import Batch, Reader, Source, located
from riata.methods.chunked.stream import ONE_PASS, FileStream, Stream
from riata.methods.data import Data
from riata.model.fitted import Model
from riata.runtime.threads import Workers
from riata.tables import inputs
from riata.tables.batches import is_dask
from riata.tables.encoding import Encoding
from riata.tables.frames import Frame, Kind
from riata.tables.learning import ROW_NAMES, learn
from riata.tables.survey import named_as_identifier
from riata.tables.tidy import listing

_COPIES = 3  # of each fold's summary: two that are being merged, and the result


class ChunkedData(Data):
    """Its facts come from a census, which the first pass takes on its way where it can.

    Asking for them (`n_rows`, and for tables `n_columns` or `encoding`) earlier costs a pass.
    """

    def __init__(self, source: Source, read: Reader, target: Any = None) -> None:
        self.family, self.repeatable = read.family, source.repeatable
        if not self.repeatable and (read.labelled or read.family != "gaussian"):
            raise ValueError(ONE_PASS.format("every family but 'gaussian'"))
        place, first = source.first()
        with located(place):
            rows = read(first)
        self._source, self._read, self._form = source, replace(read, form=rows.form), rows.form
        if not rows.form.width:
            raise ValueError("X is empty: it has 0 columns")
        self._looks_plain, self._unlikely = True, list[str]()
        if isinstance(rows.X, Frame):
            self._guess(rows.X)
        self._n_jobs: int | None = None
        self._folds_with_room = 0
        self._census: Census | None = None
        self._encoding: Encoding | None = None
        self.offset = np.empty(0) if rows.form.offset else None  # only says that there is one
        y = first.y if target is None else target
        name = y if isinstance(y, str) else getattr(y, "name", None)
        self.target = name if isinstance(name, str) and not hasattr(y, "chunks") else None

    def __repr__(self) -> str:
        return f"<riata Data in batches, {self.family}>"

    def __getattr__(self, name: str) -> Any:
        hint = ": its rows come in batches, and are not kept" if name in ("X", "y") else ""
        raise AttributeError(f"this data has no attribute {name!r}{hint}")

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a result keeps what is known of the rows, but cannot read them again."""
        source = Stream.spent("this needs the training rows, which a pickled result does not keep")
        return self.__dict__ | {"_source": source, "repeatable": False}

    @property
    def chunks(self) -> "Passes":
        return Passes(self)

    @property
    def n_rows(self) -> int:
        return self._counted().tally.total()

    @property
    def n_columns(self) -> int:
        return self._form.width if self.encoding is None else self.encoding.n_columns

    @property
    def encoding(self) -> Encoding | None:  # type: ignore[override]
        if self._form.names is not None and self._census is None and not self.repeatable:
            # The only encoding that a single pass can serve.
            zeros = np.zeros(len(self._plain_columns or ()))
            return Encoding(self._plain_columns or [], zeros, zeros, zeros, zeros.astype(np.int64))
        if self._form.names is not None:
            self._counted()
        return self._encoding

    @cached_property
    def classes(self) -> Array | None:  # type: ignore[override]
        return self._counted().classes(self.family) if self._read.labelled else None

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        found, p = fold_moments(self.chunks)[0], self.n_columns
        return found.mean[:p], np.sqrt(found.cross.diagonal()[:p] / found.weight)

    def check_finite(self) -> None:
        """Every batch is checked as it is read."""

    def model(self, intercept: Any, coef: Floats, **fields: Any) -> Model:
        if unanswered := self._counted().unanswered:
            counts = {"rows_without_response": unanswered}
            fields["statistics"] = counts | fields.get("statistics", {})
        if not self.repeatable:
            fields.setdefault("scales", None)
        return super().model(intercept, coef, **{"log_target": self._read.log_target} | fields)

    def dealt(self, cv: Any, seed: int = DEFAULT_SEED, groups: Any = None) -> "Passes":
        """The chunks, in the folds that the same rows would have in memory.

        `cv` is a count or fold labels. Labels and `groups` are values, or a column's name.
        """
        if isinstance(cv, Integral) and groups is None:
            check_count(int(cv), int(cv))
            totals = None
            if self.classes is not None:
                totals = by_class(self._counted().tally, self.classes)
                require_classes(totals[None] - 1, self.classes)
            return Passes(self, int(cv), InOrder(int(cv), seed, self.classes, totals))
        if not isinstance(cv, Integral) and groups is not None:
            raise ValueError("groups needs cv to be a number of folds, not given folds")
        keys = self._checked_keys(cv if groups is None else groups)
        known, sizes = self._tallied(keys)
        folds = np.arange(len(known)) if groups is None else deal_groups(sizes, int(cv), seed)
        count = int(folds.max()) + 1
        check_count(count, count)
        if self.classes is not None:
            held_out = np.array([np.bincount(folds, column) for column in sizes.T]).T
            require_classes(held_out.sum(axis=0) - held_out, self.classes)
        return Passes(self, count, ByKey(known, folds), keys)

    def _checked_keys(self, keys: Any) -> Any:
        if isinstance(keys, str) and keys in (self._form.names or ()):
            if self._census is None:  # it is no predictor
                choices = self._read.choices | {"drop": [*self._read.choices["drop"], keys]}
                self._read = replace(self._read, choices=choices)
            return keys
        if is_dask(keys) and not self._source.sequential:
            return keys
        listed = isinstance(keys, Iterable) and not isinstance(keys, str)
        if not listed or not np.isscalar(next(iter(keys), None)):
            raise TypeError(
                "for data in batches, cv must be a number of folds or fold labels; labels and "
                "groups must be a column's name, or have a value for each row"
            )
        return np.asarray(keys)

    def _tallied(self, keys: Any) -> tuple[Array, Any]:
        """The distinct keys in order, and their usable rows as (keys, classes)."""
        if not self.repeatable and isinstance(keys, np.ndarray):
            known, counts = np.unique(keys, return_counts=True)
            return known, counts[:, None]
        if not self.repeatable:
            raise ValueError(ONE_PASS.format("listing the fold labels or groups"))
        self._counted()
        found = self._survey(key_tally, add_key_tallies, keys)
        seen = sorted({key for key, _ in found})
        labels = [None] if self.classes is None else self.classes.tolist()
        return np.array(seen), np.array([[found[key, each] for each in labels] for key in seen])

    @property
    def _plain_columns(self) -> list[str] | None:
        """The columns of X, if it turns out to be as its first batch suggests."""
        left_out = {*self._read.choices["drop"], *self._unlikely}
        return self._form.names and [name for name in self._form.names if name not in left_out]

    def _guess(self, frame: Frame) -> None:
        """From the first batch: which columns will be left out, and if the rest are numbers."""
        choices = self._read.choices
        unlikely = (frame.kinds >= Kind.DATE) | np.isin(frame.names, ROW_NAMES)
        for position, name in enumerate(frame.names):
            if named_as_identifier(name) and not unlikely[position]:
                unlikely[position] = len(np.unique(frame.labels(position).codes)) == frame.shape[0]
        unlikely[frame.positions(choices["numeric"], "numeric")] = False
        self._unlikely = [frame.names[position] for position in np.flatnonzero(unlikely)]
        kinds = frame.kinds[frame.positions(self._plain_columns or [])]
        self._looks_plain = bool((kinds <= Kind.BOOLEAN).all()) and not choices["categorical"]

    def _survey(self, work: Any, merge: Any, keys: Any = None) -> Any:
        with Workers(self._n_jobs) as workers:
            needs_X = self._form.names is not None
            return self._source.reduce(self._read, work, merge, workers, keys, needs_X)

    def _counted(self) -> Census:
        if self._census is None:
            return self._settle(self._survey(partial(Census.of, self._read), Census.merge))
        return self._census

    def _settle(self, census: Census) -> Census:
        census.check(self.family)
        if census.survey is not None:
            unanswered = {"rows_without_response": census.unanswered}
            self._encoding = learn(census.survey, **unanswered, **self._read.choices)
        self._census = census
        return census

    def _require_room(self, columns: int, folds: int) -> None:
        needed, room = 8 * (columns + 1) ** 2 * (_COPIES * folds + 1), self._source.memory()
        if needed > room:
            each = f" in each of {folds:,} folds" if folds > 1 else ""
            raise ValueError(
                f"X has {columns:,} columns, whose cross-products{each} need {needed / 1e9:,.1f} "
                f"GB of memory, but only {room / 1e9:,.1f} GB is there: use fewer columns or "
                "folds, or give X as one array, which may be memory-mapped"
            )

    def _reduce(self, passes: "Passes", summarise: Any, merge: Any, workers: Workers) -> Any:
        source, self._n_jobs = self._source, workers.count
        work = Summariser(summarise, merge, self.family, passes.dealer, source.sequential)
        if self._census is None:
            self._require_room(len(self._plain_columns or range(self._form.width)), passes.count)
            promising = source.sequential and self._looks_plain and not self._read.labelled
            if promising or not self.repeatable:
                gathered = self._count_and_summarise(passes, work, workers)
                if gathered is not None:
                    return work.finish(gathered)
        passes.check(self.n_rows)
        if passes.count > self._folds_with_room:
            self._require_room(self.n_columns, passes.count)
            self._folds_with_room = passes.count
        work = replace(work, classes=self.classes, encoding=self.encoding)
        return work.finish(source.reduce(self._read, work, work.combine, workers, passes.keys))

    def _count_and_summarise(
        self, passes: "Passes", work: Summariser, workers: Workers
    ) -> Gathered | None:
        """The first pass. Its summaries stand only if the census confirms the guess of X."""
        if self._read.choices["categorical"]:
            raise ValueError(ONE_PASS.format("a categorical column"))
        hope = Hopeful(self._read, work, self._plain_columns, self.repeatable)
        census, gathered = self._source.reduce(self._read, hope, hope.combine, workers, passes.keys)
        self._settle(census)
        passes.check(self.n_rows)
        misjudged = sorted(set(self.names or ()) ^ set(hope.columns or ()))
        if misjudged and not self.repeatable:
            raise ValueError(ONE_PASS.format(f"telling whether to use {listing(misjudged)}"))
        return None if misjudged else gathered


@dataclass(frozen=True)
class Passes:
    """The `Chunks` of a `ChunkedData`, dealt into `count` folds if there is a `dealer`."""

    data: ChunkedData
    count: int = 1
    dealer: Dealer | None = None
    keys: Any = None
    workers: Workers | None = None

    @property
    def n_columns(self) -> int:
        return self.data.n_columns

    def using(self, workers: Workers) -> "Passes":
        return replace(self, workers=workers)

    def check(self, n_rows: int) -> None:
        if isinstance(self.dealer, InOrder):
            check_count(self.count, n_rows)

    def reduce(
        self, summarise: Callable[[Chunk], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        summary: Summary = self.data._reduce(self, summarise, merge, self.workers or Workers(1))
        return summary


def prepare_chunked(
    X: Any,
    y: Any = None,
    *,
    family: str = "gaussian",
    sample_weight: Any = None,
    offset: Any = None,
    several_outputs: bool = False,
    two_classes: bool = False,
    categorical: Any = (),
    numeric: Any = (),
    drop: Any = (),
    log_target: bool = False,
    on_cluster: bool = False,
) -> ChunkedData:
    """`prepare` for batches, a Dask collection, or files (a path, or a `TableFiles`).

    `on_cluster` has files read by Dask's workers.
    """
    choices = {"categorical": categorical, "numeric": numeric, "drop": drop}
    choices = {key: [v] if isinstance(v, str) else list(v) for key, v in choices.items()}
    if isinstance(X, str | os.PathLike):
        from riata.tables.files import ReadOptions, TableFiles, find_files

        if not isinstance(y, str):
            raise TypeError("X is a path, so y must be the name of one of its columns")
        X = TableFiles(find_files(X), ReadOptions(**choices))
        choices["drop"] = []
    parts, in_files = Batch(None, y, sample_weight, offset), hasattr(X, "batches_of")
    source: Source
    if is_dask(X) or on_cluster:
        from riata.methods.chunked.cluster import FilePartitions, Partitions

        source = (FilePartitions if in_files else Partitions)(parts._replace(X=X))
    else:
        parts = Batch(*map(_for_all_rows, parts, Batch._fields))
        source = FileStream(X, parts) if in_files else Stream(X, parts)
    labelled = two_classes or family in ("binomial", "multinomial")
    return ChunkedData(source, Reader(family, labelled, several_outputs, log_target, choices), y)


def _for_all_rows(values: Any, name: str) -> Any:
    if isinstance(values, str | None):
        return values
    array = inputs.as_array(values, name)
    if not array.ndim:
        raise TypeError(
            f"{name} must be in each batch, name a column, or have a value for each row"
        )
    return array

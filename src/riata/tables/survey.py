"""What an encoding needs to know of some rows. Surveys of batches merge into that of the whole."""

import re
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from riata.arrays import Array, Bools, Floats, Ints
from riata.runtime.threads import Workers
from riata.tables.applying import refuse_infinity
from riata.tables.frames import CELLS_WORTH_A_THREAD, Frame, Kind
from riata.tables.inputs import tiles
from riata.tables.labels import Labels, spelt_numbers

MOST_LEVELS = 100_000
HEAD_ROWS = 500
NARROW = 1000  # columns; wider tables hold measurements, which need no look one by one

_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])id($|[\W_]))|[a-z](Id|ID)$"
    r"|^(?i:[pu]id|uuid|rowid|index|idx|key|order|row|row.?names?|obs|no\.?|nr|case|sample"
    r"|subject|patient|c[oó]digo|编号|序号)$"
)
_PADDED = re.compile(r"0\d+")

# Rows and weight by level. None: too many levels to keep, or some batch did not count them.
Tally: TypeAlias = dict[str | None, tuple[int, float]] | None


@dataclass(eq=False, repr=False)
class Survey:
    """Counts over the rows of positive weight. The arrays have an entry for each column."""

    names: list[str]
    kinds: Array
    rows: int
    weight: float
    counts: Ints  # rows that hold a number
    weights: Floats  # their weight
    means: Floats
    low: Floats
    high: Floats
    padded: Bools  # has a code such as '007'
    head: Floats  # the first rows' numbers, in narrow tables
    tallies: dict[int, Tally]  # for text, categories and likely identifiers

    def merge(self, other: "Survey") -> "Survey":
        """The survey of this one's rows followed by the other's."""
        if other.names != self.names:
            raise ValueError("the batches of X differ in their columns, or in their order")
        weights = self.weights + other.weights
        share = np.divide(other.weights, weights, out=np.zeros_like(weights), where=weights > 0)
        return Survey(
            self.names,
            np.maximum(self.kinds, other.kinds),
            self.rows + other.rows,
            self.weight + other.weight,
            self.counts + other.counts,
            weights,
            self.means + share * (other.means - self.means),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.padded | other.padded,
            np.vstack([self.head, other.head[: HEAD_ROWS - len(self.head)]]),
            {
                position: _merged(self._tally(position), other._tally(position))
                for position in sorted(self.tallies.keys() | other.tallies.keys())
            },
        )

    def _tally(self, position: int) -> Tally:
        if position in self.tallies or self.counts[position]:
            return self.tallies.get(position)
        return {None: (self.rows, self.weight)} if self.rows else {}

    def _add_numbers(self, frame: Frame, positions: Ints, numbers: Array, weights: Floats) -> None:
        low, high, sums = _in_strips(numbers, weights, frame.workers)
        self.counts[positions], self.weights[positions] = self.rows, self.weight
        self.low[positions], self.high[positions] = low, high
        self.means[positions] = sums / self.weight
        self.head[:, positions] = numbers[: len(self.head)]
        suspects = np.flatnonzero(~np.isfinite(sums))
        if suspects.size:
            positions, numbers = positions[suspects], numbers[:, suspects].astype(float, copy=False)
            refuse_infinity(frame, positions, numbers)
            present = ~np.isnan(numbers)
            self.counts[positions], self.weights[positions] = present.sum(axis=0), weights @ present
            self.low[positions] = np.fmin.reduce(numbers, axis=0, initial=np.inf)
            self.high[positions] = np.fmax.reduce(numbers, axis=0, initial=-np.inf)
            totals = np.where(self.counts[positions], self.weights[positions], 1.0)
            self.means[positions] = weights @ np.where(present, numbers, 0.0) / totals

    def _add_labels(self, frame: Frame, position: int, weights: Floats) -> None:
        labels = frame.labels(position)
        self.tallies[position] = tally = _tally(labels, weights)
        if self.kinds[position] > Kind.BOOLEAN:
            values = spelt_numbers(labels.texts)
            if not np.isnan(values).all():
                numbers = values[labels.codes][:, None]
                self._add_numbers(frame, np.array([position]), numbers, weights)
                texts = labels.texts if tally is None else tally
                self.padded[position] = any(_PADDED.fullmatch(text or "") for text in texts)


def survey(
    table: Any, weights: Floats | None = None, *, categorical: Any = (), drop: Any = ()
) -> Survey:
    """Look over the rows of a table or Frame. Rows of weight 0 are passed over."""
    frame = table if isinstance(table, Frame) else Frame(table)
    frame.require_distinct()
    if weights is not None and not weights.all():
        frame, weights = frame.take(weights > 0), weights[weights > 0]
    n, p = frame.shape
    weights = np.ones(n) if weights is None else weights
    kinds = frame.kinds.copy()
    forced = frame.positions(categorical, "categorical")
    kinds[frame.positions(drop, "drop")] = Kind.OTHER
    found = Survey(
        frame.names,
        kinds,
        n,
        float(weights.sum()),
        counts=np.zeros(p, np.int64),
        weights=np.zeros(p),
        means=np.zeros(p),
        low=np.full(p, np.inf),
        high=np.full(p, -np.inf),
        padded=np.zeros(p, bool),
        head=np.full((min(n, HEAD_ROWS) if p <= NARROW else 0, p), np.nan),
        tallies={},
    )
    if n == 0:
        return found
    numeric = np.flatnonzero(kinds <= Kind.BOOLEAN)
    if numeric.size:
        found._add_numbers(frame, numeric, frame.numbers(numeric), weights)
    worded = np.flatnonzero((kinds == Kind.TEXT) | (kinds == Kind.CATEGORY)).tolist()
    ends = range(p) if p <= NARROW else [*range(10), *range(p - 10, p)]
    named = [j for j in ends if kinds[j] == Kind.NUMBER and named_as_identifier(frame.names[j])]
    for position in sorted({*worded, *named, *forced[kinds[forced] != Kind.OTHER].tolist()}):
        found._add_labels(frame, position, weights)
    return found


def named_as_identifier(name: str) -> bool:
    return _IDENTIFIER.search(name) is not None


def _in_strips(numbers: Array, weights: Floats, workers: Workers) -> Floats:
    threads = min(workers.free, numbers.shape[1], 1 + numbers.size // CELLS_WORTH_A_THREAD)
    strips = np.array_split(numbers, threads, axis=1)
    return np.hstack(workers.map(lambda strip: _extremes_and_sums(strip, weights), strips))


def _extremes_and_sums(numbers: Array, weights: Floats) -> Floats:
    """Each column's least and greatest value and weighted sum, in one trip through memory."""
    p = numbers.shape[1]
    low, high, sums = np.full(p, np.inf), np.full(p, -np.inf), np.zeros(p)
    with np.errstate(invalid="ignore", over="ignore"):
        for rows, columns in tiles(numbers):
            tile = numbers[rows, columns]
            for extreme, found in ((np.minimum, low), (np.maximum, high)):
                if tile.flags.f_contiguous:  # twice as fast as `reduce` on short columns
                    starts = np.arange(0, tile.size, len(tile))
                    values = extreme.reduceat(tile.ravel(order="F"), starts)
                else:
                    values = extreme.reduce(tile, axis=0)
                extreme(found[columns], values, out=found[columns])
            sums[columns] += weights[rows] @ tile
    return np.array([low, high, sums])


def _tally(labels: Labels, weights: Floats) -> Tally:
    counts = np.bincount(labels.codes)
    held = np.flatnonzero(counts)
    if len(held) > MOST_LEVELS:
        return None
    totals = zip(
        counts[held].tolist(), np.bincount(labels.codes, weights)[held].tolist(), strict=True
    )
    return dict(zip((labels.texts[code] for code in held), totals, strict=True))


def _merged(first: Tally, second: Tally) -> Tally:
    if first is None or second is None:
        return None
    merged = first | second
    for text in first.keys() & second.keys():
        merged[text] = first[text][0] + second[text][0], first[text][1] + second[text][1]
    return merged if len(merged) <= MOST_LEVELS else None

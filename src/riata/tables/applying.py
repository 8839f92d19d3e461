"""Applies an encoding to the rows of a table. What a row becomes depends on no other row."""

from typing import Any

import numpy as np

from riata.arrays import Array, Bools, Floats, Ints, Matrix, Sparse
from riata.tables.encoding import Encoding, Levels
from riata.tables.frames import Frame, Kind
from riata.tables.inputs import canonical_csc, column_sums, notify
from riata.tables.labels import Labels, spelt_numbers
from riata.tables.tidy import counted, listing

_DENSE_CELLS = 1 << 24  # past this, X is sparse if it is also mostly zeros
_FAR = 0.5  # of the width of the training range


def compact(encoding: Encoding, table: Any, quiet: bool) -> tuple[Matrix, Sparse | None]:
    """X, plus a 0/1 column for each source with unseen levels; and the matrix to fold those in."""
    frame = table if isinstance(table, Frame) else Frame(table)
    positions = frame.positions(encoding.columns)
    unseen: list[str] = []
    numeric = encoding.numeric_sources
    numbers = _numbers(frame, positions[numeric], unseen)
    numbers, ones = _filled(encoding, frame, positions, numbers, unseen)
    strangers: list[int] = []
    for source, levels in encoding.levels.items():
        codes = _level_codes(
            levels, frame.labels(positions[source]), encoding.columns[source], unseen
        )
        columns = np.where(
            codes < 0, encoding.n_columns + len(strangers), encoding.starts[source] + codes
        )
        ones.append((np.arange(len(codes)), columns))
        if (codes < 0).any():
            strangers.append(source)
    if unseen and not quiet:
        more = f"; and {len(unseen) - 8:,} more columns" * (len(unseen) > 8)
        notify(f"Not seen in training, so given the training mean: {'; '.join(unseen[:8])}{more}")
    if encoding.is_plain:
        return numbers, None
    X = _assembled(numbers, encoding.starts[numeric], ones, encoding.n_columns + len(strangers))
    return X, _expansion(encoding, strangers) if strangers else None


def far_outside(encoding: Encoding, table: Any) -> tuple[Bools, list[str]]:
    frame, numeric = Frame(table), encoding.numeric_sources
    numbers = _numbers(frame, frame.positions(encoding.columns)[numeric], [])
    low, high = encoding.low[numeric], encoding.high[numeric]
    margin = np.where(high > low, _FAR * (high - low), np.inf)  # a constant column has no effect
    far = (numbers < low - margin) | (numbers > high + margin)
    columns = [encoding.columns[source] for source in numeric[far.any(axis=0)]]
    return np.asarray(far.any(axis=1)), columns


def _numbers(frame: Frame, positions: Ints, unseen: list[str]) -> Array:
    """Columns read as numbers, whatever type they came in. A word becomes a gap."""
    direct = frame.kinds[positions] <= Kind.BOOLEAN
    if direct.all() or not frame.shape[0]:
        return frame.numbers(positions)
    numbers = np.empty((frame.shape[0], len(positions)), order="F")
    numbers[:, direct] = frame.numbers(positions[direct])
    for place in np.flatnonzero(~direct):
        name, labels = frame.names[positions[place]], frame.labels(positions[place])
        if frame.kinds[positions[place]] >= Kind.DATE:
            raise TypeError(f"X must hold numbers in column {name!r}, as it did in training")
        values = spelt_numbers(labels.texts, truths=True)
        numbers[:, place] = values[labels.codes]
        words = [labels.texts[code] for code in np.flatnonzero(np.isnan(values[:-1]))]
        if words:
            unseen.append(f"{name!r} has {listing(words, 3)} for a number")
    return numbers


def _filled(
    encoding: Encoding, frame: Frame, positions: Ints, numbers: Array, unseen: list[str]
) -> tuple[Array, list[tuple[Ints, Ints]]]:
    """The numbers without gaps, and the rows and columns of X where an indicator is 1."""
    if numbers.dtype.kind != "f":
        return numbers, []
    suspects = np.flatnonzero(~np.isfinite(column_sums(numbers)))
    if not suspects.size:
        return numbers, []
    sources = encoding.numeric_sources[suspects]
    refuse_infinity(frame, positions[sources], numbers[:, suspects])
    places, rows = np.nonzero(np.isnan(numbers[:, suspects]).T)
    numbers = numbers.astype(np.float64)
    numbers[rows, suspects[places]] = encoding.fill[sources[places]]
    marked = encoding.missing[sources[places]] > 0
    for place, count in zip(*np.unique(places[~marked], return_counts=True), strict=True):
        unseen.append(f"{encoding.columns[sources[place]]!r} is missing in {counted(count, 'row')}")
    return numbers, [(rows[marked], encoding.starts[sources[places[marked]]] + 1)]


def refuse_infinity(frame: Frame, positions: Ints, numbers: Array) -> None:
    if np.isinf(numbers).any():
        row, place = np.argwhere(np.isinf(numbers))[0]
        raise ValueError(
            f"X has an infinite value ({numbers[row, place]}) in row {frame.input_row(row)}, "
            f"column {frame.names[positions[place]]!r}"
        )


def _level_codes(levels: Levels, labels: Labels, name: str, unseen: list[str]) -> Ints:
    """Each row's level, or -1 for one that training did not see."""
    known = {label: code for code, label in enumerate(levels.labels) if levels.shares[code] > 0}
    codes = np.array([known.get(text, -1) for text in labels.texts])
    strange = np.flatnonzero(codes[:-1] < 0)
    if strange.size:
        by_gist: dict[str | float | None, int] = {}
        for gist, code in zip(_gists(list(known)), known.values(), strict=True):
            by_gist[gist] = -1 if gist in by_gist else code
        gists = _gists([labels.texts[place] for place in strange])
        codes[strange] = [by_gist.get(gist, -1) for gist in gists]
    rows: Ints = codes[labels.codes]
    if (rows < 0).any():
        texts = [labels.texts[code] for code in np.unique(labels.codes[rows < 0])]
        words = sorted("(missing)" if text is None else text for text in texts)
        unseen.append(f"{name!r} has {listing(words, 3)} in {counted((rows < 0).sum(), 'row')}")
    return rows


def _gists(texts: list[str | None]) -> list[str | float | None]:
    """What every reader keeps of a level: '020' may become 20, 'TRUE' a boolean, 'WD ' 'WD'."""
    values = spelt_numbers(texts, truths=True).tolist()
    return [
        value if abs(value) < 2**53 else (text or "").strip() or None
        for text, value in zip(texts, values, strict=True)
    ]


def _assembled(numbers: Array, places: Ints, ones: list[tuple[Ints, Ints]], width: int) -> Matrix:
    """A matrix with the columns `numbers` at `places`, and 1 at the rows and columns `ones`."""
    n = len(numbers)
    filled = numbers.size + sum(len(rows) for rows, _ in ones)
    if n * width <= max(_DENSE_CELLS, 8 * filled):
        X: Floats = np.zeros((n, width), order="F")
        X[:, places] = numbers
        for rows, columns in ones:
            X[rows, columns] = 1.0
        return X
    from scipy import sparse

    own_places, own_rows = np.nonzero(numbers.T)
    rows = np.concatenate([own_rows, *(rows for rows, _ in ones)])
    columns = np.concatenate([places[own_places], *(columns for _, columns in ones)])
    values = np.ones(len(rows))
    values[: len(own_rows)] = numbers[own_rows, own_places]
    return canonical_csc(sparse.coo_array((values, (rows, columns)), shape=(n, width)))


def _expansion(encoding: Encoding, strangers: list[int]) -> Sparse:
    """The identity, over a row for each source in `strangers` with the shares of its levels."""
    from scipy import sparse

    shares = np.zeros((len(strangers), encoding.n_columns))
    for row, source in enumerate(strangers):
        shares[row, encoding.span(source)] = encoding.levels[source].shares
    return sparse.vstack([sparse.eye_array(encoding.n_columns), sparse.coo_array(shares)], "csc")

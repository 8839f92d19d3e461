"""Decides from a survey what each column is: numbers, categories, or no predictor at all."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from riata.arrays import Bools, Floats, Matrix
from riata.tables.encoding import Encoding, Levels
from riata.tables.frames import Frame, Kind
from riata.tables.inputs import notify
from riata.tables.labels import spelt_numbers
from riata.tables.survey import MOST_LEVELS, Survey, named_as_identifier, survey
from riata.tables.tidy import counted, listing

_FEW_VALUES = 20
_MANY_LEVELS = 100
ROW_NAMES = ("", "Unnamed: 0", "__index_level_0__")  # as R and pandas write them
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)([ T].*)?"
)
_DRESSED_NUMBER = re.compile(r"\s*[-+]?(R?[$€£¥])?\s*[-+]?\d[\d.,]*\s*%?\s*")
_GAP_CODES = (-99.0, -999.0, -9999.0, -99999.0)
_FORCE = "--{0}, or {0}= in riata.prepare"

_NUMBERS, _CATEGORIES = "numbers", "categories"
# The reasons for leaving a column out, each of which completes "Left out, as ...".
_DROPPED, _IDENTIFIERS, _DATES, _EMPTY = "asked", "identifiers", "dates", "empty"
_UNUSABLE, _COUNTLESS = "neither numbers nor text", f"having over {MOST_LEVELS:,} levels"


def encode(
    frame: Frame,
    weights: Floats | None,
    kept: Bools | None,
    *,
    categorical: Any = (),
    numeric: Any = (),
    drop: Any = (),
) -> tuple[Encoding, Matrix]:
    """The encoding that the `kept` rows teach, and X for those rows."""
    frame = frame if kept is None else frame.take(kept)
    frame.positions(numeric, "numeric")
    found = survey(frame, weights, categorical=categorical, drop=drop)
    without = 0 if kept is None else len(kept) - frame.shape[0]
    encoding = learn(
        found, categorical=categorical, numeric=numeric, drop=drop, rows_without_response=without
    )
    if encoding.is_plain and found.rows == frame.shape[0]:
        positions = frame.positions(encoding.columns)
        if found.kinds[positions].max() <= Kind.BOOLEAN:  # the survey saw that all are finite
            return encoding, frame.numbers(positions)
    return encoding, encoding.transform(frame, quiet=True)


def learn(
    found: Survey,
    *,
    categorical: Any = (),
    numeric: Any = (),
    drop: Any = (),
    rows_without_response: int = 0,
) -> Encoding:
    """The encoding for the surveyed rows. What the user should know is raised as DataWarnings."""
    asked = {
        str(name): role
        for names, role in ((numeric, _NUMBERS), (categorical, _CATEGORIES), (drop, _DROPPED))
        for name in ([names] if isinstance(names, str) else names)
    }
    doubtful = {*np.flatnonzero((found.kinds > Kind.BOOLEAN) | (found.counts == 0)).tolist()}
    doubtful |= {j for j in range(min(2, len(found.names))) if found.names[j] in ROW_NAMES}
    doubtful |= {len(found.names) - 1, *found.tallies}
    roles = {j: _role(found, j, asked.get(found.names[j])) for j in sorted(doubtful)}
    left_out = {j: role for j, role in roles.items() if role not in (_NUMBERS, _CATEGORIES)}
    used = np.delete(np.arange(len(found.names)), list(left_out))
    notices = _left_out_notices(found, left_out)
    if not used.size:
        raise ValueError(" ".join(["X has no usable column.", *notices]))
    if rows_without_response:
        notices.insert(0, f"Left out {counted(rows_without_response, 'row')} without a response.")
    notices += _reading_notices(found, roles, asked)
    for notice in notices:
        notify(notice)

    categories = [j for j, role in roles.items() if role == _CATEGORIES]
    is_number = ~np.isin(used, categories)
    low, high = (np.where(is_number, ends[used], 0.0) for ends in (found.low, found.high))
    missing = np.where(is_number, found.rows - found.counts[used], 0)
    return Encoding(
        columns=[found.names[j] for j in used.tolist()] if left_out else found.names,
        fill=found.means[used].clip(low, high),
        low=low,
        high=high,
        missing=missing,
        levels={int(np.searchsorted(used, j)): _levels(found, j) for j in categories},
        left_out={found.names[j]: reason for j, reason in left_out.items()},
        notices=notices
        + _routine_notices(found, used[is_number], asked)
        + _doubts(found, used[is_number], categories),
    )


def _role(found: Survey, position: int, asked: str | None) -> str:
    name, kind, tally = found.names[position], found.kinds[position], found.tallies.get(position)
    if asked == _CATEGORIES and tally is None:
        raise ValueError(
            f"column {name!r} must have at most {MOST_LEVELS:,} levels to be categorical"
        )
    if asked == _NUMBERS and not found.counts[position]:
        raise ValueError(f"column {name!r} is to be numeric, but holds no number")
    if asked is not None:
        return asked
    if name in ROW_NAMES:
        return _IDENTIFIERS
    if kind >= Kind.DATE:
        return _DATES if kind == Kind.DATE else _UNUSABLE
    if position not in found.tallies:
        return _NUMBERS if found.counts[position] else _EMPTY
    if tally is None:
        if named_as_identifier(name) or found.padded[position]:
            return _IDENTIFIERS
        return _NUMBERS if 2 * found.counts[position] > found.rows else _COUNTLESS
    texts = [text for text in tally if text is not None]
    if not texts:
        return _EMPTY
    present = found.rows - tally.get(None, (0, 0.0))[0]
    if named_as_identifier(name) and len(texts) == present > 2:
        fractional = kind == Kind.NUMBER and any("." in text for text in texts)
        return _NUMBERS if fractional else _IDENTIFIERS
    return _NUMBERS if kind <= Kind.BOOLEAN else _role_of_text(found, position, texts, present)


def _role_of_text(found: Survey, position: int, texts: list[str], present: int) -> str:
    values = spelt_numbers(list(texts))
    values = values[~np.isnan(values)]
    mostly_numbers = len(values) > len(texts) - len(values) and not found.padded[position]
    # A few whole numbers, written as text or declared as categories, are codes.
    many = len(values) > (_FEW_VALUES if found.kinds[position] == Kind.TEXT else np.inf)
    distinct = len(texts) > max(0.9 * present, 5)
    if (
        mostly_numbers
        and found.kinds[position] == Kind.TEXT
        and (many or distinct or (values % 1).any())
    ):
        return _NUMBERS
    if _most(_DATE, texts):
        return _DATES
    dressed = found.kinds[position] == Kind.TEXT and not found.padded[position]
    if dressed and len(texts) > _FEW_VALUES and _most(_DRESSED_NUMBER, texts):
        example = min(text for text in texts if np.isnan(spelt_numbers([text])[0]))
        raise ValueError(
            f"column {found.names[position]!r} holds numbers written as text, such as {example!r}: "
            f"convert them, or mark the column as categorical ({_FORCE.format('categorical')})"
        )
    return _IDENTIFIERS if distinct else _CATEGORIES


def _most(pattern: re.Pattern[str], texts: list[str]) -> bool:
    return 2 * sum(pattern.fullmatch(text) is not None for text in texts) > len(texts)


def _levels(found: Survey, position: int) -> Levels:
    tally = found.tallies[position] or {}
    labels = list(tally)
    values = dict(zip(labels, np.nan_to_num(spelt_numbers(labels), nan=np.inf), strict=True))
    labels.sort(key=lambda label: (label is None, values[label], label))
    counts, weights = np.array([tally[label] for label in labels]).T
    return Levels(labels, counts.astype(np.int64), weights / weights.sum())


def _named(found: Survey, positions: Iterable[int], limit: int = 10) -> str:
    return listing((found.names[position] for position in positions), limit)


def _left_out_notices(found: Survey, left_out: dict[int, str]) -> list[str]:
    return [
        f"Left out, as {reason}: {_named(found, (j for j in left_out if left_out[j] == reason))}."
        for reason in dict.fromkeys(left_out.values())
        if reason != _DROPPED
    ]


def _reading_notices(found: Survey, roles: dict[int, str], asked: dict[str, str]) -> list[str]:
    """Where text was read as numbers, or as very many levels."""
    notices = []
    worded = [j for j, role in roles.items() if role == _NUMBERS and found.kinds[j] > Kind.BOOLEAN]
    if worded:
        texts = sorted({text for j in worded for text in found.tallies[j] or () if text})
        words = [texts[place] for place in np.flatnonzero(np.isnan(spelt_numbers(list(texts))))]
        strays = f", with {listing(words)} as missing" if words else ""
        notices.append(f"Text read as numbers{strays}: {_named(found, worded)}.")
    for position, role in roles.items():
        name, count = found.names[position], len(found.tallies.get(position) or ())
        if role == _CATEGORIES and count > _MANY_LEVELS and name not in asked:
            notices.append(f"Column {name!r} has {count:,} levels, each with its own coefficient.")
    return notices


def _routine_notices(found: Survey, numeric: Any, asked: dict[str, str]) -> list[str]:
    """What belongs in a summary, but is too ordinary for a warning."""
    notices = []
    gapped = numeric[found.counts[numeric] < found.rows]
    if gapped.size:
        notices.append(f"Gaps filled with the mean, and marked: {_named(found, gapped)}.")
    few = [j for j in _few_valued(found, numeric) if found.names[j] not in asked]
    if few:
        notices.append(
            f"Whole numbers with few values, treated as numeric: {_named(found, few, 30)}. "
            f"To treat one as categories, use {_FORCE.format('categorical')}."
        )
    return notices


def _doubts(found: Survey, numeric: Any, categories: list[int]) -> list[str]:
    """Likely slips in the data, which only their owner can judge."""
    notices = []
    for code in _GAP_CODES if len(found.head) else ():
        suspects = numeric[found.low[numeric] == code]
        head = found.head[:, suspects]
        if (coded := suspects[~((head < 0) & (head != code)).any(axis=0)]).size:
            notices.append(
                f"{code:g} is read as a number in {_named(found, coded)}. If it means missing, "
                f"replace it, or use --missing={code:g}."
            )
    alike = []
    for position in categories:
        spellings: dict[str, str] = {}
        for level in sorted(filter(None, found.tallies[position] or ())):
            if (first := spellings.setdefault(level.strip().casefold(), level)) != level:
                alike.append(f"{first!r} and {level!r} in {found.names[position]!r}")
                break
    if alike:
        notices.append(
            f"Separate levels, though alike but for case or spaces: {'; '.join(alike[:5])}."
        )
    return notices


def _few_valued(found: Survey, numeric: Any) -> list[int]:
    """Columns with 3 to 20 whole values, as far as the range and the first rows show."""
    if not len(found.head):
        return []
    low, high = found.low[numeric], found.high[numeric]
    candidates = numeric[(low % 1 == 0) & (high % 1 == 0) & (high - low > 1)]
    head = np.sort(found.head[:, candidates], axis=0)
    distinct = 1 + (np.diff(head, axis=0) > 0).sum(axis=0)
    low, high = found.low[candidates], found.high[candidates]
    # Over a wide range, the first rows of a column that is mostly 0 say little about the rest.
    scattered = (distinct > 2) & (head[len(head) // 2] != low) & (head[0] == low)
    scattered &= np.fmax.reduce(head, axis=0) == high
    few = (distinct <= min(_FEW_VALUES, len(head) // 2)) & ~(head % 1 > 0).any(axis=0)
    return list(candidates[few & (scattered | (high - low < _FEW_VALUES))].tolist())

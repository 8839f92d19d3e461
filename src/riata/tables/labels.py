"""A column's values as text, and the numbers that such text spells."""

import re
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from riata.arrays import Floats, Ints

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?\s*")
_TRUTHS = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class Labels:
    """Row i holds `texts[codes[i]]`. The last text is None, which stands for a missing value."""

    texts: list[str | None]
    codes: Ints


def labels_of(series: Any) -> Labels:
    if hasattr(series, "factorize"):  # pandas: one column can mix types, which narwhals cannot
        try:
            codes, distinct = series.factorize()
        except TypeError:
            raise TypeError(f"X holds lists or the like in column {series.name!r}") from None
        values = distinct.tolist()
    else:
        # Under its own name, a column such as '^a$' would be taken for a pattern.
        column = nw.from_native(series, series_only=True).alias("values")
        if column.dtype in (nw.Categorical, nw.Enum):
            column = column.cast(nw.String)
        values = column.drop_nulls().unique().to_list() if column.null_count() < len(column) else []
        codes = np.full(len(column), -1)
        if values:
            coded = column.replace_strict(values, range(len(values)), return_dtype=nw.Int64)
            codes = coded.fill_null(-1).to_numpy()
    spelt = [_text(value) for value in values]
    texts: list[str | None] = [*(text for text in dict.fromkeys(spelt) if text is not None), None]
    places = {text: place for place, text in enumerate(texts)}
    return Labels(texts, np.array([places[text] for text in (*spelt, None)])[codes])


def _text(value: Any) -> str | None:
    """One spelling for a value in every library and type: 3 and 3.0 are both '3'."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        if value != value:
            return None
        return str(int(value)) if value.is_integer() else repr(float(value))
    return str(value) or None


def spelt_numbers(texts: list[str | None], *, truths: bool = False) -> Floats:
    """The number that each text spells, or NaN. With `truths`, true and false are 1 and 0."""
    words = _TRUTHS if truths else {}
    return np.array(
        [
            float(text) if _NUMBER.fullmatch(text) else words.get(text.strip().lower(), np.nan)
            for text in (text or "" for text in texts)
        ]
    )

"""What must be known of all the rows before any of them can be encoded."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.arrays import Array, Ints
from riata.methods import response
from riata.methods.chunked.rows import Reader, Rows, Tally
from riata.tables.frames import Frame
from riata.tables.inputs import missing_entries
from riata.tables.survey import Survey, survey

MOST_GROUPS = 10_000_000


@dataclass(frozen=True)
class Census:
    tally: Tally
    given: int
    unanswered: int
    largest_response: float
    survey: Survey | None  # of tables

    @staticmethod
    def of(read: Reader, rows: Rows, *_: object) -> "Census":
        found = None
        if isinstance(rows.X, Frame):
            choices = {key: read.choices.get(key, ()) for key in ("categorical", "drop")}
            found = survey(rows.X, rows.weights, **choices)
        largest = 0.0 if rows.labelled else float(rows.y.max(initial=0))
        return Census(rows.tally, rows.given, rows.unanswered, largest, found)

    def merge(self, later: "Census") -> "Census":
        tally = self.tally + later.tally
        if len(tally) > response.MOST_CLASSES:
            raise ValueError(f"y has more than {response.MOST_CLASSES:,} classes, the limit")
        found = self.survey or later.survey
        if self.survey and later.survey:
            # An empty batch's types say nothing of the columns.
            found = self.survey.merge(later.survey) if self.survey.rows else later.survey
            found = found if later.survey.rows else self.survey
        return Census(
            tally,
            self.given + later.given,
            self.unanswered + later.unanswered,
            max(self.largest_response, later.largest_response),
            found,
        )

    def check(self, family: str) -> None:
        """Refuse what no single batch could show to be wrong."""
        if not self.given:
            raise ValueError("X is empty: its batches have no rows")
        if self.unanswered == self.given:
            raise ValueError("y is missing in every row")
        if not self.tally.total():
            raise ValueError("sample_weight is zero in every row; at least one must be positive")
        if family == "poisson":
            response.check_counts(np.zeros(1), np.array([self.largest_response]))

    def classes(self, family: str) -> Array:
        labels = np.array(list(self.tally), dtype=object)
        if family == "multinomial":  # labels that repeat do not look continuous
            labels = labels.repeat(np.minimum(list(self.tally.values()), 2))
        return response.coded_classes(labels, family, slice(None))[1]


def by_class(tally: Tally, classes: Array | None) -> Ints:
    labels = [None] if classes is None else classes.tolist()
    return np.array([tally[label] for label in labels], dtype=np.int64)


def key_tally(rows: Rows, *_: object) -> Counter[tuple[Any, Any]]:
    """The usable rows of each fold label or group, by class."""
    assert rows.keys is not None
    if missing_entries(rows.keys).any():
        raise ValueError("cv or groups has a missing label")
    labels = rows.y.tolist() if rows.labelled else [None] * len(rows.y)
    return Counter(zip(rows.keys.tolist(), labels, strict=True))


def add_key_tallies(left: Counter[Any], right: Counter[Any]) -> Counter[Any]:
    left = left.copy()
    left.update(right)
    if len(left) > MOST_GROUPS:
        raise ValueError(f"groups has more than {MOST_GROUPS:,} labels, the limit out of memory")
    return left

"""Turns the user's response into the numbers that its family fits."""

import numpy as np

from riata.arrays import Array, Bools, Floats
from riata.tables.inputs import as_floats, missing_entries, require_finite
from riata.tables.tidy import listing

MOST_CLASSES = 1000


def numeric_response(y: Array) -> Floats:
    try:
        return as_floats(y, "y")
    except ValueError as error:
        raise ValueError(f"{error}; for classes, use family 'binomial' or 'multinomial'") from None


def check_counts(y: Floats, weighted: Floats) -> None:
    if y.min() < 0:
        row = np.argmax(y < 0)
        raise ValueError(f"y has a negative count ({y[row]:g}) in row {row}")
    if not weighted.any():
        raise ValueError("y is 0 in every row, so a Poisson model has no finite optimum")


def coded_classes(y: Array, family: str, used: Bools | slice) -> tuple[Floats, Array]:
    """The 0/1 coding of the labels, and the sorted labels that the `used` rows have."""
    labels = plain_labels(y)
    classes = np.unique(labels[used])
    if len(classes) < 2:
        raise ValueError(f"y has only one class ({listing(classes)}); it needs at least two")
    if family != "multinomial":
        if len(classes) > 2:
            raise ValueError(
                f"y has {len(classes):,} classes ({listing(classes)}) where there must be two; "
                "for more, use family 'multinomial'"
            )
        return (labels == classes[1]).astype(np.float64), classes
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y has {len(classes):,} classes, over the limit of {MOST_CLASSES:,}")
    if classes.dtype.kind == "f" and (classes % 1).any() and 2 * len(classes) > len(labels):
        raise ValueError(f"y looks continuous ({listing(classes)}), not like labels of classes")
    # A label seen only at weight 0 takes any class: its row counts for nothing.
    codes = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    return (codes[:, None] == np.arange(len(classes))).astype(np.float64), classes


def plain_labels(y: Array) -> Array:
    """The labels as an array of numbers, booleans or text."""
    if y.dtype.kind in "OT":
        missing = missing_entries(y)
        if missing.any():
            raise ValueError(f"y has a missing value in row {np.argmax(missing)}")
        values = y.tolist()
        if len({issubclass(kind, str) for kind in set(map(type, values))}) > 1:
            raise TypeError("y mixes text with other labels; they must be all text or all numbers")
        y = np.array(values)
    if y.dtype.kind not in "fiubU":
        raise TypeError(f"y's labels must be text, numbers or booleans, not {y.dtype}")
    require_finite(y, "y")
    return y

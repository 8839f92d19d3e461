"""Column names: tidied, matched with those that the caller gave, and chosen for reading."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from riata.tables.files.options import ReadOptions
from riata.tables.tidy import listing

UNNAMED = "unnamed column "


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def folded(name: str) -> str:
    """A name less its letter case and the breaks between words: AtBat, At Bat, at_bat."""
    return re.sub(r"(?<!\d)[ _]|[ _](?!\d)", "", _tidy(name)).casefold()


def name_columns(header: Sequence[str], options: ReadOptions) -> list[str]:
    """A name for each header cell. R's unnamed first column keeps the empty name."""
    names = [_tidy(cell) or (f"{UNNAMED}{j + 1}" if j else "") for j, cell in enumerate(header)]
    present, asked = set(names), set(options.named)
    absent = [name for name in options.named if name not in present]
    if not absent:
        return names
    places: dict[str, list[int]] = {}
    for j, name in enumerate(names):
        if name not in asked:
            places.setdefault(folded(name), []).append(j)
    for name in absent:
        if len(found := places.pop(folded(name), [])) == 1:
            names[found[0]] = name
    require_columns(names, absent)
    return names


def require_columns(names: Sequence[str], wanted: Iterable[str]) -> None:
    """Raise if a wanted column is absent, suggesting the nearest name."""
    present, wanted = set(names), list(wanted)
    if absent := [name for name in wanted if name not in present]:
        others = {name.casefold(): name for name in present.difference(wanted)}
        near = difflib.get_close_matches(absent[0].casefold(), sorted(others), n=1, cutoff=0.7)
        hint = f"did you mean {others[near[0]]!r}?" if near else f"it has {listing(names, 12)}"
        raise ValueError(f"no column {listing(absent)}; {hint}")


def choose_columns(names: Sequence[str], options: ReadOptions) -> list[str]:
    """The columns to read, in the file's order."""
    wanted = set(names if options.columns is None else options.columns) - set(options.drop)
    chosen = [name for name in names if name in wanted]
    if len(chosen) > len(wanted):
        repeated = [name for name, count in Counter(chosen).items() if count > 1]
        raise ValueError(
            f"several columns are named {listing(repeated)}; rename them, or use --drop"
        )
    return chosen


def number_repeats(names: Sequence[str]) -> list[str]:
    """The names, with "x (2)", "x (3)" ... for later uses of "x"."""
    taken, uses, numbered = set(names), Counter[str](), []
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name} ({uses[name]})" in taken:
            uses[name] += 1
        numbered.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return numbered

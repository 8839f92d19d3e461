"""Errors and notices for people, JSON for programs, and care over where output goes."""

import json
import math
import os
import re
import shutil
import sys
import textwrap
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from riata.errors import AccuracyWarning, DataWarning


def _one_line(message: str) -> str:
    """Terminal controls in a user's text are shown, not obeyed."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f]", lambda c: repr(c[0])[1:-1], re.sub(r"\s*\n\s*", " ", message)
    )


def say(message: str) -> None:
    print(f"riata: {_one_line(message)}", file=sys.stderr)


def paragraph(text: str, bullet: str = "") -> str:
    """Text wrapped to a terminal's width. Elsewhere it stays one line, for grep."""
    if not sys.stdout.isatty():
        return bullet + _one_line(text)
    return textwrap.fill(
        _one_line(text),
        min(shutil.get_terminal_size().columns, 110),
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
        break_long_words=False,
    )


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        # The library counts the rows of X from 0.
        return re.sub(
            r"^X (has .* in )row (\d+)",
            lambda found: f"the table {found[1]}data row {int(found[2]) + 1}",
            str(error),
        )
    return f"{type(error).__name__}: {error} (a fault in riata; RIATA_DEBUG=1 shows where)"


class Notices:
    """Takes over warnings: those about the data are kept, and the rest are said at once."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._said: set[str] = set()
        for category in (DataWarning, AccuracyWarning):
            warnings.simplefilter("always", category)
        warnings.showwarning = self._show

    def _show(self, message: Warning | str, category: type[Warning], *place: Any, **_: Any) -> None:
        if issubclass(category, DataWarning):
            self.add(str(message))
        elif str(message) not in self._said:
            self._said.add(str(message))
            say(f"warning: {message}")

    def add(self, *lines: str) -> None:
        for line in lines:
            line = line.replace(", or categorical= in riata.prepare", " COLUMN").rstrip(".") + "."
            if line not in self.lines:
                self.lines.append(line)

    def to_stderr(self) -> None:
        for line in self.lines:
            say(f"note: {line}")


def print_json(content: Mapping[str, Any]) -> None:
    """Strict JSON, in which NaN and infinity are null."""

    def plain(value: Any) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(plain(content), indent=2, allow_nan=False))


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    taken = {path: "an input" for path in inputs if path}
    for flag, path in outputs.items():
        if path is None:
            continue
        if path.is_dir():
            raise ValueError(f"{flag} {path} is a folder; give a file's name")
        if not path.parent.is_dir():
            raise ValueError(f"{flag} {path}: there is no folder {path.parent}")
        for other, role in taken.items():
            linked = path.exists() and other.exists() and path.samefile(other)
            if linked or os.path.realpath(path) == os.path.realpath(other):
                raise ValueError(f"{flag} {path} would overwrite {role}; choose another name")
        taken[path] = f"the file of {flag}"

"""A progress line on standard error, for work that turns out to be long."""

import sys
import threading
import time
from collections.abc import Callable
from typing import TypeAlias

# None: on a terminal or in a notebook, once work proves long. A function gets the share done.
ProgressOption: TypeAlias = bool | Callable[[float], object] | None

_PATIENCE = 2.0  # seconds
_REDRAW = 0.2


class Progress:
    """A context that counts steps, from any thread, towards `total`."""

    def __init__(self, option: ProgressOption, label: str, total: int) -> None:
        self._label, self._total, self._done = label, max(total, 1), 0
        self._callback = option if callable(option) else None
        watched = option is None and (
            "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        )
        self._shown = option is True or watched
        self._next_draw = time.monotonic() + (0.0 if option else _PATIENCE)
        self._drawn = False
        self._lock = threading.Lock()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        if failure is None and self._done < self._total:
            self.advance(self._total - self._done)
        if self._drawn:
            print(file=sys.stderr)

    def advance(self, steps: int = 1) -> None:
        with self._lock:
            self._done += steps
            share = min(self._done / self._total, 1.0)
            if self._callback:
                self._callback(share)
            elif self._shown and (
                time.monotonic() >= self._next_draw or (self._drawn and share == 1)
            ):
                print(f"\r{self._label}: {share:4.0%}", end="", file=sys.stderr, flush=True)
                self._drawn, self._next_draw = True, time.monotonic() + _REDRAW

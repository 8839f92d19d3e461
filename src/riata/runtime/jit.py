"""Compiles kernels with Numba, and keeps them on disk wherever a folder is writable."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once in a process."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("riata."):
            self.said = True
            if sys.stderr is not None:
                print("riata: compiling for this machine (first use only) ...", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def _compile(function: Function, fastmath: set[str]) -> Function:
    compiled = numba.njit(
        nogil=True, fastmath=fastmath, error_model="numpy", no_cfunc_wrapper=True
    )(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        compiled.enable_caching()
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile `function` to run without the GIL; sums may be reordered, to use vector units."""
    return _compile(function, {"reassoc", "contract"})


def strict_kernel(function: Function) -> Function:
    """Like `kernel`, with every rounding exactly as written, for compensated arithmetic."""
    return _compile(function, set())

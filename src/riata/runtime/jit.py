"""Compiles kernels with Numba, and keeps them on disk wherever a folder is writable."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event

from riata.runtime.memory import keep_freed_memory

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
keep_freed_memory()


def _sources(function: Any) -> set[str]:
    """The files of `function` and of the compiled helpers that it calls, at any depth."""
    files = {function.__code__.co_filename}
    for name in function.__code__.co_names:
        helper = getattr(function.__globals__.get(name), "__wrapped__", None)
        if helper not in (None, function) and helper.__module__.startswith("riata."):
            files |= _sources(helper)
    return files


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's own cache does not notice when a helper in another file changes."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        stamps = sorted(os.stat(file).st_mtime for file in _sources(self._py_func))
        return *super()._index_key(signature, codegen), *stamps


def _compile(function: Function, fastmath: set[str]) -> Function:
    compiled = numba.njit(
        nogil=True, fastmath=fastmath, error_model="numpy", no_cfunc_wrapper=True
    )(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile `function` to run without the GIL; sums may be reordered, to use vector units."""
    return _compile(function, {"reassoc", "contract"})


def strict_kernel(function: Function) -> Function:
    """Like `kernel`, with every rounding exactly as written, for compensated arithmetic."""
    return _compile(function, set())

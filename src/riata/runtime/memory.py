"""How much memory this process may use, and keeping what it has been given."""

import mmap
import os
from contextlib import suppress
from pathlib import Path

_UNKNOWN = 16 << 30  # where the system has no `sysconf`
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def keep_freed_memory() -> None:
    """Spare temporary arrays their page faults, which take a tenth of a typical fit.

    glibc hands freed memory back to the system until it has seen a larger block freed, up to 32 MB.
    This block is never touched, so it costs nothing.
    """
    bytes(31 << 20)


def is_mapped(array: object) -> bool:
    """Whether an array is, or is a view of, a memory-mapped file."""
    return isinstance(array, mmap.mmap) or (hasattr(array, "base") and is_mapped(array.base))


def memory_limit() -> int:
    """The machine's memory in bytes, or the limit of the container that we run in."""
    if not hasattr(os, "sysconf"):
        return _UNKNOWN
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or the word "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)

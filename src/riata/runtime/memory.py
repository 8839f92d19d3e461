"""How much memory this process may use."""

import os
from contextlib import suppress
from pathlib import Path

_UNKNOWN = 16 << 30  # where the system has no `sysconf`
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int:
    """The machine's memory in bytes, or the limit of the container that we run in."""
    if not hasattr(os, "sysconf"):
        return _UNKNOWN
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or the word "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)

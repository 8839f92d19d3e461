"""The `riata` command. It knows users' habits, and leaves all mathematics to the library."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from riata.cli.arguments import parse
from riata.cli.console import Notices, explain, say

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports those signals
_RARELY = 500_000  # new objects between collections; imports make nearly that many, and no garbage


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. With RIATA_DEBUG set, errors keep their trace."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal lacks must not fail
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parse(sys.argv[1:] if argv is None else argv)
    if getattr(args, "jobs", None):
        os.environ["POLARS_MAX_THREADS"] = str(args.jobs)
    thresholds = gc.get_threshold()
    gc.set_threshold(_RARELY)
    atexit.register(gc.freeze)  # nor need they be searched at exit
    try:
        with warnings.catch_warnings():
            import_module(f"riata.cli.{args.command}").run(args, Notices())
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return _PIPE_CLOSED
    except BaseException as error:  # a panic in a compiled library is no Exception
        if os.environ.get("RIATA_DEBUG"):
            raise
        say(f"error: {explain(error)}")
        return 1
    finally:
        gc.set_threshold(*thresholds)
    return 0

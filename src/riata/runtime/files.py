"""Writes a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` when the block ends, unless it ends in an error."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or device cannot be replaced
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = target.with_name(f".riata-{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == str(draft):  # the user has never heard of the draft
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        if os.path.exists(draft):
            draft.unlink()

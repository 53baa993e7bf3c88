"""Writing a file whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` if the block succeeds. An unwritable path fails on entry."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device has nothing to protect
        with open(path, "wb") as file:
            yield file
        return
    final = Path(path).resolve()
    draft = final.with_name(f".{final.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        if final.exists():
            final.open("ab").close()
        file = draft.open("xb")
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            yield file
        if final.exists():
            shutil.copymode(final, draft)
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)

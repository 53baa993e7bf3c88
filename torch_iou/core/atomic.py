"""Writing files whole or not at all."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` if the block succeeds. An unwritable path fails on entry."""
    with replacing_all([path]) as (file,):
        yield file


@contextmanager
def replacing_all(paths: Sequence[PathLike]) -> Iterator[list[IO[bytes]]]:
    """As `replacing`. No path is replaced until every file is written and closed."""
    moves: list[tuple[Path, Path]] = []
    try:
        with ExitStack() as opened:
            yield [opened.enter_context(_open(path, moves)) for path in paths]
        for draft, final in moves:
            if final.exists():
                shutil.copymode(final, draft)
        for draft, final in moves:
            draft.replace(final)
    finally:
        for draft, _ in moves:
            draft.unlink(missing_ok=True)


def open_descriptor(path: PathLike) -> int | None:
    """The descriptor that `path` stands for, as /dev/stdout does for 1, or that a shell has redirected to it."""
    if named := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,9})", os.fspath(path)):
        return int(named[1])
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def _open(path: PathLike, moves: list[tuple[Path, Path]]) -> IO[bytes]:
    try:
        if (descriptor := open_descriptor(path)) is not None:  # what it holds already is not ours to replace
            return open(descriptor, "wb", closefd=False)
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device has nothing to protect
            return open(path, "wb")
        final = Path(path).resolve()
        draft = final.with_name(f".{final.name[:50]}.{os.urandom(4).hex()}.tmp")
        if final.exists():
            final.open("ab").close()
        file = draft.open("xb")
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    moves.append((draft, final))
    return file

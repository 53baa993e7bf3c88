"""What the compiled backends share: a key for their disk caches, and telling a failed build from anything else."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TypeVar

Built = TypeVar("Built")


class BuildError(RuntimeError):
    """A kernel could not be compiled or loaded. Its job has written nothing, so another backend may take it."""


def source_digest(backend_file: str) -> str:
    """Covers a backend's folder and the modules beside it. Neither compiler's own key sees all that a kernel reads."""
    paths = sorted([*Path(backend_file).parent.glob("*.py"), *Path(__file__).parent.glob("*.py")])
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in paths)):08x}"


_failures: dict[Hashable, str] = {}


def build(attempt: Callable[[], Built], variant: Callable[[], Hashable]) -> Built:
    """Compilers fail with every type of exception, and so may a signal handler while they run.

    Only a true failure happens twice: an exception that a second attempt does not repeat is the caller's own. A
    `variant` that failed is not tried again, since that could take seconds at every call.
    """
    if _failures and variant() in _failures:
        raise BuildError(_failures[variant()])
    try:
        return attempt()
    except (TimeoutError, MemoryError):
        raise
    except Exception as first:
        try:
            attempt()
        except type(first):
            _failures[variant()] = f"{type(first).__name__}: {first}"
            raise BuildError(_failures[variant()]) from first
        raise

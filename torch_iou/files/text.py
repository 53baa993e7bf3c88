"""Reading text and JSON files."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ..core.limits import MAX_JSON_BYTES, MAX_TEXT_BYTES


def require_file(path: Path) -> int:
    """Return its size."""
    if not path.is_file():
        raise ValueError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    return path.stat().st_size


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    if (size := require_file(path)) > limit:
        raise ValueError(f"{path} has {size:,} bytes; the limit for this kind of file is {limit:,}.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.")
    return text


def read_json(path: Path, limit: int = MAX_JSON_BYTES) -> Any:
    text = read_text(path, limit)
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from None


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that hold something, stripped. A line that starts with "# " is a comment."""
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip()
        if line.strip(",;\t \x1a") and not line.startswith("# "):
            yield number, line


def some_of(items: Iterable[object], most: int = 3) -> str:
    """The first few, for a message."""
    first = [str(item)[:200] for item in islice(items, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")

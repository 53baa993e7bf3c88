"""Reading text, JSON and YAML files."""

from __future__ import annotations

import codecs
import json
import os
import stat
from collections.abc import Iterable, Iterator
from itertools import islice

from ..core.atomic import PathLike
from ..core.limits import MAX_CLASS_FILE_BYTES, MAX_JSON_BYTES, MAX_TEXT_BYTES


def require_file(path: PathLike) -> int:
    """Return its size."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        raise ValueError(f"{path} does not exist.") from None
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{path} is not a file.")
    return status.st_size


def read_bytes(path: PathLike, limit: int = MAX_TEXT_BYTES) -> bytes:
    """The bytes of a text file, without a byte order mark."""
    if (size := require_file(path)) > limit:
        raise ValueError(f"{path} has {size:,} bytes; the limit for this kind of file is {limit:,}.")
    with open(path, "rb", buffering=0) as file:
        return file.readall().removeprefix(codecs.BOM_UTF8)


def decoded(data: bytes, path: PathLike) -> str:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.")
    return text


def read_text(path: PathLike, limit: int = MAX_TEXT_BYTES) -> str:
    return decoded(read_bytes(path, limit), path)


def read_json(path: PathLike, limit: int = MAX_JSON_BYTES) -> object:
    text = read_text(path, limit)
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from None


def read_yaml(path: PathLike) -> object:
    """Every scalar is text, so that "no" and "007" stay names."""
    import yaml

    try:
        return yaml.load(read_text(path, MAX_CLASS_FILE_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that hold something, without outer spaces. A line that starts with "# " is a comment."""
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        line = line.rstrip().lstrip(" \xa0")  # a leading tab is an empty cell
        if line.strip(",;\t \x1a") and not line.lstrip().startswith("# "):
            yield number, line


def some_of(items: Iterable[object], most: int = 3) -> str:
    """The first few, for a message."""
    first = [str(item)[:200] for item in islice(items, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")

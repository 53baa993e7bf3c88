"""Finding files, and naming them."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import NamedTuple, NoReturn

PHOTO_EXTENSIONS = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"})


class Name(NamedTuple):
    """What files are paired by."""

    folders: tuple[str, ...]
    stem: str

    @classmethod
    def parse(cls, text: str, extensions: Collection[str]) -> Name:
        """From a relative path as any system writes it. Stems may hold dots, so only `extensions` are removed."""
        path = PurePosixPath(unicodedata.normalize("NFC", text).replace("\\", "/"))
        return cls(path.parts[:-1], path.stem if path.suffix.lower() in extensions else path.name)

    def __str__(self) -> str:
        return "/".join((*self.folders, self.stem))


class Entry(NamedTuple):
    name: Name
    path: Path


def find_files(root: Path, extensions: Collection[str], outside: Path | None = None) -> list[Entry]:
    """The files in and below `root`, by name, without hidden ones or those in the subfolder `outside`."""
    if not root.is_dir():
        raise ValueError(f"{root} is not a folder." if root.exists() else f"{root} does not exist.")
    entries = []
    visited = {os.path.realpath(folder) for folder in (root, outside or root)}  # links may form a loop
    for folder, subfolders, files in os.walk(root, onerror=_fail, followlinks=True):
        visible = sorted(name for name in subfolders if not name.startswith(".") and name != "__MACOSX")
        subfolders.clear()
        for name in visible:
            if (real := os.path.realpath(os.path.join(folder, name))) not in visited:
                visited.add(real)
                subfolders.append(name)
        here, relative = Path(folder), os.path.relpath(folder, root)
        for name in files:
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in extensions:
                entries.append(Entry(Name.parse(f"{relative}/{name}", extensions), here / name))
    return sorted(entries)


def _fail(error: OSError) -> NoReturn:
    raise error

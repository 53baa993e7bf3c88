"""Finding files, and naming them. Paths are plain strings here: a data set has too many for `pathlib`."""

from __future__ import annotations

import os
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ..core.atomic import PathLike
from .text import some_of

Paths: TypeAlias = PathLike | Iterable[PathLike]  # one side: a folder, a file, or the files themselves

PHOTO_EXTENSIONS = frozenset(
    {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".avif", ".jp2", ".heic"}
)
_MOST_LINKS = 1000  # to one folder: links to links can multiply without forming a loop


def extension(name: str) -> str:
    """In lower case, with its dot."""
    dot = name.rfind(".")
    if dot <= name.rfind("/") + 1:
        return ""
    return ".nii.gz" if name[-7:].lower() == ".nii.gz" else name[dot:].lower()


class Name(NamedTuple):
    """What files are paired by."""

    folders: tuple[str, ...]
    stem: str

    @classmethod
    def parse(cls, text: str, extensions: Collection[str]) -> Name:
        """From a path as any system writes it. Stems may hold dots, so only `extensions` are removed."""
        *folders, stem = unicodedata.normalize("NFC", text).replace("\\", "/").split("/")
        if (ending := extension(stem)) in extensions:
            stem = stem[: -len(ending)]
        return cls(tuple([folder for folder in folders if folder not in ("", ".")]), stem)

    def __str__(self) -> str:
        return "/".join((*self.folders, self.stem))


class Entry(NamedTuple):
    name: Name
    path: str


class Listing(NamedTuple):
    entries: list[Entry]  # by name
    others: list[str]  # the paths of the files of other kinds


def find_files(root: PathLike, extensions: Collection[str], outside: PathLike | None = None) -> Listing:
    """The files in and below `root`, without hidden ones or those in the subfolder `outside`. Links are followed."""
    if not os.path.isdir(root):
        raise ValueError(f"{root} is not a folder." if os.path.exists(root) else f"{root} does not exist.")
    found, visits = Listing([], []), Counter[str]()
    waiting = [(os.fspath(root), "", {os.path.realpath(root), os.path.realpath(outside or root)})]
    while waiting:
        folder, relative, above = waiting.pop()
        with os.scandir(folder) as items:
            for item in items:
                if item.name.startswith(".") or item.name == "__MACOSX":
                    continue
                if not item.is_dir():
                    if extension(item.name) in extensions:
                        found.entries.append(Entry(Name.parse(relative + item.name, extensions), item.path))
                    else:
                        found.others.append(item.path)
                elif (real := os.path.realpath(item.path)) not in above:  # a link to a folder above is a loop
                    visits[real] += 1
                    if visits[real] > _MOST_LINKS:
                        raise ValueError(f"{root} reaches {real} through more than {_MOST_LINKS:,} links.")
                    waiting.append((item.path, f"{relative}{item.name}/", above | {real}))
    found.entries.sort()
    return found


def one_or_many(paths: Paths, side: str) -> Path | list[str]:
    if isinstance(paths, str | os.PathLike):
        return Path(paths)
    try:
        files = [str(os.fspath(path)) for path in paths]
    except TypeError:
        raise TypeError(f"The {side} side must be a path or a list of paths. For arrays, use a metric.") from None
    if not files:
        raise ValueError(f"The list of {side} files is empty.")
    return files


def named_files(files: Sequence[str], extensions: Collection[str]) -> list[Entry]:
    """In the order given, and named from the deepest folder that holds them all."""
    whole = [os.path.abspath(path) for path in files]
    root = os.path.commonpath([os.path.dirname(path) for path in whole])
    return [Entry(Name.parse(full[len(root) :], extensions), path) for full, path in zip(whole, files, strict=True)]


def passed_over(paths: Sequence[str], source: object) -> list[str]:
    """A note on the files that were not read, which names one of each kind."""
    if not paths:
        return []
    kinds = {extension(path): os.path.basename(path) for path in sorted(paths, reverse=True)}
    names = map(os.path.basename, paths) if len(paths) <= 6 else [*kinds.values()]
    return [f"Files passed over in {source}: {len(paths):,} ({some_of(sorted(names), 6)})."]

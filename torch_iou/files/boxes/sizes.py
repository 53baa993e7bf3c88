"""Files that give images' sizes by name."""

from __future__ import annotations

import re
from pathlib import Path

from ..folders import PHOTO_EXTENSIONS, Name
from ..tables import IMAGE_HEADINGS, read_table
from ..text import numbered_lines, read_text
from .annotations import Image, Size, known_size

_COLUMNS = {
    "name": f"{IMAGE_HEADINGS} name imageid",
    "width": "width w imagewidth imgwidth",
    "height": "height h imageheight imgheight",
}


def stated_size(where: str, width: object, height: object) -> Size:
    parts = [re.sub(r",(0{1,2})$", r".\1", str(part)) for part in (width, height)]
    if grouped := [part for part in parts if re.fullmatch(r"\d{1,3}[., ']\d{3}", part)]:
        raise ValueError(f"{where}: the size {grouped[0]} is ambiguous. Write whole pixels, with no separator.")
    if size := known_size(*parts):
        return size
    raise ValueError(f"{where}: each image needs its name, then its width and height in whole pixels.")


def sizes_in_json(path: Path, document: dict[str, object]) -> list[Image]:
    """From name -> [width, height], or name -> {"width": ..., "height": ...}."""
    images = []
    for name, size in document.items():
        pair = [size.get("width"), size.get("height")] if isinstance(size, dict) else size
        width, height = pair if isinstance(pair, list) and len(pair) == 2 else (None, None)
        images.append(_image(f"{path}, entry {name[:100]!r}", name, width, height))
    return images


def sizes_in_text(path: Path) -> tuple[list[Image], list[str]]:
    """From rows of name, width and height, or a table with a header. Also return notes."""
    lines = list(numbered_lines(read_text(path)))
    if table := read_table(path, lines, _COLUMNS, "name"):
        if set(table.known) != set(_COLUMNS):
            raise ValueError(f"{path}: the header is not understood. Name the columns name, width and height.")
        rows = zip(table.lines, *(table.known[key] for key in _COLUMNS), strict=True)
        images = [_image(f"{path}, line {number}", *cells) for number, *cells in rows]
        return list(dict.fromkeys(images)), table.notes  # a table of boxes repeats its images
    images = []
    for number, line in lines:
        separators = ";" if ";" in line else "," if len(line.split()) < 3 or ", " in line or line.count(",") > 1 else ""
        cells = (line.replace(separators, " ") if separators else line).rsplit(None, 2)
        name, width, height = (cell.strip("\"' \t") for cell in [*cells, "", ""][:3])
        images.append(_image(f"{path}, line {number}", name, width, height))
    return images, []


def _image(where: str, name: str, width: object, height: object) -> Image:
    return Image(Name.parse(name, PHOTO_EXTENSIONS), size=stated_size(where, width, height))

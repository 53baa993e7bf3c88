"""Label text: YOLO's, and the layouts of other scripts. A file for each image, and a row for each box."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...kernels.layout import Array
from ..folders import Entry
from ..text import numbered_lines, read_text
from .annotations import Annotations, Image, Label, label_of

_PIXEL_SIZED = 2.0  # no normalised number gets this far, even in a box that was not clipped
_SPILL = 0.05  # of the image


class _Row(NamedTuple):
    image: int
    line: int
    label: Label
    numbers: list[float]
    ends_whole: bool  # as a track id does


def read_text_rows(source: Path, files: Sequence[Entry], side: str, layout: str | None) -> Annotations:
    """`side` is "target" or "pred". Without a `layout`, the rows must leave no doubt."""
    rows = [row for position, entry in enumerate(files) for row in _read_rows(entry.path, position)]
    images, lines = np.array([row.image for row in rows], np.int64), np.array([row.line for row in rows])
    found = Annotations(
        source,
        "text",
        [Image(entry.name) for entry in files],
        images,
        [row.label for row in rows],
        np.empty((0, 4)),
        lambda index: f"{files[images[index]].path}, line {lines[index]}",
    )
    table = _tabulate(found, rows, side, layout)  # [N, 5]: the fifth number is NaN where there is none
    fifth = ~np.isnan(table[:, 4])
    chosen = layout or _recognise(found, table, side)
    if chosen.startswith("conf-"):
        found.refuse(~fifth, f"the layout {chosen} needs a confidence and four coordinates after the class")
        table = np.roll(table, -1, 1)
    found.normalized = chosen in ("yolo", "polygon", "conf-cxcywh")
    if found.normalized:
        pixels = (np.abs(table[:, :4]) > _PIXEL_SIZED).any(1)
        found.refuse(pixels, f"the numbers are not normalised to 0..1. For pixels, pass --{side}-format with a layout")
        if side == "pred" and fifth.all():
            _check_confidence_column(found, table, chosen, stated=layout is not None)
        table[:, :2] -= table[:, 2:4] / 2
    elif chosen.endswith("xyxy"):
        table[:, 2:4] -= table[:, :2]
    found.boxes = table[:, :4]
    found.scores = table[:, 4] if fifth.any() or not rows else None
    if chosen != "yolo" and not layout:
        found.remarks.append(f"The {side} rows were read in the layout {chosen}.")
    return found


def _read_rows(path: Path, image: int) -> list[_Row]:
    rows = []
    for number, line in numbered_lines(read_text(path)):
        cells = line.split()
        try:
            label, numbers = int(cells[0]), list(map(float, cells[1:]))
            if len(numbers) < 4 or abs(label) >= 2**53 or math.isnan(sum(numbers)):
                raise ValueError
            rows.append(_Row(image, number, label, numbers, cells[-1].isdigit()))
        except ValueError:
            try:
                rows.append(_Row(image, number, *_parse_row(line)))
            except ValueError as error:
                raise ValueError(f"{path}, line {number}: {error}. The line is {line[:100]!r}.") from None
    return rows


def _parse_row(line: str) -> tuple[Label, list[float], bool]:
    """A row with other separators, or with a name for its class."""
    cells = [cell.strip("\"'") for cell in re.split(r"[\s;]+", line.strip(",;"))]
    if len(cells) < 5 or any(cell.endswith(",") or cell.count(",") > 1 for cell in cells):
        cells = [cell.strip("\"'") for cell in re.split(r"[\s;,]+", line.strip(",;"))]
    numbers: list[float] = []
    while len(cells) - len(numbers) > 1:
        try:
            numbers.append(float(cells[-1 - len(numbers)].replace(",", ".")))  # any comma left is a decimal one
        except ValueError:
            break
    words = cells[: len(cells) - len(numbers)]
    if len(numbers) < 4 or math.isnan(sum(numbers)) or (len(words) > 1 and re.match(r"[\d.+-]+$", words[0])):
        raise ValueError("a row is a class and then at least four numbers")
    return label_of(re.sub(r"^(\d+),(0+)$", r"\1", " ".join(words))), numbers[::-1], cells[-1].isdigit()


def _tabulate(found: Annotations, rows: list[_Row], side: str, layout: str | None) -> Array:
    wide = [index for index, row in enumerate(rows) if len(row.numbers) > 5]
    if wide and layout not in (None, "yolo", "polygon"):
        raise ValueError(f"{found.where(wide[0])}: the layout {layout} has at most five numbers after the class.")
    tracked = side == "pred" and all(rows[index].ends_whole and rows[index].numbers[-1] >= 1 for index in wide)
    if layout != "polygon" and wide and _could_be_poses(rows):
        raise ValueError(
            f"{found.where(wide[0])}: the rows could be poses, which are not read; cut them to the class and the box. "
            f"If they are polygons or rotated boxes, pass --{side}-format polygon."
        )
    numbers = [row.numbers for row in rows]
    for index in wide:
        values = numbers[index][: -1 if tracked else None]
        numbers[index] = values if len(values) == 5 else _enclosing(values)
    return np.array([values if len(values) == 5 else [*values, math.nan] for values in numbers]).reshape(-1, 5)


def _enclosing(values: list[float]) -> list[float]:
    """A polygon's box as cx, cy, w, h, and then its confidence if it has one."""
    end = len(values) // 2 * 2
    xs, ys = values[0:end:2], values[1:end:2]
    return [(min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, max(xs) - min(xs), max(ys) - min(ys), *values[end:]]


def _could_be_poses(rows: list[_Row]) -> bool:
    """Poses have one width: a box inside the image, and then points, visible or not, that lie in the box."""
    if len({len(row.numbers) for row in rows}) > 1 or len(rows[0].numbers) < 7:
        return False
    table = np.array([row.numbers for row in rows])
    centres, sizes, rest = table[:, None, :2], table[:, None, 2:4], table[:, 4:]
    if _spilled(table).mean() > 0.1:
        return False
    for step in (2, 3):
        points = rest[:, : rest.shape[1] // step * step].reshape(len(table), -1, step)[..., :2]
        if ((np.abs(points - centres) <= 0.6 * sizes).all(2) | (points == 0).all(2)).mean() > 0.9:
            return True
    return False


def _spilled(table: Array) -> Array:
    """Which normalised cxcywh boxes reach well outside the image."""
    return (np.abs(table[:, :2] - 0.5) + table[:, 2:4] / 2 > 0.5 + _SPILL).any(1)


def _recognise(found: Annotations, table: Array, side: str) -> str:
    if side == "target":
        cause = "a target has no confidence. Are --target and --pred swapped? If not, pass --target-format"
        found.refuse(~np.isnan(table[:, 4]), cause)
        return "yolo"
    confidence_second = ((table[:, 0] >= 0) & (table[:, 0] <= 1)).all() and (table[:, 3:] >= table[:, 1:3]).all()
    return "conf-xyxy" if confidence_second and (table[:, 1:4] > _PIXEL_SIZED).any() else "yolo"


def _check_confidence_column(found: Annotations, table: Array, layout: str, stated: bool) -> None:
    """Both normalised layouts have five numbers. Read in the wrong one, boxes spill outside the image."""
    other, turn = ("yolo", 1) if layout == "conf-cxcywh" else ("conf-cxcywh", -1)
    spilled, otherwise = _spilled(table), _spilled(np.roll(table, turn, 1)).sum()
    doubtful = spilled.sum() >= 5 and not otherwise if stated else spilled.sum() > 2 * otherwise
    if doubtful and spilled.mean() > 0.1:
        place = "last" if other == "yolo" else "second"
        found.refuse(
            spilled,
            f"the box spills far outside the image. If the confidence comes {place}, pass --pred-format {other}",
        )

"""A table with a header and a row for each box."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...kernels.arrays import Floats
from ..folders import PHOTO_EXTENSIONS, Name
from ..options import option
from ..tables import IMAGE_HEADINGS, Columns, plain_heading, read_table
from ..text import numbered_lines, read_text, some_of
from .annotations import PIXEL_SIZED, Annotations, Image, Label, label_of
from .rows import Column, Numbering, grouped
from .sizes import stated_size

_COLUMNS = {
    "image": f"{IMAGE_HEADINGS} imageid",
    "label": "classname labelname categoryname name class label category classid categoryid labelid cls",
    "left": "xmin x1 left xtl",
    "top": "ymin y1 top ytl",
    "right": "xmax x2 right xbr",
    "bottom": "ymax y2 bottom ybr",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "x": "x bboxx",
    "y": "y bboxy",
    "w": "bboxwidth boxwidth bboxw w width",
    "h": "bboxheight boxheight bboxh h height",
    "width": "imagewidth imgwidth imgw width",
    "height": "imageheight imgheight imgh height",
    "scores": "score confidence conf probability prob",
    "iscrowd": "iscrowd",
    "area": "area",
    "difficult": "difficult",
}
_CORNERS, _CENTRED = ("left", "top", "right", "bottom"), ("cx", "cy", "w", "h")
_BOXES = (_CORNERS, ("left", "top", "w", "h"), _CENTRED, ("x", "y", "w", "h"))
_TURNING = re.compile(r"(b?box)?(angle|rotation|rot|theta|r|[xy][34])(deg|degrees|rad|radians)?")
_WORDS = {"": "nan", "true": "1", "false": "0"}


def read_csv_rows(path: Path, side: str, layout: str | None) -> Annotations:
    table = read_table(path, list(numbered_lines(read_text(path))), _COLUMNS, "image")
    keys = next((keys for keys in _BOXES if table and set(keys) <= set(table.known)), None)
    if not table or not keys or "label" not in table.known:
        unknown = f" These columns are not understood: {some_of(table.others, 10)}." if table and table.others else ""
        raise ValueError(
            f"{path} needs a header with the columns image, class, and xmin, ymin, xmax, ymax or cx, cy, w, h.{unknown}"
        )
    if layout not in (("xywh", "yolo") if keys[0] == "x" else (None,)):
        flag = f"{side}_format"
        if keys[0] != "x":
            raise ValueError(f"{path} names its columns, so {option(flag)} does not apply.")
        raise ValueError(
            f"{path}: x and y could be the top left corner or the centre. Pass {option(flag, 'xywh')} for the corner, "
            f"or {option(flag, 'yolo')} for the centre."
        )
    _check_other_columns(path, table, wants_scores=side == "pred" and "scores" not in table.known)
    boxes = np.column_stack([_numbers(path, table, key) for key in keys])
    box_format = "xyxy" if keys == _CORNERS else "cxcywh" if keys == _CENTRED or layout == "yolo" else "xywh"
    if box_format == "xyxy":
        boxes[:, 2:] -= boxes[:, :2]
    elif box_format == "cxcywh":
        boxes[:, :2] -= boxes[:, 2:] / 2
    real = ~np.isnan(boxes).all(1)  # a row with no box lists an image with no objects
    columns: dict[str, Column] = {"boxes": boxes, "places": np.array(table.lines, np.int32)}
    for key in ("scores",) if side == "pred" else ("scores", "iscrowd", "area", "difficult"):
        if key in table.known:
            values = _numbers(path, table, key)
            columns[key] = values if key in ("scores", "area") else (values > 0).astype(np.uint8)
    columns = {key: values[real] for key, values in columns.items()}
    columns["labels"], labels = _labels(path, table, np.flatnonzero(real).tolist())
    images, image_rows = _images(path, table, ("w", "h") if keys == _CORNERS else ())
    return Annotations(
        str(path),
        "csv",
        images,
        grouped(columns, image_rows[real], len(images)),
        labels,
        normalized=bool(real.any() and np.abs(boxes[real]).max() < PIXEL_SIZED),
        box_format=box_format,
        has_file_names=table.headings["image"] != "imageid",
        notes=table.notes,
    )


def _check_other_columns(path: Path, table: Columns, wants_scores: bool) -> None:
    """Refuse to pass over a column that would change the boxes or their order."""
    for heading, cells in table.others.items():
        if _TURNING.fullmatch(plain_heading(heading)) and any(cell.strip("-0.,") for cell in cells):
            raise ValueError(
                f"{path}: the column {heading!r} belongs to a rotated box or a polygon, and only upright boxes are "
                "read from tables. Save the upright box around each, without that column."
            )
        if wants_scores and any(re.fullmatch(r"0?[.,]\d*[1-9]\d*", cell) for cell in cells):
            raise ValueError(f"{path}: the column {heading!r} could hold the scores. Name it score, or remove it.")


def _numbers(path: Path, table: Columns, key: str) -> Floats:
    cells = table.known[key]
    if table.delimiter != ",":
        cells = [cell.replace(",", ".") for cell in cells]
    rest = iter(cells)
    try:
        numbers = np.fromiter(map(float, map(_WORDS.get, map(str.lower, rest), cells)), float, len(cells))
    except ValueError:
        row = len(cells) - 1 - len(list(rest))
        raise ValueError(
            f"{path}, line {table.lines[row]}: {table.known[key][row][:50]!r} is not a plain number."
        ) from None
    _refuse_thousands(path, table, cells, numbers)
    return numbers


def _refuse_thousands(path: Path, table: Columns, cells: Sequence[str], numbers: Floats) -> None:
    """Among whole numbers that never reach 1000, 1.280 is a spreadsheet's 1280."""
    dotted = (cell for cell in cells if not cell.isdecimal())
    if not (numbers % 1 > 0).any() or not all(re.fullmatch(r"[1-9]\d?\.\d{3}", cell) for cell in dotted):
        return
    if any(map(str.isdecimal, cells)) and PIXEL_SIZED < numbers.max() < 1000:
        row = int((numbers % 1).astype(bool).argmax())
        where = f"{path}, line {table.lines[row]}"
        raise ValueError(f"{where}: {cells[row]} could hold a thousands separator. Save numbers without one.")


def _labels(path: Path, table: Columns, rows: list[int]) -> tuple[Column, list[Label]]:
    cells, texts = table.known["label"], Numbering[str]()
    positions = texts.of([cells[row] for row in rows])
    labels = []
    for text in texts:
        try:
            if not text:
                raise ValueError("the box has no class")
            labels.append(label_of(text))
        except ValueError as error:
            line = next(table.lines[row] for row in rows if cells[row] == text)
            raise ValueError(f"{path}, line {line}: {error}.") from None
    return positions, labels


def _images(path: Path, table: Columns, spare: tuple[str, ...]) -> tuple[list[Image], Column]:
    """In order of name, and each row's. Beside corners, the `spare` width and height are the image's, or the box's."""
    cells = table.known["image"]
    first_rows = {text: row for row, text in reversed(list(enumerate(cells)))}
    keys = ("width", "height") if {"width", "height"} <= set(table.known) else spare
    if not keys or not set(keys) <= set(table.known) or (keys == spare and _are_box_sizes(path, table)):
        keys = ()
    images = {}
    for text, row in first_rows.items():
        where = f"{path}, line {table.lines[row]}"
        if not text:
            raise ValueError(f"{where}: the row names no image.")
        size = [table.known[key][row] for key in keys]
        name = Name.parse(text, PHOTO_EXTENSIONS)
        image_id = (int(text) if text.isdecimal() else text) if table.headings["image"] == "imageid" else None
        images[text] = Image(name, image_id, stated_size(where, *size) if size and all(size) else None)
    order = Numbering[str]()
    order.of(sorted(images, key=lambda text: images[text].name))
    return [images[text] for text in order], order.of(cells)


def _are_box_sizes(path: Path, table: Columns) -> bool:
    left, right, width = (_numbers(path, table, key) for key in ("left", "right", "w"))
    return not (np.abs(right - left - width) > 1.01).any()

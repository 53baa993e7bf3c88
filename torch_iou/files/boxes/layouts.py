"""What the numbers of text rows mean: the layout that is declared, or the only one that fits every row."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...kernels.arrays import Floats, Integers, starts_of
from ..options import option
from .annotations import PIXEL_SIZED, Annotations, beyond, rotated_cause
from .outlines import SHAPE_COLUMNS, keep_outlines
from .rows import Column, Flags

_NORMALIZED = ("yolo", "polygon", "pose", "conf-cxcywh")
_SPILL = 0.05  # of the image
_ROUNDING = 2e-3  # in a normalised coordinate


class TextRules(NamedTuple):
    """What is declared about one side's rows."""

    side: str  # "target" or "pred"
    layout: str | None = None
    names: Collection[str] = ()  # of classes
    keypoint_numbers: int | None = None  # 0 if there are known to be no poses
    iou_type: str | None = None


class Numbers:
    """The numbers after the class, in rows of any width."""

    def __init__(self, values: Column, widths: Column) -> None:
        self.values: Floats = values.astype(np.float64, copy=False)
        self.widths = widths.astype(np.int32, copy=False)
        self._even = len(widths) > 0 and widths.min() == widths.max()

    @cached_property
    def starts(self) -> Integers:
        return starts_of(self.widths)[:-1]

    def first(self, count: int, rows: Flags | slice = slice(None)) -> Floats:
        """[rows, count], a view where that is possible."""
        if self._even:
            return self.values.reshape(len(self.widths), -1)[rows, :count]
        return np.asarray(self.values[self.starts[rows, None] + np.arange(count)])

    def at(self, places: Column) -> Floats:
        """One number of each row, or NaN past its end."""
        if self._even and places.min() == places.max() < self.widths[0]:
            return self.first(int(self.widths[0]))[:, int(places[0])]
        inside = places < self.widths
        return np.where(inside, self.values[self.starts + np.where(inside, places, 0)], np.nan)

    @cached_property
    def last(self) -> Floats:
        return self.at(self.widths - 1)


def apply_layout(found: Annotations, numbers: Numbers, rules: TextRules) -> None:
    """Give `found` its format, boxes and scores."""
    found.format = layout = rules.layout or _recognise(found, numbers, rules)
    found.normalized = layout in _NORMALIZED
    found.box_format = None if layout == "polygon" else "cxcywh" if found.normalized else layout[-4:]
    scores: Floats | None
    if layout.startswith("conf-"):
        found.refuse(numbers.widths != 5, f"the layout {layout} is a confidence and four coordinates after the class")
        scores, boxes = numbers.first(5)[:, 0], numbers.first(5)[:, 1:]
    else:
        used = _shape_widths(found, numbers, rules)
        scores = _scores(found, numbers, used, rules)
        boxes = _enclosing(found, numbers, used, rules) if layout == "polygon" else numbers.first(4)
    if found.normalized:
        found.refuse(beyond(boxes, PIXEL_SIZED), _not_normalized(found, rules))
        if rules.side == "pred" and scores is not None and layout in ("yolo", "conf-cxcywh"):
            _check_confidence_column(found, boxes, scores, stated=rules.layout is not None)
        for axis in (0, 1):
            boxes[:, axis] -= boxes[:, axis + 2] / 2
    elif layout.endswith("xyxy"):
        boxes[:, 2:] -= boxes[:, :2]
    found.rows.columns["boxes"] = boxes
    if scores is not None:
        found.rows.columns["scores"] = scores


def _not_normalized(found: Annotations, rules: TextRules) -> str:
    advice = f"For pixels, pass {option(f'{rules.side}_format')} with a layout such as xyxy or conf-xyxy"
    if any(isinstance(label, str) for label in found.labels):
        advice += f". If class names end in a number, list them in {option('classes')}"
    return f"the numbers are not normalised to 0..1. {advice}"


def _recognise(found: Annotations, numbers: Numbers, rules: TextRules) -> str:
    widths, flag = numbers.widths, f"{rules.side}_format"
    if rules.keypoint_numbers and (widths >= 4 + rules.keypoint_numbers).any():
        return "pose"
    if not (wide := widths > 5).any():
        if rules.side == "target" or not len(widths) or widths.min() < 5 or numbers.values.max() <= PIXEL_SIZED:
            return "yolo"
        score, left, top, right, bottom = numbers.first(5).T
        fits = ((score >= 0) & (score <= 1) & (right >= left) & (bottom >= top)).all()
        return "conf-xyxy" if fits and numbers.first(4).max() > PIXEL_SIZED else "yolo"
    found.refuse(beyond(numbers.first(4), PIXEL_SIZED), _not_normalized(found, rules))
    if rules.side == "pred" and widths.max() == 6 and not (numbers.last[wide] % 1).any():
        if numbers.last[wide].max() <= 1 and wide.sum() < 3:
            ways = f"{option(flag, 'yolo')} or {option(flag, 'polygon')}"
            found.refuse(wide, f"the row could be a box with a confidence and a track id, or a triangle. Pass {ways}")
        return "yolo"
    used = _polygon_widths(numbers, rules)
    if (used[wide] == 8).all():
        corners = numbers.first(8, wide).reshape(-1, 4, 2)
        upright = (np.abs(corners - np.roll(corners, 1, 1)).min(2) < 1e-6).all()
        if not upright and not rules.iou_type:
            found.refuse(wide, rotated_cause(rules.side))
        if np.abs(corners[:, 0] + corners[:, 2] - corners[:, 1] - corners[:, 3]).max() < _ROUNDING:
            return "polygon"  # opposite sides are equal
    if rules.keypoint_numbers is None and rules.iou_type not in SHAPE_COLUMNS and np.ptp(widths[wide]) <= 1:
        table = numbers.first(int(widths[wide].min()), wide)
        thirds = table[:, 6 : int(used[wide].min()) if rules.side == "pred" else None : 3]
        if (thirds == 2).any():  # no coordinate, but the mark of a visible point
            return "pose"
        if _share_inside(table, 2) or _share_inside(table, 3):
            ways = f"{option(flag, 'pose')} or {option(flag, 'polygon')}"
            found.refuse(wide, f"the rows have one width, so they could be poses or polygons. Pass {ways}")
    return "polygon"


def _share_inside(table: Floats, step: int) -> float:
    """Of poses with `step` numbers a point: the share of the points that lie in their box or are marked unseen."""
    rest = table[:, 4:]
    points = rest[:, : rest.shape[1] // step * step].reshape(len(table), -1, step)[..., :2]
    inside = (np.abs(points - table[:, None, :2]) <= 0.6 * table[:, None, 2:4]).all(2) | (points == 0).all(2)
    return float(inside.mean()) if inside.size else 0.0


def _shape_widths(found: Annotations, numbers: Numbers, rules: TextRules) -> Column:
    """How many of each row's numbers are its shape. A confidence and a track id may follow."""
    widths = numbers.widths
    if found.format == "polygon":
        used = _polygon_widths(numbers, rules)
        if rules.side == "pred" and len(used) > 2 and (used == widths).all() and (numbers.last == 1).all():
            found.refuse(used > 0, "every row ends in 1, which could be a coordinate or a track id. Remove the ids")
        return used
    if found.format != "pose" or not (widths > 5).any():
        return np.full(len(widths), 4, np.int32)
    found.keypoint_numbers = count = rules.keypoint_numbers or _keypoint_numbers(found, numbers, rules)
    return np.where(widths >= 4 + count, 4 + count, 4)


def _polygon_widths(numbers: Numbers, rules: TextRules) -> Column:
    """A whole number past 1 is no coordinate. Where it makes a row even, the side has confidences before its ids."""
    widths = numbers.widths
    tracked = (numbers.last >= PIXEL_SIZED) & (numbers.last % 1 == 0) & (widths % 2 == 0) & (widths > 5)
    return np.asarray(np.maximum(widths - 1 if rules.side == "pred" and tracked.any() else widths, 4) // 2 * 2)


def _keypoint_numbers(found: Annotations, numbers: Numbers, rules: TextRules) -> int:
    """Without `kpt_shape`, a target's row is all shape, and a predicted point has three numbers."""
    wide = numbers.widths > 5
    has_id = (numbers.last > 2) & (numbers.last % 1 == 0)
    table = numbers.first(int((numbers.widths - has_id)[wide].min()), wide)
    count = len(table.T) - 4
    if rules.side == "target":
        return count
    if count < 3 or (count % 2 != count % 3 and _share_inside(table, 2) >= _share_inside(table, 3)):
        advice = f"Pass {option('classes')} with a data.yaml that has the names and a kpt_shape, such as [17, 2]"
        found.refuse(wide, f"the points may have two numbers each, so the last may not be a confidence. {advice}")
    return count // 3 * 3


def _scores(found: Annotations, numbers: Numbers, used: Column, rules: TextRules) -> Floats | None:
    extra, layout = numbers.widths - used, found.format
    if rules.side == "target" and not rules.layout:
        advice = f"Are the target and the predictions swapped? If not, pass {option('target_format', layout)}"
        found.refuse(beyond(numbers.first(4), PIXEL_SIZED), _not_normalized(found, rules))
        found.refuse(extra > 0, f"a target has no confidence. {advice}")
    if (tracked := extra > 1).any():
        cause = f"the row has too many numbers for the layout {layout}. Check {option(f'{rules.side}_format')}"
        found.refuse(tracked & ((extra > 2) | (numbers.last % 1 != 0) | (not found.normalized)), cause)
        found.notes.append(f"Track ids passed over in {found.source}: {tracked.sum():,}.")
    if len(extra) and not extra.any():
        return None
    scores = numbers.at(used)
    if found.normalized and not tracked.any() and (scores > 1).any() and not (scores[extra > 0] % 1).any():
        found.notes.append(f"The rows of {found.source} end in whole numbers: track ids, and no confidences.")
        return None
    return scores


def _enclosing(found: Annotations, numbers: Numbers, used: Column, rules: TextRules) -> Floats:
    """Each polygon's box, as cx, cy, w, h. A row of four numbers is one already."""
    if not len(used):
        return np.empty((0, 4))
    in_shape = np.column_stack([used, numbers.widths - used]).ravel()
    points = numbers.values[np.tile([True, False], len(used)).repeat(in_shape)].reshape(-1, 2)
    firsts = starts_of(used // 2)[:-1]
    low, high = np.minimum.reduceat(points, firsts), np.maximum.reduceat(points, firsts)
    cause = f"a point lies far outside the image. For poses, pass {option(f'{rules.side}_format', 'pose')}"
    found.refuse(high.max(1) >= PIXEL_SIZED, cause)
    keep_outlines(found, points, used // 2, rules.iou_type)
    found.outlined = bool(((used != 4) & (used != 8)).any())  # `_recognise` asks about quadrilaterals
    return np.where(used[:, None] > 4, np.column_stack([(low + high) / 2, high - low]), numbers.first(4))


def _spilled(x: Floats, y: Floats, width: Floats, height: Floats) -> Flags:
    """Which normalised boxes reach well outside the image."""
    return (np.abs(x - 0.5) + width / 2 > 0.5 + _SPILL) | (np.abs(y - 0.5) + height / 2 > 0.5 + _SPILL)


def _check_confidence_column(found: Annotations, boxes: Floats, scores: Floats, stated: bool) -> None:
    """Both normalised layouts have five numbers. Read in the wrong one, boxes spill outside the image."""
    spilled = _spilled(*boxes.T)
    if spilled.sum() <= 0.1 * len(spilled):
        return
    other, place = ("conf-cxcywh", "second") if found.format == "yolo" else ("yolo", "last")
    x, y, width, height = boxes.T
    otherwise = (_spilled(y, width, height, scores) if place == "second" else _spilled(scores, x, y, width)).sum()
    if spilled.sum() >= 5 and not otherwise if stated else spilled.sum() > 2 * otherwise:
        advice = f"If the confidence comes {place}, pass {option('pred_format', other)}"
        found.refuse(spilled, f"the box spills far outside the image. {advice}")

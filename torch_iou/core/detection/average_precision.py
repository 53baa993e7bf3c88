"""Handing records to the sweep and the diagnosis, and `BoxMAP`'s records."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import TypeVar

import numpy as np

from ...kernels import numpy_ops
from ...kernels.arrays import ArrayT, HostArray, Rows
from ...kernels.box_spec import BOX_ROWS, XYWH, Boxes
from ...kernels.portable.screening import screen_boxes
from ..checks import as_list
from ..limits import MAX_BOX_CLASSES, MAX_BOX_LABEL
from ..parts import Column, Part, Parts, Snapshot
from ..reports import BoxDiagnosis, BoxMAPReport
from ..reports.base import names_or_numbers
from ..reports.box_map import AT_BEST
from ..scoring import Scorer
from ..workspace import HostWorkspace, Workspace
from .curves import SIZES, stat_names, summarise
from .diagnosis import diagnose
from .images import BOX_KEYS
from .inputs import read_images
from .messages import check_boxes
from .options import BoxMAPOptions, MaskMAPOptions
from .protocols import PROTOCOLS
from .records import as_records, kept
from .rotated import box_namer, is_rotated, record_overlaps, refuse_crossing
from .scenes import Scene, Shapes, UprightBoxes, known_overlaps
from .shape_overlaps import by_arrival
from .units import check_angle_units, check_scales

NUMBER = Column("float64")
AREA = Column("float64", fill=math.nan)  # NaN stands for the shape's own
_BOX = {
    "boxes": Column("float64", (4,)),
    "angle": Column("float64", optional=True),
    "corners": Column("float64", (8,), math.nan, optional=True),
}
RankingT = TypeVar("RankingT", bound=BoxMAPOptions | MaskMAPOptions)


class APScorer(Scorer[RankingT, BoxMAPReport]):
    """For records of any shape, in the parts "preds" and "target"."""

    by_class = ("ap", "best_f1")

    def __init__(self, options: RankingT, parts: Parts) -> None:
        self._given_names = as_list(options.class_names)
        self._thresholds, self._caps = tuple(as_list(options.iou_thresholds)), tuple(as_list(options.max_detections))
        names = names_or_numbers(self._given_names, range(options.num_classes or 0))
        super().__init__(options, parts, (*stat_names(self._thresholds, self._caps), *AT_BEST), names)

    @abstractmethod
    def shapes(self, workspace: HostWorkspace, rows: Mapping[str, Rows[HostArray]], across_classes: bool) -> Shapes:
        """AP needs only the overlaps within a class, and a diagnosis needs all."""

    def _screen(self, preds: Rows[HostArray], target: Rows[HostArray], nouns: tuple[str, str]) -> None:
        counts, label_limit = np.zeros(BOX_ROWS, np.int64), self.options.num_classes or MAX_BOX_LABEL
        with numpy_ops.quietly():
            for rows in (target,) if _plainly_sound(preds, label_limit) else (preds, target):
                screen_boxes(numpy_ops, counts, Boxes(rows.starts, rows.columns, XYWH), label_limit, rows is target)
        check_boxes(counts, self.options.num_classes, nouns)

    def figure(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT], name: str) -> ArrayT:
        shapes, only_ap = self.shapes(workspace.host, state.rows, False), name not in (*AT_BEST, "best_f1")
        scene, by_size = self.scene(state.rows, shapes), name.endswith(SIZES)
        report = summarise(workspace.host.kernels, scene, self._thresholds, self._caps, by_size, only_ap)
        return workspace.convert(getattr(report, name) if name in self.by_class else report.summary()[name])

    def describe(self, workspace: HostWorkspace, state: Snapshot[HostArray]) -> BoxMAPReport:
        return self.summary(workspace, self.scene(state.rows, self.shapes(workspace, state.rows, False)))

    def summary(self, workspace: HostWorkspace, scene: Scene, sizes_known: bool = True) -> BoxMAPReport:
        """Without `sizes_known`, coordinates are not pixels, and the size ranges are undefined."""
        return summarise(workspace.kernels, scene, self._thresholds, self._caps, sizes_known)

    def diagnose(
        self, workspace: HostWorkspace, state: Snapshot[HostArray], score_threshold: float, iou_threshold: float
    ) -> BoxDiagnosis:
        self.check(state)
        scene = self.scene(state.rows, self.shapes(workspace, state.rows, True))
        return diagnose(workspace.kernels, scene, score_threshold, iou_threshold)

    def scene(self, rows: Mapping[str, Rows[HostArray]], shapes: Shapes) -> Scene:
        preds, target, count = rows["preds"], rows["target"], self.options.num_classes
        labels = np.arange(count) if count else _labels_seen(preds.columns["labels"], target.columns["labels"])
        names = names_or_numbers(self._given_names, labels.tolist())
        return Scene(preds, target, shapes, self.options.protocol, labels, names)


class BoxMAPScorer(APScorer[BoxMAPOptions]):
    image_keys = BOX_KEYS

    def __init__(self, options: BoxMAPOptions) -> None:
        self._formats = as_list(options.box_format)
        flags = ("iscrowd", "difficult") if PROTOCOLS[options.protocol].voc_matching else ("iscrowd",)
        self._wanted = {"labels": None, "scores": None}, {"labels": None, **dict.fromkeys(flags, 0), "area": math.nan}
        true = dict.fromkeys(("labels", *flags), NUMBER) | {"area": AREA}
        parts = Parts(
            preds=Part("append", columns=_BOX | {"labels": NUMBER, "scores": NUMBER}, settle=as_records),
            target=Part("append", columns=_BOX | true, settle=as_records),
        )
        super().__init__(options, parts)

    def add(self, workspace: Workspace[ArrayT], counts: ArrayT, *batch: object) -> Mapping[str, Rows[ArrayT]]:
        preds, target = read_images(workspace, batch, self._formats, self._wanted)
        return {"preds": kept(workspace.xp, preds), "target": kept(workspace.xp, target)}

    def check(self, state: Snapshot[HostArray]) -> None:
        for side, rows in state.rows.items():
            if "corners" in rows.columns:
                refuse_crossing(numpy_ops, rows.columns["corners"], box_namer(rows.starts, partial(by_arrival, side)))
        sides = state.rows["preds"], state.rows["target"]
        self._screen(*sides, ("box", "boxes"))
        check_angle_units(sides, self._formats)
        check_scales(*sides)

    def shapes(self, workspace: HostWorkspace, rows: Mapping[str, Rows[HostArray]], across_classes: bool) -> Shapes:
        return box_shapes(workspace, rows["preds"], rows["target"], self.options.protocol, across_classes)


def box_shapes(
    host: HostWorkspace, preds: Rows[HostArray], target: Rows[HostArray], protocol: str, across_classes: bool
) -> Shapes:
    if not is_rotated(preds, target):
        return UprightBoxes(preds, target, protocol)
    return known_overlaps(record_overlaps(host, preds, target, across_classes), preds, target, protocol)


def _plainly_sound(preds: Rows[HostArray], label_limit: int) -> bool:
    """Predictions are many, and a few reductions mostly spare them the screening."""
    labels, total = preds.columns["labels"], preds.columns["boxes"].sum() + preds.columns["scores"].sum()
    in_range = labels.min(initial=0) >= 0 and labels.max(initial=0) < label_limit
    return bool(math.isfinite(total) and in_range and (labels.astype(np.int32) == labels).all())


def _labels_seen(*sides: HostArray) -> HostArray:
    labels = np.unique(np.concatenate([side.astype(np.int32) for side in sides])).astype(np.int64)
    if len(labels) > MAX_BOX_CLASSES:
        raise ValueError(f"There are {len(labels):,} different labels; the limit is {MAX_BOX_CLASSES:,} classes.")
    return labels

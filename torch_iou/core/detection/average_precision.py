"""`BoxMAP`: recording a batch, and handing the records to the sweep and the diagnosis."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ...kernels import numpy_ops
from ...kernels.api import ArrayOps
from ...kernels.arrays import ArrayT, HostArray, Rows
from ...kernels.box_spec import BOX_ROWS, XYWH, XYXY, Boxes
from ...kernels.geometry import corners
from ...kernels.portable.screening import screen_boxes
from ..checks import as_list
from ..limits import MAX_BOX_CLASSES, MAX_BOX_LABEL
from ..parts import PRESENT, Column, Part, Parts, Snapshot
from ..reports import BoxDiagnosis, BoxMAPReport
from ..reports.base import names_or_numbers
from ..reports.box_map import AT_BEST
from ..scoring import Scorer
from ..workspace import HostWorkspace, Workspace
from .curves import stat_names, summarise
from .diagnosis import diagnose
from .inputs import read_images
from .messages import check_boxes
from .options import BoxMAPOptions
from .protocols import PROTOCOLS
from .scenes import Scene, Shapes, UprightBoxes

_NUMBER, _XYWH = Column("float64"), Column("float64", (4,))
_AREA = Column("float64", fill=math.nan)  # NaN stands for width times height


class BoxMAPScorer(Scorer[BoxMAPOptions, BoxMAPReport]):
    by_class = ("ap", "best_f1")

    def __init__(self, options: BoxMAPOptions) -> None:
        self._formats, self._given_names = as_list(options.box_format), as_list(options.class_names)
        self._thresholds, self._caps = tuple(as_list(options.iou_thresholds)), tuple(as_list(options.max_detections))
        flags = ("iscrowd", "difficult") if PROTOCOLS[options.protocol].voc_matching else ("iscrowd",)
        self._wanted = {"labels": None, "scores": None}, {"labels": None, **dict.fromkeys(flags, 0), "area": math.nan}
        shared = {"boxes": _XYWH, "labels": _NUMBER}
        parts = Parts(
            preds=Part("append", columns=shared | {"scores": _NUMBER}),
            target=Part("append", columns=shared | dict.fromkeys(flags, _NUMBER) | {"area": _AREA}),
        )
        names = names_or_numbers(self._given_names, range(options.num_classes or 0))
        super().__init__(options, parts, (*stat_names(self._thresholds, self._caps), *AT_BEST), names)

    def add(self, workspace: Workspace[ArrayT], counts: ArrayT, *batch: object) -> Mapping[str, Rows[ArrayT]]:
        return records(workspace.xp, *read_images(workspace, batch, self._formats, self._wanted))

    def check(self, state: Snapshot[HostArray]) -> None:
        counts, label_limit = np.zeros(BOX_ROWS, np.int64), self.options.num_classes or MAX_BOX_LABEL
        with numpy_ops.quietly():
            for side, rows in state.rows.items():
                screen_boxes(numpy_ops, counts, Boxes(rows.starts, rows.columns, XYWH), label_limit, side == "target")
        check_boxes(counts, self.options.num_classes)

    def figure(self, workspace: Workspace[ArrayT], state: Snapshot[ArrayT], name: str) -> ArrayT:
        scene, only_ap = self.scene(state.rows), name not in (*AT_BEST, "best_f1")
        report = summarise(workspace.host.kernels, scene, self._thresholds, self._caps, only_ap=only_ap)
        return workspace.convert(getattr(report, name) if name in self.by_class else report.summary()[name])

    def describe(self, workspace: HostWorkspace, state: Snapshot[HostArray], sizes_known: bool = True) -> BoxMAPReport:
        """Without `sizes_known`, coordinates are not pixels, and the size ranges are undefined."""
        return summarise(workspace.kernels, self.scene(state.rows), self._thresholds, self._caps, sizes_known)

    def diagnose(
        self, workspace: HostWorkspace, state: Snapshot[HostArray], score_threshold: float, iou_threshold: float
    ) -> BoxDiagnosis:
        self.check(state)
        return diagnose(workspace.kernels, self.scene(state.rows), score_threshold, iou_threshold)

    def scene(self, rows: Mapping[str, Rows[HostArray]]) -> Scene:
        preds, target, count = rows["preds"], rows["target"], self.options.num_classes
        labels = np.arange(count) if count else _labels_seen(preds.columns["labels"], target.columns["labels"])
        names = names_or_numbers(self._given_names, labels.tolist())
        return Scene(preds, target, self.shapes(rows), self.options.protocol, labels, names)

    def shapes(self, rows: Mapping[str, Rows[HostArray]]) -> Shapes:
        return UprightBoxes(rows["preds"], rows["target"], self.options.protocol)


def records(xp: ArrayOps[ArrayT], preds: Boxes[ArrayT], target: Boxes[ArrayT]) -> dict[str, Rows[ArrayT]]:
    """Copies in float64, with boxes as xywh, and with no wait for their device."""
    with numpy_ops.quietly():
        return {"preds": _record(xp, preds), "target": _record(xp, target)}


def _record(xp: ArrayOps[ArrayT], side: Boxes[ArrayT]) -> Rows[ArrayT]:
    columns = {key: xp.float_copy(values.T if key == "boxes" else values) for key, values in side.columns.items()}
    boxes = columns["boxes"]  # [4, N]
    if side.box_format == XYXY:
        sizes = boxes[2:]
        sizes -= boxes[:2]
    elif side.box_format != XYWH:
        boxes[0], boxes[1], _, _ = corners(boxes[0], boxes[1], boxes[2], boxes[3], side.box_format)
    columns["boxes"] = boxes.T
    if side.padded:
        columns[PRESENT] = columns["labels"] != -1
    return Rows(side.starts, columns)


def _labels_seen(*sides: HostArray) -> HostArray:
    labels = np.unique(np.concatenate([side.astype(np.int32) for side in sides])).astype(np.int64)
    if len(labels) > MAX_BOX_CLASSES:
        raise ValueError(f"There are {len(labels):,} different labels; the limit is {MAX_BOX_CLASSES:,} classes.")
    return labels

"""Mistakes that mypy must catch. `make lint` checks this file, and fails on an ignore that is not needed."""

from typing import assert_type

import numpy as np
import torch

import torch_iou
from torch_iou import lightning
from torch_iou.core.workspace import HostWorkspace
from torch_iou.kernels import numpy_ops, torch_ops
from torch_iou.kernels.arrays import HostArray
from torch_iou.kernels.geometry import ratio


def of_users(boxes: torch.Tensor) -> None:
    metric = torch_iou.SegmentationMIoU(3, ignore_index=[254, 255], resize="nearest", headline="dice", sync=False)
    metric.update(boxes, [[0, 1]], mask=np.ones(2, bool))
    assert_type(metric.report(), torch_iou.SegmentationReport)
    assert_type(torch_iou.validate(torch.nn.Identity(), [], torch_iou.BoxMAP()), torch_iou.BoxMAPReport)
    assert_type(torch_iou.box_iou(boxes, [[0, 0, 1, 1]]), torch.Tensor)
    assert_type(lightning.BoxIoU(3, box_format=("xyxy", "xywh")).report(), torch_iou.BoxIoUReport)

    torch_iou.SegmentationMIoU()  # type: ignore[call-arg]
    torch_iou.SegmentationMIoU(3, resize="bicubic")  # type: ignore[arg-type]
    torch_iou.BoxMAP(score_threshold=0.5)  # type: ignore[call-arg]
    torch_iou.BoxMAP().update(boxes, boxes)  # type: ignore[arg-type]
    torch_iou.box_iou(boxes, boxes, box_format="yolo")  # type: ignore[call-overload]
    lightning.BoxIoU(box_fromat=3)  # type: ignore[call-arg]
    lightning.SegmentationMIoU(3, backend="cuda")  # type: ignore[arg-type]
    print(metric.report().mean_ap)  # type: ignore[attr-defined]


def of_ours(workspace: HostWorkspace, array: HostArray, tensor: torch.Tensor) -> None:
    workspace.kernels.count_pixelz(array)  # type: ignore[attr-defined]
    workspace.kernels.add_counts(array, array)  # type: ignore[call-arg]
    workspace.kernels.add_counts(tensor, array, 0)  # type: ignore[arg-type]
    workspace.xp.argmaxx(array)  # type: ignore[attr-defined]
    ratio(torch_ops, tensor, tensor)
    ratio(numpy_ops, tensor, tensor)  # type: ignore[misc]

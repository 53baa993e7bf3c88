"""Outlines of masks and rotated boxes, from tensors and from reports on files."""

import json

import numpy as np
import pytest
import torch

from torch_iou import score_boxes
from torch_iou.plot import plot_boxes, plot_instances

PHOTO = np.zeros((40, 60, 3), np.uint8)


def extents(ax):
    """Each ring's left, top, right and bottom, by outcome."""
    drawn = {each.get_label().split()[0]: each.get_paths() for each in ax.collections if each.get_label()[0] != "_"}
    return {name: [path.get_extents().extents.tolist() for path in paths if len(path)] for name, paths in drawn.items()}


def square(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


@pytest.mark.parametrize("zoom", [1, 2])
@pytest.mark.parametrize("polygons", [False, True])
def test_masks_are_matched_and_traced(polygons, zoom):
    masks = torch.zeros(4, 1, 40, 60)
    masks[0, :, :10, :20], masks[1, :, 30:, 50:], masks[2, :, 20:25, 20:25] = 0.9, 0.6, 0.9
    masks[0, :, 10:12, :20] = 0.4
    preds = {"masks": masks.requires_grad_(), "labels": [0] * 4, "scores": torch.tensor([0.9, 0.8, 0.1, 0.7])}
    true = torch.zeros(2, 40, 60, dtype=torch.uint8)
    true[0, :12, :20], true[1, 20:25, 20:25] = 255, 255
    true = [[square(0, 0, 20, 12)], [square(20, 20, 25, 25)]] if polygons else true
    photo = PHOTO.repeat(zoom, 0).repeat(zoom, 1)
    ax = plot_instances(photo, preds, {"masks": true, "labels": [0, 0]}, threshold=0.5, class_names=["cat"])
    wanted = {"right": [0, 0, 20, 10], "found": [0, 0, 20, 12], "extra": [50, 30, 60, 40], "missed": [20, 20, 25, 25]}
    assert extents(ax) == {name: [[zoom * value for value in box]] for name, box in wanted.items()}
    assert "cat 0.90 IoU 0.83" in [text.get_text() for text in ax.texts]
    with pytest.raises(ValueError, match=r"threshold=0\.5"):
        plot_instances(photo, preds, {"masks": true, "labels": [0, 0]})
    with pytest.raises(ValueError, match="use plot_instances"):
        plot_boxes(photo, preds, preds, box_format="xyxy")


def test_the_shapes_of_a_report_on_files(files):
    diamond = [20, 5, 35, 20, 20, 35, 5, 20]
    shape = {"image_id": 1, "category_id": 1, "segmentation": [diamond]}
    images, names = [{"id": 1, "file_name": "a.jpg", "width": 60, "height": 40}], [{"id": 1, "name": "kite"}]
    target = {"images": images, "categories": names, "annotations": [shape | {"id": 1}]}
    files({"t.json": json.dumps(target), "p.json": json.dumps([shape | {"score": 0.9}])})
    preds, true, _ = score_boxes("p.json", "t.json", iou_type="segm").boxes(0)
    assert list(extents(plot_instances(PHOTO, preds, true))) == ["found", "right"]
    preds, true, _ = score_boxes("p.json", "t.json", iou_type="obb").boxes(0)
    (path,) = plot_boxes(PHOTO, preds, true, box_format="xywh").collections[-1].get_paths()
    assert path.vertices[:4].ravel().tolist() == diamond

"""AP of instance masks and of rotated boxes, on the CPU."""

import contextlib
import io
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torchvision import ops

from torch_iou import BoxMAP, MaskMAP, score_boxes

from .boxes import epoch, in_batches, summarised
from .inputs import coco_inputs, detections, seeded
from .shapes import HEIGHT, WIDTH, ellipses
from .timing import FASTEST, Contender, Contest


def evaluated(library, truth, results, iou_type):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = library.COCO(truth) if isinstance(truth, str | dict) else truth
        evaluation = library.COCOeval(truth, truth.loadRes(results), iou_type)
        evaluation.evaluate()
    return summarised(evaluation)


def as_results(rows):
    return [{"image_id": int(row[0]), "category_id": int(row[6]), "score": row[5]} for row in rows.tolist()]


def dense_masks(images, preds_each=100, targets_each=15, goals=None):
    import hotcoco
    from torchmetrics.detection import MeanAveragePrecision

    preds, target = detections(images, preds_each, targets_each, size=400)
    dataset, rows = coco_inputs(preds, target, 80)
    sides = [[image | {"masks": ellipses(image["boxes"])} for image in side] for side in (preds, target)]
    batches, results = in_batches(*sides, 4), as_results(rows)
    for image in dataset["images"]:  # transposed masks have the same IoU, and are in the order that it reads quickest
        image.update(height=WIDTH, width=HEIGHT)

    def encoded():
        guessed, true = (
            [rle for image in side for rle in hotcoco.mask.encode(image["masks"].numpy().view(np.uint8).T)]
            for side in sides
        )
        for row, rle in zip(results + dataset["annotations"], guessed + true, strict=True):
            row["segmentation"] = rle
        return evaluated(hotcoco, dataset, results, "segm")

    def make_peer():
        return MeanAveragePrecision(iou_type="segm", backend="faster_coco_eval")

    peers = {"hotcoco": Contender(encoded), "torchmetrics": Contender(lambda: epoch(make_peer, batches)()["map"])}
    ours = Contender(epoch(lambda: MaskMAP(80), batches))
    return Contest(ours, peers, goals=goals or {"hotcoco": 2, "torchmetrics": 30}, tolerance=1e-3)


def from_json(images, with_boxes):
    """Polygons against compressed RLEs, as COCO's are."""
    import hotcoco
    import ultrafast_pycocotools
    from pycocotools import mask

    dataset, rows = coco_inputs(*detections(images), 80)
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = np.stack([np.cos(turns), np.sin(turns)], 1) / 2 + 0.5

    def rings(boxes):
        return (boxes[:, None, :2] + boxes[:, None, 2:] * circle).round(2).reshape(len(boxes), -1).tolist()

    true, results = dataset["annotations"], as_results(rows)
    for row, ring in zip(true, rings(np.array([row["bbox"] for row in true])), strict=True):
        row["segmentation"] = [ring]
    for row, box, rle in zip(results, rows[:, 1:5], mask.frPyObjects(rings(rows[:, 1:5]), 800, 800), strict=True):
        row["segmentation"] = rle | {"counts": rle["counts"].decode()}
        row |= {"bbox": box.round(2).tolist()} if with_boxes else {}
    folder = tempfile.TemporaryDirectory()
    paths = [f"{folder.name}/{name}.json" for name in ("target", "pred")]
    for path, document in zip(paths, (dataset, results), strict=True):
        Path(path).write_text(json.dumps(document))
    libraries = {"ultrafast-pycocotools": ultrafast_pycocotools, "hotcoco": hotcoco}
    return Contest(
        Contender(lambda keep=folder: score_boxes(paths[1], paths[0], iou_type="segm").mean_ap),
        {name: Contender(partial(evaluated, library, *paths, "segm")) for name, library in libraries.items()},
        goals={"ultrafast-pycocotools": 1},
        tolerance=1e-9,
    )


def rotated(images, goal):
    """hotcoco starts from results in memory, or from those that it has loaded."""
    import hotcoco

    preds, target = detections(images)
    dataset, rows = coco_inputs(preds, target, 80)
    results, generator = as_results(rows), seeded()
    for pair in zip(preds, target, strict=True):
        angle = 3 * torch.rand((), generator=generator)
        for image in pair:
            angles = angle + 0.1 * torch.rand(len(image["boxes"]), generator=generator)
            image["boxes"] = torch.column_stack([ops.box_convert(image["boxes"], "xyxy", "cxcywh"), angles])
    boxes = torch.cat([image["boxes"] for image in preds + target]).tolist()
    for row, box in zip(results + dataset["annotations"], boxes, strict=True):
        row["obb"] = box
    with contextlib.redirect_stdout(io.StringIO()):
        truth = hotcoco.COCO(dataset)
        found = truth.loadRes(results)

    def loaded():
        evaluation = hotcoco.COCOeval(truth, found, "obb")
        evaluation.evaluate()
        return summarised(evaluation)

    ours = Contender(epoch(lambda: BoxMAP(80, box_format="obb"), in_batches(preds, target)))
    peers = {"hotcoco": partial(evaluated, hotcoco, truth, results, "obb"), "hotcoco, already loaded": loaded}
    peers = {name: Contender(run) for name, run in peers.items()}
    return Contest(ours, peers, goals=dict.fromkeys(peers, goal), tolerance=1e-6)


CASES = {
    "MaskMAP, 16 images of 100x15 masks of 480x640": partial(dense_masks, 16),
    "MaskMAP, one image of 5x2 masks": partial(dense_masks, 1, 5, 2, {FASTEST: 1}),
    "mask AP from JSON, 100,000 RLEs": partial(from_json, 1000, False),
    "mask AP from JSON, the same with boxes": partial(from_json, 1000, True),
    "rotated AP, 100,000 detections": partial(rotated, 1000, 3),
}

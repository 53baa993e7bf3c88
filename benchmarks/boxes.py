"""Boxes on the CPU."""

import contextlib
import io
import json
from functools import partial

import torch
from torchvision import ops

from torch_iou import BoxIoU, BoxMAP, box_iou

from .inputs import boxes, coco_inputs, detections, seeded
from .timing import FASTEST, Contender, Contest

KINDS = {  # in torchvision, powerboxes and fastbbox
    "iou": ("box_iou", "iou_distance", "bbox_overlaps"),
    "giou": ("generalized_box_iou", "giou_distance", "generalized_iou"),
    "diou": ("distance_box_iou", "diou_distance", "distance_iou"),
    "ciou": ("complete_box_iou", "ciou_distance", "complete_iou"),
}


def overlaps(rows, columns, kind="iou", dtype=torch.float32, threads=None):
    import fastbbox
    import powerboxes

    generator, (in_torchvision, in_powerboxes, in_fastbbox) = seeded(), KINDS[kind]
    first, second = boxes(rows, generator).to(dtype), boxes(columns, generator).to(dtype)
    arrays = first.numpy(), second.numpy()
    peers = {"torchvision": Contender(partial(getattr(ops, in_torchvision), first, second))}
    for name in (in_powerboxes, f"parallel_{in_powerboxes}")[: 1 if threads else 2]:
        if hasattr(powerboxes, name) and kind == "iou":  # its other kinds disagree with torchvision's
            distance = partial(getattr(powerboxes, name), *arrays)
            peers["powerboxes, parallel" if "parallel" in name else "powerboxes"] = Contender(
                distance, lambda run=distance: 1 - run()
            )
    if dtype == torch.float32 and kind != "ciou":  # its CIoU disagrees with torchvision's
        peers["fastbbox"] = Contender(partial(getattr(fastbbox, in_fastbbox), *arrays))
    pairs = rows * columns
    least = 8 if min(rows, columns) >= 1000 and kind == "iou" and not threads else 2 if pairs >= 1e6 else 1
    goals = {FASTEST: least} if pairs >= 1e4 else {"torchvision": 10}
    return Contest(
        Contender(partial(box_iou, first, second, kind=kind)), peers, goals=goals, tolerance=1e-4, threads=threads
    )


def epoch(make_metric, batches):
    def run():
        metric = make_metric()
        for batch in batches:
            metric.update(*batch)
        return metric.compute()

    return run


def in_batches(preds, target, size=16):
    return [(preds[start : start + size], target[start : start + size]) for start in range(0, len(target), size)]


def padded(images):
    pad = torch.nn.utils.rnn.pad_sequence
    return {key: pad([image[key] for image in images], True, -1 if key == "labels" else 0) for key in images[0]}


def matching(batches, classes=80, pad=False, goal=10):
    """torchmetrics averages all pairs and matches none, so its answer cannot be compared."""
    from torchmetrics.detection import IntersectionOverUnion

    device = batches[0][0][0]["boxes"].device
    ours = [[padded(side) for side in batch] for batch in batches] if pad else batches
    return Contest(
        Contender(epoch(lambda: BoxIoU(classes, box_format="xyxy"), ours)),
        floors={"torchmetrics": epoch(lambda: IntersectionOverUnion().to(device), batches)},
        goals={"torchmetrics": goal},
    )


def aligned(count=100_000):
    preds, target = boxes(2 * count, seeded(), extent=50).split(count)
    floors = {"box_iou(aligned=True)": partial(box_iou, preds, target, aligned=True)}
    return Contest(
        Contender(epoch(lambda: BoxIoU(box_format="xyxy"), [(preds, target)])),
        floors=floors,
        goals=dict.fromkeys(floors, 1 / 4),
    )


def summarised(evaluation):
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[0]


def coco_peers(preds, target, classes):
    """Each starts from the form that it takes quickest, already in memory."""
    import hotcoco
    import ultrafast_pycocotools
    from vernier.instance import CocoDataset, Evaluator

    dataset, rows = coco_inputs(preds, target, classes)
    with contextlib.redirect_stdout(io.StringIO()):
        truths = {library: library.COCO(dataset) for library in (hotcoco, ultrafast_pycocotools)}
    parsed = CocoDataset.from_json(json.dumps(dataset).encode())

    def at_once(library):
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = library.COCOeval(truths[library], truths[library].loadRes(rows), "bbox")
            evaluation.evaluate()
        return summarised(evaluation)

    parts = [(dataset["images"][start : start + 16], [], []) for start in range(0, len(target), 16)]
    for annotation in dataset["annotations"]:
        parts[(annotation["image_id"] - 1) // 16][1].append(annotation)
    parts = [(images, true, rows[(rows[:, 0] - 1) // 16 == number]) for number, (images, true, _) in enumerate(parts)]

    def streaming():
        evaluation = hotcoco.StreamingEval(dataset["categories"])
        for part in parts:
            evaluation.update(*part)
        return summarised(evaluation.finalize())

    return {
        "hotcoco": partial(at_once, hotcoco),
        "hotcoco, streaming": streaming,
        "ultrafast-pycocotools": partial(at_once, ultrafast_pycocotools),
        "vernier": lambda: Evaluator().evaluate(parsed, rows, num_threads=torch.get_num_threads()).stats[0],
    }


def average_precision(images, classes=80, **scene):
    from torchmetrics.detection import MeanAveragePrecision

    preds, target = detections(images, classes=classes, **scene)
    batches = in_batches(preds, target)

    def make_peer():
        peer = MeanAveragePrecision(backend="faster_coco_eval")
        peer.warn_on_many_detections = False
        return peer

    runs = coco_peers(preds, target, classes) | {"torchmetrics": lambda: epoch(make_peer, batches)()["map"]}
    ours = Contender(epoch(lambda: BoxMAP(classes, box_format="xyxy"), batches))
    goals = {"hotcoco": 3.5, "hotcoco, streaming": 2, "vernier": 1, "ultrafast-pycocotools": 1, "torchmetrics": 30}
    peers = {name: Contender(run) for name, run in runs.items()}
    return Contest(ours, peers, goals=goals if images >= 500 else {"hotcoco": 2}, tolerance=1e-3)  # torchmetrics rounds


def ten_times_the_images():
    batches = in_batches(*detections(5000))
    runs = [epoch(lambda: BoxMAP(80, box_format="xyxy"), batches * times) for times in (10, 1)]
    return Contest(Contender(runs[0]), floors={"a tenth of them": runs[1]}, goals={"a tenth of them": 1 / 12})


DENSE = {"preds_each": 300, "targets_each": 150, "classes": 10, "size": 40}
CASES = {
    **{
        f"box_iou, {rows}x{columns}": partial(overlaps, rows, columns)
        for rows, columns in [
            (1, 1),
            (30, 8),
            (100, 100),
            (1000, 1000),
            (1200, 1100),
            (4000, 4000),
            (100_000, 10),
            (10, 100_000),
            (100_000, 1),
        ]
    },
    **{f"box_iou, 1000x1000, {kind}": partial(overlaps, 1000, 1000, kind) for kind in ("giou", "diou", "ciou")},
    "box_iou, 1000x1000, float64": partial(overlaps, 1000, 1000, dtype=torch.float64),
    "box_iou, 1000x1000, one thread": partial(overlaps, 1000, 1000, threads=1),
    "BoxIoU, 5000 images of 100 detections": lambda: matching(in_batches(*detections(5000))),
    "BoxIoU, the same, padded": lambda: matching(in_batches(*detections(5000)), pad=True),
    "BoxIoU, 1000 images, one at a time": lambda: matching(in_batches(*detections(1000), size=1), goal=4),
    "BoxIoU, 16 images of 2000 boxes, one class": lambda: matching(
        in_batches(*detections(16, 2000, 2000, 1, 40)), 1, goal=2
    ),
    "BoxIoU, 100,000 aligned pairs": aligned,
    "BoxMAP, 5000 images of 100 detections": partial(average_precision, 5000),
    "BoxMAP, 500 dense images": partial(average_precision, 500, **DENSE),
    "BoxMAP, 100 images": partial(average_precision, 100),
    "BoxMAP, 50,000 images": ten_times_the_images,
}

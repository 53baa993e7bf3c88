"""`diagnose`, VOC's protocols and drawing."""

import contextlib
import importlib.util
import io
import os
from functools import partial

import numpy as np

from torch_iou import BoxMAP

from .boxes import DENSE, epoch, in_batches
from .inputs import coco_inputs, detections
from .timing import Contender, Contest


def ultralytics_confusion(preds, target, classes):
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    from ultralytics.utils.metrics import ConfusionMatrix

    images = [
        (
            {"bboxes": guessed["boxes"], "cls": guessed["labels"], "conf": guessed["scores"]},
            {"bboxes": true["boxes"], "cls": true["labels"]},
        )
        for guessed, true in zip(preds, target, strict=True)
    ]

    def run():
        matrix = ConfusionMatrix(names=dict(enumerate(map(str, range(classes)))))
        for image in images:
            matrix.process_batch(*image, conf=0.25, iou_thres=0.5)
        return matrix.matrix.T

    return run


def confusion(images, classes=80, **scene):
    """Every contender holds the boxes already. The peers give only the matrix."""
    import hotcoco

    preds, target = detections(images, classes=classes, **scene)
    metric, (dataset, rows) = BoxMAP(classes, box_format="xyxy"), coco_inputs(preds, target, classes)
    metric.update(preds, target)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = hotcoco.COCO(dataset)
        loaded = hotcoco.COCOeval(truth, truth.loadRes(rows), "bbox")
    peers = {
        "hotcoco": Contender(lambda: loaded.confusion_matrix(0.5, 1000, 0.25)["matrix"].astype(np.int64)),
    }
    goals = {"compute": 1, "hotcoco": 1}
    if importlib.util.find_spec("ultralytics"):  # install it with --no-deps, or it brings a second OpenCV
        peers["Ultralytics"], goals["Ultralytics"] = Contender(ultralytics_confusion(preds, target, classes)), 20

    def run():
        found = metric.diagnose()
        return found.errors, found.images, found.confusion

    return Contest(
        Contender(run, lambda: run()[-1]),
        peers,
        floors={"compute": metric.compute},
        goals=goals,
    )


def voc(protocol):
    batches = in_batches(*detections(2000))
    ours, coco = (epoch(partial(BoxMAP, 80, box_format="xyxy", protocol=name), batches) for name in (protocol, "coco"))
    return Contest(Contender(ours), floors={"COCO's protocol": coco}, goals={"COCO's protocol": 1})


def drawing(count=1500):
    import matplotlib.pyplot as plt

    from torch_iou.plot import plot_boxes

    plt.switch_backend("agg")
    (preds,), (target,) = detections(1, count, 2 * count, classes=10, size=40)
    target, photo = {key: values[:count] for key, values in target.items()}, np.zeros((650, 650, 3), np.uint8)

    def run():
        figure = plot_boxes(photo, preds, target, box_format="xyxy", score_threshold=0).figure
        figure.savefig(io.BytesIO(), format="png")
        plt.close(figure)
        return 0

    return Contest(Contender(run), most_seconds=1.2)


CASES = {
    "diagnose, 1000 images of 100 detections": partial(confusion, 1000),
    "diagnose, 200 dense images": partial(confusion, 200, **DENSE),
    "BoxMAP, voc07, 2000 images": partial(voc, "voc07"),
    "BoxMAP, voc12, the same": partial(voc, "voc12"),
    "plot_boxes, 3000 boxes": drawing,
}

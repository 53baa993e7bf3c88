"""`compare`, and several models in one command."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from torch_iou import BoxMAP, SegmentationMIoU, compare, score_masks
from torch_iou.files.masks.scoring import score_mask_models
from torch_iou.files.report import Model

from .inputs import detections
from .timing import Contender, Contest

IMAGES, RESAMPLES = 5000, 1000


def pixel_report(classes):
    """Each image has about ten of the classes."""
    rng = np.random.default_rng(0)
    target = rng.integers(classes, size=(IMAGES, 10, 1)).repeat(40, 2)
    metric = SegmentationMIoU(classes, per_image=True)
    metric.update(np.where(rng.random(target.shape) < 0.3, np.roll(target, 1, 1), target), target)
    return metric.report()


def segmentation(headline):
    report = pixel_report(150)
    return Contest(Contender(lambda: compare(report, headline=headline).intervals), most_seconds=1)


def beside_scipy():
    """It sums the same counts over the same draws, and gives no intervals by class."""
    from scipy.stats import bootstrap

    report = pixel_report(150)
    right, union = (
        report.per_image.right,
        report.per_image.support + report.per_image.predicted - report.per_image.right,
    )

    def mean_iou(rows):
        return np.nanmean(right[rows].sum(0) / union[rows].sum(0))

    def peer():
        options = {"n_resamples": RESAMPLES, "method": "percentile", "rng": np.random.default_rng(0)}
        return bootstrap([np.arange(IMAGES)], mean_iou, **options).confidence_interval

    ours = Contender(lambda: compare(report).intervals[0])
    return Contest(ours, {"scipy": Contender(peer)}, goals={"scipy": 1}, tolerance=1e-9)


def average_precision(**scene):
    metric = BoxMAP(box_format="xyxy")
    metric.update(*detections(IMAGES, **scene))
    report = metric.report()
    return Contest(Contender(lambda: compare(report).intervals), most_seconds=10)


def mask_folders(models=4, images=60):
    folder, rng = tempfile.TemporaryDirectory(), np.random.default_rng(0)
    target, *preds = paths = [Path(folder.name, str(side)) for side in range(models + 1)]
    for path in paths:
        path.mkdir()
        for image in range(images):
            Image.fromarray(rng.integers(19, size=(16, 32), dtype=np.uint8)).resize((2048, 1024), 0).save(
                path / f"{image}.png", compress_level=1
            )

    def together(keep=folder):
        return [report.mean_iou for report in score_mask_models(list(map(Model, preds)), target, num_classes=19)]

    apart = Contender(lambda: [score_masks(path, target, num_classes=19).mean_iou for path in preds])
    return Contest(Contender(together), {"one by one": apart}, goals={"one by one": 1.1}, in_process=False)


CASES = {
    "1000 resamples of 5000 images, 150 classes": partial(segmentation, "mean_iou"),
    "the same, beside scipy": beside_scipy,
    "the same, by image": partial(segmentation, "per_image/mean_class_iou"),
    "1000 resamples of AP, 5000 images of 100 detections": average_precision,
    "the same, with 60 targets an image, of one class": partial(average_precision, targets_each=60, classes=1),
    "four models' folders of 60 masks": mask_folders,
}

"""Slow, plain answers that share no code with the package."""

import contextlib
import io

import numpy as np


def confusion(preds, target, num_classes, ignored=(), mask=None):
    """[C, C + 1], by scikit-learn. The last column holds predictions of no class."""
    from sklearn.metrics import confusion_matrix

    preds, target = (np.asarray(side.double() if hasattr(side, "double") else side).ravel() for side in (preds, target))
    counted = ~np.isin(target, ignored) & (True if mask is None else np.asarray(mask).ravel())
    if not counted.any():
        return np.zeros((num_classes, num_classes + 1), int)
    preds = np.where(np.isin(preds, ignored), num_classes, preds)
    return confusion_matrix(target[counted], preds[counted], labels=range(num_classes + 1))[:-1]


def counts_of(report):
    return np.column_stack([report.confusion, report.unassigned])


def _overlap(a, b, crowd=False):
    shared = max(0, min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0]))
    shared *= max(0, min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1]))
    return shared and shared / (a[2] * a[3] if crowd else a[2] * a[3] + b[2] * b[3] - shared)


def matched(preds, target, thresholds=(0.5, 0.75), score_threshold=0.25, class_agnostic=False, only=None):
    """The figures of `BoxIoU` for xywh boxes, for all classes or `only` one."""
    target_ious, pred_rows = [], []
    for predicted, true in zip(preds, target, strict=True):
        guesses = zip(*(predicted[key].tolist() for key in ("boxes", "labels", "scores")), strict=True)
        guesses = [(box, label) for box, label, score in guesses if score >= score_threshold]
        truths = list(zip(*(true[key].tolist() for key in ("boxes", "labels", "iscrowd")), strict=True))
        pairs, in_crowd = [], [0] * len(guesses)
        for t, (true_box, true_label, crowd) in enumerate(truths):
            for p, (box, label) in enumerate(guesses):
                overlap = _overlap(box, true_box, crowd) if class_agnostic or label == true_label else 0
                if crowd:
                    in_crowd[p] = max(in_crowd[p], overlap)
                elif overlap:
                    pairs.append((-overlap, t, p))
        of_target, of_pred = {}, {}
        for negated, t, p in sorted(pairs):
            if t not in of_target and p not in of_pred:
                of_target[t] = of_pred[p] = -negated
        target_ious += [of_target.get(t, 0) for t, row in enumerate(truths) if not row[2] and only in (None, row[1])]
        pred_rows += [(of_pred.get(p, 0), in_crowd[p]) for p, row in enumerate(guesses) if only in (None, row[1])]

    def mean(values):
        return np.mean(values) if values else np.nan

    return {
        "mean_iou": mean(target_ious),
        "matched_iou": mean([iou for iou in target_ious if iou >= thresholds[0]]),
        "recall": [mean([iou >= t for iou in target_ious]) for t in thresholds],
        "precision": [mean([iou >= t for iou, crowd in pred_rows if iou >= t or crowd < t]) for t in thresholds],
        "num_targets": len(target_ious),
        "num_preds": len(pred_rows),
    }


def coco_documents(preds, target, num_classes):
    """A COCO data set and its results, for xywh boxes."""

    def rows(images, **keys):
        return [
            {"image_id": index + 1} | {name: image[key][row].tolist() for name, key in keys.items() if key in image}
            for index, image in enumerate(images)
            for row in range(len(image["boxes"]))
        ]

    truths = rows(target, bbox="boxes", category_id="labels", iscrowd="iscrowd", area="area")
    for number, row in enumerate(truths, 1):
        row.update(id=number, iscrowd=int(row.get("iscrowd", 0)), area=row.get("area", row["bbox"][2] * row["bbox"][3]))
    dataset = {
        "info": {},
        "images": [
            {"id": n, "file_name": f"{n:04}.jpg", "width": 640, "height": 480} for n in range(1, len(target) + 1)
        ],
        "categories": [{"id": label, "name": f"class{label}"} for label in range(num_classes)],
        "annotations": truths,
    }
    return dataset, rows(preds, bbox="boxes", category_id="labels", score="scores")


def coco_scores(preds, target, num_classes, caps=(1, 10, 100), thresholds=None):
    """The 12 numbers and each class's AP, by pycocotools, with NaN for its -1."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset, results = coco_documents(preds, target, num_classes)
        truth.createIndex()
        run = COCOeval(truth, truth.loadRes(results), "bbox")
        run.params.maxDets = list(caps)
        if thresholds:
            run.params.iouThrs = np.array(thresholds)
        run.evaluate()
        run.accumulate()
        run.summarize()
    ap = run.eval["precision"][:, :, :, 0, -1].mean((0, 1))
    stats = np.array([ap[ap >= 0].mean(), *run.stats[1:]])  # its first number insists on a cap of 100
    return np.where(stats < 0, np.nan, stats), np.where(ap < 0, np.nan, ap)


def image_counts(preds, target, sets, classes):
    """[3, N, len(sets)]: right, true and predicted pixels of each set of classes. Other targets are ignored."""
    found = np.zeros((3, len(target), len(sets)), int)
    for row, (guessed, true) in enumerate(zip(map(np.asarray, preds), map(np.asarray, target), strict=True)):
        for column, members in enumerate(sets):
            own, given = np.isin(true, members), np.isin(guessed, members) & np.isin(true, range(classes))
            found[:, row, column] = (own & given).sum(), own.sum(), given.sum()
    return found


def boundary_iou(preds, target, classes, width):
    """By eroding each class on its own."""
    from scipy.ndimage import minimum_filter

    shared, either = np.zeros((2, classes))
    for guessed, true in zip(map(np.asarray, preds), map(np.asarray, target), strict=True):
        side = 2 * (width if width >= 1 else max(1, round(width * np.hypot(*true.shape)))) + 1
        guessed = np.where(np.isin(true, range(classes)), guessed, -1)
        for label in range(classes):
            a, b = ((each == label) & ~minimum_filter(each == label, side, mode="constant") for each in (guessed, true))
            shared[label] += (a & b).sum()
            either[label] += (a | b).sum()
    return shared / np.where(either, either, np.nan)

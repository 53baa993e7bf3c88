"""VOC's AP and the diagnosis, one box at a time. Images are dicts of xywh tensors."""

from collections import Counter

import numpy as np


def overlap(box, other, crowd=False, pixel=0):
    (x, y, w, h), (u, v, p, q) = ([*each[:2], each[2] + pixel, each[3] + pixel] for each in (box, other))
    shared = max(0, min(x + w, u + p) - max(x, u)) * max(0, min(y + h, v + q) - max(y, v))
    return shared and shared / (w * h if crowd else w * h + p * q - shared)


def boxes_of(image):
    columns = {key: values.tolist() for key, values in image.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def voc_ap(preds, target, label, threshold, eleven_points):
    truths = [[box for box in boxes_of(image) if box["labels"] == label] for image in target]
    total = sum(not (box["difficult"] or box["iscrowd"]) for image in truths for box in image)
    found = [(number, box) for number, image in enumerate(preds) for box in boxes_of(image) if box["labels"] == label]
    hits = []
    for number, box in sorted(found, key=lambda each: -each[1]["scores"]):
        overlaps = [overlap(box["boxes"], true["boxes"], pixel=1) for true in truths[number]]
        if max(overlaps, default=0) <= threshold:
            hits.append(False)
        elif not ((best := truths[number][np.argmax(overlaps)])["difficult"] or best["iscrowd"]):
            hits.append("taken" not in best)
            best["taken"] = True
    if not total:
        return np.nan
    recall, precision = np.cumsum(hits) / total, np.cumsum(hits) / np.arange(1, len(hits) + 1)
    if eleven_points:
        return np.mean([precision[recall >= point].max(initial=0) for point in np.arange(0, 1.1, 0.1)])
    return sum(precision[place:].max() / total for place in np.flatnonzero(hits))


def diagnose_image(pred, true, score_threshold, threshold, voc):
    """The (side, box, partner, outcome) of each box, and the (true, predicted) classes of the confusion matrix."""
    guesses, truths = boxes_of(pred), boxes_of(true)
    ignored = [box["iscrowd"] or (voc and box["difficult"]) for box in truths]
    turns = sorted(range(len(guesses)), key=lambda p: -guesses[p]["scores"])
    turns = [p for p in turns if guesses[p]["scores"] >= score_threshold]
    ious = [[overlap(a["boxes"], b["boxes"], b["iscrowd"] and not voc, int(voc)) for b in truths] for a in guesses]

    def enough(p, t):
        return ious[p][t] > threshold if voc else ious[p][t] >= threshold

    def alike(p, t):
        return guesses[p]["labels"] == truths[t]["labels"]

    def best(p, among):
        return max(among, key=lambda t: (ious[p][t], alike(p, t), -t if voc else t), default=None)

    verdicts, of_target, real = {}, {}, [t for t in range(len(truths)) if not ignored[t]]
    for p in turns:
        offers = [t for t in range(len(truths)) if alike(p, t) and enough(p, t)]
        offers = [t for t in ([best(p, offers)] if voc and offers else offers) if t not in of_target]
        if (t := best(p, [t for t in offers if not ignored[t]] or offers)) is not None:
            verdicts[p] = t, "ignored" if ignored[t] else "right"
            of_target |= {} if ignored[t] else {t: (p, "right")}
    for p in (p for p in turns if p not in verdicts):
        own, other = (best(p, [t for t in real if alike(p, t) == same and ious[p][t] >= 0.1]) for same in (True, False))
        if own is not None and not enough(p, own):
            verdicts[p] = own, "location"
        elif other is not None and enough(p, other):
            verdicts[p] = other, "class"
        elif own is not None:
            verdicts[p] = own, "duplicate"
        else:
            verdicts[p] = (other, "both") if other is not None and ious[p][other] > 0.1 else (-1, "background")
        if verdicts[p][1] in ("location", "class"):
            of_target.setdefault(verdicts[p][0], (p, verdicts[p][1]))
    rows = [("pred", p, *verdicts[p]) for p in sorted(turns)]
    rows += [("target", t, *of_target.get(t, (-1, "ignored" if ignored[t] else "missed"))) for t in range(len(truths))]

    cells, free = Counter(), set(real)
    for p in (p for p in turns if verdicts[p][1] != "ignored"):
        free.discard(t := best(p, [t for t in free if enough(p, t)]))
        cells[-1 if t is None else truths[t]["labels"], guesses[p]["labels"]] += 1
    cells.update((truths[t]["labels"], -1) for t in free)
    return rows, cells

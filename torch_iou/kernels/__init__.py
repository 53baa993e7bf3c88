"""The arithmetic. Each backend module offers the same functions:

    count_pixels(counts, preds, target, mask, tables, reading)
    box_overlaps(boxes1, boxes2, request) -> overlaps
    match_boxes(counts, preds, target, rules)
    sweep_detections(detections, targets, rules) -> curves      (host backends only)

`layout` describes their arguments. `portable` is the readable reference, shared by numpy and torch.
"""

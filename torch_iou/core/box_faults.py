"""Messages for the bad values that the box metrics counted."""

from __future__ import annotations

from ..kernels import layout
from ..kernels.layout import Array
from .faults import BadValues, counted


def check_boxes(counts: Array, num_classes: int | None) -> None:
    if not counts[: layout.EXTREMES].any():
        return
    known = "Labels are whole numbers from 0." if num_classes is None else f"The classes are 0 to {num_classes - 1}."
    padding = "Check num_classes; only a padded batch may use -1, as padding."
    diverged = "Check whether the model has diverged."
    messages = {
        layout.BAD_TARGET_LABEL: f"target holds {{boxes}} with an unknown label ({{values}}). {known} {padding}",
        layout.BAD_PRED_LABEL: f"preds holds {{boxes}} with an unknown label ({{values}}). {known} {padding}",
        layout.BAD_TARGET_BOX: "target holds {boxes} with a non-finite coordinate ({values}). Check the annotations.",
        layout.BAD_PRED_BOX: "preds holds {boxes} with a non-finite coordinate ({values}). " + diverged,
        layout.INVERTED_TARGET: "target holds {boxes} inverted, with a negative size ({values}). Check box_format.",
        layout.BAD_SCORE: "preds holds {boxes} with a score of {values}. " + diverged,
    }
    found = {fault: total for fault in messages if (total := int(counts[layout.EXTREMES + fault]))}
    raise ValueError(
        " ".join(
            messages[fault].format(boxes=counted(total, "box", "boxes"), values=BadValues.read(counts, fault, total))
            for fault, total in found.items()
        )
    )

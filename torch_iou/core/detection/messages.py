"""Messages for the bad values that the box metrics counted."""

from __future__ import annotations

from ...kernels import bad_values
from ...kernels.arrays import HostArray
from ..messages import BadValues, counted


def check_boxes(counts: HostArray, num_classes: int | None, nouns: tuple[str, str] = ("box", "boxes")) -> None:
    if not counts[: bad_values.EXTREMES].any():
        return
    known = "Labels are whole numbers from 0." if num_classes is None else f"The classes are 0 to {num_classes - 1}."
    padding = "Check num_classes; only a padded batch may use -1, as padding."
    diverged = "Check whether the model has diverged."
    unknown = f"with an unknown label ({{}}). {known} {padding}"
    causes = {
        bad_values.BAD_TARGET_LABEL: ("target", unknown),
        bad_values.BAD_PRED_LABEL: ("preds", unknown),
        bad_values.BAD_TARGET_BOX: ("target", "with a non-finite coordinate ({}). Check the annotations."),
        bad_values.BAD_PRED_BOX: ("preds", "with a non-finite coordinate ({}). " + diverged),
        bad_values.INVERTED_TARGET: ("target", "inverted, with a negative size ({}). Check box_format."),
        bad_values.BAD_SCORE: ("preds", "with a score of {}. " + diverged),
    }
    raise ValueError(
        " ".join(
            f"{side} holds {counted(total, *nouns)} {cause.format(BadValues.read(counts, fault, total))}"
            for fault, (side, cause) in causes.items()
            if (total := int(counts[bad_values.EXTREMES + fault]))
        )
    )

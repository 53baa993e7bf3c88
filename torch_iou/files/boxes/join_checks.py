"""Refusing a join when another finds far more of the targets. No join is ever chosen this way."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from ..options import option
from .annotations import Annotations
from .class_join import JoinedClasses, join_classes
from .image_join import JoinedImages
from .metrics import count_found
from .rows import heads, relabelled

Finder: TypeAlias = Callable[[JoinedClasses | None], int]  # the targets found under a join of classes, or any class

_SAMPLE_IMAGES = 200
_SAMPLE_ROWS = 300  # of an image
_SAMPLE_PAIRS = 500_000


def finder(preds: Annotations, target: Annotations, images: JoinedImages) -> Finder:
    """Take a sample of the images that both sides have."""
    shared = np.flatnonzero((np.diff(preds.rows.starts) > 0) & (images.of_preds < len(target.images)))
    shared = shared[:: max(1, len(shared) // _SAMPLE_IMAGES)]
    sides = (preds.rows, shared), (target.rows, images.of_preds[shared])
    pairs = np.prod([np.minimum(np.diff(rows.starts)[chosen], _SAMPLE_ROWS) for rows, chosen in sides], 0)
    guessed, true = (heads(rows, chosen[pairs.cumsum() <= _SAMPLE_PAIRS], _SAMPLE_ROWS) for rows, chosen in sides)

    def found(classes: JoinedClasses | None) -> int:
        if classes is None:
            return count_found(guessed, true, True)
        return count_found(relabelled(guessed, classes.of_preds), relabelled(true, classes.of_target), False)

    return found


def far_more(found: int, than: int) -> bool:
    return found > max(2, 2 * than)


def check_offset(
    preds: Annotations,
    target: Annotations,
    joined: JoinedClasses,
    offset: int,
    stated: bool,
    found: Finder,
) -> None:
    """Refuse predicted ids that fit no class, or that look shifted by one unless their offset was `stated`."""
    if not any(isinstance(label, int) for label in preds.labels):
        return
    rivals = {}
    for other in {-offset} if stated else {offset - 1, offset + 1}:
        with suppress(ValueError):
            if other != offset and not (rival := join_classes(preds, target, other)).unlisted:
                rivals[other] = rival
    is_clean = not joined.outside and not joined.unlisted
    if stated and not joined.unlisted and (is_clean or all(rival.outside for rival in rivals.values())):
        return
    own = found(joined)
    counts = {other: found(rival) for other, rival in rivals.items()}
    best = max(counts, key=lambda other: (counts[other], not rivals[other].outside), default=offset)
    shift, keep = option("pred_class_offset", best), option("pred_class_offset", offset)
    if is_clean and far_more(counts.get(best, 0), own):
        raise ValueError(
            f"The class ids of {preds.source} look shifted by one: they find {own:,} targets as they are, and "
            f"{counts[best]:,} with {shift}. Pass that, or {keep} to keep them."
        )
    is_shifted = best != offset and (counts[best] > own or (counts[best] == own and not rivals[best].outside))
    naming = f"name the ids of each side with {option('classes')} and {option('pred_classes')}"
    if is_shifted:
        advice = f"If ids are shifted, pass {shift}; otherwise {naming}"
    elif joined.unlisted:
        advice = f"Check {option('pred_class_offset')}, or {naming}"
    else:
        advice = f"If the model has more classes than the target, pass {keep}; otherwise {naming}"
    whose = "those listed for the predictions" if joined.key == "name" else "the target's"
    preds.refuse_labels([*joined.outside, *joined.unlisted], f"the class id is outside {whose}. {advice}")

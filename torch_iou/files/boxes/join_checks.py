"""Refusing a join when another finds far more of the targets. No join is ever chosen this way."""

from __future__ import annotations

import operator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.workspace import HostWorkspace
from ..options import option
from .annotations import Annotations
from .class_join import JoinedClasses, join_classes
from .image_join import JoinedImages, rival_join
from .metrics import count_found
from .outlines import image_namer, with_boxes
from .rows import Column, Rows, heads, relabelled

_SAMPLE_IMAGES = 200
SAMPLE_ROWS = 300  # of an image
_SAMPLE_PAIRS = 500_000
_SAMPLE_MASKS = 2000  # one with no box is decoded, to find it
ENOUGH_TO_JUDGE = 10  # targets


class Sample(NamedTuple):
    """Some of the images that both sides have, to try joins on."""

    preds: Annotations
    target: Annotations
    pred_rows: Rows
    target_rows: Rows
    host: HostWorkspace  # for masks

    @classmethod
    def of(cls, host: HostWorkspace, preds: Annotations, target: Annotations, images: JoinedImages) -> Sample:
        shared = np.flatnonzero((np.diff(preds.rows.starts) > 0) & (images.of_preds < len(target.images)))
        shared = shared[:: max(1, len(shared) // _SAMPLE_IMAGES)]
        sides = (preds.rows, shared), (target.rows, images.of_preds[shared])
        pairs = np.prod([np.minimum(np.diff(rows.starts)[chosen], SAMPLE_ROWS) for rows, chosen in sides], 0)
        fits = pairs.cumsum() <= _SAMPLE_PAIRS
        if "masks" in preds.rows.columns:
            sizes = sum(np.minimum(rows.sizes[chosen], SAMPLE_ROWS) for rows, chosen in sides)
            fits &= np.cumsum(sizes) <= _SAMPLE_MASKS
        return cls(preds, target, _sampled(host, preds, shared[fits]), _sampled(host, target, sides[1][1][fits]), host)

    def found(self, classes: JoinedClasses | None = None) -> int:
        """The targets that are found under a join of the classes, or by any class."""
        if classes is None:
            return count_found(self.pred_rows, self.target_rows, True)
        return count_found(
            relabelled(self.pred_rows, classes.of_preds), relabelled(self.target_rows, classes.of_target), False
        )

    def rival(self, names: dict[int, str], offset: int) -> JoinedClasses | None:
        """The join with other names or another offset for the predicted ids, if that gives each a class."""
        with suppress(ValueError):
            joined = join_classes(replace(self.preds, names=names), self.target, offset)
            return None if joined.unlisted else joined
        return None


def _sampled(host: HostWorkspace, side: Annotations, images: Column) -> Rows:
    name = image_namer([side.images[image] for image in images], side.source)
    return with_boxes(host, heads(side.rows, images, SAMPLE_ROWS), name)


def _far_more(found: int, than: int) -> bool:
    return found > max(2, 2 * than)


def check_image_key(sample: Sample, images: JoinedImages) -> None:
    """Refuse image ids that are more likely file stems."""
    preds, target = sample.preds, sample.target
    if rival := rival_join(preds, target, images):
        by_id, by_stem = sample.found(), Sample.of(sample.host, preds, target, rival).found()
        if _far_more(by_stem, by_id):
            raise ValueError(
                f"The image ids of {preds.source} look like file stems: they find {by_id:,} targets as the ids of "
                f"{target.source}, and {by_stem:,} with {option('image_key', 'name')}. Pass that, or "
                f"{option('image_key', 'id')}."
            )


def check_shared_names(sample: Sample, joined: JoinedClasses) -> None:
    """Refuse `classes` as the names of predicted ids that are more likely a COCO target's own."""
    plain = sample.rival({}, 0) if sample.target.format == "coco" and joined.key == "name" else None
    if plain and plain.key == "id" and not plain.outside:
        by_id, by_name = sample.found(plain), sample.found(joined)
        if _far_more(by_id, by_name) or (joined.unlisted and by_id > by_name):
            raise ValueError(
                f"The class ids of {sample.preds.source} look like those of {sample.target.source}, not those of "
                f"{option('classes')}. Leave that out, or pass {option('pred_class_offset', 0)} to keep it."
            )


def check_class_ids(sample: Sample, joined: JoinedClasses, offset: int, stated: bool) -> None:
    """Refuse predicted ids that fit no class, and unless their offset was `stated`, those that look misnumbered."""
    preds, is_clean = sample.preds, not joined.outside and not joined.unlisted
    if not any(isinstance(label, int) for label in preds.labels) or (stated and is_clean):
        return
    others = {-offset} - {offset} if stated else {offset - 1, offset + 1}
    rivals = {other: rival for other in others if (rival := sample.rival(preds.names, other))}
    own, counts = sample.found(joined), {other: sample.found(rival) for other, rival in rivals.items()}
    best = max(counts, key=lambda other: (counts[other], not rivals[other].outside), default=offset)
    shift, keep = option("pred_class_offset", best), option("pred_class_offset", offset)
    if joined.key == "id":
        _check_positions(sample, max([own, *counts.values()]), is_clean)
    is_shifted = best != offset and (
        _far_more(counts[best], own)
        if is_clean
        else counts[best] > own or (counts[best] == own and not rivals[best].outside)
    )
    naming = f"name the ids of each side with {option('classes')} and {option('pred_classes')}"
    most, targets = counts[best] if is_shifted else own, sample.target_rows.starts[-1]
    if not stated and len(preds.labels) > 1 and 2 * most < targets:
        located = sample.found()
        if located >= max(ENOUGH_TO_JUDGE, 2 * most if is_shifted else max(4 * most, targets / 2)):
            raise ValueError(
                f"The boxes of {preds.source} find {located:,} targets, but only {own:,} with the right class. If "
                f"the classes are in another order, {naming}; otherwise pass {keep}."
            )
    if is_clean:
        if is_shifted:
            raise ValueError(
                f"The class ids of {preds.source} look shifted by one: they find {own:,} targets as they are, and "
                f"{most:,} with {shift}. Pass that, or {keep} to keep them."
            )
        return
    if is_shifted:
        advice = f"If ids are shifted, pass {shift}; otherwise {naming}"
    elif joined.unlisted:
        advice = f"Check {option('pred_class_offset')}, or {naming}"
    elif stated:
        return
    else:
        advice = f"If the model has more classes than the target, pass {keep}; otherwise {naming}"
    whose = "those listed for the predictions" if joined.key == "name" else "the target's"
    preds.refuse_labels([*joined.outside, *joined.unlisted], f"the class id is outside {whose}. {advice}")


def _check_positions(sample: Sample, most_by_id: int, is_clean: bool) -> None:
    """Models count classes without the gaps that COCO's ids have, and then no offset is right."""
    names = sample.target.names
    if not names or max(names) - min(names) < len(names):
        return
    for offset in (0, -1):
        rival = sample.rival(dict(enumerate(names.values())), offset)
        if rival and (_far_more if is_clean else operator.gt)(sample.found(rival), most_by_id):
            shift = f", and {option('pred_class_offset', offset)}" if offset else ""
            raise ValueError(
                f"The class ids of {sample.preds.source} count the classes in turn, but those of "
                f"{sample.target.source} have gaps. Pass {option('pred_classes')} with the model's names{shift}."
            )

"""Refusing a join when another finds far more of the targets. No join is ever chosen this way."""

from __future__ import annotations

import operator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..options import TEXT_LAYOUTS, option
from .annotations import PIXEL_SIZED, Annotations
from .class_join import JoinedClasses, join_classes
from .image_join import JoinedImages, rival_join
from .metrics import count_found
from .outlines import image_namer, with_boxes
from .rows import Column, Rows, between, heads, relabelled

_SAMPLE_IMAGES = 200
_SAMPLE_ROWS = 300  # of an image
_SAMPLE_PAIRS = 500_000
_SAMPLE_MASKS = 2000  # one with no box is decoded, to find it
_ENOUGH_TO_JUDGE = 10  # targets
_FORMAT_IMAGES = 25
_CLOSE = 0.75  # an IoU that chance rarely reaches
# What each way to write a box is called, and the matrix that turns it into xywh.
_BOX_FORMATS = {
    "xywh": ("left, top, width, height", np.eye(4)),
    "xyxy": ("left, top, right, bottom", np.eye(4) - np.eye(4, k=2)),
    "cxcywh": ("centre x, centre y, width, height", np.eye(4) - np.eye(4, k=-2) / 2),
    "yxyx": ("top, left, bottom, right", (np.eye(4) - np.eye(4, k=2))[[1, 0, 3, 2]]),
}


class Sample(NamedTuple):
    """Some of the images that both sides have, to try joins on."""

    preds: Annotations
    target: Annotations
    pred_rows: Rows
    target_rows: Rows

    @classmethod
    def of(cls, preds: Annotations, target: Annotations, images: JoinedImages) -> Sample:
        shared = np.flatnonzero((np.diff(preds.rows.starts) > 0) & (images.of_preds < len(target.images)))
        shared = shared[:: max(1, len(shared) // _SAMPLE_IMAGES)]
        sides = (preds.rows, shared), (target.rows, images.of_preds[shared])
        pairs = np.prod([np.minimum(np.diff(rows.starts)[chosen], _SAMPLE_ROWS) for rows, chosen in sides], 0)
        fits = pairs.cumsum() <= _SAMPLE_PAIRS
        if "masks" in preds.rows.columns:
            sizes = sum(np.minimum(rows.sizes[chosen], _SAMPLE_ROWS) for rows, chosen in sides)
            fits &= np.cumsum(sizes) <= _SAMPLE_MASKS
        guessed, true = (_sampled(side, chosen[fits]) for side, (_, chosen) in zip((preds, target), sides, strict=True))
        return cls(preds, target, guessed, true)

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


def _sampled(side: Annotations, images: Column) -> Rows:
    name = image_namer([side.images[image] for image in images], side.source)
    return with_boxes(heads(side.rows, images, _SAMPLE_ROWS), name)


def _far_more(found: int, than: int) -> bool:
    return found > max(2, 2 * than)


def check_image_key(sample: Sample, images: JoinedImages) -> None:
    """Refuse image ids that are more likely file stems."""
    preds, target = sample.preds, sample.target
    if rival := rival_join(preds, target, images):
        by_id, by_stem = sample.found(), Sample.of(preds, target, rival).found()
        if _far_more(by_stem, by_id):
            raise ValueError(
                f"The image ids of {preds.source} look like file stems: they find {by_id:,} targets as the ids of "
                f"{target.source}, and {by_stem:,} with {option('image_key', 'name')}. Pass that, or "
                f"{option('image_key', 'id')}."
            )


def check_box_formats(sample: Sample) -> None:
    """Refuse a side whose numbers fit the other side's boxes only if they mean something else."""
    sides = sample.preds, sample.target
    rows = [between(each, 0, _FORMAT_IMAGES) for each in (sample.pred_rows, sample.target_rows)]
    boxes, targets = [each.columns["boxes"] for each in rows], rows[1].starts[-1]

    def found_with(side: int, changed: Column) -> int:
        preds, target = (
            Rows(each.starts, each.columns | {"boxes": changed}) if each is rows[side] else each for each in rows
        )
        return count_found(preds, target, True, _CLOSE)

    own, doubts = found_with(0, boxes[0]), []
    enough = max(_ENOUGH_TO_JUDGE, 4 * own, targets / 5)
    for side, (found, flag) in enumerate(zip(sides, ("pred_format", "target_format"), strict=True)):
        if (
            (boxes[side] % 1).any()
            and boxes[side].max() < PIXEL_SIZED < boxes[1 - side].max(initial=0) / 16
            and not own
        ):
            raise ValueError(
                f"The boxes of {found.source} look normalised to 0..1, but are read as pixels. Multiply them by the "
                "image's width and height."
            )
        if found.box_format and enough <= targets:
            read_as, matrix = _BOX_FORMATS[found.box_format]
            count, meant = max(
                (found_with(side, boxes[side] @ np.linalg.solve(matrix, other)), name)
                for name, (_, other) in _BOX_FORMATS.items()
            )
            if count >= enough:
                layout = found.format[:-4] + meant
                can_declare = found.format.endswith(("xyxy", "xywh")) and layout in TEXT_LAYOUTS
                doubts.append(
                    f"{count:,} would if those of {found.source} were ({_BOX_FORMATS[meant][0]}): if they are, "
                    + (f"pass {option(flag, layout)}." if can_declare else f"save them as ({read_as}).")
                )
    if doubts:  # both sides may have one, and changing the wrong side would make both wrong
        raise ValueError(f"Only {own:,} of {targets:,} sampled targets fit a box. {' Or '.join(doubts)}")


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
        if located >= max(_ENOUGH_TO_JUDGE, 2 * most if is_shifted else max(4 * most, targets / 2)):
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

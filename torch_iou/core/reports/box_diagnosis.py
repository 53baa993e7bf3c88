"""The result of `BoxMAP.diagnose`."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...kernels.arrays import Floats, HostArray, Integers
from ..limits import MAX_SEGMENTATION_CLASSES
from ..public import public
from .base import Frozen, Table
from .markup import Printable, Sheet

OUTCOMES = ("class", "location", "both", "duplicate", "background", "missed", "right", "ignored")
CLASS, LOCATION, BOTH, DUPLICATE, BACKGROUND, MISSED, RIGHT, IGNORED = range(len(OUTCOMES))
_CONFUSIONS_SHOWN = 10


class Verdicts(NamedTuple):
    """One side's boxes, by image."""

    images: HostArray  # [N]
    places: Integers  # among the boxes that its image was given
    classes: Integers
    scores: Floats
    partners: Integers  # a row of the other side, or -1
    overlaps: Floats  # with the partner, or NaN
    outcomes: HostArray  # positions in OUTCOMES


@public()
@dataclass(frozen=True, eq=False, repr=False)
class BoxDiagnosis(Printable, Frozen):
    """What became of every target, and of every prediction that reaches `score_threshold`."""

    score_threshold: float
    iou_threshold: float
    labels: Integers  # [C]: the label of each class
    class_names: tuple[str, ...]
    _image_names: HostArray  # [images]: numbers, or the names of files
    _preds: Verdicts
    _target: Verdicts
    _cells: Integers  # of the flat confusion matrix, each once for every count that it holds

    @cached_property
    def confusion(self) -> Integers:
        """[C + 1, C + 1], matched across classes. Rows are targets, and the background is last."""
        side = len(self.labels) + 1
        if side > MAX_SEGMENTATION_CLASSES + 1:
            raise ValueError(
                f"There are {side - 1:,} classes, and the limit of a confusion matrix is {MAX_SEGMENTATION_CLASSES:,}. "
                "Use confusions, which lists the cells that are not 0."
            )
        matrix = np.bincount(self._cells, minlength=side * side).reshape(side, side)
        matrix.flags.writeable = False
        return matrix

    @cached_property
    def confusions(self) -> Table:
        """Each pair of different classes in `confusion`, the most frequent first."""
        cells, counts = np.unique(self._cells, return_counts=True)
        true, predicted = np.divmod(cells, len(self.labels) + 1)
        rows = np.flatnonzero((true != predicted) & (np.maximum(true, predicted) < len(self.labels)))
        rows, names = rows[np.argsort(-counts[rows], kind="stable")], np.array(self.class_names, object)
        return Table.from_columns({"target": names[true[rows]], "pred": names[predicted[rows]], "count": counts[rows]})

    @property
    def errors(self) -> dict[str, int]:
        """TIDE's six kinds. A target that a class or location error aimed at is not also missed."""
        counts = np.bincount(self._preds.outcomes, minlength=len(OUTCOMES))
        counts[MISSED] = np.count_nonzero(self._target.outcomes == MISSED)
        return dict(zip(OUTCOMES[:RIGHT], counts.tolist(), strict=False))

    @cached_property
    def images(self) -> Table:
        """Each image's right and wrong predictions, and the targets that no right prediction found."""
        preds, target, count = self._preds, self._target, len(self._image_names)
        boxes = {
            "right": target.images[target.outcomes == RIGHT],
            "extra": preds.images[preds.outcomes < RIGHT],
            "missed": target.images[target.outcomes < RIGHT],
        }
        counts = {name: np.bincount(images, minlength=count) for name, images in boxes.items()}
        return Table.from_columns({"image": self._image_names} | counts)

    @cached_property
    def matches(self) -> Table:
        """A row for each box: an image's predictions, then its targets."""
        preds, target = (
            side._replace(partners=np.append(other.places, -1)[side.partners])
            for side, other in ((self._preds, self._target), (self._target, self._preds))
        )
        order = np.argsort(np.concatenate([preds.images, target.images]), kind="stable")
        both = Verdicts(*(np.concatenate(columns)[order] for columns in zip(preds, target, strict=True)))
        return Table.from_columns(
            {
                "image": self._image_names[both.images],
                "side": np.array(["pred", "target"], object).take(order >= len(preds.images)),
                "box": both.places,
                "class": np.array(self.class_names, object)[both.classes],
                "score": both.scores,
                "partner": both.partners,
                "iou": both.overlaps,
                "outcome": np.array(OUTCOMES, object)[both.outcomes],
            }
        )

    def matches_of(self, image: int) -> Table:
        """The rows of `matches` for one row of `images`."""
        image = range(len(self._image_names))[image]
        start, stop = sum(side.images.searchsorted([image, image + 1]) for side in (self._preds, self._target))  # type: ignore[misc]
        return self.matches.take(slice(start, stop))

    def shown_tables(self) -> list[Table]:
        """The counts of boxes and of errors, and the most frequent confusions if there are any."""
        totals = [(name, int(self.images[name].sum())) for name in ("right", "extra", "missed")]
        tables = [Table(("boxes", "count"), totals), Table(("error", "count"), self.errors.items())]
        return [*tables, self.confusions.take(slice(_CONFUSIONS_SHOWN))] if self.confusions else tables

    def __getstate__(self) -> dict[str, object]:
        """Plain values, so that a pickle names no inner class."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {side: tuple(state[side]) for side in ("_preds", "_target")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state | {side: Verdicts(*state[side]) for side in ("_preds", "_target")})

    def sheets(self, percent: bool = False) -> list[Sheet]:
        return [sheet for table in self.shown_tables() for sheet in table.sheets(percent)]

    def notes(self) -> list[str]:
        return [f"At IoU {self.iou_threshold:g}, for scores of {self.score_threshold:g} or more."]

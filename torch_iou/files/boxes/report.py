"""What `score_boxes` returns."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Raw

from ...core.checks import one_of
from ...core.detection import BoxIoUOptions, BoxMAPOptions
from ...core.public import public
from ...core.reports import BoxDiagnosis, BoxIoUReport, BoxMAPReport
from ...core.reports.base import Origin, Table
from ...kernels import arrays
from ...kernels.arrays import Floats, Integers, starts_of
from ..folders import Name
from ..options import WORST_BY, option
from ..report import FilesReport
from .annotations import Image, Size
from .data_set import DataSet
from .metrics import Scoring, diagnosed
from .outlines import shown_columns
from .rows import Column, Rows, between, objects


@public()
@dataclass(frozen=True, eq=False, repr=False)
class BoxFilesReport(FilesReport, BoxIoUReport):
    """A `BoxIoUReport`, with each image's own scores, a diagnosis, and AP if the predictions have scores."""

    _inner_types = (DataSet, arrays.Rows, Image, Name, Scoring, BoxIoUOptions, BoxMAPOptions)

    average_precision: BoxMAPReport | None
    mean_ap: float | None
    stats: Floats | None
    normalized: bool  # whether image sizes were unknown, so that boxes are shares of the image
    target_format: str
    pred_format: str
    image_key: str  # "name" or "id": what joined the two sides
    class_key: str
    _data: DataSet
    _scoring: Scoring
    _loaded: bool
    _listed: int | None  # images that the target lists. They come first
    iou_type: str = "bbox"

    @cached_property
    def diagnosis(self) -> BoxDiagnosis:
        """At `score_threshold` and the first of `iou_thresholds`, with images by name."""
        found = diagnosed(self._data.sides, self._scoring, self._loaded)
        return replace(found, _image_names=self.images["image"])

    def worst(self, count: int, by: str = "iou") -> list[int]:
        """Rows of `images`, the worst first: by mean IoU, or by the number of "extra" or of "missed" boxes.

        An image with predictions and no target has no IoU, and ranks as 0.
        """
        if one_of("by", by, WORST_BY) == "iou":
            scores, preds = self.images["mean_iou"], self.images["num_preds"]
            unlabelled = np.isnan(scores) * preds
            order = np.lexsort((-unlabelled, unlabelled > 0, np.nan_to_num(scores)))
            listed = ~np.isnan(scores) | (preds > 0)
        else:
            order, listed = np.argsort(-self.diagnosis.images[by], kind="stable"), self.diagnosis.images[by] > 0
        rows: list[int] = order[listed[order]][:count].tolist()
        return rows

    def worst_images(self, count: int, by: str = "iou") -> Table:
        return Table.from_columns(self.images.columns | self.diagnosis.images.columns).take(self.worst(count, by))

    def boxes(self, row: int) -> tuple[dict[str, Column], dict[str, Column], Size | None]:
        """The predicted and true xywh boxes of a row of `images`, and its width and height if they are known."""
        row = range(len(self._data.images))[row]
        preds, target = (shown_columns(between(side, row, row + 1)) for side in (self._data.preds, self._data.target))
        return preds, target, self._data.images[row].size

    def photo(self, row: int) -> str | None:
        """The path of that image's photo, if it was found."""
        return self._data.images[row].photo

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        return super().to_dict(prefix) | (self.average_precision.to_dict(prefix) if self.average_precision else {})

    def tables(self) -> list[Table]:
        return super().tables() + (self.average_precision.tables() if self.average_precision else [])

    def classes_with_boxes(self) -> Integers:
        curves = self.average_precision
        return np.union1d(super().classes_with_boxes(), curves.classes_with_boxes() if curves else []).astype(np.int64)

    def shown_tables(self) -> list[Table]:
        """AP leads, and the classes share one table."""
        curves, by_iou = self.average_precision, self.class_table()
        if not curves or not by_iou:
            return super().shown_tables()
        of_ap = ["class", "ap", *["ap50"] * (len(curves.iou_thresholds) > 1), "best_f1", "best_score_threshold"]
        columns = {name: values for name, values in curves.class_table().columns.items() if name in of_ap}
        columns |= {name: values for name, values in by_iou.columns.items() if name != "matched_iou"}
        return [curves.tables()[-1], Table.from_columns(columns).take(self.classes_with_boxes()), super().tables()[-1]]

    def notes(self) -> list[str]:
        flag = option("max_detections")
        cap_option = flag if flag.endswith("=") else f"{flag} "
        on_ap = self.average_precision.notes_on_ap(cap_option) if self.average_precision else []
        return [*self.remarks, *on_ap, *super().notes()]

    def origin(self) -> Origin:
        return Origin(self.images, self._listed, not self.normalized, {"iou_type": self.iou_type})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for side in (self._data.preds, self._data.target):  # earlier pickles hold their masks as unparsed JSON
            if "masks" in side.columns and "text" not in side.columns:
                masks = side.columns["masks"]
                side.columns["masks"] = objects([json.loads(bytes(m)) if isinstance(m, Raw) else m for m in masks])

    @staticmethod
    def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
        state, curves = dict(state), state["average_precision"]
        preds, target = (
            Rows(
                starts_of([len(image["boxes"]) for image in side]),
                {key: np.concatenate([image[key] for image in side]) for key in side[0]},
            )
            for side in zip(*state.pop("_scenes"), strict=True)
        )
        sizes = zip(state["images"]["image"], state.pop("_sizes"), strict=True)
        images = [Image(Name((), name), size=size) for name, size in sizes]
        how = dict.fromkeys(("target_format", "pred_format", "image_key", "class_key"), "unknown to torch_iou 0.1.0")
        data = DataSet(preds, target, list(state["class_names"]), images, state["normalized"], how, [], [])
        matching = BoxIoUOptions(**{key: state[key] for key in ("iou_thresholds", "score_threshold", "class_agnostic")})
        scoring = Scoring(matching, BoxMAPOptions(max_detections=curves and curves.max_detections), "auto")
        return state | how | {"_inputs": None, "_data": data, "_scoring": scoring, "_loaded": False, "_listed": None}

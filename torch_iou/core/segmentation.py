"""Segmentation: options, counting a batch, and reading the counts."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..kernels.layout import BAD_PRED_LABEL, BAD_TARGET_LABEL, EXTREMES, Array, LabelTables, Reading
from ..kernels.portable.pixels import classify_pixels
from .arrays import HOST, HostArrays
from .backends import Backend
from .faults import BadValues, counted
from .labels import LabelRules
from .limits import MAX_SEGMENTATION_CLASSES
from .options import as_list, checked_names, one_of, real_number, whole_number
from .pixel_inputs import PixelOptions, check_mask, plan_batch
from .reports import SegmentationReport, divide, mean_of_defined
from .scorer import Scorer


class SegmentationScorer(Scorer):
    name = "SegmentationMIoU"

    def __init__(
        self,
        num_classes: int,
        *,
        ignore_index: Any = None,
        target_map: Any = None,
        pred_map: Any = None,
        unknown: str = "error",
        exclude: Any = (),
        class_names: Any = None,
        threshold: float | None = None,
        resize: str | None = None,
        align_corners: bool = False,
    ) -> None:
        self.num_classes = num_classes = whole_number("num_classes", num_classes, 1, MAX_SEGMENTATION_CLASSES)
        self.labels = labels = LabelRules.from_options(num_classes, ignore_index, target_map, pred_map, unknown)
        self.class_names = checked_names(class_names, num_classes)
        self.excluded = tuple(sorted({self._class_index(item) for item in as_list(exclude)}))
        if threshold is not None:
            threshold = real_number("threshold", threshold)
            if num_classes != 2 and not labels.pred_map:
                raise ValueError(
                    f"threshold separates two classes, background and foreground, but num_classes is {num_classes}."
                )
        if align_corners and resize != "bilinear":
            raise ValueError("align_corners only applies to resize='bilinear'.")
        one_of("resize", resize, (None, "bilinear", "nearest"))
        self._pixel_options = PixelOptions(
            num_classes, labels.moves_preds, bool(labels.target_map), threshold, resize, bool(align_corners)
        )
        self.size = EXTREMES + (num_classes + 2) ** 2
        self.options = {
            "num_classes": num_classes,
            "ignore_index": list(labels.ignored),
            "target_map": labels.target_map and [list(pair) for pair in labels.target_map.items()],
            "pred_map": labels.pred_map and [list(pair) for pair in labels.pred_map.items()],
            "unknown": unknown,
            "exclude": list(self.excluded),
            "class_names": self.class_names and list(self.class_names),
            "threshold": threshold,
            "resize": resize,
            "align_corners": bool(align_corners),
        }
        self._in_means = np.isin(np.arange(num_classes), self.excluded, invert=True)
        self._constants: dict[Any, tuple[LabelTables, Array]] = {}

    def _class_index(self, item: Any) -> int:
        if not isinstance(item, str):
            return whole_number("A class in exclude", item, 0, self.num_classes - 1)
        if item not in (self.class_names or ()):
            raise ValueError(f"exclude names {item!r}, which is not in class_names.")
        return (self.class_names or ()).index(item)

    def _copy_constants(self, arrays: HostArrays) -> tuple[LabelTables, Array]:
        preds, target = (side._replace(table=arrays.convert(side.table)) for side in self.labels.tables()[:2])
        tables = LabelTables(preds, target, self.num_classes)
        self._constants[arrays.device] = constants = tables, arrays.convert(self._in_means)
        arrays.settle()
        return constants

    def merge_batch(self, counts: Array, batch: Array, backend: Backend, arrays: HostArrays) -> Array:
        in_means = (self._constants.get(arrays.device) or self._copy_constants(arrays))[1]
        return backend.run("merge_pixel_batch", counts, batch, in_means)

    def add(
        self, counts: Array, backend: Backend, arrays: HostArrays, preds: Any, target: Any, mask: Any = None
    ) -> None:
        """Count a batch. Every image is checked before any is counted."""
        if _is_image_list(preds) or _is_image_list(target):
            batches = [self._prepare(arrays, *image) for image in _images(arrays, preds, target, mask)]
        else:
            batches = [self._prepare(arrays, preds, target, mask)]
        tables = (self._constants.get(arrays.device) or self._copy_constants(arrays))[0]
        for preds, target, mask, reading in batches:
            if 0 not in target.shape:
                backend.run("count_pixels", counts, preds, target, mask, tables, reading)

    def _prepare(self, arrays: HostArrays, preds: Any, target: Any, mask: Any) -> tuple[Array, Array, Array, Reading]:
        preds, target = arrays.convert(preds), arrays.convert(target)
        plan = plan_batch(self._pixel_options, preds.shape, preds.dtype, target.shape, target.dtype)
        if mask is not None:
            mask = arrays.convert(mask)
            check_mask(mask.shape, mask.dtype, target.shape)
            mask = mask.reshape(plan.target_shape)
        if preds.shape != plan.preds_shape:
            preds = preds.reshape(plan.preds_shape)
        if target.shape != plan.target_shape:
            target = target.reshape(plan.target_shape)
        return preds, target, mask, plan.reading

    def _matrix(self, counts: Array) -> Array:
        return counts[EXTREMES:].reshape(self.num_classes + 2, -1)

    def _margins(self, counts: Array, arrays: HostArrays = HOST) -> tuple[Array, Array, Array]:
        """Each class's pixels that are right, that are its own, and that are given to it."""
        rows = self._matrix(counts)[:-2]
        return rows.diagonal(), arrays.xp.row_sums(rows), rows.sum(0)[:-2]

    def headline(self, counts: Array, arrays: HostArrays) -> Array:
        """The mIoU, where the counts are and with no wait for them."""
        in_means = (self._constants.get(arrays.device) or self._copy_constants(arrays))[1]
        right, support, predicted = self._margins(counts, arrays)
        return mean_of_defined(arrays.xp, divide(arrays.xp, right, support + predicted - right), in_means)

    def classes_of(self, preds: Any, target: Any) -> tuple[Array, Array]:
        """For one image, the predicted and the true class of each target pixel, with -1 for none."""
        shape = np.shape(target)
        preds, target, _, reading = self._prepare(HOST, preds[None], target[None, None], None)
        codes = classify_pixels(HOST.xp, preds, target, self.labels.tables(), reading)
        codes[codes >= self.num_classes] = -1
        return codes[0].reshape(shape), codes[1].reshape(shape)

    def report(self, counts: Array) -> SegmentationReport:
        self.check(counts)
        matrix = self._matrix(counts)
        return SegmentationReport.from_counts(
            *self._margins(counts),
            confusion=matrix[:-2, :-2].copy(),
            unassigned=matrix[:-2, -2].copy(),
            ignored_pixels=int(matrix[-2].sum()),
            class_names=self.class_names,
            in_means=self._in_means,
        )

    def unknown_values(self, counts: Array) -> dict[str, BadValues]:
        """The unknown values of each side that has any."""
        matrix = self._matrix(counts)
        sides = (("target", BAD_TARGET_LABEL, matrix[-1]), ("preds", BAD_PRED_LABEL, matrix[:-2, -1]))
        return {side: BadValues.read(counts, fault, cells.sum()) for side, fault, cells in sides if counts[2 * fault]}

    def check(self, counts: Array) -> None:
        if unknown := self.unknown_values(counts):
            raise ValueError(" ".join(self._explain(side, values) for side, values in unknown.items()))

    def _explain(self, side: str, values: BadValues) -> str:
        map_name = "target_map" if side == "target" else "pred_map"
        last = self.num_classes - 1
        if values.has_nan:
            advice = "Check whether the model has diverged." if side == "preds" else "Replace NaN with an ignore_index."
        elif not values.are_whole and side == "target":
            advice = "Labels are whole numbers: resize masks with nearest-neighbour sampling, and do not scale them."
        elif not values.are_whole:
            advice = (
                "Labels are whole numbers. For one score a pixel, pass num_classes=2 and threshold=0.5 for "
                "probabilities or threshold=0 for logits; otherwise pass scores as [B, C, ...]."
            )
        elif self.options[map_name]:
            advice = f"{map_name} must list every stored value; send those that do not count to None."
        elif values.low == values.high:
            advice = f"The classes are 0 to {last}. If it marks unlabelled pixels, pass ignore_index={values}."
            if values.low == 255 and self.num_classes == 2:
                advice += f" If it is the foreground, pass {map_name}={{0: 0, 255: 1}}."
        else:
            advice = f"The classes are 0 to {last}. Check num_classes, or pass ignore_index or {map_name}."
        return f"{side} holds {counted(values.total, 'pixel')} of unknown value ({values}). {advice}"


def _is_image_list(batch: Any) -> bool:
    return isinstance(batch, list | tuple) and len(batch) > 0 and getattr(batch[0], "ndim", 0) > 0


def _images(arrays: HostArrays, preds: Any, target: Any, mask: Any) -> list[list[Array]]:
    """Each image as a batch of one."""
    sides = {"preds": preds, "target": target} | ({} if mask is None else {"mask": mask})
    if len({len(side) for side in sides.values()}) > 1:
        raise ValueError(
            "The numbers of images differ: " + ", ".join(f"{len(v)} in {k}" for k, v in sides.items()) + "."
        )
    masks = [None] * len(target) if mask is None else mask
    return [
        [None if part is None else arrays.convert(part)[None] for part in image]
        for image in zip(preds, target, masks, strict=True)
    ]

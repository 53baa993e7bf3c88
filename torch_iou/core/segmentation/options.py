"""The options of `SegmentationMIoU`."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Literal

from ..checks import ClassNames, as_list, checked_names, one_of, real_number, whole_number
from ..limits import MAX_SEGMENTATION_CLASSES
from ..options import Options
from .labels import LabelMap, LabelRules


@dataclass(frozen=True)
class SegmentationOptions(Options):
    metric = "SegmentationMIoU"

    num_classes: int
    _: KW_ONLY
    ignore_index: int | Iterable[int] | None = None
    target_map: LabelMap | None = None
    pred_map: LabelMap | None = None
    unknown: Literal["error", "ignore"] = "error"
    exclude: int | str | Iterable[int | str] = ()
    class_names: ClassNames | None = None
    threshold: float | None = None
    resize: Literal["bilinear", "nearest"] | None = None
    align_corners: bool = False
    one_hot: Literal[False] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(num_classes=whole_number("num_classes", self.num_classes, 1, MAX_SEGMENTATION_CLASSES))
        labels = self.labels
        self._keep(class_names=checked_names(self.class_names, self.num_classes))
        self._keep(
            ignore_index=list(labels.ignored),
            target_map=labels.target_map and [list(pair) for pair in labels.target_map.items()],
            pred_map=labels.pred_map and [list(pair) for pair in labels.pred_map.items()],
            exclude=sorted({self._class_index(item) for item in as_list(self.exclude)}),
            threshold=None if self.threshold is None else real_number("threshold", self.threshold),
            align_corners=bool(self.align_corners),
        )
        if self.threshold is not None and self.num_classes != 2 and not labels.pred_map:
            raise ValueError(
                f"threshold separates two classes, background and foreground, but num_classes is {self.num_classes}. "
                "For one score a pixel, pass num_classes=2, and exclude=0 to score the foreground alone."
            )
        if self.align_corners and self.resize != "bilinear":
            raise ValueError("align_corners only applies to resize='bilinear'.")
        if self.one_hot is not None and self.one_hot is not False:
            raise ValueError(f"one_hot must be None or False, not {self.one_hot!r}. Of one-hot masks, take the argmax.")
        one_of("resize", self.resize, (None, "bilinear", "nearest"))

    @cached_property
    def labels(self) -> LabelRules:
        return LabelRules.from_options(
            self.num_classes, self.ignore_index, self.target_map, self.pred_map, self.unknown
        )

    def _class_index(self, item: object) -> int:
        if not isinstance(item, str):
            return whole_number("A class in exclude", item, 0, self.num_classes - 1)
        if item not in (names := as_list(self.class_names)):
            raise ValueError(f"exclude names {item!r}, which is not in class_names.")
        return names.index(item)

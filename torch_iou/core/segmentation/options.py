"""The options of `SegmentationMIoU`, and the checks that it shares with `MultilabelIoU`."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

import numpy as np

from ...kernels.arrays import HostArray
from ..checks import ClassNames, as_list, checked_names, one_of, real_number, whole_number
from ..limits import MAX_GROUPS, MAX_SEGMENTATION_CLASSES
from ..options import Options
from .labels import LabelMap, LabelRules

Resize: TypeAlias = Literal["bilinear", "trilinear", "nearest"]
Groups: TypeAlias = Mapping[str, int | str | Iterable[int | str]]


class PixelOptions(Options):
    if TYPE_CHECKING:  # each subclass has these among its fields
        num_classes: int
        exclude: int | str | Iterable[int | str]
        class_names: ClassNames | None
        threshold: float | None
        resize: Resize | None
        align_corners: bool
        per_image: bool
        empty: Literal["skip", "skip_target", "perfect"]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(num_classes=whole_number("num_classes", self.num_classes, 1, MAX_SEGMENTATION_CLASSES))
        self._keep(class_names=checked_names(self.class_names, self.num_classes))
        one_of("resize", self.resize, (None, "bilinear", "trilinear", "nearest"))
        self._keep(
            exclude=self._class_indices("exclude", self.exclude),
            threshold=None if self.threshold is None else real_number("threshold", self.threshold),
            resize="bilinear" if self.resize == "trilinear" else self.resize,
            align_corners=bool(self.align_corners),
            per_image=bool(one_of("per_image", self.per_image, (False, True))),
        )
        if self.align_corners and self.resize != "bilinear":
            raise ValueError("align_corners only applies to resize='bilinear'.")
        if one_of("empty", self.empty, ("skip", "skip_target", "perfect")) != "skip" and not self.per_image:
            raise ValueError("empty only applies to per_image=True.")

    def in_means(self) -> HostArray:
        return np.isin(np.arange(self.num_classes), as_list(self.exclude), invert=True)

    def _class_indices(self, option: str, items: object) -> list[int]:
        names, found = as_list(self.class_names), set()
        for item in as_list(items):
            if not isinstance(item, str):
                found.add(whole_number(f"A class in {option}", item, 0, self.num_classes - 1))
            elif item in names:
                found.add(names.index(item))
            else:
                raise ValueError(f"{option} names {item!r}, which is not in class_names.")
        return sorted(found)


@dataclass(frozen=True)
class SegmentationOptions(PixelOptions):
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
    resize: Resize | None = None
    align_corners: bool = False
    one_hot: bool | None = None
    per_image: bool = False
    empty: Literal["skip", "skip_target", "perfect"] = "skip"
    groups: Groups | None = None
    boundary: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        labels = self.labels
        self._keep(
            ignore_index=list(labels.ignored),
            target_map=labels.target_map and [list(pair) for pair in labels.target_map.items()],
            pred_map=labels.pred_map and [list(pair) for pair in labels.pred_map.items()],
            one_hot=None if one_of("one_hot", self.one_hot, (None, False, True)) is None else bool(self.one_hot),
            groups=self.members or None,
            boundary=None if self.boundary is None else _checked_boundary(self.boundary),
        )
        if self.one_hot and self.num_classes == 1:
            raise ValueError("One channel has no background to be told from. For a binary mask, use MultilabelIoU(1).")
        if self.threshold is not None and self.num_classes != 2 and not labels.pred_map:
            raise ValueError(
                f"threshold separates two classes, background and foreground, but num_classes is {self.num_classes}. "
                "For one score a pixel, pass num_classes=2, and exclude=0 to score the foreground alone. For a score "
                "in each channel, use MultilabelIoU."
            )

    @cached_property
    def labels(self) -> LabelRules:
        return LabelRules.from_options(
            self.num_classes, self.ignore_index, self.target_map, self.pred_map, self.unknown
        )

    @cached_property
    def members(self) -> dict[str, list[int]]:
        """The classes of each group."""
        groups = {} if self.groups is None else self.groups
        if not isinstance(groups, Mapping) or not all(isinstance(name, str) and name for name in groups):
            raise ValueError(
                f"groups must be a dict from names to classes, such as {{'core': [2, 3]}}, not {groups!r:.200}."
            )
        whole_number("The number of groups", len(groups), 0, MAX_GROUPS)
        members = {str(name): self._class_indices(f"groups[{name!r}]", items) for name, items in groups.items()}
        if empty := [name for name, classes in members.items() if not classes]:
            raise ValueError(f"groups[{empty[0]!r}] has no class.")
        return members

    def require_same_counts(self, other: Self, source: str) -> None:
        """Pooled groups change no count, and states that were saved before a preset had groups must load."""
        if not self.per_image and not (self.groups and other.groups):
            other = replace(other, groups=self.groups) if other.num_classes == self.num_classes else other
        super().require_same_counts(other, source)
        if list(self.members) != list(other.members):
            raise ValueError(f"{source} has the groups of this metric in another order.")


def _checked_boundary(boundary: object) -> float:
    width = real_number("boundary", boundary)
    if width <= 0 or (width > 1 and not width.is_integer()):
        raise ValueError(
            f"boundary must be a share of the diagonal, such as 0.02, or a whole number of pixels, not {boundary!r}."
        )
    return int(width) if width >= 1 else width
